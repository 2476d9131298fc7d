//! blake3 digests, kept apart by what they are digests of.

use std::cmp::Ordering;
use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Digest(pub [u8; 32]);

/// That of its bytes. Words compare in line, where bytes would call `memcmp` at each step through a tree.
impl Ord for Digest {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let halves = |Self(bytes): &Self| {
            let halves = bytes.as_chunks().0;
            (u128::from_be_bytes(halves[0]), u128::from_be_bytes(halves[1]))
        };
        halves(self).cmp(&halves(other))
    }
}

impl PartialOrd for Digest {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The first byte hashed, so that a digest or signature of one thing never passes for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Domain {
    MerkleLeaf = 0,
    MerkleNode = 1,
    MerkleEmpty = 2,
    Genesis = 3,
    Request = 4,
    Batch = 5,
    Result = 6,
    StateEntry = 7,
    State = 8,
    Block = 9,
    Idempotency = 10,
    Operations = 11,
    Transfer = 12,
    RefusedTransfer = 13,
    Charter = 14,
    Proposal = 15,
    Header = 16,
    Checkpoint = 17,
    Stamp = 18,
    Nonce = 19,
    Extension = 20,
    Consent = 21,
    Approval = 22,
    ModuleParty = 23,
    Shard = 24,
    PrePrepare = 32,
    Prepare = 33,
    Commit = 34,
    Complaint = 35,
    ViewChange = 36,
    NewView = 37,
}

/// So that no other protocol's digests coincide with ours.
const KEY: &[u8; 32] = b"quorate digests, format 1       ";

impl Domain {
    #[inline(always)] // A hasher takes 2 KiB, which a call would copy.
    fn hasher(self) -> blake3::Hasher {
        let mut hasher = blake3::Hasher::new_keyed(KEY);
        hasher.update(&[self as u8]);
        hasher
    }
}

impl Digest {
    pub fn of(domain: Domain, value: &(impl BorshSerialize + ?Sized)) -> Self {
        let mut hasher = domain.hasher();
        value.serialize(&mut hasher).expect("a hasher takes any bytes");
        Self(hasher.finalize().into())
    }

    /// For what people compare with `sha256sum`. It has no domain, so nobody signs it alone.
    pub fn sha256(bytes: &[u8]) -> Self {
        Self(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes).as_ref().try_into().expect("it is 32 bytes"))
    }

    /// The same digest as [`Self::of`], and sooner for a value that is usually short, since a hasher is slow to take small pieces.
    pub fn of_short(domain: Domain, value: &impl BorshSerialize) -> Self {
        let mut buffer = [0; 512];
        let mut free = &mut buffer[..];
        match (domain as u8, value).serialize(&mut free).map(|()| free.len()) {
            Ok(free) => Self(blake3::keyed_hash(KEY, &buffer[..buffer.len() - free]).into()),
            Err(_) => Self::of(domain, value),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:.8}")
    }
}
