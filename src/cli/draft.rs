//! A file that appears whole, or not at all.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::config::ConfigError;

/// Before the umask.
pub const PUBLIC: u32 = 0o666;
pub const PRIVATE: u32 = 0o600;

pub struct Draft {
    path: PathBuf,
    file: NamedTempFile,
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> ConfigError {
    move |error| ConfigError::at(path, format!("cannot write it: {}", error.kind()))
}

impl Draft {
    pub fn begin(path: &Path) -> Result<Self, ConfigError> {
        Self::with_mode(path, PUBLIC)
    }

    /// It takes the place of nothing but an empty file.
    pub fn begin_new(path: &Path, mode: u32) -> Result<Self, ConfigError> {
        if path.metadata().is_ok_and(|existing| !existing.is_file() || existing.len() > 0) {
            return Err(ConfigError::at(path, "it exists already, and is never overwritten"));
        }
        Self::with_mode(path, mode)
    }

    /// Gives a file new text in one step, and keeps its permissions and any link to it.
    pub fn rewrite(path: &Path, text: &str) -> Result<(), ConfigError> {
        let mut draft = Self::begin(&path.canonicalize().map_err(cannot_write(path))?)?;
        let kept = path.metadata().and_then(|old| draft.file.as_file().set_permissions(old.permissions()));
        kept.map_err(cannot_write(path))?;
        draft.write(text.as_bytes())?;
        draft.finish()
    }

    fn with_mode(path: &Path, mode: u32) -> Result<Self, ConfigError> {
        let folder = path.parent().unwrap_or(Path::new("."));
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder);
        Ok(Self { file: file.map_err(cannot_write(path))?, path: path.into() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), ConfigError> {
        self.file.write_all(bytes).map_err(cannot_write(&self.path))
    }

    pub fn finish(self) -> Result<(), ConfigError> {
        let synced = self.file.as_file().sync_all();
        synced.and_then(|()| Ok(self.file.persist(&self.path)?)).map(drop).map_err(cannot_write(&self.path))
    }
}
