//! The threads that use the disk. Each ends when its sender is dropped, or at its first error.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::Scope;
use std::time::{Duration, Instant};

use prometheus::Histogram;
use quorate_app::Applications;
use quorate_client::entropy::random_bytes;
use quorate_consensus::Record;
use quorate_replica::execution::StoreError;
use quorate_replica::{ChunkJob, Input, Job, ReadJob, RecoveredState, ReplicaConfig, Worker};

use super::{DriverEvent, READER_THREAD, ReplicaHandle, WORKER_THREAD, named};
use crate::store::{Pruned, StateStore, VoteStore};

const OUTDATE_PERIOD: Duration = Duration::from_secs(1);
const RECLAIM_POLL: Duration = Duration::from_secs(1);
/// While blocks keep coming, RocksDB's own compactions do most of the work.
const BUSY_RECLAIM_PERIOD: Duration = Duration::from_secs(600);
/// It rests this many times as long as it has worked.
const RECLAIM_REST: u32 = 20;

pub fn start_vote_writer<'s>(
    scope: &'s Scope<'s, '_>,
    votes: &'s VoteStore,
    syncs: Histogram,
    handle: ReplicaHandle,
) -> Sender<Vec<Record>> {
    let (writes, queue) = mpsc::channel::<Vec<Record>>();
    let thread = move || {
        let (mut writer, mut outdated) = (votes.writer(), Instant::now());
        serve(queue, &handle, |records| {
            if outdated.elapsed() >= OUTDATE_PERIOD {
                votes.outdate_copies()?;
                outdated = Instant::now();
            }
            syncs.observe_closure_duration(|| writer.write(&records)).map(|()| vec![Input::Synced])
        });
        if let Err(error) = votes.outdate_copies() {
            tracing::warn!("a copy from the last second could pass for this vote store: {error}");
        }
    };
    named("votes").spawn_scoped(scope, thread).expect("a thread can be started");
    writes
}

/// Returns the worker's queue, that of reads, and what the replica starts from.
pub fn start_worker<'s>(
    scope: &'s Scope<'s, '_>,
    config: &'s ReplicaConfig,
    applications: Applications,
    state: &'s StateStore,
    votes: &'s VoteStore,
    records: Vec<Record>,
    handle: ReplicaHandle,
) -> Result<(Sender<Job>, Sender<ReadJob>, RecoveredState), StoreError> {
    let ((jobs, queue), (reads, read_queue), (ready, started)) = (mpsc::channel(), mpsc::channel(), mpsc::channel());
    let ((chunks, chunk_queue), for_chunks, for_reader) = (mpsc::channel(), handle.clone(), handle.clone());
    let read_chunks =
        move || serve(chunk_queue, &for_chunks, |job: ChunkJob<_>| job.run().map(|done| vec![Input::Done(done)]));
    named("snapshots").spawn_scoped(scope, read_chunks).expect("a thread can be started");
    spawn_for_applications(scope, WORKER_THREAD, move || {
        let opened = state.disk(votes).and_then(|disk| Ok((disk.view(), Worker::new(config, applications, disk)?)));
        let (view, mut worker) = match opened {
            Ok(opened) => opened,
            Err(error) => return drop(ready.send(Err(error))),
        };
        if let Some(cause) = worker.discarded_state() {
            tracing::warn!("the state was damaged, and is rebuilt from blocks or from a peer: {cause}");
        }
        let _ = ready.send(Ok((view, worker.stored(records, random_bytes()))));
        if serve(queue, &handle, |job| worker.run(job, |chunk| drop(chunks.send(chunk))))
            && let Err(error) = worker.close()
        {
            tracing::warn!("the next start will run the last blocks again: {error}");
        }
    });
    let (view, stored) = started.recv().expect("the worker reports before it ends")?;
    spawn_for_applications(scope, READER_THREAD, move || {
        serve(read_queue, &for_reader, |read| view.answer(read).map(|done| vec![Input::Done(done)]));
    });
    Ok((jobs, reads, stored))
}

/// A panic that ends `work` is no application's, so it is raised again in a thread that stops the process.
fn spawn_for_applications<'s>(scope: &'s Scope<'s, '_>, name: &'static str, work: impl FnOnce() + Send + 's) {
    let thread = move || {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            let words = panic.downcast::<String>().map_or(format!("the {name} has panicked"), |words| *words);
            let _ = std::thread::spawn(|| std::panic::panic_any(words)).join();
        }
    };
    named(name).spawn_scoped(scope, thread).expect("a thread can be started");
}

/// Gives the space of pruned blocks back, as soon as pruning has paused.
pub fn start_reclaimer<'s>(scope: &'s Scope<'s, '_>, state: &'s StateStore) -> Sender<()> {
    let (running, stopped) = mpsc::channel();
    let thread = move || {
        let (mut seen, mut reclaimed, mut last, mut rest) =
            (Pruned::default(), Pruned::default(), Instant::now(), RECLAIM_POLL);
        while stopped.recv_timeout(rest) == Err(RecvTimeoutError::Timeout) {
            let (earlier, began) = (std::mem::replace(&mut seen, state.pruned()), Instant::now());
            let due = earlier == seen || last.elapsed() >= BUSY_RECLAIM_PERIOD;
            if due && earlier != reclaimed && state.reclaim(earlier) {
                (reclaimed, last) = (earlier, began);
            }
            rest = RECLAIM_POLL.max(RECLAIM_REST * began.elapsed());
        }
    };
    named("reclaimer").spawn_scoped(scope, thread).expect("a thread can be started");
    running
}

/// False if the work failed.
fn serve<T>(
    queue: mpsc::Receiver<T>,
    handle: &ReplicaHandle,
    mut work: impl FnMut(T) -> Result<Vec<Input>, StoreError>,
) -> bool {
    for item in queue {
        match work(item) {
            Ok(inputs) => handle.take_turn(DriverEvent::Inputs(inputs)),
            Err(error) => {
                handle.take_turn(DriverEvent::Failed(error));
                return false;
            }
        }
    }
    true
}
