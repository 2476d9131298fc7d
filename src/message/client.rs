//! What a client and a replica say to each other.

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Ask, Header, Lack, Outcome, Part, Request, RequestId, Steps};
use crate::crypto::{Claims, Digest, Invalid, Signed, Verifiable, merkle};
use crate::types::limits::MAX_BATCH_REQUESTS;
use crate::types::{Duty, Epoch, Height, Millis, ReplicaId, Versions, View, codec};

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum ToReplica {
    /// Order this request, and tell me its outcome.
    Submit(Request),
    /// Tell me the outcome of a request that I sent to another replica.
    Await(RequestId),
    Status,
    Evidence,
    /// This request changes nothing: answer it without ordering it if you can.
    Read(Request),
    Ask(Ask),
    /// This is the newest epoch that I know: tell me of any later one.
    Steps(Epoch),
    Versions,
}

impl Verifiable for ToReplica {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        match self {
            Self::Submit(request) | Self::Read(request) => request.claims(claims),
            Self::Await(_) | Self::Ask(_) | Self::Steps(_) | Self::Status | Self::Evidence | Self::Versions => Ok(()),
        }
    }
}

/// Only `Replies` and `Steps` are signed. The rest is one replica's word, and rests on TLS.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum ToClient {
    Replies(Replies),
    Busy(RequestId),
    Refused(RequestId, Refusal),
    Leader(Leadership),
    Status(ReplicaStatus),
    /// The encoded proofs of double signing that the replica holds.
    Evidence(Vec<u8>),
    /// The outcome of a read that was not ordered, and the epoch whose voter gives it.
    Read(RequestId, Epoch, Outcome),
    /// The answer to the `Ask` with this tag.
    Part(u64, Result<Part, Lack>),
    Steps(Steps),
    /// The newest that the replica's program knows.
    Versions(Versions),
}

/// Outcomes from one block, under one signature.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Replies {
    pub header: Signed<Header>,
    #[borsh(deserialize_with = "codec::at_most::<MAX_BATCH_REQUESTS, _, _>")]
    pub answers: Vec<Answer>,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Answer {
    pub id: RequestId,
    pub outcome: Outcome,
    pub index: u32,
    pub path: Vec<Digest>,
}

impl Answer {
    pub fn is_in(&self, header: &Header) -> bool {
        let leaf = self.outcome.leaf(self.id);
        merkle::root_from_path(leaf, self.index.into(), header.requests.into(), &self.path) == Some(header.results)
    }
}

impl Verifiable for Replies {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        let proven = self.answers.iter().all(|answer| answer.is_in(&self.header.body));
        Invalid::unless(proven, "an outcome is not in its block")?;
        self.header.claims(claims)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, thiserror::Error)]
pub enum Refusal {
    #[error("this key may not use the cluster")]
    UnknownKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Leadership {
    pub view: View,
    pub leader: ReplicaId,
    /// False while the view is still being set up.
    pub active: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ReplicaStatus {
    pub epoch: Epoch,
    pub duty: Duty,
    pub hindrance: Option<Hindrance>,
    /// By its wall clock.
    pub time: Millis,
    pub leadership: Leadership,
    pub height: Height,
    pub head: Digest,
    pub stable_checkpoint: Height,
    pub first_block: Height,
    /// The voters that it has heard from within a view timeout, itself included.
    pub voters_heard: u16,
    pub dropped: Dropped,
}

/// Why a replica cannot do its part just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, thiserror::Error)]
pub enum Hindrance {
    #[error("a sync of its vote store has not finished within a view timeout")]
    SlowSync,
    #[error("a block has not been run and stored within a view timeout")]
    SlowExecution,
    #[error("it does not hear from a quorum of voters")]
    NoQuorum,
    #[error("its epoch has ended, and too few voters have signed the last header")]
    Closing,
    #[error("it is catching up")]
    CatchingUp,
    #[error("it waits for the cluster to order its rejoin")]
    Rejoining,
    #[error("its clock is far from the leader's")]
    Clock,
    #[error("a leader is being chosen")]
    NoLeader,
    #[error("a request has waited for the leader for a view timeout")]
    SlowLeader,
}

/// Frames dropped since the replica started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize, serde::Serialize)]
pub struct Dropped {
    pub malformed: u64,
    pub forged: u64,
    pub stale: u64,
}
