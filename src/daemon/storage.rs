//! The two threads that use the disk. Each ends when its sender is dropped, or at its first error.

use std::sync::mpsc::{self, Sender};
use std::thread::Scope;

use prometheus::Histogram;

use super::{Desk, Wake, named};
use crate::app::Applications;
use crate::consensus::Record;
use crate::execution::StoreError;
use crate::replica::{Input, Job, Seat, Stored, Worker};
use crate::store::{StateStore, VoteStore};

pub fn start_vote_writer<'s>(
    scope: &'s Scope<'s, '_>,
    votes: &'s VoteStore,
    syncs: Histogram,
    desk: Desk,
) -> Sender<Vec<Record>> {
    let (writes, queue) = mpsc::channel::<Vec<Record>>();
    let thread = move || {
        let mut writer = votes.writer();
        serve(queue, &desk, |records| {
            syncs.observe_closure_duration(|| writer.write(&records)).map(|()| Input::Synced)
        });
    };
    named("votes").spawn_scoped(scope, thread).expect("a thread can be started");
    writes
}

/// Returns the worker's queue, and what the replica starts from.
pub fn start_worker<'s>(
    scope: &'s Scope<'s, '_>,
    seat: &'s Seat,
    applications: Applications,
    state: &'s StateStore,
    votes: &'s VoteStore,
    records: Vec<Record>,
    desk: Desk,
) -> Result<(Sender<Job>, Stored), StoreError> {
    let (jobs, queue) = mpsc::channel();
    let (ready, started) = mpsc::channel();
    let thread = move || {
        let worker = state.disk(votes).and_then(|disk| Worker::new(seat, applications, disk));
        let _ = ready.send(worker.as_ref().map(|worker| worker.stored(records)).map_err(StoreError::clone));
        if let Ok(mut worker) = worker
            && serve(queue, &desk, |job| worker.run(job).map(Input::Done))
            && let Err(error) = worker.close()
        {
            tracing::warn!("the next start will run the last blocks again: {error}");
        }
    };
    named("worker").spawn_scoped(scope, thread).expect("a thread can be started");
    Ok((jobs, started.recv().expect("the worker reports before it ends")?))
}

/// False if the work failed.
fn serve<T>(queue: mpsc::Receiver<T>, desk: &Desk, mut work: impl FnMut(T) -> Result<Input, StoreError>) -> bool {
    for item in queue {
        match work(item) {
            Ok(input) => desk.take_turn(Wake::Inputs(vec![input])),
            Err(error) => {
                desk.take_turn(Wake::Failed(error));
                return false;
            }
        }
    }
    true
}
