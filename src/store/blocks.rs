//! The blocks of the state store, their index by request id, and the list of those that are missing.

use std::ops::RangeInclusive;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_consensus::{CertifiedBatch, Proof};
use quorate_replica::execution::StoreError;
use quorate_types::crypto::merkle::Frontier;
use quorate_types::message::{Header, Outcome, RequestId};
use quorate_types::proof::Block;
use quorate_types::{Height, HeightSet, Timestamp, codec};
use rocksdb::{WriteBatch, WriteOptions};

use super::bodies::{Body, BodyFiles};
use super::families::{BLOCKS, Families, IDS, Table};
use super::{decode, synced, unreadable};

/// Each height has three entries.
const BATCH: u8 = 0;
const HEADER: u8 = 1;
const OUTCOMES: u8 = 2;
const MISSING_KEY: &[u8] = b"missing blocks";
/// Version 1 knows only this, and may run on the store again until the cluster is upgraded.
const FIRST_BLOCK_KEY: &[u8] = b"first block";

pub struct Blocks<'a> {
    families: &'a Families,
    blocks: Table<'a>,
    /// The height at which each request was answered. Like the blocks, it is no part of the hashed state.
    ids: Table<'a>,
    files: BodyFiles,
    missing: HeightSet,
    /// Where the last deletions ended. Overlapping ones cost RocksDB quadratic memory.
    pruned_below: Height,
    ids_pruned_before: Timestamp,
}

fn key(height: Height, part: u8) -> Vec<u8> {
    [&height.to_be_bytes()[..], &[part]].concat()
}

impl<'a> Blocks<'a> {
    pub fn open(families: &'a Families, files: BodyFiles) -> Result<Self, StoreError> {
        let setting = |key| families.db.get(key).map_err(unreadable);
        let first_block = setting(FIRST_BLOCK_KEY)?.map(decode).transpose()?.unwrap_or(Height(1));
        let missing = setting(MISSING_KEY)?.map(decode).transpose()?.unwrap_or_default();
        let (blocks, ids) = (families.table(BLOCKS), families.table(IDS));
        let mut opened = Self {
            families,
            blocks,
            ids,
            files,
            missing,
            pruned_below: Height::ZERO,
            ids_pruned_before: Timestamp::ZERO,
        };
        if opened.missing.end() != first_block {
            opened.missing = opened.absent_below(first_block);
            if !families.read_only {
                opened.write(WriteBatch::default(), true, &WriteOptions::default())?;
            }
        }
        Ok(opened)
    }

    /// Version 1 stopped serving the blocks from before a snapshot, but did not delete them.
    fn absent_below(&self, first_block: Height) -> HeightSet {
        let (mut absent, mut next) = (HeightSet::default(), Height(1));
        let mut entries = self.families.db.raw_iterator_cf(self.blocks.writable());
        entries.seek_to_first();
        while let Some(height) = entries.key().and_then(<[u8]>::first_chunk).map(|bytes| Height::from_be_bytes(*bytes))
            && height < first_block
        {
            absent.insert(next..=height.saturating_sub(1));
            next = height + 1;
            entries.seek(next.to_be_bytes());
        }
        absent.insert(next..=first_block - 1);
        absent
    }

    pub fn missing(&self) -> &HeightSet {
        &self.missing
    }

    fn write(&self, mut batch: WriteBatch, with_missing: bool, options: &WriteOptions) -> Result<(), StoreError> {
        if with_missing {
            batch.put(MISSING_KEY, codec::encode(&self.missing));
            batch.put(FIRST_BLOCK_KEY, codec::encode(&self.missing.end()));
        }
        self.families.db.write_opt(batch, options).map_err(|error| self.families.unwritable(error))
    }

    pub fn mark_missing(&mut self, heights: RangeInclusive<Height>) -> Result<(), StoreError> {
        self.missing.insert(heights);
        self.write(WriteBatch::default(), true, &WriteOptions::default())
    }

    fn put(&self, batch: &mut WriteBatch, height: Height, part: u8, value: &impl BorshSerialize) {
        batch.put_cf(self.blocks.writable(), key(height, part), codec::encode(value));
    }

