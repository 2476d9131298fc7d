//! The hashed state and its tip. Changes gather in memory, and go to RocksDB many blocks at a time, sorted.
//!
//! Under load they skip RocksDB's log, since blocks can be run again. The tip is written with them, in the same
//! column family, so a crash always leaves the state of one block.

use std::sync::LazyLock;

use quorate_app::Visitor;
use quorate_replica::execution::{Change, Key, KeyTable, StateReader, StoreError, Tip, Value};
use quorate_types::crypto::lthash::EntryHash;
use quorate_types::limits::{KIB, MIB};
use quorate_types::message::StateEntry;
use quorate_types::{Height, codec};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rocksdb::{DBRawIteratorWithThreadMode, ReadOptions, ReadTier, SnapshotWithThreadMode, WriteBatch};

use super::families::{Db, Families, Family, STATES};
use super::read_cache::ReadCache;
use super::{decode, synced, unreadable};

/// Every entry's key starts with its application.
const TIP_KEY: &[u8] = b"";
const LEAST_KEY: &[u8] = &[0];
const LIVE_KEY: &[u8] = b"live state";

const MAX_HELD_BYTES: usize = 32 * MIB;
const ENTRY_OVERHEAD: usize = 80;
/// Less than this between two checkpoints goes to the log, or it would take long to reach a table.
const LEAST_UNLOGGED_BYTES: usize = 4 * MIB;

/// A start runs no more than this again.
const MAX_BLOCK_BYTES_OWED: usize = 512 * MIB;
const BLOCK_OVERHEAD: usize = 32 * KIB;

const READER_THREADS: usize = 4;
const LEAST_KEYS_PER_READER: usize = 128;

/// They wait for the disk, so they are not the threads that check signatures.
static READERS: LazyLock<ThreadPool> = LazyLock::new(|| {
    let pool = ThreadPoolBuilder::new().num_threads(READER_THREADS).thread_name(|_| "reader".into());
    pool.build().expect("a thread can be started")
});

pub type Pin<'a> = (SnapshotWithThreadMode<'a, Db>, Family<'a>);

pub struct Entries<'a> {
    store: &'a Families,
    db: &'a Db,
    /// One holds the state and the other stages a snapshot. Installing it swaps their roles.
    families: [Family<'a>; 2],
    live: bool,
    /// Making these anew would cost each read an allocation.
    reading: ReadOptions,
    read_cache: ReadCache,
    held: KeyTable<Value>,
    held_bytes: usize,
    /// Unless RocksDB has the latest.
    held_tip: Option<Tip>,
    bytes_since_sync: usize,
    /// Since the state last went to the log.
    block_bytes: usize,
    /// Some write may be only in RocksDB's memory. No later one may go to the log, which would leave a gap.
    unlogged: bool,
}

impl<'a> Entries<'a> {
    pub fn open(store: &'a Families) -> Result<Self, StoreError> {
        Ok(Self::of(store, store.db.get(LIVE_KEY).map_err(unreadable)?.map(decode).transpose()?.unwrap_or(false)))
    }

    fn of(store: &'a Families, live: bool) -> Self {
        let (reading, held, held_bytes, held_tip, bytes_since_sync, block_bytes, unlogged) = Default::default();
        Self {
            store,
            db: &store.db,
            families: STATES.map(|name| store.get(name)),
            live,
            reading,
            read_cache: ReadCache::new(),
            held,
            held_bytes,
            held_tip,
            bytes_since_sync,
            block_bytes,
            unlogged,
        }
    }

