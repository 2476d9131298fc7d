//! The hashed state. Changes gather in a write buffer, which is flushed at each checkpoint or once it is full, while the
//! next one fills. So an entry is hashed and written once, however often it has changed.
//!
//! Blocks can be run again, and each flush is atomic, so a crash always leaves the state of one block.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use quorate_app::Visitor;
use quorate_replica::Snapshot;
use quorate_replica::execution::{ChainTip, Change, Executor, StateReader, StoreError, Tip};
use quorate_types::limits::{KIB, MIB};
use quorate_types::message::StateEntry;
use quorate_types::{Height, codec};
use rocksdb::{SnapshotWithThreadMode, WriteBatch};

use super::families::{Db, Families, Family, STATES, uncached};
use super::flush::{Flush, FlushError, LEAST_TABLE_BYTES, sum_with};
use super::stored_state::{StoredState, TIP_KEY, scan};
use super::view::{Layers, StateView};
use super::write_buffer::WriteBuffer;
use super::{CheckpointPace, decode, synced, unreadable};

const LIVE_KEY: &[u8] = b"live state";

const MAX_BUFFER_BYTES: usize = 60 * MIB;
/// How far the buffers that wait may run ahead of the flush that is under way. Blocks then slow to its pace, and never
/// stop for the whole of it.
const LEAD_BYTES: usize = 8 * MIB;
/// A smaller buffer is flushed before the worker goes on.
const LEAST_BACKGROUND_BYTES: usize = MIB;

/// For each buffer, so a start runs about twice this again at most.
const MAX_BLOCK_BYTES_OWED: usize = 512 * MIB;
const BLOCK_OVERHEAD: usize = 32 * KIB;

pub type Pin<'a> = (SnapshotWithThreadMode<'a, Db>, Family<'a>);

pub struct Entries<'a> {
    store: &'a Arc<Families>,
    /// One family holds the state and the other stages a snapshot. Installing it swaps their roles.
    live: bool,
    stored: Arc<StoredState>,
    view: StateView,
    /// Of the active buffer, if any block is in it, and the size of those blocks.
    chain: Option<ChainTip>,
    block_bytes: usize,
    /// That of the oldest flush. No other has begun.
    flusher: Option<JoinHandle<()>>,
    checkpoints: Vec<Snapshot<Pin<'a>>>,
    pace: CheckpointPace,
    /// Fresh memory costs a page fault for every few entries.
    spare: Option<WriteBuffer>,
    filter_scan: Option<(JoinHandle<()>, Arc<AtomicBool>)>,
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    std::thread::Builder::new().name(name.into()).spawn(work).expect("a thread can be started")
}

/// The size of the buffers that must be flushed for the checkpoint that is under way, if there is one.
fn owed_for_checkpoint(layers: &Layers) -> Option<usize> {
    let flushes = layers.flushing.iter().skip_while(|flush| !flush.is_checkpoint);
    flushes.map(|flush| flush.buffer.size()).reduce(|sum, size| sum + size)
}

impl<'a> Entries<'a> {
    pub fn open(store: &'a Arc<Families>) -> Result<Self, StoreError> {
        let live = store.db.get(LIVE_KEY).map_err(unreadable)?.map(decode).transpose()?.unwrap_or(false);
        Ok(Self::of(store, live, None))
    }

    /// Whoever holds `view` goes on to read this state.
    fn of(store: &'a Arc<Families>, live: bool, view: Option<StateView>) -> Self {
        let stored = Arc::new(StoredState::new(store.clone(), STATES[usize::from(live)]));
        let layers = || Layers::over(stored.clone());
        let view = view.inspect(|view| *view.write() = layers()).unwrap_or_else(|| StateView::of(layers()));
        let (chain, block_bytes, flusher, checkpoints, pace, spare, filter_scan) = Default::default();
        Self { store, live, stored, view, chain, block_bytes, flusher, checkpoints, pace, spare, filter_scan }
    }

    pub fn view(&self) -> &StateView {
        &self.view
    }

