//! Multi-Paxos's messages and records. None is signed: voters trust each other, and TLS says who spoke.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::crypto::{Claims, Digest, Invalid, Verifiable};
use quorate_types::limits::MAX_VIEW;
use quorate_types::message::Batch;
use quorate_types::{Height, Millis, ReplicaId, Resignation, Timestamp};

use super::synod::{Ballot, Proposal};

/// One promise for every slot.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Promises {
    pub ballot: Ballot,
    /// Every slot up to here is decided, and its acceptor may be gone.
    pub decided: Height,
    /// What it has accepted above that.
    pub accepted: Vec<(Height, Proposal<Digest>)>,
    pub clock: Timestamp,
}

/// One round of heartbeats. A later round is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Renewal {
    pub round: u64,
    /// By the leader's steady clock.
    pub sent: Millis,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Message {
    /// "Would you promise me a ballot?" It binds nobody.
    Probe {
        delivered: Height,
    },
    Support {
        promised: Ballot,
    },
    Prepare(Ballot),
    Promise(Promises),
    Accept {
        ballot: Ballot,
        slot: Height,
        batch: Batch,
    },
    Accepted(Height, Proposal<Digest>),
    Decided(Height, Digest),
    /// The answer to any ballot below the sender's promise.
    Refused {
        promised: Ballot,
    },
    Heartbeat(Ballot, Renewal),
    /// "You still lead, and for one lease I will promise nobody else."
    Grant {
        ballot: Ballot,
        renewal: Renewal,
        delivered: Height,
        clock: Timestamp,
    },
    /// The sender has given up this ballot and its lease for good.
    Resigned {
        ballot: Ballot,
        why: Resignation,
        successor: Option<ReplicaId>,
    },
}

impl Verifiable for Message {
    /// Client signatures are not checked again: the leader did that.
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        let (ballot, number) = match self {
            Self::Promise(Promises { ballot, decided, accepted, .. }) => {
                let reach = decided.saturating_add(claims.members().window());
                Invalid::unless(accepted.iter().all(|(slot, _)| *slot <= reach), "a slot is outside the window")?;
                (*ballot, decided.0)
            }
            Self::Accept { ballot, slot, .. } => (*ballot, slot.0),
            Self::Accepted(slot, proposal) => (proposal.ballot, slot.0),
            Self::Grant { ballot, renewal, .. } => (*ballot, renewal.round),
            Self::Probe { delivered: slot } | Self::Decided(slot, _) => (Ballot::FIRST, slot.0),
            Self::Support { promised: ballot }
            | Self::Prepare(ballot)
            | Self::Refused { promised: ballot }
            | Self::Heartbeat(ballot, _)
            | Self::Resigned { ballot, .. } => (*ballot, 0),
        };
        Invalid::unless(ballot <= MAX_VIEW && number <= MAX_VIEW.0, "a number is out of range")
    }
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum PaxosRecord {
    Promised(Ballot),
    Accepted(Height, Proposal<Digest>),
}

impl PaxosRecord {
    /// The slot that it belongs to, if any, and a number for its kind that PBFT does not use.
    pub fn place(&self) -> (Option<Height>, u8) {
        match self {
            Self::Promised(_) => (None, 16),
            Self::Accepted(slot, _) => (Some(*slot), 17),
        }
    }
}
