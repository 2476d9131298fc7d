//! Undelivered batches, at most one for each slot. The vote store holds any that do not fit.

use std::collections::BTreeMap;

use quorate_types::Height;
use quorate_types::crypto::Digest;
use quorate_types::limits::MAX_HELD_BATCH_BYTES;
use quorate_types::message::Batch;

/// How many a core asks for at once.
pub const MAX_MISSING_BODIES: usize = 4;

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
