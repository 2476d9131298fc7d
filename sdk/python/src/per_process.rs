//! A guard for what must not be touched after `fork`.

use pyo3::PyResult;

use crate::failure::Failure;

/// The child of a fork has none of its parent's threads, and their locks may be held for ever. So there the value can
/// be neither used nor dropped.
pub struct PerProcess<T> {
    value: Option<T>,
    process: u32,
}

impl<T> PerProcess<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: std::process::id() }
    }

    pub fn here(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.process == std::process::id())
    }

    pub fn get(&self) -> PyResult<&T> {
        self.here().ok_or_else(|| Failure::forked().into())
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.here().is_none() {
            std::mem::forget(self.value.take());
        }
    }
}
