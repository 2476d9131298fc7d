//! Brings back a replica that may have forgotten its votes.
//!
//! It draws a nonce after the loss, and has the cluster order it. The epoch after that block began after
//! the nonce was drawn, so no forgotten vote is from it.

use quorate_consensus::Standing;
use quorate_consensus::stamp::Doubt;
use quorate_types::membership::Membership;
use quorate_types::message::{Operations, Rejoin, Request, SYSTEM, SystemOp};
use quorate_types::{Duty, Event, Nonce, ReplicaId, TICKS_PER_TIMEOUT, Ticks, codec};

use crate::{Action, PeerMessage, Replica};

/// When in each view timeout it asks: soon after start-up, and yet after the links are up.
const PHASE: Ticks = 3;

impl Replica {
    pub(super) fn last_rejoin(&self) -> Option<Rejoin> {
        self.roster.governance().rejoins.get(&self.id()).copied()
    }

    fn ordered_rejoin(&self, nonce: Nonce) -> Option<Rejoin> {
        self.last_rejoin().filter(|rejoin| rejoin.nonce == nonce)
    }

    /// Another store has taken this one's place, as when a host that was given up for lost boots again.
    pub(super) fn is_superseded(&self) -> bool {
        let (voted_in, own) = match (self.epochs.standing, self.guard.doubt()) {
            (Standing::Voting(epoch), _) => (epoch, self.guard.rejoin_nonce()),
            (Standing::Rejoining(nonce), Some(Doubt::Forgot(Some(epoch)))) => (epoch, Some(nonce)),
            (Standing::Rejoining(_), _) => return false,
        };
        self.last_rejoin().is_some_and(|rejoin| rejoin.votes_from > voted_in && Some(rejoin.nonce) != own)
    }

    pub(super) fn may_have_voted_in(&self, members: &Membership) -> bool {
        let Standing::Rejoining(nonce) = self.epochs.standing else { return false };
        self.ordered_rejoin(nonce)
            .is_none_or(|rejoin| members.is_voter(self.id()) && members.epoch() < rejoin.votes_from)
    }

    /// A copy keeps its votes while it asks, in case the others turn out to be too few.
    fn nonce_to_rejoin_with(&self) -> Option<Nonce> {
        match (self.duty, self.epochs.standing, self.guard.doubt()) {
            (Duty::Rejoining, Standing::Rejoining(nonce), _) => Some(nonce),
            (Duty::Voter, _, Some(Doubt::Copied)) if self.hears_a_quorum() => self.guard.rejoin_nonce(),
            _ => None,
        }
    }

    /// It waits until it has caught up, so that it can vote as soon as it may.
    pub(super) fn tick_rejoin(&mut self) {
        if self.ticks.is_multiple_of(TICKS_PER_TIMEOUT) {
            self.own_requests.clear();
        }
        let due = self.ticks % TICKS_PER_TIMEOUT == PHASE && self.keeps_pace();
        if let Some(nonce) = self.nonce_to_rejoin_with().filter(|&nonce| due && self.ordered_rejoin(nonce).is_none()) {
            self.order_own(&SystemOp::Rejoin { nonce, after: self.last_rejoin().map(|last| last.nonce) }, nonce);
            self.note(Event::AskedToRejoin);
        }
    }

    pub(super) fn order_own(&mut self, operation: &SystemOp, nonce: Nonce) {
        let operations = Operations::one(SYSTEM, &codec::encode(operation)).expect("it is small");
        let expiry = self.clock.request_time().saturating_add(self.members.rules().usual_lifetime());
        let request = Request::sign(self.members.cluster(), &self.key, nonce, expiry, operations);
        self.actions
            .push(Action::Send(self.members.others(self.id()).collect(), PeerMessage::Forward(request.clone())));
        self.on_members_request(self.id(), request);
    }

    /// A backup times the leader on it, as on a client's request. It takes one from each member in a view timeout.
    pub(super) fn on_members_request(&mut self, from: ReplicaId, request: Request) {
        let own = self.roster.is_members_own(&request) && self.members.id_of(request.client()) == Some(from);
        if self.may_vote() && own && self.own_requests.insert(from) {
            self.pool.add(request, self.ticks);
        }
    }
}
