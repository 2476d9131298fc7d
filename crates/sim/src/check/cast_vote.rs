//! What a message commits a voter to, in one form for both protocols.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_consensus::paxos::{self, Promises};
use quorate_consensus::pbft::Message;
use quorate_replica::PeerMessage;
use quorate_types::crypto::{Digest, Signed, Statement};
use quorate_types::message::Vote;
use quorate_types::{Epoch, Height, ReplicaId, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub enum Phase {
    PrePrepare,
    Prepare,
    Commit,
    ViewChange,
    NewView,
    Checkpoint,
    /// These three are Paxos's, and unsigned.
    Promise,
    Accept,
    Accepted,
}

/// A view is a ballot too. Whatever a phase lacks is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct CastVote {
    pub epoch: Epoch,
    pub voter: ReplicaId,
    pub phase: Phase,
    pub view: View,
    pub slot: Height,
    /// Of the batch, or else of the whole statement.
    pub digest: Digest,
}

impl CastVote {
    pub fn all_in(sender: ReplicaId, message: &PeerMessage) -> Vec<Self> {
        fn vote<T: AsRef<Vote>>(phase: Phase, signed: &Signed<T>) -> CastVote {
            let Vote { view, slot, digest } = *signed.body.as_ref();
            CastVote { epoch: signed.epoch, voter: signed.signer, phase, view, slot, digest }
        }
        fn whole<T: Statement>(phase: Phase, signed: &Signed<T>, view: View, slot: Height) -> CastVote {
            let digest = Digest::of(T::KIND, &signed.body);
            CastVote { epoch: signed.epoch, voter: signed.signer, phase, view, slot, digest }
        }
        match (message, message.as_pbft()) {
            (PeerMessage::Checkpoint(it), _) => vec![whole(Phase::Checkpoint, it, View::FIRST, it.body.height)],
            (_, Some(Message::PrePrepare(proposal, _))) => vec![vote(Phase::PrePrepare, proposal)],
            (_, Some(Message::Prepare(prepare))) => vec![vote(Phase::Prepare, prepare)],
            (_, Some(Message::Commit(commit))) => vec![vote(Phase::Commit, commit)],
            (_, Some(Message::ViewChange(it))) => vec![whole(Phase::ViewChange, it, it.body.view, Height::ZERO)],
            (_, Some(Message::NewView(new))) => {
                let proposals = new.body.proposals.iter().map(|proposal| vote(Phase::PrePrepare, proposal));
                proposals.chain([whole(Phase::NewView, new, new.body.view, Height::ZERO)]).collect()
            }
            (&PeerMessage::Consensus(epoch, _), _) => {
                let cast = |(phase, view, slot, digest)| Self { epoch, voter: sender, phase, view, slot, digest };
                Vec::from_iter(message.as_paxos().and_then(of_paxos).map(cast))
            }
            _ => Vec::new(),
        }
    }

    /// From then on, its voter must not vote in an earlier view.
    pub fn leaves_earlier_views(&self) -> bool {
        matches!(self.phase, Phase::ViewChange | Phase::Promise)
    }

    pub fn is_signed(&self) -> bool {
        self.phase < Phase::Promise
    }
}

fn of_paxos(message: &paxos::Message) -> Option<(Phase, View, Height, Digest)> {
    match *message {
        paxos::Message::Prepare(ballot) | paxos::Message::Promise(Promises { ballot, .. }) => {
            Some((Phase::Promise, ballot, Height::ZERO, Digest::default()))
        }
        paxos::Message::Accept { ballot, slot, ref batch } => Some((Phase::Accept, ballot, slot, batch.digest())),
        paxos::Message::Accepted(slot, proposal) => Some((Phase::Accepted, proposal.ballot, slot, proposal.value)),
        _ => None,
    }
}

impl fmt::Display for CastVote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { view, slot, phase, .. } = self;
        match phase {
            Phase::PrePrepare => write!(f, "PRE-PREPARE, view {view}, slot {slot}"),
            Phase::Prepare => write!(f, "PREPARE, view {view}, slot {slot}"),
            Phase::Commit => write!(f, "COMMIT, view {view}, slot {slot}"),
            Phase::ViewChange => write!(f, "VIEW-CHANGE to {view}"),
            Phase::NewView => write!(f, "NEW-VIEW {view}"),
            Phase::Checkpoint => write!(f, "CHECKPOINT {slot}"),
            Phase::Promise => write!(f, "Promise, ballot {view}"),
            Phase::Accept | Phase::Accepted => write!(f, "{phase:?}, ballot {view}, slot {slot}"),
        }
    }
}
