//! One client's thread, from its start until it is closed or dropped.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use quorate_client::config::load_key;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::arguments::Arguments;
use crate::call::Call;
use crate::cluster::Cluster;
use crate::events::Events;
use crate::failure::Failure;
use crate::operations;
use crate::per_process::PerProcess;
use crate::session::Session;

/// Time to tell the replicas that the connections are closed.
const LINGER: Duration = Duration::from_millis(50);

struct Open {
    runtime: Handle,
    /// The thread owns it, so the child of a fork never drops it.
    session: Weak<Session>,
    _stop: oneshot::Sender<()>,
}

#[pyclass(frozen, module = "quorate._native")]
pub struct Connection(PerProcess<Mutex<Option<Open>>>);

impl Connection {
    fn session(&self) -> PyResult<(Arc<Session>, Handle)> {
        let open = self.0.get()?.lock().expect("nothing panics while it is held");
        let session = open.as_ref().and_then(|open| Some((open.session.upgrade()?, open.runtime.clone())));
        drop(open);
        session.ok_or_else(|| Failure::closed().into())
    }
}

#[pymethods]
impl Connection {
    #[new]
    fn new(py: Python<'_>, cluster: &Cluster, key_file: PathBuf, timeout: f64) -> PyResult<Self> {
        let (cluster, key) = (cluster.get()?, py.detach(|| load_key(key_file)).map_err(Failure::from)?);
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        let owned = {
            let _entered = handle.enter();
            Arc::new(Session::new(cluster, key, Duration::from_secs_f64(timeout)))
        };
        let session = Arc::downgrade(&owned);
        std::thread::Builder::new().name("quorate".into()).spawn(move || {
            runtime.block_on(async {
                let _ = stopped.await;
                drop(owned);
                tokio::time::sleep(LINGER).await;
            });
        })?;
        Ok(Self(PerProcess::new(Mutex::new(Some(Open { runtime: handle, session, _stop: stop })))))
    }

    /// It checks the arguments, and sends nothing yet.
    #[pyo3(signature = (operation, /, **arguments))]
    fn call(&self, operation: &str, arguments: Option<Bound<'_, PyDict>>) -> PyResult<Call> {
        let (session, runtime) = self.session()?;
        Ok(Call::new(operations::prepare(session, operation, &Arguments(arguments))?, &runtime))
    }

    #[pyo3(signature = (**arguments))]
    fn follow_events(&self, arguments: Option<Bound<'_, PyDict>>) -> PyResult<Events> {
        let ((session, runtime), arguments) = (self.session()?, Arguments(arguments));
        Ok(Events::new(session.client.clone(), arguments.get("party")?, arguments.get("start")?, runtime))
    }

    fn close(&self) {
        if let Some(open) = self.0.here() {
            open.lock().expect("nothing panics while it is held").take();
        }
    }
}
