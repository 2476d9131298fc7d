//! Answers a client's questions about the blocks on this replica's disk, if its key may ask them.
//!
//! The rights are those after the last block, so a revoked key gets nothing from that block on.

use super::Disk;
use crate::crypto::merkle::{self, Frontier};
use crate::crypto::{Digest, PublicKey, Signer};
use crate::execution::{Executor, StoreError};
use crate::message::{Answer, Ask, Header, Lack, Part, Permit, Query, RequestId};
use crate::proof::{Block, Inclusion, Run};
use crate::types::limits::MAX_PART_BYTES;
use crate::types::{Height, codec};

pub struct Archive<'a, D> {
    pub disk: &'a D,
    pub executor: &'a Executor,
    pub signer: &'a Signer,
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
    pub fn answer(&self, asker: &PublicKey, ask: Ask) -> Result<Result<Part, Lack>, StoreError> {
        match self.encoded_answer(asker, ask.query) {
            Ok(whole) => {
                let rest = whole.get(ask.skip as usize..).unwrap_or_default();
                Ok(Ok(Part { total: whole.len() as u32, bytes: rest[..rest.len().min(MAX_PART_BYTES)].to_vec() }))
            }
            Err(Failure::Lack(lack)) => Ok(Err(lack)),
            Err(Failure::Store(error)) => Err(error),
        }
    }

    fn encoded_answer(&self, asker: &PublicKey, query: Query) -> Result<Vec<u8>, Failure> {
        let (head, roster) = (self.executor.tip().header, self.executor.roster());
        require(roster.knows(asker), Lack::Denied)?;
        require(query.awaits() <= head.height, Lack::Later)?;
        Ok(match query {
            Query::Header(height) if height < head.height => codec::encode(&self.signer.sign(self.header(height)?.0)),
            Query::Head { .. } | Query::Header(_) => codec::encode(&self.signer.sign(head)),
            Query::Path { height, anchor } => codec::encode(&self.path(height, anchor)?),
            Query::Blocks { from, anchor } => {
                require(roster.rights(asker).allow(Permit::Blocks), Lack::Denied)?;
                codec::encode(&self.run(from, anchor)?)
            }
            Query::Request(id) => {
                let inclusion = self.inclusion(id)?;
                require(roster.may_see(asker, inclusion.request.client()), Lack::Denied)?;
                codec::encode(&inclusion)
            }
        })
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
