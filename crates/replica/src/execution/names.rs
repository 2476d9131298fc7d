//! Clients' names. Those of members and admins are in the charter, so that a cluster file has them.

use quorate_app::State;
use quorate_types::crypto::PublicKey;
use quorate_types::limits::MAX_CHANGED_KEYS;
use quorate_types::message::Rejection;
use quorate_types::{Names, codec};

use super::BlockContext;
use super::access::table_key;

/// Within the system's keys. The entry with no key counts the others.
const TABLE: u8 = 10;

impl BlockContext<'_> {
    /// Returns how many clients would then have a name.
    pub(super) fn require_room_for(&mut self, names: &Names) -> Result<u64, Rejection> {
        if names.is_empty() {
            return Ok(0);
        }
        let new = names.len() - self.names(names.keys().copied().collect()).len();
        let count = self.state.load::<u64>(&table_key(TABLE, &[])).unwrap_or(0) + new as u64;
        let fits = count <= MAX_CHANGED_KEYS as u64;
        fits.then_some(count)
            .ok_or_else(|| Rejection::invalid(format_args!("at most {MAX_CHANGED_KEYS} clients have names")))
    }

    pub(super) fn set_names(&mut self, names: &Names) -> Result<(), Rejection> {
        let count = self.require_room_for(names)?;
        for (key, name) in names {
            self.state.set(&table_key(TABLE, &key.0), Some(codec::encode(name)));
            self.state.set(&table_key(TABLE, &[]), Some(codec::encode(&count)));
        }
        Ok(())
    }

    pub(super) fn names(&mut self, keys: Vec<PublicKey>) -> Names {
        keys.into_iter().filter_map(|key| Some((key, self.state.load(&table_key(TABLE, &key.0))?))).collect()
    }
}
