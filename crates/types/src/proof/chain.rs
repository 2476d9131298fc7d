//! Checks that blocks follow each other. Each header commits to all before it, so one header proof then proves them all.

use std::io::{self, Read};

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Block, HeaderProof};
use crate::crypto::merkle::Frontier;
use crate::crypto::{Certificate, Digest, Invalid};
use crate::limits::{MAX_FETCHED_BLOCKS, MAX_RUN_BYTES};
use crate::message::Header;
use crate::{Height, codec};

pub struct Chain {
    history: Frontier,
    last: Option<Header>,
}

impl Chain {
    /// `history` is the edge of the first block's.
    pub fn after(history: Frontier) -> Self {
        Self { history, last: None }
    }

    pub fn push(&mut self, block: &Block) -> Result<(), Invalid> {
        let linked = block.height() < u64::MAX && self.history.is_edge_of(block.height(), block.header.history);
        Invalid::unless(linked, "its header does not follow the ones before it")?;
        block.check_contents()?;
        self.history.push(block.header.leaf());
        self.last = Some(block.header);
        Ok(())
    }

    /// The edge of the next block's history.
    pub fn history(&self) -> &Frontier {
        &self.history
    }

    /// The caller checks the header proof's signatures.
    pub fn end_with(&self, header_proof: &HeaderProof) -> Result<(), Invalid> {
        header_proof.covers(self.last.as_ref().ok_or(Invalid::Shape("there is no block"))?)
    }
}

/// Consecutive blocks from one replica.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Run {
    pub history: Frontier,
    #[borsh(deserialize_with = "bounded_blocks")]
    pub blocks: Vec<Block>,
    /// Of the last block, in the anchor's history.
    pub path: Vec<Digest>,
}

impl Run {
    pub fn is_full(blocks: usize, bytes: usize) -> bool {
        blocks >= MAX_FETCHED_BLOCKS || bytes >= MAX_RUN_BYTES
    }

    /// Returns the header proof that proves every block, given a sound anchor.
    pub fn check(&self, from: Height, anchor: &Certificate<Header>) -> Result<HeaderProof, Invalid> {
        Invalid::unless(self.blocks.first().map(Block::height) == Some(from.0), "it starts at another block")?;
        let (mut chain, header_proof) =
            (Chain::after(self.history.clone()), HeaderProof { anchor: anchor.clone(), path: self.path.clone() });
        self.blocks.iter().try_for_each(|block| chain.push(block))?;
        chain.end_with(&header_proof).map(|()| header_proof)
    }
}

fn bounded_blocks<R: Read>(reader: &mut R) -> io::Result<Vec<Block>> {
    let (mut blocks, mut bytes) = (Vec::new(), 0);
    for _ in 0..u32::deserialize_reader(reader)? {
        if Run::is_full(blocks.len(), bytes) {
            return Err(codec::refuse("a run of blocks exceeds its limits"));
        }
        let block = Block::deserialize_reader(reader)?;
        bytes += block.batch.size();
        blocks.push(block);
    }
    Ok(blocks)
}
