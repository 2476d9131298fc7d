//! Has a party's keys use one share of a table between them.

use std::collections::BTreeMap;

use quorate_types::crypto::PublicKey;

use crate::execution::AccessControl;

/// What it says of a key does not change while the table holds anything under that answer.
#[derive(Default)]
pub struct ShareHolders(BTreeMap<PublicKey, PublicKey>);

impl ShareHolders {
    pub fn of(&self, key: &PublicKey) -> PublicKey {
        self.0.get(key).copied().unwrap_or(*key)
    }

    /// Before the table takes something of the key's. `holds_some` tells whether it has any under the key itself.
    pub fn note(&mut self, key: &PublicKey, access: &AccessControl, holds_some: impl FnOnce() -> bool) {
        let holder = access.share_of(key);
        if holder != *key && !self.0.contains_key(key) && !holds_some() {
            self.0.insert(*key, holder);
        }
    }
}
