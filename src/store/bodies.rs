//! Large batches, each in a file of its own, which the vote store and the state store share by a hard link.
//!
//! So a batch is written once. RocksDB would write it to two logs and then to two tables.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use super::decode;
use crate::crypto::Digest;
use crate::execution::StoreError;
use crate::message::Batch;
use crate::types::Height;
use crate::types::limits::KIB;

/// A file costs two more syncs, which a smaller batch would not repay.
const LEAST_BYTES: usize = 128 * KIB;
/// So that pruning never lists a long folder.
const SLOTS_PER_FOLDER: Height = 1024;
const BUFFER_BYTES: usize = 64 * KIB;

pub struct BodyFiles(PathBuf);

impl BodyFiles {
    pub fn within(store: &Path) -> Self {
        Self(store.join("batches"))
    }

    pub fn suit(batch: &Batch) -> bool {
        batch.size() >= LEAST_BYTES
    }

    fn path(&self, slot: Height, digest: Digest) -> PathBuf {
        self.0.join((slot - slot % SLOTS_PER_FOLDER).to_string()).join(format!("{slot}.{digest}"))
    }

    /// It is durable when this returns. A file has its name only once it is whole and synced, so one may be shared.
    pub fn add(&self, slot: Height, batch: &Batch, shared_with: Option<&Self>) -> Result<(), StoreError> {
        let path = self.path(slot, batch.digest());
        let folder = path.parent().expect("it is in a folder");
        let add = || {
            make_folder(&self.0).and_then(|()| make_folder(folder))?;
            // A replica may run a block that it never voted for.
            if shared_with.is_none_or(|other| fs::hard_link(other.path(slot, batch.digest()), &path).is_err()) {
                let draft = path.with_added_extension("unfinished");
                let mut file = BufWriter::with_capacity(BUFFER_BYTES, File::create(&draft)?);
                borsh::to_writer(&mut file, batch)?;
                file.into_inner()?.sync_data()?;
                fs::rename(draft, &path)?;
            }
            File::open(folder)?.sync_all()
        };
        add().map_err(|error| failure(&path, error))
    }

    pub fn read(&self, slot: Height, digest: Digest) -> Result<Option<Batch>, StoreError> {
        let path = self.path(slot, digest);
        let batch = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => decode::<Batch>(read.map_err(|error| failure(&path, error))?),
        };
        batch.ok().filter(|batch| batch.digest() == digest).map(Some).ok_or_else(|| failure(&path, "it is damaged"))
    }

    pub fn remove_below(&self, below: Height) -> Result<(), StoreError> {
        let remove = || {
            for (first, folder) in numbered(&self.0)? {
                if first + SLOTS_PER_FOLDER <= below {
                    fs::remove_dir_all(folder)?;
                } else if first < below {
                    let mut old = numbered(&folder)?.into_iter().filter(|(slot, _)| *slot < below);
                    old.try_for_each(|(_, file)| fs::remove_file(file))?;
                }
            }
            Ok(())
        };
        remove().map_err(|error: io::Error| failure(&self.0, error))
    }
}

fn failure(path: &Path, cause: impl std::fmt::Display) -> StoreError {
    StoreError(format!("{}: {cause}", path.display()))
}

fn make_folder(folder: &Path) -> io::Result<()> {
    match fs::create_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| File::open(folder.join(".."))?.sync_all()),
    }
}

/// The entries whose names start with a slot.
fn numbered(folder: &Path) -> io::Result<Vec<(Height, PathBuf)>> {
    let paths = match folder.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
    };
    Ok(paths.into_iter().filter_map(|path| Some((path.file_prefix()?.to_str()?.parse().ok()?, path))).collect())
}
