//! Downloads a snapshot from one peer into the staging area.
//!
//! Keys must ascend, the total must stay within the certified size, and each chunk must be full and
//! on time. So a lying source costs at most one download, and then the next peer is tried.

use std::sync::Arc;

use super::{Action, Fetch, Job, PeerMessage, Replica};
use crate::execution::Roster;
use crate::message::{Chunk, Download, Header, Offer};
use crate::types::{Event, Height, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

const DEADLINE: Ticks = 4 * TICKS_PER_TIMEOUT;
const RETRY_PERIOD: Ticks = TICKS_PER_TIMEOUT;

pub struct Transfer {
    source: ReplicaId,
    /// `None` while the worker, and not the source, is being waited for.
    waited: Option<Ticks>,
    download: Option<Download>,
    /// A repair lets blocks run until it installs. A catch-up would only waste them.
    stalls: bool,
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
        let lowest = self.lowest_useful_snapshot();
        let ahead = self.sources.claims().filter(|(_, claim)| claim.executed >= lowest).map(|(peer, _)| peer);
        // Learners come last: the voters may be waiting for this replica, and must not wait for a slow learner.
        let turn = |peer| (!self.epochs.lineage.newest().is_voter(peer), peer);
        let next_in_turn =
            ahead.min_by_key(|&peer| (Some(turn(peer)) <= self.last_snapshot_source.map(turn), turn(peer)));
        if let Some(source) = next_in_turn {
            self.last_snapshot_source = Some(source);
            self.transfer =
                Some(Transfer { source, waited: Some(0), download: None, stalls: !self.repair.state_is_damaged() });
            self.ask_source();
        }
    }

    fn ask_source(&mut self) {
        let Some(Transfer { source, download, .. }) = &self.transfer else { return };
        let fetch = download.as_ref().map_or(Fetch::Offer, |download| Fetch::Chunk {
            height: download.offer.header.height,
            from: download.next_key.clone(),
            bytes: self.settings.chunk_bytes as u32,
        });
        self.send(*source, PeerMessage::Fetch(fetch));
    }

    pub(super) fn tick_transfer(&mut self) {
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
        let (checkpoint, lowest) = (offer.certificate.body, self.lowest_useful_snapshot());
        let in_its_epoch = self.epochs.lineage.may_certify(offer.certificate.epoch, &offer.header);
        let Some(transfer) = self.awaiting(source).filter(|transfer| transfer.download.is_none()) else {
            return self.note(Event::Stale);
        };
        if checkpoint.height < lowest || !in_its_epoch {
            return self.on_no_snapshot(source);
        }
        transfer.download = Some(Download::new(offer));
        transfer.waited = None;
        self.note(Event::SnapshotStarted { source, height: checkpoint.height });
        self.actions.push(Action::Run(Job::ClearStaging));
    }

    pub(super) fn on_chunk(&mut self, source: ReplicaId, chunk: Chunk) {
        let least_bytes = self.settings.chunk_bytes;
        let Some(Transfer { download: Some(download), waited, .. }) = self.awaiting(source) else {
            return self.note(Event::Stale);
        };
        if (chunk.height, &chunk.from) != (download.offer.header.height, &download.next_key) {
            return self.note(Event::Stale);
        }
        if download.take(&chunk.entries, least_bytes).is_none() {
            return self.abandon_transfer(Event::SnapshotRejected { source });
        }
        *waited = None;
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
            self.pool.remove_if(|_| true);
            self.replies.forget_outcomes();
        }
        self.sources.forgive();
        self.last_snapshot_source = None;
        self.checkpoint_afresh();
        self.follow_epochs();
    }
}
