//! The state store: application state, blocks and the tip, in one RocksDB so that one write covers all.

use std::path::Path;

use borsh::BorshDeserialize;
use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB, DBCompressionType, DBRawIterator,
    DBRecoveryMode, DataBlockIndexType, Options, ReadOptions, Snapshot, WriteBatch, WriteBufferManager,
};

use super::hot::HotEntries;
use super::{OpenError, Owner, VoteStore, claim, common_options, decode, is_claimed};
use crate::app::Visitor;
use crate::consensus::CertifiedBatch;
use crate::crypto::Digest;
use crate::crypto::merkle::Frontier;
use crate::execution::{Executed, StateReader, StoreError, Tip};
use crate::message::{Batch, Entry, Header, Outcome, RequestId};
use crate::replica::Disk;
use crate::types::limits::{KIB, MIB};
use crate::types::{Height, Millis, codec};

const FOLDER: &str = "state";
/// Three entries for each height.
const BLOCKS: &str = "blocks";
const BATCH: u8 = 0;
const HEADER: u8 = 1;
const OUTCOMES: u8 = 2;
/// The height at which each request was answered. Like the blocks, it is no part of the hashed state.
const IDS: &str = "ids";
/// One holds the state and the other stages a snapshot. Installing it swaps their roles.
const STATES: [&str; 2] = ["state-0", "state-1"];
const TIP_KEY: &[u8] = b"tip";
const LIVE_STATE_KEY: &[u8] = b"live state";
const FIRST_BLOCK_KEY: &[u8] = b"first block";

/// Write buffers are charged to the cache, so this bounds both.
const CACHE_BYTES: usize = 160 * MIB;
const WRITE_BUFFER_BYTES: usize = 96 * MIB;

pub struct StateStore(DB);

impl StateStore {
    /// A missing one is made anew, and then filled by catch-up.
    pub fn open(data: &Path, owner: Owner) -> Result<Self, OpenError> {
        let path = data.join(FOLDER);
        let cache = Cache::new_lru_cache(CACHE_BYTES);
        let mut options = common_options();
        // Writes here are unsynced, so a power cut can tear an older log. What follows a gap must go too.
        options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        options.set_max_total_wal_size(128 * MIB as u64);
        let buffers = WriteBufferManager::new_write_buffer_manager_with_cache(WRITE_BUFFER_BYTES, false, cache.clone());
        options.set_write_buffer_manager(&buffers);

        let mut small = family_options(&cache);
        small.set_write_buffer_size(4 * MIB);
        let mut blocks = family_options(&cache);
        blocks.set_bottommost_compression_type(DBCompressionType::Lz4);
        // Large batches go to files of their own, which compaction never rewrites.
        blocks.set_enable_blob_files(true);
        blocks.set_min_blob_size(KIB as u64);
        let states = STATES.map(|name| (name, family_options(&cache)));
        let families = [("default", small), (BLOCKS, blocks), (IDS, family_options(&cache))].into_iter().chain(states);
        let families = families.map(|(name, options)| ColumnFamilyDescriptor::new(name, options));
        let db = DB::open_cf_descriptors(&options, &path, families).map_err(|error| {
            OpenError::at(&path, format!("{error}. If it is damaged, move this folder away, and peers will refill it"))
        })?;
        let own = |claimed| if claimed { Ok(()) } else { claim(&db, owner) };
        is_claimed(&db, owner).and_then(own).map_err(|error| OpenError::at(&path, error))?;
        Ok(Self(db))
    }

    pub fn disk<'a>(&'a self, votes: &'a VoteStore) -> Result<StateDisk<'a>, StoreError> {
        let db = &self.0;
        let family = |name| db.cf_handle(name).expect("every family is opened");
        Ok(StateDisk {
            db,
            votes,
            blocks: family(BLOCKS),
            ids: family(IDS),
            states: STATES.map(family),
            reading: ReadOptions::default(),
            hot: HotEntries::new(),
            live: db.get(LIVE_STATE_KEY)?.map(decode).transpose()?.unwrap_or(false),
            first_block: db.get(FIRST_BLOCK_KEY)?.map(decode).transpose()?.unwrap_or(1),
            pruned_below: 0,
            ids_pruned_before: 0,
        })
    }
}

pub(super) fn family_options(cache: &Cache) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(cache);
    table.set_bloom_filter(10.0, false);
    table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
    table.set_cache_index_and_filter_blocks(true);
    table.set_pin_l0_filter_and_index_blocks_in_cache(true);
    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(32 * MIB);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_memtable_whole_key_filtering(true);
    options.set_compression_type(DBCompressionType::None);
    options
}

pub struct StateDisk<'a> {
    db: &'a DB,
    votes: &'a VoteStore,
    blocks: &'a ColumnFamily,
    ids: &'a ColumnFamily,
    states: [&'a ColumnFamily; 2],
    /// Making these anew would cost each read an allocation.
    reading: ReadOptions,
    hot: HotEntries,
    live: bool,
    first_block: Height,
    /// Blocks from before a snapshot lie below `first_block`, and stay until retention reaches them.
    pruned_below: Height,
    ids_pruned_before: Millis,
}

