//! Fetches the batches and blocks that this replica lacks.

use std::collections::{BTreeSet, VecDeque};

use quorate_consensus::{CertifiedBatch, Proof};
use quorate_types::limits::{MAX_BATCH_BYTES, MAX_FETCHED_BLOCKS};
use quorate_types::message::{Batch, Header};
use quorate_types::proof::HistoryProof;
use quorate_types::{Event, Height, ReplicaId};

use super::{FetchServer, SyncPeers};
use crate::context::ReplicaContext;
use crate::{Fetch, PeerMessage};

/// Further behind than this, a snapshot is likely to be quicker than the blocks.
pub const MAX_REPLAYED_BLOCKS: u64 = 100_000;
/// The same holds once catch-up has lost this many checkpoint intervals of ground.
const MAX_LOST_INTERVALS: u64 = 16;

#[derive(Default)]
pub struct CatchUp {
    fetched: VecDeque<CertifiedBatch>,
    /// The last request brought blocks, so the next need not wait for a tick.
    may_fetch: bool,
    /// The least that this replica has trailed the stable checkpoint since it fell behind it.
    least_gap: Option<u64>,
    /// The slots that lacked a batch at the last tick, and those asked for since.
    bodies_missed: BTreeSet<Height>,
    bodies_asked: BTreeSet<Height>,
}

/// A cluster that carries on for another starts from a state, and no block of its own leads there.
fn lacks_origin(cx: &ReplicaContext) -> bool {
    cx.apply_queue.delivered() < cx.epochs.chain().first().start()
}

impl CatchUp {
    pub fn tick(&mut self, cx: &mut ReplicaContext, server: &mut FetchServer) {
        self.bodies_asked.clear();
        let missed = std::mem::take(&mut self.bodies_missed);
        // One that has only just gone missing is probably on its way.
        self.fetch_bodies(cx, server, |slot| missed.contains(&slot));
        self.may_fetch = true;
    }

    pub fn needs_snapshot(&mut self, cx: &ReplicaContext, peers: &SyncPeers) -> bool {
        let gap = cx.catch_up_goal().since(cx.apply_queue.delivered());
        let least = self.least_gap.map_or(gap, |least| least.min(gap));
        self.least_gap = (gap > 0).then_some(least);
        let losing_ground = gap > least + MAX_LOST_INTERVALS * cx.members().rules().checkpoint_interval;
        let stuck = self.lacks_next_block(cx) && !peers.someone_serves(cx.apply_queue.delivered() + 1);
        // Nobody waits for a learner, so it checks every block that it can still get.
        let awaited = cx.epochs.chain().newest().is_voter(cx.id());
        gap > 0 && (stuck || lacks_origin(cx) || (awaited && (losing_ground || gap > MAX_REPLAYED_BLOCKS)))
    }

    pub fn forget_gap(&mut self) {
        self.least_gap = None;
    }

    fn lacks_next_block(&self, cx: &ReplicaContext) -> bool {
        self.fetched.is_empty() && !cx.core.can_deliver()
    }

    pub fn fetch_blocks(&mut self, cx: &mut ReplicaContext, peers: &mut SyncPeers) {
        if self.may_fetch && !cx.epoch_may_be_over() && !lacks_origin(cx) && self.lacks_next_block(cx) {
            self.may_fetch = false;
            let from = cx.apply_queue.delivered() + 1;
            let anchor = cx.epochs.chain().change_from(from).map(|change| change.closing.body.height);
            if let Some(source) = peers.choose(from, anchor.unwrap_or(cx.core.stable_height())) {
                cx.outbox.send(source, PeerMessage::Fetch(Fetch::Blocks { from, anchor }));
            }
        }
    }

    pub fn on_history_proof(
        &mut self,
        cx: &mut ReplicaContext,
        peers: &mut SyncPeers,
        source: ReplicaId,
        proof: HistoryProof,
    ) {
        if peers.asked_of(source).is_none() {
            return cx.outbox.note(Event::Stale);
        }
        let anchor = cx.epochs.chain().change_from(proof.anchor);
        let sound = anchor.is_some_and(|change| proof.check(&change.closing).is_ok());
        let block =
            |(header, batch): (Header, Batch)| CertifiedBatch { slot: header.height, batch, proof: Proof::History };
        self.on_blocks(cx, peers, source, proof.blocks.into_iter().filter(|_| sound).map(block).collect());
    }

    pub fn on_blocks(
        &mut self,
        cx: &mut ReplicaContext,
        peers: &mut SyncPeers,
        source: ReplicaId,
        blocks: Vec<CertifiedBatch>,
    ) {
        let Some((asked, goal)) = peers.asked_of(source) else { return cx.outbox.note(Event::Stale) };
        let span = blocks.first().zip(blocks.last()).map(|(first, last)| first.slot..=last.slot);
        // A source that serves a few blocks at a time must not keep this replica from a snapshot.
        let bytes: usize = blocks.iter().map(|block| block.batch.size()).sum();
        let full = blocks.len() == MAX_FETCHED_BLOCKS || bytes >= MAX_BATCH_BYTES;
        let served = span.as_ref().is_some_and(|span| span.contains(&asked) && (full || *span.end() >= goal));
        peers.answered(source, served);
        if let Some(span) =
            span.filter(|span| span.contains(&(cx.apply_queue.delivered() + 1)) && self.fetched.is_empty())
        {
            cx.outbox.note(match blocks[0].proof {
                Proof::History => Event::HistoryFetched { source, height: *span.end() },
                _ => Event::BlocksFetched { source, height: *span.end() },
            });
            (self.fetched, self.may_fetch) = (blocks.into(), true);
        }
    }

    pub fn next_fetched(&mut self, cx: &mut ReplicaContext) -> Option<CertifiedBatch> {
        while self.fetched.pop_front_if(|block| block.slot <= cx.apply_queue.delivered()).is_some() {}
        let block = self.fetched.pop_front()?;
        // Slots beyond an epoch's last block were decided too, and are void.
        let void = |epoch| epoch != cx.members().epoch() || cx.epochs.chain().is_over(epoch);
        if block.proof.epoch().is_some_and(void) {
            self.fetched.clear();
            return None;
        }
        cx.core.skip_to(block.slot);
        Some(block)
    }

    /// Asks this replica's own vote store, and f+1 peers, so that a sound one is among them.
    pub fn fetch_bodies(
        &mut self,
        cx: &mut ReplicaContext,
        server: &mut FetchServer,
        overdue: impl Fn(Height) -> bool,
    ) {
        let (me, faults) = (cx.id(), cx.members().faults());
        for (slot, digest) in cx.core.missing_bodies() {
            self.bodies_missed.insert(slot);
            if overdue(slot) && self.bodies_asked.insert(slot) {
                let fetch = Fetch::Body { slot, digest };
                let rotation = cx.members().others(me).cycle().skip(cx.ticks as usize % faults.voters());
                cx.outbox.send_to_all(rotation.take(faults.tolerated() + 1), PeerMessage::Fetch(fetch.clone()));
                server.on_fetch(cx, me, fetch, None);
            }
        }
    }
}
