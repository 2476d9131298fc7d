//! What each link does to a packet: loses it, or says when it arrives. Packets on one link keep their order.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use quorate_types::ReplicaId;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A capped link drops what would wait longer than this, as a router's buffer does.
const MAX_QUEUEING: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum End {
    Replica(ReplicaId),
    Clients,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Condition {
    /// From 0 to 1.
    pub loss: f64,
    pub delay: Duration,
    /// Up to this much more.
    pub jitter: Duration,
    pub seconds_per_byte: f64,
}

impl Condition {
    pub const CUT: Self = Self { loss: 1.0, delay: Duration::ZERO, jitter: Duration::ZERO, seconds_per_byte: 0.0 };

    fn then(self, next: Self) -> Self {
        Self {
            loss: 1.0 - (1.0 - self.loss) * (1.0 - next.loss),
            delay: self.delay + next.delay,
            jitter: self.jitter + next.jitter,
            seconds_per_byte: self.seconds_per_byte.max(next.seconds_per_byte),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Impairment {
    pub from: BTreeSet<End>,
    pub to: BTreeSet<End>,
    pub condition: Condition,
}

pub fn seconds_per_byte(megabits: f64) -> f64 {
    8e-6 / megabits
}

/// Sends one packet after another.
#[derive(Default)]
pub struct Queue {
    free_at: Option<Instant>,
}

impl Queue {
    pub fn is_busy(&self, now: Instant) -> bool {
        self.free_at > Some(now)
    }

    /// When the packet has left. `None` if it is dropped.
    pub fn send(&mut self, bytes: usize, seconds_per_byte: f64, now: Instant) -> Option<Instant> {
        let begins = self.free_at.unwrap_or(now).max(now);
        let time = Duration::from_secs_f64(seconds_per_byte * bytes as f64);
        (begins <= now + MAX_QUEUEING).then(|| *self.free_at.insert(begins + time))
    }
}

struct LinkState {
    condition: Option<Condition>,
    queue: Queue,
    last_arrival: Instant,
}

pub struct Links {
    /// By the number of their fault.
    impairments: BTreeMap<usize, Vec<Impairment>>,
    links: HashMap<(End, End), LinkState>,
    dice: ChaCha8Rng,
}

impl Links {
    pub fn new(seed: u64) -> Self {
        Self { impairments: BTreeMap::new(), links: HashMap::new(), dice: ChaCha8Rng::seed_from_u64(seed) }
    }

    /// Replaces whatever that fault did before.
    pub fn impair(&mut self, fault: usize, impairments: Vec<Impairment>) {
        self.impairments.insert(fault, impairments);
        self.impairments.retain(|_, impairments| !impairments.is_empty());
        self.links.values_mut().for_each(|link| link.condition = None);
    }

    /// `None` if the packet is lost.
    pub fn arrival(&mut self, (from, to): (End, End), bytes: usize, now: Instant) -> Option<Instant> {
        let link = self.links.entry((from, to)).or_insert(LinkState {
            condition: None,
            queue: Queue::default(),
            last_arrival: now,
        });
        let condition = *link.condition.get_or_insert_with(|| {
            let here = self.impairments.values().flatten().filter(|it| it.from.contains(&from) && it.to.contains(&to));
            here.fold(Condition::default(), |sum, impairment| sum.then(impairment.condition))
        });
        if self.dice.random_bool(condition.loss) {
            return None;
        }
        let sent = link.queue.send(bytes, condition.seconds_per_byte, now)?;
        let arrival = sent + condition.delay + condition.jitter.mul_f64(self.dice.random());
        link.last_arrival = link.last_arrival.max(arrival);
        Some(link.last_arrival)
    }
}
