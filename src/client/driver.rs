//! The task behind a [`Client`](super::Client): packs calls into requests and runs the session over QUIC.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior};

use super::session::{Output, Session};
use super::{Error, Reply};
use crate::config::Cluster;
use crate::crypto::{Membership, SecretKey, Verifier};
use crate::message::{AppId, OpResult, Operations, Outcome, Refusal, Request, RequestId};
use crate::net::{self, DialError, Frame, LinkEvent, Outbox, Rebuff};
use crate::system::{random_bytes, unix_time};
use crate::types::limits::{KIB, MIB};
use crate::types::{Millis, ReplicaId, codec};

const TICK: Duration = Duration::from_millis(25);
pub const MAX_PACKED_OPERATIONS: usize = 1024;
const MAX_PACKED_BYTES: usize = 256 * KIB;
/// With this many requests unanswered, calls wait and share the next one, unless they fill it.
const MAX_PARTIAL_REQUESTS: usize = 2;
const MAX_UNANSWERED_BYTES: usize = 8 * MIB;
const MAX_UNANSWERED_REQUESTS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Write,
    /// It changes nothing, so it may be run again.
    Read,
    /// A read that needs a new block's time.
    OrderedRead,
}

pub struct Call {
    pub app: AppId,
    pub operation: Vec<u8>,
    pub access: Access,
    pub deadline: Instant,
    pub answer: oneshot::Sender<Result<Reply, Error>>,
}

impl Call {
    fn finish(self, result: Result<Reply, Error>) {
        // The caller may have stopped waiting.
        let _ = self.answer.send(result);
    }
}

/// Calls that may share a request.
#[derive(Default)]
struct Lane {
    queued: VecDeque<Call>,
    unanswered: usize,
}

const ORDERED: usize = 0;
const UNORDERED: usize = 1;

struct Sent {
    lane: usize,
    /// In the order of the request's operations. One that has timed out is `None`.
    calls: Vec<Option<Call>>,
    earliest_deadline: Instant,
    bytes: usize,
}

pub struct Driver {
    members: Arc<Membership>,
    key: SecretKey,
    session: Session,
    started: Instant,
    operations_per_request: usize,
    links: BTreeMap<ReplicaId, Outbox>,
    /// Replicas that answered a dial, and said no.
    rebuffs: BTreeMap<ReplicaId, Error>,
    lanes: [Lane; 2],
    sent: BTreeMap<RequestId, Sent>,
    sent_bytes: usize,
}

impl Driver {
    /// Runs until every `Client` is dropped.
    pub async fn run(cluster: Cluster, key: SecretKey, packing: usize, mut calls: mpsc::UnboundedReceiver<Call>) {
        let (_dialling, mut events) = net::dial_replicas(&cluster, &key, |id| cluster.members().is_voter(id));
        let members = cluster.members().clone();
        let mut driver = Self {
            session: Session::new(members.clone(), Verifier::new(random_bytes())),
            members,
            key,
            started: Instant::now(),
            operations_per_request: packing,
            links: BTreeMap::new(),
            rebuffs: BTreeMap::new(),
            lanes: Default::default(),
            sent: BTreeMap::new(),
            sent_bytes: 0,
        };
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut arrived = Vec::new();
        loop {
            tokio::select! {
                count = calls.recv_many(&mut arrived, usize::MAX) => match count {
                    0 => return,
                    _ => arrived.drain(..).for_each(|call| driver.queue(call)),
                },
                Some((replica, event)) = events.recv() => driver.on_link(replica, event),
                _ = ticks.tick(), if !driver.is_idle() => driver.tick(),
            }
            driver.carry_out();
            driver.pack(UNORDERED);
            driver.pack(ORDERED);
            driver.carry_out();
        }
    }

    fn now(&self) -> Millis {
        self.started.elapsed().as_millis() as Millis
    }

    fn is_idle(&self) -> bool {
        self.sent.is_empty() && self.lanes.iter().all(|lane| lane.queued.is_empty())
    }

    fn queue(&mut self, call: Call) {
        let unordered = call.access == Access::Read && self.session.one_word_is_enough();
        self.lanes[if unordered { UNORDERED } else { ORDERED }].queued.push_back(call);
    }

    fn on_link(&mut self, replica: ReplicaId, event: LinkEvent) {
        match event {
            LinkEvent::Up(outbox) => {
                self.rebuffs.remove(&replica);
                self.links.insert(replica, outbox);
                self.session.connected(replica);
            }
            LinkEvent::Frame(frame) => {
                if let Ok(message) = codec::decode(&frame.bytes) {
                    self.session.receive(replica, message, self.now());
                }
            }
            LinkEvent::Down(error) => {
                self.links.remove(&replica);
                self.session.disconnected(replica);
                match error {
                    DialError::Rebuffed(Rebuff::UnknownKey) => self.rebuffs.insert(replica, Error::UnknownKey),
                    _ if error.is_final() => {
                        self.rebuffs.insert(replica, Error::Mismatch(format!("replica {replica}: {error}")))
                    }
                    _ => self.rebuffs.remove(&replica),
                };
            }
        }
    }

