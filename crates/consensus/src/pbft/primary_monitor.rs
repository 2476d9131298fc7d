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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{START, batch_of, request};

    /// Its ticks take 100 ms.
    fn with_round_trips(millis: [Millis; 3]) -> PrimaryMonitor {
        let mut monitor = PrimaryMonitor::default();
        monitor.probed(0..3, 0);
        (0..).zip(millis).for_each(|(peer, millis)| monitor.echoed(peer, 0, millis));
        [900, 1000].into_iter().for_each(|now| monitor.keep_time(now));
        monitor
    }

    fn ticks_until_late(monitor: &mut PrimaryMonitor) -> Option<usize> {
        (1..99).find(|_| {
            monitor.judge(true, 2);
            monitor.debt > 0
        })
    }

    #[test]
    fn the_allowance_follows_the_slowest_peer_but_f_and_falls_slowly() {
        let mut monitor = with_round_trips([10, 80, 9000]);
        assert_eq!((monitor.allowance(2), monitor.allowance_in_ticks(2), monitor.allowance(3)), (640, 6, 80));
        monitor.echoed(1, 1000, 1000);
        assert_eq!(monitor.allowance(2), 560);
        [700, 900].into_iter().for_each(|sent| monitor.probed(0..1, sent));
        assert_eq!(monitor.allowance(2), 2400);
    }

    #[test]
    fn a_request_is_late_beyond_the_allowance_and_the_work_that_went_first() {
        let mut monitor = with_round_trips([25; 3]);
        assert_eq!(ticks_until_late(&mut monitor), Some(3));
        monitor.forgive();
        let batch = batch_of(&vec![request(0, 8 * KIB); 20], START);
        (0..10).for_each(|_| monitor.delivered(&batch));
        monitor.judge(false, 2);
        assert_eq!((monitor.excused, ticks_until_late(&mut monitor)), (240, Some(5)));
        monitor.judge(false, 2);
        assert_eq!(monitor.debt, 1);
    }

    #[test]
    fn each_conviction_beyond_f_makes_the_next_harder_until_it_expires() {
        let mut monitor = with_round_trips([0; 3]);
        let convict = |monitor: &mut PrimaryMonitor| {
            let late = ticks_until_late(monitor).unwrap();
            let verdicts = [true, true, true, false, false].map(|waiting| {
                monitor.judge(waiting, 2);
                monitor.convicts(3)
            });
            assert_eq!(verdicts, [false, false, true, true, true]);
            monitor.forgive();
            late
        };
        assert_eq!([(); 6].map(|()| convict(&mut monitor)), [1, 1, 2, 5, 10, 11]);
        monitor.forgive();
        (0..3 * 6000).for_each(|_| monitor.judge(false, 2));
        assert_eq!(convict(&mut monitor), 5);
    }
}
