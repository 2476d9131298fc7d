//! A replica's two stores in memory. A crash loses what was not synced, in each separately.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use crate::app::Visitor;
use crate::consensus::{CertifiedBatch, Record, Standing};
use crate::crypto::Digest;
use crate::crypto::merkle::Frontier;
use crate::execution::{Change, Executed, StateReader, StoreError, Tip};
use crate::message::{Batch, Entry, Header, Outcome, RequestId};
use crate::replica::Disk;
use crate::types::Height;

const SETTLE_PERIOD: Height = 7;

pub type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

struct Kept {
    block: CertifiedBatch,
    header: (Header, Frontier),
    outcomes: Vec<Outcome>,
    answered: Vec<RequestId>,
}

#[derive(Clone, Default)]
struct Image {
    state: Entries,
    staging: Entries,
    blocks: BTreeMap<Height, Rc<Kept>>,
    tip: Option<Tip>,
    pruned: Height,
}

#[derive(Clone)]
enum Write {
    Block(Rc<Kept>),
    Changes(Vec<Change>, Tip),
    Prune(Height),
    ClearStaging,
    Stage(Vec<Entry>),
    Install(Tip),
}

impl Image {
    fn apply(&mut self, write: Write) {
        match write {
            Write::Block(kept) => drop(self.blocks.insert(kept.block.slot, kept)),
            Write::Changes(changes, tip) => {
                for (key, value) in changes {
                    match value {
                        Some(value) => self.state.insert(key.into_vec(), value),
                        None => self.state.remove(&key[..]),
                    };
                }
                self.tip = Some(tip);
            }
            Write::Prune(below) => (self.blocks, self.pruned) = (self.blocks.split_off(&below), below - 1),
            Write::ClearStaging => self.staging.clear(),
            Write::Stage(entries) => self.staging.extend(entries),
            Write::Install(tip) => {
                (self.state, self.pruned) = (std::mem::take(&mut self.staging), tip.header.height);
                self.tip = Some(tip);
            }
        }
    }
}

#[derive(Default)]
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
                    self.settle_below(height - height % SETTLE_PERIOD);
                    continue;
                }
                Write::Prune(below) => self.settle_below(below),
                Write::Install(_) => self.lagging.clear(),
                Write::Block(_) | Write::ClearStaging | Write::Stage(_) => {}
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
#[derive(Clone, Default)]
pub struct MemoryDisk(Rc<RefCell<Stores>>);

impl MemoryDisk {
    /// A write to the vote store that has reached the disk.
    pub fn store_votes(&self, records: Vec<Record>) {
        let votes = &mut self.0.borrow_mut().votes;
        for record in records {
            record.frees().iter().for_each(|range| votes.retain(|key, _| !range.contains(key)));
            votes.insert(record.key(), record);
        }
    }

    pub fn records(&self) -> Vec<Record> {
        let stores = self.0.borrow();
        let restored = stores.votes.iter().filter(|(key, _)| Record::RESTORED.contains(&key.as_slice()));
        restored.map(|(_, record)| record.clone()).collect()
    }

    pub fn unsynced_writes(&self) -> usize {
        self.0.borrow().unsynced.len()
    }

    pub fn synced_height(&self) -> Height {
        let Image { blocks, pruned, .. } = &self.0.borrow().durable;
        blocks.last_key_value().map_or(0, |(&height, _)| height).max(*pruned)
    }

    /// Of the state store's unsynced writes, only the first `surviving` are there afterwards.
    pub fn lose_power(&self, surviving: usize) {
        let stores = &mut *self.0.borrow_mut();
        stores.sync_first(surviving);
        stores.lagging.clear();
        stores.live = stores.durable.clone();
    }

    pub fn fail_state_syncs(&self, failing: bool) {
        self.0.borrow_mut().failing = failing;
    }

    /// Changes a value behind the replica's back.
    #[cfg(feature = "internals")]
    pub fn corrupt(&self, key: Vec<u8>, value: Vec<u8>) {
        let stores = &mut *self.0.borrow_mut();
        stores.settle_below(Height::MAX);
        stores.durable.state.insert(key.clone(), value.clone());
        stores.live.state.insert(key, value);
    }

    /// As when an operator moves the state store away.
    #[cfg(feature = "internals")]
    pub fn discard_state(&self) {
        let stores = &mut *self.0.borrow_mut();
        *stores = Stores { votes: std::mem::take(&mut stores.votes), ..Stores::default() };
    }

