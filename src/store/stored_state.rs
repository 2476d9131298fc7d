//! The state as RocksDB has it, with its tip in the same column family, and what saves reading it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use quorate_app::Visitor;
use quorate_replica::execution::{StoreError, Tip};
use quorate_types::crypto::lthash::{EntryHash, StateSum};
use rocksdb::{DBRawIteratorWithThreadMode, ReadOptions};

use super::families::{Db, Families, Family, uncached};
use super::hash_index::HashIndex;
use super::key_filter::{Bits, KeyFilter};
use super::read_cache::ReadCache;
use super::write_buffer::{Entry, KeyHash};
use super::{decode, unreadable};

/// Every entry's key starts with its application.
pub const TIP_KEY: &[u8] = b"";
const LEAST_KEY: &[u8] = &[0];
/// RocksDB looks for no more together, and each may be large.
const KEYS_PER_READ: usize = 32;

pub struct StoredState {
    pub store: Arc<Families>,
    pub name: &'static str,
    pub filter: KeyFilter,
    pub hashes: HashIndex,
    cache: ReadCache,
    /// Making these anew would cost each read an allocation.
    reading: ReadOptions,
}

impl StoredState {
    pub fn new(store: Arc<Families>, name: &'static str) -> Self {
        let (filter, hashes, cache) = (KeyFilter::default(), HashIndex::new(), ReadCache::new());
        Self { store, name, filter, hashes, cache, reading: ReadOptions::default() }
    }

    pub fn family(&self) -> Family<'_> {
        self.store.get(self.name)
    }

    pub fn tip(&self) -> Result<Option<Tip>, StoreError> {
        self.store.db.get_cf(&self.family(), TIP_KEY).map_err(unreadable)?.map(decode).transpose()
    }

    /// Never for a key that is being written, or the cache could keep its old value.
    pub fn get(&self, key: &[u8], hash: KeyHash) -> Result<Option<Vec<u8>>, StoreError> {
        if !self.filter.read().may_hold(hash) {
            return Ok(None);
        }
        if let Some(value) = self.cache.get(key) {
            return Ok(Some(value.to_vec()));
        }
        let value = self.store.db.get_cf_opt(&self.family(), key, &self.reading).map_err(unreadable)?;
        value.as_ref().map_or_else(|| self.filter.count_miss(), |value| self.cache.insert(key, value));
        Ok(value)
    }

    pub fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        scan(self.store.db.raw_iterator_cf(&self.family()), from, visit)
    }

    /// What these changes, in order of key, add to the state's sum. With `to_write`, the cache, the index and the filter take them.
    pub fn difference<'a>(
        &self,
        changes: impl Iterator<Item = Entry<'a>>,
        to_write: bool,
    ) -> Result<StateSum, StoreError> {
        let (mut sum, mut unknown, filter) = (StateSum::default(), Vec::new(), self.filter.read());
        for (key, value) in changes {
            let (hash, new) = (KeyHash::of(key), value.map(|value| EntryHash::of(key, value)));
            let is_indexed = to_write && quorate_app::may_overwrite_unread(key);
            let (indexed, may_exist) =
                (is_indexed.then(|| self.hashes.replace(key, new)).flatten(), filter.may_hold(hash));
            let cached = may_exist.then(|| self.cache.get(key)).flatten();
            match indexed.or_else(|| cached.as_ref().map(|old| EntryHash::of(key, old))) {
                None if may_exist => unknown.push((key, new, value.filter(|_| to_write && !is_indexed))),
                old => sum.replace(old, new),
            }
            if to_write {
                cached.inspect(|_| self.cache.replace(key, value));
                value.inspect(|_| filter.add(hash));
            }
        }
        drop(filter);
        let (family, reading) = (self.family(), &self.reading);
        for group in unknown.chunks(KEYS_PER_READ) {
            let found = self.store.db.batched_multi_get_cf_opt(&family, group.iter().map(|it| it.0), true, reading);
            for (&(key, new, to_cache), old) in group.iter().zip(found) {
                let old = old.map_err(unreadable)?;
                if old.is_none() {
                    self.filter.count_miss();
                } else if let Some(value) = to_cache {
                    // It was read, but from a write buffer.
                    self.cache.insert(key, value);
                }
                sum.replace(old.map(|old| EntryHash::of(key, &old)), new);
            }
        }
        Ok(sum)
    }

    /// Damage leaves the filter as it was. The scrub finds that too.
    pub fn fill_filter(&self, bits: &Bits, cancelled: &AtomicBool) {
        let scanned = scan(self.store.db.raw_iterator_cf_opt(&self.family(), uncached()), &[], &mut |key, _| {
            bits.add(KeyHash::of(key));
            !cancelled.load(Relaxed)
        });
        self.filter.finish(scanned.is_ok() && !cancelled.load(Relaxed));
    }
}

pub fn scan(
    mut entries: DBRawIteratorWithThreadMode<'_, Db>,
    from: &[u8],
    visit: Visitor<'_>,
) -> Result<(), StoreError> {
    entries.seek(from.max(LEAST_KEY));
    while entries.item().is_some_and(|(key, value)| visit(key, value)) {
        entries.next();
    }
    entries.status().map_err(unreadable)
}
