//! A replica's two stores in memory. A crash loses what was not synced, in each separately.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::rc::Rc;

use quorate_app::Visitor;
use quorate_consensus::stamp::Incarnations;
use quorate_consensus::{CertifiedBatch, Proof, Record, Standing};
use quorate_replica::execution::{ChainTip, Change, Executed, Executor, StateReader, StoreError, Tip, sum_after};
use quorate_replica::{Disk, Snapshot};
use quorate_types::crypto::Digest;
use quorate_types::crypto::merkle::Frontier;
use quorate_types::message::{Batch, Header, Outcome, RequestId, StateEntry};
use quorate_types::proof::Block;
use quorate_types::{Height, HeightSet, Nonce};

const SETTLE_PERIOD: u64 = 7;
/// A checkpoint at every such height ends only this many jobs later, as a large one does.
const SLOW_CHECKPOINT_PERIOD: u64 = 5;
const SLOW_CHECKPOINT_JOBS: u8 = 2;

/// Clones are the same file, so they rot together.
type Rot<T> = Rc<RefCell<BTreeSet<T>>>;

#[derive(Clone, Default)]
pub struct State {
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The keys that cannot be read.
    rot: Rot<Vec<u8>>,
}

struct Kept {
    block: CertifiedBatch,
    header: (Header, Frontier),
    outcomes: Vec<Outcome>,
    answered: Vec<RequestId>,
}

#[derive(Clone, Default)]
struct Image {
    state: State,
    staging: BTreeMap<Vec<u8>, Vec<u8>>,
    blocks: BTreeMap<Height, Rc<Kept>>,
    rotten_blocks: BTreeSet<Height>,
    tip: Option<Tip>,
    missing: HeightSet,
}

#[derive(Clone)]
enum Write {
    Block(Rc<Kept>),
    Changes(Vec<Change>, Tip),
    Missing(RangeInclusive<Height>),
    Prune(Height),
    ClearStaging,
    Stage(Vec<StateEntry>),
    Install(Option<Tip>, Rot<Vec<u8>>),
}

impl Image {
    fn apply(&mut self, write: Write) {
        match write {
            Write::Block(kept) => {
                self.missing.remove(kept.block.slot);
                self.rotten_blocks.remove(&kept.block.slot);
                self.blocks.insert(kept.block.slot, kept);
            }
            Write::Changes(changes, tip) => {
                for (key, value) in changes {
                    match value {
                        Some(value) => self.state.entries.insert(key.into_vec(), value),
                        None => self.state.entries.remove(&key[..]),
                    };
                }
                self.tip = Some(tip);
            }
            Write::Missing(heights) => self.missing.insert(heights),
            Write::Prune(below) => {
                (self.blocks, self.rotten_blocks) =
                    (self.blocks.split_off(&below), self.rotten_blocks.split_off(&below));
                self.missing.insert(Height(1)..=below - 1);
            }
            Write::ClearStaging => self.staging.clear(),
            Write::Stage(entries) => self.staging.extend(entries),
            Write::Install(tip, rot) => {
                (self.state, self.tip) = (State { entries: std::mem::take(&mut self.staging), rot }, tip)
            }
        }
    }
}

#[derive(Clone, Default)]
struct Stores {
    votes: BTreeMap<Vec<u8>, Record>,
    live: Image,
    durable: Image,
    unsynced: Vec<Write>,
    /// Changes to the state that a crash loses, though their blocks are durable.
    lagging: VecDeque<(Vec<Change>, Tip)>,
    failing: bool,
}

impl Stores {
    fn sync_first(&mut self, count: usize) {
        for write in std::mem::take(&mut self.unsynced).into_iter().take(count) {
            match write {
                Write::Changes(changes, tip) => {
                    let height = tip.header.height;
                    self.lagging.push_back((changes, tip));
                    self.settle_below(height - height.0 % SETTLE_PERIOD);
                    continue;
                }
                Write::Prune(below) => self.settle_below(below),
                Write::Install(..) => self.lagging.clear(),
                Write::Block(_) | Write::Missing(_) | Write::ClearStaging | Write::Stage(_) => {}
            }
            self.durable.apply(write);
        }
    }

    fn settle_below(&mut self, below: Height) {
        while let Some((changes, tip)) = self.lagging.pop_front_if(|(_, tip)| tip.header.height < below) {
            self.durable.apply(Write::Changes(changes, tip));
        }
    }
}

