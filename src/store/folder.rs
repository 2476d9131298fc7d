//! The data folder as a whole: who may use it, its format, and its size.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use quorate_client::atomic_file::AtomicFile;
use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::io::Errno;
use walkdir::WalkDir;

use super::{OpenError, VoteStore, state, votes};

/// A folder stays in format 1 until it holds what a program of that format cannot open.
pub(super) const FIRST_FORMAT: u32 = 1;
const FORMAT: u32 = 2;
/// It is outside RocksDB, since merely opening a database rewrites some of its files.
pub(super) const FORMAT_FILE: &str = "FORMAT";
pub(super) const CHECK_ACCESS: &str = "Check that this user may write there, and that the disk has room";

/// The file system's own, if the folder is a mount point.
pub(super) const LOST_AND_FOUND: &str = "lost+found";
pub(super) const STORES: [&str; 2] = [votes::FOLDER, state::FOLDER];

/// No other process uses the folder while this lives.
pub struct DataDir {
    _lock: Option<File>,
}

impl DataDir {
    /// After a command has opened the stores: the service's user must own whatever root has written there.
    pub fn hand_back(path: &Path) -> io::Result<()> {
        if rustix::process::geteuid().is_root() { hand_over(&path.canonicalize()?, &path.metadata()?) } else { Ok(()) }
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
        Err(_) => format!("its file {FORMAT_FILE} is damaged. Move that file away, and: quorate rejoin NODE.toml"),
    };
    Err(OpenError::at(path, cause))
}

/// What can be told without opening a store, which a running replica may hold.
pub fn inspect(path: &Path) -> Result<(), OpenError> {
    check_format(path).and_then(|()| require_access(path)).and_then(|()| VoteStore::require_log(path))
}

/// Names what keeps this user from sound data, which RocksDB's own errors could pass off as damage.
pub fn require_access(data: &Path) -> Result<(), OpenError> {
    let files = STORES.iter().flat_map(|store| WalkDir::new(data.join(store)).max_depth(1)).flatten();
    let paths =
        [data.into()].into_iter().chain(STORES.map(|store| data.join(store))).chain(files.map(|file| file.into_path()));
    for path in paths {
        // RocksDB writes to no file that it finds, but the vote store does.
        let writes = path.is_dir() || path.file_name().is_some_and(|name| name == votes::SYNCED_FILE || name == "LOCK");
        let wanted = if writes { Access::READ_OK | Access::WRITE_OK } else { Access::READ_OK };
        let (user, owner) = (
            rustix::process::geteuid().as_raw(),
            path.ancestors().find_map(|it| it.metadata().ok()).map(|it| it.uid()),
        );
        let cause = match (accessat(CWD, &path, wanted, AtFlags::EACCESS), owner) {
            (Ok(()) | Err(Errno::NOENT), _) => continue,
            (Err(Errno::ROFS), _) => {
                "it is on a read-only file system. Mount that for writing; under systemd, see ReadWritePaths".into()
            }
            (Err(Errno::ACCESS), Some(owner)) if owner != user => {
                format!(
                    "permission denied: it belongs to user {owner}, and this is user {user}. Run as its owner, or chown -R the data folder"
                )
            }
            (Err(Errno::ACCESS), _) => {
                "permission denied: it is read-only or unreadable for its owner. Run chmod -R u+rwX on the data folder"
                    .into()
            }
            (Err(error), _) => format!("cannot use it: {error}"),
        };
        return Err(OpenError::unavailable(&path, cause));
    }
    Ok(())
}

/// What each store's files take up. A batch file that both link to counts in both.
pub fn store_bytes(data: &Path) -> [(&'static str, u64); 2] {
    let taken = |file: walkdir::DirEntry| Some(file.metadata().ok()?.blocks() * 512);
    STORES.map(|store| (store, WalkDir::new(data.join(store)).into_iter().flatten().filter_map(taken).sum()))
}

pub(super) fn hand_over(path: &Path, like: &fs::Metadata) -> io::Result<()> {
    if path.ends_with(LOST_AND_FOUND) {
        return Ok(());
    }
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
