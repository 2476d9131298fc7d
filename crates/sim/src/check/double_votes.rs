//! No honest voter says two things on one subject, or votes in a view that it has left, however often it restarts.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use quorate_types::crypto::Digest;
use quorate_types::{Epoch, Height, ReplicaId, View};

use super::{CastVote, Finding, Phase};

type Subject = (Epoch, Height, ReplicaId, Phase, View);

#[derive(Default)]
pub struct DoubleVotes {
    said: BTreeMap<Subject, Digest>,
    oldest_first: VecDeque<Subject>,
    double_signers: BTreeSet<ReplicaId>,
    left_for: BTreeMap<(Epoch, ReplicaId), View>,
}

impl DoubleVotes {
    pub fn double_signers(&self) -> Vec<ReplicaId> {
        self.double_signers.iter().copied().collect()
    }

    /// It must truly be that voter's. The finding holds against an honest one.
    pub fn observe(&mut self, vote: CastVote) -> Finding {
        let CastVote { epoch, voter, phase, view, slot, digest } = vote;
        let subject = (epoch, slot, voter, phase, view);
        let earlier = self.said.insert(subject, digest);
        self.oldest_first.extend(earlier.is_none().then_some(subject));
        if earlier.is_some_and(|earlier| earlier != digest) {
            self.double_signers.extend(vote.is_signed().then_some(voter));
            return Err(format!("replica {voter} sent two different votes as its {vote}"));
        }
        let left_for = self.left_for.entry((epoch, voter)).or_default();
        if vote.leaves_earlier_views() {
            *left_for = view.max(*left_for);
        }
        if matches!(phase, Phase::Prepare | Phase::Commit | Phase::Accepted) && earlier.is_none() && view < *left_for {
            return Err(format!("replica {voter} sent its {vote} after it had left for {left_for}"));
        }
        Ok(())
    }

    pub fn keep_at_most(&mut self, votes: usize) {
        for subject in self.oldest_first.drain(..self.said.len().saturating_sub(votes)) {
            self.said.remove(&subject);
        }
    }
}