/// Clones are the same disk.
#[derive(Default)]
pub struct MemoryDisk {
    stores: Rc<RefCell<Stores>>,
    /// As of when this handle was made or last wrote.
    missing: HeightSet,
    /// Those that this handle has begun, each with the jobs that it has yet to take.
    checkpoints: VecDeque<(Snapshot<State>, u8)>,
    /// A change has overwritten a rotten entry, and whether a checkpoint has since come to hash it.
    unsummable: Option<StoreError>,
    has_flushed: bool,
}

impl Clone for MemoryDisk {
    fn clone(&self) -> Self {
        Self { stores: self.stores.clone(), missing: self.stores.borrow().live.missing.clone(), ..Self::default() }
    }
}

/// What a disk held durably at one moment.
pub struct DiskImage(Stores);

impl DiskImage {
    pub fn records(&self) -> Vec<Record> {
        self.0.votes.values().cloned().collect()
    }
}

impl MemoryDisk {
    /// A write to the vote store that has reached the disk.
    pub fn store_votes(&self, records: Vec<Record>) {
        let votes = &mut self.stores.borrow_mut().votes;
        for record in records {
            record.frees().iter().for_each(|range| votes.retain(|key, _| !range.contains(key)));
            votes.insert(record.key(), record);
        }
    }

    pub fn records(&self) -> Vec<Record> {
        let stores = self.stores.borrow();
        let restored = stores.votes.iter().filter(|(key, _)| Record::RESTORED.contains(&key.as_slice()));
        restored.map(|(_, record)| record.clone()).collect()
    }

    pub fn unsynced_writes(&self) -> usize {
        self.stores.borrow().unsynced.len()
    }

    pub fn synced_height(&self) -> Height {
        let Image { blocks, tip, .. } = &self.stores.borrow().durable;
        blocks
            .last_key_value()
            .map_or(Height::ZERO, |(&height, _)| height)
            .max(tip.as_ref().map_or(Height::ZERO, |tip| tip.header.height))
    }

    /// Of the state store's unsynced writes, only the first `surviving` are there afterwards.
    pub fn lose_power(&self, surviving: usize) {
        let stores = &mut *self.stores.borrow_mut();
        stores.sync_first(surviving);
        stores.lagging.clear();
        stores.live = stores.durable.clone();
    }

    pub fn fail_state_syncs(&self, failing: bool) {
        self.stores.borrow_mut().failing = failing;
    }

    pub fn image(&self) -> DiskImage {
        let mut copy = self.stores.borrow().clone();
        (copy.unsynced, copy.lagging) = Default::default();
        let rot = copy.durable.state.rot.borrow().clone();
        copy.durable.state.rot = Rc::new(RefCell::new(rot));
        copy.live = copy.durable.clone();
        DiskImage(copy)
    }

    /// With a nonce, the store can tell that it is a copy, as it can of files but not of a whole volume.
    pub fn roll_back(&self, DiskImage(stores): DiskImage, noticed: Option<Nonce>) {
        self.stores.replace(stores);
        let copied = noticed.map(|nonce| Record::Incarnations(Incarnations::stored_in(&self.records()).copied(nonce)));
        self.store_votes(copied.into_iter().collect());
    }

    /// Makes one of the durable blocks unreadable, if `may` allows any.
    pub fn rot_block(&self, choice: usize, may: impl Fn(Height) -> bool) {
        let stores = &mut *self.stores.borrow_mut();
        let heights = Vec::from_iter(stores.durable.blocks.keys().copied().filter(|&height| may(height)));
        if let Some(&height) = heights.get(choice % heights.len().max(1)) {
            stores.durable.rotten_blocks.insert(height);
            stores.live.rotten_blocks.insert(height);
        }
    }

    /// Makes an entry of the state unreadable: this one, or else any.
    pub fn rot_entry(&self, key: Option<Vec<u8>>, choice: usize) {
        let State { entries, rot } = &self.stores.borrow().live.state;
        rot.borrow_mut().extend(key.or(entries.keys().nth(choice % entries.len().max(1)).cloned()));
    }

    pub fn state_is_rotten(&self) -> bool {
        let State { entries, rot } = &self.stores.borrow().live.state;
        rot.borrow().iter().any(|key| entries.contains_key(key))
    }

