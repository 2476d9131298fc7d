//! Decides when to complain about the primary. Safety rests on nothing here.
//!
//! Timers run only while a quorum is in touch. So an outage neither deposes a primary nor
//! lengthens the timeout, and recovery does not depend on how long it lasted.

use std::collections::BTreeMap;

use quorate_types::membership::Membership;
use quorate_types::message::RequestId;
use quorate_types::{FaultModel, Grievance, Height, Now, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use super::primary_monitor::PrimaryMonitor;
use crate::PendingWork;

const MAX_DOUBLINGS: usize = 5;
/// How far long round trips can stretch a wait.
const MAX_STRETCH: Ticks = 4 * TICKS_PER_TIMEOUT;

pub struct FailureDetector {
    pub primary_monitor: PrimaryMonitor,
    faults: FaultModel,
    peers: BTreeMap<ReplicaId, Contact>,
    /// Each f+1 of it doubles the timeout.
    strain: usize,
    watched: Option<RequestId>,
    /// How long the watched request, or the NEW-VIEW, has been awaited.
    waited: Ticks,
    /// The same, with the time in which this replica was itself the delay.
    waited_in_all: Ticks,
    /// Slots that came a whole timeout after the watched request, and were delivered without it.
    passed_over: usize,
    without_quorum: Ticks,
    calm: Ticks,
    /// The next slot, if it has been proposed, and how long it has stayed undecided.
    open_slot: Option<(Height, Ticks)>,
}

struct Contact {
    since_heard: Ticks,
    /// The part of that time in which a quorum was in touch.
    silence: Ticks,
}

impl FailureDetector {
    pub fn new(members: &Membership, me: ReplicaId) -> Self {
        let peers = members.others(me).map(|id| (id, Contact { since_heard: Ticks::MAX, silence: 0 })).collect();
        Self {
            primary_monitor: PrimaryMonitor::default(),
            faults: members.faults(),
            peers,
            strain: 0,
            watched: None,
            waited: 0,
            waited_in_all: 0,
            passed_over: 0,
            without_quorum: 0,
            calm: 0,
            open_slot: None,
        }
    }

    pub fn timeout(&self) -> Ticks {
        TICKS_PER_TIMEOUT << (self.strain / self.faults.weak_quorum())
    }

    /// How long a large batch may take to cross this network, and hold up all that is behind it.
    pub fn crossing(&self) -> Ticks {
        self.primary_monitor.allowance_in_ticks(self.faults.weak_quorum()).min(MAX_STRETCH)
    }

    pub fn heard(&mut self, from: ReplicaId) {
        if let Some(contact) = self.peers.get_mut(&from) {
            *contact = Contact { since_heard: 0, silence: 0 };
        }
    }

    /// Shorter than the least silence that draws a complaint, so a replica that is cut off makes none.
    pub fn in_touch(&self, peer: ReplicaId) -> bool {
        self.peers.get(&peer).is_some_and(|contact| contact.since_heard <= self.timeout() * 3 / 10)
    }

    /// A primary that talks and fails suggests a slow network. Up to f silent ones may just be dead.
    pub fn view_failed(&mut self, primary: ReplicaId) {
        let silent = self.peers.contains_key(&primary) && !self.in_touch(primary);
        let added = if silent { 1 } else { self.faults.weak_quorum() };
        self.strain = (self.strain + added).min(MAX_DOUBLINGS * self.faults.weak_quorum());
        self.restart_timer();
    }

    pub fn restart_timer(&mut self) {
        (self.waited, self.waited_in_all, self.passed_over, self.calm) = (0, 0, 0, 0);
        self.open_slot = None;
        self.primary_monitor.forgive();
    }

    /// A slot was delivered whose proposal this replica had accepted `age` ago.
    ///
    /// A primary can keep every backup too busy to time it, but it cannot explain such slots.
    pub fn delivered(&mut self, age: Ticks) {
        self.passed_over += usize::from(self.waited_in_all > age + self.timeout());
    }

    /// After an outage, the primary's last proposal may be too old to accept, and no request may be left to show it.
    pub fn is_stuck_at(&mut self, open: Option<Height>) -> bool {
        let age = |slot| self.open_slot.filter(|(same, _)| *same == slot).map_or(0, |(_, age)| age + 1);
        self.open_slot = open.filter(|_| self.without_quorum == 0).map(|slot| (slot, age(slot)));
        self.open_slot.is_some_and(|(_, age)| age > 2 * self.timeout().max(self.crossing()))
    }

    pub fn tick(&mut self, primary: ReplicaId, active: bool, pending: PendingWork, now: Now) -> Option<Grievance> {
        self.primary_monitor.keep_time(now.steady);
        self.peers.values_mut().for_each(|contact| contact.since_heard = contact.since_heard.saturating_add(1));
        if 1 + self.peers.keys().filter(|&&peer| self.in_touch(peer)).count() < self.faults.quorum() {
            // A short gap only pauses the timer, or a primary could reset it by falling silent in bursts.
            self.without_quorum += 1;
            if self.without_quorum > self.timeout() {
                self.restart_timer();
            }
            return None;
        }
        self.without_quorum = 0;
        self.peers.values_mut().for_each(|contact| contact.silence += 1);
        let timed = pending.oldest.is_some() && !pending.stalled_locally && !pending.executing;
        self.primary_monitor.judge(active && timed && self.watched == pending.oldest, self.faults.weak_quorum());
        if active && self.watched != pending.oldest {
            self.primary_monitor.watch_afresh();
            (self.watched, self.waited, self.waited_in_all, self.passed_over) = (pending.oldest, 0, 0, 0);
        }
        self.waited_in_all += Ticks::from(self.watched.is_some());
        if !active || timed {
            self.waited += 1;
        }
        self.relax(active);

        // The primary does not time itself.
        let silence = self.peers.get(&primary)?.silence;
        let timeout = self.timeout();
        // Each other backup's forwarded request may rightly take a slot first.
        let passed_over = self.passed_over > self.faults.voters();
        let crossing = self.crossing();
        let quiet = if active && self.watched.is_none() { timeout * 2 } else { timeout / 2 };
        // One that is far behind may not be reading what the primary sends.
        let listens = !active || !pending.stalled_locally;
        if listens && silence > quiet.max(crossing) {
            Some(Grievance::Silence)
        } else if self.waited > timeout.max(crossing) || passed_over {
            Some(if active { Grievance::RequestWaiting } else { Grievance::NoNewView })
        } else {
            self.primary_monitor.convicts(timeout * 3 / 2).then_some(Grievance::Slow)
        }
    }

    /// Halves the timeout after a whole one in which no request came close to the halved value.
    fn relax(&mut self, active: bool) {
        self.calm = if active && self.waited <= self.timeout() / 4 { self.calm + 1 } else { 0 };
        if self.calm >= self.timeout() {
            (self.strain, self.calm) = (self.strain.saturating_sub(self.faults.weak_quorum()), 0);
        }
    }
}

#[cfg(test)]
mod tests;
