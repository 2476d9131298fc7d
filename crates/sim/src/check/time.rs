//! A leap that every replica can see does not move the cluster time, and dates become true again after any leap.

use quorate_types::{Millis, ReplicaId, Timestamp};

use super::Finding;

/// A lying primary has the clock bound, on top of a skewed clock.
const SLACK: Millis = 180_000;

#[derive(Default)]
pub struct Time {
    pub leapt: bool,
    /// A replica has started since, and may have taken the leap for an outage.
    unseen: bool,
}

impl Time {
    pub fn restarted(&mut self) {
        self.unseen |= self.leapt;
    }

    pub fn executed(&self, replica: ReplicaId, batch_time: Timestamp, now: Timestamp) -> Finding {
        match Some(batch_time.since(now)).filter(|&ahead| ahead >= SLACK && !self.unseen) {
            Some(ahead) => Err(format!("replica {replica} ran a batch {} s ahead, which expires holds", ahead / 1000)),
            None => Ok(()),
        }
    }

    pub fn is_true(date: Timestamp, now: Timestamp) -> bool {
        date.abs_diff(now) <= SLACK
    }
}
