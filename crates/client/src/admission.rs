//! What the voters say of whether this client may use the cluster at all.

use std::collections::{BTreeMap, BTreeSet};

use quorate_types::{FaultModel, ReplicaId};
use tokio::time::Instant;

use crate::Error;

#[derive(Default)]
pub struct Admission {
    /// Voters that answered a dial and said no, with when.
    refusals: BTreeMap<ReplicaId, (Error, Instant)>,
    /// Voters that are still connected, and say that the key has been revoked.
    revokers: BTreeSet<ReplicaId>,
}

impl Admission {
    pub fn refused(&mut self, voter: ReplicaId, why: Error) {
        self.revokers.remove(&voter);
        self.refusals.insert(voter, (why, Instant::now()));
    }

    pub fn revoked(&mut self, voter: ReplicaId) {
        self.revokers.insert(voter);
    }

    pub fn forget(&mut self, voter: ReplicaId) {
        self.revokers.remove(&voter);
        self.refusals.remove(&voter);
    }

    /// Why dials fail, if an honest voter refuses them.
    pub fn reason(&self, faults: FaultModel) -> Option<&Error> {
        self.refusals.values().nth(faults.weak_quorum() - 1).map(|(why, _)| why)
    }

    /// Whether dialling is hopeless, by refusals that came after `since`. An older one may predate a grant.
    pub fn is_hopeless(&self, faults: FaultModel, since: Instant) -> bool {
        let mismatches = self.refusals.values().filter(|(why, _)| matches!(why, Error::Mismatch(_))).count();
        mismatches >= faults.quorum() || Self::rules_out_a_grant(self.refusers(since), faults)
    }

    /// Whether the key was revoked at some time after `since`, though it may still have connections.
    pub fn is_revoked(&self, faults: FaultModel, since: Instant) -> bool {
        self.seems_revoked(faults) && Self::rules_out_a_grant(self.revokers.len() + self.refusers(since), faults)
    }

    /// A request that was sent now would get no answer, and its outcome would be unknown.
    pub fn seems_revoked(&self, faults: FaultModel) -> bool {
        !self.revokers.is_empty() && self.revokers.len() + self.refusals.len() >= faults.weak_quorum()
    }

    fn refusers(&self, since: Instant) -> usize {
        self.refusals.values().filter(|(why, at)| *at >= since || *why != Error::UnknownKey).count()
    }

    /// A new key is sure to be known only to as many replicas as told its admin of the grant.
    fn rules_out_a_grant(refusers: usize, faults: FaultModel) -> bool {
        refusers > faults.voters() - faults.weak_quorum()
    }
}
