//! The data folder as a whole: who may use it, its format, and how one takes another's place.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use quorate_client::atomic_file::{AtomicFile, create_folder};
use quorate_client::clock::unix_time;
use quorate_consensus::Record;
use quorate_replica::execution::StoreError;
use tempfile::TempDir;

use super::{OpenError, Owner, StateStore, VoteStore};

/// A folder stays in format 1 until it holds what a program of that format cannot open.
const FIRST_FORMAT: u32 = 1;
const FORMAT: u32 = 2;
/// It is outside RocksDB, since merely opening a database rewrites some of its files.
const FORMAT_FILE: &str = "FORMAT";
const CHECK_ACCESS: &str = "Check that this user may write there, and that the disk has room";

/// No other process uses the folder while this lives.
pub struct DataDir {
    _lock: Option<File>,
}

impl DataDir {
    /// After a command has opened the stores: the service's user must own whatever root has written there.
    pub fn hand_back(path: &Path) -> io::Result<()> {
        if rustix::process::geteuid().is_root() { hand_over(path, &path.metadata()?) } else { Ok(()) }
    }

    /// Refuses another format, and touches nothing. A folder that is missing or damaged is left for the stores to name.
    pub fn lock(path: &Path) -> Result<Self, OpenError> {
        check_format(path)?;
        let lock = File::open(path).ok();
        match lock.as_ref().map(File::try_lock) {
            Some(Err(TryLockError::WouldBlock)) => {
                Err(OpenError::at(path, "a running replica is using it; stop that first"))
            }
            Some(Err(TryLockError::Error(error))) => {
                Err(OpenError::at(path, format!("cannot lock it: {error}. {CHECK_ACCESS}")))
            }
            Some(Ok(())) | None => Ok(Self { _lock: lock }),
        }
    }
}

pub(super) fn raise_format(data: &Path) -> io::Result<()> {
    let mut file = AtomicFile::begin(&data.join(FORMAT_FILE), 0o644)?;
    file.write(format!("{FORMAT}\n").as_bytes()).and_then(|()| file.finish(|_| true))
}

fn check_format(path: &Path) -> Result<(), OpenError> {
    let Ok(bytes) = fs::read(path.join(FORMAT_FILE)) else { return Ok(()) };
    let cause = match String::from_utf8_lossy(&bytes).trim().parse::<u32>() {
        Ok(FIRST_FORMAT..=FORMAT) => return Ok(()),
        Ok(found) => {
            format!(
                "it is in format {found}, and this program reads formats up to {FORMAT}. Run the version that wrote it"
            )
        }
        Err(_) => format!("its file {FORMAT_FILE} is damaged. Move the folder away, and: quorate rejoin NODE.toml"),
    };
    Err(OpenError::at(path, cause))
}

/// What can be told without opening a store, which a running replica may hold.
pub fn inspect(path: &Path) -> Result<(), OpenError> {
    check_format(path).and_then(|()| VoteStore::require_log(path))
}

/// A data folder that is made beside its place, and appears there whole or not at all.
pub struct NewDataDir {
    place: PathBuf,
    draft: TempDir,
    owner: Owner,
    _old: DataDir,
}

impl NewDataDir {
    /// Its vote store holds only these records.
    pub fn begin(place: &Path, owner: Owner, records: &[Record]) -> Result<Self, OpenError> {
        let cannot = |error| OpenError::at(place, format!("cannot create it: {error}. {CHECK_ACCESS}"));
        let place = place.canonicalize().or_else(|_| std::path::absolute(place)).map_err(cannot)?;
        let old = DataDir::lock(&place)?;
        let draft = create_folder(parent(&place)).and_then(|()| {
            let draft = tempfile::Builder::new().prefix(".unfinished-").tempdir_in(parent(&place))?;
            fs::set_permissions(&draft, fs::Permissions::from_mode(0o700))?;
            let mut format = File::create_new(draft.path().join(FORMAT_FILE))?;
            writeln!(format, "{FIRST_FORMAT}").and_then(|()| format.sync_all()).map(|()| draft)
        });
        let folder = Self { draft: draft.map_err(cannot)?, place, owner, _old: old };
        VoteStore::create(folder.draft.path(), owner)?;
        let (votes, _) = folder.open()?;
        votes.writer().write(records).map_err(|error: StoreError| OpenError::at(&folder.place, error))?;
        Ok(folder)
    }

    /// Both must be dropped before `finish`.
    pub fn open(&self) -> Result<(VoteStore, StateStore), OpenError> {
        Ok((VoteStore::open(self.draft.path(), self.owner)?.0, StateStore::open(self.draft.path(), self.owner)?))
    }

    /// Returns where the folder that was in its place has gone.
    pub fn finish(self) -> Result<Option<PathBuf>, OpenError> {
        let (place, folder) = (&self.place, parent(&self.place));
        let aside = place.exists().then(|| place.with_added_extension(format!("old-{}", unix_time())));
        let swap = || {
            // The service's user must own what root has made for it.
            if rustix::process::geteuid().is_root() {
                hand_over(self.draft.path(), &folder.metadata()?)?;
            }
            File::open(&self.draft)?.sync_all()?;
            aside.iter().try_for_each(|aside| fs::rename(place, aside))?;
            fs::rename(&self.draft, place)?;
            File::open(folder)?.sync_all()
        };
        match swap() {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => Err(OpenError::at(
                place,
                "it is a mount point, and cannot be moved aside; set data to a folder inside it",
            )),
            swapped => swapped
                .map(|()| aside)
                .map_err(|error| OpenError::at(place, format!("cannot replace it: {error}. {CHECK_ACCESS}"))),
        }
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn hand_over(path: &Path, like: &fs::Metadata) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        path.read_dir()?.try_for_each(|entry| hand_over(&entry?.path(), like))?;
    }
    std::os::unix::fs::lchown(path, Some(like.uid()), Some(like.gid()))
}

/// What an unprivileged process may still write on the folder's file system.
pub fn free_bytes(folder: &Path) -> io::Result<u64> {
    let volume = rustix::fs::statvfs(folder)?;
    Ok(volume.f_bavail.saturating_mul(volume.f_frsize))
}
