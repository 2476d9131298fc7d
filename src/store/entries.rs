//! The hashed state and its tip. Changes gather in memory, and go to RocksDB many blocks at a time, sorted.
//!
//! Under load they skip RocksDB's log, since blocks can be run again. The tip is written with them, in the same
//! column family, so a crash always leaves the state of one block.

use std::sync::LazyLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rocksdb::{ColumnFamily, DB, DBRawIterator, ReadOptions, ReadTier, Snapshot, WriteBatch};

use super::decode;
use super::hot::HotEntries;
use crate::app::Visitor;
use crate::crypto::lattice::Imprint;
use crate::execution::{Change, Key, KeyTable, StateReader, StoreError, Tip, Value};
use crate::message::Entry;
use crate::types::limits::{KIB, MIB};
use crate::types::{Height, codec};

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

pub type Pin<'a> = (Snapshot<'a>, &'a ColumnFamily);

pub struct Entries<'a> {
    db: &'a DB,
    /// One holds the state and the other stages a snapshot. Installing it swaps their roles.
    families: [&'a ColumnFamily; 2],
    live: bool,
    /// Making these anew would cost each read an allocation.
    reading: ReadOptions,
    hot: HotEntries,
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
    pub fn open(db: &'a DB, families: [&'a ColumnFamily; 2]) -> Result<Self, StoreError> {
        Ok(Self::of(db, families, db.get(LIVE_KEY)?.map(decode).transpose()?.unwrap_or(false)))
    }

    fn of(db: &'a DB, families: [&'a ColumnFamily; 2], live: bool) -> Self {
        let (reading, held, held_bytes, held_tip, bytes_since_sync, block_bytes, unlogged) = Default::default();
        Self {
            db,
            families,
            live,
            reading,
            hot: HotEntries::new(),
            held,
            held_bytes,
            held_tip,
            bytes_since_sync,
            block_bytes,
            unlogged,
        }
    }

    pub fn family(&self) -> &'a ColumnFamily {
        self.families[usize::from(self.live)]
    }

    fn staging(&self) -> &'a ColumnFamily {
        self.families[usize::from(!self.live)]
    }

    pub fn tip(&self) -> Result<Option<Tip>, StoreError> {
        self.held_tip.clone().map_or_else(|| self.stored_tip(&self.reading), |tip| Ok(Some(tip)))
    }

    fn stored_tip(&self, reading: &ReadOptions) -> Result<Option<Tip>, StoreError> {
        self.db.get_cf_opt(self.family(), TIP_KEY, reading)?.map(decode).transpose()
    }

    /// A crash that keeps the next write to the log keeps the state of this block, or of a later one.
    pub fn lasting_height(&self) -> Result<Height, StoreError> {
        let mut reading = ReadOptions::default();
        reading.set_read_tier(if self.unlogged { ReadTier::Persisted } else { ReadTier::All });
        Ok(self.stored_tip(&reading)?.map_or(0, |tip| tip.header.height))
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
        if overdue || self.held_bytes >= MAX_HELD_BYTES { self.settle(overdue) } else { Ok(()) }
    }

    pub fn sync(&mut self) -> Result<(), StoreError> {
        self.settle(self.bytes_since_sync + self.held_bytes < LEAST_UNLOGGED_BYTES)?;
        self.bytes_since_sync = 0;
        Ok(self.db.flush_wal(true)?)
    }

    fn settle(&mut self, logged: bool) -> Result<(), StoreError> {
        let Some(tip) = self.held_tip.take() else { return Ok(()) };
        let (mut batch, family) = (WriteBatch::with_capacity_bytes(self.held_bytes), self.family());
        batch.put_cf(family, TIP_KEY, codec::encode(&tip));
        let held = std::mem::take(&mut self.held);
        for (key, value) in held.sorted_places().into_iter().filter_map(|place| held.entries.get_index(place)) {
            match value {
                Some(value) => batch.put_cf(family, key, value),
                None => batch.delete_cf(family, key),
            }
        }
        self.hot.update(held.entries);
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
        .map_err(StoreError::from)
    }

    pub fn pin(&self) -> Pin<'a> {
        assert!(self.held_tip.is_none(), "the worker syncs before it pins");
        (self.db.snapshot(), self.family())
    }

    pub fn scan_pinned((snapshot, family): &Pin<'a>, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        scan(snapshot.raw_iterator_cf(family), from, visit)
    }

    pub fn clear_staging(&self) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        let mut staged = self.db.raw_iterator_cf(self.staging());
        staged.seek_to_last();
        staged.status()?;
        if let Some(last) = staged.key() {
            batch.delete_range_cf(self.staging(), Vec::new(), [last, &[0]].concat());
        }
        Ok(self.db.write(batch)?)
    }

    pub fn stage(&self, entries: &[Entry]) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        // No true snapshot has that key, so one that does is never installed.
        let entries = entries.iter().filter(|(key, _)| key != TIP_KEY);
        entries.for_each(|(key, value)| batch.put_cf(self.staging(), key, value));
        Ok(self.db.write(batch)?)
    }

    /// In one write with what `batch` holds.
    pub fn install(&mut self, tip: &Tip, mut batch: WriteBatch) -> Result<(), StoreError> {
        // Or a crash could bring back a deleted key that `clear_staging` did not see.
        if self.unlogged {
            self.db.flush_cf(self.family())?;
        }
        *self = Self::of(self.db, self.families, !self.live);
        batch.put(LIVE_KEY, codec::encode(&self.live));
        batch.put_cf(self.family(), TIP_KEY, codec::encode(tip));
        self.db.write(batch)?;
        self.clear_staging()
    }
}

pub fn scan(mut entries: DBRawIterator<'_>, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
    entries.seek(from.max(LEAST_KEY));
    while entries.item().is_some_and(|(key, value)| visit(key, value)) {
        entries.next();
    }
    Ok(entries.status()?)
}

impl StateReader for Entries<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        match self.held.entries.get(key) {
            Some(value) => Ok(value.clone()),
            None => self.hot.get_or_read(key, || Ok(self.db.get_cf_opt(self.family(), key, &self.reading)?)),
        }
    }

    fn imprints(&self, keys: &[Key]) -> Result<Vec<Option<Imprint>>, StoreError> {
        let (db, family, reading, held) = (self.db, self.family(), &self.reading, &self.held.entries);
        let imprint = |key: &Key| match held.get(key) {
            Some(value) => Ok(value.as_ref().map(|value| Imprint::of(key, value))),
            None => Ok(db.get_pinned_cf_opt(family, key, reading)?.map(|value| Imprint::of(key, &value))),
        };
        if keys.len() < 2 * LEAST_KEYS_PER_READER {
            return keys.iter().map(imprint).collect();
        }
        READERS.install(|| keys.par_iter().with_min_len(LEAST_KEYS_PER_READER).map(imprint).collect())
    }

    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        self.held.scan_over(
            |value| Some(value),
            from,
            visit,
            |visit| scan(self.db.raw_iterator_cf(self.family()), from, visit),
        )
    }
}
