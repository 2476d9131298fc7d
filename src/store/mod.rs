//! A replica's data folder: one RocksDB for its votes and another for its state. Only this module
//! names rocksdb.
//!
//! They are apart so that compacting the state never stalls a vote, and so that a damaged state can be
//! fetched again. A vote store that may have lost anything is never opened.

mod hot;
mod scratch;
mod state;
mod votes;

use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
use rocksdb::{DB, LogLevel, Options, WriteOptions};
pub use scratch::Scratch;
pub use state::StateStore;
pub use votes::VoteStore;

use crate::crypto::{ClusterTag, PublicKey};
use crate::execution::StoreError;
use crate::types::codec;
use crate::types::limits::MIB;

const FORMAT: u32 = 1;
const FORMAT_KEY: &[u8] = b"\0format";
const OWNER_KEY: &[u8] = b"\0owner";

/// Whose data a store holds.
#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Owner {
    pub cluster: ClusterTag,
    pub key: PublicKey,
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

/// Makes the data folder of a replica that has never voted.
pub fn create(folder: &Path, owner: Owner) -> Result<(), OpenError> {
    VoteStore::create(folder, owner)?;
    StateStore::open(folder, owner).map(drop)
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
    let mut batch = rocksdb::WriteBatch::default();
    batch.put(FORMAT_KEY, codec::encode(&FORMAT));
    batch.put(OWNER_KEY, codec::encode(&owner));
    Ok(db.write_opt(batch, &synced())?)
}

/// False if nobody has claimed the store. An error if anyone else has.
fn is_claimed(db: &DB, owner: Owner) -> Result<bool, StoreError> {
    let (Some(format), Some(found)) = (db.get(FORMAT_KEY)?, db.get(OWNER_KEY)?) else { return Ok(false) };
    let format: u32 = decode(format)?;
    if format != FORMAT {
        return Err(StoreError(format!("it is in format {format}, and this program reads format {FORMAT}")));
    }
    match decode::<Owner>(found)? {
        found if found.cluster.mode != owner.cluster.mode => Err(StoreError(format!(
            "it belongs to a cluster in {} mode, but the cluster file says mode = \"{}\"",
            found.cluster.mode, owner.cluster.mode
        ))),
        found if found.cluster != owner.cluster => Err(StoreError(format!(
            "it belongs to cluster {:.16}, but the cluster file describes {:.16}",
            found.cluster.id, owner.cluster.id
        ))),
        found if found.key != owner.key => {
            Err(StoreError(format!("it belongs to another replica, whose key is {}", found.key)))
        }
        _ => Ok(true),
    }
}
