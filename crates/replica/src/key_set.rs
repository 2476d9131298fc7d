//! What a batch may write, as far as that is known before it runs. A read of other keys need not wait for it.
//!
//! Only `kv` says that of its operations. Nothing else writes its keys, and only a system operation changes who may read them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use quorate_app::kv::{self, Footprint};
use quorate_types::message::{Batch, Request};

/// The hashes of keys, in order, or `None` for anything at all. A collision only makes a read wait.
pub struct KeySet(Option<Vec<u64>>);

fn hash(key: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key)
}

impl KeySet {
    pub fn written_by(batch: &Batch) -> Self {
        let mut hashes = Vec::new();
        for (app, operation) in batch.requests().iter().flat_map(|request| request.operations().iter()) {
            match app {
                quorate_app::SYSTEM => return Self(None),
                kv::ID if let Some(Footprint::Writes(key)) = Footprint::of(operation) => hashes.push(hash(key)),
                _ => {}
            }
        }
        hashes.sort_unstable();
        Self(Some(hashes))
    }

    pub fn read_by(request: &Request) -> Self {
        let read = |(app, operation)| match Footprint::of(operation) {
            Some(Footprint::Reads(key)) if app == kv::ID => Some(hash(key)),
            _ => None,
        };
        Self(request.operations().iter().map(read).collect())
    }

    /// `written` is called only if it can make a difference.
    pub fn may_be_in<'a>(&self, written: impl FnOnce() -> &'a Self) -> bool {
        let Some(read) = &self.0 else { return true };
        written().0.as_ref().is_none_or(|written| read.iter().any(|hash| written.binary_search(hash).is_ok()))
    }
}
