//! Tells an event loop which calls have finished, with one wake-up for as many as there are.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;

struct Shared {
    finished: Mutex<Vec<u64>>,
    reader: UnixStream,
    writer: UnixStream,
}

#[pyclass(frozen, module = "quorate._native")]
pub struct Mailbox(Arc<Shared>);

#[pymethods]
impl Mailbox {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self(Arc::new(Shared { finished: Mutex::default(), reader, writer })))
    }

    /// It is readable whenever `take` has something.
    fn fileno(&self) -> RawFd {
        self.0.reader.as_raw_fd()
    }

    fn take(&self) -> Vec<u64> {
        // Read first, so that a call which finishes in between wakes the loop again.
        let _ = (&self.0.reader).read(&mut [0; 64]);
        std::mem::take(&mut self.0.finished.lock().expect("nothing panics while it is held"))
    }
}

impl Mailbox {
    pub fn notice(&self, number: u64) -> Notice {
        Notice { mailbox: self.0.clone(), number }
    }
}

/// Reports a call when it is dropped, so however the call ends.
pub struct Notice {
    mailbox: Arc<Shared>,
    number: u64,
}

impl Drop for Notice {
    fn drop(&mut self) {
        let mut finished = self.mailbox.finished.lock().expect("nothing panics while it is held");
        finished.push(self.number);
        let is_first = finished.len() == 1;
        drop(finished);
        if is_first {
            // A full socket is readable already.
            let _ = (&self.mailbox.writer).write(&[0]);
        }
    }
}
