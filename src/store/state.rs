//! The state store: blocks, and the state that they lead to, in one RocksDB with one log.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use quorate_app::Visitor;
use quorate_consensus::CertifiedBatch;
use quorate_replica::execution::{ChainTip, Change, Executed, Executor, StateReader, StoreError, Tip};
use quorate_replica::{Disk, Snapshot};
use quorate_types::crypto::Digest;
use quorate_types::crypto::merkle::Frontier;
use quorate_types::limits::MIB;
use quorate_types::message::{Batch, Header, Outcome, RequestId, StateEntry};
use quorate_types::proof::Block;
use quorate_types::{Height, HeightSet};
use rocksdb::{Cache, DBRecoveryMode, WriteBufferManager};

use super::blocks::Blocks;
use super::bodies::BodyFiles;
use super::entries::{self, Entries};
use super::families::{BLOCKS, Families, IDS, STATES};
use super::{OpenError, Owner, StateView, VoteStore, claim, common_options, is_claimed, max_open_files, set_aside};

pub(super) const FOLDER: &str = "state";

/// Write buffers are charged to the cache, so this bounds both.
const CACHE_BYTES: usize = 80 * MIB;
const WRITE_BUFFER_BYTES: usize = 40 * MIB;

pub struct StateStore {
    families: Arc<Families>,
    path: PathBuf,
    pruned: Mutex<Pruned>,
}

/// The latest deletion of old blocks.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Pruned {
    below: Height,
    sequence: u64,
}

impl StateStore {
    /// A missing one is made anew, and then filled by catch-up.
    pub fn open(data: &Path, owner: Owner) -> Result<Self, OpenError> {
        Self::open_as(data, owner, false)
    }

    pub fn open_read_only(data: &Path, owner: Owner) -> Result<Self, OpenError> {
        Self::open_as(data, owner, true)
    }

    fn open_as(data: &Path, owner: Owner, read_only: bool) -> Result<Self, OpenError> {
        let path = data.join(FOLDER);
        let cache = Cache::new_lru_cache(CACHE_BYTES);
        let mut options = common_options(max_open_files());
        // Writes here are unsynced, so a power cut can tear an older log. What follows a gap must go too.
        options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        options.set_max_total_wal_size(128 * MIB as u64);
        let buffers = WriteBufferManager::new_write_buffer_manager_with_cache(WRITE_BUFFER_BYTES, false, cache.clone());
        options.set_write_buffer_manager(&buffers);

        let families =
            Families::open(&path, &options, cache, read_only).map_err(|error| OpenError::opening(&path, error))?;
        let store = Self { families: Arc::new(families), path, pruned: Mutex::default() };
        let own = |claimed| if claimed { Ok(()) } else { claim(&store.families.db, owner) };
        let opened = is_claimed(&store.families.db, owner).and_then(own).and_then(|()| store.parts().map(drop));
        opened.map_err(|error| OpenError::of(&store.path, error))?;
        Ok(store)
    }

    /// For one that is too damaged to open. Returns where it has gone.
    pub fn set_aside(data: &Path) -> Result<PathBuf, OpenError> {
        set_aside(&data.join(FOLDER), |place, aside| std::fs::rename(place, aside))
    }

    fn parts(&self) -> Result<(Blocks<'_>, Entries<'_>), StoreError> {
        let files = if self.families.read_only { BodyFiles::at(&self.path) } else { BodyFiles::open(&self.path)? };
        Ok((Blocks::open(&self.families, files)?, Entries::open(&self.families)?))
    }

    /// Without a vote store, it has no batch that was only voted for.
    pub fn disk<'a>(&'a self, votes: impl Into<Option<&'a VoteStore>>) -> Result<StateDisk<'a>, StoreError> {
        let (blocks, entries) = self.parts()?;
        // The last process may have stopped before the space came back.
        *self.latest_deletion() = Pruned { below: blocks.missing().skip(Height(1)), sequence: 0 };
        Ok(StateDisk { store: self, votes: votes.into(), blocks, entries })
    }

    fn latest_deletion(&self) -> std::sync::MutexGuard<'_, Pruned> {
        self.pruned.lock().expect("nothing panics while it is held")
    }

    pub fn pruned(&self) -> Pruned {
        *self.latest_deletion()
    }

    /// Gives the space of pruned blocks back now, where RocksDB would wait for more writes. It may take long.
    ///
    /// False while a snapshot from before the deletion would keep them. An error shows at the next write.
    pub fn reclaim(&self, Pruned { below, sequence }: Pruned) -> bool {
        let db = &self.families.db;
        let oldest = db.property_int_value("rocksdb.oldest-snapshot-sequence").ok().flatten();
        if oldest.is_some_and(|oldest| (1..sequence).contains(&oldest)) {
            return false;
        }
        let (blocks, ids) = (self.families.table(BLOCKS), self.families.table(IDS));
        let (start, end) = ([0; 8], below.to_be_bytes());
        // The log is freed only when no family needs it.
        let others = Vec::from_iter(STATES.iter().chain(&["default"]).filter_map(|name| db.cf_handle(name)));
        others.iter().chain([blocks.writable(), ids.writable()]).for_each(|family| drop(db.flush_cf(family)));
        blocks.layers().iter().for_each(|layer| drop(db.delete_file_in_range_cf(layer, start, end)));
        db.compact_range_cf(blocks.writable(), Some(start), Some(end));
        let mut kept = db.raw_iterator_cf(ids.writable());
        kept.seek_to_first();
        let first_kept = kept.key().map(<[u8]>::to_vec);
        drop(kept);
        db.compact_range_cf(ids.writable(), None::<&[u8]>, first_kept);
        true
    }
}

