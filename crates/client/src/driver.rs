//! The task behind a [`Client`](super::Client): packs calls into requests and runs the session over QUIC.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use quorate_net::Frame;
use quorate_types::crypto::{SecretKey, Verifier};
use quorate_types::limits::{KIB, MIB};
use quorate_types::message::{Content, OpResult, Operations, Outcome, Refusal, Request, RequestId, ToClient};
use quorate_types::proof::Receipt;
use quorate_types::{Millis, Timestamp};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use crate::admission::Admission;
use crate::call::Call;
use crate::clock::unix_time;
use crate::config::Cluster;
use crate::connections::{ConnectionPool, Heard};
use crate::entropy::random_bytes;
use crate::session::{Output, ReadRule, Session};
use crate::{Access, Answered, Error, OperationId};

const TICK: Duration = Duration::from_millis(25);
/// A new client's read waits this long for enough connections, since it would otherwise make a block.
const CONNECTING: Millis = 500;
pub const MAX_PACKED_OPERATIONS: usize = 1024;
pub const MAX_PACKED_BYTES: usize = 256 * KIB;
/// With this many requests unanswered, calls wait and share the next one, unless they fill it.
const MAX_PARTIAL_REQUESTS: usize = 2;
const MAX_UNANSWERED_BYTES: usize = 8 * MIB;
const MAX_UNANSWERED_REQUESTS: usize = 4096;

/// Calls that may share a request.
#[derive(Default)]
struct CallQueue {
    queued: VecDeque<Call>,
    unanswered: usize,
}

const ORDERED: usize = 0;
const UNORDERED: usize = 1;
/// A receipt shows its whole request, and an idempotency key stands for one, so these share none with another caller.
const ALONE: usize = 2;
/// Deletes and the like. A disk alarm would turn them away with any new data that shared their request.
const NOT_ADDING: usize = 3;
const SETTLED: usize = 4;
const COUNTER: usize = 5;

/// For the classes that need not be ordered.
fn read_rule(class: usize) -> Option<ReadRule> {
    match class {
        UNORDERED => Some(ReadRule::Latest),
        SETTLED => Some(ReadRule::Settled),
        COUNTER => Some(ReadRule::Counter),
        _ => None,
    }
}

struct Sent {
    class: usize,
    /// In the order of the request's operations. One that has timed out is `None`.
    calls: Vec<Option<Call>>,
    earliest_deadline: Instant,
    /// When the last of its calls was made.
    made: Instant,
    request: Request,
    /// Some link has been up since it was signed, so it may run.
    may_have_arrived: bool,
    receipt: Option<Box<Receipt>>,
}

pub struct Driver {
    connections: ConnectionPool,
    key: SecretKey,
    session: Session,
    started: Instant,
    operations_per_request: usize,
    admission: Admission,
    queues: [CallQueue; 6],
    sent: BTreeMap<RequestId, Sent>,
    sent_bytes: usize,
}

