//! What the worker needs from storage. RocksDB and the simulated disk both provide it.

use crate::app::Visitor;
use crate::consensus::CertifiedBatch;
use crate::crypto::Digest;
use crate::crypto::merkle::Frontier;
use crate::execution::{Change, Executed, Executor, StateReader, StoreError, Tip};
use crate::message::{Batch, Entry, Header, Outcome, RequestId};
use crate::types::Height;

/// Each write is atomic. A crash may lose the latest ones, back to the last `sync`, but leaves no gap.
///
/// The state alone may go further back, to any block that is held or to the one before them.
pub trait Disk: StateReader {
    /// The state as it was at one moment. It does not survive a restart.
    type Pin;

    /// The block that the state is at. `None` before the first.
    fn tip(&self) -> Result<Option<Tip>, StoreError>;
    fn add_block(&mut self, block: &CertifiedBatch, executed: &Executed, tip: &Tip) -> Result<(), StoreError>;
    /// The changes of a block that is held.
    fn apply(&mut self, changes: Vec<Change>, tip: &Tip) -> Result<(), StoreError>;
    fn sync(&mut self) -> Result<(), StoreError>;

    /// Straight after a `sync`.
    fn pin(&self) -> Self::Pin;
    fn scan_pinned(&self, pin: &Self::Pin, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError>;

    /// Every block from this one to the tip is held.
    fn first_block(&self) -> Height;
    fn block(&self, height: Height) -> Result<Option<CertifiedBatch>, StoreError>;
    /// With the edge of its history.
    fn header(&self, height: Height) -> Result<Option<(Header, Frontier)>, StoreError>;
    fn outcomes(&self, height: Height) -> Result<Option<Vec<Outcome>>, StoreError>;
    /// The block that first answered a request. It may since have been pruned.
    fn height_of(&self, id: RequestId) -> Result<Option<Height>, StoreError>;
    /// It keeps any block that a crash would make it run again.
    fn prune(&mut self, below: Height) -> Result<(), StoreError>;
    /// A batch from the vote store.
    fn body(&self, slot: Height, digest: Digest) -> Result<Option<Batch>, StoreError>;

    fn clear_staging(&mut self) -> Result<(), StoreError>;
    fn stage(&mut self, entries: &[Entry]) -> Result<(), StoreError>;
    /// Makes what was staged the state, in one write.
    fn install(&mut self, tip: &Tip) -> Result<(), StoreError>;
}

/// Brings an executor, and the stored state, to the last block that the disk holds and this program can run.
pub fn recover(executor: &mut Executor, disk: &mut impl Disk) -> Result<(), StoreError> {
    if let Some(tip) = disk.tip()? {
        executor.jump_to(tip, disk)?;
    }
    if executor.tip().header.height + 1 < disk.first_block() {
        return Err(StoreError("the state is older than the first block: quorate rejoin NODE.toml".into()));
    }
    // The replica then stops, and names the version.
    while executor.unknown_version().is_none()
        && let Some(block) = disk.block(executor.tip().header.height + 1)?
    {
        let changes = executor.execute(disk, &block.batch)?.changes;
        if disk.header(block.slot)?.is_none_or(|(header, _)| header != executor.tip().header) {
            return Err(StoreError(format!(
                "block {} does not run as it did before: the state is damaged, or an application has changed. \
                 Start the program that last ran, or: quorate rejoin NODE.toml",
                block.slot
            )));
        }
        disk.apply(changes, executor.tip())?;
    }
    Ok(())
}
