//! A client's signed request: some operations that run in order, at most once, before an expiry.

use std::fmt;
use std::io::{self, Read, Write};
use std::str::FromStr;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::crypto::{Claim, Claims, Digest, Domain, Invalid, PublicKey, SecretKey, Signature, Verifiable};
use crate::limits::{MAX_OPERATION_BYTES, MAX_REQUEST_BYTES, MAX_REQUEST_OPERATIONS};
use crate::{AppId, Height, Timestamp, codec};

/// Names one request for good. Its text form is 80 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct RequestId {
    #[doc(hidden)]
    pub expiry: Timestamp,
    #[doc(hidden)]
    pub digest: Digest,
}

impl RequestId {
    /// The expiry comes first and big-endian, so stored ids sort by it.
    #[doc(hidden)]
    pub fn to_bytes(self) -> [u8; 40] {
        let mut bytes = [0; 40];
        bytes[..8].copy_from_slice(&self.expiry.to_be_bytes());
        bytes[8..].copy_from_slice(&self.digest.0);
        bytes
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.to_bytes()))
    }
}

impl fmt::Debug for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "request {:?}", self.digest)
    }
}

/// Text that is not a request's id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("a request id is 80 hexadecimal digits")]
#[non_exhaustive]
pub struct RequestIdError;

impl FromStr for RequestId {
    type Err = RequestIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let bytes = hex::decode(text.trim()).ok()?;
            let (expiry, digest) = bytes.split_first_chunk()?;
            Some(Self { expiry: Timestamp::from_be_bytes(*expiry), digest: Digest(digest.try_into().ok()?) })
        };
        parse().ok_or(RequestIdError)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    #[error("an operation of {0} bytes exceeds the limit of {MAX_OPERATION_BYTES}")]
    Operation(usize),
    #[error("a request holds at most {MAX_REQUEST_OPERATIONS} operations and {MAX_REQUEST_BYTES} bytes")]
    Request,
}

/// A request's operations in one buffer, each as its application, its length and its bytes.
#[derive(Clone, Default)]
pub struct Operations {
    bytes: Vec<u8>,
    count: usize,
    /// A bit for each application's id, modulo 64. It saves a walk through memory that has long left the cache.
    applications: u64,
}

fn bit_of(app: AppId) -> u64 {
    1 << (app % 64)
}

impl Operations {
    const FRAMING: usize = size_of::<AppId>() + size_of::<u32>();

    pub fn one(app: AppId, operation: &[u8]) -> Result<Self, TooLarge> {
        let mut operations = Self::default();
        operations.push(app, operation)?;
        Ok(operations)
    }

    pub fn push(&mut self, app: AppId, operation: &[u8]) -> Result<(), TooLarge> {
        if operation.len() > MAX_OPERATION_BYTES {
            return Err(TooLarge::Operation(operation.len()));
        }
        if self.count == MAX_REQUEST_OPERATIONS
            || self.bytes.len() + Self::FRAMING + operation.len() > MAX_REQUEST_BYTES
        {
            return Err(TooLarge::Request);
        }
        codec::append(&mut self.bytes, &(app, operation));
        self.count += 1;
        self.applications |= bit_of(app);
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// One application's, each with its place among all.
    pub fn of(&self, app: AppId) -> impl Iterator<Item = (usize, &[u8])> {
        let searched = if self.applications & bit_of(app) == 0 { 0 } else { self.count };
        self.iter().take(searched).enumerate().filter(move |(_, it)| it.0 == app).map(|(place, it)| (place, it.1))
    }

    /// Stops at the first operation that is cut short.
    pub fn iter(&self) -> impl Iterator<Item = (AppId, &[u8])> {
        let mut rest = self.bytes.as_slice();
        std::iter::from_fn(move || {
            let (app, after_app) = rest.split_first_chunk()?;
            let (length, after_length) = after_app.split_first_chunk()?;
            let operation;
            (operation, rest) = after_length.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            Some((AppId::from_le_bytes(*app), operation))
        })
    }
}

impl BorshSerialize for Operations {
    fn serialize<W: Write>(&self, writer: &mut W) -> io::Result<()> {
        self.bytes.serialize(writer)
    }
}

impl BorshDeserialize for Operations {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        let size = u32::deserialize_reader(reader)? as usize;
        if size > MAX_REQUEST_BYTES {
            return Err(codec::refuse(TooLarge::Request.to_string()));
        }
        // borsh would first fill it with zeros.
        let mut operations = Self { bytes: Vec::with_capacity(size), ..Self::default() };
        reader.take(size as u64).read_to_end(&mut operations.bytes)?;
        let (mut count, mut covered, mut applications) = (0, 0, 0);
        for (app, operation) in operations.iter() {
            if operation.len() > MAX_OPERATION_BYTES {
                return Err(codec::refuse(TooLarge::Operation(operation.len()).to_string()));
            }
            count += 1;
            covered += Self::FRAMING + operation.len();
            applications |= bit_of(app);
        }
        if covered != size {
            return Err(codec::refuse("an operation is cut short"));
        }
        if count > MAX_REQUEST_OPERATIONS {
            return Err(codec::refuse(TooLarge::Request.to_string()));
        }
        (operations.count, operations.applications) = (count, applications);
        Ok(operations)
    }
}

