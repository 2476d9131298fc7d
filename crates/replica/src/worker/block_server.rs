//! Answers questions about the blocks and snapshots on this replica's disk.
//!
//! A client's rights are those after the last block, so a revoked key gets nothing from that block on.

use std::ops::RangeInclusive;

use quorate_consensus::CertifiedBatch;
use quorate_types::crypto::merkle::{self, Frontier};
use quorate_types::crypto::{Certificate, Digest, PublicKey, Signer};
use quorate_types::limits::{MAX_BATCH_BYTES, MAX_FETCHED_BLOCKS, MAX_PART_BYTES};
use quorate_types::message::{Answer, Checkpoint, Header, Permit, Query, QueryChunk, QueryError, RequestId};
use quorate_types::proof::{Block, Chain, HistoryProof, Inclusion, Run};
use quorate_types::{Height, codec};

use super::snapshots::{Reader, SnapshotRegistry};
use crate::execution::{Executor, StoreError};
use crate::{ConnectionId, Disk};

pub struct BlockServer<'a, D: Disk> {
    pub disk: &'a D,
    pub executor: &'a Executor,
    pub snapshots: &'a mut SnapshotRegistry<D>,
    pub signer: Signer,
}

/// The blocks on a disk, each with what it takes to prove it.
pub struct StoredBlocks<'a, D>(pub &'a D);

pub enum Found {
    Whole(Vec<u8>),
    /// The asker may have it, and it has yet to be read.
    Chunk {
        height: Height,
        from: Vec<u8>,
    },
}

pub enum Failure {
    QueryError(QueryError),
    /// This block should be held, and cannot be read.
    Damaged(Height),
    Store(StoreError),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

fn require(holds: bool, otherwise: QueryError) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::QueryError(otherwise)) }
}

/// An answer too large for one frame is built again for each part.
pub fn part_of(whole: &[u8], skip: u32) -> QueryChunk {
    let rest = whole.get(skip as usize..).unwrap_or_default();
    QueryChunk { total: whole.len() as u32, bytes: rest[..rest.len().min(MAX_PART_BYTES)].to_vec() }
}

impl<D: Disk> BlockServer<'_, D> {
    pub fn answer(
        &mut self,
        (connection, asker): (ConnectionId, &PublicKey),
        query: Query,
        offered: Option<Certificate<Checkpoint>>,
    ) -> Result<Found, Failure> {
        let (head, access) = (self.executor.tip().header, self.executor.access());
        let blocks = StoredBlocks(self.disk);
        require(access.knows(asker), QueryError::Denied)?;
        require(query.awaits() <= head.height, QueryError::Later)?;
        Ok(Found::Whole(match query {
            Query::Header(height) if height < head.height => codec::encode(&self.signer.sign(blocks.header(height)?.0)),
            Query::Head { .. } | Query::Header(_) => codec::encode(&self.signer.sign(head)),
            Query::Path { height, anchor } => codec::encode(&blocks.path(height, anchor)?),
            Query::Blocks { .. } | Query::Snapshot { .. } | Query::Chunk { .. }
                if !access.rights(asker).allow(Permit::Blocks) =>
            {
                return Err(Failure::QueryError(QueryError::Denied));
            }
            Query::Blocks { from, anchor } => codec::encode(&blocks.run(from, anchor)?),
            Query::Snapshot { at_least } => {
                let recent = offered.filter(|certificate| certificate.body.height >= at_least);
                let offer =
                    recent.and_then(|certificate| self.snapshots.offer(Reader::Backup(connection), certificate));
                codec::encode(&offer.ok_or(Failure::QueryError(QueryError::Later))?)
            }
            Query::Chunk { height, from } => return Ok(Found::Chunk { height, from }),
            Query::Request(id) => {
                let inclusion = blocks.inclusion(id, head.height)?;
                require(access.may_see(asker, inclusion.request.client()), QueryError::Denied)?;
                codec::encode(&inclusion)
            }
        }))
    }
}

