//! `quorate._native`: the Rust client, for the Python package.
//!
//! Each client has a thread that never touches Python. Arguments are read, and results are built, by the caller's own
//! thread. So neither the GIL nor the interpreter's exit can stall the connections.

mod arguments;
mod call;
mod cluster;
mod connection;
mod events;
mod failure;
mod mailbox;
mod operations;
mod per_process;
mod receipts;
mod results;
mod session;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;
    use quorate_app::ledger::Ref;

    use crate::arguments::named;
    #[pymodule_export]
    use crate::{call::Call, cluster::Cluster, connection::Connection, events::Events, mailbox::Mailbox};

    /// The ref of the transfer that a party makes with an id.
    #[pyfunction]
    fn ref_of(party: &Bound<'_, PyAny>, id: &Bound<'_, PyAny>) -> PyResult<String> {
        Ok(Ref::of(&named("party", party)?, &named::<String>("id", id)?).to_string())
    }
}
