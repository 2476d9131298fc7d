//! Dials again early when a call waits on a key that replicas have refused, since it may have been granted since.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use quorate_net::Redial;
use tokio::time::Instant;

/// A replica takes only five failed handshakes a second from one address, and then ignores that address's other keys.
const INTERVAL: Duration = Duration::from_secs(2);
const BURST: u32 = 5;

#[derive(Clone)]
pub struct EarlyRedial {
    redial: Redial,
    budget: Arc<Mutex<Budget>>,
}

struct Budget {
    /// Some replica has refused the key since the last early dial.
    is_refused: bool,
    spent_until: Instant,
}

impl EarlyRedial {
    pub fn new(redial: Redial) -> Self {
        Self { redial, budget: Arc::new(Mutex::new(Budget { is_refused: false, spent_until: Instant::now() })) }
    }

    fn budget(&self) -> MutexGuard<'_, Budget> {
        self.budget.lock().expect("nothing panics while it is held")
    }

    pub fn refused(&self) {
        self.budget().is_refused = true;
    }

    /// Beyond the budget, the call waits for the usual dial, which comes within a second.
    pub fn ask(&self) {
        let (mut budget, now) = (self.budget(), Instant::now());
        if budget.is_refused && budget.spent_until < now + BURST * INTERVAL {
            *budget = Budget { is_refused: false, spent_until: budget.spent_until.max(now) + INTERVAL };
            self.redial.now();
        }
    }
}