    /// Whether it holds this block, and can read it.
    pub fn has_block(&self, height: Height) -> bool {
        let Image { blocks, rotten_blocks, missing, .. } = &self.stores.borrow().live;
        blocks.contains_key(&height) && !rotten_blocks.contains(&height) && !missing.contains(height)
    }

    /// Changes a value behind the replica's back.
    pub fn corrupt(&self, key: Vec<u8>, value: Vec<u8>) {
        let stores = &mut *self.stores.borrow_mut();
        stores.settle_below(Height::MAX);
        stores.durable.state.entries.insert(key.clone(), value.clone());
        stores.live.state.entries.insert(key, value);
    }

    /// As when an operator moves the state store away.
    pub fn remove_state_store(&self) {
        let stores = &mut *self.stores.borrow_mut();
        *stores = Stores { votes: std::mem::take(&mut stores.votes), ..Stores::default() };
    }

    /// As `rejoin` leaves it, or with `keep_state` as `backup restore` does.
    pub fn prepare_to_rejoin(&self, nonce: Nonce, keep_state: bool) {
        self.stores.borrow_mut().settle_below(Height::MAX);
        let Image { state, tip, .. } = Some(self.stores.take().durable).filter(|_| keep_state).unwrap_or_default();
        let missing = HeightSet::of(Height(1)..=tip.as_ref().map_or(Height::ZERO, |tip| tip.header.height));
        let image = Image { missing, state: State { rot: Rot::default(), ..state }, tip, ..Image::default() };
        self.stores.replace(Stores { live: image.clone(), durable: image, ..Stores::default() });
        self.store_votes(vec![Record::Standing(Standing::Rejoining(nonce))]);
    }

    fn write(&mut self, write: Write) -> Result<(), StoreError> {
        let mut stores = self.stores.borrow_mut();
        stores.live.apply(write.clone());
        stores.unsynced.push(write);
        self.missing.clone_from(&stores.live.missing);
        Ok(())
    }

    fn kept<T>(&self, height: Height, part: fn(&Kept) -> T) -> Result<Option<T>, StoreError> {
        let image = &self.stores.borrow().live;
        if image.rotten_blocks.contains(&height) {
            Err(rotten())
        } else {
            Ok(image.blocks.get(&height).map(|kept| part(kept)))
        }
    }
}

fn rotten() -> StoreError {
    StoreError::Damaged("a checksum does not match".into())
}

impl StateReader for State {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let value = self.entries.get(key).cloned();
        if value.is_some() && self.rot.borrow().contains(key) { Err(rotten()) } else { Ok(value) }
    }

    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        for (key, value) in self.entries.range(from.to_vec()..) {
            if self.rot.borrow().contains(key) {
                return Err(rotten());
            } else if !visit(key, value) {
                break;
            }
        }
        Ok(())
    }
}

impl StateReader for MemoryDisk {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.stores.borrow().live.state.get(key)
    }

    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        self.stores.borrow().live.state.scan(from, visit)
    }
}

impl Disk for MemoryDisk {
    type Pin = State;

    fn tip(&self) -> Result<Option<Tip>, StoreError> {
        Ok(self.stores.borrow().live.tip.clone())
    }

    fn add_block(&mut self, block: &CertifiedBatch, executed: &Executed, tip: &ChainTip) -> Result<(), StoreError> {
        let outcomes = executed.outcomes.iter().map(|(_, outcome)| outcome.clone()).collect();
        let header = (tip.header, tip.history.clone());
        let kept = Kept { block: block.clone(), header, outcomes, answered: executed.answered.clone() };
        self.write(Write::Block(Rc::new(kept)))
    }

    fn apply(&mut self, changes: Vec<Change>, executor: &Executor) -> Result<(), StoreError> {
        let before = self.tip()?.map(|tip| tip.sum).unwrap_or_default();
        let sum = self.unsummable.clone().map_or_else(|| sum_after(before.clone(), &changes, self), Err);
        self.unsummable = sum.as_ref().err().cloned();
        match sum {
            Ok(sum) => self.write(Write::Changes(changes, executor.tip().with(sum)))?,
            Err(_) => self.stores.borrow_mut().live.apply(Write::Changes(changes, executor.tip().with(before))),
        }
        Ok(())
    }

    fn check_sum(&self) -> Result<(), StoreError> {
        self.unsummable.clone().filter(|_| self.has_flushed).map_or(Ok(()), Err)
    }

