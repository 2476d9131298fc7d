//! Large batches, each in a file of its own, which the vote store and the state store share by a hard link.
//!
//! So a batch is written once. RocksDB would write it to two logs and then to two tables.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_replica::execution::StoreError;
use quorate_types::Height;
use quorate_types::crypto::Digest;
use quorate_types::limits::KIB;
use quorate_types::message::Batch;
use rustix::fs::{Advice, fadvise};
use rustix::io::Errno;

use super::{decode, failure};

/// A file costs two more syncs, which a smaller batch would not repay.
const LEAST_BYTES: usize = 128 * KIB;
/// So that pruning never lists a long folder.
const SLOTS_PER_FOLDER: u64 = 1024;
const BUFFER_BYTES: usize = 64 * KIB;

/// What a store's RocksDB holds for a batch.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum Body {
    Here(Batch),
    InFile(Height, Digest),
}

pub struct BodyFiles(PathBuf);

impl BodyFiles {
    pub fn at(store: &Path) -> Self {
        Self(store.join("batches"))
    }

    pub fn open(store: &Path) -> Result<Self, StoreError> {
        let Self(folder) = Self::at(store);
        // The last process may have been killed between making a folder and syncing it.
        let made = fs::create_dir_all(&folder).and_then(|()| sync(store)).and_then(|()| sync(&folder));
        made.map_err(|error| failure(&folder, error)).map(|()| Self(folder))
    }

    fn path(&self, slot: Height, digest: Digest) -> PathBuf {
        self.0.join((slot - slot.0 % SLOTS_PER_FOLDER).to_string()).join(format!("{slot}.{digest}"))
    }

    /// Any file is durable when this returns. It has its name only once it is whole and synced, so it may be shared.
    pub fn add(&self, slot: Height, batch: &Batch, shared_with: Option<&Self>) -> Result<Body, StoreError> {
        if batch.size() < LEAST_BYTES {
            return Ok(Body::Here(batch.clone()));
        }
        let path = self.path(slot, batch.digest());
        let folder = path.parent().expect("it is in a folder");
        let add = || {
            if !folder.exists() {
                fs::create_dir(folder).and_then(|()| sync(&self.0))?;
            }
            // A replica may run a block that it never voted for.
            if shared_with.is_none_or(|other| fs::hard_link(other.path(slot, batch.digest()), &path).is_err()) {
                let draft = path.with_added_extension("unfinished");
                let mut file = BufWriter::with_capacity(BUFFER_BYTES, File::create(&draft)?);
                borsh::to_writer(&mut file, batch)?;
                let file = file.into_inner()?;
                file.sync_data()?;
                // Few are read again, and the kernel fills a page that it has just freed far sooner than a cold one.
                fadvise(&file, 0, None, Advice::DontNeed)?;
                fs::rename(draft, &path)?;
            }
            sync(folder)
        };
        add().map(|()| Body::InFile(slot, batch.digest())).map_err(|error| failure(&path, error))
    }

    /// `None` if its file is gone.
    pub fn read(&self, body: Body) -> Result<Option<Batch>, StoreError> {
        let (path, digest) = match body {
            Body::Here(batch) => return Ok(Some(batch)),
            Body::InFile(slot, digest) => (self.path(slot, digest), digest),
        };
        let damaged = || StoreError::Damaged(format!("{}: it is damaged", path.display()));
        let batch = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) if error.raw_os_error() == Some(Errno::IO.raw_os_error()) => return Err(damaged()),
            read => decode::<Batch>(read.map_err(|error| failure(&path, error))?),
        };
        batch.ok().filter(|batch| batch.digest() == digest).map(Some).ok_or_else(damaged)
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

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// The entries whose names start with a slot.
fn numbered(folder: &Path) -> io::Result<Vec<(Height, PathBuf)>> {
    let paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter_map(|path| Some((path.file_prefix()?.to_str()?.parse().ok()?, path))).collect())
}
