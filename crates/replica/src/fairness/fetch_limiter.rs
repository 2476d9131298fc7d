//! Limits the blocks and snapshots that each reader gets while the replica has real work to do.

use std::collections::BTreeMap;

use quorate_types::ReplicaId;
use quorate_types::crypto::PublicKey;
use quorate_types::limits::{KIB, MIB};

/// In each tick, on top of twice the chain's growth, so that a reader always gains on the head.
const BYTES_PER_TICK: usize = MIB;
/// While the chain grows by less than this in a tick, there is time to spare.
const BUSY_GROWTH: usize = 64 * KIB;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reader {
    Peer(ReplicaId),
    Client(PublicKey),
}

#[derive(Default)]
pub struct FetchLimiter {
    served: BTreeMap<Reader, usize>,
    growth: usize,
    /// `None` while there is time to spare.
    limit: Option<usize>,
}

impl FetchLimiter {
    pub fn chain_grew(&mut self, bytes: usize) {
        self.growth += bytes;
    }

    pub fn is_busy(&self) -> bool {
        self.limit.is_some()
    }

    pub fn allows(&self, reader: Reader) -> bool {
        self.limit.zip(self.served.get(&reader)).is_none_or(|(limit, &served)| served < limit)
    }

    pub fn count(&mut self, reader: Reader, bytes: usize) {
        *self.served.entry(reader).or_default() += bytes;
    }

    pub fn tick(&mut self) {
        let paid = self.limit.unwrap_or(usize::MAX);
        self.served.retain(|_, served| {
            *served = served.saturating_sub(paid);
            *served > 0
        });
        let growth = std::mem::take(&mut self.growth);
        self.limit = (growth >= BUSY_GROWTH).then_some(BYTES_PER_TICK + 2 * growth);
    }
}
