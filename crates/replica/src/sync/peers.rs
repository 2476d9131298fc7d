//! Chooses whom to ask for blocks. A peer's claim decides only that it is asked.
//!
//! Requests to different peers are independent, so one that stalls holds up nobody for long.

use std::collections::BTreeMap;

use quorate_types::{Height, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use crate::Progress;

const DEADLINE: Ticks = 2 * TICKS_PER_TIMEOUT;
const FAILURE_PENALTY: Ticks = 8 * TICKS_PER_TIMEOUT;
/// A peer is passed over for this many ticks for each one that its answer took.
const SLOWNESS_PENALTY: Ticks = 8;
const MIN_PATIENCE: Ticks = 3;

#[derive(Default)]
pub struct SyncPeers {
    peers: BTreeMap<ReplicaId, Source>,
    now: Ticks,
    requests: u64,
}

#[derive(Default)]
struct Source {
    claim: Progress,
    heard: Ticks,
    /// Its height at the last two ticks, the later first. Only the older shows that this replica is behind.
    settled: [Height; 2],
    asked: Option<Ticks>,
    asked_for: (Height, Height),
    last_request: u64,
    last_took: Option<Ticks>,
    avoid_until: Ticks,
    failed: bool,
}

impl Source {
    fn holds(&self, height: Height, now: Ticks) -> bool {
        now - self.heard <= TICKS_PER_TIMEOUT && (self.claim.first_block..=self.settled[1]).contains(&height)
    }
}

impl SyncPeers {
    /// Whether it was out of touch.
    pub fn heard(&mut self, peer: ReplicaId, claim: Progress) -> bool {
        let was_away = self.peers.get(&peer).is_none_or(|source| self.now - source.heard > TICKS_PER_TIMEOUT);
        let source = self.peers.entry(peer).or_default();
        (source.claim, source.heard) = (claim, self.now);
        was_away
    }

    /// Of the peers that are in touch.
    pub fn claims(&self) -> impl Iterator<Item = (ReplicaId, Progress)> {
        let in_touch = self.peers.iter().filter(|(_, source)| self.now - source.heard <= TICKS_PER_TIMEOUT);
        in_touch.map(|(&peer, source)| (peer, source.claim))
    }

    /// Returns the peers that missed their deadline.
    pub fn tick(&mut self) -> Vec<ReplicaId> {
        self.now += 1;
        let mut late = Vec::new();
        for (&peer, source) in &mut self.peers {
            source.settled = [source.claim.executed, source.settled[0].min(source.claim.executed)];
            if source.asked.is_some_and(|asked| self.now - asked > DEADLINE) {
                late.push(peer);
            }
        }
        late.iter().for_each(|&peer| self.answered(peer, false));
        late
    }

    /// The peer to ask for `height` now, if any. While a request is young, nobody else is asked.
    pub fn choose(&mut self, height: Height, goal: Height) -> Option<ReplicaId> {
        let now = self.now;
        let patience = MIN_PATIENCE + 2 * self.peers.values().filter_map(|source| source.last_took).min().unwrap_or(0);
        if self.peers.values().any(|source| !source.failed && source.asked.is_some_and(|at| now - at < patience)) {
            return None;
        }
        let able = self.peers.iter_mut().filter(|(_, source)| source.asked.is_none() && source.holds(height, now));
        let (&peer, source) = able.min_by_key(|(_, source)| (source.avoid_until.max(now), source.last_request))?;
        self.requests += 1;
        (source.asked, source.asked_for, source.last_request) = (Some(now), (height, goal), self.requests);
        Some(peer)
    }

    /// The first block and the goal of the request that a peer has yet to answer.
    pub fn asked_of(&self, peer: ReplicaId) -> Option<(Height, Height)> {
        self.peers.get(&peer).and_then(|source| source.asked.map(|_| source.asked_for))
    }

    pub fn answered(&mut self, peer: ReplicaId, served: bool) {
        let Some(source) = self.peers.get_mut(&peer) else { return };
        let took = self.now - source.asked.take().unwrap_or(self.now);
        source.failed = !served;
        source.last_took = served.then_some(took);
        source.avoid_until = self.now + if served { SLOWNESS_PENALTY * took } else { FAILURE_PENALTY };
    }

    /// Whether a peer claims this block, and did not fail when it was last asked.
    pub fn someone_serves(&self, height: Height) -> bool {
        let claims = |source: &Source| (source.claim.first_block..=source.claim.executed).contains(&height);
        self.peers
            .values()
            .any(|source| !source.failed && self.now - source.heard <= TICKS_PER_TIMEOUT && claims(source))
    }

    /// After a snapshot, every peer gets another chance.
    pub fn forgive(&mut self) {
        self.peers.values_mut().for_each(|source| source.failed = false);
    }
}