impl Driver {
    /// Runs until every `Client` is dropped.
    pub async fn run(cluster: Cluster, key: SecretKey, packing: usize, mut calls: mpsc::UnboundedReceiver<Call>) {
        let connections = ConnectionPool::new(&cluster, &key);
        let mut driver = Self {
            session: Session::new(connections.cluster().epoch_chain().clone(), Verifier::new(random_bytes())),
            connections,
            key,
            started: Instant::now(),
            operations_per_request: packing,
            admission: Admission::default(),
            queues: Default::default(),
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
                heard = driver.connections.next() => driver.hear(heard),
                _ = ticks.tick(), if !driver.is_idle() => driver.tick(),
            }
            driver.carry_out();
            [COUNTER, SETTLED, UNORDERED, ALONE, NOT_ADDING, ORDERED].into_iter().for_each(|class| driver.pack(class));
            driver.carry_out();
        }
    }

    fn now(&self) -> Millis {
        self.started.elapsed().as_millis() as Millis
    }

    fn is_idle(&self) -> bool {
        self.sent.is_empty() && self.queues.iter().all(|class| class.queued.is_empty())
    }

    fn queue(&mut self, call: Call) {
        let class = match call.access {
            _ if call.alone => ALONE,
            Access::Read => UNORDERED,
            Access::SettledRead => SETTLED,
            Access::CounterRead => COUNTER,
            _ if quorate_app::adds_data(call.app, &call.operation) == Some(false) => NOT_ADDING,
            _ => ORDERED,
        };
        self.queues[class].queued.push_back(call);
    }

    fn hear(&mut self, heard: Heard) {
        let is_voter = |replica: &_| self.session.members().is_voter(*replica);
        match &heard {
            Heard::Up(replica) => {
                self.admission.forget(*replica);
                self.sent.values_mut().for_each(|sent| sent.may_have_arrived = true);
            }
            Heard::Down(replica, error) if error.is_final() && is_voter(replica) => {
                self.admission.refused(*replica, Error::refused(error));
            }
            Heard::Message(replica, ToClient::Admitted(false)) if is_voter(replica) => self.admission.revoked(*replica),
            Heard::Down(replica, _) | Heard::Message(replica, ToClient::Admitted(true)) => {
                self.admission.forget(*replica)
            }
            Heard::Moved(_) => self.admission = Admission::default(),
            Heard::Message(..) => {}
        }
        let now = self.now();
        heard.tell(&mut self.session, &self.connections, now);
    }

    fn tick(&mut self) {
        self.session.tick(self.now());
        let (faults, now) = (self.session.members().faults(), Instant::now());
        let retired = self.connections.cluster().retirement().map(|_| &Error::Retired);
        let is_cut_off = !self.connections.has_link() && self.connections.has_tried_all();
        let shut_out = |since| retired.is_some() || (is_cut_off && self.admission.is_hopeless(faults, since));
        let reason = retired.or(self.admission.reason(faults));
        for class in &mut self.queues {
            let revoked = |call: &Call| self.admission.is_revoked(faults, call.made);
            let is_over = |call: &mut Call| call.deadline <= now || shut_out(call.made) || revoked(call);
            while let Some(call) = class.queued.pop_front_if(is_over) {
                let otherwise = if revoked(&call) { &Error::UnknownKey } else { &Error::NotSent };
                call.fail(reason.unwrap_or(otherwise));
            }
        }
        self.sent.retain(|&id, sent| {
            let shut_out = shut_out(sent.made);
            if sent.earliest_deadline > now && !shut_out {
                return true;
            }
            let error = match reason {
                // Whether a read ran does not matter.
                Some(reason) if !sent.may_have_arrived || read_rule(sent.class).is_some() => reason.clone(),
                Some(Error::UnknownKey) => Error::Revoked(id),
                _ if self.session.is_refused(id, Refusal::AllowanceSpent) => Error::AllowanceSpent(id),
                _ => Error::OutcomeUnknown(id),
            };
            let late = sent.calls.iter_mut().filter_map(|call| call.take_if(|call| call.deadline <= now || shut_out));
            late.for_each(|call| call.fail(&error));
            let wanted = sent.calls.iter().any(Option::is_some);
            if !wanted {
                self.sent_bytes -= sent.request.size();
                self.queues[sent.class].unanswered -= 1;
                self.session.abandon(id);
            }
            wanted
        });
        if !self.is_idle() {
            self.connections.redial().ask();
        }
    }

    fn pack(&mut self, class: usize) {
        while self.sent_bytes < MAX_UNANSWERED_BYTES
            && self.sent.len() < MAX_UNANSWERED_REQUESTS
            && self.session.may_submit(self.now())
            && self.connections.cluster().retirement().is_none()
            && let Some(count) = self.ready_to_pack(class)
            && !self.should_wait(class)
            && let Some(time) = self.time_for(&self.queues[class].queued[0])
        {
            let mut calls: Vec<_> = self.queues[class].queued.drain(..count).collect();
            let followers = std::mem::take(&mut calls[0].followers);
            calls.extend(followers);
            let request = match self.sign(&calls, time) {
                Ok(request) => request,
                Err(cause) => {
                    calls.into_iter().for_each(|call| call.finish(Err(Error::Token(cause.clone()))));
                    continue;
                }
            };
            let proves = calls[0].proves;
            let is_shared = calls.len() > 1;
            let id_of = |index| OperationId { request: request.id(), index: is_shared.then_some(index) };
            let sent = Sent {
                class,
                earliest_deadline: calls.iter().map(|call| call.deadline).min().expect("there is a call"),
                made: calls.iter().map(|call| call.made).max().expect("there is a call"),
                calls: (0..).zip(calls).map(|(index, call)| Some(call.with_id(Some(id_of(index))))).collect(),
                request: request.clone(),
                may_have_arrived: self.connections.has_link(),
                receipt: None,
            };
            self.sent_bytes += sent.request.size();
            self.sent.insert(request.id(), sent);
            self.queues[class].unanswered += 1;
            let now = self.now();
            match read_rule(class) {
                Some(rule) => self.session.read(request, rule, now),
                None if proves => self.session.prove(request, now),
                None => self.session.submit(request, now),
            }
        }
    }

    /// Only if it has a call queued.
    fn should_wait(&self, class: usize) -> bool {
        let awaits_readers = read_rule(class).is_some() && !self.session.can_read() && self.now() < CONNECTING;
        (awaits_readers || self.admission.seems_revoked(self.session.members().faults()))
            && Instant::now() < self.queues[class].queued[0].sign_by()
    }

    fn time_for(&self, call: &Call) -> Option<Timestamp> {
        let wall = unix_time();
        self.session.cluster_time(wall, self.now()).or_else(|| (call.sign_by() <= Instant::now()).then_some(wall))
    }

    fn sign(&self, calls: &[Call], time: Timestamp) -> Result<Request, String> {
        let mut operations = Operations::default();
        for call in calls {
            operations.push(call.app, &call.operation).expect("each call was measured, and they fit together");
        }
        let nonce = calls[0].idempotency_key.as_ref().map(|text| Content::nonce_for(&self.key, text));
        let (cluster, client) = (self.session.members().cluster(), self.key.public());
        let (idempotent, nonce) = (nonce.is_some(), nonce.unwrap_or_else(random_bytes));
        let expiry = time.saturating_add(self.session.members().rules().usual_lifetime());
        let mut request = Content { cluster, client, nonce, idempotent, expiry, operations }.try_sign(&self.key)?;
        // Two calls with one idempotency key, in one millisecond, would otherwise share an id.
        while self.sent.contains_key(&request.id()) {
            request =
                Content { expiry: request.content().expiry + 1, ..request.content().clone() }.try_sign(&self.key)?;
        }
        Ok(request)
    }

    /// How many of the queued calls to send now.
    fn ready_to_pack(&self, class: usize) -> Option<usize> {
        let (most, class) =
            (if [ALONE, COUNTER].contains(&class) { 1 } else { self.operations_per_request }, &self.queues[class]);
        let mut bytes = 0;
        let fits = |call: &&Call| {
            bytes += call.operation.len();
            bytes <= MAX_PACKED_BYTES
        };
        let count = class.queued.iter().take(most).take_while(fits).count().max(1);
        let full = count == most || bytes > MAX_PACKED_BYTES;
        (!class.queued.is_empty() && (full || class.unanswered < MAX_PARTIAL_REQUESTS)).then_some(count)
    }

    fn carry_out(&mut self) {
        for output in self.session.take_outputs() {
            match output {
                Output::Send(replicas, message) => {
                    let frame = Frame::of(&message);
                    replicas.into_iter().for_each(|replica| self.connections.send(replica, &frame));
                }
                Output::Receipt(receipt) => {
                    self.sent.entry(receipt.request()).and_modify(|sent| sent.receipt = Some(receipt));
                }
                Output::Finished(id, outcome) => self.finish(id, outcome),
            }
        }
    }

    fn finish(&mut self, id: RequestId, outcome: Result<Outcome, Refusal>) {
        let Some(mut sent) = self.sent.remove(&id) else { return };
        self.sent_bytes -= sent.request.size();
        self.queues[sent.class].unanswered -= 1;
        let error = match outcome {
            Ok(Outcome::Ran { height, results }) => {
                let (mut again, mut records) = (Vec::new(), 0);
                let is_current = sent.class != UNORDERED || self.session.members().version() >= 2;
                for ((call, result), (app, _)) in
                    sent.calls.into_iter().zip(results).zip(sent.request.operations().iter())
                {
                    let earlier_records = records;
                    records += u64::from(app == quorate_app::log::ID && matches!(result, OpResult::Done));
                    let Some(call) = call else { continue };
                    let result = match result {
                        OpResult::Done => Ok(Vec::new()),
                        OpResult::Value(result) => Ok(result),
                        OpResult::Rejected(rejection) => Err(Error::Rejected(rejection)),
                        OpResult::Forgotten(_) if call.access == Access::Write => Err(Error::ResultForgotten(height.0)),
                        OpResult::Forgotten(_) | OpResult::NoRoom => {
                            again.push(call.with_id(None));
                            continue;
                        }
                        _ => Err(Error::UnexpectedResult),
                    };
                    call.finish(Ok(Answered {
                        height,
                        request: id,
                        is_current,
                        earlier_records,
                        result,
                        receipt: sent.receipt.take(),
                    }));
                }
                let again = if sent.class == ALONE { Vec::from_iter(Call::leading(again)) } else { again };
                return again.into_iter().rev().for_each(|call| self.queues[sent.class].queued.push_front(call));
            }
            Ok(Outcome::Expired) => Error::Expired,
            Ok(Outcome::TooOld | Outcome::TooEarly) => Error::Misdated(id),
            // Its connection was admitted, so the key was known a moment ago.
            Err(Refusal::UnknownKey) => Error::Revoked(id),
            Err(Refusal::AllowanceSpent) => Error::AllowanceSpent(id),
            Err(Refusal::DiskFull) => Error::DiskFull(id),
        };
        sent.calls.into_iter().flatten().for_each(|call| call.finish(Err(error.clone())));
    }
}
