//! A client's logic with no socket or clock: whom to send to, when to retry, and what to believe.
//!
//! It believes an outcome once more voters than may lie have signed the same header and proved the same
//! leaf under it. A read that was not ordered follows its [`ReadRule`].
//! Leader notices and busy replies affect only speed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use quorate_types::crypto::{Certificate, Digest, Signature, Verifier};
use quorate_types::membership::Membership;
use quorate_types::message::{
    Answer, Header, Leadership, OpResult, Outcome, Refusal, Replies, Request, RequestId, ToClient, ToReplica,
};
use quorate_types::proof::{EpochChain, HeaderProof, Inclusion, Receipt};
use quorate_types::{Height, Millis, ReplicaId, Timestamp, View};

pub use crate::readings::ReadRule;
use crate::readings::{Readings, Verdict};

const MIN_RETRY: Millis = 250;
/// Back-off stops here, so that a cluster which comes back is noticed soon.
const MAX_BACKOFF: Millis = 1000;
/// Unless replies usually take longer than that.
const MAX_RETRY: Millis = 4000;
/// The least that a counter waits for the rest of the voters, once a quorum has answered.
const LAST_VOTER: Millis = 20;
const BUSY_PAUSE: Millis = 50;
/// While replies take longer than this, the backups are shown a request now and then, so that they time the leader.
const SLOW_REPLY: Millis = 100;
const SHOWN_BYTES_PER_MILLI: usize = 64;
const RESENT_BYTES_PER_MILLI: usize = 256;

#[derive(Debug)]
pub enum Output {
    Send(Vec<ReplicaId>, ToReplica),
    /// Just before `Finished`, if one was asked for and the request ran.
    Receipt(Box<Receipt>),
    Finished(RequestId, Result<Outcome, Refusal>),
}

pub struct Session {
    epoch_chain: EpochChain,
    verifier: Verifier,
    /// The replicas that are connected, and whom each says leads.
    reports: BTreeMap<ReplicaId, Option<Leadership>>,
    /// The cluster time that each has told, and when. One of wire version 1 tells none.
    times: BTreeMap<ReplicaId, (Timestamp, Millis)>,
    leader: Option<Leadership>,
    pending: BTreeMap<RequestId, Pending>,
    usual_latency: Millis,
    busy_until: Millis,
    next_showing: Millis,
    outputs: Vec<Output>,
}

struct Pending {
    request: Request,
    /// While it is a read that need not be ordered.
    unordered: Option<ReadRule>,
    proves: bool,
    submitted: Millis,
    retry_at: Millis,
    backoff: Millis,
    /// Each member's latest word: a header, and the request's place under it.
    witnesses: BTreeMap<ReplicaId, ((Digest, u32), Signature)>,
    refusers: BTreeMap<ReplicaId, Refusal>,
    readings: Readings,
}

impl Pending {
    fn for_leader(&self) -> ToReplica {
        if self.unordered.is_some() {
            ToReplica::Read(self.request.clone())
        } else {
            ToReplica::Submit(self.request.clone())
        }
    }
}

impl Session {
    pub fn new(epoch_chain: EpochChain, verifier: Verifier) -> Self {
        let (reports, times, pending, outputs) = Default::default();
        Self {
            epoch_chain,
            verifier,
            reports,
            times,
            leader: None,
            pending,
            usual_latency: 0,
            busy_until: 0,
            next_showing: 0,
            outputs,
        }
    }

    /// False for a while after the leader has said that it is busy.
    pub fn may_submit(&self, now: Millis) -> bool {
        now >= self.busy_until
    }

    /// What a new request's lifetime should count from. `None` until enough voters have told their time.
    pub fn cluster_time(&self, wall: Timestamp, now: Millis) -> Option<Timestamp> {
        let told = |voter| match self.times.get(&voter) {
            Some(&(time, at)) => Some(time.saturating_add(now - at)),
            None => self.reports[&voter].map(|_| wall),
        };
        let (mut times, faults) = (Vec::from_iter(self.voters().filter_map(told)), self.members().faults());
        let agreeing = times.iter().filter(|time| time.abs_diff(wall) <= self.members().rules().clock_bound).count();
        times.sort_unstable();
        // The middle one of a quorum lies between two honest ones.
        let median = || (times.len() >= faults.quorum()).then(|| times[times.len() / 2]);
        Some(wall).filter(|_| agreeing >= faults.weak_quorum().max(times.len().div_ceil(2))).or_else(median)
    }

