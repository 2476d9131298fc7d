//! Batches of past epochs, proved by their place in a later header's history.
//!
//! So a replica that catches up need not trust the keys that signed them at the time.

use borsh::{BorshDeserialize, BorshSerialize};

use super::HeaderProof;
use crate::crypto::merkle::Frontier;
use crate::crypto::{Certificate, Digest, Invalid};
use crate::limits::MAX_FETCHED_BLOCKS;
use crate::message::{Batch, Header};
use crate::{Height, codec};

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct HistoryProof {
    pub anchor: Height,
    /// The edge of the first block's history.
    pub history: Frontier,
    #[borsh(deserialize_with = "codec::at_most::<MAX_FETCHED_BLOCKS, _, _>")]
    pub blocks: Vec<(Header, Batch)>,
    /// Of the last block, in the anchor's history.
    pub path: Vec<Digest>,
}

impl HistoryProof {
    pub fn check(&self, anchor: &Certificate<Header>) -> Result<(), Invalid> {
        let mut history = self.history.clone();
        for (header, batch) in &self.blocks {
            let linked = header.height <= anchor.body.height && history.is_edge_of(header.height.0, header.history);
            Invalid::unless(linked && header.batch == batch.digest(), "a block does not follow the ones before it")?;
            history.push(header.leaf());
        }
        let (last, _) = self.blocks.last().ok_or(Invalid::Shape("there is no block"))?;
        HeaderProof { anchor: anchor.clone(), path: self.path.clone() }.covers(last)
    }
}
