//! Does a replica's slow work, one job at a time: execution, and every use of the state store.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::archive::Archive;
use super::checkpoints::KEPT_CHECKPOINTS;
use super::{Block, Chunk, ConnectionId, Disk, ENTRY_FRAMING, Entry, Fetch, Offer, PeerMessage, Stored};
use crate::app::Applications;
use crate::consensus::{CertifiedBatch, Record};
use crate::crypto::lattice::StateSum;
use crate::crypto::{Certificate, Membership, PublicKey, Signer};
use crate::execution::{Executed, Executor, Roster, StoreError, Tip};
use crate::message::{Ask, Checkpoint, Header, Lack, Outcome, Part, Request};
use crate::types::limits::{MAX_BATCH_BYTES, MAX_CHUNK_BYTES, MAX_FETCHED_BLOCKS};
use crate::types::{Height, ReplicaId};

/// In view timeouts: how long a lease lasts unused, and in all.
const LEASE_IDLE: u64 = 10;
const LEASE_TOTAL: u64 = 3600;

#[derive(Clone, Debug)]
pub enum Job {
    Execute(CertifiedBatch),
    Read(ConnectionId, Request),
    Answer {
        connection: ConnectionId,
        asker: PublicKey,
        ask: Ask,
    },
    /// Sync the state, and keep it as a snapshot.
    Checkpoint,
    Serve {
        peer: ReplicaId,
        fetch: Fetch,
        offered: Option<Certificate<Checkpoint>>,
    },
    ClearStaging,
    Stage(Vec<Entry>),
    Install(Box<Offer>),
    /// Once in each view timeout: free the blocks and snapshots below these heights that nobody is fetching.
    Tidy {
        blocks: Height,
        snapshots: Height,
    },
}

#[derive(Clone, Debug)]
pub enum Done {
    Executed(Arc<Block>, Arc<Roster>),
    Answered(ConnectionId, u64, Result<Part, Lack>),
    Read(ConnectionId, Request, Outcome),
    Checkpointed(Checkpoint),
    Served {
        peer: ReplicaId,
        answer: Option<PeerMessage>,
    },
    Staged,
    /// `None` if the staged state was not the certified one.
    Installed(Option<(Header, Arc<Roster>)>),
    Tidied {
        first_block: Height,
    },
}

struct Snapshot<Pin> {
    pin: Pin,
    tip: Tip,
}

/// Keeps a snapshot for a peer that is fetching it, and then the blocks that follow.
struct Lease<Pin> {
    snapshot: Option<Arc<Snapshot<Pin>>>,
    first_block: Height,
    idle: u64,
    age: u64,
}

pub struct Worker<D: Disk> {
    disk: D,
    signer: Signer,
    executor: Executor,
    snapshots: BTreeMap<Height, Arc<Snapshot<D::Pin>>>,
    /// The snapshot that the replica offers. It stays however many newer ones lack signatures.
    offered: Height,
    leases: BTreeMap<ReplicaId, Lease<D::Pin>>,
    staged: StateSum,
}

impl<D: Disk> Worker<D> {
    pub fn new(members: Arc<Membership>, signer: Signer, apps: Applications, disk: D) -> Result<Self, StoreError> {
        let mut executor = Executor::new(members, apps);
        if let Some(tip) = disk.tip()? {
            executor.jump_to(tip, &disk)?;
        }
        let (snapshots, leases) = Default::default();
        Ok(Self { disk, signer, executor, snapshots, offered: 0, leases, staged: StateSum::default() })
    }

    pub fn head(&self) -> Header {
        self.executor.tip().header
    }

    pub fn stored(&self, records: Vec<Record>) -> Stored {
        Stored {
            records,
            head: self.head(),
            first_block: self.disk.first_block(),
            roster: self.executor.roster().clone(),
        }
    }

    pub fn run(&mut self, job: Job) -> Result<Done, StoreError> {
        match job {
            Job::Execute(decided) => self.execute(&decided),
            Job::Read(connection, request) => {
                self.executor.read(&self.disk, &request).map(|outcome| Done::Read(connection, request, outcome))
            }
            Job::Answer { connection, asker, ask } => {
                let archive = Archive { disk: &self.disk, executor: &self.executor, signer: &self.signer };
                Ok(Done::Answered(connection, ask.tag, archive.answer(&asker, ask)?))
            }
            Job::Checkpoint => self.checkpoint(),
            Job::Serve { peer, fetch, offered } => Ok(Done::Served { peer, answer: self.serve(peer, fetch, offered)? }),
            Job::ClearStaging => {
                self.staged = StateSum::default();
                self.disk.clear_staging().map(|()| Done::Staged)
            }
            Job::Stage(entries) => {
                entries.iter().for_each(|(key, value)| self.staged.add(key, value));
                self.disk.stage(&entries).map(|()| Done::Staged)
            }
            Job::Install(offer) => self.install(*offer),
            Job::Tidy { blocks, snapshots } => self.tidy(blocks, snapshots),
        }
    }

