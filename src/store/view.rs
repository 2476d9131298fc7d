//! The state after the latest block: write buffers over what RocksDB has. The worker changes it a whole block at a time,
//! so another thread can answer reads from it.

use std::collections::VecDeque;
use std::sync::{Arc, RwLock, RwLockReadGuard, RwLockWriteGuard};

use quorate_app::Visitor;
use quorate_replica::execution::{Executor, StateReader, StoreError, scan_over};
use quorate_replica::{Done, ReadJob};

use super::flush::Flush;
use super::stored_state::StoredState;
use super::write_buffer::{KeyHash, WriteBuffer};

pub(super) struct Layers {
    pub active: WriteBuffer,
    /// The newest first. Each stays until RocksDB has all of it.
    pub flushing: VecDeque<Arc<Flush>>,
    pub stored: Arc<StoredState>,
    /// As it stood after that block, unless the state is not to be read.
    pub executor: Option<Executor>,
}

impl Layers {
    pub fn over(stored: Arc<StoredState>) -> Self {
        Self { active: WriteBuffer::default(), flushing: VecDeque::new(), stored, executor: None }
    }

    /// The newest first.
    pub fn buffers(&self) -> impl DoubleEndedIterator<Item = &WriteBuffer> {
        [&self.active].into_iter().chain(self.flushing.iter().map(|flush| &flush.buffer))
    }

    fn scan_below(&self, depth: usize, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        let Some(buffer) = self.buffers().nth(depth) else { return self.stored.scan(from, visit) };
        let changes = buffer.entries_from(from).map(|(key, value)| (key, Some(value)));
        scan_over(changes, visit, |visit| self.scan_below(depth + 1, from, visit))
    }
}

impl StateReader for Layers {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let hash = KeyHash::of(key);
        match self.buffers().find_map(|buffer| buffer.get(key, hash)) {
            Some(value) => Ok(value.map(<[u8]>::to_vec)),
            None => self.stored.get(key, hash),
        }
    }

    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        self.scan_below(0, from, visit)
    }
}

#[derive(Clone)]
pub struct StateView(Arc<RwLock<Layers>>);

impl StateView {
    pub(super) fn of(layers: Layers) -> Self {
        Self(Arc::new(RwLock::new(layers)))
    }

    pub(super) fn read(&self) -> RwLockReadGuard<'_, Layers> {
        self.0.read().expect("a panic of the worker's own ends the process")
    }

    pub(super) fn write(&self) -> RwLockWriteGuard<'_, Layers> {
        self.0.write().expect("a panic of the worker's own ends the process")
    }

    pub fn answer(&self, job: ReadJob) -> Result<Done, StoreError> {
        let layers = self.read();
        job.run(layers.executor.as_ref(), &*layers)
    }
}
