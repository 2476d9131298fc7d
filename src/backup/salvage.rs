//! Makes a backup from a stopped replica's stores, which may be all that is left of a cluster. It changes neither.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use quorate_app::Applications;
use quorate_consensus::{Proof, Record, Standing, paxos, pbft};
use quorate_replica::execution::{Executor, StoreError};
use quorate_replica::{BlockFailure, Disk, StoredBlocks, recover};
use quorate_types::crypto::merkle::{self, Frontier};
use quorate_types::crypto::{Certificate, Digest, SecretKey, Signer};
use quorate_types::limits::MAX_CHUNK_BYTES;
use quorate_types::message::{Batch, ENTRY_FRAMING, Header, Offer};
use quorate_types::proof::{Block, EpochChain};
use quorate_types::{Height, HeightSet, ReplicaId};

use super::salvage_proof::{QuorumVote, Testimony};
use super::{ChainFrame, Contents, Preamble, Tally, first_bytes, frames};

/// More than any window of votes.
const MAX_VOTES: u64 = 4096;

pub struct Salvage<D> {
    disk: D,
    preamble: Preamble,
    testimony: Testimony,
    /// The blocks that it had only voted for, each with the edge of its history.
    voted: BTreeMap<Height, (Block, Frontier)>,
}

/// The batch that this replica last stood behind in a slot, with what shows that a quorum did.
fn vote_in(records: &[Record], slot: Height) -> Option<(Digest, Option<QuorumVote>)> {
    records.iter().find_map(|record| match record {
        Record::Pbft(pbft::PbftRecord::Prepared(prepared)) if prepared.vote().slot == slot => {
            Some((prepared.vote().digest, Some(QuorumVote::Prepared(prepared.clone()))))
        }
        Record::Paxos(paxos::PaxosRecord::Accepted(its, proposal)) if *its == slot => Some((proposal.value, None)),
        _ => None,
    })
}

impl<D: Disk> Salvage<D> {
    /// `disk` must keep changes to the state in memory.
    pub fn new(
        mut disk: D,
        records: &[Record],
        (mut epoch_chain, id, key): (EpochChain, ReplicaId, SecretKey),
        applications: Applications,
    ) -> Result<Self, StoreError> {
        Record::extend_epoch_chain(records, &mut epoch_chain);
        let mut executor = Executor::new(epoch_chain.first().clone(), applications);
        recover(&mut executor, &mut disk)?;
        if executor.lacks_origin() || executor.tip().header.height < disk.last_block()? {
            return Err(StoreError::Failed(match executor.unknown_version() {
                Some(unknown) => format!("it holds blocks of {unknown}, which this program lacks"),
                None => format!("its state is that of block {}, and it lacks the next", executor.tip().header.height),
            }));
        }
        let (decided, mut voted, mut prepared) = (executor.tip().header.height, BTreeMap::new(), Vec::new());
        // A write is acknowledged once others have run it, which this replica may not have lived to do.
        while Record::standing(records) == Standing::Voting(executor.members().epoch())
            && executor.unknown_version().is_none()
            && let slot = executor.tip().header.height + 1
            && let Some((digest, proof)) = vote_in(records, slot)
            && let Some(batch) = disk.body(slot, digest)?.or(Some(Batch::null()).filter(|null| null.digest() == digest))
        {
            let executed = executor.execute(&disk, &batch)?;
            disk.apply(executed.changes, &executor)?;
            let outcomes = executed.outcomes.into_iter().map(|(_, outcome)| outcome).collect();
            voted.insert(
                slot,
                (Block { header: executor.tip().header, batch, outcomes }, executor.tip().history.clone()),
            );
            prepared.extend(proof);
        }

        let tip = executor.tip().with(disk.tip()?.map(|tip| tip.sum).unwrap_or_default());
        let checkpoint = tip.checkpoint();
        let stable =
            records.iter().find_map(|it| if let Record::Stable(stable) = it { Some(stable.clone()) } else { None });
        let members = epoch_chain.as_of(executor.members().epoch().min(epoch_chain.newest().epoch()));
        let stable = stable.filter(|stable| stable.body.height <= checkpoint.height);
        let certificate = stable.clone().filter(|stable| stable.body == checkpoint).unwrap_or_else(|| {
            let own = Signer::new(&members, id, key).sign(checkpoint);
            Certificate { epoch: own.epoch, body: checkpoint, signatures: [(id, own.signature)].into() }
        });
        let stable = stable.filter(|stable| stable.epoch == certificate.epoch);
        let base = stable.as_ref().map_or(epoch_chain.first().start(), |stable| stable.body.height);
        let committed = |height| match disk.block(height).ok().flatten()?.proof {
            Proof::Pbft(commits) if commits.epoch == certificate.epoch => Some(QuorumVote::Committed(commits)),
            _ => None,
        };
        let mut votes = Vec::from_iter((base + 1).through(decided.min(base + MAX_VOTES)).map_while(committed));
        if base + votes.len() as u64 == decided {
            votes.extend(prepared);
        }
        let changes = epoch_chain.changes_through(certificate.epoch);
        let offer = Offer { certificate, header: tip.header, history: tip.history.clone() };
        let preamble = Preamble { cluster: epoch_chain.first().cluster(), changes, offer };
        Ok(Self { disk, preamble, testimony: Testimony { replica: id, decided, stable, votes }, voted })
    }