impl<D: Disk> StoredBlocks<'_, D> {
    /// They are all of one epoch.
    pub fn certified(&self, heights: RangeInclusive<Height>) -> Result<Vec<CertifiedBatch>, Failure> {
        let (mut blocks, mut bytes) = (Vec::<CertifiedBatch>::new(), 0);
        for height in heights
            .start()
            .through(*heights.end())
            .take(MAX_FETCHED_BLOCKS)
            .take_while(|&height| !self.0.missing().contains(height))
        {
            let block = self.batch(height)?;
            let epoch = block.proof.epoch();
            if epoch.is_none() || blocks.first().is_some_and(|first| first.proof.epoch() != epoch) {
                break;
            }
            bytes += block.batch.size();
            blocks.push(block);
            if bytes >= MAX_BATCH_BYTES {
                break;
            }
        }
        Ok(blocks)
    }

    /// A run with no path that ends with block `last`, for a peer that has the header after it.
    pub fn run_ending(&self, lowest: Height, last: Height) -> Result<Run, Failure> {
        let mut blocks = vec![self.block(last)?];
        let mut bytes = codec::encoded_len(&blocks[0]);
        for height in
            lowest.max(Height(1)).through(last).rev().skip(1).take_while(|&height| !self.0.missing().contains(height))
        {
            if Run::is_full(blocks.len(), bytes) {
                break;
            }
            let block = self.block(height)?;
            bytes += codec::encoded_len(&block);
            // Only a run's last block may take it past the limit.
            if Run::is_full(blocks.len(), bytes) {
                break;
            }
            blocks.push(block);
        }
        blocks.reverse();
        Ok(Run { history: self.header(blocks[0].header.height)?.1, blocks, path: Vec::new() })
    }

    pub fn history_proof(&self, from: Height, anchor: Height) -> Result<HistoryProof, Failure> {
        let (mut blocks, mut bytes, mut last) = (Vec::new(), 0, from);
        loop {
            let (header, batch) = (self.header(last)?.0, self.batch(last)?.batch);
            bytes += batch.size();
            blocks.push((header, batch));
            if last >= anchor || blocks.len() == MAX_FETCHED_BLOCKS || bytes >= MAX_BATCH_BYTES {
                return Ok(HistoryProof {
                    anchor,
                    history: self.header(from)?.1,
                    blocks,
                    path: self.path(last, anchor)?,
                });
            }
            last += 1;
        }
    }

    fn kept<T>(&self, height: Height, read: fn(&D, Height) -> Result<Option<T>, StoreError>) -> Result<T, Failure> {
        if let Some(gap) = self.0.missing().range_of(height) {
            return Err(Failure::QueryError(QueryError::Pruned { first_kept: *gap.end() + 1 }));
        }
        require(height > Height::ZERO, QueryError::Pruned { first_kept: self.0.missing().skip(Height(1)) })?;
        match read(self.0, height) {
            Ok(Some(part)) => Ok(part),
            Ok(None) | Err(StoreError::Damaged(_)) => Err(Failure::Damaged(height)),
            Err(error) => Err(Failure::Store(error)),
        }
    }

    pub fn header(&self, height: Height) -> Result<(Header, Frontier), Failure> {
        self.kept(height, D::header)
    }

    pub fn batch(&self, height: Height) -> Result<CertifiedBatch, Failure> {
        self.kept(height, D::block)
    }

    fn block(&self, height: Height) -> Result<Block, Failure> {
        let (header, batch) = (self.header(height)?.0, self.batch(height)?.batch);
        Ok(Block { header, batch, outcomes: self.kept(height, D::outcomes)? })
    }

    /// The store's checksums miss what went wrong before they were computed, and the digests do not.
    pub fn checked_block(&self, height: Height) -> Result<Block, Failure> {
        let (block, mut chain) = (self.block(height)?, Chain::after(self.header(height)?.1));
        let sound = block.header.height == height && chain.push(&block).is_ok();
        if sound { Ok(block) } else { Err(Failure::Damaged(height)) }
    }

    /// The first damaged one, up to this height.
    pub fn first_damaged(&self, last: Height) -> Result<Option<Height>, StoreError> {
        match Height(1).through(last).try_for_each(|height| self.checked_block(height).map(drop)) {
            Err(Failure::Damaged(height)) => Ok(Some(height)),
            Err(Failure::Store(error)) => Err(error),
            Ok(()) | Err(Failure::QueryError(_)) => Ok(None),
        }
    }

    fn path(&self, height: Height, anchor: Height) -> Result<Vec<Digest>, Failure> {
        if height >= anchor {
            return Ok(Vec::new());
        }
        // A block that is given up for its batch still has its header, which every earlier block's path may need.
        let header = |at| self.0.header(at).ok().flatten().map_or_else(|| self.header(at), Ok);
        merkle::path_from_edges(height.0, anchor.0, |at| header(Height(at)).map(|(header, edge)| (edge, header.leaf())))
    }

    pub fn run(&self, from: Height, anchor: Height) -> Result<Run, Failure> {
        let (history, mut blocks, mut bytes) = (self.header(from)?.1, Vec::new(), 0);
        let mut last = from;
        loop {
            let block = self.block(last)?;
            bytes += codec::encoded_len(&block);
            blocks.push(block);
            if last >= anchor || Run::is_full(blocks.len(), bytes) || self.0.missing().contains(last + 1) {
                break;
            }
            last += 1;
        }
        // An earlier end may have a path that needs no lost header.
        loop {
            match self.path(last, anchor) {
                Err(Failure::QueryError(_)) if last > from => last -= 1,
                path => {
                    blocks.truncate((last - from) as usize + 1);
                    return Ok(Run { history, blocks, path: path? });
                }
            }
        }
    }

    fn inclusion(&self, id: RequestId, head: Height) -> Result<Inclusion, Failure> {
        let height = match self.0.height_of(id) {
            // The scrub writes the index again.
            Err(StoreError::Damaged(_)) => return Err(Failure::QueryError(QueryError::Later)),
            height => height?.ok_or(Failure::QueryError(QueryError::NotFound))?,
        };
        require(height <= head, QueryError::Later)?;
        let mut block = self.block(height)?;
        let index = block.batch.requests().iter().position(|request| request.id() == id);
        let index = index.ok_or(Failure::QueryError(QueryError::NotFound))?;
        let path = block.results_tree().path(index);
        let answer = Answer { id, outcome: block.outcomes.swap_remove(index), index: index as u32, path };
        Ok(Inclusion { request: block.batch.requests()[index].clone(), answer, header: block.header })
    }
}
