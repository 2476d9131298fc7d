//! The vote store. Every write is synced.
//!
//! RocksDB takes a damaged length near the end of its log for a torn write, and drops the votes after it.
//! So a file beside the log says how far it has been synced. That file may lag, but is never ahead.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rocksdb::{DB, DBCompressionType, DBRecoveryMode, Direction, ErrorKind, IteratorMode, Options, WriteBatch};

use super::bodies::{Body, BodyFiles};
use super::{OpenError, Owner, claim, common_options, decode, is_claimed, synced};
use crate::consensus::Record;
use crate::crypto::Digest;
use crate::execution::StoreError;
use crate::message::Batch;
use crate::types::limits::MIB;
use crate::types::{Height, codec};

const FOLDER: &str = "votes";
const SYNCED_FILE: &str = "SYNCED";
const UNTRUSTED: &str =
    "A replica that may have forgotten its votes must not vote. To bring it back safely: quorate rejoin NODE.toml";

pub struct VoteStore {
    db: DB,
    synced: File,
    files: BodyFiles,
}

fn options() -> Options {
    let mut options = common_options();
    // The default mode opens a damaged log, and silently drops the synced votes after the damage.
    options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
    options.set_write_buffer_size(32 * MIB);
    options.set_compression_type(DBCompressionType::None);
    options
}

fn untrusted(path: &Path, cause: &dyn std::fmt::Display) -> OpenError {
    OpenError::at(path, format!("{cause}. {UNTRUSTED}"))
}

fn stable_height(record: &Record) -> Option<Height> {
    if let Record::Stable(stable) = record { Some(stable.body.height) } else { None }
}

impl VoteStore {
    pub(super) fn create(data: &Path, owner: Owner) -> Result<(), OpenError> {
        let path = data.join(FOLDER);
        let mut options = options();
        options.create_if_missing(true);
        options.set_error_if_exists(true);
        let db = DB::open(&options, &path).map_err(|error| OpenError::at(&path, error))?;
        let write_zero = |file: File| file.write_all_at(&0u64.to_le_bytes(), 0).and_then(|()| file.sync_all());
        let made = File::create_new(path.join(SYNCED_FILE)).and_then(write_zero);
        made.and_then(|()| File::open(&path)?.sync_all()).map_err(|error| OpenError::at(&path, error))?;
        claim(&db, owner).map_err(|error| OpenError::at(&path, error))
    }

    /// RocksDB does not notice that its live log is gone.
    pub(super) fn require_log(data: &Path) -> Result<(), OpenError> {
        let path = data.join(FOLDER);
        let files = path.read_dir().map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => untrusted(&path, &"the vote store is missing"),
            _ => OpenError::at(&path, format!("cannot read the vote store: {error}")),
        })?;
        let has_log = files.flatten().any(|file| file.path().extension().is_some_and(|extension| extension == "log"));
        if has_log { Ok(()) } else { Err(untrusted(&path, &"the vote store is empty, or its log is missing")) }
    }

    /// Returns the store, and the records that a restart needs.
    pub fn open(data: &Path, owner: Owner) -> Result<(Self, Vec<Record>), OpenError> {
        let path = data.join(FOLDER);
        let untrusted = |cause: &dyn std::fmt::Display| untrusted(&path, cause);
        Self::require_log(data)?;
        let mut last_synced = [0; 8];
        let synced = File::options().read(true).write(true).open(path.join(SYNCED_FILE));
        let synced = synced.and_then(|file| file.read_exact_at(&mut last_synced, 0).map(|()| file));
        let synced = synced.map_err(|error| untrusted(&format_args!("cannot read {SYNCED_FILE}: {error}")))?;
        let db = DB::open(&options(), &path).map_err(|error| match error.kind() {
            ErrorKind::IOError => OpenError::at(&path, error),
            _ => untrusted(&format_args!("the vote store is damaged: {error}")),
        })?;
        if !is_claimed(&db, owner).map_err(|error| OpenError::at(&path, error))? {
            return Err(untrusted(&"the vote store names no owner"));
        }
        if db.latest_sequence_number() < u64::from_le_bytes(last_synced) {
            return Err(untrusted(&"the vote store is damaged: its log has lost votes that were synced"));
        }
        let store = Self { db, synced, files: BodyFiles::open(&path).map_err(|error| OpenError::at(&path, error))? };
        let records = store.records().map_err(|error| untrusted(&error))?;
        Ok((store, records))
    }

    fn records(&self) -> Result<Vec<Record>, StoreError> {
        let (mut records, mut stable) = (Vec::new(), None);
        for entry in self.db.iterator(IteratorMode::From(Record::RESTORED.start, Direction::Forward)) {
            let (key, value) = entry?;
            if *key < *Record::RESTORED.end {
                let record = decode(value)?;
                stable = stable.max(stable_height(&record));
                records.push(record);
            } else if let body @ Body::InFile(slot, _) = decode(value)?
                && Some(slot) > stable
                && !self.files.read(body).is_ok_and(|batch| batch.is_some())
            {
                return Err(StoreError(format!("the file that holds a batch for slot {slot} is missing or damaged")));
            }
        }
        Ok(records)
    }

    pub(super) fn body(&self, slot: Height, digest: Digest) -> Result<Option<Batch>, StoreError> {
        self.db.get_pinned(Record::body_key(slot, digest))?.map_or(Ok(None), |body| self.files.read(decode(body)?))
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
        let (VoteStore { db, synced: synced_file, files }, mut batch) = (self.store, WriteBatch::default());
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
        db.write_opt(batch, &synced())?;
        let noted = synced_file.write_all_at(&db.latest_sequence_number().to_le_bytes(), 0);
        noted.map_err(|error| StoreError(format!("cannot write {SYNCED_FILE}: {error}")))?;
        records.iter().filter_map(stable_height).try_for_each(|height| files.remove_below(height + 1))
    }
}
