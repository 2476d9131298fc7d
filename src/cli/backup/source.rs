//! A backup to be read, from a file or a stream.

use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::path::{Path, PathBuf};

use quorate_client::config;

use super::file::refusal;
use crate::backup::{Backup, BackupError};
use crate::cli::Failure;

pub type Opened = Backup<BufReader<File>>;

pub struct Source {
    pub path: PathBuf,
    file: File,
}

impl Source {
    /// If it is a stream, it can be read once.
    pub fn new(path: &Path) -> Result<Self, Failure> {
        Ok(Self::of(path, config::open(path).map_err(BackupError::Io).map_err(refusal(path))?))
    }

    pub fn of(path: &Path, file: File) -> Self {
        Self { path: path.into(), file }
    }

    /// A stream is first copied to a private file with no name, on the disk that is to hold its contents anyway.
    pub fn rereadable(mut self, near: &Path) -> Result<Self, Failure> {
        if self.file.rewind().is_ok() {
            return Ok(self);
        }
        let folder = near.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("."));
        let copy = tempfile::tempfile_in(folder).and_then(|mut copy| io::copy(&mut self.file, &mut copy).map(|_| copy));
        Ok(Self { file: copy.map_err(crate::cli::files::cannot_write(folder))?, ..self })
    }

    /// From its start.
    pub fn open(&self) -> Result<Opened, Failure> {
        let file = self.file.try_clone().inspect(|mut file| drop(file.rewind()));
        file.map(BufReader::new).map_err(BackupError::Io).and_then(Backup::open).map_err(refusal(&self.path))
    }
}
