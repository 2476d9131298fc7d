//! The state store: blocks, and the state that they lead to, in one RocksDB with one log.

use std::path::{Path, PathBuf};

use borsh::BorshDeserialize;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB, DBCompressionType,
    DBRecoveryMode, DataBlockIndexType, Options, WriteBatch, WriteBufferManager,
};

use super::bodies::{Body, BodyFiles};
use super::entries::{self, Entries};
use super::{OpenError, Owner, VoteStore, claim, common_options, decode, is_claimed, synced};
use crate::app::Visitor;
use crate::consensus::{CertifiedBatch, Proof};
use crate::crypto::Digest;
use crate::crypto::lattice::Imprint;
use crate::crypto::merkle::Frontier;
use crate::execution::{Change, Executed, Key, StateReader, StoreError, Tip};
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
const STATES: [&str; 2] = ["state-0", "state-1"];
const FIRST_BLOCK_KEY: &[u8] = b"first block";

/// Write buffers are charged to the cache, so this bounds both.
const CACHE_BYTES: usize = 160 * MIB;
const WRITE_BUFFER_BYTES: usize = 96 * MIB;

pub struct StateStore {
    db: DB,
    path: PathBuf,
}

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
        // Compaction never rewrites these.
        blocks.set_enable_blob_files(true);
        blocks.set_min_blob_size(KIB as u64);
        let mut state = family_options(&cache);
        // Each flush spans all the keys, so each compaction rewrites the whole of the next level.
        state.set_level_zero_file_num_compaction_trigger(8);
        let states = STATES.map(|name| (name, state.clone()));
        let families = [("default", small), (BLOCKS, blocks), (IDS, family_options(&cache))].into_iter().chain(states);
        let families = families.map(|(name, options)| ColumnFamilyDescriptor::new(name, options));
        let db = DB::open_cf_descriptors(&options, &path, families).map_err(|error| {
            OpenError::at(&path, format!("{error}. If it is damaged, move this folder away, and peers will refill it"))
        })?;
        let own = |claimed| if claimed { Ok(()) } else { claim(&db, owner) };
        is_claimed(&db, owner).and_then(own).map_err(|error| OpenError::at(&path, error))?;
        Ok(Self { db, path })
    }

    pub fn disk<'a>(&'a self, votes: &'a VoteStore) -> Result<StateDisk<'a>, StoreError> {
        let db = &self.db;
        let family = |name| db.cf_handle(name).expect("every family is opened");
        Ok(StateDisk {
            db,
            votes,
            blocks: family(BLOCKS),
            ids: family(IDS),
            files: BodyFiles::open(&self.path)?,
            entries: Entries::open(db, STATES.map(family))?,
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
    // A whole index is about 1 MiB. Once the cache cannot keep them all, reading one key would read one of those.
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_pin_top_level_index_and_filter(true);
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
    files: BodyFiles,
    entries: Entries<'a>,
    first_block: Height,
    /// Blocks from before a snapshot lie below `first_block`, and stay until retention reaches them.
    pruned_below: Height,
    ids_pruned_before: Millis,
}

impl StateDisk<'_> {
    /// Changes a value behind the replica's back.
    #[cfg(feature = "internals")]
    pub fn corrupt(&self, key: &[u8], value: &[u8]) {
        self.db.put_cf(self.entries.family(), key, value).expect("the disk works");
    }

    fn of_block<T: BorshDeserialize>(&self, height: Height, part: u8) -> Result<Option<T>, StoreError> {
        self.db.get_pinned_cf(self.blocks, block_key(height, part))?.map(decode).transpose()
    }
}

fn block_key(height: Height, part: u8) -> Vec<u8> {
    [&height.to_be_bytes()[..], &[part]].concat()
}

impl StateReader for StateDisk<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.entries.get(key)
    }

    fn imprints(&self, keys: &[Key]) -> Result<Vec<Option<Imprint>>, StoreError> {
        self.entries.imprints(keys)
    }

    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        self.entries.scan(from, visit)
    }
}

