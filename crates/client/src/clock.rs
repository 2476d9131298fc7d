//! The wall clock, which the pure crates must be given and may not read.

use std::time::UNIX_EPOCH;

use quorate_types::Millis;

pub fn unix_time() -> Millis {
    UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as Millis)
}
