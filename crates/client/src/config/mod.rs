//! The cluster file and key files. Every error names the file and the cause.

pub mod cluster;
pub mod key_file;
mod learnt;
mod token;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

pub use cluster::Cluster;
pub use key_file::load_key;
use quorate_types::limits::MIB;

const MAX_FILE_BYTES: usize = 16 * MIB;

/// A file that cannot be read, or that says something wrong.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", .path.display())]
pub struct ConfigError {
    path: PathBuf,
    cause: String,
    may_pass: bool,
}

impl ConfigError {
    #[doc(hidden)]
    pub fn at(path: &Path, cause: impl ToString) -> Self {
        Self { path: key_file::without_pin(path), cause: cause.to_string(), may_pass: false }
    }

    /// Whether the same files may work later, as when a token is not there yet.
    #[doc(hidden)]
    pub fn may_pass(&self) -> bool {
        self.may_pass
    }
}

/// An empty one counts as unset.
pub fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// `-` is standard input.
pub fn open(path: &Path) -> io::Result<File> {
    if path == Path::new("-") { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(path) }
}

/// The limit is a whole number of MiB.
pub fn read_at_most(path: &Path, limit: usize) -> Result<Vec<u8>, ConfigError> {
    let mut bytes = Vec::new();
    let read = open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| ConfigError::at(path, format!("cannot read it: {error}")))? > limit {
        return Err(ConfigError::at(path, format!("it exceeds the limit of {} MiB", limit / MIB)));
    }
    Ok(bytes)
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, ConfigError> {
    read_at_most(path, MAX_FILE_BYTES)
}

pub fn read_text(path: &Path) -> Result<String, ConfigError> {
    as_text(path, read_bytes(path)?)
}

fn as_text(path: &Path, bytes: Vec<u8>) -> Result<String, ConfigError> {
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text =
        text.ok_or_else(|| ConfigError::at(path, "it is not UTF-8 text: give a text file, and save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
