//! Keeps one key, peer or primary from taking more than its share. All of this is the replica's own opinion: it decides
//! what waits, what is turned away and when to complain, and never a vote or a result.
//!
//! | File | Shares out |
//! |---|---|
//! | `pool` | each batch, between the keys that have requests waiting |
//! | `request_timer` | a backup's attention, so that the primary is timed on every key's requests |
//! | `waste` | what may be ordered for nothing |
//! | `shares`, `share_holders` | the places in any bounded table, with one share for all of a party's keys |
//! | `fair_queue` | the worker's time for reads and queries |
//! | `fetch_limiter` | the blocks and snapshots that are served under load |
//!
//! A backup times the leader on whatever it holds, so it must hold nothing that an honest leader would turn away.
//! The limits that do decide results are replicated: `execution/budget.rs` and `execution/allowances.rs`.

mod fair_queue;
mod fetch_limiter;
mod pool;
mod request_timer;
mod share_holders;
mod shares;
mod waste;

use std::collections::BTreeSet;

pub use fair_queue::FairQueue;
pub use fetch_limiter::{FetchLimiter, Reader};
use pool::Pool;
use quorate_types::message::{Batch, Refusal, Request, RequestId};
use quorate_types::{Height, ReplicaId, TICKS_PER_TIMEOUT, Ticks, Timestamp};
use request_timer::RequestTimer;
pub use share_holders::ShareHolders;
pub use shares::Shares;
use waste::{Ran, Waste};

use crate::apply_queue::Pending;
use crate::context::ReplicaContext;
use crate::execution::AccessControl;
use crate::{Block, PeerMessage, Settings};

/// A client that still wants an answer asks again far sooner than this.
pub const ABANDONED_AFTER: Ticks = 30 * TICKS_PER_TIMEOUT;

/// Decides which requests wait to be ordered, and in what order.
pub struct RequestScheduler {
    pool: Pool,
    timer: RequestTimer,
    waste: Waste,
    /// The members whose own requests it has taken in this view timeout.
    own_requests: BTreeSet<ReplicaId>,
}

pub enum Admission {
    Queued,
    /// It is on its way already, or is left to the leader.
    Ignored,
    Refused(Refusal),
    Busy,
    /// Busy, since its key has far more waiting than its share lets through.
    Crowding,
}

impl RequestScheduler {
    pub fn new(settings: &Settings, head: Height) -> Self {
        let (timer, own_requests) = Default::default();
        Self { pool: Pool::new(settings), timer, waste: Waste::new(head), own_requests }
    }

    /// A request that has come from its client.
    pub fn admit(&mut self, cx: &ReplicaContext, request: Request) -> Admission {
        if !cx.epochs.is_voter() || cx.apply_queue.holds(request.id()) {
            return Admission::Ignored;
        }
        self.pool.note_party(request.client(), cx.access());
        let is_repeat = self.pool.get(request.id()).is_some();
        // A replica under version 1 would time a leader on what these limits turn away.
        let limited = !is_repeat && cx.access().members().version() >= 2;
        match limited.then(|| self.objection(cx, &request)).flatten() {
            Some(objection) => objection,
            None if !self.pool.add(request, cx.ticks) => Admission::Busy,
            None if is_repeat => Admission::Ignored,
            None => Admission::Queued,
        }
    }

    /// What is on its way has yet to be charged, so it counts against what the key has left.
    fn objection(&self, cx: &ReplicaContext, request: &Request) -> Option<Admission> {
        let (access, key) = (cx.access(), request.client());
        let (now, pending) = (cx.clock.request_time(), self.pool.weight_of(&self.pool.holder(request)) as u64);
        if !access.takes(request) {
            Some(Admission::Refused(if access.knows(key) { Refusal::DiskFull } else { Refusal::UnknownKey }))
        } else if pending >= access.allowance_left(request, now) {
            Some(Admission::Refused(Refusal::AllowanceSpent))
        } else if pending >= self.waste.room_for(&access.share_of(key), now) {
            Some(Admission::Busy)
        } else if self.pool.is_crowded_by(&self.pool.holder(request)) {
            Some(Admission::Crowding)
        } else {
            (!cx.leads() && !self.is_due(cx, request)).then_some(Admission::Ignored)
        }
    }

    /// Whether every honest leader takes it, if a backup forwards it.
    fn is_due(&self, cx: &ReplicaContext, request: &Request) -> bool {
        let time = leaders_time(cx);
        cx.access().takes(request)
            && cx.access().allowance_left(request, time) > 0
            && !self.waste.is_costly(&cx.access().share_of(request.client()), time)
    }

    /// `sender_will_run_it` says that it has run here, in a block that the sender has yet to run.
    pub fn on_forward(&mut self, cx: &ReplicaContext, from: ReplicaId, request: Request, sender_will_run_it: bool) {
        if !cx.leads() || !cx.access().takes(&request) {
            return self.on_members_request(cx, from, request);
        }
        let (id, now, weight) = (request.id(), cx.clock.request_time(), pool::weight(&request));
        if self.is_due(cx, &request)
            && self.waste.may_forward(from, now)
            && !sender_will_run_it
            && !cx.apply_queue.holds(id)
            && self.timer.may_forward(from)
            && self.pool.add_forwarded(from, request)
        {
            self.timer.forwarded(from, weight);
            self.waste.forwarded(id, from, now);
        }
    }