    fn one_word_is_enough(&self) -> bool {
        self.members().faults().weak_quorum() == 1
    }

    pub fn submit(&mut self, request: Request, now: Millis) {
        self.start(request, None, now);
    }

    pub fn prove(&mut self, request: Request, now: Millis) {
        let id = request.id();
        self.submit(request, now);
        self.pending.entry(id).and_modify(|pending| pending.proves = true);
    }

    /// For a request that changes nothing, and does not depend on block time.
    pub fn read(&mut self, request: Request, rule: ReadRule, now: Millis) {
        self.start(request, self.can_read().then_some(rule), now);
    }

    /// Whether enough voters are connected for a read not to be ordered.
    pub fn can_read(&self) -> bool {
        self.voters().count() >= self.members().faults().readers()
    }

    fn start(&mut self, request: Request, unordered: Option<ReadRule>, now: Millis) {
        let (id, backoff) = (request.id(), (3 * self.usual_latency).clamp(MIN_RETRY, MAX_RETRY));
        let (witnesses, refusers, readings) = Default::default();
        let pending = Pending {
            request,
            unordered,
            proves: false,
            submitted: now,
            retry_at: now + backoff,
            backoff,
            witnesses,
            refusers,
            readings,
        };
        let leader =
            self.leader.map(|leadership| leadership.leader).filter(|&id| self.voters().any(|voter| voter == id));
        let to_all =
            if unordered.is_some() { self.members().faults().readers() > 1 } else { self.shows(&pending.request, now) };
        let (with_body, without): (Vec<_>, Vec<_>) =
            self.voters().partition(|&id| to_all || leader.is_none_or(|leader| id == leader));
        self.outputs.push(Output::Send(with_body, pending.for_leader()));
        if !self.one_word_is_enough() {
            self.outputs.push(Output::Send(without, ToReplica::Await(id)));
        }
        self.pending.insert(id, pending);
    }

    fn shows(&mut self, request: &Request, now: Millis) -> bool {
        let due = self.usual_latency > SLOW_REPLY && now >= self.next_showing && !self.one_word_is_enough();
        if due {
            self.next_showing = now + MIN_RETRY + (request.size() / SHOWN_BYTES_PER_MILLI) as Millis;
        }
        due
    }

    pub fn abandon(&mut self, id: RequestId) {
        self.pending.remove(&id);
    }

    pub fn connected(&mut self, replica: ReplicaId) {
        self.reports.insert(replica, None);
        if self.members().is_voter(replica) {
            self.resend_all(replica);
        }
    }

    /// From now on, only the voters of its newest epoch are believed.
    pub fn follow(&mut self, epoch_chain: EpochChain) {
        self.epoch_chain = epoch_chain;
        for pending in self.pending.values_mut() {
            pending.unordered = None;
            pending.witnesses.clear();
            pending.refusers.clear();
        }
        self.leader = self.most_reported();
        self.voters().collect::<Vec<_>>().into_iter().for_each(|voter| self.resend_all(voter));
    }

    pub fn epoch_chain(&self) -> &EpochChain {
        &self.epoch_chain
    }

    pub fn members(&self) -> &Membership {
        self.epoch_chain.newest()
    }

    /// Those that are connected.
    fn voters(&self) -> impl Iterator<Item = ReplicaId> {
        self.reports.keys().copied().filter(|&id| self.members().is_voter(id))
    }

    pub fn disconnected(&mut self, replica: ReplicaId) {
        self.reports.remove(&replica);
        self.times.remove(&replica);
    }

