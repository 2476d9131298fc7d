//! Multi-Paxos, for clusters that fear only crashes. Each slot is one [`synod`], whose value is a batch's digest.
//!
//! Beyond the synod's rules, safety rests on these:
//! - A candidate syncs its promise to itself before it sends Prepare, so no ballot is used twice.
//! - A leader proposes nothing in a slot that any promiser knows to be decided.
//! - Only a leader announces a decision, so it knows of every write that a client may have seen.
//! - A voter that has granted a lease promises nobody else until that runs out, even if it restarts.

mod acceptors;
mod election;
mod election_timer;
mod leader;
mod lease;
mod message;
pub mod synod;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use election_timer::ElectionTimer;
use leader::Term;
use lease::LeaseGrant;
pub use message::{Message, PaxosRecord, Promises, Renewal};
use quorate_types::crypto::{Certificate, Digest, Verified};
use quorate_types::membership::Membership;
use quorate_types::message::{Batch, Checkpoint, Leadership};
use quorate_types::{Event, Height, Now, ReplicaId, Resignation, Ticks, View};
use synod::{Ballot, Proposal};

use crate::bodies::{Bodies, MAX_MISSING_BODIES};
use crate::watermarks::Watermarks;
use crate::{CertifiedBatch, Consensus, Effect, PendingWork, Proof, ReadIndex, To, Tuning};

enum Role {
    /// `led` once the owner of the promised ballot has spoken as leader.
    Follower {
        led: bool,
    },
    Prober {
        supporters: BTreeSet<ReplicaId>,
    },
    Candidate {
        promises: BTreeMap<ReplicaId, Promises>,
    },
    Leader(Term),
}

pub struct Paxos {
    members: Arc<Membership>,
    me: ReplicaId,
    tuning: Tuning,

    /// Every slot's acceptor has made this promise. A candidate's or a leader's is its own ballot.
    promised: Ballot,
    accepted: BTreeMap<Height, Proposal<Digest>>,
    grant: LeaseGrant,

    watermarks: Watermarks,
    decided: BTreeMap<Height, Digest>,
    bodies: Bodies,

    role: Role,
    /// The highest promise that another voter has reported.
    rumoured: Ballot,
    /// The last ballot whose leader resigned. Its late messages make nobody wait for it.
    resigned: Ballot,
    election_timer: ElectionTimer,
    ticks: Ticks,
    effects: VecDeque<Effect>,
}

impl Paxos {
    pub fn restore(
        members: Arc<Membership>,
        me: ReplicaId,
        tuning: Tuning,
        watermarks: Watermarks,
        records: Vec<super::Record>,
    ) -> Self {
        let (mut promised, mut accepted) = (View::FIRST, BTreeMap::new());
        for record in records {
            match record {
                super::Record::Paxos(PaxosRecord::Promised(ballot)) => promised = ballot,
                super::Record::Paxos(PaxosRecord::Accepted(slot, proposal)) => drop(accepted.insert(slot, proposal)),
                _ => {}
            }
        }
        // Whoever led last, or else the first voter, tries at once, and the others give it time.
        let first_to_try = members.primary(promised) == me;
        Self {
            grant: if promised == View::FIRST { LeaseGrant::Until(0) } else { LeaseGrant::Forgotten },
            role: if first_to_try { Role::prober() } else { Role::Follower { led: false } },
            election_timer: ElectionTimer::new(members.cluster(), me, promised),
            members,
            me,
            tuning,
            promised,
            accepted,
            watermarks,
            decided: BTreeMap::new(),
            bodies: Bodies::default(),
            rumoured: View::FIRST,
            resigned: View::FIRST,
            ticks: 0,
            effects: VecDeque::new(),
        }
    }

    fn owner(&self, ballot: Ballot) -> ReplicaId {
        self.members.primary(ballot)
    }

    fn majority(&self) -> usize {
        self.members.faults().quorum()
    }

    fn on_decided(&mut self, slot: Height, digest: Digest) {
        if slot > self.watermarks.delivered && self.watermarks.tracks(slot) {
            self.decided.entry(slot).or_insert(digest);
        }
    }

    fn deliverable(&self) -> Option<CertifiedBatch> {
        let slot = self.watermarks.delivered + 1;
        let batch = self.bodies.get(slot, *self.decided.get(&slot)?)?;
        Some(CertifiedBatch { slot, batch, proof: Proof::Paxos(self.members.epoch()) })
    }

    fn window_moved(&mut self) {
        let done = self.watermarks.floor().max(self.watermarks.delivered);
        self.decided = self.decided.split_off(&(done + 1));
        self.accepted = self.accepted.split_off(&(self.watermarks.low() + 1));
        self.bodies.free_through(done);
        if let Role::Leader(term) = &mut self.role {
            term.close_through(self.watermarks.known_decided());
        }
        self.send_accepts();
    }

    fn send(&mut self, to: To, message: Message) {
        self.effects.push_back(Effect::Send(to, super::Message::Paxos(message)));
    }

    fn persist(&mut self, record: PaxosRecord) {
        self.effects.push_back(Effect::Persist(super::Record::Paxos(record)));
    }

