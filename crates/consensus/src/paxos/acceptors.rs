//! This voter's acceptors, one for each slot. They share one promise, since promising more is always safe.

use quorate_types::crypto::Digest;
use quorate_types::message::Batch;
use quorate_types::{Event, Height, Now, ReplicaId};

use super::lease::LeaseGrant;
use super::synod::{Acceptor, Ballot, Proposal};
use super::{Message, Paxos, PaxosRecord, Promises, Renewal, Role};
use crate::{Effect, To};

impl Paxos {
    /// The acceptor of every slot in which nothing has been accepted.
    fn untouched(&self) -> Acceptor<Digest> {
        Acceptor { promised: self.promised, accepted: None }
    }

    /// A leader that asks for a new ballot has given up its old one, so a lease grant to it is no obstacle.
    pub(super) fn may_promise(&self, candidate: ReplicaId, now: Now) -> bool {
        self.owner(self.promised) == candidate || self.grant.has_lapsed(now)
    }

    pub(super) fn on_prepare(&mut self, ballot: Ballot, now: Now) {
        let (mut acceptor, candidate) = (self.untouched(), self.owner(ballot));
        if acceptor.prepare(ballot).is_none() {
            return self.refuse(ballot);
        }
        if !self.may_promise(candidate, now) {
            return self.note(Event::LeaseHonoured { candidate });
        }
        let decided = self.watermarks.known_decided();
        let accepted = self.accepted.range(decided + 1..).map(|(&slot, &proposal)| (slot, proposal)).collect();
        // The record goes first. A promise that a crash erased would let an older ballot choose another value.
        self.keep_promise(acceptor.promised);
        self.send(To::One(candidate), Message::Promise(Promises { ballot, decided, accepted, clock: now.wall }));
    }

    /// No lease grant stands in the way: a majority promised this ballot, so every earlier lease is over.
    pub(super) fn on_accept(&mut self, ballot: Ballot, slot: Height, batch: Batch) {
        let (before, proposal) = (self.accepted.get(&slot).copied(), Proposal { ballot, value: batch.digest() });
        let mut acceptor = Acceptor { accepted: before, ..self.untouched() };
        if !acceptor.accept(proposal) {
            return self.refuse(ballot);
        }
        self.keep_promise(acceptor.promised);
        self.heard_leader(ballot);
        if !self.watermarks.may_vote(slot) {
            return self.note(Event::Stale);
        }
        if acceptor.accepted != before {
            self.accepted.insert(slot, proposal);
            self.effects.push_back(Effect::Persist(crate::Record::Body { slot, batch: batch.clone() }));
            self.persist(PaxosRecord::Accepted(slot, proposal));
        }
        if slot > self.watermarks.delivered {
            self.bodies.insert(slot, batch);
        }
        self.send(To::One(self.owner(ballot)), Message::Accepted(slot, proposal));
    }

    pub(super) fn on_heartbeat(&mut self, ballot: Ballot, renewal: Renewal, now: Now) {
        let mut acceptor = self.untouched();
        if acceptor.prepare(ballot).is_none() {
            return self.refuse(ballot);
        }
        if ballot == self.resigned {
            return self.note(Event::Stale);
        }
        self.keep_promise(acceptor.promised);
        self.heard_leader(ballot);
        self.grant = LeaseGrant::made(self.members.rules().lease, now);
        let grant = Message::Grant { ballot, renewal, delivered: self.watermarks.delivered, clock: now.wall };
        self.send(To::One(self.owner(ballot)), grant);
    }

    /// Whatever this replica was doing in an earlier ballot ends here.
    fn keep_promise(&mut self, ballot: Ballot) {
        if ballot > self.promised {
            self.promised = ballot;
            self.persist(PaxosRecord::Promised(ballot));
            self.role = Role::Follower { led: false };
            self.election_timer.new_ballot();
        }
    }

    fn refuse(&mut self, ballot: Ballot) {
        self.send(To::One(self.owner(ballot)), Message::Refused { promised: self.promised });
    }
}
