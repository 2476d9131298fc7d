//! Downloads a snapshot from one peer into the staging area.
//!
//! Keys must ascend, the total must stay within the certified size, and each chunk must be full. The source must keep
//! up with the other peers, and they take turns. So a lying source costs about one honest download.

use std::sync::Arc;

use quorate_types::message::{Chunk, Download, Header, Offer};
use quorate_types::{Event, Height, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use crate::execution::Roster;
use crate::transfer_pace::TransferPace;
use crate::{Action, Fetch, Job, PeerMessage, Replica};

const DEADLINE: Ticks = 4 * TICKS_PER_TIMEOUT;
const MAX_DOUBLINGS: usize = 16;
const RETRY_PERIOD: Ticks = TICKS_PER_TIMEOUT;

pub struct Transfer {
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

/// What one transfer leaves to the next.
#[derive(Default)]
pub struct Turns {
    /// It stays after an installation, so that a source of old snapshots does not serve twice in a row.
    last_source: Option<ReplicaId>,
    /// The sources that have been tried since a snapshot was installed, and those of them that were too slow.
    tried: usize,
    slow: usize,
}

impl Replica {
    pub(super) fn transfer_stalls(&self) -> bool {
        self.transfer.as_ref().is_some_and(|transfer| transfer.stalls)
    }

    pub(super) fn is_downloading(&self) -> bool {
        self.transfer.as_ref().is_some_and(|transfer| transfer.download.is_some())
    }

    /// The lowest snapshot that is of use. After a repair, the worker runs its own blocks above that again.
    fn lowest_useful_snapshot(&self) -> Height {
        match self.repair.state_is_damaged() {
            true => (self.repair.missing().end() - 1).min(self.head.height),
            false => self.delivered + 1,
        }
    }

    pub(super) fn start_transfer(&mut self) {
        let (lowest, stalls) = (self.lowest_useful_snapshot(), !self.repair.state_is_damaged());
        let ahead =
            Vec::from_iter(self.sources.claims().filter(|(_, claim)| claim.executed >= lowest).map(|(id, _)| id));
        // Learners come last: the voters may be waiting for this replica, and must not wait for a slow learner.
        let turn = |peer| (!self.epochs.lineage.newest().is_voter(peer), peer);
        let Turns { last_source, tried, slow } = self.snapshot_turns;
        let is_next =
            |&peer: &ReplicaId| (tried == 0 && turn(peer).0, Some(turn(peer)) <= last_source.map(turn), turn(peer));
        let Some(source) = ahead.iter().copied().min_by_key(is_next) else { return };
        // A snapshot below the stable checkpoint may lead nowhere, so it is taken only once every peer has had a turn.
        let wanted = if stalls && tried < ahead.len() { lowest.max(self.stable_height()) } else { lowest };
        // If every source seems slow, the samples have misled.
        let pace = TransferPace::new((slow / ahead.len()).min(MAX_DOUBLINGS) as u32, self.settings.chunk_bytes);
        self.snapshot_turns = Turns { last_source: Some(source), tried: tried + 1, slow };
        self.transfer = Some(Transfer { source, waited: Some(0), download: None, stalls, wanted, pace });
        self.ask_source();
    }

    fn ask_source(&mut self) {
        let Some(Transfer { source, download, pace, .. }) = &mut self.transfer else { return };
        let fetch = download.as_ref().map_or(Fetch::Offer, |download| {
            pace.asked_source(self.clock.now().steady);
            Fetch::next_of(download, self.settings.chunk_bytes)
        });
        self.actions.push(Action::Send(vec![*source], PeerMessage::Fetch(fetch)));
    }

    fn check_pace(&mut self) {
        let Some(Transfer { source, download: Some(download), pace, .. }) = &mut self.transfer else { return };
        let (source, members, now) = (*source, self.epochs.lineage.newest(), self.clock.now().steady);
        if download.is_complete() {
            return;
        }
        let others =
            Vec::from_iter(self.sources.claims().map(|(id, _)| id).filter(|&id| id != source && members.is_voter(id)));
        // The worker's answer to a dropped transfer would be taken for one to the next.
        let is_waiting = pace.is_waiting();
        if is_waiting && pace.source_is_slow(&download.offer, members.faults().witnesses(), now) {
            self.snapshot_turns.slow += 1;
            self.abandon_transfer(Event::SourceTimedOut { source });
        } else if let Some(peer) = pace.next_sample(&others, members.faults().witnesses(), now) {
            self.send(peer, PeerMessage::Fetch(Fetch::Offer));
        }
    }

    pub(super) fn tick_transfer(&mut self) {
        self.check_pace();
        let Some(Transfer { source, waited: Some(waited), download, .. }) = &mut self.transfer else { return };
        *waited += 1;
        if *waited >= if download.is_some() { DEADLINE } else { RETRY_PERIOD } {
            let source = *source;
            self.abandon_transfer(Event::SourceTimedOut { source });
        } else if waited.is_multiple_of(RETRY_PERIOD) {
            self.ask_source();
        }
    }

    fn abandon_transfer(&mut self, why: Event) {
        self.transfer = None;
        self.note(why);
    }

    fn awaiting(&mut self, from: ReplicaId) -> Option<&mut Transfer> {
        self.transfer.as_mut().filter(|transfer| transfer.source == from && transfer.waited.is_some())
    }

    pub(super) fn on_no_snapshot(&mut self, source: ReplicaId) {
        if self.awaiting(source).is_some() {
            self.transfer = None;
        }
    }

    pub(super) fn on_offer(&mut self, source: ReplicaId, offer: Box<Offer>) {
        // It might take a later version's state for a damaged one.
        if self.halt_if_outdated(&self.epochs.lineage.as_of(offer.certificate.epoch)) {
            return;
        }
        if let Some(Transfer { pace, .. }) = self.transfer.as_mut().filter(|transfer| transfer.source != source) {
            let next = pace.sample_offered(source, offer, self.clock.now().steady);
            return next.into_iter().for_each(|fetch| self.send(source, PeerMessage::Fetch(fetch)));
        }
        let (checkpoint, lowest) = (offer.certificate.body, self.lowest_useful_snapshot());
        let in_its_epoch = self.epochs.lineage.may_certify(offer.certificate.epoch, &offer.header);
        let Some(transfer) = self.awaiting(source).filter(|transfer| transfer.download.is_none()) else {
            return self.note(Event::Stale);
        };
        if checkpoint.height < lowest.max(transfer.wanted) || !in_its_epoch {
            return self.on_no_snapshot(source);
        }
        transfer.download = Some(Download::new(offer));
        transfer.waited = None;
        self.note(Event::SnapshotStarted { source, height: checkpoint.height });
        self.actions.push(Action::Run(Job::ClearStaging));
    }

    pub(super) fn on_chunk(&mut self, source: ReplicaId, chunk: Chunk) {
        let (least_bytes, now) = (self.settings.chunk_bytes, self.clock.now().steady);
        if let Some(Transfer { pace, .. }) = self.transfer.as_mut().filter(|transfer| transfer.source != source) {
            let next = pace.sample_answered(source, &chunk, now);
            return next.into_iter().for_each(|fetch| self.send(source, PeerMessage::Fetch(fetch)));
        }
        let Some(Transfer { download: Some(download), waited, pace, .. }) = self.awaiting(source) else {
            return self.note(Event::Stale);
        };
        if !download.awaits(&chunk) {
            return self.note(Event::Stale);
        }
        if download.take(&chunk.entries, least_bytes).is_none() {
            return self.abandon_transfer(Event::SnapshotRejected { source });
        }
        *waited = None;
        pace.source_answered(&chunk, now);
        self.actions.push(Action::Run(Job::Stage(chunk.entries)));
    }

    pub(super) fn on_staged(&mut self) {
        let Some(Transfer { download: Some(download), waited, stalls, .. }) = &mut self.transfer else { return };
        if download.is_complete() {
            *stalls = true;
            self.actions.push(Action::Run(Job::Install(download.offer.clone())));
        } else {
            *waited = Some(0);
            self.ask_source();
        }
    }

    /// With none, what was staged did not match its certificate, or a replay lacks a block.
    pub(super) fn on_installed(&mut self, installed: Option<(Header, Arc<Roster>)>) {
        let source = self.transfer.take().map(|transfer| transfer.source);
        let Some((header, roster)) = installed else {
            if self.repair.is_replaying() {
                self.repair.installation_ended();
            }
            return source.into_iter().for_each(|source| self.note(Event::SnapshotRejected { source }));
        };
        self.repair.installation_ended();
        source.iter().for_each(|_| self.note(Event::SnapshotInstalled { height: header.height }));
        let skipped = header.height > self.head.height;
        (self.head, self.roster, self.delivered) = (header, roster, self.delivered.max(header.height));
        self.core.skip_to(header.height);
        self.resume_backlog();
        if skipped {
            // Which of them ran is unknown. Clients that still care will send them again.
            self.pool.clear();
            self.waste.revoked(header.height);
            self.replies.forget_outcomes();
        }
        self.sources.forgive();
        (self.snapshot_turns.tried, self.snapshot_turns.slow) = (0, 0);
        self.checkpoint_afresh();
        self.follow_epochs();
    }
}
