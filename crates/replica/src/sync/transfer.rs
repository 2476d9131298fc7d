//! Downloads a snapshot from one peer into the staging area.
//!
//! Keys must ascend, the total must stay within the certified size, and each chunk must be full. The source must keep
//! up with the other peers, and they take turns. So a lying source costs about one honest download.

use quorate_types::message::{Chunk, Download, Offer};
use quorate_types::{Event, Height, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use super::transfer_pace::TransferPace;
use super::{Repair, SyncPeers};
use crate::context::ReplicaContext;
use crate::{Fetch, Job, PeerMessage};

const DEADLINE: Ticks = 4 * TICKS_PER_TIMEOUT;
const MAX_DOUBLINGS: usize = 16;
const RETRY_PERIOD: Ticks = TICKS_PER_TIMEOUT;

struct Attempt {
    source: ReplicaId,
    /// `None` while the worker, and not the source, is being waited for.
    waited: Option<Ticks>,
    download: Option<Download>,
    /// A repair lets blocks run until it installs. A catch-up would only waste them.
    stalls: bool,
    /// An offer of less is declined.
    wanted: Height,
    pace: TransferPace,
}

#[derive(Default)]
pub struct StateTransfer {
    attempt: Option<Attempt>,
    /// It stays after an installation, so that a source of old snapshots does not serve twice in a row.
    last_source: Option<ReplicaId>,
    /// The sources that have been tried since a snapshot was installed, and those of them that were too slow.
    tried: usize,
    slow: usize,
}

/// After a repair, the worker runs its own blocks above the snapshot again.
fn lowest_useful_snapshot(cx: &ReplicaContext, repair: &Repair) -> Height {
    match repair.state_is_damaged() {
        true => (repair.missing().end() - 1).min(cx.apply_queue.head().height),
        false => cx.apply_queue.delivered() + 1,
    }
}

impl StateTransfer {
    pub fn is_idle(&self) -> bool {
        self.attempt.is_none()
    }

    pub fn stalls(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.stalls)
    }

    pub fn is_downloading(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.download.is_some())
    }

    pub fn start(&mut self, cx: &mut ReplicaContext, peers: &SyncPeers, repair: &Repair) {
        let (lowest, stalls) = (lowest_useful_snapshot(cx, repair), !repair.state_is_damaged());
        let ahead = Vec::from_iter(peers.claims().filter(|(_, claim)| claim.executed >= lowest).map(|(id, _)| id));
        // Learners come last: the voters may be waiting for this replica, and must not wait for a slow learner.
        let turn = |peer| (!cx.epochs.chain().newest().is_voter(peer), peer);
        let Self { last_source, tried, slow, .. } = *self;
        let is_next =
            |&peer: &ReplicaId| (tried == 0 && turn(peer).0, Some(turn(peer)) <= last_source.map(turn), turn(peer));
        let Some(source) = ahead.iter().copied().min_by_key(is_next) else { return };
        // A snapshot below the stable checkpoint may lead nowhere, so it is taken only once every peer has had a turn.
        let wanted = if stalls && tried < ahead.len() { lowest.max(cx.core.stable_height()) } else { lowest };
        // If every source seems slow, the samples have misled.
        let pace = TransferPace::new((slow / ahead.len()).min(MAX_DOUBLINGS) as u32, cx.settings.chunk_bytes);
        (self.last_source, self.tried) = (Some(source), tried + 1);
        self.attempt = Some(Attempt { source, waited: Some(0), download: None, stalls, wanted, pace });
        self.ask_source(cx);
    }

    fn ask_source(&mut self, cx: &mut ReplicaContext) {
        let Some(Attempt { source, download, pace, .. }) = &mut self.attempt else { return };
        let fetch = download.as_ref().map_or(Fetch::Offer, |download| {
            pace.asked_source(cx.clock.now().steady);
            Fetch::next_of(download, cx.settings.chunk_bytes)
        });
        cx.outbox.send(*source, PeerMessage::Fetch(fetch));
    }

    fn check_pace(&mut self, cx: &mut ReplicaContext, peers: &SyncPeers) {
        let Some(Attempt { source, download: Some(download), pace, .. }) = &mut self.attempt else { return };
        let (source, members, now) = (*source, cx.epochs.chain().newest(), cx.clock.now().steady);
        if download.is_complete() {
            return;
        }
        let others =
            Vec::from_iter(peers.claims().map(|(id, _)| id).filter(|&id| id != source && members.is_voter(id)));
        // The worker's answer to a dropped transfer would be taken for one to the next.
        let is_waiting = pace.is_waiting();
        if is_waiting && pace.source_is_slow(&download.offer, members.faults().weak_quorum(), now) {
            self.slow += 1;
            self.abandon(cx, Event::SourceTimedOut { source });
        } else if let Some(peer) = pace.next_sample(&others, members.faults().weak_quorum(), now) {
            cx.outbox.send(peer, PeerMessage::Fetch(Fetch::Offer));
        }
    }

    pub fn tick(&mut self, cx: &mut ReplicaContext, peers: &SyncPeers) {
        self.check_pace(cx, peers);
        let Some(Attempt { source, waited: Some(waited), download, .. }) = &mut self.attempt else { return };
        *waited += 1;
        if *waited >= if download.is_some() { DEADLINE } else { RETRY_PERIOD } {
            let source = *source;
            self.abandon(cx, Event::SourceTimedOut { source });
        } else if waited.is_multiple_of(RETRY_PERIOD) {
            self.ask_source(cx);
        }
    }

    fn abandon(&mut self, cx: &mut ReplicaContext, why: Event) {
        self.attempt = None;
        cx.outbox.note(why);
    }

    fn awaiting(&mut self, from: ReplicaId) -> Option<&mut Attempt> {
        self.attempt.as_mut().filter(|attempt| attempt.source == from && attempt.waited.is_some())
    }

    /// The pace, if this peer is one of those that the source is compared with.
    fn sampling(&mut self, from: ReplicaId) -> Option<&mut TransferPace> {
        self.attempt.as_mut().filter(|attempt| attempt.source != from).map(|attempt| &mut attempt.pace)
    }

    pub fn on_no_snapshot(&mut self, source: ReplicaId) {
        if self.awaiting(source).is_some() {
            self.attempt = None;
        }
    }

    pub fn on_offer(&mut self, cx: &mut ReplicaContext, repair: &Repair, source: ReplicaId, offer: Box<Offer>) {
        if let Some(pace) = self.sampling(source) {
            let next = pace.sample_offered(source, offer, cx.clock.now().steady);
            return next.into_iter().for_each(|fetch| cx.outbox.send(source, PeerMessage::Fetch(fetch)));
        }
        let (checkpoint, lowest) = (offer.certificate.body, lowest_useful_snapshot(cx, repair));
        let in_its_epoch = cx.epochs.chain().may_certify(offer.certificate.epoch, &offer.header);
        let Some(attempt) = self.awaiting(source).filter(|attempt| attempt.download.is_none()) else {
            return cx.outbox.note(Event::Stale);
        };
        if checkpoint.height < lowest.max(attempt.wanted) || !in_its_epoch {
            return self.on_no_snapshot(source);
        }
        attempt.download = Some(Download::new(offer));
        attempt.waited = None;
        cx.outbox.note(Event::SnapshotStarted { source, height: checkpoint.height });
        cx.outbox.run(Job::ClearStaging);
    }

    pub fn on_chunk(&mut self, cx: &mut ReplicaContext, source: ReplicaId, chunk: Chunk) {
        let now = cx.clock.now().steady;
        if let Some(pace) = self.sampling(source) {
            let next = pace.sample_answered(source, &chunk, now);
            return next.into_iter().for_each(|fetch| cx.outbox.send(source, PeerMessage::Fetch(fetch)));
        }
        let Some(Attempt { download: Some(download), waited, pace, .. }) = self.awaiting(source) else {
            return cx.outbox.note(Event::Stale);
        };
        if !download.awaits(&chunk) {
            return cx.outbox.note(Event::Stale);
        }
        if download.take(&chunk.entries, cx.settings.chunk_bytes).is_none() {
            return self.abandon(cx, Event::SnapshotRejected { source });
        }
        *waited = None;
        pace.source_answered(&chunk, now);
        cx.outbox.run(Job::Stage(chunk.entries));
    }

    pub fn on_staged(&mut self, cx: &mut ReplicaContext) {
        let Some(Attempt { download: Some(download), waited, stalls, .. }) = &mut self.attempt else { return };
        if download.is_complete() {
            *stalls = true;
            cx.outbox.run(Job::Install(download.offer.clone()));
        } else {
            *waited = Some(0);
            self.ask_source(cx);
        }
    }

    /// Returns the source, if there was one.
    pub fn finish(&mut self, installed: bool) -> Option<ReplicaId> {
        if installed {
            (self.tried, self.slow) = (0, 0);
        }
        self.attempt.take().map(|attempt| attempt.source)
    }
}
