//! The wall clock, which the pure crates must be given and may not read.

use std::time::UNIX_EPOCH;

use quorate_types::{Millis, Timestamp};

pub fn unix_time() -> Timestamp {
    UNIX_EPOCH.elapsed().map_or(Timestamp::ZERO, |elapsed| Timestamp(elapsed.as_millis() as Millis))
}