    fn tick(&mut self) {
        self.session.tick(self.now());
        // With any link up, a request may have got through, and only the timeout can say so honestly.
        let shut_out = self.links.is_empty() && self.rebuffs.len() > self.members.faults().tolerated();
        let rebuff = self.rebuffs.values().next().filter(|_| shut_out);
        let now = Instant::now();
        for lane in &mut self.lanes {
            while let Some(call) = lane.queued.pop_front_if(|call| call.deadline <= now || rebuff.is_some()) {
                call.finish(Err(rebuff.cloned().unwrap_or(Error::NotSent)));
            }
        }
        self.sent.retain(|&id, sent| {
            if sent.earliest_deadline > now && rebuff.is_none() {
                return true;
            }
            let late = sent.calls.iter_mut().filter_map(|call| call.take_if(|c| c.deadline <= now || rebuff.is_some()));
            late.for_each(|call| call.finish(Err(rebuff.cloned().unwrap_or(Error::OutcomeUnknown(id)))));
            let wanted = sent.calls.iter().any(Option::is_some);
            if !wanted {
                self.sent_bytes -= sent.bytes;
                self.lanes[sent.lane].unanswered -= 1;
                self.session.abandon(id);
            }
            wanted
        });
    }

    fn pack(&mut self, lane: usize) {
        while self.sent_bytes < MAX_UNANSWERED_BYTES
            && self.sent.len() < MAX_UNANSWERED_REQUESTS
            && self.session.may_submit(self.now())
            && let Some(count) = self.ready_to_pack(&self.lanes[lane])
        {
            let calls: Vec<_> = self.lanes[lane].queued.drain(..count).collect();
            let mut operations = Operations::default();
            for call in &calls {
                operations.push(call.app, &call.operation).expect("each call was measured, and they fit together");
            }
            let expiry = unix_time() + self.members.rules().usual_lifetime();
            let request = Request::sign(self.members.cluster(), &self.key, random_bytes(), expiry, operations);
            let earliest_deadline = calls.iter().map(|call| call.deadline).min().expect("there is a call");
            let sent =
                Sent { lane, calls: calls.into_iter().map(Some).collect(), earliest_deadline, bytes: request.size() };
            self.sent_bytes += sent.bytes;
            self.sent.insert(request.id(), sent);
            self.lanes[lane].unanswered += 1;
            let send = if lane == UNORDERED { Session::read } else { Session::submit };
            let now = self.now();
            send(&mut self.session, request, now);
        }
    }

    /// How many of the queued calls to send now.
    fn ready_to_pack(&self, lane: &Lane) -> Option<usize> {
        let mut bytes = 0;
        let fits = |call: &&Call| {
            bytes += call.operation.len();
            bytes <= MAX_PACKED_BYTES
        };
        let count = lane.queued.iter().take(self.operations_per_request).take_while(fits).count().max(1);
        let full = count == self.operations_per_request || bytes > MAX_PACKED_BYTES;
        (!lane.queued.is_empty() && (full || lane.unanswered < MAX_PARTIAL_REQUESTS)).then_some(count)
    }

    fn carry_out(&mut self) {
        for output in self.session.take_outputs() {
            match output {
                Output::Send(replicas, message) => {
                    let frame = Frame::of(&message);
                    replicas.iter().filter_map(|id| self.links.get(id)).for_each(|link| link.push(&frame));
                }
                Output::Finished(id, outcome) => self.finish(id, outcome),
            }
        }
    }

    fn finish(&mut self, id: RequestId, outcome: Result<Outcome, Refusal>) {
        let Some(sent) = self.sent.remove(&id) else { return };
        self.sent_bytes -= sent.bytes;
        self.lanes[sent.lane].unanswered -= 1;
        let error = match outcome {
            Ok(Outcome::Ran { height, results }) => {
                let mut again = Vec::new();
                for (call, result) in sent.calls.into_iter().zip(results).filter_map(|(call, r)| Some((call?, r))) {
                    match result {
                        OpResult::Done => call.finish(Ok(Reply { height, result: Vec::new() })),
                        OpResult::Value(result) => call.finish(Ok(Reply { height, result })),
                        OpResult::Rejected(reason) => call.finish(Err(Error::Rejected(reason))),
                        OpResult::Forgotten(_) if call.access == Access::Write => {
                            call.finish(Err(Error::ResultForgotten(height)))
                        }
                        OpResult::Forgotten(_) | OpResult::NoRoom => again.push(call),
                    }
                }
                return again.into_iter().rev().for_each(|call| self.lanes[sent.lane].queued.push_front(call));
            }
            Ok(Outcome::Expired) => Error::Expired,
            Ok(Outcome::TooOld | Outcome::TooEarly) => Error::Misdated(id),
            Ok(Outcome::Denied) | Err(Refusal::UnknownKey) => Error::UnknownKey,
            Err(refusal @ Refusal::Learner) => Error::Mismatch(format!("a replica refused the request: {refusal}")),
        };
        sent.calls.into_iter().flatten().for_each(|call| call.finish(Err(error.clone())));
    }
}
