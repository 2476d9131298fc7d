//! The proof that one epoch gave way to the next.

use borsh::{BorshDeserialize, BorshSerialize};

use super::Header;
use crate::crypto::{Certificate, Claims, Invalid, Verifiable};
use crate::limits::{MAX_CHANGES_AT_ONCE, MAX_EPOCH};
use crate::membership::Charter;
use crate::{Epoch, codec};

/// An epoch's last header, signed by more of its voters than may lie, and the charter that it names.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct EpochChangeProof {
    pub closing: Certificate<Header>,
    pub next: Charter,
}

impl EpochChangeProof {
    pub fn abridged(&self) -> Self {
        Self { closing: self.closing.clone(), next: self.next.abridged() }
    }

    /// All but its signatures.
    pub fn check_shape(&self) -> Result<(), Invalid> {
        let header = &self.closing.body;
        Invalid::unless(header.epoch == self.closing.epoch && header.epoch < MAX_EPOCH, "the epoch is out of place")?;
        Invalid::unless(header.next == Some(self.next.digest()), "the members are not the ones that the header names")
    }
}

impl Verifiable for &EpochChangeProof {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        self.check_shape()?;
        self.closing.claims(claims.members().faults().weak_quorum(), claims)
    }
}

/// A page of epoch change proofs. With none, it only says that there are some to ask for.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct EpochChanges {
    /// The newest epoch that the sender knows.
    pub newest: Epoch,
    #[borsh(deserialize_with = "codec::at_most::<MAX_CHANGES_AT_ONCE, _, _>")]
    pub epoch_changes: Vec<EpochChangeProof>,
}
