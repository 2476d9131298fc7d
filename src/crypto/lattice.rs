//! A digest of a set of entries that is updated one entry at a time, in any order.
//!
//! This is LtHash: each entry expands to 1,024 numbers of 16 bits, and the set is their sum.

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

impl StateSum {
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        self.combine(key, value, u16::wrapping_add);
        self.entries = self.entries.wrapping_add(1);
        self.bytes = self.bytes.wrapping_add((key.len() + value.len()) as u64);
    }

    /// Wraps if the entry was never added. Only a damaged store does that, and the next checkpoint reveals it.
    pub fn remove(&mut self, key: &[u8], value: &[u8]) {
        self.combine(key, value, u16::wrapping_sub);
        self.entries = self.entries.wrapping_sub(1);
        self.bytes = self.bytes.wrapping_sub((key.len() + value.len()) as u64);
    }

    fn combine(&mut self, key: &[u8], value: &[u8], operator: impl Fn(u16, u16) -> u16) {
        let mut hasher = Domain::StateEntry.hasher();
        hasher.update(&(key.len() as u64).to_le_bytes()).update(key).update(value);
        let mut expanded = [0; 2 * LANES];
        hasher.finalize_xof().fill(&mut expanded);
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
