//! A file that appears whole, or not at all.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::config::ConfigError;

pub struct Draft {
    path: PathBuf,
    file: NamedTempFile,
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> ConfigError {
    move |error| ConfigError::at(path, format!("cannot write it: {}", error.kind()))
}

impl Draft {
    pub fn begin(path: &Path) -> Result<Self, ConfigError> {
        let folder = path.parent().unwrap_or(Path::new("."));
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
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
