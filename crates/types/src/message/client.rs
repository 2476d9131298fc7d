//! What a client and a replica say to each other.

use borsh::{BorshDeserialize, BorshSerialize};

use super::{
    EpochChanges, Header, Outcome, Proposal, QueryChunk, QueryError, QueryRequest, ReplicaReport, ReplicaStatus,
    Request, RequestId, Retirement,
};
use crate::crypto::{Claims, Digest, Invalid, Signature, Signed, Verifiable, merkle};
use crate::limits::MAX_BATCH_REQUESTS;
use crate::{Epoch, ReplicaId, Timestamp, Versions, View, WireVersion, codec};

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
    QueryRequest(QueryRequest),
    /// This is the newest epoch that I know: tell me of any later one.
    EpochChanges(Epoch),
    Versions,
    Report,
    Retire(Retirement),
    /// From an admin: sign this, if you could do your part after it.
    Attest(Box<Proposal>),
    /// From the replica's own key, or an admin who acts alone: if you lead, give that up.
    HandOver,
}

impl ToReplica {
    /// The first that has it.
    pub fn wire_version(&self) -> WireVersion {
        if matches!(self, Self::Report | Self::Retire(_) | Self::Attest(_) | Self::HandOver) { 2 } else { 1 }
    }
}

impl Verifiable for ToReplica {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        match self {
            Self::Submit(request) | Self::Read(request) => request.claims(claims),
            Self::Await(_)
            | Self::QueryRequest(_)
            | Self::EpochChanges(_)
            | Self::Status
            | Self::Evidence
            | Self::Versions => Ok(()),
            // The replica checks a retirement, against the newest admins that it knows.
            Self::Report | Self::Retire(_) | Self::Attest(_) | Self::HandOver => Ok(()),
        }
    }
}

/// Only `Replies`, `EpochChanges`, `Retired` and `Attested` are signed. The rest is one replica's word, and rests on TLS.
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
    /// The answer to the `QueryRequest` with this tag.
    QueryChunk(u64, Result<QueryChunk, QueryError>),
    EpochChanges(EpochChanges),
    /// The newest that the replica's program knows.
    Versions(Versions),
    Report(ReplicaReport),
    /// The cluster time, by which requests expire. It comes before any `Leader`.
    Time(Timestamp),
    Retired(Retirement),
    Attested(Option<Signature>),
    /// The connection's key has just lost its last right, or has been granted one again.
    Admitted(bool),
}

impl ToClient {
    /// The first that has it.
    pub fn wire_version(&self) -> WireVersion {
        match self {
            Self::Report(_) | Self::Time(_) | Self::Retired(_) | Self::Attested(_) | Self::Admitted(_) => 2,
            Self::Refused(_, Refusal::AllowanceSpent | Refusal::DiskFull) => 2,
            _ => 1,
        }
    }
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
    #[error("this key has used up its allowance")]
    AllowanceSpent,
    #[error("the replicas' disks are nearly full, so the cluster stores no new data")]
    DiskFull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Leadership {
    pub view: View,
    pub leader: ReplicaId,
    /// False while the view is still being set up.
    pub active: bool,
}
