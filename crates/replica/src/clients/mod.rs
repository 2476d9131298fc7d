//! Serves clients: takes their requests, reads and queries, and gets each answer back to them.
//!
//! It tells the driver of whatever was sent in vain, so that the key can be slowed.

mod queries;
mod reads;
mod replies;

use queries::QueryQueue;
use quorate_types::crypto::{Certificate, PublicKey};
use quorate_types::message::{
    Checkpoint, Outcome, QueryChunk, QueryError, QueryRequest, Refusal, Request, RequestId, ToClient,
};
use quorate_types::{Epoch, Event, Height, Millis, Now, TICKS_PER_TIMEOUT, Timestamp, codec};
use reads::ReadQueue;
pub use replies::Block;
use replies::{Awaited, ReplyRouter};
use std::sync::Arc;

use crate::context::ReplicaContext;
use crate::execution::AccessControl;
use crate::fairness::{ABANDONED_AFTER, Admission, RequestScheduler};
use crate::outbox::Outbox;
use crate::{ConnectionId, CoreStep};

/// Work is counted in the time that it takes to receive one byte, which is about 4 ns.
pub const FRAME_WORK: usize = 500;
pub const SIGNATURE_WORK: usize = 10_000;

/// Clients count on from the last time that they were told, and are told again once that is this far out.
const TIME_TOLERANCE: Millis = 1000;
/// A full queue may have dropped what a client was told.
const RETELL_TIME_PERIOD: Millis = 15_000;

pub struct ClientService {
    replies: ReplyRouter,
    reads: ReadQueue,
    queries: QueryQueue,
    /// The cluster time as last told to clients, and the steady time then.
    time_told: (Timestamp, Millis),
    access_told: Option<Arc<AccessControl>>,
}

impl ClientService {
    pub fn new() -> Self {
        Self {
            replies: ReplyRouter::new(),
            reads: ReadQueue::new(),
            queries: QueryQueue::new(),
            time_told: (Timestamp::ZERO, 0),
            access_told: None,
        }
    }

    pub fn connect(&mut self, cx: &mut ReplicaContext, connection: ConnectionId, key: PublicKey) {
        self.replies.connect(connection, key);
        if let Some(retirement) = cx.epochs.retirement() {
            cx.outbox.reply(connection, ToClient::Retired(retirement.clone()));
        }
        cx.outbox.reply(connection, ToClient::Time(cx.clock.request_time()));
        if cx.epochs.is_voter() {
            cx.outbox.reply(connection, ToClient::Leader(cx.leadership));
        }
    }

    pub fn disconnect(&mut self, connection: ConnectionId) {
        self.replies.disconnect(connection);
    }

    pub fn key_of(&self, connection: ConnectionId) -> Option<&PublicKey> {
        self.replies.key_of(connection)
    }

    pub fn tell_all(&self, notice: ToClient, outbox: &mut Outbox) {
        self.replies.connections().for_each(|connection| outbox.reply(connection, notice.clone()));
    }

    /// Whether the request may go on to [`Self::submit`] or [`Self::read`]. If not, it has been dealt with.
    pub fn authorize(&mut self, cx: &mut ReplicaContext, connection: ConnectionId, request: &Request) -> bool {
        let known = cx.access().knows(request.client());
        // Whoever had kept a copy of another key's request could use up that key's share, or read with its rights.
        if known && self.key_of(connection) == Some(request.client()) {
            return true;
        }
        cx.outbox.wasted(connection, SIGNATURE_WORK + request.size());
        if known {
            self.await_outcome(cx, connection, request.id());
        } else if cx.epochs.is_voter() {
            // One that does not vote may be far behind, and its word alone would end a Paxos client's call.
            cx.outbox.reply(connection, ToClient::Refused(request.id(), Refusal::UnknownKey));
        }
        false
    }

    pub fn await_outcome(&mut self, cx: &mut ReplicaContext, connection: ConnectionId, id: RequestId) {
        match self.replies.await_outcome(connection, id, cx.ticks) {
            Awaited::Newly => {}
            Awaited::Already => cx.outbox.wasted(connection, FRAME_WORK),
            Awaited::Answered(bytes) => cx.outbox.wasted(connection, FRAME_WORK + bytes),
            Awaited::NoRoom => turn_away(cx.outbox, connection, id, 0),
        }
    }

    pub fn submit(
        &mut self,
        cx: &mut ReplicaContext,
        scheduler: &mut RequestScheduler,
        connection: ConnectionId,
        request: Request,
    ) {
        let (id, size) = (request.id(), request.size());
        let admission = match self.replies.await_outcome(connection, id, cx.ticks) {
            Awaited::NoRoom => Admission::Busy,
            Awaited::Answered(bytes) => return cx.outbox.wasted(connection, SIGNATURE_WORK + size + bytes),
            Awaited::Newly | Awaited::Already => scheduler.admit(cx, request),
        };
        match admission {
            Admission::Queued => {}
            Admission::Ignored => cx.outbox.wasted(connection, SIGNATURE_WORK + size),
            Admission::Busy => turn_away(cx.outbox, connection, id, size),
            // It counts three times: a client that pauses when it is told to will not notice.
            Admission::Crowding => turn_away(cx.outbox, connection, id, 2 * SIGNATURE_WORK + 3 * size),
            Admission::Refused(refusal) => {
                cx.outbox.note(if refusal == Refusal::AllowanceSpent {
                    Event::AllowanceSpent
                } else {
                    Event::DiskFull
                });
                cx.outbox.wasted(connection, SIGNATURE_WORK + size);
                cx.outbox.reply(connection, ToClient::Refused(id, refusal));
            }
        }
    }

