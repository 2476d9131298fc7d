//! Where execution stands. No block commits to the state's digest, so that is brought up to date apart, and less often.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::crypto::lthash::{EntryHash, StateSum};
use quorate_types::crypto::merkle::Frontier;
use quorate_types::membership::Membership;
use quorate_types::message::{Checkpoint, Header};

use super::{Change, StateReader, StoreError};

#[derive(Clone)]
pub struct ChainTip {
    pub header: Header,
    /// The edge of the tree whose root is `header.history`.
    pub history: Frontier,
}

/// It is stored in the same write as the state that it describes.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Tip {
    pub header: Header,
    pub history: Frontier,
    pub sum: StateSum,
}

impl ChainTip {
    pub fn genesis(members: &Membership) -> Self {
        Self { header: Header::genesis(members.cluster()), history: Frontier::default() }
    }

    pub fn with(&self, sum: StateSum) -> Tip {
        Tip { header: self.header, history: self.history.clone(), sum }
    }
}

impl Tip {
    pub fn chain(&self) -> ChainTip {
        ChainTip { header: self.header, history: self.history.clone() }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            height: self.header.height,
            header: self.header.digest(),
            state: self.sum.digest(),
            entries: self.sum.entries(),
            bytes: self.sum.bytes(),
        }
    }
}

/// For changes that have yet to be stored.
pub fn sum_after(mut sum: StateSum, changes: &[Change], stored: &dyn StateReader) -> Result<StateSum, StoreError> {
    for (key, value) in changes {
        let [old, new] = [&stored.get(key)?, value].map(|it| it.as_ref().map(|value| EntryHash::of(key, value)));
        sum.replace(old, new);
    }
    Ok(sum)
}
