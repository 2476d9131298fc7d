//! Fetches the batches and blocks that this replica lacks, and serves them to others.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use quorate_consensus::{CertifiedBatch, Proof};
use quorate_types::limits::{MAX_BATCH_BYTES, MAX_FETCHED_BLOCKS};
use quorate_types::message::{Batch, Header};
use quorate_types::proof::Ancestry;
use quorate_types::{Event, Height, ReplicaId, codec};

use crate::ration::Reader;
use crate::{Action, Fetch, Job, PeerMessage, Replica};

/// Further behind than this, a snapshot is likely to be quicker than the blocks.
pub const MAX_REPLAYED_BLOCKS: Height = 100_000;
/// The same holds once catch-up has lost this many checkpoint intervals of ground.
const MAX_LOST_INTERVALS: Height = 16;
const MAX_SERVED_PER_TICK: usize = 8;
const MAX_SERVED_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct CatchUp {
    pub fetched: VecDeque<CertifiedBatch>,
    /// The last request brought blocks, so the next need not wait for a tick.
    flowing: bool,
    /// The least that this replica has trailed the stable checkpoint since it fell behind it.
    least_gap: Option<Height>,
    /// The slots that lacked a batch at the last tick, and those asked for since.
    bodies_missed: BTreeSet<Height>,
    bodies_asked: BTreeSet<Height>,
    served: BTreeMap<ReplicaId, Served>,
}

#[derive(Default)]
struct Served {
    running: usize,
    this_tick: usize,
    /// A request over the allowance waits here for the next tick.
    deferred: Option<Fetch>,
}

impl Replica {
    pub(super) fn tick_catch_up(&mut self) {
        self.tick_serving();
        for source in self.sources.tick() {
            self.note(Event::SourceTimedOut { source });
        }
        let stalled = self.transfer_stalls();
        self.tick_transfer();
        if stalled {
            return;
        }
        self.catch_up.bodies_asked.clear();
        let missed = std::mem::take(&mut self.catch_up.bodies_missed);
        // One that has only just gone missing is probably on its way.
        self.ask_for_bodies(|slot| missed.contains(&slot));
        if self.transfer.is_none()
            && !self.repair.is_replaying()
            && (self.repair.state_is_damaged() || self.needs_snapshot())
        {
            self.catch_up.least_gap = None;
            self.start_transfer();
        }
        self.catch_up.flowing = true;
    }

    /// The highest block that is proved to be in an honest replica's state.
    pub(super) fn catch_up_goal(&self) -> Height {
        self.stable_height().max(self.epochs.lineage.newest().start())
    }

    /// A cluster that carries on for another starts from a state, and no block of its own leads there.
    fn lacks_origin(&self) -> bool {
        self.delivered < self.epochs.lineage.first().start()
    }

    fn needs_snapshot(&mut self) -> bool {
        let gap = self.catch_up_goal().saturating_sub(self.delivered);
        let least = self.catch_up.least_gap.map_or(gap, |least| least.min(gap));
        self.catch_up.least_gap = (gap > 0).then_some(least);
        let losing_ground = gap > least + MAX_LOST_INTERVALS * self.members.rules().checkpoint_interval;
        let stuck = self.lacks_next_block() && !self.sources.someone_serves(self.delivered + 1);
        // Nobody waits for a learner, so it checks every block that it can still get.
        let awaited = self.epochs.lineage.newest().is_voter(self.id());
        gap > 0 && (stuck || self.lacks_origin() || (awaited && (losing_ground || gap > MAX_REPLAYED_BLOCKS)))
    }

    fn lacks_next_block(&self) -> bool {
        self.catch_up.fetched.is_empty() && !self.core.can_deliver()
    }

    pub(super) fn fetch_blocks(&mut self) {
        let free = !self.transfer_stalls() && !self.may_be_closing() && !self.lacks_origin();
        if self.catch_up.flowing && free && self.lacks_next_block() {
            self.catch_up.flowing = false;
            let from = self.delivered + 1;
            let anchor = self.epochs.lineage.step_from(from).map(|step| step.closing.body.height);
            if let Some(source) = self.sources.choose(from, anchor.unwrap_or(self.stable_height())) {
                self.send(source, PeerMessage::Fetch(Fetch::Blocks { from, anchor }));
            }
        }
    }

