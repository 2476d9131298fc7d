//! What a new view must start with. The primary and every backup compute it with this one function.

use std::collections::BTreeMap;

use quorate_types::crypto::{Certificate, Signed};
use quorate_types::membership::Membership;
use quorate_types::message::{Batch, Checkpoint, Vote};
use quorate_types::{Height, View};

use super::ViewChange;

#[derive(Debug)]
pub struct NewViewSelection {
    /// The highest checkpoint that any VIEW-CHANGE proves.
    pub stable: Option<Certificate<Checkpoint>>,
    /// One for every slot from there to the highest that prepared.
    pub votes: Vec<Vote>,
    low: Height,
}

impl NewViewSelection {
    /// §4.4, the set O. A decided batch prepared at a quorum, which shares an honest member with these senders. That
    /// member reports it or a later certificate, and every later certificate is for the same batch.
    pub fn of(members: &Membership, view: View, changes: &[Signed<ViewChange>]) -> Self {
        let stable = changes.iter().filter_map(|change| change.body.stable.as_ref()).max_by_key(|c| c.body.height);
        let low = stable.map_or(members.start(), |stable| stable.body.height);
        let mut latest: BTreeMap<Height, Vote> = BTreeMap::new();
        for vote in changes.iter().flat_map(|change| &change.body.prepared).map(|prepared| prepared.vote()) {
            let chosen = latest.entry(vote.slot).or_insert(vote);
            if vote.view > chosen.view {
                *chosen = vote;
            }
        }
        let high = latest.last_key_value().map_or(low, |(&slot, _)| slot);
        // A slot with no certificate here was never decided, so an empty batch may fill it.
        let null = Batch::null().digest();
        let vote = |slot| Vote { view, slot, digest: latest.get(&slot).map_or(null, |vote| vote.digest) };
        Self { stable: stable.cloned(), votes: (low + 1).through(high).map(vote).collect(), low }
    }

    /// The last slot that it settles.
    pub fn end(&self) -> Height {
        self.low + self.votes.len() as u64
    }
}
