//! Gathers the votes that the replicas print, and holds each honest one to them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{BufReader, Read};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Instant;

use borsh::BorshDeserialize;
use quorate_sim::check::{CastVote, DoubleVotes, Phase};
use quorate_types::{Height, ReplicaId};

use super::report::SentMessage;
use super::vote_printer::SentVote;

/// For each replica.
const KEPT_VOTES: usize = 10_000;
const MAX_COMPARED_VOTES: usize = 300_000;
const MAX_DRAWN: usize = 48;

#[derive(Default)]
pub struct Votes {
    log: Arc<Mutex<Log>>,
    /// Of each replica's own process.
    readers: BTreeMap<ReplicaId, JoinHandle<()>>,
}

#[derive(Default)]
struct Log {
    /// With when each was printed.
    sent: BTreeMap<ReplicaId, VecDeque<(Instant, SentVote)>>,
    /// When each replica's disk was last replaced.
    replaced: BTreeMap<ReplicaId, Instant>,
    garbled: bool,
    double_votes: DoubleVotes,
    /// Each replica's first.
    findings: BTreeMap<ReplicaId, (CastVote, String)>,
}

fn lock(log: &Mutex<Log>) -> MutexGuard<'_, Log> {
    log.lock().expect("nothing panics while it is held")
}

impl Votes {
    /// A faulty process's votes are only drawn.
    pub fn follow(&mut self, id: ReplicaId, honest: bool, output: impl Read + Send + 'static) {
        let (log, mut output) = (self.log.clone(), BufReader::new(output));
        let reader = std::thread::spawn(move || {
            while let Ok(sent) = SentVote::deserialize_reader(&mut output) {
                let log = &mut *lock(&log);
                if let Some(finding) = honest.then(|| log.double_votes.observe(sent.vote).err()).flatten() {
                    log.findings.entry(id).or_insert((sent.vote, finding));
                }
                log.double_votes.keep_at_most(MAX_COMPARED_VOTES);
                let kept = log.sent.entry(id).or_default();
                kept.push_back((Instant::now(), sent));
                kept.drain(..kept.len().saturating_sub(KEPT_VOTES));
            }
            let rest = std::io::copy(&mut output, &mut std::io::sink());
            lock(&log).garbled |= rest.is_ok_and(|bytes| bytes > 0);
        });
        self.readers.extend(honest.then_some((id, reader)));
    }

    /// Once its process has ended.
    pub fn read_to_the_end(&mut self, id: ReplicaId) {
        self.readers.remove(&id).into_iter().for_each(|reader| drop(reader.join()));
    }

    pub fn disk_replaced(&self, id: ReplicaId) {
        lock(&self.log).replaced.insert(id, Instant::now());
    }

    /// Whether an honest replica has printed a vote, and none has printed anything else.
    pub fn are_seen(&self, faulty: &BTreeSet<ReplicaId>) -> bool {
        let log = lock(&self.log);
        !log.garbled && log.sent.keys().any(|id| !faulty.contains(id))
    }

    /// The latest of those that its present disk must stand behind.
    pub fn sent_by(&self, id: ReplicaId) -> Vec<CastVote> {
        let log = lock(&self.log);
        let since = log.replaced.get(&id);
        log.sent.get(&id).into_iter().flatten().filter(|(at, _)| Some(at) > since).map(|(_, sent)| sent.vote).collect()
    }

    pub fn double_vote(&self, faulty: &BTreeSet<ReplicaId>) -> Option<(CastVote, String)> {
        lock(&self.log).findings.iter().find(|(id, _)| !faulty.contains(id)).map(|(_, found)| found.clone())
    }

    /// The votes on a slot and the changes of view among them, or else the last before a moment. Each is listed once.
    pub fn around(&self, slot: Option<Height>, until: Instant, started: Instant) -> Vec<SentMessage> {
        let log = lock(&self.log);
        let mut all = Vec::from_iter(log.sent.values().flatten());
        all.sort_by_key(|(at, _)| *at);
        let on_slot = |sent: &SentVote| Some(sent.vote.slot) == slot && sent.vote.slot > Height::ZERO;
        match all.iter().position(|(_, sent)| on_slot(sent)).zip(all.iter().rposition(|(_, sent)| on_slot(sent))) {
            Some((first, last)) => {
                all = all
                    .drain(first..=last)
                    .filter(|(_, sent)| on_slot(sent) || sent.vote.slot == Height::ZERO)
                    .collect();
            }
            None => {
                all.retain(|(at, _)| *at <= until);
                all.drain(..all.len().saturating_sub(MAX_DRAWN));
            }
        }
        let mut drawn: Vec<(CastVote, SentMessage)> = Vec::new();
        for (at, SentVote { vote, to }) in all {
            if let Some((_, earlier)) = drawn.iter_mut().find(|(same, _)| same == vote) {
                earlier.to.extend(to);
            } else if drawn.len() < MAX_DRAWN {
                let at_s = at.saturating_duration_since(started).as_secs_f64();
                let batch =
                    (vote.slot > Height::ZERO && vote.phase != Phase::Checkpoint).then(|| vote.digest.to_string());
                let to = to.iter().copied().collect();
                drawn.push((*vote, SentMessage { at_s, from: vote.voter, to, what: vote.to_string(), batch }));
            }
        }
        drawn.into_iter().map(|(_, message)| message).collect()
    }
}