    pub(super) fn on_ancestry(&mut self, source: ReplicaId, ancestry: Ancestry) {
        if self.sources.asked_of(source).is_none() {
            return self.note(Event::Stale);
        }
        let anchor = self.epochs.lineage.step_from(ancestry.anchor);
        let sound = anchor.is_some_and(|step| ancestry.check(&step.closing).is_ok());
        let block =
            |(header, batch): (Header, Batch)| CertifiedBatch { slot: header.height, batch, proof: Proof::History };
        self.on_blocks(source, ancestry.blocks.into_iter().filter(|_| sound).map(block).collect());
    }

    pub(super) fn on_blocks(&mut self, source: ReplicaId, blocks: Vec<CertifiedBatch>) {
        let Some((asked, goal)) = self.sources.asked_of(source) else { return self.note(Event::Stale) };
        let span = blocks.first().zip(blocks.last()).map(|(first, last)| first.slot..=last.slot);
        // A source that serves in dribs must not keep this replica from a snapshot.
        let bytes: usize = blocks.iter().map(|block| block.batch.size()).sum();
        let full = blocks.len() == MAX_FETCHED_BLOCKS || bytes >= MAX_BATCH_BYTES;
        let served = span.as_ref().is_some_and(|span| span.contains(&asked) && (full || *span.end() >= goal));
        self.sources.answered(source, served);
        if let Some(span) = span.filter(|span| span.contains(&(self.delivered + 1)) && self.catch_up.fetched.is_empty())
        {
            self.note(match blocks[0].proof {
                Proof::History => Event::HistoryFetched { source, height: *span.end() },
                _ => Event::BlocksFetched { source, height: *span.end() },
            });
            (self.catch_up.fetched, self.catch_up.flowing) = (blocks.into(), true);
        }
    }

    /// Asks this replica's own vote store, and f+1 peers, so that a sound one is among them.
    fn ask_for_bodies(&mut self, overdue: impl Fn(Height) -> bool) {
        let (me, faults) = (self.id(), self.members.faults());
        for (slot, digest) in self.core.missing_bodies() {
            self.catch_up.bodies_missed.insert(slot);
            if overdue(slot) && self.catch_up.bodies_asked.insert(slot) {
                let fetch = Fetch::Body { slot, digest };
                let rotation = self.members.others(me).cycle().skip(self.ticks as usize % faults.voters());
                let peers = rotation.take(faults.tolerated() + 1).collect();
                self.actions.push(Action::Send(peers, PeerMessage::Fetch(fetch.clone())));
                self.on_fetch(me, fetch);
            }
        }
    }

    pub(super) fn on_body(&mut self, slot: Height, batch: Batch) {
        if self.core.offer_body(slot, batch) {
            self.note(Event::BodyRecovered { slot });
            self.deliver();
            self.ask_for_bodies(|_| true);
        }
    }

    pub(super) fn on_fetch(&mut self, peer: ReplicaId, fetch: Fetch) {
        let (served, allowed) =
            (self.catch_up.served.entry(peer).or_default(), self.rations.allows(Reader::Peer(peer)));
        if served.running >= MAX_SERVED_AT_ONCE || served.this_tick >= MAX_SERVED_PER_TICK || !allowed {
            // Bodies are asked for again at every tick, so they must not displace anything else.
            if !matches!(fetch, Fetch::Body { .. }) {
                served.deferred = Some(fetch);
            }
            return;
        }
        served.running += 1;
        served.this_tick += 1;
        let offered = self.checkpoints.witnessed.clone().filter(|_| matches!(fetch, Fetch::Offer));
        self.actions.push(Action::Run(Job::Serve { peer, fetch, offered }));
    }

    pub(super) fn on_served(&mut self, peer: ReplicaId, answer: Option<PeerMessage>) {
        self.catch_up.served.entry(peer).and_modify(|served| served.running -= 1);
        match answer {
            Some(PeerMessage::Body(slot, batch)) if peer == self.id() => self.on_body(slot, batch),
            Some(answer) => {
                self.rations.count(Reader::Peer(peer), codec::encoded_len(&answer));
                self.send(peer, answer);
            }
            None => {}
        }
    }

    fn tick_serving(&mut self) {
        let mut deferred = Vec::new();
        for (&peer, served) in &mut self.catch_up.served {
            served.this_tick = 0;
            deferred.extend(served.deferred.take().map(|fetch| (peer, fetch)));
        }
        deferred.into_iter().for_each(|(peer, fetch)| self.on_fetch(peer, fetch));
    }
}