    fn begin_checkpoint(&mut self, tip: &ChainTip) -> Result<(), StoreError> {
        self.sync()?;
        self.has_flushed = self.unsummable.is_some();
        if self.unsummable.is_none() {
            let tip = tip.with(self.tip()?.map(|tip| tip.sum).unwrap_or_default());
            let is_slow = tip.header.height.is_multiple_of(SLOW_CHECKPOINT_PERIOD);
            self.checkpoints
                .push_back((Snapshot { pin: self.pin(), tip }, if is_slow { SLOW_CHECKPOINT_JOBS } else { 0 }));
        }
        Ok(())
    }

    fn take_checkpoints(&mut self) -> Result<Vec<Snapshot<State>>, StoreError> {
        let ended = std::iter::from_fn(|| self.checkpoints.pop_front_if(|(_, jobs)| *jobs == 0));
        let ended = ended.map(|(snapshot, _)| snapshot).collect();
        self.checkpoints.iter_mut().for_each(|(_, jobs)| *jobs = jobs.saturating_sub(1));
        Ok(ended)
    }

    fn sync(&mut self) -> Result<(), StoreError> {
        let stores = &mut *self.stores.borrow_mut();
        if stores.failing {
            return Err(StoreError::Failed("the sync failed".into()));
        }
        stores.sync_first(usize::MAX);
        Ok(())
    }

    fn pin(&self) -> State {
        self.stores.borrow().live.state.clone()
    }

    fn scan_pinned(pin: &State, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        pin.scan(from, visit)
    }

    fn missing(&self) -> &HeightSet {
        &self.missing
    }

    fn first_block(&self) -> Height {
        self.stores.borrow().live.missing.end()
    }

    fn mark_missing(&mut self, heights: RangeInclusive<Height>) -> Result<(), StoreError> {
        self.write(Write::Missing(heights))
    }

    fn backfill(&mut self, mut history: Frontier, blocks: &[Block]) -> Result<(), StoreError> {
        let mut kept = |whole: &Block| {
            let block = CertifiedBatch { slot: whole.header.height, batch: whole.batch.clone(), proof: Proof::History };
            let header = (whole.header, history.clone());
            history.push(whole.header.leaf());
            Rc::new(Kept { block, header, outcomes: whole.outcomes.clone(), answered: whole.first_answers().collect() })
        };
        blocks.iter().try_for_each(|block| self.write(Write::Block(kept(block))))
    }

    fn block(&self, height: Height) -> Result<Option<CertifiedBatch>, StoreError> {
        self.kept(height, |kept| kept.block.clone())
    }

    fn header(&self, height: Height) -> Result<Option<(Header, Frontier)>, StoreError> {
        self.kept(height, |kept| kept.header.clone())
    }

    fn outcomes(&self, height: Height) -> Result<Option<Vec<Outcome>>, StoreError> {
        self.kept(height, |kept| kept.outcomes.clone())
    }

    fn height_of(&self, id: RequestId) -> Result<Option<Height>, StoreError> {
        let blocks = &self.stores.borrow().live.blocks;
        Ok(blocks.iter().find(|(_, kept)| kept.answered.contains(&id)).map(|(&height, _)| height))
    }

    /// Its index is the blocks themselves.
    fn index(&mut self, _: &Block) -> Result<(), StoreError> {
        Ok(())
    }

    fn prune(&mut self, below: Height) -> Result<(), StoreError> {
        self.write(Write::Prune(below))
    }

    fn body(&self, slot: Height, digest: Digest) -> Result<Option<Batch>, StoreError> {
        Ok(match self.stores.borrow().votes.get(&Record::body_key(slot, digest)) {
            Some(Record::Body { batch, .. }) => Some(batch.clone()),
            _ => None,
        })
    }

    fn clear_staging(&mut self) -> Result<(), StoreError> {
        self.write(Write::ClearStaging)
    }

    fn stage(&mut self, entries: &[StateEntry]) -> Result<(), StoreError> {
        self.write(Write::Stage(entries.to_vec()))
    }

    fn install(&mut self, tip: Option<&Tip>) -> Result<(), StoreError> {
        *self = self.clone();
        self.write(Write::Install(tip.cloned(), Rot::default()))?;
        self.stores.borrow_mut().sync_first(usize::MAX);
        Ok(())
    }
}
