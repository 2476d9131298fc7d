//! Puts batches in one order. A core is pure: inputs go in, and [`Effect`]s come out.
//!
//! The caller must keep effects in order, and must not send a message, even to this replica, until
//! every record before it is synced. It carries out nothing else that safety rests on.

mod bodies;
mod learner;
pub mod paxos;
pub mod pbft;
mod record;
pub mod stamp;
#[cfg(test)]
mod testing;
pub mod watermarks;

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::crypto::{Certificate, Claims, Digest, Invalid, Signer, Verifiable, Verified};
use quorate_types::membership::{Membership, Mode};
use quorate_types::message::{Batch, Checkpoint, Commit, Evidence, Leadership, RequestId};
use quorate_types::{Epoch, Event, Grievance, Height, Now, ReplicaId, View};
pub use record::{Record, Standing};

pub trait Consensus: Send {
    fn receive(&mut self, from: ReplicaId, message: Verified<Message>, now: Now);
    fn tick(&mut self, pending: PendingWork, now: Now);
    fn poll(&mut self) -> Option<Effect>;

    fn leadership(&self) -> Leadership;
    /// Asks the others to choose another leader, if this replica leads.
    fn hand_over(&mut self);
    /// Whether the present leader chose this slot's batch, and could be faulty in that.
    fn is_leaders_choice(&self, _slot: Height) -> bool {
        false
    }
    /// About the present leader.
    fn complain(&mut self, _grievance: Grievance) {}
    fn can_propose(&self, now: Now) -> bool;
    /// Only when [`Self::can_propose`].
    fn propose(&mut self, batch: Batch);

    /// What a read that has just arrived must wait for, if this replica can answer it without ordering it.
    fn begin_read(&mut self, _now: Now) -> Option<ReadIndex> {
        None
    }
    /// Whether the read index's height is as high as this replica can vouch for.
    fn has_confirmed(&self, _index: ReadIndex) -> bool {
        false
    }

    /// Whether [`Self::next_decided`] has something to give.
    fn can_deliver(&self) -> bool;
    /// Each slot once, in order.
    fn next_decided(&mut self) -> Option<CertifiedBatch>;
    /// Slots up to `height` were obtained by catch-up, and need no delivery.
    fn skip_to(&mut self, height: Height);

    /// The next few batches that are known only by digest.
    fn missing_bodies(&self) -> Vec<(Height, Digest)>;
    /// False if the slot does not lack that batch.
    fn offer_body(&mut self, slot: Height, batch: Batch) -> bool;

    fn stable(&self) -> Option<&Certificate<Checkpoint>>;
    fn stable_height(&self) -> Height {
        self.stable().map_or(Height::ZERO, |stable| stable.body.height)
    }
    /// Frees the slots up to a checkpoint that a quorum has signed. An older one is ignored.
    fn stabilize(&mut self, checkpoint: Certificate<Checkpoint>);
    /// The slots and the bytes of batches in memory.
    fn footprint(&self) -> (usize, usize);
}

/// The core of a replica that does not vote in this epoch.
pub fn learner(members: &Membership, executed: Height) -> Box<dyn Consensus> {
    Box::new(learner::Learner::new(members, watermarks::Watermarks::restore(members, executed, &[])))
}

/// A voter's core, as its records from this epoch left it.
pub fn restore(
    members: Arc<Membership>,
    signer: Signer,
    tuning: Tuning,
    executed: Height,
    records: Vec<Record>,
) -> Box<dyn Consensus> {
    let watermarks = watermarks::Watermarks::restore(&members, executed, &records);
    match members.mode() {
        Mode::Pbft => Box::new(pbft::Pbft::restore(members, signer, tuning.pipeline, watermarks, records)),
        Mode::Paxos => Box::new(paxos::Paxos::restore(members, signer.id(), tuning, watermarks, records)),
    }
}

/// What each node may choose for its core.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Tuning {
    /// The most slots that this replica, as leader, has undecided.
    pub pipeline: u64,
    pub reads: Reads,
}

/// How a leader that answers reads by itself knows that it still leads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reads {
    /// By the clock, while it holds a lease.
    #[default]
    Lease,
    /// By asking a quorum each time.
    Quorum,
}

/// A read may run once its core has confirmed this, and execution has reached `height`.
#[derive(Clone, Copy, Debug)]
pub struct ReadIndex {
    pub height: Height,
    pub view: View,
    /// The round of heartbeats that must confirm it, or 0.
    pub round: u64,
}

/// What this replica is waiting for the leader to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct PendingWork {
    pub oldest: Option<RequestId>,
    /// The delay is this replica's own, so the leader is not to blame.
    pub stalled_locally: bool,
    /// It is running a block, so a delay may be the load's.
    pub executing: bool,
    /// The last slot that has been run, and not merely delivered.
    pub executed: Height,
    /// A bit for each slot after the last delivered one, which is set if its proposal is on its way in parts.
    pub arriving: u64,
}

#[derive(Debug)]
pub enum Effect {
    Persist(Record),
    Send(To, Message),
    Accuse(Evidence),
    Note(Event),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum To {
    /// Every voter, this replica too: its own vote counts only once it is durable.
    Everyone,
    Others,
    One(ReplicaId),
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Message {
    Pbft(pbft::Message),
    Paxos(paxos::Message),
}

impl Verifiable for Message {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        match (self, claims.members().mode()) {
            (Self::Pbft(message), Mode::Pbft) => message.claims(claims),
            (Self::Paxos(message), Mode::Paxos) => message.claims(claims),
            _ => Err(Invalid::OtherMode),
        }
    }
}

/// Shows that a slot was decided.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Proof {
    Pbft(Certificate<Commit>),
    /// Where nobody lies, a member's word is enough.
    Paxos(Epoch),
    /// It was found in the history of a later epoch, and has no proof of its own to pass on.
    History,
}

impl Proof {
    pub fn epoch(&self) -> Option<Epoch> {
        match self {
            Self::Pbft(commits) => Some(commits.epoch),
            Self::Paxos(epoch) => Some(*epoch),
            Self::History => None,
        }
    }
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct CertifiedBatch {
    pub slot: Height,
    pub batch: Batch,
    pub proof: Proof,
}

impl Verifiable for CertifiedBatch {
    /// Client signatures are not checked again: an honest voter did that.
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        let commits = match (&self.proof, claims.members().mode()) {
            (Proof::Pbft(commits), Mode::Pbft) => commits,
            (Proof::Paxos(epoch), Mode::Paxos) if *epoch == claims.members().epoch() => return Ok(()),
            _ => return Err(Invalid::OtherMode),
        };
        let vote = commits.body.0;
        Invalid::unless(
            vote.slot == self.slot && vote.digest == self.batch.digest(),
            "the proof is for another batch",
        )?;
        commits.claims(claims.members().faults().quorum(), claims)
    }
}
