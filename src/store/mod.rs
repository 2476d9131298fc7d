//! A replica's data folder: one RocksDB for its votes and another for its state. Only this module
//! names rocksdb.
//!
//! They are apart so that compacting the state never stalls a vote, and so that a damaged state can be
//! fetched again. A vote store that may have lost anything is never opened.

mod blocks;
mod bodies;
mod copy_detection;
mod entries;
mod families;
mod flush;
mod folder;
mod hash_index;
mod key_filter;
mod new_folder;
mod pace;
mod read_cache;
mod scratch;
mod state;
mod stored_state;
mod view;
mod votes;
mod write_buffer;

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
use families::Db;
pub use folder::{DataDir, free_bytes, inspect, require_access, store_bytes};
pub use new_folder::NewDataDir;
pub use pace::CheckpointPace;
use quorate_client::clock::unix_time;
use quorate_replica::execution::StoreError;
use quorate_types::limits::MIB;
use quorate_types::membership::ClusterTag;
use quorate_types::{ReplicaId, codec};
use rocksdb::{ErrorKind, LogLevel, Options, WriteOptions};
use rustix::process::{Resource, getrlimit};
pub use scratch::Scratch;
pub use state::{Pruned, StateDisk, StateStore};
pub use view::StateView;
pub use votes::VoteStore;

const OWNER_KEY: &[u8] = b"\0owner";
const MAX_OPEN_FILES: u64 = 1024;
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
    kind: Fault,
}

#[derive(Debug, PartialEq)]
enum Fault {
    Damaged,
    /// The data may be sound, and out of reach for now.
    Unavailable,
    Other,
}

impl OpenError {
    fn at(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string(), kind: Fault::Other }
    }

    fn unavailable(path: &Path, cause: impl ToString) -> Self {
        Self { kind: Fault::Unavailable, ..Self::at(path, cause) }
    }

    fn of(path: &Path, error: StoreError) -> Self {
        let kind = if matches!(error, StoreError::Damaged(_)) { Fault::Damaged } else { Fault::Other };
        Self { kind, ..Self::at(path, error) }
    }

    fn damaged(path: &Path, cause: impl Display) -> Self {
        Self::of(path, StoreError::Damaged(format!("it is damaged: {cause}")))
    }

    fn opening(path: &Path, error: rocksdb::Error) -> Self {
        match unreadable(error) {
            StoreError::Damaged(cause) => Self::damaged(path, cause),
            other => Self::unavailable(path, other),
        }
    }

    /// Whether the store's own bytes are at fault, and not its place, its owner or this host.
    pub fn is_damage(&self) -> bool {
        self.kind == Fault::Damaged
    }

    pub fn may_pass(&self) -> bool {
        self.kind == Fault::Unavailable
    }
}

fn store_error(error: rocksdb::Error) -> StoreError {
    match error.kind() {
        ErrorKind::Corruption => StoreError::Damaged(error.into_string()),
        _ => StoreError::Failed(error.into_string()),
    }
}

/// A bad sector and a lost file are damage too. RocksDB tells them from a lack of descriptors, and from a write that
/// failed as it opened a sound store, only in words.
fn unreadable(error: rocksdb::Error) -> StoreError {
    const WRITES: [&str; 3] = ["While fdatasync", "While fsync", "While appending"];
    match store_error(error) {
        StoreError::Failed(cause) if WRITES.iter().any(|sign| cause.contains(sign)) => StoreError::Failed(cause),
        StoreError::Failed(cause) if ["Input/output error", "No such file"].iter().any(|sign| cause.contains(sign)) => {
            StoreError::Damaged(cause)
        }
        other => other,
    }
}

fn failure(path: &Path, cause: impl Display) -> StoreError {
    StoreError::Failed(format!("{}: {cause}", path.display()))
}

/// Nothing is deleted. Returns the store's new name.
fn set_aside(store: &Path, rename: impl FnOnce(&Path, &Path) -> io::Result<()>) -> Result<PathBuf, OpenError> {
    let aside = store.with_added_extension(format!("damaged-{}", unix_time()));
    let moved = rename(store, &aside).and_then(|()| File::open(store.parent().unwrap_or(store))?.sync_all());
    moved
        .map(|()| aside)
        .map_err(|error| OpenError::at(store, format!("it is damaged, and cannot be replaced: {error}")))
}

fn decode<T: BorshDeserialize>(bytes: impl AsRef<[u8]>) -> Result<T, StoreError> {
    codec::decode(bytes.as_ref()).map_err(|error| StoreError::Damaged(format!("a stored value is damaged: {error}")))
}

/// For a store's tables. The rest is left for logs, batch files, sockets and the vote store.
fn max_open_files() -> i32 {
    getrlimit(Resource::Nofile).current.map_or(MAX_OPEN_FILES, |limit| (limit / 4).min(MAX_OPEN_FILES)) as i32
}

fn common_options(open_files: i32) -> Options {
    let mut options = Options::default();
    options.set_max_open_files(open_files);
    // Or a compaction's whole table would be written at once, and the next vote would wait behind it.
    options.set_bytes_per_sync(MIB as u64);
    // Each shard may keep one file beyond its share.
    options.set_table_cache_num_shard_bits(2);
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

fn claim(db: &Db, owner: Owner) -> Result<(), StoreError> {
    db.put_opt(OWNER_KEY, codec::encode(&owner), &synced()).map_err(store_error)
}

/// False if nobody has claimed the store. An error if anyone else has.
fn is_claimed(db: &Db, owner: Owner) -> Result<bool, StoreError> {
    let Some(found) = db.get(OWNER_KEY).map_err(unreadable)? else { return Ok(false) };
    match decode::<Owner>(found)? {
        found if found.cluster.mode != owner.cluster.mode => Err(StoreError::Failed(format!(
            "it belongs to a cluster that was founded in {} mode, but the cluster file says mode = \"{}\". {CORRECT_PATHS}",
            found.cluster.mode, owner.cluster.mode
        ))),
        found if found.cluster != owner.cluster => Err(StoreError::Failed(format!(
            "it belongs to cluster {:.16}, but the cluster file describes {:.16}. {CORRECT_PATHS}",
            found.cluster.id, owner.cluster.id
        ))),
        found if found.id != owner.id => {
            Err(StoreError::Failed(format!("it belongs to another replica, number {}. {CORRECT_PATHS}", found.id)))
        }
        _ => Ok(true),
    }
}
