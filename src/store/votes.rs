//! The vote store. Every write is synced.
//!
//! A power cut can leave any pages of the last write unwritten, so the log is read up to its first damage. That is a
//! lost vote, and no torn write, if a whole write follows it, or if the file `SYNCED` says that the log went further.
//! That file may lag, but is never ahead.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use quorate_client::entropy::random_bytes;
use quorate_consensus::stamp::{Doubt, Incarnations};
use quorate_consensus::{Record, Standing};
use quorate_replica::execution::StoreError;
use quorate_types::crypto::Digest;
use quorate_types::limits::MIB;
use quorate_types::message::{Batch, Retirement};
use quorate_types::{Height, codec};
use rocksdb::{DBCompressionType, DBRecoveryMode, Direction, IteratorMode, Options, WriteBatch};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::bodies::BodyFiles;
use super::families::Db;
use super::store_error;
use super::{
    OpenError, Owner, claim, common_options, copy_detection, decode, failure, is_claimed, set_aside, synced, unreadable,
};

pub(super) const FOLDER: &str = "votes";
pub(super) const SYNCED_FILE: &str = "SYNCED";
const MAX_OPEN_FILES: i32 = 32;
const ABSENT: &str = "Its disk may not be mounted. If the data is really lost: quorate rejoin NODE.toml";

pub struct VoteStore {
    db: Db,
    path: PathBuf,
    synced: File,
    files: BodyFiles,
}

fn options(recovery: DBRecoveryMode) -> Options {
    let mut options = common_options(MAX_OPEN_FILES);
    options.set_wal_recovery_mode(recovery);
    options.set_write_buffer_size(32 * MIB);
    options.set_compression_type(DBCompressionType::None);
    options
}

fn stable_height(record: &Record) -> Option<Height> {
    if let Record::Stable(stable) = record { Some(stable.body.height) } else { None }
}

impl VoteStore {
    pub(super) fn create(data: &Path, owner: Owner) -> Result<(), OpenError> {
        let path = data.join(FOLDER);
        let mut options = options(DBRecoveryMode::PointInTime);
        options.create_if_missing(true);
        options.set_error_if_exists(true);
        let db = Db::open(&options, &path).map_err(|error| OpenError::at(&path, error))?;
        let write_zero = |file: File| file.write_all_at(&0u64.to_le_bytes(), 0).and_then(|()| file.sync_all());
        let made = File::create_new(path.join(SYNCED_FILE)).and_then(write_zero);
        made.and_then(|()| File::open(&path)?.sync_all()).map_err(|error| OpenError::at(&path, error))?;
        claim(&db, owner).map_err(|error| OpenError::at(&path, error))
    }

    /// RocksDB does not notice that its live log is gone.
    pub(super) fn require_log(data: &Path) -> Result<(), OpenError> {
        let path = data.join(FOLDER);
        let files = path.read_dir().map_err(|error| match error.kind() {
            ErrorKind::NotFound => OpenError::unavailable(&path, format!("the vote store is missing. {ABSENT}")),
            _ => OpenError::unavailable(&path, format!("cannot read the vote store: {error}")),
        })?;
        let files = Vec::from_iter(files.flatten().map(|file| file.path()));
        if files.iter().any(|file| file.extension().is_some_and(|extension| extension == "log")) {
            Ok(())
        } else if files.iter().any(|file| file.is_file()) {
            Err(OpenError::damaged(&path, "its log is missing"))
        } else {
            Err(OpenError::unavailable(&path, format!("the vote store is empty. {ABSENT}")))
        }
    }