    /// A retry carries the body to everyone, which starts the backups' timers. Even a read is then ordered.
    pub fn tick(&mut self, now: Millis) {
        if self.pending.values().all(|pending| pending.retry_at > now) {
            return;
        }
        // The delay may be that the notice of a new epoch was lost.
        self.outputs.push(Output::Send(
            self.reports.keys().copied().collect(),
            ToReplica::EpochChanges(self.members().epoch()),
        ));
        let everyone: Vec<_> = self.voters().collect();
        for pending in self.pending.values_mut().filter(|pending| pending.retry_at <= now) {
            pending.backoff = (2 * pending.backoff).min(MAX_BACKOFF).max(pending.backoff);
            // The last copy of a large one may still be on its way.
            pending.retry_at = now + pending.backoff + (pending.request.size() / RESENT_BYTES_PER_MILLI) as Millis;
            self.outputs.push(Output::Send(everyone.clone(), ToReplica::Submit(pending.request.clone())));
        }
    }

    pub fn receive(&mut self, from: ReplicaId, message: ToClient, now: Millis) {
        match message {
            // It may be a learner that this client has yet to hear has been promoted.
            ToClient::Leader(leadership) => self.on_leader(from, leadership),
            ToClient::Time(time) => drop(self.times.insert(from, (time, now))),
            _ if !self.members().is_voter(from) => {}
            ToClient::Read(id, epoch, Outcome::Ran { height, results }) if epoch == self.members().epoch() => {
                self.on_reading(from, id, (height, results), now);
            }
            ToClient::Replies(replies) => self.on_replies(replies, now),
            ToClient::Refused(id, refusal) => self.on_refused(from, id, refusal),
            ToClient::Busy(id) if self.leader.is_some_and(|leadership| leadership.leader == from) => {
                if self.pending.contains_key(&id) {
                    self.busy_until = now + BUSY_PAUSE;
                }
            }
            ToClient::Read(..)
            | ToClient::QueryChunk(..)
            | ToClient::Busy(_)
            | ToClient::Status(_)
            | ToClient::Report(_)
            | ToClient::Retired(_)
            | ToClient::Attested(_)
            | ToClient::Admitted(_)
            | ToClient::EpochChanges(_)
            | ToClient::Versions(_)
            | ToClient::Evidence(_) => {}
        }
    }

