//! Decides when this voter tells the cluster whether its disk is nearly full.

use quorate_types::{TICKS_PER_TIMEOUT, Ticks};

#[derive(Default)]
pub struct DiskReporter {
    /// `None` until the driver has said.
    low: Option<bool>,
    next_report: Ticks,
}

impl DiskReporter {
    pub fn measured(&mut self, low: bool) {
        self.low = Some(low);
    }

    /// It reports again whenever the state has it wrong, since a leader may order an old report late.
    pub fn report(&mut self, recorded: bool, now: Ticks) -> Option<bool> {
        let low = self.low.filter(|&low| low != recorded && now >= self.next_report)?;
        self.next_report = now + TICKS_PER_TIMEOUT;
        Some(low)
    }
}
