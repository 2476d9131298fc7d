//! The entry hashes of entries that were lately written unread, so that doing so again need not fetch the old value.

use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use quorate_types::crypto::lthash::EntryHash;
use quorate_types::limits::MIB;

use super::Key;

const CAPACITY_BYTES: usize = 24 * MIB;
const ENTRY_OVERHEAD: usize = 128;

#[derive(Clone)]
struct ByKey;

impl Weighter<Key, EntryHash> for ByKey {
    fn weight(&self, key: &Key, _: &EntryHash) -> u64 {
        (ENTRY_OVERHEAD + key.len()) as u64
    }
}

/// It saves work, and changes no result.
pub struct EntryHashCache(Cache<Key, EntryHash, ByKey>);

impl EntryHashCache {
    pub fn new() -> Self {
        Self(Cache::with_weighter(CAPACITY_BYTES as u64, ByKey))
    }

    /// Every write must come through here, with `None` unless it is to be kept. Returns the last one's, if known.
    pub fn replace(&mut self, key: &[u8], new: Option<EntryHash>) -> Option<EntryHash> {
        let Some(new) = new else {
            return self.0.remove(key).map(|(_, old)| old);
        };
        if let Some(mut old) = self.0.get_mut(key) {
            return Some(std::mem::replace(&mut *old, new));
        }
        self.0.insert(Key::from_slice(key), new);
        None
    }
}