    /// It is ordered like a write, unless the core can say how fresh the state must be.
    pub fn read(
        &mut self,
        cx: &mut ReplicaContext,
        scheduler: &mut RequestScheduler,
        connection: ConnectionId,
        request: Request,
        now: Now,
    ) {
        if !self.reads.has_room(cx, &request) {
            return turn_away(cx.outbox, connection, request.id(), request.size());
        }
        let is_ready = cx.may_vote && !cx.access().awaits_migration(cx.apply_queue.head());
        let is_ready = is_ready && self.reads.has_fuel(cx, &request);
        match if is_ready { cx.core.begin_read(now) } else { None } {
            Some(index) => {
                cx.report(|| CoreStep::Read(index));
                self.reads.add(cx, index, connection, request);
            }
            None => self.submit(cx, scheduler, connection, request),
        }
    }

    /// With no outcome, the read is ordered.
    pub fn read_done(
        &mut self,
        cx: &mut ReplicaContext,
        scheduler: &mut RequestScheduler,
        connection: ConnectionId,
        (request, extra_fuel): (Request, usize),
        answer: Option<(Epoch, Outcome)>,
    ) {
        self.reads.finished(cx, &request, extra_fuel);
        match answer {
            Some((epoch, outcome)) => cx.outbox.reply(connection, ToClient::Read(request.id(), epoch, outcome)),
            None => self.submit(cx, scheduler, connection, request),
        }
    }

    pub fn query(&mut self, cx: &mut ReplicaContext, connection: ConnectionId, query: QueryRequest) {
        self.queries.add(cx, connection, self.replies.key_of(connection).copied(), query);
    }

    pub fn query_done(
        &mut self,
        cx: &mut ReplicaContext,
        asker: (ConnectionId, PublicKey),
        tag: u64,
        answer: Result<QueryChunk, QueryError>,
    ) {
        self.queries.finished(cx, asker, tag, answer);
    }

    /// Starts the reads and queries that can be answered now.
    pub fn run_jobs(&mut self, cx: &mut ReplicaContext, offered: Option<&Certificate<Checkpoint>>) {
        self.reads.run(cx);
        self.queries.run(cx, offered, |connection| self.replies.key_of(connection).is_some());
    }

    pub fn executed(&mut self, block: Arc<Block>) {
        self.replies.executed(block);
    }

    /// The block that answered it, if that is recent.
    pub fn answered_at(&self, id: RequestId) -> Option<Height> {
        self.replies.height_of(id)
    }

    pub fn forget_outcomes(&mut self) {
        self.replies.forget_outcomes();
    }

    pub fn send_replies(&mut self, cx: &mut ReplicaContext) {
        let access = cx.access();
        self.replies.flush(cx.outbox, |asker, author| access.may_see(asker, author));
        self.tell_of_revocations(cx);
    }

    /// So that a client sends nothing more, and need not wonder whether it ran.
    fn tell_of_revocations(&mut self, cx: &mut ReplicaContext) {
        let access = cx.apply_queue.access();
        if self.access_told.as_ref().is_some_and(|told| Arc::ptr_eq(told, access)) {
            return;
        }
        let Some(before) = self.access_told.replace(access.clone()) else { return };
        for connection in self.replies.connections() {
            if let Some(key) = self.replies.key_of(connection).filter(|key| before.admits(key) != access.admits(key)) {
                cx.outbox.reply(connection, ToClient::Admitted(access.admits(key)));
            }
        }
    }

    /// Waiting reads are ordered, since they may now never be confirmed.
    pub fn leader_changed(&mut self, cx: &mut ReplicaContext, scheduler: &mut RequestScheduler) {
        while let Some((connection, request)) = self.reads.cancel_next() {
            self.submit(cx, scheduler, connection, request);
        }
        if cx.epochs.is_voter() {
            self.tell_all(ToClient::Leader(cx.leadership), cx.outbox);
        }
    }

    pub fn tick(&mut self, cx: &mut ReplicaContext) {
        self.reads.tick(cx);
        if cx.ticks.is_multiple_of(TICKS_PER_TIMEOUT) {
            self.replies.drop_abandoned(cx.ticks.saturating_sub(ABANDONED_AFTER));
        }
        self.queries.tick(cx);
    }

    pub fn tell_time_if_due(&mut self, time: Timestamp, steady: Millis, outbox: &mut Outbox) {
        let (told, at) = self.time_told;
        let since = steady.saturating_sub(at);
        if time.abs_diff(told.saturating_add(since)) > TIME_TOLERANCE || since >= RETELL_TIME_PERIOD {
            self.time_told = (time, steady);
            self.tell_all(ToClient::Time(time), outbox);
        }
    }

    /// How many waiters, reads and queries it holds.
    pub fn footprint(&self) -> (usize, usize, usize) {
        (self.replies.waiters(), self.reads.count(), self.queries.count())
    }
}

/// Answers a question about the replica itself. That counts as waste, since it orders nothing.
pub fn answer(outbox: &mut Outbox, connection: ConnectionId, answer: ToClient) {
    outbox.wasted(connection, 4 * FRAME_WORK + codec::encoded_len(&answer));
    outbox.reply(connection, answer);
}

fn turn_away(outbox: &mut Outbox, connection: ConnectionId, id: RequestId, size: usize) {
    outbox.note(Event::Busy);
    outbox.wasted(connection, SIGNATURE_WORK + size);
    outbox.reply(connection, ToClient::Busy(id));
}
