//! A Bloom filter of every key in the stored state, so that a key which is new costs no read.
//!
//! It is made by a scan, once the reads that found nothing have cost as much as that would, and again when the state
//! has outgrown it. Deleted keys fill it too, until it lets so many reads through that the first rule replaces it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, RwLock, RwLockReadGuard, RwLockWriteGuard};

use quorate_types::crypto::lthash::StateSum;

use super::write_buffer::KeyHash;

/// It starts with four bytes for each key.
const KEYS_PER_WORD: u64 = 2;
const MOST_KEYS_PER_WORD: u64 = 6;
const LEAST_WORDS: u64 = 1 << 20;
/// What a scan gets through in the time of one read.
const SCANNED_ENTRIES_PER_READ: u64 = 8;
const SCANNED_BYTES_PER_READ: u64 = 2048;
const LEAST_MISSES: u64 = 4096;

/// A key's four bits are in one word, so that it costs one cache miss.
pub struct Bits(Box<[AtomicU64]>);

impl Bits {
    fn of(&self, KeyHash(hash): KeyHash) -> (&AtomicU64, u64) {
        let word = &self.0[((u128::from(hash) * self.0.len() as u128) >> 64) as usize];
        (word, [0, 6, 12, 18].into_iter().fold(0, |mask, shift| mask | 1 << (hash >> shift & 63)))
    }

    pub fn add(&self, hash: KeyHash) {
        let (word, mask) = self.of(hash);
        word.fetch_or(mask, Relaxed);
    }
}

#[derive(Default)]
pub struct Filters {
    whole: Option<Arc<Bits>>,
    /// It gets each key that is written, while a scan adds those from before.
    filling: Option<Arc<Bits>>,
}

impl Filters {
    pub fn may_hold(&self, hash: KeyHash) -> bool {
        self.whole.as_ref().map(|bits| bits.of(hash)).is_none_or(|(word, mask)| word.load(Relaxed) & mask == mask)
    }

    /// Before the key is written.
    pub fn add(&self, hash: KeyHash) {
        self.whole.iter().chain(&self.filling).for_each(|bits| bits.add(hash));
    }
}

#[derive(Default)]
pub struct KeyFilter {
    filters: RwLock<Filters>,
    misses: AtomicU64,
}

impl KeyFilter {
    pub fn read(&self) -> RwLockReadGuard<'_, Filters> {
        self.filters.read().expect("nothing panics while it is held")
    }

    fn write(&self) -> RwLockWriteGuard<'_, Filters> {
        self.filters.write().expect("nothing panics while it is held")
    }

    pub fn count_miss(&self) {
        self.misses.fetch_add(1, Relaxed);
    }

    /// If a new one is due, the caller is to fill it. No write may be under way, since its keys would be in neither.
    pub fn begin_if_due(&self, state: &StateSum) -> Option<Arc<Bits>> {
        let scan = (state.entries() / SCANNED_ENTRIES_PER_READ).max(state.bytes() / SCANNED_BYTES_PER_READ);
        let (misses, words) = (self.misses.load(Relaxed), self.read().whole.as_ref().map(|bits| bits.0.len() as u64));
        let is_outgrown = words.is_some_and(|words| state.entries() > MOST_KEYS_PER_WORD * words);
        if misses < LEAST_MISSES || (misses < scan && !is_outgrown) || self.read().filling.is_some() {
            return None;
        }
        let words = (state.entries() / KEYS_PER_WORD).max(LEAST_WORDS);
        let bits = Arc::new(Bits((0..words).map(|_| AtomicU64::new(0)).collect()));
        Some(self.write().filling.insert(bits).clone())
    }

    pub fn finish(&self, has_every_key: bool) {
        let filters = &mut *self.write();
        filters.whole = filters.filling.take().filter(|_| has_every_key).or(filters.whole.take());
        self.misses.store(0, Relaxed);
    }
}
