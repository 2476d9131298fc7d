//! What executing a batch produces. Nothing here can differ between honest replicas.

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Rejection, RequestId};
use crate::crypto::{Digest, Domain, Statement, merkle};
use crate::limits::MAX_REQUEST_OPERATIONS;
use crate::membership::Origin;
use crate::{Epoch, Height, Timestamp, codec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Header {
    pub epoch: Epoch,
    pub height: Height,
    /// The date. It is less than the previous block's only when wrong clocks have been put right.
    pub time: Timestamp,
    pub batch: Digest,
    /// The number of requests, which is the number of leaves under `results`.
    pub requests: u32,
    /// The Merkle root over each request's id and outcome.
    pub results: Digest,
    /// The Merkle root over the digests of all earlier headers.
    pub history: Digest,
    /// If this block ends its epoch, the digest of the next one's charter.
    pub next: Option<Digest>,
    /// For a later version to commit to more, in a header that this one's clients still check. Version 1 has none.
    pub extra: Option<Digest>,
}

impl Statement for Header {
    const KIND: Domain = Domain::Header;
}

impl Header {
    /// Block 0 names the cluster where other blocks name their batch.
    pub fn genesis(cluster: Digest) -> Self {
        let empty = merkle::Frontier::default().root();
        Self {
            epoch: Epoch::FIRST,
            height: Height::ZERO,
            time: Timestamp::ZERO,
            batch: cluster,
            requests: 0,
            results: empty,
            history: empty,
            next: None,
            extra: None,
        }
    }

    pub fn digest(&self) -> Digest {
        Digest::of(Domain::Block, self)
    }

    /// In the history of each later header.
    pub fn leaf(&self) -> Digest {
        merkle::leaf(&self.digest())
    }
}

/// The whole replicated state after one block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Checkpoint {
    pub height: Height,
    pub header: Digest,
    pub state: Digest,
    /// The state's size, which bounds what a lying snapshot source can make a replica download.
    pub entries: u64,
    pub bytes: u64,
}

impl Statement for Checkpoint {
    const KIND: Domain = Domain::Checkpoint;
}

impl Checkpoint {
    /// As the start of a cluster that carries on for this one.
    pub fn as_origin(&self, cluster: Digest) -> Origin {
        Origin { cluster, height: self.height, checkpoint: Digest::of(Domain::Checkpoint, self) }
    }
}

/// What one block did with one request.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Outcome {
    /// It ran at `height`: in this block, or in an earlier one if this is a repeat.
    Ran {
        height: Height,
        #[borsh(deserialize_with = "codec::at_most::<MAX_REQUEST_OPERATIONS, _, _>")]
        results: Vec<OpResult>,
    },
    /// It has not run, and never will.
    Expired,
    /// It expired so long ago that nobody remembers whether it ran.
    TooOld,
    /// Its expiry is too far ahead. It may run if it is sent again later.
    TooEarly,
}

impl Outcome {
    pub fn leaf(&self, id: RequestId) -> Digest {
        merkle::leaf(&codec::encode(&(id, self)))
    }

    /// Whether ordering the request again is pointless.
    pub fn is_final(&self) -> bool {
        *self != Self::TooEarly
    }

    /// Empty unless it ran.
    pub fn results(&self) -> &[OpResult] {
        if let Self::Ran { results, .. } = self { results } else { &[] }
    }
}

/// The result of one operation.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub enum OpResult {
    /// It ran, and returned nothing.
    Done,
    /// It ran, and returned these bytes.
    Value(Vec<u8>),
    /// It was refused. It changed nothing.
    Rejected(Rejection),
    /// It did not run: its block or its key's allowance had no room for it, or for an earlier operation of its request.
    NoRoom,
    /// It ran, but its result was too large to remember. This is that result's digest.
    Forgotten([u8; 32]),
}

impl OpResult {
    /// A request that had no room to start, in its block or on the disks, or that waits for its party's other keys, is
    /// sent again. So it leaves its idempotency key free.
    #[doc(hidden)]
    pub fn took_the_key(results: &[Self]) -> bool {
        let is_put_off = |result: &Self| matches!(result, Self::Rejected(why) if why.is_passing());
        results.first().is_none_or(|first| *first != Self::NoRoom && !results.iter().all(is_put_off))
    }

    #[doc(hidden)]
    pub fn size(&self) -> usize {
        match self {
            Self::Value(bytes) => bytes.len(),
            Self::Rejected(why) => why.code().len() + why.reason().len(),
            Self::Done | Self::NoRoom | Self::Forgotten(_) => 0,
        }
    }
}

/// What became of a request.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub enum Fate {
    /// It ran once.
    Ran {
        /// Of its block.
        height: Height,
        /// In the order of its operations.
        results: Vec<OpResult>,
    },
    /// It has not run, and has not expired.
    MayStillRun,
    /// It expired without running.
    NeverRuns,
    /// It expired so long ago that nobody remembers whether it ran.
    TooOld,
    /// It has not run in this cluster, which was recovered from a backup. If it was sent to the old cluster, it may have
    /// run there after that backup.
    Unknown {
        /// Whether it has expired. If not, and it was sent to this cluster, it may still run.
        expired: bool,
    },
}
