//! A file or a stream that a command writes, with advice for when that fails.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use quorate_client::atomic_file::AtomicFile;
pub use quorate_client::atomic_file::{PRIVATE, PUBLIC};

use super::Failure;
use super::files::{ANOTHER_NAME, cannot_write};

static STDOUT_IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// The command's result then goes to standard error.
pub fn stdout_is_taken() -> bool {
    STDOUT_IS_TAKEN.load(Ordering::Relaxed)
}

pub struct OutputFile {
    path: PathBuf,
    sink: Sink,
    replaceable: fn(&Path) -> bool,
}

enum Sink {
    Draft(AtomicFile),
    Stream(File),
}

fn is_empty(path: &Path) -> bool {
    path.metadata().is_ok_and(|existing| existing.is_file() && existing.len() == 0)
}

fn is_stdout(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1"].iter().any(|name| path.as_os_str() == *name)
}

/// A pipe, a character device or an inherited descriptor, which is written to and never replaced.
pub fn is_stream(path: &Path) -> bool {
    let inherited = ["/dev/fd", "/dev/stdin", "/dev/stderr", "/proc/self/fd"].iter().any(|name| path.starts_with(name));
    is_stdout(path)
        || inherited
        || path.metadata().is_ok_and(|existing| existing.file_type().is_char_device() || is_own_pipe(path, &existing))
}

/// Anybody could have put one in a folder such as /tmp, to read what is written.
fn is_own_pipe(path: &Path, file: &Metadata) -> bool {
    let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.metadata().ok());
    let is_shared = folder.is_none_or(|folder| folder.mode() & 0o002 != 0);
    file.file_type().is_fifo() && (!is_shared || file.uid() == rustix::process::geteuid().as_raw())
}

fn failure(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| match error.kind() {
        ErrorKind::AlreadyExists => Failure::at(path, "it exists already, and is never overwritten", ANOTHER_NAME),
        ErrorKind::BrokenPipe => Failure::at(path, "its reader stopped before the end", "Do not keep what it read"),
        _ => cannot_write(path)(error),
    }
}

impl OutputFile {
    /// It takes the place of nothing but an empty file.
    pub fn begin_new(path: &Path, mode: u32) -> Result<Self, Failure> {
        Self::begin(path, mode, |_| false)
    }

    /// The same, for what is private and not text.
    pub fn begin_binary(path: &Path) -> Result<Self, Failure> {
        match Self::begin_new(path, PRIVATE)? {
            Self { sink: Sink::Stream(stream), .. } if stream.is_terminal() => {
                Err(Failure::at(path, "it is a terminal, and this is not text", "Pipe it to a program, or name a file"))
            }
            file => Ok(file),
        }
    }

    pub fn begin(path: &Path, mode: u32, replaceable: fn(&Path) -> bool) -> Result<Self, Failure> {
        let sink = if is_stdout(path) {
            STDOUT_IS_TAKEN.store(true, Ordering::Relaxed);
            io::stdout().as_fd().try_clone_to_owned().map(|stdout| Sink::Stream(stdout.into()))
        } else if is_stream(path) {
            File::options().append(true).open(path).map(Sink::Stream)
        } else if path.exists() && !is_empty(path) && !replaceable(path) {
            Err(ErrorKind::AlreadyExists.into())
        } else {
            AtomicFile::begin(&path.canonicalize().unwrap_or(path.into()), mode).map(Sink::Draft)
        };
        Ok(Self { sink: sink.map_err(failure(path))?, path: path.into(), replaceable })
    }

    /// What was read from a stream goes on to standard output.
    pub fn rewrite(path: &Path, text: &str) -> Result<(), Failure> {
        match is_stream(path) {
            true => Self::begin_new(Path::new("-"), PUBLIC)?.finish_with(text),
            false => AtomicFile::rewrite(path, text).map_err(failure(path)),
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        match &mut self.sink {
            Sink::Draft(file) => file.write(bytes),
            Sink::Stream(stream) => stream.write_all(bytes),
        }
        .map_err(failure(&self.path))
    }

    pub fn finish_with(mut self, text: &str) -> Result<(), Failure> {
        self.write(text.as_bytes()).and_then(|()| self.finish())
    }

    pub fn finish(self) -> Result<(), Failure> {
        match self.sink {
            Sink::Draft(file) => file.finish(|path| is_empty(path) || (self.replaceable)(path)),
            // A shell may have sent it to a file.
            Sink::Stream(stream) if stream.metadata().is_ok_and(|it| it.is_file()) => stream.sync_all(),
            Sink::Stream(_) => Ok(()),
        }
        .map_err(failure(&self.path))
    }
}
