//! Does a replica's slow work, one job at a time: execution, and every use of the state store.

use std::sync::Arc;

use super::archive::Archive;
use super::shelf::{Reader, Shelf};
use super::{Block, ConnectionId, Disk, Fetch, PeerMessage, Seat, Stored, recover};
use crate::app::Applications;
use crate::consensus::{CertifiedBatch, Record};
use crate::crypto::lattice::{Imprint, StateSum};
use crate::crypto::{Certificate, PublicKey, SecretKey, Signer};
use crate::execution::{Executor, Roster, StoreError, Tip};
use crate::message::{Ask, Checkpoint, Entry, Header, Lack, Offer, Outcome, Part, Request};
use crate::types::limits::{MAX_BATCH_BYTES, MAX_FETCHED_BLOCKS};
use crate::types::{Epoch, Height, ReplicaId};

#[derive(Clone, Debug)]
pub enum Job {
    Execute(CertifiedBatch),
    /// With the epoch of its barrier, which says how many answers a client needs. The state may be past it.
    Read(ConnectionId, Request, Epoch),
    Answer {
        connection: ConnectionId,
        asker: PublicKey,
        ask: Ask,
        offered: Option<Certificate<Checkpoint>>,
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
    Answered {
        connection: ConnectionId,
        asker: PublicKey,
        tag: u64,
        part: Result<Part, Lack>,
    },
    Read {
        connection: ConnectionId,
        request: Request,
        epoch: Epoch,
        outcome: Outcome,
    },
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

pub struct Worker<D: Disk> {
    disk: D,
    id: ReplicaId,
    key: SecretKey,
    executor: Executor,
    shelf: Shelf<D>,
    staged: StateSum,
}

impl<D: Disk> Worker<D> {
    pub fn new(seat: &Seat, applications: Applications, mut disk: D) -> Result<Self, StoreError> {
        let mut executor = Executor::new(seat.lineage.first().clone(), applications);
        recover(&mut executor, &mut disk)?;
        Ok(Self {
            disk,
            id: seat.id,
            key: seat.key.clone(),
            executor,
            shelf: Shelf::new(),
            staged: StateSum::default(),
        })
    }

    /// For the epoch of the next block.
    fn signer(&self) -> Signer {
        Signer::new(self.executor.members(), self.id, self.key.clone())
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
            known_versions: self.executor.known_versions().clone(),
        }
    }

    pub fn run(&mut self, job: Job) -> Result<Done, StoreError> {
        match job {
            Job::Execute(decided) => self.execute(&decided),
            Job::Read(connection, request, epoch) => {
                let outcome = self.executor.read(&self.disk, &request)?;
                Ok(Done::Read { connection, request, epoch, outcome })
            }
            Job::Answer { connection, asker, ask, offered } => {
                let (tag, part) = (ask.tag, self.archive().answer((connection, &asker), ask, offered)?);
                Ok(Done::Answered { connection, asker, tag, part })
            }
            Job::Checkpoint => self.checkpoint(),
            Job::Serve { peer, fetch, offered } => Ok(Done::Served { peer, answer: self.serve(peer, fetch, offered)? }),
            Job::ClearStaging => {
                self.staged = StateSum::default();
                self.disk.clear_staging().map(|()| Done::Staged)
            }
            Job::Stage(entries) => {
                entries.iter().for_each(|(key, value)| self.staged.add(Imprint::of(key, value)));
                self.disk.stage(&entries).map(|()| Done::Staged)
            }
            Job::Install(offer) => self.install(*offer),
            Job::Tidy { blocks, snapshots } => self.tidy(blocks, snapshots),
        }
    }

    /// So that the next start has less to run again.
    pub fn close(mut self) -> Result<(), StoreError> {
        self.disk.sync()
    }

    fn execute(&mut self, decided: &CertifiedBatch) -> Result<Done, StoreError> {
        assert_eq!(decided.slot, self.head().height + 1, "the replica delivers slots in order");
        let (epoch, signer) = (self.executor.members().epoch(), self.signer());
        assert!(decided.proof.epoch().is_none_or(|its| its == epoch), "the replica delivers no slot of a closed epoch");
        let executed = self.executor.execute(&self.disk, &decided.batch)?;
        self.disk.add_block(decided, &executed, self.executor.tip())?;
        self.disk.apply(executed.changes, self.executor.tip())?;
        // Any other block can be decided again from the vote stores, which the next epoch clears.
        if self.head().next.is_some() {
            self.disk.sync()?;
        }
        let (header, outcomes, tree) = (signer.sign(self.head()), executed.outcomes, executed.tree);
        let clients = decided.batch.requests().iter().map(|request| *request.client()).collect();
        Ok(Done::Executed(Arc::new(Block { header, outcomes, clients, tree }), self.executor.roster().clone()))
    }

    fn checkpoint(&mut self) -> Result<Done, StoreError> {
        self.disk.sync()?;
        self.shelf.add(self.disk.pin(), self.executor.tip().clone());
        Ok(Done::Checkpointed(self.executor.tip().checkpoint()))
    }

    fn install(&mut self, offer: Offer) -> Result<Done, StoreError> {
        let tip = Tip { header: offer.header, history: offer.history, sum: std::mem::take(&mut self.staged) };
        if tip.checkpoint() != offer.certificate.body {
            return self.disk.clear_staging().map(|()| Done::Installed(None));
        }
        self.disk.install(&tip)?;
        self.disk.sync()?;
        self.executor.jump_to(tip, &self.disk)?;
        Ok(Done::Installed(Some((offer.header, self.executor.roster().clone()))))
    }

    fn tidy(&mut self, blocks: Height, snapshots: Height) -> Result<Done, StoreError> {
        let below = self.shelf.tidy(snapshots).map_or(blocks, |needed| needed.min(blocks));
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
            Fetch::Blocks { from, anchor } => {
                self.shelf.moved_on(peer, from);
                Some(match anchor.filter(|anchor| (from..=self.head().height).contains(anchor)) {
                    Some(anchor) => self.archive().ancestry(from, anchor)?,
                    None => PeerMessage::Blocks(self.certified_blocks(from)?),
                })
            }
            Fetch::Offer => {
                let offer = offered.and_then(|certificate| self.shelf.offer(Reader::Peer(peer), certificate));
                Some(offer.map_or(PeerMessage::NoSnapshot, |offer| PeerMessage::Offer(Box::new(offer))))
            }
            Fetch::Chunk { height, from, bytes } => {
                let chunk = self.shelf.chunk(&self.disk, Reader::Peer(peer), (height, from), bytes as usize)?;
                Some(chunk.map_or(PeerMessage::NoSnapshot, PeerMessage::Chunk))
            }
        })
    }

    fn archive(&mut self) -> Archive<'_, D> {
        Archive { signer: self.signer(), disk: &self.disk, executor: &self.executor, shelf: &mut self.shelf }
    }

    /// They are all of one epoch.
    fn certified_blocks(&self, from: Height) -> Result<Vec<CertifiedBatch>, StoreError> {
        let (mut blocks, mut bytes) = (Vec::<CertifiedBatch>::new(), 0);
        for height in (from..=self.head().height).take(MAX_FETCHED_BLOCKS) {
            let Some(block) = self.disk.block(height)? else { break };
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
}
