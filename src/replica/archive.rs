//! Answers questions about the blocks and snapshots on this replica's disk.
//!
//! A client's rights are those after the last block, so a revoked key gets nothing from that block on.

use super::shelf::{Reader, Shelf};
use super::{ConnectionId, Disk, PeerMessage};
use crate::crypto::merkle::{self, Frontier};
use crate::crypto::{Certificate, Digest, PublicKey, Signer};
use crate::execution::{Executor, StoreError};
use crate::message::{Answer, Ask, Checkpoint, Header, Lack, Part, Permit, Query, RequestId};
use crate::proof::{Ancestry, Block, Inclusion, Run};
use crate::types::limits::{MAX_BATCH_BYTES, MAX_CHUNK_BYTES, MAX_FETCHED_BLOCKS, MAX_PART_BYTES};
use crate::types::{Height, codec};

pub struct Archive<'a, D: Disk> {
    pub disk: &'a D,
    pub executor: &'a Executor,
    pub shelf: &'a mut Shelf<D>,
    pub signer: Signer,
}

enum Failure {
    Lack(Lack),
    Store(StoreError),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

fn require(holds: bool, otherwise: Lack) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::Lack(otherwise)) }
}

impl<D: Disk> Archive<'_, D> {
    pub fn answer(
        &mut self,
        asker: (ConnectionId, &PublicKey),
        ask: Ask,
        offered: Option<Certificate<Checkpoint>>,
    ) -> Result<Result<Part, Lack>, StoreError> {
        match self.encoded_answer(asker, ask.query, offered) {
            Ok(whole) => {
                let rest = whole.get(ask.skip as usize..).unwrap_or_default();
                Ok(Ok(Part { total: whole.len() as u32, bytes: rest[..rest.len().min(MAX_PART_BYTES)].to_vec() }))
            }
            Err(Failure::Lack(lack)) => Ok(Err(lack)),
            Err(Failure::Store(error)) => Err(error),
        }
    }

    fn encoded_answer(
        &mut self,
        (connection, asker): (ConnectionId, &PublicKey),
        query: Query,
        offered: Option<Certificate<Checkpoint>>,
    ) -> Result<Vec<u8>, Failure> {
        let (head, roster) = (self.executor.tip().header, self.executor.roster());
        require(roster.knows(asker), Lack::Denied)?;
        require(query.awaits() <= head.height, Lack::Later)?;
        Ok(match query {
            Query::Header(height) if height < head.height => codec::encode(&self.signer.sign(self.header(height)?.0)),
            Query::Head { .. } | Query::Header(_) => codec::encode(&self.signer.sign(head)),
            Query::Path { height, anchor } => codec::encode(&self.path(height, anchor)?),
            Query::Blocks { .. } | Query::Snapshot { .. } | Query::Chunk { .. }
                if !roster.rights(asker).allow(Permit::Blocks) =>
            {
                return Err(Failure::Lack(Lack::Denied));
            }
            Query::Blocks { from, anchor } => codec::encode(&self.run(from, anchor)?),
            Query::Snapshot { at_least } => {
                let recent = offered.filter(|certificate| certificate.body.height >= at_least);
                let offer = recent.and_then(|certificate| self.shelf.offer(Reader::Backup(connection), certificate));
                codec::encode(&offer.ok_or(Failure::Lack(Lack::Later))?)
            }
            Query::Chunk { height, from } => {
                let chunk = self.shelf.chunk(self.disk, Reader::Backup(connection), (height, from), MAX_CHUNK_BYTES)?;
                codec::encode(&chunk.ok_or(Failure::Lack(Lack::NotFound))?)
            }
            Query::Request(id) => {
                let inclusion = self.inclusion(id)?;
                require(roster.may_see(asker, inclusion.request.client()), Lack::Denied)?;
                codec::encode(&inclusion)
            }
        })
    }

    /// For a peer. With no blocks, if the first is not held.
    pub fn ancestry(&self, from: Height, anchor: Height) -> Result<PeerMessage, StoreError> {
        match self.batches(from, anchor) {
            Ok(ancestry) => Ok(PeerMessage::Ancestry(Box::new(ancestry))),
            Err(Failure::Lack(_)) => Ok(PeerMessage::Blocks(Vec::new())),
            Err(Failure::Store(error)) => Err(error),
        }
    }

    fn batches(&self, from: Height, anchor: Height) -> Result<Ancestry, Failure> {
        let (mut blocks, mut bytes, mut last) = (Vec::new(), 0, from);
        loop {
            let (header, batch) = (self.header(last)?.0, self.kept(last, D::block)?.batch);
            bytes += batch.size();
            blocks.push((header, batch));
            if last >= anchor || blocks.len() == MAX_FETCHED_BLOCKS || bytes >= MAX_BATCH_BYTES {
                return Ok(Ancestry { anchor, history: self.header(from)?.1, blocks, path: self.path(last, anchor)? });
            }
            last += 1;
        }
    }

    fn kept<T>(&self, height: Height, read: fn(&D, Height) -> Result<Option<T>, StoreError>) -> Result<T, Failure> {
        let first_kept = self.disk.first_block();
        require(height >= first_kept, Lack::Pruned { first_kept })?;
        read(self.disk, height)?.ok_or(Failure::Lack(Lack::NotFound))
    }

    fn header(&self, height: Height) -> Result<(Header, Frontier), Failure> {
        self.kept(height, D::header)
    }

    fn block(&self, height: Height) -> Result<Block, Failure> {
        let (header, batch) = (self.header(height)?.0, self.kept(height, D::block)?.batch);
        Ok(Block { header, batch, outcomes: self.kept(height, D::outcomes)? })
    }

    fn path(&self, height: Height, anchor: Height) -> Result<Vec<Digest>, Failure> {
        if height >= anchor {
            return Ok(Vec::new());
        }
        merkle::path_from_edges(height, anchor, |at| self.header(at).map(|(header, edge)| (edge, header.leaf())))
    }

    fn run(&self, from: Height, anchor: Height) -> Result<Run, Failure> {
        let (history, mut blocks, mut bytes) = (self.header(from)?.1, Vec::new(), 0);
        let mut last = from;
        loop {
            let block = self.block(last)?;
            bytes += codec::encoded_len(&block);
            blocks.push(block);
            if last >= anchor || Run::is_full(blocks.len(), bytes) {
                return Ok(Run { history, blocks, path: self.path(last, anchor)? });
            }
            last += 1;
        }
    }

    fn inclusion(&self, id: RequestId) -> Result<Inclusion, Failure> {
        let mut block = self.block(self.disk.height_of(id)?.ok_or(Failure::Lack(Lack::NotFound))?)?;
        let index = block.batch.requests().iter().position(|request| request.id() == id);
        let index = index.ok_or(Failure::Lack(Lack::NotFound))?;
        let path = block.results_tree().path(index);
        let answer = Answer { id, outcome: block.outcomes.swap_remove(index), index: index as u32, path };
        Ok(Inclusion { request: block.batch.requests()[index].clone(), answer, header: block.header })
    }
}
