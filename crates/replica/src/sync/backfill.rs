//! Fetches the old blocks that this replica lacks, after a snapshot or damage.
//!
//! It works down from the top of each gap. The header above a gap commits to every block in it, so the worker can
//! check each run with no signature, and any one peer may supply it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use quorate_types::limits::{MAX_ANSWER_BYTES, MAX_PART_BYTES};
use quorate_types::message::QueryChunk;
use quorate_types::{Height, HeightSet, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use crate::Fetch;

const DEADLINE: Ticks = 4 * TICKS_PER_TIMEOUT;
const FAILURE_PENALTY: Ticks = 4 * TICKS_PER_TIMEOUT;
const HOLDINGS_LIFETIME: Ticks = 3 * TICKS_PER_TIMEOUT;

#[derive(Default)]
pub struct Backfill {
    peers: BTreeMap<ReplicaId, Source>,
    /// It lasts until the worker has stored the run.
    download: Option<Download>,
    rests_until: Ticks,
    now: Ticks,
    requests: u64,
}

#[derive(Default)]
struct Source {
    height: Height,
    missing: HeightSet,
    heard: Ticks,
    /// 0 unless its last attempt failed.
    avoid_until: Ticks,
    last_request: u64,
}

struct Download {
    source: ReplicaId,
    wanted: RangeInclusive<Height>,
    bytes: Vec<u8>,
    /// `None` while the worker has it.
    asked: Option<Ticks>,
}

pub enum Next {
    Ask(ReplicaId, Fetch),
    /// An encoded run that should end with this block.
    Store(Height, Vec<u8>),
}

impl Source {
    fn holds(&self, height: Height) -> bool {
        height <= self.height && !self.missing.contains(height)
    }
}

impl Download {
    fn ask(&self) -> Next {
        let (lowest, last) = self.wanted.clone().into_inner();
        Next::Ask(self.source, Fetch::History { lowest, last, skip: self.bytes.len() as u32 })
    }
}

impl Backfill {
    pub fn heard(&mut self, peer: ReplicaId, height: Height, missing: HeightSet) {
        let source = self.peers.entry(peer).or_default();
        (source.height, source.missing, source.heard) = (height, missing, self.now);
    }

    pub fn tick(&mut self) {
        self.now += 1;
        self.peers.retain(|_, source| self.now - source.heard <= HOLDINGS_LIFETIME);
        if self.download.as_ref().and_then(|download| download.asked).is_some_and(|at| self.now - at > DEADLINE) {
            self.finish(false, 0);
        }
    }

    /// Whether a peer claims the top of one of these gaps, and has not failed to serve.
    pub fn can_fill(&self, mut gaps: impl Iterator<Item = RangeInclusive<Height>>) -> bool {
        gaps.any(|gap| self.peers.values().any(|source| source.avoid_until == 0 && source.holds(*gap.end())))
    }

    /// Peers take turns, so one that serves little at a time gets no more than its share.
    pub fn start(&mut self, mut gaps: impl Iterator<Item = RangeInclusive<Height>>) -> Option<Next> {
        if self.download.is_some() || self.now < self.rests_until {
            return None;
        }
        let (source, wanted) = gaps.find_map(|gap| {
            let able =
                self.peers.iter().filter(|(_, source)| source.avoid_until <= self.now && source.holds(*gap.end()));
            able.min_by_key(|(_, source)| source.last_request).map(|(&peer, _)| (peer, gap))
        })?;
        self.requests += 1;
        self.peers.entry(source).or_default().last_request = self.requests;
        Some(self.download.insert(Download { source, wanted, bytes: Vec::new(), asked: Some(self.now) }).ask())
    }

    /// With no part, the source does not have the block.
    pub fn received(&mut self, from: ReplicaId, (last, skip): (Height, u32), part: Option<QueryChunk>) -> Option<Next> {
        let download = self.download.as_mut().filter(|download| download.source == from && download.asked.is_some())?;
        if (last, skip as usize) != (*download.wanted.end(), download.bytes.len()) {
            return None;
        }
        let due = |part: &QueryChunk| (part.total as usize).saturating_sub(skip as usize).min(MAX_PART_BYTES);
        let Some(part) = part.filter(|part| part.total as usize <= MAX_ANSWER_BYTES && part.bytes.len() == due(part))
        else {
            self.finish(false, 0);
            return None;
        };
        download.bytes.extend(part.bytes);
        let whole = download.bytes.len() >= part.total as usize;
        download.asked = (!whole).then_some(self.now);
        Some(if whole { Next::Store(last, std::mem::take(&mut download.bytes)) } else { download.ask() })
    }

    /// Returns the source.
    pub fn finish(&mut self, served: bool, rest: Ticks) -> Option<ReplicaId> {
        let source = self.download.take()?.source;
        self.rests_until = self.now + rest;
        self.peers.entry(source).and_modify(|it| it.avoid_until = if served { 0 } else { self.now + FAILURE_PENALTY });
        Some(source)
    }
}
