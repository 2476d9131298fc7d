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

pub struct Call {
    pub app: AppId,
    pub operation: Vec<u8>,
    /// It changes nothing, so it may be run again.
    pub read_only: bool,
    pub deadline: Instant,
    pub answer: oneshot::Sender<Result<Reply, Error>>,
}

impl Call {
    fn finish(self, result: Result<Reply, Error>) {
        // The caller may have stopped waiting.
        let _ = self.answer.send(result);
    }
}

struct Sent {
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
    queued: VecDeque<Call>,
    sent: BTreeMap<RequestId, Sent>,
    sent_bytes: usize,
}

impl Driver {
    /// Runs until every `Client` is dropped.
    pub async fn run(cluster: Cluster, key: SecretKey, packing: usize, mut calls: mpsc::UnboundedReceiver<Call>) {
        let (_dialling, mut events) = net::dial_replicas(&cluster, &key);
        let members = cluster.members().clone();
        let mut driver = Self {
            session: Session::new(members.clone(), Verifier::new(random_bytes())),
            members,
            key,
            started: Instant::now(),
            operations_per_request: packing,
            links: BTreeMap::new(),
            rebuffs: BTreeMap::new(),
            queued: VecDeque::new(),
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
                    _ => driver.queued.extend(arrived.drain(..)),
                },
                Some((replica, event)) = events.recv() => driver.on_link(replica, event),
                _ = ticks.tick(), if !driver.sent.is_empty() || !driver.queued.is_empty() => driver.tick(),
            }
            driver.carry_out();
            driver.pack();
            driver.carry_out();
        }
    }

    fn now(&self) -> Millis {
        self.started.elapsed().as_millis() as Millis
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
                    DialError::Rebuffed(Rebuff::OtherCluster | Rebuff::OtherVersion) | DialError::OtherKey => {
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
        let shut_out = self.links.is_empty() && self.rebuffs.len() >= self.members.faults().witnesses();
        let rebuff = self.rebuffs.values().next().filter(|_| shut_out);
        let now = Instant::now();
        while let Some(call) = self.queued.pop_front_if(|call| call.deadline <= now || rebuff.is_some()) {
            call.finish(Err(rebuff.cloned().unwrap_or(Error::NotSent)));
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
                self.session.abandon(id);
            }
            wanted
        });
    }

    fn pack(&mut self) {
        while self.sent_bytes < MAX_UNANSWERED_BYTES
            && self.sent.len() < MAX_UNANSWERED_REQUESTS
            && self.session.may_submit(self.now())
            && let Some(count) = self.ready_to_pack()
        {
            let calls: Vec<_> = self.queued.drain(..count).collect();
            let mut operations = Operations::default();
            for call in &calls {
                operations.push(call.app, &call.operation).expect("each call was measured, and they fit together");
            }
            let expiry = unix_time() + self.members.rules().usual_lifetime();
            let request = Request::sign(self.members.cluster(), &self.key, random_bytes(), expiry, operations);
            let earliest_deadline = calls.iter().map(|call| call.deadline).min().expect("there is a call");
            let sent = Sent { calls: calls.into_iter().map(Some).collect(), earliest_deadline, bytes: request.size() };
            self.sent_bytes += sent.bytes;
            self.sent.insert(request.id(), sent);
            self.session.submit(request, self.now());
        }
    }

    /// How many of the queued calls to send now.
    fn ready_to_pack(&self) -> Option<usize> {
        let mut bytes = 0;
        let fits = |call: &&Call| {
            bytes += call.operation.len();
            bytes <= MAX_PACKED_BYTES
        };
        let count = self.queued.iter().take(self.operations_per_request).take_while(fits).count().max(1);
        let full = count == self.operations_per_request || bytes > MAX_PACKED_BYTES;
        (!self.queued.is_empty() && (full || self.sent.len() < MAX_PARTIAL_REQUESTS)).then_some(count)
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
        let error = match outcome {
            Ok(Outcome::Ran { height, results }) => {
                let mut again = Vec::new();
                for (call, result) in sent.calls.into_iter().zip(results).filter_map(|(call, r)| Some((call?, r))) {
                    match result {
                        OpResult::Done => call.finish(Ok(Reply { height, result: Vec::new() })),
                        OpResult::Value(result) => call.finish(Ok(Reply { height, result })),
                        OpResult::Rejected(reason) => call.finish(Err(Error::Rejected(reason))),
                        OpResult::Forgotten(_) if !call.read_only => call.finish(Err(Error::ResultForgotten(height))),
                        OpResult::Forgotten(_) | OpResult::NoRoom => again.push(call),
                    }
                }
                return again.into_iter().rev().for_each(|call| self.queued.push_front(call));
            }
            Ok(Outcome::Expired) => Error::Expired,
            Ok(Outcome::TooOld | Outcome::TooEarly) => Error::Misdated(id),
            Ok(Outcome::Denied) | Err(Refusal::UnknownKey) => Error::UnknownKey,
        };
        sent.calls.into_iter().flatten().for_each(|call| call.finish(Err(error.clone())));
    }
}
