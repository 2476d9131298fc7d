//! What a replica asks of its worker, and what it gets back.

use std::ops::RangeInclusive;
use std::sync::Arc;

use quorate_consensus::CertifiedBatch;
use quorate_types::crypto::{Certificate, PublicKey};
use quorate_types::message::{
    Checkpoint, Header, Offer, Outcome, QueryChunk, QueryError, QueryRequest, Request, StateEntry,
};
use quorate_types::{Epoch, Height, HeightSet, ReplicaId};

use crate::execution::AccessControl;
use crate::{Block, ConnectionId, Fetch, PeerMessage};

#[derive(Clone, Debug)]
pub enum Job {
    Execute(CertifiedBatch),
    Answer {
        connection: ConnectionId,
        asker: PublicKey,
        ask: QueryRequest,
        offered: Option<Certificate<Checkpoint>>,
    },
    /// Begin to sync the state, and to keep it as a snapshot.
    Checkpoint,
    /// Does nothing. The worker reports finished checkpoints only after a job, and an idle one has none.
    PollCheckpoint,
    Serve {
        peer: ReplicaId,
        fetch: Fetch,
        offered: Option<Certificate<Checkpoint>>,
    },
    ClearStaging,
    Stage(Vec<StateEntry>),
    Install(Box<Offer>),
    /// Once in each view timeout: free the blocks and snapshots below these heights that nobody is fetching.
    Prune {
        blocks: Height,
        snapshots: Height,
    },
    /// Check and store an encoded run of old blocks.
    Backfill {
        last: Height,
        run: Vec<u8>,
    },
    /// One step of the scrub.
    Scrub,
    /// Discard the state, and run the whole chain again.
    Replay,
}

#[derive(Clone, Debug)]
pub enum Done {
    Executed(Arc<Block>, Arc<AccessControl>),
    Answered {
        connection: ConnectionId,
        asker: PublicKey,
        tag: u64,
        part: Result<QueryChunk, QueryError>,
    },
    Read {
        connection: ConnectionId,
        request: Request,
        epoch: Epoch,
        /// `None` if the state is damaged or being replaced, or a module needs more fuel.
        outcome: Option<Outcome>,
        extra_fuel: usize,
    },
    CheckpointBegun,
    Served {
        peer: ReplicaId,
        answer: Option<PeerMessage>,
    },
    Staged,
    /// `None` if the staged state was not the certified one.
    Installed(Option<(Header, Arc<AccessControl>)>),
    Pruned,
    /// The job needs the state, which is damaged. It has done nothing.
    Blocked,
    /// `None` if the run did not verify.
    Backfilled(Option<RangeInclusive<Height>>),
    Scrubbed {
        finished: bool,
    },
}

/// Of the state store. A job that changes this reports it ahead of its result.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Condition {
    pub missing: HeightSet,
    pub state: StateCondition,
    /// Since the last report.
    pub newly_damaged: Vec<Height>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum StateCondition {
    #[default]
    Sound,
    /// Some entries cannot be read. The rest can be trusted, so blocks run until one needs those.
    Damaged,
    /// Nothing runs until the state is replaced.
    Unusable,
}
