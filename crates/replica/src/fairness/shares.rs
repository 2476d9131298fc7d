//! Divides a limited table between client keys, so that none can fill it.

use std::collections::BTreeMap;

use quorate_types::crypto::PublicKey;

/// A key may take no more than it leaves free. So one key gets half, and k greedy keys leave 1/(k+1).
pub struct Shares {
    limit: usize,
    used: usize,
    held: BTreeMap<PublicKey, usize>,
}

impl Shares {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0, held: BTreeMap::new() }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn holds_some(&self, key: &PublicKey) -> bool {
        self.held.contains_key(key)
    }

    pub fn has_room(&self, key: &PublicKey, amount: usize) -> bool {
        self.held.get(key).unwrap_or(&0) + amount <= self.limit - self.used
    }

    /// Only if it has room.
    pub fn take(&mut self, key: &PublicKey, amount: usize) {
        self.used += amount;
        *self.held.entry(*key).or_default() += amount;
    }

    pub fn give_back(&mut self, key: &PublicKey, amount: usize) {
        self.used -= amount;
        let held = self.held.get_mut(key).expect("it gives back only what it took");
        *held -= amount;
        if *held == 0 {
            self.held.remove(key);
        }
    }
}
