//! Honest replicas execute the same block at each height, and no slot ever gets two commit quorums.
//!
//! The second part catches a fork that could have happened, even if nobody was shown both sides.

use std::collections::{BTreeMap, BTreeSet};

use quorate_consensus::pbft::Message;
use quorate_replica::PeerMessage;
use quorate_types::crypto::Digest;
use quorate_types::message::{Header, Vote};
use quorate_types::{Height, ReplicaId};

use super::Finding;

#[derive(Default)]
pub struct Agreement {
    executed: BTreeMap<Height, (ReplicaId, Digest)>,
}

/// Of one epoch.
#[derive(Default)]
pub struct Commits {
    commits: BTreeMap<Vote, BTreeSet<ReplicaId>>,
    committed: BTreeMap<Height, Vote>,
}

impl Agreement {
    pub fn executed(&mut self, replica: ReplicaId, header: &Header) -> Finding {
        let (height, own) = (header.height, header.digest());
        match *self.executed.entry(height).or_insert((replica, own)) {
            (_, theirs) if theirs == own => Ok(()),
            (first, theirs) => {
                Err(format!("block {height} is {theirs:?} on replica {first}, and {own:?} on {replica}"))
            }
        }
    }
}

impl Commits {
    pub fn highest(&self) -> Option<Height> {
        self.committed.keys().next_back().copied()
    }

    pub fn observe(&mut self, message: &PeerMessage, quorum: usize) -> Finding {
        let Some(Message::Commit(commit)) = message.as_pbft() else { return Ok(()) };
        let vote = commit.body.0;
        let signers = self.commits.entry(vote).or_default();
        signers.insert(commit.signer);
        if signers.len() < quorum {
            return Ok(());
        }
        match *self.committed.entry(vote.slot).or_insert(vote) {
            first if first.digest == vote.digest => Ok(()),
            Vote { view, slot, digest } => Err(format!(
                "slot {slot} committed batch {digest:?} in view {view}, and {:?} in view {}",
                vote.digest, vote.view
            )),
        }
    }
}
