//! A leader's term: it recovers what earlier ballots left, and then needs only phase 2.

use std::collections::BTreeMap;

use quorate_types::crypto::Digest;
use quorate_types::limits::MAX_PIPELINE;
use quorate_types::message::Batch;
use quorate_types::{Event, Height, Millis, Now, ReplicaId, Resignation, TICKS_PER_TIMEOUT, Ticks, Timestamp};

use super::lease::Grants;
use super::synod::{Learner, Promise, Proposal, Proposer};
use super::{Message, Paxos, Promises, Role};
use crate::watermarks::Watermarks;
use crate::{PendingWork, To};

/// How far above its last delivered slot a leader sends Accepts. That many batches fit in memory.
pub const REACH: u64 = MAX_PIPELINE;
const RESEND_PERIOD: Ticks = 3;

pub struct Term {
    majority: usize,
    /// No slot above this was decided in an earlier ballot.
    pub recovered: Height,
    /// The highest slot that this leader has announced.
    pub announced: Height,
    proposed: Height,
    undecided: BTreeMap<Height, Instance>,
    pub grants: Grants,
    /// Each voter's wall clock, less this replica's steady one.
    clocks: BTreeMap<ReplicaId, Millis>,
    /// The executed slot and the confirmed round when both had last moved.
    last_healthy: (Height, u64),
}

struct Instance {
    value: Digest,
    learner: Learner<Digest>,
    sent: Option<Ticks>,
    /// The last round of heartbeats that went ahead of each voter's copy.
    copies: BTreeMap<ReplicaId, u64>,
}

impl Instance {
    /// Links keep their order, so only an answer to a later heartbeat shows that a copy is lost and not just slow.
    fn mark_if_lacking(&mut self, voter: ReplicaId, grants: &Grants) -> bool {
        let overtaken = self.copies.get(&voter).is_none_or(|&round| grants.round_granted_by(voter) > round);
        let lacking = overtaken && !self.learner.has_heard(voter);
        if lacking {
            self.copies.insert(voter, grants.sent_round());
        }
        lacking
    }
}

impl Term {
    pub fn next_slot(&self, watermarks: &Watermarks) -> Height {
        self.proposed.max(watermarks.known_decided()) + 1
    }

    pub fn open(&mut self, slot: Height, value: Digest) {
        self.proposed = slot;
        let learner = Learner::new(self.majority);
        self.undecided.insert(slot, Instance { value, learner, sent: None, copies: BTreeMap::new() });
    }

    pub fn close_through(&mut self, slot: Height) {
        self.undecided = self.undecided.split_off(&(slot + 1));
    }

    pub fn value_of(&self, slot: Height) -> Option<Digest> {
        self.undecided.get(&slot).map(|instance| instance.value)
    }

    pub fn read_clock(&mut self, voter: ReplicaId, clock: Timestamp, now: Now) {
        self.clocks.insert(voter, clock.0.wrapping_sub(now.steady));
    }
}

impl Paxos {
    /// "Paxos Made Simple", section 3: one phase 1 serves every slot. Each slot that a promiser reports is proposed
    /// again, and a gap gets an empty batch. Above those, no majority can have accepted anything.
    pub(super) fn take_office(&mut self, promises: &BTreeMap<ReplicaId, Promises>, now: Now) {
        let (ballot, majority) = (self.promised, self.majority());
        let decided =
            promises.values().map(|promise| promise.decided).fold(self.watermarks.known_decided(), Height::max);
        let slots = promises.values().flat_map(|promise| &promise.accepted).map(|(slot, _)| *slot);
        let recovered = slots.fold(decided, Height::max);
        let mut term = Term {
            majority,
            recovered,
            announced: Height::ZERO,
            proposed: recovered,
            undecided: BTreeMap::new(),
            grants: Grants::new(majority),
            clocks: BTreeMap::new(),
            last_healthy: (self.watermarks.delivered, 0),
        };
        self.note(Event::ViewEntered { view: ballot, primary: self.me });
        let null = Batch::null().digest();
        for slot in (decided + 1).through(recovered) {
            let mut proposer = Proposer::new(ballot, majority);
            for (&voter, promise) in promises {
                let accepted = promise.accepted.iter().find(|(at, _)| *at == slot).map(|(_, proposal)| *proposal);
                proposer.promised(voter, Promise { ballot: promise.ballot, accepted });
            }
            let value = proposer.propose(null).expect("a majority has promised").value;
            self.note(if value == null { Event::GapFilled { slot } } else { Event::SlotCarried { slot } });
            term.open(slot, value);
        }
        promises.iter().for_each(|(&voter, promise)| term.read_clock(voter, promise.clock, now));
        self.role = Role::Leader(term);
        self.election_timer.restart();
        self.send_heartbeat(now);
        self.send_accepts();
    }

