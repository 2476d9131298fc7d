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

#[cfg(test)]
mod tests {
    use quorate_types::limits::KIB;

    use super::*;
    use crate::testing::{START, batch, batch_of, request};

    #[test]
    fn a_slot_holds_its_latest_batch_and_the_empty_one() {
        let (mut bodies, [a, b], slot) = (Bodies::default(), ['a', 'b'].map(batch), Height(1));
        [&a, &b].into_iter().for_each(|batch| bodies.insert(slot, batch.clone()));
        assert_eq!(
            [&a, &b, &Batch::null()].map(|batch| bodies.get(slot, batch.digest()).is_some()),
            [false, true, true]
        );
        assert_eq!(bodies.bytes(), b.size());
    }

    #[test]
    fn beyond_its_limit_the_highest_slot_goes() {
        let (size, mut bodies) = (512 * KIB, Bodies::default());
        let (large, fit) =
            (batch_of(&[request(0, size - request(0, 0).size())], START), (MAX_HELD_BATCH_BYTES / size) as u64);
        (1..=fit + 1).rev().for_each(|slot| bodies.insert(Height(slot), large.clone()));
        assert_eq!([fit, fit + 1].map(|slot| bodies.get(Height(slot), large.digest()).is_some()), [true, false]);
        bodies.free_through(Height(2));
        assert_eq!(bodies.bytes(), MAX_HELD_BATCH_BYTES - 2 * size);
    }
}
