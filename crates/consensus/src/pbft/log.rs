//! The slots between the watermarks: their votes and certificates.
//!
//! A slot holds one vote of each kind for each member, so no member can grow it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use quorate_types::crypto::{Certificate, Digest, Signed};
use quorate_types::message::{Commit, PrePrepare, Prepare, Vote};
use quorate_types::{ReplicaId, Ticks};

use super::Prepared;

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
