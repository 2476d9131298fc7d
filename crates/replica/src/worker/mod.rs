//! Does a replica's slow work, one job at a time: execution, and every use of the state store but reads and snapshots' chunks.
//!
//! Damage that a read meets is reported, and repaired from peers. Any error that leaves here stops the process.

mod block_server;
mod chunk;
mod disk;
mod job;
mod read;
mod scrub;
mod snapshots;

pub use block_server::{Failure as BlockFailure, StoredBlocks};
pub use chunk::ChunkJob;
pub use disk::{Disk, recover};
pub use job::{Condition, Done, Job, StateCondition};
pub use read::ReadJob;
pub use snapshots::Snapshot;
use std::ops::RangeInclusive;
use std::sync::Arc;

use quorate_app::Applications;
use quorate_consensus::{CertifiedBatch, Record};
use quorate_types::crypto::lthash::{EntryHash, StateSum};
use quorate_types::crypto::{Certificate, Digest, SecretKey, Signer};
use quorate_types::limits::MAX_CHUNK_BYTES;
use quorate_types::message::{Checkpoint, Header, Offer, QueryError, QueryRequest};
use quorate_types::proof::{Chain, Run};
use quorate_types::{Height, Nonce, ReplicaId, codec};

use crate::execution::{ChainTip, Executor, StoreError, Tip};
use crate::sync::MAX_REPLAYED_BLOCKS;
use crate::{Block, Fetch, Input, PeerMessage, RecoveredState, ReplicaConfig};
use block_server::{BlockServer, Failure, Found, part_of};
use chunk::Recipient;
use scrub::Scrub;
use snapshots::{Reader, SnapshotRegistry};

pub struct Worker<D: Disk> {
    disk: D,
    id: ReplicaId,
    key: SecretKey,
    executor: Executor,
    snapshots: SnapshotRegistry<D>,
    staged: StateSum,
    scrub: Option<Scrub<D::Pin>>,
    state: StateCondition,
    newly_damaged: Vec<Height>,
    reported: Condition,
    /// Why the state was discarded at start-up, if it was.
    discarded: Option<String>,
}

impl<D: Disk> Worker<D> {
    pub fn new(config: &ReplicaConfig, applications: Applications, mut disk: D) -> Result<Self, StoreError> {
        let mut executor = Executor::new(config.epoch_chain.first().clone(), applications);
        let has_peers = config.epoch_chain.newest().all().count() > 1;
        let resume = |executor: &mut Executor, disk: &mut D| {
            // A snapshot is then likely to be quicker.
            let far_behind = has_peers && disk.tip()?.is_none() && disk.last_block()? > Height(MAX_REPLAYED_BLOCKS);
            if far_behind { Ok(()) } else { recover(executor, disk) }
        };
        let has_whole_chain = |disk: &D| {
            let sound = StoredBlocks(disk).first_damaged(disk.last_block()?)?.is_none();
            Ok::<_, StoreError>(
                sound && disk.missing().is_empty() && config.epoch_chain.first().start() == Height::ZERO,
            )
        };
        let discarded = match resume(&mut executor, &mut disk) {
            Err(StoreError::Damaged(cause)) if has_peers || has_whole_chain(&disk)? => {
                executor.reset();
                disk.discard_state().and_then(|()| resume(&mut executor, &mut disk))?;
                Some(cause)
            }
            Err(StoreError::Damaged(cause)) => {
                return Err(StoreError::Failed(format!(
                    "the state is damaged, and there is no peer or whole chain to repair it from: {cause}"
                )));
            }
            other => other.map(|()| None)?,
        };
        disk.mark_lost_through(executor.tip().header.height)?;
        Ok(Self {
            reported: Condition { missing: disk.missing().clone(), ..Condition::default() },
            disk,
            id: config.id,
            key: config.key.clone(),
            executor,
            snapshots: SnapshotRegistry::new(),
            staged: StateSum::default(),
            scrub: None,
            state: StateCondition::Sound,
            newly_damaged: Vec::new(),
            discarded,
        })
    }

    pub fn discarded_state(&self) -> Option<&str> {
        self.discarded.as_deref()
    }

    /// For the epoch of the next block.
    fn signer(&self) -> Signer {
        Signer::new(self.executor.members(), self.id, self.key.clone())
    }

    pub fn head(&self) -> Header {
        self.executor.tip().header
    }