    fn execute(&mut self, decided: &CertifiedBatch) -> Result<Done, StoreError> {
        assert_eq!(decided.slot, self.head().height + 1, "the replica delivers slots in order");
        let executed = self.executor.execute(&self.disk, &decided.batch)?;
        // No sync: until a checkpoint has synced this, the vote stores can decide it again.
        self.disk.commit(decided, &executed, self.executor.tip())?;
        let (header, Executed { outcomes, tree, .. }) = (self.signer.sign(self.head()), executed);
        let clients = decided.batch.requests().iter().map(|request| *request.client()).collect();
        Ok(Done::Executed(Arc::new(Block { header, outcomes, clients, tree }), self.executor.roster().clone()))
    }

    fn checkpoint(&mut self) -> Result<Done, StoreError> {
        self.disk.sync()?;
        let tip = self.executor.tip().clone();
        let checkpoint = tip.checkpoint();
        self.snapshots.insert(checkpoint.height, Arc::new(Snapshot { pin: self.disk.pin(), tip }));
        if let Some(&surplus) =
            self.snapshots.keys().rev().filter(|&&height| height != self.offered).nth(KEPT_CHECKPOINTS)
        {
            self.snapshots.remove(&surplus);
        }
        Ok(Done::Checkpointed(checkpoint))
    }

    fn install(&mut self, offer: Offer) -> Result<Done, StoreError> {
        let tip = Tip { header: offer.header, history: offer.history, sum: std::mem::take(&mut self.staged) };
        if tip.checkpoint() != offer.certificate.body {
            return self.disk.clear_staging().map(|()| Done::Installed(None));
        }
        self.disk.install(&tip)?;
        self.executor.jump_to(tip, &self.disk)?;
        Ok(Done::Installed(Some((offer.header, self.executor.roster().clone()))))
    }

    fn tidy(&mut self, blocks: Height, snapshots: Height) -> Result<Done, StoreError> {
        self.offered = snapshots;
        self.snapshots.retain(|&height, _| height >= snapshots);
        self.leases.retain(|_, lease| {
            (lease.idle, lease.age) = (lease.idle + 1, lease.age + 1);
            lease.idle <= LEASE_IDLE && lease.age <= LEASE_TOTAL
        });
        let below = self.leases.values().map(|lease| lease.first_block).fold(blocks, Height::min);
        if below > self.disk.first_block() {
            self.disk.prune(below)?;
        }
        Ok(Done::Tidied { first_block: self.disk.first_block() })
    }

    fn serve(
        &mut self,
        peer: ReplicaId,
        fetch: Fetch,
        offered: Option<Certificate<Checkpoint>>,
    ) -> Result<Option<PeerMessage>, StoreError> {
        Ok(match fetch {
            Fetch::Body { slot, digest } => {
                let batch = match self.disk.body(slot, digest)? {
                    None => self.disk.block(slot)?.map(|block| block.batch).filter(|batch| batch.digest() == digest),
                    voted_for => voted_for,
                };
                batch.map(|batch| PeerMessage::Body(slot, batch))
            }
            Fetch::Blocks { from } => Some(self.serve_blocks(peer, from)?),
            Fetch::Offer => Some(offered.and_then(|c| self.serve_offer(peer, c)).unwrap_or(PeerMessage::NoSnapshot)),
            Fetch::Chunk { height, from, bytes } => Some(self.serve_chunk(peer, height, from, bytes as usize)?),
        })
    }

    fn serve_blocks(&mut self, peer: ReplicaId, from: Height) -> Result<PeerMessage, StoreError> {
        if let Some(lease) = self.leases.get_mut(&peer).filter(|lease| from >= lease.first_block) {
            (lease.snapshot, lease.first_block, lease.idle) = (None, from, 0);
        }
        let (mut blocks, mut bytes) = (Vec::new(), 0);
        for height in (from..=self.head().height).take(MAX_FETCHED_BLOCKS) {
            let Some(block) = self.disk.block(height)? else { break };
            bytes += block.batch.size();
            blocks.push(block);
            if bytes >= MAX_BATCH_BYTES {
                break;
            }
        }
        Ok(PeerMessage::Blocks(blocks))
    }

    fn serve_offer(&mut self, peer: ReplicaId, certificate: Certificate<Checkpoint>) -> Option<PeerMessage> {
        let snapshot = self.snapshots.get(&certificate.body.height)?.clone();
        let (header, history) = (snapshot.tip.header, snapshot.tip.history.clone());
        self.leases.insert(peer, Lease { snapshot: Some(snapshot), first_block: header.height + 1, idle: 0, age: 0 });
        Some(PeerMessage::Offer(Box::new(Offer { certificate, header, history })))
    }

    fn serve_chunk(
        &mut self,
        peer: ReplicaId,
        height: Height,
        from: Vec<u8>,
        wanted: usize,
    ) -> Result<PeerMessage, StoreError> {
        let Some(Lease { snapshot: Some(snapshot), idle, .. }) = self.leases.get_mut(&peer) else {
            return Ok(PeerMessage::NoSnapshot);
        };
        if snapshot.tip.header.height != height {
            return Ok(PeerMessage::NoSnapshot);
        }
        *idle = 0;
        let (mut entries, mut bytes) = (Vec::new(), 0);
        self.disk.scan_pinned(&snapshot.pin, &from, &mut |key, value| {
            entries.push((key.to_vec(), value.to_vec()));
            bytes += key.len() + value.len() + ENTRY_FRAMING;
            bytes < wanted.min(MAX_CHUNK_BYTES)
        })?;
        Ok(PeerMessage::Chunk(Chunk { height, from, entries }))
    }
}
