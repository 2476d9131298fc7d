//! Files that appear whole or not at all, and that survive a power cut once they have appeared.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Before the umask.
pub const PUBLIC: u32 = 0o666;
pub const PRIVATE: u32 = 0o600;

pub struct AtomicFile {
    path: PathBuf,
    draft: NamedTempFile,
}

impl AtomicFile {
    pub fn begin(path: &Path, mode: u32) -> io::Result<Self> {
        let draft = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder_of(path));
        // Only the kind, since the whole error names the temporary file.
        Ok(Self { draft: draft.map_err(|error| error.kind())?, path: path.into() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.draft.as_file().write_all(bytes)
    }

    /// It fails with `AlreadyExists` if the name is taken, however lately, unless `replaceable` allows that file.
    pub fn finish(self, replaceable: impl FnOnce(&Path) -> bool) -> io::Result<()> {
        let Self { path, draft } = self;
        draft.as_file().sync_all()?;
        let folder = File::open(folder_of(&path))?;
        if let Err(taken) = draft.persist_noclobber(&path) {
            if taken.error.kind() != ErrorKind::AlreadyExists {
                return Err(taken.error);
            }
            // Or two writers could both find an empty file there.
            let old = File::open(&path)?;
            old.lock()?;
            if !replaceable(&path) {
                return Err(taken.error);
            }
            taken.file.persist(&path)?;
        }
        folder.sync_all()
    }

    /// Gives a file new text in one step, and keeps its permissions, its owner if this user may, and any link to it.
    pub fn rewrite(path: &Path, text: &str) -> io::Result<()> {
        let mut file = Self::begin(&path.canonicalize()?, PRIVATE)?;
        let (old, new) = (path.metadata()?, file.draft.as_file());
        let _ = fchown(new, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(new, None, Some(old.gid())));
        new.set_permissions(old.permissions())?;
        file.write(text.as_bytes()).and_then(|()| file.finish(|_| true))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// With any that are missing above it.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let missing = Vec::from_iter(path.ancestors().take_while(|each| !each.as_os_str().is_empty() && !each.exists()));
    fs::create_dir_all(path)?;
    missing.into_iter().try_for_each(|made| File::open(folder_of(made))?.sync_all())
}
