//! A file that a command writes, with advice for when that fails.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use quorate_client::atomic_file::AtomicFile;
pub use quorate_client::atomic_file::{PRIVATE, PUBLIC};

use super::Failure;
use super::files::{ANOTHER_NAME, cannot_write};

pub struct OutputFile {
    path: PathBuf,
    file: AtomicFile,
    replaceable: fn(&Path) -> bool,
}

fn is_empty(path: &Path) -> bool {
    path.metadata().is_ok_and(|existing| existing.is_file() && existing.len() == 0)
}

fn failure(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| match error.kind() {
        ErrorKind::AlreadyExists => Failure::at(path, "it exists already, and is never overwritten", ANOTHER_NAME),
        _ => cannot_write(path)(error),
    }
}

impl OutputFile {
    /// It takes the place of nothing but an empty file.
    pub fn begin_new(path: &Path, mode: u32) -> Result<Self, Failure> {
        Self::begin(path, mode, |_| false)
    }

    pub fn begin(path: &Path, mode: u32, replaceable: fn(&Path) -> bool) -> Result<Self, Failure> {
        if path.exists() && !is_empty(path) && !replaceable(path) {
            return Err(failure(path)(ErrorKind::AlreadyExists.into()));
        }
        Ok(Self { file: AtomicFile::begin(path, mode).map_err(failure(path))?, path: path.into(), replaceable })
    }

    pub fn rewrite(path: &Path, text: &str) -> Result<(), Failure> {
        AtomicFile::rewrite(path, text).map_err(failure(path))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.file.write(bytes).map_err(failure(&self.path))
    }

    pub fn finish(self) -> Result<(), Failure> {
        self.file.finish(|path| is_empty(path) || (self.replaceable)(path)).map_err(failure(&self.path))
    }
}
