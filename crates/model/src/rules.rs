//! What is fixed for one epoch, and what a client may believe.

use crate::{Guarded, Id, Slot, View, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rules {
    pub voters: usize,
    /// How many liars the thresholds allow for.
    pub f: usize,
    pub quorum: usize,
    /// A bit for each voter that does lie.
    pub liars: u64,
    /// The last slot of the epoch before.
    pub start: Slot,
    pub first_view: View,
    /// How many slots above its stable checkpoint a voter votes on.
    pub window: u64,
}

impl Rules {
    /// A quorum is the least number at which any two share more than f voters.
    pub fn new(voters: usize, f: usize, window: u64) -> Self {
        let quorum = (1..=voters).find(|size| 2 * size > voters + f).expect("f is less than the number of voters");
        Self { voters, f, quorum, liars: 0, start: 0, first_view: 0, window }
    }

    pub fn lies(&self, voter: Id) -> bool {
        self.liars >> voter & 1 == 1
    }

    pub fn primary(&self, view: View) -> Id {
        (view % self.voters as u64) as Id
    }

    pub fn in_window(&self, stable: Slot, slot: Slot) -> bool {
        stable < slot && slot - stable <= self.window
    }

    /// PBFT §4.1 and §5.1. With f = 0 the one that answers is honest, and answers a read only if it may.
    pub fn believe(&self, replied: usize, answered_unordered: usize) -> Guarded {
        let readers = if self.f == 0 { 1 } else { self.quorum };
        require(replied > self.f || answered_unordered >= readers, "too few voters gave it")
    }
}
