//! A replica's data folder: one RocksDB for its votes and another for its state. Only this module
//! names rocksdb.
//!
//! They are apart so that compacting the state never stalls a vote, and so that a damaged state can be
//! fetched again. A vote store that may have lost anything is never opened.

mod bodies;
mod entries;
mod folder;
mod hot;
mod scratch;
mod state;
mod votes;

use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
pub use folder::{Folder, NewFolder, free_bytes, inspect};
use rocksdb::{DB, LogLevel, Options, WriteOptions};
pub use scratch::Scratch;
pub use state::StateStore;
pub use votes::VoteStore;

use crate::crypto::ClusterTag;
use crate::execution::StoreError;
use crate::types::limits::MIB;
use crate::types::{ReplicaId, codec};

const OWNER_KEY: &[u8] = b"\0owner";
const CORRECT_PATHS: &str = "Correct the paths in node.toml, or undo the edit to the cluster file";

/// Whose data a store holds.
#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Owner {
    pub cluster: ClusterTag,
    pub id: ReplicaId,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", .path.display())]
pub struct OpenError {
    path: PathBuf,
    cause: String,
}

impl OpenError {
    fn at(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string() }
    }
}

impl From<rocksdb::Error> for StoreError {
    fn from(error: rocksdb::Error) -> Self {
        Self(error.into_string())
    }
}

fn decode<T: BorshDeserialize>(bytes: impl AsRef<[u8]>) -> Result<T, StoreError> {
    codec::decode(bytes.as_ref()).map_err(|error| StoreError(format!("a stored value is damaged: {error}")))
}

fn common_options() -> Options {
    let mut options = Options::default();
    options.set_track_and_verify_wals_in_manifest(true);
    options.set_log_level(LogLevel::Warn);
    options.set_max_log_file_size(MIB);
    options.set_keep_log_file_num(4);
    options.set_max_manifest_file_size(8 * MIB);
    options
}

fn synced() -> WriteOptions {
    let mut options = WriteOptions::default();
    options.set_sync(true);
    options
}

fn claim(db: &DB, owner: Owner) -> Result<(), StoreError> {
    Ok(db.put_opt(OWNER_KEY, codec::encode(&owner), &synced())?)
}

/// False if nobody has claimed the store. An error if anyone else has.
fn is_claimed(db: &DB, owner: Owner) -> Result<bool, StoreError> {
    let Some(found) = db.get(OWNER_KEY)? else { return Ok(false) };
    match decode::<Owner>(found)? {
        found if found.cluster.mode != owner.cluster.mode => Err(StoreError(format!(
            "it belongs to a cluster that was founded in {} mode, but the cluster file says mode = \"{}\". {CORRECT_PATHS}",
            found.cluster.mode, owner.cluster.mode
        ))),
        found if found.cluster != owner.cluster => Err(StoreError(format!(
            "it belongs to cluster {:.16}, but the cluster file describes {:.16}. {CORRECT_PATHS}",
            found.cluster.id, owner.cluster.id
        ))),
        found if found.id != owner.id => {
            Err(StoreError(format!("it belongs to another replica, number {}. {CORRECT_PATHS}", found.id)))
        }
        _ => Ok(true),
    }
}