/// What the client signs.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Content {
    pub cluster: Digest,
    pub client: PublicKey,
    pub nonce: [u8; 16],
    /// The nonce is an idempotency key: of this client's requests with that nonce, only the first runs.
    pub idempotent: bool,
    pub expiry: Timestamp,
    pub operations: Operations,
}

impl Content {
    /// It is made under a secret, so that a reader of blocks cannot guess the idempotency key.
    pub fn nonce_for(key: &SecretKey, idempotency_key: &[u8]) -> [u8; 16] {
        let hash = blake3::keyed_hash(&key.derive("idempotency keys"), idempotency_key);
        *hash.as_bytes().first_chunk().expect("it has 32 bytes")
    }

    pub fn sign(self, key: &SecretKey) -> Request {
        Request::assemble(self, |digest| key.sign(digest))
    }

    /// Only a key in a token can fail.
    pub fn try_sign(self, key: &SecretKey) -> Result<Request, String> {
        let mut failure = None;
        let request = Request::assemble(self, |digest| {
            key.try_sign(&digest.0).map_err(|cause| failure = Some(cause)).unwrap_or(Signature([0; 64]))
        });
        failure.map_or(Ok(request), Err)
    }
}

struct Inner {
    content: Content,
    signature: Signature,
    id: RequestId,
}

/// Cheap to clone. Its id is computed from its content, never taken from the wire.
#[derive(Clone)]
pub struct Request(Arc<Inner>);

impl Request {
    /// The encoded size of a request with no operations.
    const OVERHEAD: usize = 32 + 32 + 16 + 1 + 8 + 4 + 64;

    pub fn sign(cluster: Digest, key: &SecretKey, nonce: [u8; 16], expiry: Timestamp, operations: Operations) -> Self {
        Content { cluster, client: key.public(), nonce, idempotent: false, expiry, operations }.sign(key)
    }

    pub fn signed(content: Content, signature: Signature) -> Self {
        Self::assemble(content, |_| signature)
    }

    fn assemble(content: Content, signature: impl FnOnce(&Digest) -> Signature) -> Self {
        let id = RequestId { expiry: content.expiry, digest: Digest::of(Domain::Request, &content) };
        Self(Arc::new(Inner { content, signature: signature(&id.digest), id }))
    }

    pub fn id(&self) -> RequestId {
        self.0.id
    }

    pub fn content(&self) -> &Content {
        &self.0.content
    }

    pub fn cluster(&self) -> Digest {
        self.0.content.cluster
    }

    /// If it has an idempotency key: that key, which is its client's alone, and the digest of its operations.
    pub fn idempotency(&self) -> Option<(Digest, Digest)> {
        let Content { client, nonce, idempotent, operations, .. } = self.content();
        idempotent
            .then(|| (Digest::of(Domain::Idempotency, &(client, nonce)), Digest::of(Domain::Operations, operations)))
    }

    pub fn client(&self) -> &PublicKey {
        &self.0.content.client
    }

    pub fn signature(&self) -> Signature {
        self.0.signature
    }

    pub fn operations(&self) -> &Operations {
        &self.0.content.operations
    }

    /// Its encoded length.
    pub fn size(&self) -> usize {
        Self::OVERHEAD + self.operations().size()
    }
}

impl Verifiable for Request {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        self.claims_in_block(Height::MAX, claims)
    }
}

impl Request {
    /// The blocks that a recovered cluster took over hold requests for the clusters before it.
    pub fn claims_in_block(&self, height: Height, claims: &mut Claims) -> Result<(), Invalid> {
        if self.cluster() != claims.members().cluster() && !claims.members().inherited(height) {
            return Err(Invalid::OtherCluster);
        }
        claims.push(Claim { key: *self.client(), digest: self.id().digest, signature: self.signature() });
        Ok(())
    }
}

impl BorshSerialize for Request {
    fn serialize<W: Write>(&self, writer: &mut W) -> io::Result<()> {
        (&self.0.content, self.0.signature).serialize(writer)
    }
}

impl BorshDeserialize for Request {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        let (content, signature) = <(Content, Signature)>::deserialize_reader(reader)?;
        Ok(Self::signed(content, signature))
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id().fmt(f)
    }
}
