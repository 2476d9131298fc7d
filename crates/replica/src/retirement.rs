//! Obeys the admins' retirement of the whole cluster, and passes it on.

use quorate_consensus::Record;
use quorate_types::message::{Retirement, ToClient};
use quorate_types::{ReplicaId, TICKS_PER_TIMEOUT};

use crate::{Action, PeerMessage, Replica};

impl Replica {
    /// Checking one takes signatures, so each peer gets one try in a tick.
    pub(super) fn on_peers_retirement(&mut self, from: ReplicaId, retirement: Retirement) {
        if self.epochs.heard.insert(from) {
            self.on_retirement(retirement);
        }
    }

    pub(super) fn on_retirement(&mut self, retirement: Retirement) {
        if self.epochs.retirement.is_none() && retirement.check(self.epochs.lineage.newest()).is_ok() {
            self.gate.persist(Record::Retirement(retirement.clone()));
            let notice = |to| Action::Reply(to, ToClient::Retired(retirement.clone()));
            self.actions.extend(self.replies.connections().map(notice));
            self.epochs.retirement = Some(retirement);
            self.follow_epochs();
        }
    }

    pub(super) fn tick_retirement(&mut self) {
        if let Some(retirement) = self.epochs.retirement.as_ref().filter(|_| self.ticks % TICKS_PER_TIMEOUT == 1) {
            self.send_to_peers(PeerMessage::Retirement(retirement.clone()));
        }
    }
}
