//! Reads the whole state and every block, a little at a time, to find damage before anything needs the data.

use std::sync::Arc;

use quorate_types::crypto::lthash::{EntryHash, StateSum};
use quorate_types::limits::KIB;
use quorate_types::{Height, codec};

use super::block_server::{Failure, StoredBlocks};
use super::snapshots::Snapshot;
use crate::Disk;
use crate::execution::StoreError;

/// Of the state and of the blocks, in each step. Work is counted in the time that it takes to check one byte.
const STEP_WORK: usize = 256 * KIB;
const ENTRY_WORK: usize = 512;
const BLOCK_WORK: usize = 4 * KIB;
const REQUEST_WORK: usize = 2 * KIB;

/// One pass.
pub struct Scrub<Pin> {
    /// With the next key, and the sum of the entries before it.
    state: Option<(Arc<Snapshot<Pin>>, Vec<u8>, StateSum)>,
    next_block: Height,
    last_block: Height,
    /// A large block is paid for by the steps that follow it.
    block_work_owed: usize,
}

impl<Pin> Scrub<Pin> {
    pub fn begin(snapshot: Option<Arc<Snapshot<Pin>>>, head: Height) -> Self {
        let state = snapshot.map(|snapshot| (snapshot, Vec::new(), StateSum::default()));
        Self { state, next_block: Height(1), last_block: head, block_work_owed: 0 }
    }

    pub fn is_finished(&self) -> bool {
        self.state.is_none() && self.next_block > self.last_block
    }

    /// For when the state has been replaced.
    pub fn skip_state(&mut self) {
        self.state = None;
    }

    /// False if every entry could be read, and yet they are not the state: then no value can be trusted.
    pub fn step_state<D: Disk<Pin = Pin>>(&mut self) -> Result<bool, StoreError> {
        let Some((snapshot, from, mut sum)) = self.state.take() else { return Ok(true) };
        let (mut work, mut next) = (0, None);
        D::scan_pinned(&snapshot.pin, &from, &mut |key, value| {
            if work >= STEP_WORK {
                next = Some(key.to_vec());
                return false;
            }
            sum.add(EntryHash::of(key, value));
            work += ENTRY_WORK + key.len() + value.len();
            true
        })?;
        let Some(next) = next else { return Ok(sum == snapshot.tip.sum) };
        self.state = Some((snapshot, next, sum));
        Ok(true)
    }

    /// Returns the blocks that are damaged.
    pub fn step_blocks(&mut self, disk: &mut impl Disk) -> Result<Vec<Height>, StoreError> {
        let mut damaged = Vec::new();
        self.block_work_owed = self.block_work_owed.saturating_sub(STEP_WORK);
        while self.block_work_owed < STEP_WORK {
            self.next_block = disk.missing().skip(self.next_block);
            if self.next_block > self.last_block {
                break;
            }
            self.block_work_owed += BLOCK_WORK;
            match StoredBlocks(disk).checked_block(self.next_block) {
                Ok(block) => {
                    self.block_work_owed += codec::encoded_len(&block) + REQUEST_WORK * block.outcomes.len();
                    disk.index(&block)?;
                }
                Err(Failure::Store(error)) => return Err(error),
                Err(Failure::Damaged(height)) => damaged.push(height),
                Err(Failure::QueryError(_)) => {}
            }
            self.next_block += 1;
        }
        Ok(damaged)
    }
}