    fn header(&self, height: Height) -> Option<(Header, Frontier)> {
        let voted = self.voted.get(&height).map(|(block, history)| (block.header, history.clone()));
        let Offer { header, history, .. } = &self.preamble.offer;
        let last = (height == header.height).then(|| (*header, history.clone()));
        voted.or(last).or_else(|| self.disk.header(height).ok().flatten())
    }

    fn block(&self, height: Height) -> Result<Option<Block>, StoreError> {
        match self
            .voted
            .get(&height)
            .map_or_else(|| StoredBlocks(&self.disk).checked_block(height), |(block, _)| Ok(block.clone()))
        {
            Ok(block) => Ok(Some(block)),
            Err(BlockFailure::Store(error)) => Err(error),
            Err(BlockFailure::QueryError(_) | BlockFailure::Damaged(_)) => Ok(None),
        }
    }

    /// `None` if it needs a header that is gone.
    fn path(&self, height: Height) -> Option<Vec<Digest>> {
        let edge_and_leaf = |at| self.header(Height(at)).map(|(header, edge)| (edge, header.leaf())).ok_or(());
        match self.preamble.offer.header.height {
            last if last == height => Some(Vec::new()),
            last => merkle::path_from_edges(height.0, last.0, edge_and_leaf).ok(),
        }
    }

    fn readable_blocks(&self) -> Result<HeightSet, StoreError> {
        let (mut readable, mut height) = (HeightSet::default(), self.disk.missing().skip(Height(1)));
        while height <= self.preamble.offer.header.height {
            self.block(height)?.iter().for_each(|_| readable.insert(height..=height));
            height = self.disk.missing().skip(height + 1);
        }
        Ok(readable)
    }

    /// Gives `write` the whole file, a piece at a time.
    pub fn save<E: From<StoreError>>(
        &self,
        with_chain: bool,
        write: &mut impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        write(&first_bytes(
            &self.preamble,
            Some(&Contents { extends: None, testimony: Some(self.testimony.clone()) }),
        ))?;
        let differs = || StoreError::Damaged("its state does not match its own digest".into());
        let mut tally = Tally::new(self.preamble.offer.clone());
        while !tally.download.is_complete() {
            let (mut entries, mut bytes) = (Vec::new(), 0);
            self.disk.scan(&tally.download.next_key, &mut |key, value| {
                entries.push((key.to_vec(), value.to_vec()));
                bytes += key.len() + value.len() + ENTRY_FRAMING;
                bytes < MAX_CHUNK_BYTES
            })?;
            tally.take(&entries).ok_or_else(differs)?;
            write(&frames([entries]))?;
        }
        tally.tip().ok_or_else(differs)?;
        let segments = if with_chain { self.readable_blocks()? } else { HeightSet::default() };
        segments.ranges().try_for_each(|heights| self.save_segment(heights, write))?;
        write(&frames([ChainFrame::End]))
    }

    fn save_segment<E: From<StoreError>>(
        &self,
        heights: RangeInclusive<Height>,
        write: &mut impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let provable = heights.start().through(*heights.end()).rev().find_map(|last| Some((last, self.path(last)?)));
        let Some(((last, path), (_, history))) = provable.zip(self.header(*heights.start())) else { return Ok(()) };
        write(&frames([ChainFrame::Segment(history)]))?;
        for height in heights.start().through(last) {
            let block =
                self.block(height)?.ok_or_else(|| StoreError::Damaged(format!("block {height} has just gone bad")))?;
            write(&frames([ChainFrame::Block(block)]))?;
        }
        write(&frames([ChainFrame::Path(path)]))
    }
}