    /// Returns the store, and the records that a restart needs.
    pub fn open(data: &Path, owner: Owner) -> Result<(Self, Vec<Record>), OpenError> {
        let path = data.join(FOLDER);
        Self::require_log(data)?;
        let mut last_synced = [0; 8];
        let synced = File::options().read(true).write(true).open(path.join(SYNCED_FILE));
        let synced = synced.and_then(|file| file.read_exact_at(&mut last_synced, 0).map(|()| file));
        let synced = synced.map_err(|error| match (error.kind(), format!("cannot read {SYNCED_FILE}: {error}")) {
            (ErrorKind::NotFound | ErrorKind::UnexpectedEof, cause) => OpenError::damaged(&path, cause),
            (_, cause) => OpenError::unavailable(&path, cause),
        })?;

        // Read-only, since a real opening drops the evidence with the tail.
        let reach =
            |recovery| Db::open_for_read_only(&options(recovery), &path, false).map(|db| db.latest_sequence_number());
        let [sound, furthest] = [DBRecoveryMode::PointInTime, DBRecoveryMode::SkipAnyCorruptedRecord].map(reach);
        let opening = |error| OpenError::opening(&path, error);
        if sound.map_err(opening)? < furthest.map_err(opening)?.max(u64::from_le_bytes(last_synced)) {
            return Err(OpenError::damaged(&path, "its log has lost votes that were synced"));
        }
        let db = Db::open(&options(DBRecoveryMode::PointInTime), &path).map_err(opening)?;
        if !is_claimed(&db, owner).map_err(|error| OpenError::of(&path, error))? {
            return Err(OpenError::damaged(&path, "it names no owner"));
        }
        // This frees what was deleted, and reads every table. If one is damaged, the next write says so.
        db.compact_range(None::<&[u8]>, None::<&[u8]>);
        let opened = claim(&db, owner).and_then(|()| Ok((BodyFiles::open(&path)?, Self::records(&db)?)));
        let (files, records) = opened.map_err(|error| OpenError::of(&path, error))?;
        Ok((Self { db, path, synced, files }, records))
    }

    /// Touches no file, and takes the log as far as it can be read. So the store may lack votes.
    pub fn open_read_only(data: &Path, owner: Owner) -> Result<(Self, Vec<Record>), OpenError> {
        let path = data.join(FOLDER);
        let db = Db::open_for_read_only(&options(DBRecoveryMode::PointInTime), &path, false);
        let db = db.map_err(|error| OpenError::opening(&path, error))?;
        let records =
            is_claimed(&db, owner).and_then(|_| Self::records(&db)).map_err(|error| OpenError::of(&path, error))?;
        let synced = File::open(path.join(SYNCED_FILE)).map_err(|error| OpenError::at(&path, error))?;
        Ok((Self { db, files: BodyFiles::at(&path), path, synced }, records))
    }

    /// The changes and the retirement that a store has verified, as far as it can be read. They hold for its successor.
    pub fn verified_records(data: &Path, owner: Owner) -> Vec<Record> {
        // Even a read-only opening makes the folder.
        if !data.join(FOLDER).is_dir() {
            return Vec::new();
        }
        let db = Db::open_for_read_only(&options(DBRecoveryMode::PointInTime), data.join(FOLDER), false);
        let Some(db) = db.ok().filter(|db| is_claimed(db, owner).is_ok()) else { return Vec::new() };
        let keys = [Record::EpochChain(Vec::new()), Record::Retirement(Retirement { approvals: Default::default() })];
        keys.iter().filter_map(|like| decode(db.get(like.key()).ok()??).ok()).collect()
    }

    /// Puts an empty store that must rejoin in the place of a damaged one. Returns where that has gone.
    pub fn replace(data: &Path, owner: Owner, kept: &[Record]) -> Result<PathBuf, OpenError> {
        let draft = tempfile::Builder::new().prefix(".unfinished-").tempdir_in(data);
        let draft = draft.map_err(|error| OpenError::at(data, format!("cannot write in it: {error}")))?;
        Self::create(draft.path(), owner)?;
        let records = [kept, &[Record::Standing(Standing::Rejoining(random_bytes()))]].concat();
        let written = Self::open(draft.path(), owner)?.0.writer().write(&records);
        written.map_err(|error| OpenError::at(data, error))?;
        // In one step, since a start that finds no vote store must not rejoin.
        set_aside(&data.join(FOLDER), |place, aside| {
            fs::rename(draft.path().join(FOLDER), aside)?;
            Ok(renameat_with(CWD, place, CWD, aside, RenameFlags::EXCHANGE)?)
        })
    }

