//! Judges whether a primary that stays inside the timeout is still far slower than the network allows.
//!
//! The yardstick is the round trip to a quorum. Probes wait at the same gates and in the same queues as
//! votes do, so a slow network, slow disks and busy processors all lengthen it. f liars cannot.
//! They can hide the one slow link that a quorum then needs, so each conviction beyond f makes the next harder.

use std::collections::BTreeMap;

use quorate_types::limits::KIB;
use quorate_types::message::Batch;
use quorate_types::{Millis, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

/// A forwarded request needs two round trips, three syncs, and a place in the pipeline.
const ROUND_TRIPS_ALLOWED: Millis = 8;
/// A primary that orders this much in each millisecond is busy, and not slow.
const BYTES_PER_MILLI: usize = 8 * KIB;
const REQUESTS_PER_MILLI: usize = 5;
const CONVICTION_LIFETIME: Ticks = 600 * TICKS_PER_TIMEOUT;
const MAX_LENIENCY: Ticks = TICKS_PER_TIMEOUT;

#[derive(Default)]
pub struct PrimaryMonitor {
    peers: BTreeMap<ReplicaId, Echoes>,
    /// The time of the last tick, and how long before it the one before was.
    now: Millis,
    tick: Millis,
    /// Since the watched request was forwarded, without the time in which this replica was busy.
    waited: Millis,
    excused: Millis,
    /// Two for each tick at which a request was late, less one for each other tick.
    debt: Ticks,
    convicted: bool,
    /// The ticks until every conviction is spent.
    record: Ticks,
}

#[derive(Default)]
struct Echoes {
    /// The longest of late.
    round_trip: Millis,
    awaited_since: Option<Millis>,
}

impl PrimaryMonitor {
    pub fn probed(&mut self, peers: impl Iterator<Item = ReplicaId>, now: Millis) {
        peers.for_each(|peer| _ = self.peers.entry(peer).or_default().awaited_since.get_or_insert(now));
    }

    pub fn echoed(&mut self, peer: ReplicaId, sent: Millis, now: Millis) {
        if let Some(echoes) = self.peers.get_mut(&peer) {
            let round_trip = now.saturating_sub(sent).max(echoes.round_trip * 7 / 8);
            *echoes = Echoes { round_trip, awaited_since: None };
        }
    }

    /// What a request may take. Of the `weak_quorum` slowest peers, one is honest.
    fn allowance(&self, weak_quorum: usize) -> Millis {
        let so_far = |echoes: &Echoes| echoes.awaited_since.map_or(0, |since| self.now.saturating_sub(since));
        let mut round_trips = Vec::from_iter(self.peers.values().map(|echoes| echoes.round_trip.max(so_far(echoes))));
        round_trips.sort_unstable();
        ROUND_TRIPS_ALLOWED * round_trips.into_iter().nth_back(weak_quorum - 1).unwrap_or(0)
    }

    pub fn allowance_in_ticks(&self, weak_quorum: usize) -> Ticks {
        self.allowance(weak_quorum) / self.tick.max(1)
    }

    pub fn delivered(&mut self, batch: &Batch) {
        self.excused += (batch.size() / BYTES_PER_MILLI + batch.requests().len() / REQUESTS_PER_MILLI) as Millis;
    }

    pub fn keep_time(&mut self, now: Millis) {
        (self.tick, self.now) = (now.saturating_sub(self.now), now);
    }

    pub fn watch_afresh(&mut self) {
        (self.waited, self.excused) = (0, 0);
    }

    /// `waiting` if the primary has had the watched request since the last tick, and this replica is not the delay.
    pub fn judge(&mut self, waiting: bool, weak_quorum: usize) {
        self.waited += if waiting { self.tick } else { 0 };
        self.record = self.record.saturating_sub(1);
        let doubted = self.record.div_ceil(CONVICTION_LIFETIME).saturating_sub(weak_quorum as Ticks - 1);
        let leniency = doubted.pow(2).min(MAX_LENIENCY) * self.tick;
        let late = waiting && self.waited > self.allowance(weak_quorum) + self.excused + leniency;
        self.debt = if late { self.debt + 2 } else { self.debt.saturating_sub(1) };
    }

    /// Whether lateness has outweighed timeliness by more than this.
    pub fn convicts(&mut self, limit: Ticks) -> bool {
        self.convicted |= self.debt / 2 > limit;
        self.convicted
    }

    pub fn forgive(&mut self) {
        self.record += CONVICTION_LIFETIME * Ticks::from(std::mem::take(&mut self.convicted));
        self.debt = 0;
        self.watch_afresh();
    }
}
