//! A rate limit that can run into debt, for work whose cost is known only once it is done.

use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Costs are times: each second earns one second, and at most `burst` is saved up.
pub struct RateLimiter {
    burst: Duration,
    /// When all that has been charged will have been earned.
    clear_at: Mutex<Instant>,
}

impl RateLimiter {
    pub fn new(burst: Duration) -> Self {
        Self { burst, clear_at: Mutex::new(Instant::now()) }
    }

    pub fn charge(&self, cost: Duration) {
        let mut clear_at = self.clear_at.lock().expect("nothing panics while it is held");
        *clear_at = Instant::now().max(*clear_at) + cost;
    }

    fn owed(&self) -> Duration {
        self.clear_at.lock().expect("nothing panics while it is held").saturating_duration_since(Instant::now())
    }

    /// How long until it is within its burst again.
    pub fn debt(&self) -> Duration {
        self.owed().saturating_sub(self.burst)
    }

    /// Charges only if it is not in debt.
    pub fn admits(&self, cost: Duration) -> bool {
        self.debt().is_zero().then(|| self.charge(cost)).is_some()
    }

    /// Whether a new one would be no different.
    pub fn is_clear(&self) -> bool {
        self.owed().is_zero()
    }
}
