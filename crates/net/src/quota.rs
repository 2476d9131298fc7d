//! What all the connections of one client key share: room for frames, and an allowance for wasted work.

use std::sync::Arc;
use std::time::Duration;

use quorate_types::limits::MIB;
use tokio::sync::{Notify, Semaphore};

use crate::rate_limiter::RateLimiter;

const INBOUND_BYTES: usize = 8 * MIB;
const OUTBOUND_BYTES: usize = 32 * MIB;
const MAX_CONNECTIONS: usize = 768;
const MAX_WIDE_CONNECTIONS: usize = 32;
/// A byte's worth of work takes about 4 ns, so a key may waste a twentieth of a core.
const WASTE_COST: Duration = Duration::from_nanos(80);
const WASTE_BURST: Duration = Duration::from_secs(2);
const CUT_OFF: Duration = Duration::from_secs(10);

pub struct ClientQuota {
    pub(super) inbound: Arc<Semaphore>,
    pub(super) outbound: Arc<Semaphore>,
    pub(super) places: Semaphore,
    pub(super) wide_places: Semaphore,
    pub(super) waste: Arc<RateLimiter>,
    pub(super) offended: Notify,
    cut_off_timer: RateLimiter,
}

impl ClientQuota {
    pub(super) fn new() -> Self {
        Self {
            inbound: Arc::new(Semaphore::new(INBOUND_BYTES)),
            outbound: Arc::new(Semaphore::new(OUTBOUND_BYTES)),
            places: Semaphore::new(MAX_CONNECTIONS),
            wide_places: Semaphore::new(MAX_WIDE_CONNECTIONS),
            waste: Arc::new(RateLimiter::new(WASTE_BURST)),
            offended: Notify::new(),
            cut_off_timer: RateLimiter::new(Duration::ZERO),
        }
    }

    /// `work` is in bytes' worth.
    pub fn wasted(&self, work: usize) {
        self.waste.charge(WASTE_COST * work as u32);
    }

    /// Closes its connections, and refuses new ones for a while. False if it is cut off already.
    pub fn cut_off(&self) -> bool {
        self.cut_off_timer.admits(CUT_OFF).then(|| self.offended.notify_waiters()).is_some()
    }

    pub fn is_cut_off(&self) -> bool {
        !self.cut_off_timer.is_clear()
    }

    pub(super) fn owes_nothing(&self) -> bool {
        self.waste.is_clear() && !self.is_cut_off()
    }
}
