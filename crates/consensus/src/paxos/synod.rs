//! Single-decree Paxos, after Lamport's "Paxos Made Simple", section 2. It chooses one value.
//!
//! The caller must sync an acceptor's state before it sends that acceptor's answer.

use std::collections::{BTreeMap, BTreeSet};

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::{ReplicaId, View};

/// Proposer number i of N owns the ballots that leave i when divided by N. Nobody uses ballot 0.
pub type Ballot = View;

/// The lowest ballot above `seen` that a proposer owns.
pub fn next_ballot(View(seen): Ballot, proposer: u64, proposers: u64) -> Ballot {
    let in_same_round = seen - seen % proposers + proposer;
    View(if in_same_round > seen { in_same_round } else { in_same_round + proposers })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct Proposal<V> {
    pub ballot: Ballot,
    pub value: V,
}

/// "I will accept nothing below this ballot, and this is the last proposal that I accepted."
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Promise<V> {
    pub ballot: Ballot,
    pub accepted: Option<Proposal<V>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Acceptor<V> {
    pub promised: Ballot,
    pub accepted: Option<Proposal<V>>,
}

impl<V: Copy> Acceptor<V> {
    /// Phase 1b, and the paper's P1a. `None` is a refusal.
    pub fn prepare(&mut self, ballot: Ballot) -> Option<Promise<V>> {
        if ballot < self.promised {
            return None;
        }
        self.promised = ballot;
        Some(Promise { ballot, accepted: self.accepted })
    }

    /// Phase 2b. Accepting is promising too, or an acceptor that missed the Prepare could go back to an older value.
    pub fn accept(&mut self, proposal: Proposal<V>) -> bool {
        if proposal.ballot < self.promised {
            return false;
        }
        self.promised = proposal.ballot;
        self.accepted = Some(proposal);
        true
    }
}

/// One attempt to have a value chosen. Phase 1a is sending its ballot to the acceptors.
pub struct Proposer<V> {
    ballot: Ballot,
    majority: usize,
    promisers: BTreeSet<ReplicaId>,
    highest: Option<Proposal<V>>,
    proposed: Option<V>,
}

impl<V: Copy> Proposer<V> {
    pub fn new(ballot: Ballot, majority: usize) -> Self {
        Self { ballot, majority, promisers: BTreeSet::new(), highest: None, proposed: None }
    }

    /// A promise of another ballot says nothing of what was accepted before this one.
    pub fn promised(&mut self, by: ReplicaId, promise: Promise<V>) {
        if promise.ballot == self.ballot {
            self.promisers.insert(by);
            self.highest = self.highest.into_iter().chain(promise.accepted).max_by_key(|accepted| accepted.ballot);
        }
    }

    /// Phase 2a, once a majority has promised. P2c: this majority meets any that chose a value, so the highest
    /// proposal that it reports has that value, and displaces `own`.
    pub fn propose(&mut self, own: V) -> Option<Proposal<V>> {
        if self.promisers.len() < self.majority {
            return None;
        }
        let adopted = self.highest.map_or(own, |highest| highest.value);
        Some(Proposal { ballot: self.ballot, value: *self.proposed.get_or_insert(adopted) })
    }
}

pub struct Learner<V> {
    majority: usize,
    acceptors: BTreeMap<Proposal<V>, BTreeSet<ReplicaId>>,
}

impl<V: Copy + Ord> Learner<V> {
    pub fn new(majority: usize) -> Self {
        Self { majority, acceptors: BTreeMap::new() }
    }

    /// Returns the value once a majority has accepted it in one ballot: it is chosen.
    pub fn accepted(&mut self, by: ReplicaId, proposal: Proposal<V>) -> Option<V> {
        let acceptors = self.acceptors.entry(proposal).or_default();
        acceptors.insert(by);
        (acceptors.len() >= self.majority).then_some(proposal.value)
    }

    pub fn has_heard(&self, acceptor: ReplicaId) -> bool {
        self.acceptors.values().any(|acceptors| acceptors.contains(&acceptor))
    }
}

#[cfg(test)]
mod tests;