    /// Phase 2a, for each slot whose batch is at hand, and again to those who have lost it.
    pub(super) fn send_accepts(&mut self) {
        let Role::Leader(term) = &mut self.role else { return };
        let mut due = Vec::new();
        for (&slot, instance) in term.undecided.range_mut(..=self.watermarks.delivered + REACH) {
            if instance.sent.is_none_or(|sent| self.ticks >= sent + RESEND_PERIOD)
                && let Some(batch) = self.bodies.get(slot, instance.value)
            {
                let first = instance.sent.replace(self.ticks).is_none();
                let lacking =
                    self.members.others(self.me).filter(|&voter| instance.mark_if_lacking(voter, &term.grants));
                due.push((slot, batch, first, lacking.collect::<Vec<_>>()));
            }
        }
        let ballot = self.promised;
        for (slot, batch, first, lacking) in due {
            let accept = Message::Accept { ballot, slot, batch: batch.clone() };
            // Ahead of this replica's own record, so that every disk works at once.
            if first {
                self.send(To::Others, accept);
            } else {
                for to in lacking {
                    self.note(Event::Resent { to });
                    self.send(To::One(to), accept.clone());
                }
            }
            self.on_accept(ballot, slot, batch);
        }
    }

    pub(super) fn on_accepted(&mut self, from: ReplicaId, slot: Height, proposal: Proposal<Digest>) {
        let Role::Leader(term) = &mut self.role else { return };
        // A value is chosen only by a majority in one ballot. Votes from two ballots may both be overridden.
        let instance = term.undecided.get_mut(&slot).filter(|_| proposal.ballot == self.promised);
        if let Some(chosen) = instance.and_then(|instance| instance.learner.accepted(from, proposal)) {
            term.undecided.remove(&slot);
            term.announced = term.announced.max(slot);
            self.on_decided(slot, chosen);
            self.send(To::Others, Message::Decided(slot, chosen));
        }
    }

    /// Block time never goes back, and any later leader may adopt a batch that one voter accepted.
    /// So a wrong clock must be stopped before it proposes: acceptors that refuse it would be too late.
    pub(super) fn clock_agrees(&self, now: Now) -> bool {
        let Role::Leader(term) = &self.role else { return false };
        let near = |offset: &Millis| {
            Timestamp(offset.wrapping_add(now.steady)).abs_diff(now.wall) <= self.members.rules().clock_bound
        };
        1 + term.clocks.iter().filter(|&(&voter, offset)| voter != self.me && near(offset)).count() >= self.majority()
    }

    /// A leader that is heard but cannot commit or execute would keep its voters from replacing it, so it times itself.
    pub(super) fn tick_leader(&mut self, pending: PendingWork, now: Now) {
        let clock_agrees = self.clock_agrees(now);
        let Role::Leader(term) = &mut self.role else { return };
        let (executed, round) = (pending.executed, term.grants.confirmed_round());
        let idle = pending.oldest.is_none() && term.next_slot(&self.watermarks) == executed + 1;
        if round > term.last_healthy.1 && (idle || executed > term.last_healthy.0) {
            term.last_healthy = (executed, round);
            self.election_timer.restart();
        } else if self.election_timer.has_run_out_as_leader() {
            let unheard = term.grants.unconfirmed_rounds() >= TICKS_PER_TIMEOUT / 2;
            let otherwise = if clock_agrees { Resignation::Stalled } else { Resignation::WrongClock };
            return self.resign(if unheard { Resignation::NoMajority } else { otherwise });
        }
        self.send_heartbeat(now);
        self.send_accepts();
    }
}
