//! What the worker needs from storage. RocksDB and the simulated disk both provide it.

use crate::app::Visitor;
use crate::consensus::CertifiedBatch;
use crate::crypto::Digest;
use crate::crypto::merkle::Frontier;
use crate::execution::{Executed, StateReader, StoreError, Tip};
use crate::message::{Batch, Entry, Header, Outcome, RequestId};
use crate::types::Height;

/// Each write is atomic. A crash may lose the latest ones, back to the last `sync`, but leaves no gap.
pub trait Disk: StateReader {
    /// The state as it was at one moment. It does not survive a restart.
    type Pin;

    /// `None` before the first block.
    fn tip(&self) -> Result<Option<Tip>, StoreError>;
    fn commit(&mut self, block: &CertifiedBatch, executed: &Executed, tip: &Tip) -> Result<(), StoreError>;
    fn sync(&mut self) -> Result<(), StoreError>;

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
    fn prune(&mut self, below: Height) -> Result<(), StoreError>;
    /// A batch from the vote store.
    fn body(&self, slot: Height, digest: Digest) -> Result<Option<Batch>, StoreError>;

    fn clear_staging(&mut self) -> Result<(), StoreError>;
    fn stage(&mut self, entries: &[Entry]) -> Result<(), StoreError>;
    /// Makes what was staged the state, in one write.
    fn install(&mut self, tip: &Tip) -> Result<(), StoreError>;
}
