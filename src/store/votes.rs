//! The vote store. Every write is synced.

use std::collections::BTreeMap;
use std::path::Path;

use rocksdb::{DB, DBCompressionType, DBRecoveryMode, Direction, ErrorKind, IteratorMode, Options, WriteBatch};

use super::{OpenError, Owner, claim, common_options, decode, is_claimed, synced};
use crate::consensus::Record;
use crate::crypto::Digest;
use crate::execution::StoreError;
use crate::message::Batch;
use crate::types::limits::MIB;
use crate::types::{Height, codec};

const FOLDER: &str = "votes";
const UNTRUSTED: &str = "A replica that may have forgotten its votes must not vote again";

pub struct VoteStore(DB);

fn options() -> Options {
    let mut options = common_options();
    // The default mode opens a damaged log, and silently drops the synced votes after the damage.
    options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
    options.set_write_buffer_size(32 * MIB);
    options.set_compression_type(DBCompressionType::None);
    options
}

impl VoteStore {
    pub(super) fn create(data: &Path, owner: Owner) -> Result<(), OpenError> {
        let path = data.join(FOLDER);
        let mut options = options();
        options.create_if_missing(true);
        options.set_error_if_exists(true);
        let db = DB::open(&options, &path).map_err(|error| OpenError::at(&path, error))?;
        claim(&db, owner).map_err(|error| OpenError::at(&path, error))
    }

    /// Returns the store, and the records that a restart needs.
    pub fn open(data: &Path, owner: Owner) -> Result<(Self, Vec<Record>), OpenError> {
        let path = data.join(FOLDER);
        let untrusted = |cause: &dyn std::fmt::Display| OpenError::at(&path, format!("{cause}. {UNTRUSTED}"));
        // RocksDB does not notice that its live log is gone.
        let files = path.read_dir().map_err(|error| untrusted(&format_args!("cannot read the vote store: {error}")))?;
        if !files.flatten().any(|file| file.path().extension().is_some_and(|extension| extension == "log")) {
            return Err(untrusted(&"the vote store is empty, or its log is missing"));
        }
        let db = DB::open(&options(), &path).map_err(|error| match error.kind() {
            ErrorKind::IOError => OpenError::at(&path, error),
            _ => untrusted(&format_args!("the vote store is damaged: {error}")),
        })?;
        if !is_claimed(&db, owner).map_err(|error| OpenError::at(&path, error))? {
            return Err(untrusted(&"the vote store names no owner"));
        }
        let store = Self(db);
        let records = store.records().map_err(|error| untrusted(&error))?;
        Ok((store, records))
    }

    fn records(&self) -> Result<Vec<Record>, StoreError> {
        let mut records = Vec::new();
        for entry in self.0.iterator(IteratorMode::From(Record::RESTORED.start, Direction::Forward)) {
            let (key, value) = entry?;
            if *key >= *Record::RESTORED.end {
                break;
            }
            records.push(decode(value)?);
        }
        Ok(records)
    }

    pub(super) fn body(&self, slot: Height, digest: Digest) -> Result<Option<Batch>, StoreError> {
        Ok(match self.0.get_pinned(Record::body_key(slot, digest))?.map(decode).transpose()? {
            Some(Record::Body { batch, .. }) => Some(batch),
            _ => None,
        })
    }

    pub fn writer(&self) -> VoteWriter<'_> {
        VoteWriter { db: &self.0, freed: BTreeMap::new() }
    }
}

pub struct VoteWriter<'a> {
    db: &'a DB,
    /// Where the last deletion from each start ended. Overlapping ones cost RocksDB quadratic memory.
    freed: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl VoteWriter<'_> {
    pub fn write(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        for record in records {
            batch.put(record.key(), codec::encode(record));
            for range in record.frees() {
                let start = self.freed.insert(range.start.clone(), range.end.clone()).unwrap_or(range.start);
                batch.delete_range(start, range.end);
            }
        }
        Ok(self.db.write_opt(batch, &synced())?)
    }
}