    fn note(&mut self, event: Event) {
        self.effects.push_back(Effect::Note(event));
    }
}

impl Role {
    fn prober() -> Self {
        Self::Prober { supporters: BTreeSet::new() }
    }
}

impl Consensus for Paxos {
    fn receive(&mut self, from: ReplicaId, message: Verified<super::Message>, now: Now) {
        let super::Message::Paxos(message) = message.into_inner() else { return };
        match message {
            Message::Prepare(ballot)
            | Message::Accept { ballot, .. }
            | Message::Heartbeat(ballot, _)
            | Message::Resigned { ballot, .. }
                if ballot == View::FIRST || self.owner(ballot) != from =>
            {
                self.note(Event::Stale);
            }
            Message::Probe { delivered } => self.on_probe(from, delivered, now),
            Message::Support { promised } => self.on_support(from, promised, now),
            Message::Prepare(ballot) => self.on_prepare(ballot, now),
            Message::Promise(promises) => self.on_promise(from, promises, now),
            Message::Accept { ballot, slot, batch } => self.on_accept(ballot, slot, batch),
            Message::Accepted(slot, proposal) => self.on_accepted(from, slot, proposal),
            Message::Decided(slot, digest) => self.on_decided(slot, digest),
            Message::Refused { promised } => self.on_refused(promised),
            Message::Heartbeat(ballot, renewal) => self.on_heartbeat(ballot, renewal, now),
            Message::Grant { ballot, renewal, delivered, clock } if ballot == self.promised => {
                self.on_grant(from, renewal, delivered, clock, now);
            }
            Message::Grant { .. } => self.note(Event::Stale),
            Message::Resigned { ballot, why, successor } => self.on_resigned(ballot, why, successor, now),
        }
    }

    fn tick(&mut self, pending: PendingWork, now: Now) {
        self.ticks += 1;
        self.grant.start_counting(self.members.rules().lease, now);
        self.election_timer.tick(self.leadership().active);
        match self.role {
            Role::Leader(_) => self.tick_leader(pending, now),
            _ => self.tick_election(pending),
        }
    }

    fn poll(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn leadership(&self) -> Leadership {
        let active = matches!(self.role, Role::Leader(_) | Role::Follower { led: true });
        Leadership { view: self.promised, leader: self.owner(self.promised), active }
    }

    fn hand_over(&mut self) {
        if self.members.faults().voters() > 1 {
            self.resign(Resignation::HandOver);
        }
    }

    fn can_propose(&self, now: Now) -> bool {
        let Role::Leader(term) = &self.role else { return false };
        let slot = term.next_slot(&self.watermarks);
        self.watermarks.may_propose(slot)
            && slot <= self.watermarks.delivered + self.tuning.pipeline
            && self.clock_agrees(now)
    }

    fn propose(&mut self, batch: Batch) {
        let Role::Leader(term) = &mut self.role else { panic!("the caller checks for room first") };
        let slot = term.next_slot(&self.watermarks);
        // No promiser had accepted anything this high, so phase 1 leaves the choice free.
        term.open(slot, batch.digest());
        self.bodies.insert(slot, batch);
        self.send_accepts();
    }

    fn begin_read(&mut self, now: Now) -> Option<ReadIndex> {
        self.read_index(now)
    }

    fn has_confirmed(&self, read_index: ReadIndex) -> bool {
        let Role::Leader(term) = &self.role else { return false };
        read_index.view == self.promised && term.grants.confirmed_round() >= read_index.round
    }

    fn can_deliver(&self) -> bool {
        self.deliverable().is_some()
    }

    fn next_decided(&mut self) -> Option<CertifiedBatch> {
        self.deliverable().inspect(|decided| self.skip_to(decided.slot))
    }

    fn skip_to(&mut self, height: Height) {
        self.watermarks.deliver_through(height);
        self.window_moved();
    }

    fn missing_bodies(&self) -> Vec<(Height, Digest)> {
        let proposed = |slot| if let Role::Leader(term) = &self.role { term.value_of(slot) } else { None };
        let wanted = |slot| Some((slot, self.decided.get(&slot).copied().or(proposed(slot))?));
        let next = (1..=leader::REACH).filter_map(|ahead| wanted(self.watermarks.delivered + ahead));
        next.filter(|&(slot, digest)| self.bodies.get(slot, digest).is_none()).take(MAX_MISSING_BODIES).collect()
    }

    fn offer_body(&mut self, slot: Height, batch: Batch) -> bool {
        let missing = self.missing_bodies().contains(&(slot, batch.digest()));
        if missing {
            self.bodies.insert(slot, batch);
            self.send_accepts();
        }
        missing
    }

    fn stable(&self) -> Option<&Certificate<Checkpoint>> {
        self.watermarks.stable()
    }

    fn stabilize(&mut self, checkpoint: Certificate<Checkpoint>) {
        if self.watermarks.stabilize(checkpoint, &mut self.effects) {
            self.window_moved();
        }
    }

    fn footprint(&self) -> (usize, usize) {
        (self.accepted.len().max(self.decided.len()), self.bodies.bytes())
    }
}

#[cfg(test)]
mod tests;