    pub fn stored(&self, records: Vec<Record>, nonce: Nonce) -> RecoveredState {
        RecoveredState {
            records,
            nonce,
            head: self.head(),
            missing: self.disk.missing().clone(),
            access: self.executor.access().clone(),
            known_versions: self.executor.known_versions().clone(),
        }
    }

    /// Returns what the replica is to be told, in order. A chunk goes to `aside`, whose caller reports its end.
    pub fn run(&mut self, job: Job, aside: impl FnOnce(ChunkJob<D>)) -> Result<Vec<Input>, StoreError> {
        if self.snapshots.follow_readers() {
            self.state = self.state.max(StateCondition::Damaged);
        }
        let (done, mut inputs) = (self.perform(job, aside)?, Vec::new());
        let checkpoints = self.disk.take_checkpoints()?;
        self.unless_damaged(self.disk.check_sum(), StateCondition::Unusable)?;
        if (self.state, self.disk.missing()) != (self.reported.state, &self.reported.missing) {
            (self.reported.state, self.reported.missing) = (self.state, self.disk.missing().clone());
            let newly_damaged = std::mem::take(&mut self.newly_damaged);
            inputs.push(Input::Condition(Condition { newly_damaged, ..self.reported.clone() }));
        }
        inputs.extend(done.map(Input::Done));
        if self.state == StateCondition::Unusable {
            self.disk.lend(None);
            return Ok(inputs);
        }
        for snapshot in checkpoints {
            inputs.push(Input::Checkpointed(snapshot.tip.checkpoint()));
            self.snapshots.add(snapshot);
        }
        Ok(inputs)
    }

    /// For a driver that has no thread for reads.
    pub fn read(&self, job: ReadJob) -> Result<Done, StoreError> {
        job.run(Some(&self.executor).filter(|_| self.state != StateCondition::Unusable), &self.disk)
    }

    fn perform(&mut self, job: Job, aside: impl FnOnce(ChunkJob<D>)) -> Result<Option<Done>, StoreError> {
        let usable = self.state != StateCondition::Unusable;
        Ok(Some(match job {
            Job::Execute(_) | Job::Checkpoint if !usable => Done::Blocked,
            Job::Execute(decided) => self.execute(&decided)?,
            Job::Answer { connection, asker, ask: QueryRequest { query, tag, skip }, offered } => {
                let (signer, offered) = (self.signer(), offered.filter(|_| self.state == StateCondition::Sound));
                let mut block_server =
                    BlockServer { signer, disk: &self.disk, executor: &self.executor, snapshots: &mut self.snapshots };
                let found = block_server.answer((connection, &asker), query, offered);
                let part = match self.unless_lacking(found)? {
                    Ok(Found::Chunk { height, from }) => {
                        let source = self.snapshots.renew(Reader::Backup(connection), height);
                        let recipient = Recipient::Backup { connection, asker, tag, skip };
                        aside(ChunkJob { recipient, source, from, bytes: MAX_CHUNK_BYTES });
                        return Ok(None);
                    }
                    Ok(Found::Whole(whole)) => Ok(part_of(&whole, skip)),
                    Err(lack) => Err(lack),
                };
                Done::Answered { connection, asker, tag, part }
            }
            Job::Checkpoint => self.disk.begin_checkpoint(self.executor.tip()).map(|()| Done::CheckpointBegun)?,
            Job::PollCheckpoint => Done::CheckpointBegun,
            Job::Serve { peer, fetch, offered } => return self.serve(peer, fetch, offered, aside),
            Job::ClearStaging => {
                self.staged = StateSum::default();
                self.disk.clear_staging().map(|()| Done::Staged)?
            }
            Job::Stage(entries) => {
                entries.iter().for_each(|(key, value)| self.staged.add(EntryHash::of(key, value)));
                self.disk.stage(&entries).map(|()| Done::Staged)?
            }
            Job::Install(offer) => self.install(*offer)?,
            Job::Prune { blocks, snapshots } => {
                let below = self.snapshots.prune(snapshots).map_or(blocks, |needed| needed.min(blocks));
                if below > self.disk.missing().skip(Height(1)) {
                    self.prune(below)?;
                }
                Done::Pruned
            }
            Job::Backfill { last, run } => Done::Backfilled(self.backfill(last, &run)?),
            Job::Scrub => self.scrub()?,
            Job::Replay => self.replay()?,
        }))
    }

    /// So that the next start has less to run again.
    pub fn close(mut self) -> Result<(), StoreError> {
        self.disk.sync()
    }

