//! A file that appears whole, or not at all.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::Failure;
use super::files::{ANOTHER_NAME, cannot_write};

/// Before the umask.
pub const PUBLIC: u32 = 0o666;
pub const PRIVATE: u32 = 0o600;

pub struct Draft {
    path: PathBuf,
    file: NamedTempFile,
}

impl Draft {
    pub fn begin(path: &Path) -> Result<Self, Failure> {
        Self::with_mode(path, PUBLIC)
    }

    /// It takes the place of nothing but an empty file.
    pub fn begin_new(path: &Path, mode: u32) -> Result<Self, Failure> {
        if path.metadata().is_ok_and(|existing| !existing.is_file() || existing.len() > 0) {
            return Err(Failure::at(path, "it exists already, and is never overwritten", ANOTHER_NAME));
        }
        Self::with_mode(path, mode)
    }

    /// Gives a file new text in one step, and keeps its permissions and any link to it.
    pub fn rewrite(path: &Path, text: &str) -> Result<(), Failure> {
        let mut draft = Self::begin(&path.canonicalize().map_err(cannot_write(path))?)?;
        let kept = path.metadata().and_then(|old| draft.file.as_file().set_permissions(old.permissions()));
        kept.map_err(cannot_write(path))?;
        draft.write(text.as_bytes())?;
        draft.finish()
    }

    fn with_mode(path: &Path, mode: u32) -> Result<Self, Failure> {
        let folder = path.parent().unwrap_or(Path::new("."));
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder);
        // Only the kind, since the whole error names the temporary file.
        Ok(Self { file: file.map_err(|error| error.kind()).map_err(cannot_write(path))?, path: path.into() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.file.as_file().write_all(bytes).map_err(cannot_write(&self.path))
    }

    pub fn finish(self) -> Result<(), Failure> {
        let synced = self.file.as_file().sync_all();
        synced.and_then(|()| Ok(self.file.persist(&self.path)?)).map(drop).map_err(cannot_write(&self.path))
    }
}