    pub fn take_outputs(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.outputs)
    }

    fn on_replies(&mut self, mut replies: Replies, now: Millis) {
        // Replies beyond the f+1 that were needed cost no signature check.
        replies.answers.retain(|answer| self.pending.contains_key(&answer.id));
        if replies.answers.is_empty() {
            return;
        }
        // News of the next epoch may overtake them, and a key that their block revokes could not ask again.
        let header = replies.header.body;
        let closing = header.next.and_then(|_| self.epoch_chain.epoch_changes().find(|it| it.closing.body == header));
        if let Some(anchor) = closing.map(|change| change.closing.clone()) {
            let proven = replies.answers.into_iter().filter(|answer| answer.is_in(&header));
            return proven.for_each(|answer| self.accept(answer, |_| anchor.clone(), now));
        }
        let Ok(replies) = self.verifier.verify(self.epoch_chain.newest(), replies) else { return };
        let Replies { header, answers } = replies.into_inner();
        let digest = header.body.digest();
        for answer in answers {
            let Some(pending) = self.pending.get_mut(&answer.id) else { continue };
            let word = (digest, answer.index);
            pending.witnesses.insert(header.signer, (word, header.signature));
            let agreeing = move |(_, (other, _)): &(&ReplicaId, &(_, Signature))| *other == word;
            if pending.witnesses.iter().filter(agreeing).count() >= self.epoch_chain.newest().faults().weak_quorum() {
                let anchor = |pending: &Pending| {
                    let signatures =
                        pending.witnesses.iter().filter(agreeing).map(|(&id, &(_, it))| (id, it)).collect();
                    Certificate { epoch: header.epoch, body: header.body, signatures }
                };
                self.accept(answer, anchor, now);
            }
        }
    }

    /// For an answer whose header enough voters have signed.
    fn accept(&mut self, answer: Answer, anchor: impl FnOnce(&Pending) -> Certificate<Header>, now: Millis) {
        let wants_receipt = |pending: &&Pending| pending.proves && matches!(answer.outcome, Outcome::Ran { .. });
        if let Some(pending) = self.pending.get(&answer.id).filter(wants_receipt) {
            let anchor = anchor(pending);
            let inclusion = Inclusion { request: pending.request.clone(), answer: answer.clone(), header: anchor.body };
            let changes = self.epoch_chain.changes_for_receipt(anchor.epoch);
            let header_proof = HeaderProof { anchor, path: Vec::new() };
            self.outputs.push(Output::Receipt(Box::new(Receipt { inclusion, header_proof, changes })));
        }
        self.finish(answer.id, answer.outcome, now);
    }

    fn on_reading(&mut self, from: ReplicaId, id: RequestId, (height, results): (Height, Vec<OpResult>), now: Millis) {
        let (faults, voters) = (self.members().faults(), Vec::from_iter(self.voters()));
        let Some(pending) = self.pending.get_mut(&id) else { return };
        let Some(rule) = pending.unordered else { return };
        match pending.readings.add((from, height, results), rule, faults, voters.len()) {
            Verdict::Believe(outcome) => self.finish(id, outcome, now),
            Verdict::Order => {
                pending.unordered = None;
                self.outputs.push(Output::Send(voters, pending.for_leader()));
            }
            // Counters often differ, and the voter that would settle it may be silent.
            Verdict::Wait if rule == ReadRule::Counter && pending.readings.count() >= faults.readers() => {
                pending.retry_at = pending.retry_at.min(now + (now - pending.submitted).max(LAST_VOTER));
            }
            Verdict::Wait => {}
        }
    }

    fn finish(&mut self, id: RequestId, outcome: Outcome, now: Millis) {
        let Some(pending) = self.pending.remove(&id) else { return };
        let latency = now.saturating_sub(pending.submitted).min(MAX_RETRY);
        self.usual_latency = (7 * self.usual_latency + latency) / 8;
        self.outputs.push(Output::Finished(id, Ok(outcome)));
    }

    fn on_refused(&mut self, from: ReplicaId, id: RequestId, refusal: Refusal) {
        self.pending.entry(id).and_modify(|pending| _ = pending.refusers.insert(from, refusal));
        // An allowance refills, so that request is sent again for as long as its caller waits.
        if refusal != Refusal::AllowanceSpent && self.is_refused(id, refusal) {
            self.pending.remove(&id);
            self.outputs.push(Output::Finished(id, Err(refusal)));
        }
    }

    /// Whether an honest voter has turned it away for this reason.
    pub fn is_refused(&self, id: RequestId, refusal: Refusal) -> bool {
        let alike = |pending: &Pending| pending.refusers.values().filter(|&&its| its == refusal).count();
        self.pending.get(&id).map_or(0, alike) >= self.members().faults().weak_quorum()
    }

    /// So f liars cannot steer the client.
    fn most_reported(&self) -> Option<Leadership> {
        let reports = || self.voters().filter_map(|voter| self.reports[&voter]);
        let support = |report: &Leadership| reports().filter(|other| claim(other) == claim(report)).count();
        reports().max_by_key(|report| (support(report), Reverse(report.view)))
    }

    fn on_leader(&mut self, from: ReplicaId, leadership: Leadership) {
        self.reports.entry(from).and_modify(|report| *report = Some(leadership));
        let chosen = self.most_reported();
        let previous = std::mem::replace(&mut self.leader, chosen);
        if let Some((chosen, _)) = chosen.zip(previous).filter(|(chosen, previous)| claim(chosen) != claim(previous)) {
            self.resend_all(chosen.leader);
        }
    }

    fn resend_all(&mut self, to: ReplicaId) {
        let submit = |pending: &Pending| Output::Send(vec![to], pending.for_leader());
        self.outputs.extend(self.pending.values().map(submit));
    }
}

fn claim(report: &Leadership) -> (View, ReplicaId) {
    (report.view, report.leader)
}
