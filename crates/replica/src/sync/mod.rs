//! Brings this replica level with its peers and keeps its copy whole, and serves peers that do the same.
//!
//! | File | Job |
//! |---|---|
//! | `peers` | what each peer claims to have, and whom to ask next |
//! | `catch_up` | fetches the next blocks, and batches that the core knows only by digest |
//! | `transfer` | downloads a snapshot, when the blocks are gone or too many, or the state is damaged |
//! | `repair` | paces the scrub, and the `backfill` of old blocks |
//! | `fetch_server` | admits peers' fetches to the worker |

mod backfill;
mod catch_up;
mod fetch_server;
mod peers;
mod repair;
mod transfer;
mod transfer_pace;

use catch_up::CatchUp;
pub use catch_up::MAX_REPLAYED_BLOCKS;
use fetch_server::FetchServer;
pub use peers::SyncPeers;
use quorate_consensus::CertifiedBatch;
use quorate_types::crypto::Certificate;
use quorate_types::message::Checkpoint;
use quorate_types::{Event, Height, HeightSet, ReplicaId};
use repair::Repair;
use transfer::StateTransfer;

use crate::context::ReplicaContext;
use crate::{Condition, Done, PeerMessage};

pub struct StateSync {
    peers: SyncPeers,
    catch_up: CatchUp,
    transfer: StateTransfer,
    repair: Repair,
    server: FetchServer,
}

/// The snapshot that this replica offers.
type Offered<'a> = Option<&'a Certificate<Checkpoint>>;

impl StateSync {
    pub fn new(missing: HeightSet) -> Self {
        let (peers, catch_up, transfer, server) = Default::default();
        Self { peers, catch_up, transfer, repair: Repair::new(missing), server }
    }

    pub fn peers(&self) -> &SyncPeers {
        &self.peers
    }

    pub fn repair(&self) -> &Repair {
        &self.repair
    }

    /// Whether no block may run until a snapshot has been installed.
    pub fn awaits_snapshot(&self) -> bool {
        self.transfer.stalls()
    }

    /// Returns whether the peer was out of touch. It then need not wait a view timeout to hear what this one holds.
    pub fn on_progress(&mut self, cx: &mut ReplicaContext, from: ReplicaId, claim: crate::Progress) -> bool {
        let was_away = self.peers.heard(from, claim);
        if was_away {
            cx.outbox.send(from, self.repair.holdings(cx));
        }
        was_away
    }

    /// A fetch, or an answer to one. Any other message is ignored.
    pub fn on_peer(&mut self, cx: &mut ReplicaContext, from: ReplicaId, message: PeerMessage, offered: Offered) {
        match message {
            PeerMessage::Fetch(fetch) => self.server.on_fetch(cx, from, fetch, offered),
            PeerMessage::Blocks(blocks) => self.catch_up.on_blocks(cx, &mut self.peers, from, blocks),
            PeerMessage::HistoryProof(proof) => self.catch_up.on_history_proof(cx, &mut self.peers, from, *proof),
            PeerMessage::Offer(offer) => self.transfer.on_offer(cx, &self.repair, from, offer),
            PeerMessage::Chunk(chunk) => self.transfer.on_chunk(cx, from, chunk),
            PeerMessage::NoSnapshot => self.transfer.on_no_snapshot(from),
            PeerMessage::Holdings { height, missing } => self.repair.on_holdings(from, height, missing),
            PeerMessage::History { last, skip, part } => self.repair.on_history(cx, from, (last, skip), part),
            _ => {}
        }
    }

    /// The result of a job that it gave. Any other is ignored.
    pub fn on_done(&mut self, cx: &mut ReplicaContext, done: Done) {
        match done {
            Done::Staged => self.transfer.on_staged(cx),
            Done::Backfilled(stored) => self.repair.on_backfilled(cx, stored),
            Done::Scrubbed { finished } => self.repair.on_scrubbed(cx, finished),
            _ => {}
        }
    }

    /// Returns the answer, if it is to this replica's own fetch from its vote store.
    pub fn on_served(
        &mut self,
        cx: &mut ReplicaContext,
        peer: ReplicaId,
        answer: Option<PeerMessage>,
    ) -> Option<PeerMessage> {
        self.server.on_served(cx, peer, answer)
    }

    pub fn on_condition(&mut self, cx: &mut ReplicaContext, condition: Condition) {
        self.repair.on_condition(cx, condition);
    }

    /// With no height, what was staged did not match its certificate, or a replay lacks a block.
    pub fn on_installed(&mut self, cx: &mut ReplicaContext, height: Option<Height>) {
        if height.is_some() || self.repair.is_replaying() {
            self.repair.installation_ended();
        }
        if height.is_some() {
            self.peers.forgive();
        }
        if let Some(source) = self.transfer.finish(height.is_some()) {
            cx.outbox
                .note(height.map_or(Event::SnapshotRejected { source }, |height| Event::SnapshotInstalled { height }));
        }
    }

    pub fn epoch_changed(&mut self) {
        self.peers.forgive();
    }

    pub fn next_fetched(&mut self, cx: &mut ReplicaContext) -> Option<CertifiedBatch> {
        self.catch_up.next_fetched(cx)
    }

    pub fn fetch_blocks(&mut self, cx: &mut ReplicaContext) {
        if !self.transfer.stalls() {
            self.catch_up.fetch_blocks(cx, &mut self.peers);
        }
    }

    /// One batch has just come, so the others that are missing need not wait for a tick.
    pub fn fetch_bodies(&mut self, cx: &mut ReplicaContext) {
        self.catch_up.fetch_bodies(cx, &mut self.server, |_| true);
    }

    pub fn tick_catch_up(&mut self, cx: &mut ReplicaContext, offered: Offered) {
        self.server.tick(cx, offered);
        for source in self.peers.tick() {
            cx.outbox.note(Event::SourceTimedOut { source });
        }
        let stalled = self.transfer.stalls();
        self.transfer.tick(cx, &self.peers);
        if stalled {
            return;
        }
        self.catch_up.tick(cx, &mut self.server);
        if self.transfer.is_idle()
            && !self.repair.is_replaying()
            && (self.repair.state_is_damaged() || self.catch_up.needs_snapshot(cx, &self.peers))
        {
            self.catch_up.forget_gap();
            self.transfer.start(cx, &self.peers, &self.repair);
        }
    }

    pub fn tick_repair(&mut self, cx: &mut ReplicaContext) {
        self.repair.tick(cx);
        if !self.transfer.is_downloading() && self.repair.replay_if_due(cx) {
            self.transfer.finish(false);
        }
    }
}