    /// A backup times the leader on it, as on a client's request. It takes one from each member in a view timeout.
    pub fn on_members_request(&mut self, cx: &ReplicaContext, from: ReplicaId, request: Request) {
        let own = cx.access().is_members_own(&request) && cx.members().id_of(request.client()) == Some(from);
        if cx.may_vote && own && self.own_requests.insert(from) {
            self.pool.add(request, cx.ticks);
        }
    }

    /// As leader, for a request of its own that no backup need time it on.
    pub fn add_own(&mut self, request: Request, now: Ticks) {
        self.pool.add(request, now);
    }

    pub fn next_batch(&mut self, proposer: ReplicaId, time: Timestamp) -> Option<Batch> {
        self.pool.next_batch(proposer, time)
    }

    /// Returns whether each request had come from its client.
    pub fn decided(&mut self, batch: &Batch, access: &AccessControl) -> Vec<bool> {
        self.pool.decided(batch, access)
    }

    /// `before` are the rights before the block. The context has those after it.
    pub fn executed(&mut self, cx: &mut ReplicaContext, block: &Block, ran: &Pending, before: &AccessControl) {
        let (Block { header, costs, .. }, batch, after) = (block, &ran.decided.batch, cx.access());
        self.pool.executed(batch);
        let (height, time) = (header.body.height, after.time_of(&header.body));
        if before.members().version() >= 2 {
            let primary = (cx.core.is_leaders_choice(height) && !cx.leads()).then_some(cx.leadership.leader);
            let voters = cx.members().faults().voters();
            let ran =
                Ran { height, time, batch, costs, from_client: &ran.from_client, primary, voters, access: before };
            self.waste.count(&ran).into_iter().for_each(|grievance| cx.core.complain(grievance));
        }
        if before.revocations() != after.revocations() {
            self.waste.revoked(height);
        }
        let terms = |it: &AccessControl| (it.revocations(), it.has_disk_alarm(), it.members().epoch());
        if terms(before) != terms(after) {
            self.withdraw_undue(cx);
        } else if !std::ptr::eq(before, after) || costs.extra_work_by_key().next().is_some() {
            let spent = BTreeSet::from_iter(
                batch.requests().iter().filter(|it| !self.is_due(cx, it)).map(|it| self.pool.holder(it)),
            );
            let undue = self.pool.requests_of(&spent).filter(|request| !self.is_due(cx, request));
            Vec::from_iter(undue.cloned()).iter().for_each(|request| self.pool.withdraw(request));
        }
    }

    fn withdraw_undue(&mut self, cx: &ReplicaContext) {
        let undue = Vec::from_iter(self.pool.requests().filter(|request| !self.is_due(cx, request)).cloned());
        undue.iter().for_each(|request| self.pool.withdraw(request));
    }

    /// A decided batch that a snapshot has covered.
    pub fn covered(&mut self, batch: &Batch) {
        self.pool.executed(batch);
    }

    /// A snapshot has skipped blocks, so which requests ran is unknown. Clients that still care will send them again.
    pub fn skipped_to(&mut self, height: Height) {
        self.pool.clear();
        self.waste.revoked(height);
    }

    pub fn clear(&mut self) {
        self.pool.clear();
    }

    pub fn leader_changed(&mut self, cx: &ReplicaContext) {
        self.timer.stop();
        self.pool.leader_changed();
        self.waste.leader_changed();
        self.withdraw_undue(cx);
    }

    pub fn tick(&mut self, cx: &mut ReplicaContext) {
        self.pool.tick();
        if let Some(request) = self.timer.tick(&self.pool, cx.ticks).filter(|_| !cx.leads()) {
            cx.outbox.send(cx.leadership.leader, PeerMessage::Forward(request.clone()));
        }
        if cx.ticks.is_multiple_of(TICKS_PER_TIMEOUT) {
            self.pool.drop_abandoned(cx.ticks.saturating_sub(ABANDONED_AFTER), self.timer.request());
            self.waste.forget_settled(leaders_time(cx));
            self.own_requests.clear();
        }
    }

    /// The request on which the leader is being timed.
    pub fn timed_request(&self) -> Option<RequestId> {
        self.timer.request().or(self.pool.first_forwarded())
    }

    pub fn is_overdue(&self) -> bool {
        self.timer.age() > TICKS_PER_TIMEOUT
    }

    /// In requests and in bytes.
    pub fn size(&self) -> (usize, usize) {
        self.pool.size()
    }
}

/// The earliest time that the leader's clock may show.
fn leaders_time(cx: &ReplicaContext) -> Timestamp {
    let behind = if cx.leads() { 0 } else { cx.members().rules().clock_bound };
    cx.clock.request_time().saturating_sub(behind)
}