impl<'a> Disk for StateDisk<'a> {
    type Pin = entries::Pin<'a>;

    fn tip(&self) -> Result<Option<Tip>, StoreError> {
        self.entries.tip()
    }

    fn add_block(&mut self, block: &CertifiedBatch, executed: &Executed, tip: &Tip) -> Result<(), StoreError> {
        let body = self.files.add(block.slot, &block.batch, Some(self.votes.files()))?;
        self.entries.count_block(block.batch.size());
        let outcomes: Vec<_> = executed.outcomes.iter().map(|(_, outcome)| outcome).collect();
        let mut batch = WriteBatch::default();
        batch.put_cf(self.blocks, block_key(block.slot, BATCH), codec::encode(&(&block.proof, body)));
        batch.put_cf(self.blocks, block_key(block.slot, HEADER), codec::encode(&(tip.header, &tip.history)));
        batch.put_cf(self.blocks, block_key(block.slot, OUTCOMES), codec::encode(&outcomes));
        let mut answered = Vec::from_iter(executed.answered.iter().map(|id| id.to_bytes()));
        // RocksDB inserts a key sooner next to the last one.
        answered.sort_unstable();
        answered.iter().for_each(|id| batch.put_cf(self.ids, id, block.slot.to_le_bytes()));
        Ok(self.db.write(batch)?)
    }

    fn apply(&mut self, changes: Vec<Change>, tip: &Tip) -> Result<(), StoreError> {
        self.entries.apply(changes, tip)
    }

    fn sync(&mut self) -> Result<(), StoreError> {
        self.entries.sync()
    }

    fn pin(&self) -> Self::Pin {
        self.entries.pin()
    }

    fn scan_pinned(&self, pin: &Self::Pin, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        Entries::scan_pinned(pin, from, visit)
    }

    fn first_block(&self) -> Height {
        self.first_block
    }

    fn block(&self, height: Height) -> Result<Option<CertifiedBatch>, StoreError> {
        let Some((proof, body)) = self.of_block::<(Proof, Body)>(height, BATCH)? else { return Ok(None) };
        let lost = || StoreError(format!("the file that holds the batch of block {height} is missing"));
        let batch = self.files.read(body)?.ok_or_else(lost)?;
        Ok(Some(CertifiedBatch { slot: height, batch, proof }))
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
        let below = below.min(self.entries.lasting_height()? + 1);
        if below <= self.first_block {
            return Ok(());
        }
        let mut batch = WriteBatch::default();
        batch.delete_range_cf(self.blocks, self.pruned_below.to_be_bytes(), below.to_be_bytes());
        // Ids sort by expiry, and a request that expired before a block's time was answered before that block.
        if let Some((last, _)) = self.header(below - 1)?.filter(|(last, _)| last.time > self.ids_pruned_before) {
            let start = std::mem::replace(&mut self.ids_pruned_before, last.time);
            batch.delete_range_cf(self.ids, start.to_be_bytes(), last.time.to_be_bytes());
        }
        batch.put(FIRST_BLOCK_KEY, codec::encode(&below));
        (self.pruned_below, self.first_block) = (below, below);
        // Or a crash could bring back a block whose file is gone.
        self.db.write_opt(batch, &synced())?;
        self.files.remove_below(below)
    }

    fn body(&self, slot: Height, digest: Digest) -> Result<Option<Batch>, StoreError> {
        self.votes.body(slot, digest)
    }

    fn clear_staging(&mut self) -> Result<(), StoreError> {
        self.entries.clear_staging()
    }

    fn stage(&mut self, entries: &[Entry]) -> Result<(), StoreError> {
        self.entries.stage(entries)
    }

    fn install(&mut self, tip: &Tip) -> Result<(), StoreError> {
        self.first_block = tip.header.height + 1;
        let mut batch = WriteBatch::default();
        batch.put(FIRST_BLOCK_KEY, codec::encode(&self.first_block));
        self.entries.install(tip, batch)
    }
}
