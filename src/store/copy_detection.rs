//! Tells a vote store from a copy of it.
//!
//! Each start leaves a mark: a file that holds its own inode and birth time. A copy of that file has others. The mark
//! keeps changing its name, so a copy that is put back over the original folder cannot land on it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use quorate_client::entropy::random_bytes;

const PREFIX: &str = "STARTED-";

fn identity(file: &File) -> io::Result<String> {
    let metadata = file.metadata()?;
    let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Ok(format!("{} {}\n", metadata.ino(), born.as_nanos()))
}

fn marks(store: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = store.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes())));
    Ok(paths)
}

/// A copy that was made while the mark changed its name may lack it.
pub fn is_copy(store: &Path, was_marked: bool) -> io::Result<bool> {
    let differs = |mark: &PathBuf| Ok(fs::read(mark)? != identity(&File::open(mark)?)?.into_bytes());
    let marks = marks(store)?;
    let lost = was_marked && marks.is_empty();
    marks.iter().try_fold(lost, |copied, mark| differs(mark).map(|differs| copied || differs))
}

fn new_name(store: &Path) -> PathBuf {
    store.join(format!("{PREFIX}{}", hex::encode(random_bytes::<8>())))
}

/// So that every copy made until now is known for one. It needs no sync, since either name will do.
pub fn rename_mark(store: &Path) -> io::Result<()> {
    marks(store)?.iter().try_for_each(|mark| fs::rename(mark, new_name(store)))
}

/// From now on this is the original.
pub fn mark_as_original(store: &Path) -> io::Result<()> {
    let (old, mut mark) = (marks(store)?, tempfile::NamedTempFile::new_in(store)?);
    let identity = identity(mark.as_file())?;
    mark.write_all(identity.as_bytes()).and_then(|()| mark.as_file().sync_all())?;
    mark.persist(new_name(store))?;
    old.iter().try_for_each(fs::remove_file)?;
    File::open(store)?.sync_all()
}
