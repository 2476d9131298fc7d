//! Brings back a replica that may have forgotten its votes.
//!
//! It draws a nonce after the loss, and has the cluster order it. The epoch after that block began after
//! the nonce was drawn, so no forgotten vote is from it.

use super::{Action, PeerMessage, Replica};
use crate::consensus::Standing;
use crate::crypto::Membership;
use crate::message::{Operations, Rejoin, Request, SYSTEM, SystemOp};
use crate::types::{Duty, Event, Now, ReplicaId, TICKS_PER_TIMEOUT, Ticks, codec};

/// When in each view timeout it asks: soon after start-up, and yet after the links are up.
const PHASE: Ticks = 3;

impl Replica {
    fn last_rejoin(&self) -> Option<Rejoin> {
        self.roster.governance().rejoins.get(&self.id()).copied()
    }

    fn ordered_rejoin(&self, nonce: [u8; 16]) -> Option<Rejoin> {
        self.last_rejoin().filter(|rejoin| rejoin.nonce == nonce)
    }

    /// Another store has taken this one's place, as when a host that was given up for lost boots again.
    pub(super) fn is_superseded(&self) -> bool {
        let Standing::Voting(epoch) = self.epochs.standing else { return false };
        self.last_rejoin().is_some_and(|rejoin| rejoin.votes_from > epoch)
    }

    pub(super) fn may_have_voted_in(&self, members: &Membership) -> bool {
        let Standing::Rejoining(nonce) = self.epochs.standing else { return false };
        self.ordered_rejoin(nonce)
            .is_none_or(|rejoin| members.is_voter(self.id()) && members.epoch() < rejoin.votes_from)
    }

    /// It waits until it has caught up, so that it can vote as soon as it may.
    pub(super) fn tick_rejoin(&mut self, now: Now) {
        if self.ticks.is_multiple_of(TICKS_PER_TIMEOUT) {
            self.rejoiners.clear();
        }
        let Standing::Rejoining(nonce) = self.epochs.standing else { return };
        let ready = self.duty == Duty::Rejoining && self.keeps_pace();
        if ready && self.ticks % TICKS_PER_TIMEOUT == PHASE && self.ordered_rejoin(nonce).is_none() {
            let rejoin = SystemOp::Rejoin { nonce, after: self.last_rejoin().map(|last| last.nonce) };
            let operations = Operations::one(SYSTEM, &codec::encode(&rejoin)).expect("it is small");
            let expiry = now.wall + self.members.rules().usual_lifetime();
            let request = Request::sign(self.members.cluster(), &self.key, nonce, expiry, operations);
            self.actions.push(Action::Send(self.members.others(self.id()).collect(), PeerMessage::Forward(request)));
            self.note(Event::AskedToRejoin);
        }
    }

    /// A backup times the leader on it, as on a client's request. It takes one from each peer in a view timeout.
    pub(super) fn on_rejoin(&mut self, from: ReplicaId, request: Request) {
        let own = self.roster.is_rejoin(&request) && self.members.id_of(request.client()) == Some(from);
        if self.votes() && own && self.rejoiners.insert(from) {
            self.pool.add(request, self.ticks);
        }
    }
}