    pub fn add(
        &mut self,
        block: &CertifiedBatch,
        header: (&Header, &Frontier),
        (outcomes, answered): (&[&Outcome], &[RequestId]),
        shared_with: Option<&BodyFiles>,
    ) -> Result<(), StoreError> {
        let (body, mut batch) = (self.files.add(block.slot, &block.batch, shared_with)?, WriteBatch::default());
        self.put(&mut batch, block.slot, BATCH, &(&block.proof, body));
        self.put(&mut batch, block.slot, HEADER, &header);
        self.put(&mut batch, block.slot, OUTCOMES, &outcomes);
        let mut answered = Vec::from_iter(answered.iter().map(|id| id.to_bytes()));
        // RocksDB inserts a key sooner next to the last one.
        answered.sort_unstable();
        answered.iter().for_each(|id| batch.put_cf(self.ids.writable(), id, block.slot.0.to_le_bytes()));
        let was_missing = self.missing.remove(block.slot);
        self.write(batch, was_missing, &WriteOptions::default())
    }

    pub fn backfill(&mut self, mut history: Frontier, blocks: &[Block]) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        for block in blocks {
            let height = block.header.height;
            self.put(&mut batch, height, BATCH, &(Proof::History, self.files.add(height, &block.batch, None)?));
            self.put(&mut batch, height, HEADER, &(block.header, &history));
            self.put(&mut batch, height, OUTCOMES, &block.outcomes);
            history.push(block.header.leaf());
            self.missing.remove(height);
        }
        // Backwards, so that a request which is in two of them is left with the first.
        blocks.iter().rev().try_for_each(|block| self.index_in(&mut batch, block))?;
        self.write(batch, true, &WriteOptions::default())
    }

    fn index_in(&self, batch: &mut WriteBatch, block: &Block) -> Result<(), StoreError> {
        for id in block.first_answers() {
            match self.height_of(id) {
                Ok(Some(height)) if height <= block.header.height => {}
                Ok(_) | Err(StoreError::Damaged(_)) => {
                    batch.put_cf(self.ids.writable(), id.to_bytes(), block.header.height.0.to_le_bytes())
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn index(&self, block: &Block) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        self.index_in(&mut batch, block)?;
        if batch.is_empty() { Ok(()) } else { self.write(batch, false, &WriteOptions::default()) }
    }

    fn part<T: BorshDeserialize>(&self, height: Height, part: u8) -> Result<Option<T>, StoreError> {
        self.blocks.get(&key(height, part))?.map(decode).transpose()
    }

    pub fn batch(&self, height: Height) -> Result<Option<CertifiedBatch>, StoreError> {
        let Some((proof, body)) = self.part::<(Proof, Body)>(height, BATCH)? else { return Ok(None) };
        let lost = || StoreError::Damaged(format!("the file that holds the batch of block {height} is missing"));
        Ok(Some(CertifiedBatch { slot: height, batch: self.files.read(body)?.ok_or_else(lost)?, proof }))
    }

    pub fn header(&self, height: Height) -> Result<Option<(Header, Frontier)>, StoreError> {
        self.part(height, HEADER)
    }

    pub fn outcomes(&self, height: Height) -> Result<Option<Vec<Outcome>>, StoreError> {
        self.part(height, OUTCOMES)
    }

    pub fn height_of(&self, id: RequestId) -> Result<Option<Height>, StoreError> {
        self.ids.get(&id.to_bytes())?.map(decode).transpose()
    }

    pub fn prune(&mut self, below: Height) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        batch.delete_range_cf(self.blocks.writable(), self.pruned_below.to_be_bytes(), below.to_be_bytes());
        // Ids sort by expiry, and a request that expired before a batch's time was answered before that block.
        let time = self.batch(below - 1).ok().flatten().map(|last| last.batch.time());
        if let Some(time) = time.filter(|&time| time > self.ids_pruned_before) {
            let start = std::mem::replace(&mut self.ids_pruned_before, time);
            batch.delete_range_cf(self.ids.writable(), start.to_be_bytes(), time.to_be_bytes());
        }
        self.pruned_below = below;
        self.missing.insert(Height(1)..=below - 1);
        // Or a crash could bring back a block whose file is gone.
        self.write(batch, true, &synced())?;
        self.files.remove_below(below)
    }
}
