//! The slots between the watermarks: their votes, certificates and batches.
//!
//! A slot holds one vote of each kind for each member, so no member can grow it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::{Commit, PrePrepare, Prepare, Prepared, Vote};
use crate::crypto::{Certificate, Digest, Signed};
use crate::message::Batch;
use crate::types::limits::MAX_HELD_BATCH_BYTES;
use crate::types::{Height, ReplicaId, Ticks};

/// Each member's vote from the latest view in which it voted.
pub struct Tally<T>(BTreeMap<ReplicaId, Signed<T>>);

pub enum Tallied<T> {
    Counted,
    Stale,
    Conflict([Signed<T>; 2]),
}

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: AsRef<Vote> + Clone> Tally<T> {
    pub fn add(&mut self, signed: Signed<T>) -> Tallied<T> {
        let new = *signed.body.as_ref();
        match self.0.entry(signed.signer) {
            Entry::Vacant(entry) => drop(entry.insert(signed)),
            Entry::Occupied(mut entry) => {
                let old = *entry.get().body.as_ref();
                if old.view == new.view && old.digest != new.digest {
                    return Tallied::Conflict([entry.get().clone(), signed]);
                }
                if old.view >= new.view {
                    return Tallied::Stale;
                }
                entry.insert(signed);
            }
        }
        Tallied::Counted
    }

    pub fn votes(&self) -> impl Iterator<Item = &Signed<T>> {
        self.0.values()
    }

    pub fn of(&self, member: ReplicaId) -> Option<&Signed<T>> {
        self.0.get(&member)
    }
}

#[derive(Default)]
pub struct Slot {
    /// The one proposal that this replica stands behind in the current view.
    pub accepted: Option<Signed<PrePrepare>>,
    pub accepted_at: Ticks,
    pub prepares: Tally<Prepare>,
    /// From the latest view in which this replica sent a COMMIT.
    pub prepared: Option<Prepared>,
    pub commits: Tally<Commit>,
    pub decided: Option<Certificate<Commit>>,
    pub opened: Ticks,
}

impl Slot {
    /// The batch that this slot will most likely deliver.
    pub fn expected(&self) -> Option<Digest> {
        let decided = self.decided.as_ref().map(|commits| commits.body.0.digest);
        decided.or(self.accepted.as_ref().map(|proposal| proposal.body.0.digest))
    }
}

/// Undelivered batches, at most one for each slot. The vote store holds any that do not fit.
#[derive(Default)]
pub struct Bodies {
    by_slot: BTreeMap<Height, Batch>,
    bytes: usize,
}

impl Bodies {
    pub fn get(&self, slot: Height, digest: Digest) -> Option<Batch> {
        let held = self.by_slot.get(&slot).filter(|batch| batch.digest() == digest).cloned();
        held.or_else(|| Some(Batch::null()).filter(|null| null.digest() == digest))
    }

    /// When it is full, the batch that is needed last makes room.
    pub fn insert(&mut self, slot: Height, batch: Batch) {
        self.bytes += batch.size();
        self.bytes -= self.by_slot.insert(slot, batch).map_or(0, |old| old.size());
        while self.bytes > MAX_HELD_BATCH_BYTES {
            self.bytes -= self.by_slot.pop_last().map_or(0, |(_, batch)| batch.size());
        }
    }

    pub fn free_through(&mut self, slot: Height) {
        while let Some(entry) = self.by_slot.first_entry().filter(|entry| *entry.key() <= slot) {
            self.bytes -= entry.remove().size();
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
