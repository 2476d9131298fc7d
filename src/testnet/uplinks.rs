//! Caps what a host sends over all of its links together.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use super::links::{End, Queue, seconds_per_byte};

/// Each client is a host of its own, told from the others by its port.
pub type Host = (End, u16);

/// Idle hosts are forgotten once there are this many.
const MAX_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Uplinks {
    /// By the number of their fault: whose, and the seconds that a byte takes.
    caps: BTreeMap<usize, (BTreeSet<End>, f64)>,
    queues: HashMap<Host, Queue>,
}

impl Uplinks {
    pub fn cap(&mut self, fault: usize, hosts: BTreeSet<End>, megabits: f64) {
        self.caps.insert(fault, (hosts, seconds_per_byte(megabits)));
    }

    pub fn lift(&mut self, fault: usize) {
        self.caps.remove(&fault);
    }

    /// When the packet has left its host. `None` if it is lost.
    pub fn departure(&mut self, host: Host, bytes: usize, now: Instant) -> Option<Instant> {
        let caps = self.caps.values().filter(|(hosts, _)| hosts.contains(&host.0));
        let Some(seconds_per_byte) = caps.map(|(_, seconds)| *seconds).reduce(f64::max) else { return Some(now) };
        if self.queues.len() >= MAX_REMEMBERED {
            self.queues.retain(|_, queue| queue.is_busy(now));
        }
        self.queues.entry(host).or_default().send(bytes, seconds_per_byte, now)
    }
}