    pub fn family(&self) -> Family<'a> {
        self.store.get(self.stored.name)
    }

    /// It hashes whatever has yet to be flushed.
    pub fn tip(&self) -> Result<Option<Tip>, StoreError> {
        let failure = self.oldest_flush().and_then(|flush| flush.wait_for(usize::MAX)?.err());
        failure.map_or(Ok(()), |failure| Err(failure.into_store_error()))?;
        let (layers, stored) = (self.view.read(), self.stored.tip()?);
        let Some(chain) = self.chain.as_ref().or(layers.flushing.front().map(|flush| &flush.chain)) else {
            let mut stray = false;
            if stored.is_none() {
                layers.scan(&[], &mut |_, _| std::mem::replace(&mut stray, true))?;
            }
            // A damaged log can lose the write that installed a snapshot, and keep its entries.
            return if stray {
                Err(StoreError::Damaged("the state has entries, and no tip".into()))
            } else {
                Ok(stored)
            };
        };
        let mut all = WriteBuffer::default();
        all.extend(layers.buffers().rev().flat_map(|buffer| buffer.entries_from(&[])));
        let sum = stored.map(|tip| tip.sum).unwrap_or_default();
        sum_with(sum, (&all, &all.sorted()), &self.stored, false).map(|sum| Some(chain.with(sum)))
    }

    fn oldest_flush(&self) -> Option<Arc<Flush>> {
        self.view.read().flushing.back().cloned()
    }

    /// A crash that keeps the next write to the log keeps the state of this block, or of a later one.
    pub fn lasting_height(&self) -> Result<Height, StoreError> {
        Ok(self.stored.tip()?.map_or(Height::ZERO, |tip| tip.header.height))
    }

    pub fn count_block(&mut self, bytes: usize) {
        self.block_bytes += BLOCK_OVERHEAD + bytes;
    }

    pub fn apply(&mut self, changes: Vec<Change>, executor: &Executor) -> Result<(), StoreError> {
        let mut layers = self.view.write();
        layers.active.extend(changes.iter().map(|(key, value)| (&key[..], value.as_deref())));
        (layers.executor, self.chain) = (Some(executor.clone()), Some(executor.tip().clone()));
        let is_full = layers.active.size() >= MAX_BUFFER_BYTES || self.block_bytes >= MAX_BLOCK_BYTES_OWED;
        drop(layers);
        if is_full && !self.store.read_only {
            self.queue_flush(false);
        }
        let (height, interval) = (executor.tip().header.height, executor.members().rules().checkpoint_interval);
        let pace = self.pace;
        self.advance(|layers| {
            let waiting: usize = layers.buffers().rev().skip(1).map(WriteBuffer::size).sum();
            let for_checkpoint = owed_for_checkpoint(layers).map_or(0, |owed| pace.due(owed, height, interval));
            waiting.saturating_sub(LEAD_BYTES).max(for_checkpoint)
        })
    }

    fn queue_flush(&mut self, checkpoint: bool) {
        let Some(chain) = self.chain.take() else { return };
        let (mut layers, spare) = (self.view.write(), self.spare.take());
        let next = match layers.active.size() {
            ..LEAST_TABLE_BYTES => WriteBuffer::default(),
            _ => spare.unwrap_or_else(|| WriteBuffer::with_capacity(MAX_BUFFER_BYTES + LEAD_BYTES)),
        };
        let flush = Flush::new(std::mem::replace(&mut layers.active, next), chain, checkpoint);
        layers.flushing.push_front(flush);
        self.block_bytes = 0;
    }

    /// Takes in the flushes that have ended, and starts the next. It waits until the one that is under way has been
    /// through as many bytes as `due` says.
    fn advance(&mut self, due: impl Fn(&Layers) -> usize) -> Result<(), StoreError> {
        while let Some(flush) = self.oldest_flush() {
            if self.flusher.is_none() && flush.outcome().is_none() {
                self.begin(&flush);
            }
            let due = due(&self.view.read());
            let Some(outcome) = flush.wait_for(due) else { break };
            self.join_flusher();
            match outcome {
                Ok(tip) => self.checkpoints.extend(flush.is_checkpoint.then(|| Snapshot { pin: self.pin(), tip })),
                // It stays where it is, and `check_sum` says so.
                Err(FlushError::Unsummable(_)) => break,
                Err(FlushError::Store(error)) => return Err(error),
            }
            self.view.write().flushing.pop_back();
            let emptied = Arc::into_inner(flush).map(|flush| flush.buffer).filter(|it| it.size() >= LEAST_TABLE_BYTES);
            self.spare = emptied.map(|mut buffer| (buffer.clear(), buffer).1);
        }
        Ok(())
    }

    fn begin(&mut self, flush: &Arc<Flush>) {
        let (flush, stored) = (flush.clone(), self.stored.clone());
        let sum = match stored.tip() {
            Ok(tip) => tip.map(|tip| tip.sum).unwrap_or_default(),
            Err(error) => return flush.end(Err(FlushError::of_reading(error))),
        };
        if let Some(bits) = stored.filter.begin_if_due(&sum) {
            self.end_filter_scan();
            let (stored, cancelled) = (stored.clone(), Arc::<AtomicBool>::default());
            let flag = cancelled.clone();
            self.filter_scan = Some((spawn("key-filter", move || stored.fill_filter(&bits, &cancelled)), flag));
        }
        match flush.buffer.size() {
            ..LEAST_BACKGROUND_BYTES => flush.run(&stored, sum),
            _ => self.flusher = Some(spawn("flusher", move || flush.run(&stored, sum))),
        }
    }

    fn join_flusher(&mut self) {
        self.flusher.take().into_iter().for_each(|thread| thread.join().expect("its panic ends the process"));
    }

    fn end_filter_scan(&mut self) {
        if let Some((thread, cancelled)) = self.filter_scan.take() {
            cancelled.store(true, Ordering::Relaxed);
            thread.join().expect("its panic ends the process");
        }
    }

    pub fn sync(&mut self) -> Result<(), StoreError> {
        self.queue_flush(false);
        self.advance(|_| usize::MAX).and_then(|()| self.store.sync())
    }

    pub fn begin_checkpoint(&mut self, chain: &ChainTip) -> Result<(), StoreError> {
        // The log's window would otherwise fill while they waited.
        self.advance(|layers| owed_for_checkpoint(layers).map_or(0, |_| usize::MAX))?;
        self.chain = Some(chain.clone());
        self.queue_flush(true);
        self.pace = CheckpointPace::new(chain.header.height, owed_for_checkpoint(&self.view.read()).unwrap_or(0));
        self.advance(|_| 0)
    }

    pub fn take_checkpoints(&mut self) -> Result<Vec<Snapshot<Pin<'a>>>, StoreError> {
        self.advance(|_| 0).map(|()| std::mem::take(&mut self.checkpoints))
    }

    pub fn check_sum(&self) -> Result<(), StoreError> {
        match self.oldest_flush().and_then(|flush| flush.outcome()) {
            Some(Err(FlushError::Unsummable(cause))) => Err(StoreError::Damaged(cause)),
            _ => Ok(()),
        }
    }

    pub fn pin(&self) -> Pin<'a> {
        (self.store.db.snapshot(), self.family())
    }

    pub fn scan_pinned((snapshot, family): &Pin<'a>, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError> {
        scan(snapshot.raw_iterator_cf_opt(family, uncached()), from, visit)
    }

    pub fn clear_staging(&mut self) -> Result<(), StoreError> {
        self.store.empty(STATES[usize::from(!self.live)])
    }

    pub fn stage(&self, entries: &[StateEntry]) -> Result<(), StoreError> {
        let (mut batch, staging) = (WriteBatch::default(), self.store.get(STATES[usize::from(!self.live)]));
        // No true snapshot has that key, so one that does is never installed.
        let entries = entries.iter().filter(|(key, _)| key != TIP_KEY);
        entries.for_each(|(key, value)| batch.put_cf(&staging, key, value));
        self.store.db.write(batch).map_err(|error| self.store.unwritable(error))
    }

    /// The old state stays, as what is staged, until that is cleared.
    pub fn install(&mut self, tip: Option<&Tip>) -> Result<(), StoreError> {
        *self = Self::of(self.store, !self.live, Some(self.view.clone()));
        let mut batch = WriteBatch::default();
        batch.put(LIVE_KEY, codec::encode(&self.live));
        tip.iter().for_each(|tip| batch.put_cf(&self.family(), TIP_KEY, codec::encode(tip)));
        self.store.db.write_opt(batch, &synced()).map_err(|error| self.store.unwritable(error))
    }
}

/// So that no thread uses a family that is about to be dropped, or keeps the store open.
impl Drop for Entries<'_> {
    fn drop(&mut self) {
        self.end_filter_scan();
        self.join_flusher();
    }
}
