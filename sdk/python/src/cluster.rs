//! A cluster file, which checks receipts offline.

use std::path::PathBuf;

use pyo3::prelude::*;
use quorate_client::config;

use crate::failure::Failure;
use crate::per_process::PerProcess;
use crate::results::{Object, ToPython};

#[pyclass(frozen, module = "quorate._native")]
pub struct Cluster {
    loaded: PerProcess<config::Cluster>,
    path: PathBuf,
    text: String,
    #[pyo3(get)]
    id: String,
}

impl Cluster {
    /// It has a lock, so the child of a fork needs one of its own.
    pub fn get(&self) -> Result<config::Cluster, Failure> {
        match self.loaded.here() {
            Some(cluster) => Ok(cluster.clone()),
            None => Ok(config::Cluster::read_from(&self.path, &self.text)?),
        }
    }
}

#[pymethods]
impl Cluster {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let text = py.detach(|| config::read_text(&path)).map_err(Failure::from)?;
        let cluster = py.detach(|| config::Cluster::read_from(&path, &text)).map_err(Failure::from)?;
        let id = cluster.members().cluster().to_string();
        Ok(Self { loaded: PerProcess::new(cluster), path: std::path::absolute(path)?, text, id })
    }

    fn verify_receipt<'py>(&self, py: Python<'py>, text: &str) -> Object<'py> {
        py.detach(|| self.get()?.verify_receipt(text).map_err(Failure::from))?.to_python(py)
    }
}