impl<'a> StateDisk<'a> {
    fn state(&self) -> &'a ColumnFamily {
        self.states[usize::from(self.live)]
    }

    fn staging(&self) -> &'a ColumnFamily {
        self.states[usize::from(!self.live)]
    }

    /// Changes a value behind the replica's back.
    #[cfg(feature = "internals")]
    pub fn corrupt(&self, key: &[u8], value: &[u8]) {
        self.db.put_cf(self.state(), key, value).expect("the disk works");
    }

    fn of_block<T: BorshDeserialize>(&self, height: Height, part: u8) -> Result<Option<T>, StoreError> {
        self.db.get_pinned_cf(self.blocks, block_key(height, part))?.map(decode).transpose()
    }
}

fn block_key(height: Height, part: u8) -> Vec<u8> {
    [&height.to_be_bytes()[..], &[part]].concat()
}

pub(super) fn scan(mut entries: DBRawIterator<'_>, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
    entries.seek(from);
    while entries.item().is_some_and(|(key, value)| visit(key, value)) {
        entries.next();
    }
    Ok(entries.status()?)
}

impl StateReader for StateDisk<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.hot.get_or_read(key, || Ok(self.db.get_cf_opt(self.state(), key, &self.reading)?))
    }

    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        scan(self.db.raw_iterator_cf(self.state()), from, visit)
    }
}

impl<'a> Disk for StateDisk<'a> {
    type Pin = (Snapshot<'a>, &'a ColumnFamily);

    fn tip(&self) -> Result<Option<Tip>, StoreError> {
        self.db.get(TIP_KEY)?.map(decode).transpose()
    }

    fn commit(&mut self, block: &CertifiedBatch, executed: &Executed, tip: &Tip) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        for (key, value) in &executed.changes {
            match value {
                Some(value) => batch.put_cf(self.state(), key, value),
                None => batch.delete_cf(self.state(), key),
            }
        }
        let outcomes: Vec<_> = executed.outcomes.iter().map(|(_, outcome)| outcome).collect();
        batch.put_cf(self.blocks, block_key(block.slot, BATCH), codec::encode(block));
        batch.put_cf(self.blocks, block_key(block.slot, HEADER), codec::encode(&(tip.header, &tip.history)));
        batch.put_cf(self.blocks, block_key(block.slot, OUTCOMES), codec::encode(&outcomes));
        executed.answered.iter().for_each(|id| batch.put_cf(self.ids, id.to_bytes(), block.slot.to_le_bytes()));
        batch.put(TIP_KEY, codec::encode(tip));
        self.db.write(batch)?;
        self.hot.update(&executed.changes);
        Ok(())
    }

    fn sync(&mut self) -> Result<(), StoreError> {
        Ok(self.db.flush_wal(true)?)
    }

    fn pin(&self) -> Self::Pin {
        (self.db.snapshot(), self.state())
    }

    fn scan_pinned(&self, (snapshot, state): &Self::Pin, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        scan(snapshot.raw_iterator_cf(state), from, visit)
    }

    fn first_block(&self) -> Height {
        self.first_block
    }

    fn block(&self, height: Height) -> Result<Option<CertifiedBatch>, StoreError> {
        self.of_block(height, BATCH)
    }

    fn header(&self, height: Height) -> Result<Option<(Header, Frontier)>, StoreError> {
        self.of_block(height, HEADER)
    }

    fn outcomes(&self, height: Height) -> Result<Option<Vec<Outcome>>, StoreError> {
        self.of_block(height, OUTCOMES)
    }

    fn height_of(&self, id: RequestId) -> Result<Option<Height>, StoreError> {
        self.db.get_pinned_cf(self.ids, id.to_bytes())?.map(decode).transpose()
    }

    fn prune(&mut self, below: Height) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        batch.delete_range_cf(self.blocks, self.pruned_below.to_be_bytes(), below.to_be_bytes());
        // Ids sort by expiry, and a request that expired before a block's time was answered before that block.
        if let Some((last, _)) = self.header(below - 1)?.filter(|(last, _)| last.time > self.ids_pruned_before) {
            let start = std::mem::replace(&mut self.ids_pruned_before, last.time);
            batch.delete_range_cf(self.ids, start.to_be_bytes(), last.time.to_be_bytes());
        }
        batch.put(FIRST_BLOCK_KEY, codec::encode(&below));
        (self.pruned_below, self.first_block) = (below, below);
        Ok(self.db.write(batch)?)
    }

    fn body(&self, slot: Height, digest: Digest) -> Result<Option<Batch>, StoreError> {
        self.votes.body(slot, digest)
    }

    fn clear_staging(&mut self) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        let mut staged = self.db.raw_iterator_cf(self.staging());
        staged.seek_to_last();
        staged.status()?;
        if let Some(last) = staged.key() {
            batch.delete_range_cf(self.staging(), Vec::new(), [last, &[0]].concat());
        }
        Ok(self.db.write(batch)?)
    }

    fn stage(&mut self, entries: &[Entry]) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        entries.iter().for_each(|(key, value)| batch.put_cf(self.staging(), key, value));
        Ok(self.db.write(batch)?)
    }

    fn install(&mut self, tip: &Tip) -> Result<(), StoreError> {
        (self.live, self.first_block) = (!self.live, tip.header.height + 1);
        self.hot = HotEntries::new();
        let mut batch = WriteBatch::default();
        batch.put(LIVE_STATE_KEY, codec::encode(&self.live));
        batch.put(FIRST_BLOCK_KEY, codec::encode(&self.first_block));
        batch.put(TIP_KEY, codec::encode(tip));
        self.db.write(batch)?;
        self.clear_staging()
    }
}