    pub fn family(&self) -> &Family<'a> {
        &self.families[usize::from(self.live)]
    }

    fn staging(&self) -> &Family<'a> {
        &self.families[usize::from(!self.live)]
    }

    pub fn tip(&self) -> Result<Option<Tip>, StoreError> {
        let tip = self.held_tip.clone().map_or_else(|| self.stored_tip(&self.reading), |tip| Ok(Some(tip)))?;
        let mut stray = false;
        if tip.is_none() {
            self.scan(&[], &mut |_, _| std::mem::replace(&mut stray, true))?;
        }
        // A damaged log can lose the write that installed a snapshot, and keep its entries.
        if stray { Err(StoreError::Damaged("the state has entries, and no tip".into())) } else { Ok(tip) }
    }

    fn stored_tip(&self, reading: &ReadOptions) -> Result<Option<Tip>, StoreError> {
        self.db.get_cf_opt(self.family(), TIP_KEY, reading).map_err(unreadable)?.map(decode).transpose()
    }

    /// A crash that keeps the next write to the log keeps the state of this block, or of a later one.
    pub fn lasting_height(&self) -> Result<Height, StoreError> {
        let mut reading = ReadOptions::default();
        reading.set_read_tier(if self.unlogged { ReadTier::Persisted } else { ReadTier::All });
        Ok(self.stored_tip(&reading)?.map_or(Height::ZERO, |tip| tip.header.height))
    }

    pub fn count_block(&mut self, bytes: usize) {
        self.block_bytes += BLOCK_OVERHEAD + bytes;
    }

    pub fn apply(&mut self, changes: Vec<Change>, tip: &Tip) -> Result<(), StoreError> {
        for (key, value) in changes {
            let weight = |value: &Value| value.as_ref().map_or(0, Vec::len);
            let overhead = ENTRY_OVERHEAD + key.len();
            self.held_bytes += weight(&value);
            match self.held.entries.insert_full(key, value) {
                (_, Some(old)) => self.held_bytes -= weight(&old),
                (place, None) => {
                    self.held_bytes += overhead;
                    self.held.show_to_scans(place);
                }
            }
        }
        self.held_tip = Some(tip.clone());
        let overdue = self.block_bytes >= MAX_BLOCK_BYTES_OWED;
        if !self.store.read_only && (overdue || self.held_bytes >= MAX_HELD_BYTES) {
            self.settle(overdue)
        } else {
            Ok(())
        }
    }

    pub fn sync(&mut self) -> Result<(), StoreError> {
        self.settle(self.bytes_since_sync + self.held_bytes < LEAST_UNLOGGED_BYTES)?;
        self.bytes_since_sync = 0;
        self.db.flush_wal(true).map_err(|error| self.store.unwritable(error))
    }

    fn settle(&mut self, logged: bool) -> Result<(), StoreError> {
        let Some(tip) = self.held_tip.take() else { return Ok(()) };
        let (mut batch, family) = (WriteBatch::with_capacity_bytes(self.held_bytes), &self.family().clone());
        batch.put_cf(family, TIP_KEY, codec::encode(&tip));
        let held = std::mem::take(&mut self.held);
        for (key, value) in held.sorted_places().into_iter().filter_map(|place| held.entries.get_index(place)) {
            match value {
                Some(value) => batch.put_cf(family, key, value),
                None => batch.delete_cf(family, key),
            }
        }
        self.read_cache.update(held.entries);
        self.bytes_since_sync += std::mem::take(&mut self.held_bytes);
        if logged {
            self.block_bytes = 0;
        }
        match (std::mem::replace(&mut self.unlogged, !logged), logged) {
            (false, true) => self.db.write(batch),
            (true, true) => self.db.flush_cf(family).and_then(|()| self.db.write(batch)),
            // The state must never outlast its blocks.
            (_, false) => self.db.flush_wal(true).and_then(|()| self.db.write_without_wal(batch)),
        }
        .map_err(|error| self.store.unwritable(error))
    }

    pub fn pin(&self) -> Pin<'a> {
        assert!(self.held_tip.is_none(), "the worker syncs before it pins");
        (self.db.snapshot(), self.family().clone())
    }

    pub fn scan_pinned((snapshot, family): &Pin<'a>, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        let mut reading = ReadOptions::default();
        reading.fill_cache(false);
        scan(snapshot.raw_iterator_cf_opt(family, reading), from, visit)
    }

    pub fn clear_staging(&mut self) -> Result<(), StoreError> {
        let place = usize::from(!self.live);
        self.families[place] = self.store.empty(STATES[place])?;
        Ok(())
    }

    pub fn stage(&self, entries: &[StateEntry]) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        // No true snapshot has that key, so one that does is never installed.
        let entries = entries.iter().filter(|(key, _)| key != TIP_KEY);
        entries.for_each(|(key, value)| batch.put_cf(self.staging(), key, value));
        self.db.write(batch).map_err(|error| self.store.unwritable(error))
    }

    /// The old state stays, as what is staged, until that is cleared.
    pub fn install(&mut self, tip: Option<&Tip>) -> Result<(), StoreError> {
        *self = Self::of(self.store, !self.live);
        let mut batch = WriteBatch::default();
        batch.put(LIVE_KEY, codec::encode(&self.live));
        tip.iter().for_each(|tip| batch.put_cf(self.family(), TIP_KEY, codec::encode(tip)));
        self.db.write_opt(batch, &synced()).map_err(|error| self.store.unwritable(error))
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

impl StateReader for Entries<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        match self.held.entries.get(key) {
            Some(value) => Ok(value.clone()),
            None => self
                .read_cache
                .get_or_read(key, || self.db.get_cf_opt(self.family(), key, &self.reading).map_err(unreadable)),
        }
    }

    fn entry_hashes(&self, keys: &[Key]) -> Result<Vec<Option<EntryHash>>, StoreError> {
        let (db, family, reading, held) = (self.db, self.family(), &self.reading, &self.held.entries);
        let entry_hash = |key: &Key| match held.get(key) {
            Some(value) => Ok(value.as_ref().map(|value| EntryHash::of(key, value))),
            None => Ok(db
                .get_pinned_cf_opt(family, key, reading)
                .map_err(unreadable)?
                .map(|value| EntryHash::of(key, &value))),
        };
        if keys.len() < 2 * LEAST_KEYS_PER_READER {
            return keys.iter().map(entry_hash).collect();
        }
        READERS.install(|| keys.par_iter().with_min_len(LEAST_KEYS_PER_READER).map(entry_hash).collect())
    }

    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        self.held.scan_over(
            |value| Some(value),
            (&[], from),
            visit,
            |visit| scan(self.db.raw_iterator_cf(self.family()), from, visit),
        )
    }
}
