//! Judges whether a snapshot's source is slower than an honest peer would be.
//!
//! Once the source has kept this replica waiting, the other voters are each asked for the start of their snapshots, which is
//! timed and thrown away. Of the f+1 fastest, one is honest. So the slowest of those gives a time for the whole
//! download that no liar can shorten, and a source that has had that long is dropped.

use std::collections::BTreeMap;

use quorate_types::message::{Chunk, Download, ENTRY_FRAMING, Offer};
use quorate_types::{Millis, ReplicaId};

use crate::Fetch;

/// No source is doubted sooner, and each sample lasts this long. It is longer than a peer's burst of chunks.
const SAMPLE_TIME: Millis = 300;
/// The load may have changed since older samples were taken.
const SAMPLE_LIFETIME: Millis = 3000;
const SAMPLE_PATIENCE: Millis = 5000;
/// In quarters of the honest time: what a source may take in all, and for each part of the way.
const WHOLE_ALLOWED: u64 = 5;
const PART_ALLOWED: u64 = 12;

struct Sample {
    began: Millis,
    download: Option<Download>,
    bytes: u64,
    /// How long it took, and when it ended.
    finished: Option<(Millis, Millis)>,
}

pub struct TransferPace {
    /// How many times what a source may take has been doubled.
    doublings: u32,
    /// The time that the source has taken so far, without what this replica's worker took.
    waited: Millis,
    waiting_since: Option<Millis>,
    received: u64,
    samples: BTreeMap<ReplicaId, Sample>,
    /// Only once, or liars among the samples could put the verdict off for ever.
    resampled: bool,
    chunk_bytes: usize,
}

fn size_of(chunk: &Chunk) -> u64 {
    chunk.entries.iter().map(|(key, value)| (key.len() + value.len() + ENTRY_FRAMING) as u64).sum()
}

impl TransferPace {
    pub fn new(doublings: u32, chunk_bytes: usize) -> Self {
        Self {
            doublings,
            waited: 0,
            waiting_since: None,
            received: 0,
            samples: BTreeMap::new(),
            resampled: false,
            chunk_bytes,
        }
    }

    pub fn asked_source(&mut self, now: Millis) {
        self.waiting_since.get_or_insert(now);
    }

    pub fn source_answered(&mut self, chunk: &Chunk, now: Millis) {
        (self.waited, self.waiting_since) = (self.waited(now), None);
        self.received += size_of(chunk);
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting_since.is_some()
    }

    fn waited(&self, now: Millis) -> Millis {
        self.waited + self.waiting_since.map_or(0, |since| now.saturating_sub(since))
    }

    fn finished(&self) -> impl Iterator<Item = (u64, Millis, Millis)> {
        self.samples.values().filter_map(|sample| sample.finished.map(|(took, ended)| (sample.bytes, took, ended)))
    }

    /// The peer to ask for an offer now. Samples follow one another, so that they do not share this replica's link.
    pub fn next_sample(&mut self, peers: &[ReplicaId], witnesses: usize, now: Millis) -> Option<ReplicaId> {
        let under_way = |sample: &Sample| sample.finished.is_none() && now - sample.began < SAMPLE_TIME;
        if self.waited(now) < SAMPLE_TIME
            || self.finished().count() >= 2 * witnesses - 1
            || self.samples.values().any(under_way)
        {
            return None;
        }
        // One that has gone quiet is asked again: it may have had no snapshot yet, or a message may be lost.
        self.samples.retain(|_, sample| sample.finished.is_some() || now - sample.began < SAMPLE_PATIENCE);
        let peer = *peers.iter().find(|peer| !self.samples.contains_key(peer))?;
        self.samples.insert(peer, Sample { began: now, download: None, bytes: 0, finished: None });
        Some(peer)
    }

    /// These two return what to ask that peer for next.
    pub fn sample_offered(&mut self, peer: ReplicaId, offer: Box<Offer>, now: Millis) -> Option<Fetch> {
        let sample = self.samples.get_mut(&peer).filter(|sample| sample.download.is_none())?;
        sample.began = now;
        Some(Fetch::next_of(sample.download.insert(Download::new(offer)), self.chunk_bytes))
    }

    pub fn sample_answered(&mut self, peer: ReplicaId, chunk: &Chunk, now: Millis) -> Option<Fetch> {
        let sample = self.samples.get_mut(&peer).filter(|sample| sample.finished.is_none())?;
        let download = sample.download.as_mut().filter(|download| download.awaits(chunk))?;
        download.take(&chunk.entries, self.chunk_bytes)?;
        sample.bytes += size_of(chunk);
        let took = now - sample.began;
        sample.finished = (took >= SAMPLE_TIME || download.is_complete()).then_some((took, now));
        sample.finished.is_none().then(|| Fetch::next_of(download, self.chunk_bytes))
    }

    pub fn source_is_slow(&mut self, offer: &Offer, witnesses: usize, now: Millis) -> bool {
        let checkpoint = offer.certificate.body;
        let whole = u128::from(checkpoint.bytes) + u128::from(checkpoint.entries) * ENTRY_FRAMING as u128;
        let time_for = |(bytes, took, _)| whole * u128::from(took) / u128::from(u64::max(bytes, 1));
        let mut times = Vec::from_iter(self.finished().map(time_for));
        times.sort_unstable();
        let Some(honest) = times.get(witnesses - 1) else { return false };
        let next = (u128::from(self.received) + self.chunk_bytes as u128).min(whole);
        let quarters = honest * u128::min(WHOLE_ALLOWED.into(), 1 + u128::from(PART_ALLOWED) * next / whole.max(1));
        let (waited, limit) =
            (u128::from(self.waited(now)), (u128::from(SAMPLE_TIME) + quarters / 4) << self.doublings);
        // Early enough that the new samples are in when the limit is reached.
        let old = self.finished().any(|(_, _, ended)| now - ended > SAMPLE_LIFETIME);
        if old && waited > limit * 3 / 4 && !std::mem::replace(&mut self.resampled, true) {
            self.samples.clear();
            return false;
        }
        waited > limit
    }
}
