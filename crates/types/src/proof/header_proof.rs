//! Shows that a header is the cluster's: by its own signatures, or by its place in a later one's history.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::crypto::{Certificate, Claims, Digest, Invalid, Verifiable, merkle};
use crate::message::Header;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct HeaderProof {
    pub anchor: Certificate<Header>,
    /// Empty if the anchor is the header itself.
    pub path: Vec<Digest>,
}

impl HeaderProof {
    pub fn covers(&self, header: &Header) -> Result<(), Invalid> {
        let anchor = &self.anchor.body;
        let root = || merkle::root_from_path(header.leaf(), header.height.0, anchor.height.0, &self.path);
        let covered = (anchor == header && self.path.is_empty()) || root() == Some(anchor.history);
        Invalid::unless(covered, "the header is neither the signed one nor in its history")
    }
}

impl Verifiable for HeaderProof {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        self.anchor.claims(claims.members().faults().weak_quorum(), claims)
    }
}
