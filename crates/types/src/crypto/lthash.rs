//! A digest of a set of entries that is updated one entry at a time, in any order.
//!
//! This is LtHash: each entry expands to 1,024 numbers of 16 bits, and the set is their sum.
//! The numbers are AES-256 in counter mode under the entry's digest, as FrodoKEM expands its public matrix.
//! blake3's own long output takes several times as long on a CPU without AVX-512.

use aws_lc_rs::cipher::{AES_256, EncryptingKey, EncryptionContext, UnboundCipherKey};
use borsh::{BorshDeserialize, BorshSerialize};

use super::{Digest, Domain};

const LANES: usize = 1024;

#[derive(Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct StateSum {
    lanes: Box<[u16; LANES]>,
    entries: u64,
    bytes: u64,
}

impl Default for StateSum {
    fn default() -> Self {
        Self { lanes: Box::new([0; LANES]), entries: 0, bytes: 0 }
    }
}

/// All that the sum needs to know of an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct EntryHash {
    pub digest: Digest,
    pub bytes: u64,
}

impl EntryHash {
    pub fn of(key: &[u8], value: &[u8]) -> Self {
        Self { digest: Digest::of_short(Domain::StateEntry, &(key, value)), bytes: (key.len() + value.len()) as u64 }
    }
}

impl StateSum {
    pub fn add(&mut self, entry: EntryHash) {
        self.combine(entry.digest, u16::wrapping_add);
        self.entries = self.entries.wrapping_add(1);
        self.bytes = self.bytes.wrapping_add(entry.bytes);
    }

    /// `None` stands for no entry.
    pub fn replace(&mut self, old: Option<EntryHash>, new: Option<EntryHash>) {
        if old != new {
            old.into_iter().for_each(|old| self.remove(old));
            new.into_iter().for_each(|new| self.add(new));
        }
    }

    /// Takes in the additions and removals that another has had.
    pub fn merge(&mut self, other: &Self) {
        self.lanes.iter_mut().zip(*other.lanes).for_each(|(lane, its)| *lane = lane.wrapping_add(its));
        (self.entries, self.bytes) = (self.entries.wrapping_add(other.entries), self.bytes.wrapping_add(other.bytes));
    }

    /// Wraps if the entry was never added. In a whole sum only a damaged store does that, and the next checkpoint reveals it.
    pub fn remove(&mut self, entry: EntryHash) {
        self.combine(entry.digest, u16::wrapping_sub);
        self.entries = self.entries.wrapping_sub(1);
        self.bytes = self.bytes.wrapping_sub(entry.bytes);
    }

    fn combine(&mut self, seed: Digest, operator: impl Fn(u16, u16) -> u16) {
        let mut expanded = [0; 2 * LANES];
        UnboundCipherKey::new(&AES_256, &seed.0)
            .and_then(EncryptingKey::ctr)
            .and_then(|cipher| cipher.less_safe_encrypt(&mut expanded, EncryptionContext::Iv128([0; 16].into())))
            .expect("the key and the counter have the right sizes");
        for (lane, pair) in self.lanes.iter_mut().zip(expanded.as_chunks().0) {
            *lane = operator(*lane, u16::from_le_bytes(*pair));
        }
    }

    pub fn digest(&self) -> Digest {
        Digest::of(Domain::State, self)
    }

    pub fn entries(&self) -> u64 {
        self.entries
    }

    /// The total length of all keys and values.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}
