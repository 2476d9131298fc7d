//! What the worker needs from storage. RocksDB and the simulated disk both provide it.

use std::ops::RangeInclusive;

use quorate_app::Visitor;
use quorate_consensus::CertifiedBatch;
use quorate_types::crypto::Digest;
use quorate_types::crypto::merkle::Frontier;
use quorate_types::message::{Batch, Header, Outcome, RequestId, StateEntry};
use quorate_types::proof::Block;
use quorate_types::{Height, HeightSet};

use super::Snapshot;
use crate::execution::{ChainTip, Change, Executed, Executor, StateReader, StoreError, Tip};

/// Each write is atomic. A crash may lose the latest ones, back to the last `sync`, but leaves no gap.
///
/// The state alone may go further back, to any block that is held or to the one before them.
pub trait Disk: StateReader {
    /// The state as it was at one moment. It does not survive a restart.
    type Pin;

    /// The block that the state is at. `None` before the first. It may have much to hash.
    fn tip(&self) -> Result<Option<Tip>, StoreError>;
    fn add_block(&mut self, block: &CertifiedBatch, executed: &Executed, tip: &ChainTip) -> Result<(), StoreError>;
    /// The changes of a block that is held, and the executor that has just run it. They may be hashed much later.
    fn apply(&mut self, changes: Vec<Change>, executor: &Executor) -> Result<(), StoreError>;
    /// Lends reads an executor for the state as it is, or withdraws it. `apply` lends one too, and `install` withdraws it.
    fn lend(&mut self, _executor: Option<&Executor>) {}
    /// Fails once an old value that the state's sum needs has proved damaged. Until the next `install`, changes are then
    /// kept only in memory, and no checkpoint ends.
    fn check_sum(&self) -> Result<(), StoreError>;
    fn sync(&mut self) -> Result<(), StoreError>;

    /// Starts to sync the state as it is now, which is at this tip.
    fn begin_checkpoint(&mut self, tip: &ChainTip) -> Result<(), StoreError>;
    /// Those that have ended since the last call, oldest first. `install` drops any others.
    fn take_checkpoints(&mut self) -> Result<Vec<Snapshot<Self::Pin>>, StoreError>;
    /// If nothing has been applied since the last checkpoint that ended.
    fn pin(&self) -> Self::Pin;
    fn scan_pinned(pin: &Self::Pin, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError>;

    /// The blocks that have been pruned, skipped by a snapshot, or found damaged. It holds the rest, up to the tip.
    fn missing(&self) -> &HeightSet;
    fn mark_missing(&mut self, heights: RangeInclusive<Height>) -> Result<(), StoreError>;
    /// Stores consecutive blocks that were missing. `history` is the edge of the first one's.
    fn backfill(&mut self, history: Frontier, blocks: &[Block]) -> Result<(), StoreError>;
    fn block(&self, height: Height) -> Result<Option<CertifiedBatch>, StoreError>;
    /// With the edge of its history.
    fn header(&self, height: Height) -> Result<Option<(Header, Frontier)>, StoreError>;
    fn outcomes(&self, height: Height) -> Result<Option<Vec<Outcome>>, StoreError>;
    /// The block that first answered a request. It may since have been pruned.
    fn height_of(&self, id: RequestId) -> Result<Option<Height>, StoreError>;
    /// Writes again whatever `height_of` has lost of a block that is held.
    fn index(&mut self, block: &Block) -> Result<(), StoreError>;
    /// It keeps any block that a crash would make it run again.
    fn prune(&mut self, below: Height) -> Result<(), StoreError>;
    /// A batch from the vote store, unless it is gone or damaged.
    fn body(&self, slot: Height, digest: Digest) -> Result<Option<Batch>, StoreError>;

    fn clear_staging(&mut self) -> Result<(), StoreError>;
    fn stage(&mut self, entries: &[StateEntry]) -> Result<(), StoreError>;
    /// Makes what was staged the state, in one durable write. With no tip, nothing may be staged.
    fn install(&mut self, tip: Option<&Tip>) -> Result<(), StoreError>;

    /// Every block from this one to the tip is held.
    fn first_block(&self) -> Height {
        self.missing().end()
    }

    /// The last block that is held or missing. It is above the tip while the state lags, or has been discarded.
    fn last_block(&self) -> Result<Height, StoreError> {
        let (mut known, mut absent) = (self.first_block() - 1, Height::MAX);
        while absent - known > 1 {
            let middle = known + (absent - known) / 2;
            match self.header(middle) {
                Ok(None) => absent = middle,
                Ok(Some(_)) => known = middle,
                // A damaged file may hide only blocks that exist, but it is asked about others too.
                Err(StoreError::Damaged(_)) => absent = middle,
                Err(error) => return Err(error),
            }
        }
        Ok(known)
    }

    /// The state may have skipped the store's log, and so have outlasted the blocks that damage there has cut off.
    fn mark_lost_through(&mut self, tip: Height) -> Result<(), StoreError> {
        let is_lost = |&height: &Height| matches!(self.header(height), Ok(None));
        let first_lost = self.first_block().through(tip).rev().take_while(is_lost).last();
        first_lost.map_or(Ok(()), |first| self.mark_missing(first..=tip))
    }

    fn discard_state(&mut self) -> Result<(), StoreError> {
        self.clear_staging()?;
        self.install(None)
    }
}

/// Brings an executor, and the stored state, through the blocks that the disk holds and this program can run.
///
/// It stops before a block that is missing or damaged. So [`StoreError::Damaged`] is about the state.
pub fn recover(executor: &mut Executor, disk: &mut impl Disk) -> Result<(), StoreError> {
    match disk.tip()? {
        Some(tip) => executor.jump_to(tip.chain(), disk)?,
        None => executor.reset(),
    }
    disk.lend(Some(executor));
    // With a version that it lacks, the replica stops and names that.
    while executor.unknown_version().is_none() && !executor.lacks_origin() {
        let height = executor.tip().header.height + 1;
        let (block, (header, _)) = match disk.block(height).and_then(|block| Ok(block.zip(disk.header(height)?))) {
            Ok(Some(both)) => both,
            Ok(None) | Err(StoreError::Damaged(_)) => break,
            Err(error) => return Err(error),
        };
        let changes = executor.execute(disk, &block.batch)?.changes;
        if header != executor.tip().header {
            return Err(StoreError::Failed(format!(
                "block {height} does not run as it did before: the state is damaged, or an application has changed. \
                 Start the program that last ran, or: quorate rejoin NODE.toml"
            )));
        }
        disk.apply(changes, executor).and_then(|()| disk.check_sum())?;
    }
    Ok(())
}
