//! Takes a write buffer to RocksDB: brings the state's sum up to date, and writes the entries and their tip in one step.
//!
//! A large buffer becomes a table file, which RocksDB takes as it is. That spares it the log and the memtable.

use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard};

use quorate_replica::execution::{ChainTip, StoreError, Tip};
use quorate_types::codec;
use quorate_types::crypto::lthash::StateSum;
use quorate_types::limits::MIB;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rocksdb::WriteBatch;

use super::stored_state::{StoredState, TIP_KEY};
use super::write_buffer::WriteBuffer;

/// Smaller files would be too many.
pub const LEAST_TABLE_BYTES: usize = 4 * MIB;
const HASHER_NICENESS: i32 = 4;
const HASHER_THREADS: usize = 4;
const ENTRIES_PER_PIECE: usize = 512;
const ENTRIES_PER_STEP: usize = 8 * ENTRIES_PER_PIECE;
/// Hashing an entry takes about this many times as long as writing it.
const HASHING_SHARES: usize = 3;

/// They wait for the disk, so they are not the threads that check signatures. They give way to those that a client is
/// waiting for, where the system allows it: on Linux a priority is one thread's.
static HASHERS: LazyLock<ThreadPool> = LazyLock::new(|| {
    let pool = ThreadPoolBuilder::new().num_threads(HASHER_THREADS).thread_name(|_| "hasher".into());
    pool.start_handler(|_| _ = rustix::process::nice(HASHER_NICENESS)).build().expect("a thread can be started")
});

#[derive(Clone)]
pub enum FlushError {
    /// An old value is damaged. Nothing has been written, and the store still works.
    Unsummable(String),
    Store(StoreError),
}

impl FlushError {
    pub fn of_reading(error: StoreError) -> Self {
        if let StoreError::Damaged(cause) = error { Self::Unsummable(cause) } else { Self::Store(error) }
    }

    pub fn into_store_error(self) -> StoreError {
        match self {
            Self::Unsummable(cause) => StoreError::Damaged(cause),
            Self::Store(error) => error,
        }
    }
}

impl From<StoreError> for FlushError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

type Outcome = Result<Tip, FlushError>;

#[derive(Default)]
struct Progress {
    /// The part of the buffer that it has been through.
    bytes: usize,
    outcome: Option<Outcome>,
}

pub struct Flush {
    pub buffer: WriteBuffer,
    pub chain: ChainTip,
    pub is_checkpoint: bool,
    progress: Mutex<Progress>,
    progressed: Condvar,
}

/// The sum once these entries of a buffer are written.
pub fn sum_with(
    mut sum: StateSum,
    (buffer, places): (&WriteBuffer, &[u32]),
    stored: &StoredState,
    to_write: bool,
) -> Result<StateSum, StoreError> {
    let difference = |piece: &[u32]| stored.difference(buffer.entries(piece), to_write);
    let differences: Result<Vec<_>, _> = match places.len() {
        ..=ENTRIES_PER_PIECE => [places].into_iter().map(difference).collect(),
        _ => HASHERS.install(|| places.par_chunks(ENTRIES_PER_PIECE).map(difference).collect()),
    };
    differences?.iter().for_each(|difference| sum.merge(difference));
    Ok(sum)
}

impl Flush {
    pub fn new(buffer: WriteBuffer, chain: ChainTip, is_checkpoint: bool) -> Arc<Self> {
        Arc::new(Self { buffer, chain, is_checkpoint, progress: Mutex::default(), progressed: Condvar::new() })
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().expect("nothing panics while it is held")
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.progress().outcome.clone()
    }

    /// Until it has ended, or been through this much.
    pub fn wait_for(&self, bytes: usize) -> Option<Outcome> {
        drop(self.progressed.wait_while(self.progress(), |it| it.outcome.is_none() && it.bytes < bytes));
        self.outcome()
    }

    pub fn end(&self, outcome: Outcome) {
        self.report(|progress| progress.outcome = Some(outcome));
    }

    fn report(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.progress());
        self.progressed.notify_all();
    }

    /// `sum` is that of the stored state. The blocks and the state are durable once this has succeeded.
    pub fn run(&self, stored: &StoredState, sum: StateSum) {
        self.end(self.write(stored, sum));
    }

    fn write(&self, stored: &StoredState, mut sum: StateSum) -> Outcome {
        let (store, family, places) = (&stored.store, stored.family(), self.buffer.sorted());
        let (steps, mut shares_done) = (places.chunks(ENTRIES_PER_STEP), 0);
        let mut count = |shares| {
            shares_done += shares;
            let bytes = self.buffer.size() * shares_done / (steps.len() * (HASHING_SHARES + 1));
            self.report(|progress| progress.bytes = bytes);
        };
        for step in steps.clone() {
            stored.hashes.allow_for(sum.entries());
            sum = sum_with(sum, (&self.buffer, step), stored, true).map_err(FlushError::of_reading)?;
            count(HASHING_SHARES);
        }
        let tip = self.chain.with(sum);
        if self.buffer.size() < LEAST_TABLE_BYTES {
            let mut batch = WriteBatch::with_capacity_bytes(self.buffer.size());
            batch.put_cf(&family, TIP_KEY, codec::encode(&tip));
            self.buffer.entries(&places).for_each(|(key, value)| match value {
                Some(value) => batch.put_cf(&family, key, value),
                None => batch.delete_cf(&family, key),
            });
            store.db.write(batch).map_err(|error| store.unwritable(error)).and_then(|()| store.sync())?;
        } else {
            // The state must never outlast its blocks.
            store.sync()?;
            store.ingest(stored.name, |table| {
                table.put(TIP_KEY, codec::encode(&tip))?;
                for step in steps.clone() {
                    self.buffer.entries(step).try_for_each(|(key, value)| match value {
                        Some(value) => table.put(key, value),
                        None => table.delete(key),
                    })?;
                    count(1);
                }
                Ok(())
            })?;
        }
        Ok(tip)
    }
}
