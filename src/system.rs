//! The two things that the pure modules must be given and may not fetch: the time, and randomness.

use std::time::UNIX_EPOCH;

use crate::types::Millis;
#[cfg(feature = "server")]
use crate::types::Now;

pub fn unix_time() -> Millis {
    UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as Millis)
}

/// `Instant` stops while the machine sleeps, which would stretch a lease.
#[cfg(feature = "server")]
pub fn now() -> Now {
    let since_boot = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    Now { wall: unix_time(), steady: since_boot.tv_sec as Millis * 1000 + since_boot.tv_nsec as Millis / 1_000_000 }
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has a source of randomness");
    bytes
}
