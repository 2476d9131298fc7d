//! Copies of the small state entries that are read most. A read of RocksDB costs many cache misses, even from memory.

use std::cell::RefCell;

use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use quorate_replica::execution::{Change, Key, StoreError};
use quorate_types::limits::MIB;

const CAPACITY_BYTES: usize = 32 * MIB;
const MAX_VALUE_BYTES: usize = 512;
const ENTRY_OVERHEAD: usize = 96;

type Bytes = Box<[u8]>;

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Bytes> for BySize {
    fn weight(&self, key: &Key, value: &Bytes) -> u64 {
        (ENTRY_OVERHEAD + key.len() + value.len()) as u64
    }
}

pub struct ReadCache(RefCell<Cache<Key, Bytes, BySize>>);

impl ReadCache {
    pub fn new() -> Self {
        Self(RefCell::new(Cache::with_weighter(CAPACITY_BYTES as u64, BySize)))
    }

    pub fn get_or_read(
        &self,
        key: &[u8],
        read: impl FnOnce() -> Result<Option<Vec<u8>>, StoreError>,
    ) -> Result<Option<Vec<u8>>, StoreError> {
        let mut entries = self.0.borrow_mut();
        if let Some(value) = entries.get(key) {
            return Ok(Some(value.to_vec()));
        }
        let value = read()?;
        if let Some(value) = value.as_deref().filter(|value| value.len() <= MAX_VALUE_BYTES) {
            entries.insert(Key::from_slice(key), value.into());
        }
        Ok(value)
    }

    /// A write alone earns an entry no place.
    pub fn update(&mut self, changes: impl IntoIterator<Item = Change>) {
        let entries = self.0.get_mut();
        for (key, value) in changes {
            match value.filter(|value| value.len() <= MAX_VALUE_BYTES) {
                Some(value) => {
                    entries.peek_mut(&key[..]).into_iter().zip([value]).for_each(|(mut old, new)| *old = new.into())
                }
                None => drop(entries.remove(&key[..])),
            }
        }
    }
}
