//! Shows that nobody else can lead, so that a read need not be ordered.
//!
//! A voter's lease grant counts from when a heartbeat arrived. The leader's lease counts from when it was
//! sent, and ends a margin early. So a majority is bound for as long as the lease lasts.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use quorate_types::membership::Lease;
use quorate_types::{Height, Millis, Now, ReplicaId, Timestamp};

use super::{Message, Paxos, Renewal, Role};
use crate::{ReadIndex, Reads, To};

/// A voter's side of a lease.
#[derive(Clone, Copy)]
pub enum LeaseGrant {
    /// By the steady clock.
    Until(Millis),
    /// After a restart. It may have been made a moment ago.
    Forgotten,
}

impl LeaseGrant {
    pub fn made(lease: Lease, now: Now) -> Self {
        Self::Until(now.steady + lease.length)
    }

    pub fn start_counting(&mut self, lease: Lease, now: Now) {
        if let Self::Forgotten = self {
            *self = Self::made(lease, now);
        }
    }

    pub fn has_lapsed(self, now: Now) -> bool {
        matches!(self, Self::Until(end) if now.steady >= end)
    }
}

/// The leader's side. Its own grant waits at the durability gate like any other.
pub struct Grants {
    majority: usize,
    rounds: u64,
    /// A read waits for a round that has not been sent.
    awaited: bool,
    /// Each voter's latest, and how far it had delivered.
    latest: BTreeMap<ReplicaId, (Renewal, Height)>,
    /// The latest that a majority has granted.
    confirmed: Option<Renewal>,
}

impl Grants {
    pub fn new(majority: usize) -> Self {
        Self { majority, rounds: 0, awaited: false, latest: BTreeMap::new(), confirmed: None }
    }

    pub fn confirmed_round(&self) -> u64 {
        self.confirmed.map_or(0, |renewal| renewal.round)
    }

    pub fn unconfirmed_rounds(&self) -> u64 {
        self.rounds.saturating_sub(self.confirmed_round())
    }

    /// Of the other voters that are in touch, the one that has delivered most.
    ///
    /// Among equals it is the next in turn, so that two which cannot lead do not keep naming each other.
    pub fn fittest(&self, me: ReplicaId) -> Option<ReplicaId> {
        let in_turn = self.latest.range(me..).chain(self.latest.range(..me)).filter(|(voter, _)| **voter != me);
        let rank = |(renewal, delivered): &(Renewal, Height)| (renewal.round + 1 >= self.confirmed_round(), *delivered);
        in_turn.min_by_key(|(_, grant)| Reverse(rank(grant))).map(|(&voter, _)| voter)
    }

    pub fn sent_round(&self) -> u64 {
        self.rounds
    }

    pub fn round_granted_by(&self, voter: ReplicaId) -> u64 {
        self.latest.get(&voter).map_or(0, |(renewal, _)| renewal.round)
    }

    fn add(&mut self, voter: ReplicaId, renewal: Renewal, delivered: Height) {
        let latest = self.latest.entry(voter).or_insert((renewal, delivered));
        *latest = (renewal, delivered).max(*latest);
        let mut renewals: Vec<_> = self.latest.values().map(|(renewal, _)| *renewal).collect();
        renewals.sort_unstable();
        self.confirmed = renewals.into_iter().nth_back(self.majority - 1);
    }

    fn hold_lease(&self, lease: Lease, now: Now) -> bool {
        self.confirmed.is_some_and(|renewal| now.steady + lease.margin < renewal.sent.saturating_add(lease.length))
    }
}

impl Paxos {
    pub(super) fn send_heartbeat(&mut self, now: Now) {
        let Role::Leader(term) = &mut self.role else { return };
        (term.grants.rounds, term.grants.awaited) = (term.grants.rounds + 1, false);
        let renewal = Renewal { round: term.grants.rounds, sent: now.steady };
        self.send(To::Everyone, Message::Heartbeat(self.promised, renewal));
    }

    pub(super) fn on_grant(
        &mut self,
        from: ReplicaId,
        renewal: Renewal,
        delivered: Height,
        clock: Timestamp,
        now: Now,
    ) {
        let Role::Leader(term) = &mut self.role else { return };
        term.grants.add(from, renewal, delivered);
        term.read_clock(from, clock, now);
        self.send_awaited_round(now);
    }

    /// One round at a time, which serves every read that came before it.
    fn send_awaited_round(&mut self, now: Now) {
        if matches!(&self.role, Role::Leader(term) if term.grants.awaited && term.grants.unconfirmed_rounds() == 0) {
            self.send_heartbeat(now);
        }
    }

    /// Without a lease, only grants of a round that is sent after the read arrived can confirm it.
    pub(super) fn read_index(&mut self, now: Now) -> Option<ReadIndex> {
        let Role::Leader(term) = &mut self.role else { return None };
        // A follower may execute a slot, and answer its client, before the leader does.
        let height = term.recovered.max(term.announced);
        let leased = self.tuning.reads == Reads::Lease && term.grants.hold_lease(self.members.rules().lease, now);
        let round = if leased { 0 } else { term.grants.rounds + 1 };
        term.grants.awaited |= !leased;
        self.send_awaited_round(now);
        Some(ReadIndex { view: self.promised, round, height })
    }
}