pub struct StateDisk<'a> {
    store: &'a StateStore,
    votes: Option<&'a VoteStore>,
    blocks: Blocks<'a>,
    entries: Entries<'a>,
}

impl StateDisk<'_> {
    pub fn view(&self) -> StateView {
        self.entries.view().clone()
    }

    /// Changes a value behind the replica's back.
    pub fn corrupt(&self, key: &[u8], value: &[u8]) {
        self.store.families.db.put_cf(&self.entries.family(), key, value).expect("the disk works");
    }
}

impl StateReader for StateDisk<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.entries.view().read().get(key)
    }

    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        self.entries.view().read().scan(from, visit)
    }
}

impl<'a> Disk for StateDisk<'a> {
    type Pin = entries::Pin<'a>;

    fn tip(&self) -> Result<Option<Tip>, StoreError> {
        self.entries.tip()
    }

    fn add_block(&mut self, block: &CertifiedBatch, executed: &Executed, tip: &ChainTip) -> Result<(), StoreError> {
        self.entries.count_block(block.batch.size());
        let outcomes = Vec::from_iter(executed.outcomes.iter().map(|(_, outcome)| outcome));
        let shared_with = self.votes.map(VoteStore::files);
        self.blocks.add(block, (&tip.header, &tip.history), (&outcomes, &executed.answered), shared_with)
    }

    fn apply(&mut self, changes: Vec<Change>, executor: &Executor) -> Result<(), StoreError> {
        self.entries.apply(changes, executor)
    }

    fn lend(&mut self, executor: Option<&Executor>) {
        self.entries.view().write().executor = executor.cloned();
    }

    fn check_sum(&self) -> Result<(), StoreError> {
        self.entries.check_sum()
    }

    fn begin_checkpoint(&mut self, tip: &ChainTip) -> Result<(), StoreError> {
        self.entries.begin_checkpoint(tip)
    }

    fn take_checkpoints(&mut self) -> Result<Vec<Snapshot<Self::Pin>>, StoreError> {
        self.entries.take_checkpoints()
    }

    fn sync(&mut self) -> Result<(), StoreError> {
        self.entries.sync()
    }

    fn pin(&self) -> Self::Pin {
        self.entries.pin()
    }

    fn scan_pinned(pin: &Self::Pin, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        Entries::scan_pinned(pin, from, visit)
    }

    fn missing(&self) -> &HeightSet {
        self.blocks.missing()
    }

    fn mark_missing(&mut self, heights: RangeInclusive<Height>) -> Result<(), StoreError> {
        self.blocks.mark_missing(heights)
    }

    fn backfill(&mut self, history: Frontier, blocks: &[Block]) -> Result<(), StoreError> {
        self.blocks.backfill(history, blocks)
    }

    fn block(&self, height: Height) -> Result<Option<CertifiedBatch>, StoreError> {
        self.blocks.batch(height)
    }

    fn header(&self, height: Height) -> Result<Option<(Header, Frontier)>, StoreError> {
        self.blocks.header(height)
    }

    fn outcomes(&self, height: Height) -> Result<Option<Vec<Outcome>>, StoreError> {
        self.blocks.outcomes(height)
    }

    fn height_of(&self, id: RequestId) -> Result<Option<Height>, StoreError> {
        self.blocks.height_of(id)
    }

    fn index(&mut self, block: &Block) -> Result<(), StoreError> {
        self.blocks.index(block)
    }

    fn prune(&mut self, below: Height) -> Result<(), StoreError> {
        let below = match self.entries.lasting_height() {
            // The scrub finds that too, and has the state repaired.
            Err(StoreError::Damaged(_)) => return Ok(()),
            lasting => below.min(lasting? + 1),
        };
        if below > self.missing().skip(Height(1)) {
            self.blocks.prune(below)?;
            *self.store.latest_deletion() = Pruned { below, sequence: self.store.families.db.latest_sequence_number() };
        }
        Ok(())
    }

    fn body(&self, slot: Height, digest: Digest) -> Result<Option<Batch>, StoreError> {
        self.votes.map_or(Ok(None), |votes| votes.body(slot, digest))
    }

    fn clear_staging(&mut self) -> Result<(), StoreError> {
        self.entries.clear_staging()
    }

    fn stage(&mut self, entries: &[StateEntry]) -> Result<(), StoreError> {
        self.entries.stage(entries)
    }

    fn install(&mut self, tip: Option<&Tip>) -> Result<(), StoreError> {
        self.entries.install(tip)
    }
}
