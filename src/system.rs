//! The two things that the pure modules must be given and may not fetch: the time, and randomness.

use std::time::UNIX_EPOCH;

use crate::types::Millis;

pub fn unix_time() -> Millis {
    UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as Millis)
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has a source of randomness");
    bytes
}
