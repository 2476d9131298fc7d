//! What the main thread sees to between ticks: free space, and telling systemd that the loop turns.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use quorate_types::limits::MIB;
use sd_notify::NotifyState;

use super::DaemonError;
use super::metrics::Metrics;
use crate::store::free_bytes;

const NOTICE_PERIOD: Duration = Duration::from_secs(1);

pub struct Watchdog {
    pub data: PathBuf,
    pub min_free_bytes: u64,
    pub metrics: Arc<Metrics>,
    pub last_notice: Option<Instant>,
    pub disk_is_low: bool,
}

impl Watchdog {
    /// After each tick. The first says that the replica is ready, whether or not it has a quorum.
    pub fn keep(&mut self) -> Result<(), DaemonError> {
        if self.last_notice.is_none_or(|last| last.elapsed() >= NOTICE_PERIOD)
            && let Some(reading) = self.metrics.latest()
        {
            self.last_notice = Some(Instant::now());
            let (status, why) = (reading.status, reading.unready().map(|why| format!("; {why}")).unwrap_or_default());
            let words = format!("{} in epoch {}, at height {}{why}", status.duty, status.epoch, status.height);
            let _ = sd_notify::notify(&[NotifyState::Ready, NotifyState::Watchdog, NotifyState::Status(&words)]);
        }
        let free = require_room(&self.data, self.min_free_bytes)?;
        // It takes a quarter more to be clear again, so that the alarm does not flap.
        let margin = if self.disk_is_low { self.min_free_bytes / 4 } else { 0 };
        self.disk_is_low = free < 2 * self.min_free_bytes + margin;
        Ok(())
    }
}

/// Returns the free space. A folder that cannot be measured is left for the stores to report.
pub fn require_room(data: &Path, min_free_bytes: u64) -> Result<u64, DaemonError> {
    match free_bytes(data) {
        Ok(free) if free < min_free_bytes => Err(DaemonError::NoRoom {
            data: data.into(),
            free_mib: free / MIB as u64,
            min_mib: min_free_bytes / MIB as u64,
        }),
        free => Ok(free.unwrap_or(u64::MAX)),
    }
}
