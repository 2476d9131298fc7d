//! The faults that are in force, and what they do to clocks, disks and messages.

use std::collections::BTreeMap;

use quorate_types::Millis;
use rand::Rng;
use rand_chacha::ChaCha8Rng;

use crate::fault::{Fault, HostId, Traffic};

/// By number.
#[derive(Default)]
pub struct ActiveFaults(BTreeMap<usize, Fault>);

impl ActiveFaults {
    pub fn begin(&mut self, number: usize, fault: Fault) {
        self.0.insert(number, fault);
    }

    pub fn end(&mut self, number: usize) -> Option<Fault> {
        self.0.remove(&number)
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.0.values().any(|&active| active == fault)
    }

    pub fn keeps_down(&self, host: HostId) -> bool {
        self.0.values().any(|fault| matches!(fault, Fault::Crash { hosts } if hosts.has(host)))
    }

    /// How far every clock has leapt.
    pub fn leap(&self) -> i64 {
        self.0.values().map(|fault| if let Fault::Leap { offset } = fault { *offset } else { 0 }).sum()
    }

    pub fn clock_error(&self, host: HostId) -> i64 {
        let skew = self.0.values().find_map(|fault| match *fault {
            Fault::Clock { host: victim, offset } if victim == host => Some(offset),
            _ => None,
        });
        skew.unwrap_or(0) + self.leap()
    }

    pub fn disk_is_low(&self, host: HostId) -> bool {
        self.0.values().any(|fault| matches!(fault, Fault::LowDisk { hosts } if hosts.has(host)))
    }

    /// The longest that a write takes, if the disk is slow.
    pub fn slow_disk(&self, host: HostId) -> Option<Millis> {
        self.0.values().find_map(|fault| match *fault {
            Fault::SlowDisk { host: victim, up_to } if victim == host => Some(up_to),
            _ => None,
        })
    }

    /// The delay of each copy of a message that arrives. `latency` is the most that it takes with no fault.
    pub fn delays(
        &self,
        (from, to): (HostId, HostId),
        traffic: Traffic,
        latency: Millis,
        dice: &mut ChaCha8Rng,
    ) -> Vec<Millis> {
        let (mut copies, mut lost, mut lag, mut longest) = (1, false, 0, latency);
        for fault in self.0.values() {
            match *fault {
                Fault::Loss { percent } => lost |= dice.random_ratio(percent, 100),
                Fault::Duplication { percent } => copies += usize::from(dice.random_ratio(percent, 100)),
                Fault::Delay { up_to } => longest += up_to,
                Fault::Lag { from: slow, traffic: kind, by } if slow.has(from) && kind == traffic => lag += by,
                other => lost |= other.blocks(from, to, traffic),
            }
        }
        (0..if lost { 0 } else { copies }).map(|_| lag + dice.random_range(1..=longest)).collect()
    }
}