    /// For a read of the state.
    fn unless_damaged<T>(
        &mut self,
        read: Result<T, StoreError>,
        then: StateCondition,
    ) -> Result<Option<T>, StoreError> {
        match read {
            Err(StoreError::Damaged(_)) => {
                self.state = self.state.max(then);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// For a read of blocks or of a snapshot.
    fn unless_lacking<T>(&mut self, read: Result<T, Failure>) -> Result<Result<T, QueryError>, StoreError> {
        match read {
            Ok(found) => Ok(Ok(found)),
            Err(Failure::QueryError(lack)) => Ok(Err(lack)),
            Err(Failure::Damaged(height)) => self.give_up_block(height).map(|()| Err(QueryError::Later)),
            Err(Failure::Store(error)) => {
                self.unless_damaged::<()>(Err(error), StateCondition::Damaged).map(|_| Err(QueryError::NotFound))
            }
        }
    }

    fn give_up_block(&mut self, height: Height) -> Result<(), StoreError> {
        self.newly_damaged.push(height);
        self.disk.mark_missing(height..=height)
    }

    fn execute(&mut self, decided: &CertifiedBatch) -> Result<Done, StoreError> {
        assert_eq!(decided.slot, self.head().height + 1, "the replica delivers slots in order");
        let (epoch, signer) = (self.executor.members().epoch(), self.signer());
        assert!(decided.proof.epoch().is_none_or(|its| its == epoch), "the replica delivers no slot of a closed epoch");
        let executed = self.executor.execute(&self.disk, &decided.batch);
        let Some(executed) = self.unless_damaged(executed, StateCondition::Unusable)? else { return Ok(Done::Blocked) };
        self.disk.add_block(decided, &executed, self.executor.tip())?;
        self.disk.apply(executed.changes, &self.executor)?;
        // Any other block can be decided again from the vote stores, which the next epoch clears.
        if self.head().next.is_some() {
            self.disk.sync()?;
        }
        let (header, outcomes, tree) = (signer.sign(self.head()), executed.outcomes, executed.tree);
        let clients = decided.batch.requests().iter().map(|request| *request.client()).collect();
        Ok(Done::Executed(
            Arc::new(Block { header, outcomes, clients, tree, costs: executed.costs }),
            self.executor.access().clone(),
        ))
    }

    fn prune(&mut self, below: Height) -> Result<(), StoreError> {
        self.disk.prune(below)?;
        // A pin keeps whatever the store held at the time, and an idle cluster would never take another.
        if let Some(newest) = self.snapshots.newest().filter(|snapshot| snapshot.tip.header == self.head()) {
            self.snapshots.add(Snapshot { pin: self.disk.pin(), tip: newest.tip.clone() });
        }
        Ok(())
    }

    fn install(&mut self, offer: Offer) -> Result<Done, StoreError> {
        let tip = Tip { header: offer.header, history: offer.history, sum: std::mem::take(&mut self.staged) };
        // A repair may go back to an older state, but only if this disk has the blocks that lead on from it.
        let leads_on = tip.header.height >= self.head().height || tip.header.height + 1 >= self.disk.first_block();
        if tip.checkpoint() != offer.certificate.body || !leads_on {
            return self.disk.clear_staging().map(|()| Done::Installed(None));
        }
        let last_block = self.disk.last_block()?.max(self.head().height);
        self.disk.mark_missing(last_block + 1..=tip.header.height)?;
        self.disk.install(Some(&tip))?;
        self.resume_on_new_state()
    }

    /// A state that still runs most blocks is given up only for one that can be had.
    fn replay(&mut self) -> Result<Done, StoreError> {
        if let Some(height) = StoredBlocks(&self.disk).first_damaged(self.head().height)? {
            self.give_up_block(height)?;
        }
        if !self.disk.missing().is_empty() {
            return Ok(Done::Installed(None));
        }
        self.disk.discard_state().and_then(|()| self.resume_on_new_state())
    }

    fn resume_on_new_state(&mut self) -> Result<Done, StoreError> {
        let before = self.head().height;
        self.snapshots = SnapshotRegistry::new();
        self.scrub.iter_mut().for_each(Scrub::skip_state);
        recover(&mut self.executor, &mut self.disk)?;
        self.disk.sync()?;
        self.disk.clear_staging()?;
        if self.head().height < before {
            return Err(StoreError::Damaged(format!("block {} is damaged too", self.head().height + 1)));
        }
        self.state = StateCondition::Sound;
        Ok(Done::Installed(Some((self.head(), self.executor.access().clone()))))
    }

    /// The root of all headers up to this one. `None` if the header that commits to that is not held.
    fn history_through(&mut self, last: Height) -> Result<Option<Digest>, StoreError> {
        let ChainTip { header, history } = self.executor.tip();
        if last == header.height {
            let mut history = history.clone();
            history.push(header.leaf());
            return Ok(Some(history.root()));
        }
        let above = StoredBlocks(&self.disk).header(last + 1);
        Ok(self.unless_lacking(above)?.ok().map(|(header, _)| header.history))
    }

    fn backfill(&mut self, last: Height, run: &[u8]) -> Result<Option<RangeInclusive<Height>>, StoreError> {
        let Some((gap, root)) = self.disk.missing().range_of(last).zip(self.history_through(last)?) else {
            // The gap has moved meanwhile, which is no fault of the source.
            return Ok(Some(last + 1..=last));
        };
        let Ok(Run { history, blocks, .. }) = codec::decode(run) else { return Ok(None) };
        let mut chain = Chain::after(history.clone());
        let linked = blocks.iter().try_for_each(|block| chain.push(block)).is_ok();
        let first = blocks.first().map(|block| block.header.height).filter(|first| gap.contains(first));
        let Some(first) = first.filter(|_| linked && chain.history().is_edge_of(last.0 + 1, root)) else {
            return Ok(None);
        };
        self.disk.backfill(history, &blocks).map(|()| Some(first..=last))
    }

    fn scrub(&mut self) -> Result<Done, StoreError> {
        let mut scrub = self.scrub.take().unwrap_or_else(|| Scrub::begin(self.snapshots.newest(), self.head().height));
        let step = scrub.step_state::<D>();
        if self.unless_damaged(step, StateCondition::Damaged)? == Some(false) {
            self.state = StateCondition::Unusable;
        }
        scrub.step_blocks(&mut self.disk)?.into_iter().try_for_each(|height| self.give_up_block(height))?;
        self.scrub = Some(scrub).filter(|scrub| !scrub.is_finished());
        Ok(Done::Scrubbed { finished: self.scrub.is_none() })
    }

    fn serve(
        &mut self,
        peer: ReplicaId,
        fetch: Fetch,
        offered: Option<Certificate<Checkpoint>>,
        aside: impl FnOnce(ChunkJob<D>),
    ) -> Result<Option<Done>, StoreError> {
        let (blocks, head) = (StoredBlocks(&self.disk), self.head().height);
        let answer = match fetch {
            Fetch::Body { slot, digest } => {
                let batch = match self.disk.body(slot, digest)? {
                    None if slot <= head => {
                        let block = blocks.batch(slot);
                        self.unless_lacking(block)?.ok().map(|block| block.batch).filter(|it| it.digest() == digest)
                    }
                    voted_for => voted_for,
                };
                batch.map(|batch| PeerMessage::Body(slot, batch))
            }
            Fetch::Blocks { from, anchor } => {
                self.snapshots.moved_on(peer, from);
                let answer = match anchor.filter(|anchor| (from..=head).contains(anchor)) {
                    Some(anchor) => blocks.history_proof(from, anchor).map(Box::new).map(PeerMessage::HistoryProof),
                    None => blocks.certified(from..=head).map(PeerMessage::Blocks),
                };
                Some(self.unless_lacking(answer)?.unwrap_or(PeerMessage::Blocks(Vec::new())))
            }
            Fetch::History { lowest, last, skip } => {
                let run = if last <= head {
                    blocks.run_ending(lowest, last)
                } else {
                    Err(Failure::QueryError(QueryError::Later))
                };
                let part = self.unless_lacking(run)?.ok().map(|run| part_of(&codec::encode(&run), skip));
                Some(PeerMessage::History { last, skip, part })
            }
            Fetch::Offer => {
                let offered = offered.filter(|_| self.state == StateCondition::Sound);
                let offer = offered.and_then(|certificate| self.snapshots.offer(Reader::Peer(peer), certificate));
                Some(offer.map_or(PeerMessage::NoSnapshot, |offer| PeerMessage::Offer(Box::new(offer))))
            }
            Fetch::Chunk { height, from, bytes } => {
                let source = self.snapshots.renew(Reader::Peer(peer), height);
                aside(ChunkJob { recipient: Recipient::Peer(peer), source, from, bytes: bytes as usize });
                return Ok(None);
            }
        };
        Ok(Some(Done::Served { peer, answer }))
    }
}
