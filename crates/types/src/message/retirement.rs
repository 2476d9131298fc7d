//! The admins' word that a cluster is over. It needs no quorum, since it is for a cluster that has lost one.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Approvals, Change, Proposal, Rejection};
use crate::crypto::Digest;
use crate::membership::Membership;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Retirement {
    pub approvals: Approvals,
}

impl Retirement {
    /// It follows no other proposal, since the serial cannot be read with no quorum. It must hold for ever, so it has no expiry.
    pub fn proposal(cluster: Digest) -> Proposal {
        Proposal::new(cluster, 0, Change::Retire)
    }

    pub fn check(&self, members: &Membership) -> Result<(), Rejection> {
        Self::proposal(members.cluster()).check_approvals(members.charter(), &self.approvals, &BTreeSet::new())
    }
}
