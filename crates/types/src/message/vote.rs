//! PBFT's three votes. Clients check them too, in evidence of double signing.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::crypto::{Digest, Domain, Statement};
use crate::{Height, View};

/// "In this view, this slot holds this batch."
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Vote {
    pub view: View,
    pub slot: Height,
    pub digest: Digest,
}

macro_rules! phase {
    ($name:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
        pub struct $name(pub Vote);

        impl Statement for $name {
            const KIND: Domain = Domain::$name;
        }

        impl AsRef<Vote> for $name {
            fn as_ref(&self) -> &Vote {
                &self.0
            }
        }
    };
}

phase!(PrePrepare);
phase!(Prepare);
phase!(Commit);
