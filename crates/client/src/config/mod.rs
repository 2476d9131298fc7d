//! The cluster file and key files. Every error names the file and the cause.

pub mod cluster;
mod learnt;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use cluster::Cluster;
use quorate_types::crypto::SecretKey;
use quorate_types::limits::MIB;

const MAX_FILE_BYTES: usize = 16 * MIB;

/// A file that cannot be read, or that says something wrong.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", .path.display())]
pub struct ConfigError {
    path: PathBuf,
    cause: String,
}

impl ConfigError {
    #[doc(hidden)]
    pub fn at(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string() }
    }
}

/// Reads an ed25519 private key from a PEM file.
pub fn load_key(path: impl AsRef<Path>) -> Result<SecretKey, ConfigError> {
    let path = path.as_ref();
    SecretKey::from_pem(&read_text(path)?).map_err(|error| ConfigError::at(path, error))
}

pub fn read_text(path: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| ConfigError::at(path, format!("cannot read it: {error}")))? > MAX_FILE_BYTES {
        return Err(ConfigError::at(path, format!("it exceeds the limit of {} MiB", MAX_FILE_BYTES / MIB)));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text =
        text.ok_or_else(|| ConfigError::at(path, "it is not UTF-8 text: give a text file, and save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
