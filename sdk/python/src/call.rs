//! Work for a client's thread, which Python can wait for or cancel.

use std::pin::Pin;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use crate::failure::Failure;
use crate::mailbox::{Mailbox, Notice};
use crate::per_process::PerProcess;
use crate::results::{Object, ToPython};

/// How long Ctrl-C may go unnoticed.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

type Answer = Box<dyn for<'py> FnOnce(Python<'py>) -> Object<'py> + Send>;

pub struct Work {
    future: Pin<Box<dyn Future<Output = Answer> + Send>>,
    writes: bool,
}

impl Work {
    pub fn new<T: ToPython + Send + 'static>(
        writes: bool,
        work: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Self {
        let future = Box::pin(async move {
            let result = work.await;
            let answer: Answer = Box::new(move |py| result?.to_python(py));
            answer
        });
        Self { future, writes }
    }

    fn spawn(self, runtime: &Handle, notice: Option<Notice>) -> Running {
        let (sender, answer) = sync_channel(1);
        let task = runtime.spawn(async move {
            let _notice = notice;
            // The caller may have stopped waiting.
            let _ = sender.send(self.future.await);
        });
        Running { answer, task: task.abort_handle(), writes: self.writes }
    }
}

/// Dropping it cancels the steps that are left. An operation that the client has queued may still run.
struct Running {
    answer: Receiver<Answer>,
    task: AbortHandle,
    writes: bool,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

enum Stage {
    Ready(Work, Handle),
    Running(Running),
    Over,
}

#[pyclass(frozen, module = "quorate._native")]
pub struct Call(PerProcess<Mutex<Stage>>);

impl Call {
    pub fn new(work: Work, runtime: &Handle) -> Self {
        Self(PerProcess::new(Mutex::new(Stage::Ready(work, runtime.clone()))))
    }

    fn stage(&self) -> PyResult<MutexGuard<'_, Stage>> {
        Ok(self.0.get()?.lock().expect("nothing panics while it is held"))
    }
}

impl Stage {
    fn run(&mut self, notice: Option<Notice>) -> PyResult<Running> {
        match std::mem::replace(self, Self::Over) {
            Self::Ready(work, runtime) => Ok(work.spawn(&runtime, notice)),
            Self::Running(running) => Ok(running),
            Self::Over => Err(PyRuntimeError::new_err("the call is over")),
        }
    }
}

#[pymethods]
impl Call {
    /// The mailbox gets this number once `result` will not wait.
    fn start(&self, mailbox: &Mailbox, number: u64) -> PyResult<()> {
        let mut stage = self.stage()?;
        *stage = Stage::Running(stage.run(Some(mailbox.notice(number)))?);
        Ok(())
    }

    /// Starts it if need be, and waits without the GIL.
    fn result<'py>(&self, py: Python<'py>) -> Object<'py> {
        let mut running = self.stage()?.run(None)?;
        if let Ok(answer) = running.answer.try_recv() {
            return answer(py);
        }
        loop {
            let answer = &mut running.answer;
            match py.detach(move || answer.recv_timeout(SIGNAL_INTERVAL)) {
                Ok(answer) => return answer(py),
                Err(RecvTimeoutError::Disconnected) => return Err(Failure::stopped(running.writes).into()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let signals = py.check_signals();
            // A signal's handler may have forked.
            if let Err(forked) = self.0.get() {
                std::mem::forget(running);
                return Err(signals.err().unwrap_or(forked));
            }
            signals?;
        }
    }

    fn cancel(&self) {
        if let Ok(mut stage) = self.stage() {
            *stage = Stage::Over;
        }
    }
}
