//! A party's events, read ahead. Waiting takes none of them, so a wait that is cancelled loses none.

use std::sync::Arc;

use pyo3::prelude::*;
use quorate_app::ledger::Event;
use quorate_client::{Client, Error};
use quorate_types::crypto::PublicKey;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc};
use tokio::task::AbortHandle;

use crate::call::{Call, Work};
use crate::failure::Failure;
use crate::per_process::PerProcess;
use crate::results::{Object, ToPython};

const READ_AHEAD: usize = 1000;

struct Queue {
    first: Option<Result<Event, Error>>,
    rest: mpsc::Receiver<Result<Event, Error>>,
}

struct Reader {
    queue: Arc<Mutex<Queue>>,
    task: AbortHandle,
    runtime: Handle,
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[pyclass(frozen, module = "quorate._native")]
pub struct Events(PerProcess<Reader>);

impl Events {
    pub fn new(client: Client, party: Option<PublicKey>, start: u64, runtime: Handle) -> Self {
        let (sender, rest) = mpsc::channel(READ_AHEAD);
        let task = runtime.spawn(async move {
            let mut follower = client.follow_events(party, start);
            loop {
                let event = follower.next().await;
                let is_last = event.is_err();
                if sender.send(event).await.is_err() || is_last {
                    return;
                }
            }
        });
        let queue = Arc::new(Mutex::new(Queue { first: None, rest }));
        Self(PerProcess::new(Reader { queue, task: task.abort_handle(), runtime }))
    }
}

#[pymethods]
impl Events {
    /// The next event, or `None` if it has yet to come. An error is raised by every later call too.
    fn take<'py>(&self, py: Python<'py>) -> Object<'py> {
        let next = self.0.get()?.queue.try_lock().ok().and_then(|mut queue| {
            let next = queue.first.take().or_else(|| queue.rest.try_recv().ok());
            queue.first = next.as_ref().and_then(|next| next.as_ref().err().cloned()).map(Err);
            next
        });
        next.transpose().map_err(Failure::of_read)?.to_python(py)
    }

    /// A call that ends once there is something to take.
    fn arrival(&self) -> PyResult<Call> {
        let Reader { queue, runtime, .. } = self.0.get()?;
        let queue = queue.clone();
        let wait = async move {
            let mut queue = queue.lock().await;
            if queue.first.is_none() {
                queue.first = Some(queue.rest.recv().await.ok_or_else(Failure::closed)?);
            }
            Ok(())
        };
        Ok(Call::new(Work::new(false, wait), runtime))
    }

    fn close(&self) {
        if let Some(reader) = self.0.here() {
            reader.task.abort();
        }
    }
}