    /// For a replica that is starting: records that the store is a copy, if it is one.
    pub fn note_start(&self, records: &mut Vec<Record>) -> Result<(), OpenError> {
        let was_marked = records.iter().any(|record| matches!(record, Record::Incarnations(_)));
        if copy_detection::is_copy(&self.path, was_marked).map_err(|error| OpenError::at(&self.path, error))? {
            let copied = Incarnations::stored_in(records).copied(random_bytes());
            records.retain(|record| !matches!(record, Record::Incarnations(_)));
            records.push(Record::Incarnations(copied.clone()));
            self.save(copied)?;
        }
        copy_detection::mark_as_original(&self.path).map_err(|error| OpenError::at(&self.path, error))
    }

    /// Takes the operator's word that a copy lacks no vote. False if it was not taken for a copy.
    pub fn vouch(&self, mut records: Vec<Record>) -> Result<bool, OpenError> {
        self.note_start(&mut records)?;
        let incarnations = Incarnations::stored_in(&records);
        let copied = incarnations.doubt == Some(Doubt::Copied);
        if copied {
            self.save(Incarnations { doubt: None, ..incarnations })?;
        }
        Ok(copied)
    }

    /// Any copy that was made before this is then known for one, wherever it is put.
    pub fn outdate_copies(&self) -> Result<(), StoreError> {
        copy_detection::rename_mark(&self.path).map_err(|error| failure(&self.path, error))
    }

    fn save(&self, incarnations: Incarnations) -> Result<(), OpenError> {
        self.writer().write(&[Record::Incarnations(incarnations)]).map_err(|error| OpenError::at(&self.path, error))
    }

    fn records(db: &Db) -> Result<Vec<Record>, StoreError> {
        let mut records = Vec::new();
        for entry in db.iterator(IteratorMode::From(Record::RESTORED.start, Direction::Forward)) {
            let (key, value) = entry.map_err(unreadable)?;
            if *key >= *Record::RESTORED.end {
                break;
            }
            records.push(decode(value)?);
        }
        Ok(records)
    }

    /// A damaged batch is no forgotten vote: the vote names its digest, and peers supply it.
    pub(super) fn body(&self, slot: Height, digest: Digest) -> Result<Option<Batch>, StoreError> {
        let stored = self.db.get_pinned(Record::body_key(slot, digest)).map_err(unreadable);
        match stored.and_then(|body| body.map_or(Ok(None), |body| self.files.read(decode(body)?))) {
            Err(StoreError::Damaged(_)) => Ok(None),
            read => read,
        }
    }

    pub(super) fn files(&self) -> &BodyFiles {
        &self.files
    }

    pub fn writer(&self) -> VoteWriter<'_> {
        VoteWriter { store: self, freed: BTreeMap::new() }
    }
}

pub struct VoteWriter<'a> {
    store: &'a VoteStore,
    /// Where the last deletion from each start ended. Overlapping ones cost RocksDB quadratic memory.
    freed: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl VoteWriter<'_> {
    pub fn write(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let (VoteStore { db, synced: synced_file, files, .. }, mut batch) = (self.store, WriteBatch::default());
        for record in records {
            let value = match record {
                Record::Body { slot, batch } => codec::encode(&files.add(*slot, batch, None)?),
                _ => codec::encode(record),
            };
            batch.put(record.key(), value);
            for range in record.frees() {
                let start = self.freed.insert(range.start.clone(), range.end.clone()).unwrap_or(range.start);
                batch.delete_range(start, range.end);
            }
            if let Record::Standing(_) = record {
                self.freed.clear();
            }
        }
        db.write_opt(batch, &synced()).map_err(store_error)?;
        let noted = synced_file.write_all_at(&db.latest_sequence_number().to_le_bytes(), 0);
        noted.map_err(|error| StoreError::Failed(format!("cannot write {SYNCED_FILE}: {error}")))?;
        records.iter().filter_map(stable_height).try_for_each(|height| files.remove_below(height + 1))
    }
}