    /// As `rejoin` leaves it, or with `keep_state` as `backup restore` does.
    pub fn prepare_to_rejoin(&self, nonce: [u8; 16], keep_state: bool) {
        self.0.borrow_mut().settle_below(Height::MAX);
        let Image { state, tip, .. } = Some(self.0.take().durable).filter(|_| keep_state).unwrap_or_default();
        let image = Image { pruned: tip.as_ref().map_or(0, |tip| tip.header.height), state, tip, ..Image::default() };
        self.0.replace(Stores { live: image.clone(), durable: image, ..Stores::default() });
        self.store_votes(vec![Record::Standing(Standing::Rejoining(nonce))]);
    }

    fn write(&self, write: Write) -> Result<(), StoreError> {
        let mut stores = self.0.borrow_mut();
        stores.live.apply(write.clone());
        stores.unsynced.push(write);
        Ok(())
    }
}

fn scan(entries: &Entries, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
    entries.range(from.to_vec()..).take_while(|(key, value)| visit(key, value)).for_each(drop);
    Ok(())
}

impl StateReader for MemoryDisk {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0.borrow().live.state.get(key).cloned())
    }

    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        scan(&self.0.borrow().live.state, from, visit)
    }
}

impl Disk for MemoryDisk {
    type Pin = Entries;

    fn tip(&self) -> Result<Option<Tip>, StoreError> {
        Ok(self.0.borrow().live.tip.clone())
    }

    fn add_block(&mut self, block: &CertifiedBatch, executed: &Executed, tip: &Tip) -> Result<(), StoreError> {
        let outcomes = executed.outcomes.iter().map(|(_, outcome)| outcome.clone()).collect();
        let header = (tip.header, tip.history.clone());
        let kept = Kept { block: block.clone(), header, outcomes, answered: executed.answered.clone() };
        self.write(Write::Block(Rc::new(kept)))
    }

    fn apply(&mut self, changes: Vec<Change>, tip: &Tip) -> Result<(), StoreError> {
        self.write(Write::Changes(changes, tip.clone()))
    }

    fn sync(&mut self) -> Result<(), StoreError> {
        let stores = &mut *self.0.borrow_mut();
        if stores.failing {
            return Err(StoreError("the sync failed".into()));
        }
        stores.sync_first(usize::MAX);
        Ok(())
    }

    fn pin(&self) -> Entries {
        self.0.borrow().live.state.clone()
    }

    fn scan_pinned(&self, pin: &Entries, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        scan(pin, from, visit)
    }

    fn first_block(&self) -> Height {
        self.0.borrow().live.pruned + 1
    }

    fn block(&self, height: Height) -> Result<Option<CertifiedBatch>, StoreError> {
        Ok(self.0.borrow().live.blocks.get(&height).map(|kept| kept.block.clone()))
    }

    fn header(&self, height: Height) -> Result<Option<(Header, Frontier)>, StoreError> {
        Ok(self.0.borrow().live.blocks.get(&height).map(|kept| kept.header.clone()))
    }

    fn outcomes(&self, height: Height) -> Result<Option<Vec<Outcome>>, StoreError> {
        Ok(self.0.borrow().live.blocks.get(&height).map(|kept| kept.outcomes.clone()))
    }

    fn height_of(&self, id: RequestId) -> Result<Option<Height>, StoreError> {
        Ok(self.0.borrow().live.blocks.iter().find(|(_, kept)| kept.answered.contains(&id)).map(|(&height, _)| height))
    }

    fn prune(&mut self, below: Height) -> Result<(), StoreError> {
        self.write(Write::Prune(below))
    }

    fn body(&self, slot: Height, digest: Digest) -> Result<Option<Batch>, StoreError> {
        Ok(match self.0.borrow().votes.get(&Record::body_key(slot, digest)) {
            Some(Record::Body { batch, .. }) => Some(batch.clone()),
            _ => None,
        })
    }

    fn clear_staging(&mut self) -> Result<(), StoreError> {
        self.write(Write::ClearStaging)
    }

    fn stage(&mut self, entries: &[Entry]) -> Result<(), StoreError> {
        self.write(Write::Stage(entries.to_vec()))
    }

    fn install(&mut self, tip: &Tip) -> Result<(), StoreError> {
        self.write(Write::Install(tip.clone()))
    }
}
