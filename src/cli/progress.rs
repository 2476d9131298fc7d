//! Lines on standard error that show a long command to be moving.

use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(2);

pub struct Progress {
    unit: &'static str,
    total: u64,
    started: Instant,
    shown: Instant,
}

impl Progress {
    pub fn new(unit: &'static str, total: u64) -> Self {
        Self { unit, total, started: Instant::now(), shown: Instant::now() }
    }

    pub fn reach(&mut self, done: u64) {
        if self.shown.elapsed() >= PERIOD {
            self.shown = Instant::now();
            let rate = done as f64 / self.started.elapsed().as_secs_f64();
            eprintln!("{done} of {} {}, {rate:.1} a second", self.total, self.unit);
        }
    }
}
