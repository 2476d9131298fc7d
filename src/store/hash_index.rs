//! The entry hashes of what has been written, so that overwriting an entry needs no read of its old value.
//!
//! It holds no key, but 83 bits of a secret hash of each. Among ten million keys, a write meets a false match less than
//! once in 10^17. That would spoil this replica's sum alone, and stop it at the next checkpoint.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hashbrown::HashTable;
use quorate_types::crypto::Digest;
use quorate_types::crypto::lthash::EntryHash;
use quorate_types::limits::MIB;

const LEAST_BYTES: usize = 72 * MIB;
/// With the key filter, that makes 32.
const BYTES_PER_STATE_ENTRY: usize = 28;
const MOST_BYTES: usize = 1024 * MIB;
/// Each doubles by itself, so the whole grows in small steps.
const SHARDS: usize = 256;
const LEAST_SLOTS: usize = 16;
const SIZE_BITS: u32 = 21;

struct Slot {
    /// In halves, which need no padding.
    hash: [u32; 2],
    /// More of the key's hash, above the entry's size.
    rest: u32,
    digest: Digest,
}

impl Slot {
    fn hash(&self) -> u64 {
        u64::from(self.hash[0]) << 32 | u64::from(self.hash[1])
    }
}

pub struct HashIndex {
    hashers: [RandomState; 2],
    shards: Vec<Mutex<HashTable<Slot>>>,
    bytes: AtomicUsize,
    limit: AtomicUsize,
}

impl HashIndex {
    pub fn new() -> Self {
        let shards = (0..SHARDS).map(|_| Mutex::default()).collect();
        Self { hashers: Default::default(), shards, bytes: AtomicUsize::new(0), limit: AtomicUsize::new(0) }
    }

    pub fn allow_for(&self, entries: u64) {
        let grown = BYTES_PER_STATE_ENTRY.saturating_mul(entries as usize).saturating_add(LEAST_BYTES);
        self.limit.store(grown.min(MOST_BYTES), Relaxed);
    }

    /// Every write of a key must come through here, if any has. Returns the last one's, if that was kept.
    pub fn replace(&self, key: &[u8], new: Option<EntryHash>) -> Option<EntryHash> {
        let [hash, more] = self.hashers.each_ref().map(|hasher| hasher.hash_one(key));
        let (halves, tag) = ([(hash >> 32) as u32, hash as u32], (more >> 32) as u32 >> SIZE_BITS);
        let mut shard = self.shards[more as usize % SHARDS].lock().expect("nothing panics while it is held");
        let new = new.filter(|new| new.bytes < 1 << SIZE_BITS).map(|EntryHash { digest, bytes }| Slot {
            hash: halves,
            rest: tag << SIZE_BITS | bytes as u32,
            digest,
        });
        let old = match (shard.find_entry(hash, |slot| slot.hash == halves && slot.rest >> SIZE_BITS == tag), new) {
            (Ok(mut old), Some(new)) => std::mem::replace(old.get_mut(), new),
            (Ok(old), None) => old.remove().0,
            (Err(_), new) => {
                new.into_iter().for_each(|new| self.add(&mut shard, new));
                return None;
            }
        };
        Some(EntryHash { digest: old.digest, bytes: (old.rest % (1 << SIZE_BITS)).into() })
    }

    /// Once it is at its limit, it keeps the keys that it has.
    fn add(&self, shard: &mut HashTable<Slot>, slot: Slot) {
        if shard.len() == shard.capacity() {
            let before = shard.allocation_size();
            if self.bytes.load(Relaxed) + before > self.limit.load(Relaxed) {
                return;
            }
            shard.reserve(LEAST_SLOTS, Slot::hash);
            self.bytes.fetch_add(shard.allocation_size() - before, Relaxed);
        }
        shard.insert_unique(slot.hash(), slot, Slot::hash);
    }
}
