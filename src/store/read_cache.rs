//! Copies of the small state entries that are read most. A read of RocksDB costs many cache misses, even from memory.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use quorate_replica::execution::Key;
use quorate_types::limits::MIB;

const CAPACITY_BYTES: usize = 32 * MIB;
const MAX_VALUE_BYTES: usize = 512;
const ENTRY_OVERHEAD: usize = 112;

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Arc<[u8]>> for BySize {
    fn weight(&self, key: &Key, value: &Arc<[u8]>) -> u64 {
        (ENTRY_OVERHEAD + key.len() + value.len()) as u64
    }
}

pub struct ReadCache(Cache<Key, Arc<[u8]>, BySize>);

impl ReadCache {
    pub fn new() -> Self {
        Self(Cache::with_weighter(CAPACITY_BYTES / (2 * ENTRY_OVERHEAD), CAPACITY_BYTES as u64, BySize))
    }

    pub fn get(&self, key: &[u8]) -> Option<Arc<[u8]>> {
        self.0.get(key)
    }

    pub fn insert(&self, key: &[u8], value: &[u8]) {
        if value.len() <= MAX_VALUE_BYTES {
            self.0.insert(Key::from_slice(key), value.into());
        }
    }

    /// For a key that it holds. A write alone earns an entry no place.
    pub fn replace(&self, key: &[u8], value: Option<&[u8]>) {
        match value.filter(|value| value.len() <= MAX_VALUE_BYTES) {
            Some(value) => self.insert(key, value),
            None => drop(self.0.remove(key)),
        }
    }
}
