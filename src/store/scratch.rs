//! A state that lasts only as long as one replay of the chain. It may be larger than memory.

use std::path::Path;

use quorate_app::Visitor;
use quorate_replica::execution::{Change, StateReader, StoreError};
use quorate_types::limits::MIB;
use rocksdb::{Cache, WriteBatch};

use super::families::{Db, family_options};
use super::max_open_files;
use super::store_error;
use super::stored_state::scan;

const CACHE_BYTES: usize = 128 * MIB;

pub struct Scratch(Db);

impl Scratch {
    /// In an empty folder.
    pub fn create(folder: &Path) -> Result<Self, StoreError> {
        let mut options = family_options(&Cache::new_lru_cache(CACHE_BYTES));
        options.create_if_missing(true);
        options.set_max_open_files(max_open_files());
        Ok(Self(Db::open(&options, folder).map_err(store_error)?))
    }

    pub fn apply(&self, changes: &[Change]) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        for (key, value) in changes {
            match value {
                Some(value) => batch.put(key, value),
                None => batch.delete(key),
            }
        }
        self.0.write_without_wal(batch).map_err(store_error)
    }
}

impl StateReader for Scratch {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(key).map_err(store_error)
    }

    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        scan(self.0.raw_iterator(), from, visit)
    }
}
