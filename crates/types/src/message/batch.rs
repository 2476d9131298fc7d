//! The unit that consensus orders. Its digest leaves out the view, so it survives a view change.

use std::fmt;
use std::io::{self, Read, Write};
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::Request;
use crate::crypto::{Claims, Digest, Domain, Invalid, Verifiable};
use crate::limits::{MAX_BATCH_BYTES, MAX_BATCH_OPERATIONS, MAX_BATCH_REQUESTS};
use crate::{ReplicaId, Timestamp, codec};

/// Collects requests up to the limits of one batch.
#[derive(Default)]
pub struct BatchBuilder {
    requests: Vec<Request>,
    bytes: usize,
    operations: usize,
}

impl BatchBuilder {
    /// False if the request does not fit. One always fits an empty batch.
    #[must_use]
    pub fn add(&mut self, request: &Request) -> bool {
        let bytes = self.bytes + request.size();
        let operations = self.operations + request.operations().count();
        if self.requests.len() == MAX_BATCH_REQUESTS || bytes > MAX_BATCH_BYTES || operations > MAX_BATCH_OPERATIONS {
            return false;
        }
        (self.bytes, self.operations) = (bytes, operations);
        self.requests.push(request.clone());
        true
    }

    pub fn build(self, proposer: ReplicaId, time: Timestamp) -> Batch {
        // Signatures are covered too: whoever fetches a batch by digest gets the very bytes that were checked.
        let sealed: Vec<_> = self.requests.iter().map(|request| (request.id(), request.signature())).collect();
        let digest = Digest::of(Domain::Batch, codec::encode(&(proposer, time, sealed)).as_slice());
        Batch(Arc::new(Inner { proposer, time, requests: self.requests, bytes: self.bytes, digest }))
    }
}

struct Inner {
    proposer: ReplicaId,
    time: Timestamp,
    requests: Vec<Request>,
    bytes: usize,
    digest: Digest,
}

/// Cheap to clone. Its digest is computed from its content, never taken from the wire.
#[derive(Clone)]
pub struct Batch(Arc<Inner>);

impl Batch {
    /// What a new view puts in a slot where nothing prepared. Everyone can make it, so it is never sent.
    pub fn null() -> Self {
        BatchBuilder::default().build(0, Timestamp::ZERO)
    }

    pub fn digest(&self) -> Digest {
        self.0.digest
    }

    pub fn proposer(&self) -> ReplicaId {
        self.0.proposer
    }

    pub fn time(&self) -> Timestamp {
        self.0.time
    }

    pub fn requests(&self) -> &[Request] {
        &self.0.requests
    }

    /// The encoded length of its requests.
    pub fn size(&self) -> usize {
        self.0.bytes
    }
}

impl Verifiable for Batch {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        self.requests().iter().try_for_each(|request| request.claims(claims))
    }
}

impl BorshSerialize for Batch {
    fn serialize<W: Write>(&self, writer: &mut W) -> io::Result<()> {
        (self.proposer(), self.time(), self.requests()).serialize(writer)
    }
}

impl BorshDeserialize for Batch {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        let (proposer, time, count) = <(ReplicaId, Timestamp, u32)>::deserialize_reader(reader)?;
        let mut builder = BatchBuilder::default();
        for _ in 0..count {
            if !builder.add(&Request::deserialize_reader(reader)?) {
                return Err(codec::refuse("a batch exceeds its limits"));
            }
        }
        Ok(builder.build(proposer, time))
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "batch {:?} of {}", self.digest(), self.requests().len())
    }
}
