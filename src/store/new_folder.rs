//! Fills a data folder afresh. It is done from within, so the folder may be a mount point.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use quorate_client::atomic_file::create_folder;
use quorate_client::clock::unix_time;
use quorate_consensus::Record;
use quorate_replica::execution::StoreError;
use tempfile::TempDir;

use super::folder::{CHECK_ACCESS, FIRST_FORMAT, FORMAT_FILE, LOST_AND_FOUND, STORES, hand_over};
use super::{DataDir, OpenError, Owner, StateStore, VoteStore, state, votes};

const DRAFT_PREFIX: &str = ".unfinished-";
/// No replica starts without a vote store. That leaves first and comes last, so no start meets a mixture.
const IN_ORDER_OF_LEAVING: [&str; 3] = [votes::FOLDER, state::FOLDER, FORMAT_FILE];

/// New stores, which take the place of any old ones whole or not at all.
pub struct NewDataDir {
    draft: TempDir,
    place: Place,
    owner: Owner,
    _lock: DataDir,
}

/// One that was made for a draft goes with it.
struct Place {
    path: PathBuf,
    is_new: bool,
}

impl Drop for Place {
    fn drop(&mut self) {
        if self.is_new {
            let _ = fs::remove_dir(&self.path);
        }
    }
}

fn make_private(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

impl NewDataDir {
    /// For a first start: the folder must be missing, or hold nothing of anybody's.
    pub fn require_unused(place: &Path) -> Result<(), OpenError> {
        let is_used = |name: &str| name != LOST_AND_FOUND && !name.starts_with(DRAFT_PREFIX);
        let names =
            place.read_dir().map(|entries| entries.flatten().map(|it| it.file_name().to_string_lossy().into_owned()));
        match names.map(|mut names| names.find(|name| is_used(name))) {
            Ok(Some(name)) => Err(OpenError::at(
                place,
                format!("it exists already and holds {name:?}, and is never overwritten. Give --data an empty folder"),
            )),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(OpenError::at(place, format!("cannot use it: {error}. {CHECK_ACCESS}")))
            }
            _ => Ok(()),
        }
    }

    /// Its vote store holds only these records.
    pub fn begin(place: &Path, owner: Owner, records: &[Record]) -> Result<Self, OpenError> {
        let cannot = |error| OpenError::at(place, format!("cannot create it: {error}. {CHECK_ACCESS}"));
        let is_new = !place.exists();
        let made = create_folder(place).and_then(|()| if is_new { make_private(place) } else { Ok(()) });
        let place = Place { is_new, path: made.and_then(|()| place.canonicalize()).map_err(cannot)? };
        let lock = DataDir::lock(&place.path)?;
        let entries = place.path.read_dir().map_err(cannot)?.flatten();
        let abandoned = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX));
        abandoned.for_each(|draft| drop(fs::remove_dir_all(draft.path())));
        let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempdir_in(&place.path).and_then(|draft| {
            make_private(draft.path())?;
            let mut format = File::create_new(draft.path().join(FORMAT_FILE))?;
            writeln!(format, "{FIRST_FORMAT}").and_then(|()| format.sync_all()).map(|()| draft)
        });
        let folder = Self { draft: draft.map_err(cannot)?, place, owner, _lock: lock };
        VoteStore::create(folder.draft.path(), owner)?;
        let (votes, _) = folder.open()?;
        votes.writer().write(records).map_err(|error: StoreError| OpenError::at(&folder.place.path, error))?;
        Ok(folder)
    }

    /// Both must be dropped before `finish`.
    pub fn open(&self) -> Result<(VoteStore, StateStore), OpenError> {
        Ok((VoteStore::open(self.draft.path(), self.owner)?.0, StateStore::open(self.draft.path(), self.owner)?))
    }

    /// Returns where the old stores have gone.
    pub fn finish(self) -> Result<Option<PathBuf>, OpenError> {
        let (place, draft) = (&self.place.path, self.draft.path());
        let old =
            Vec::from_iter(IN_ORDER_OF_LEAVING.into_iter().filter(|name| place.join(name).symlink_metadata().is_ok()));
        let aside = (!old.is_empty()).then(|| place.join(format!("old-{}", unix_time())));
        let shift = |name, from: &Path, to: &Path| {
            fs::rename(from.join(name), to.join(name))?;
            [to, from].into_iter().try_for_each(|folder| File::open(folder)?.sync_all())
        };
        let swap = || {
            STORES.iter().try_for_each(|store| make_private(&draft.join(store)))?;
            self.hand_to_service()?;
            if let Some(aside) = &aside {
                create_folder(aside).and_then(|()| make_private(aside))?;
                old.iter().try_for_each(|&name| shift(name, place, aside))?;
                DataDir::hand_back(place)?;
            }
            IN_ORDER_OF_LEAVING.into_iter().rev().try_for_each(|name| shift(name, draft, place))
        };
        swap().map_err(|error| OpenError::at(place, format!("cannot replace it: {error}. {CHECK_ACCESS}")))?;
        Ok(aside)
    }

    /// What root makes goes to the folder's owner, or if that is root, to the owner of the folder above.
    fn hand_to_service(&self) -> io::Result<()> {
        let place = &self.place.path;
        let service = place.ancestors().take(2).filter_map(|folder| folder.metadata().ok()).find(|its| its.uid() != 0);
        service.filter(|_| rustix::process::geteuid().is_root()).map_or(Ok(()), |service| hand_over(place, &service))
    }
}
