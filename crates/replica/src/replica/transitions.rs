//! The changes that concern every part: another leader, epoch or duty, and a state that has been replaced.

use std::sync::Arc;

use quorate_consensus::Record;
use quorate_consensus::stamp::{Memory, Stamp};
use quorate_types::membership::Membership;
use quorate_types::message::{EpochChangeProof, EpochChanges, Header, Rejoin, Retirement, ToClient};
use quorate_types::{Duty, Event, ReplicaId};

use super::Replica;
use crate::Divergence;
use crate::checkpoints::Checkpoints;
use crate::execution::AccessControl;

impl Replica {
    pub(super) fn follow_leader(&mut self) {
        self.leadership = self.core.leadership();
        self.scheduler.leader_changed(&context!(self));
        self.clients.leader_changed(&mut context!(self), &mut self.scheduler);
    }

    /// Whenever the state or the epoch chain has moved.
    pub(super) fn follow_epochs(&mut self) {
        if self.epochs.contradicts(self.apply_queue.head()) {
            return self.outbox.halt(Divergence::FromQuorum(self.apply_queue.head().height));
        }
        // An old copy that was put back rejoins. The old folder itself may be on a host that has been replaced.
        match self.durability.is_superseded(self.last_rejoin()) {
            true if self.durability.votes_as_a_copy() => return self.give_up_votes(),
            true => return self.outbox.halt(Divergence::Superseded),
            false => {}
        }
        let members = self.epochs.reached(&self.apply_queue);
        if self.halt_if_outdated(&members) {
            return;
        }
        let duty = self.duty_in(&members);
        if (members.epoch(), duty) != (self.epochs.members().epoch(), self.epochs.duty()) {
            self.enter(members, duty);
        }
        if let Some(proof) = self.epochs.close(&self.apply_queue, &mut self.outbox) {
            self.extend_epoch_chain(&[proof]);
        }
    }

    pub(super) fn halt_if_outdated(&mut self, members: &Membership) -> bool {
        let unknown = members.charter().versions.beyond(&self.known_versions).next();
        unknown.map(|unknown| self.outbox.halt(Divergence::Outdated(unknown))).is_some()
    }

    pub(super) fn last_rejoin(&self) -> Option<Rejoin> {
        self.apply_queue.last_rejoin(self.epochs.id())
    }

    pub(super) fn duty_in(&self, members: &Membership) -> Duty {
        let eligibility = self.durability.eligibility(members, self.epochs.id(), self.last_rejoin());
        self.epochs.duty_in(members, self.apply_queue.head().height, eligibility)
    }

    /// Drops the core and makes a new one, so that neither core knows of epochs.
    pub(super) fn enter(&mut self, members: Arc<Membership>, duty: Duty) {
        let (epoch, delivered) = (members.epoch(), self.apply_queue.delivered());
        if self.epochs.enter(members.clone(), duty, self.ticks) {
            // Clients believe only the newest epoch, so a retry is answered from a new block.
            self.clients.forget_outcomes();
            self.sync.epoch_changed();
        }
        self.core = match self.durability.enter(epoch, duty) {
            Some(records) => quorate_consensus::restore(
                members,
                self.epochs.signer().clone(),
                self.settings.tuning,
                delivered,
                records,
            ),
            None => quorate_consensus::learner(&members, delivered),
        };
        self.checkpoints = Checkpoints::default();
        self.checkpoints.request(&mut context!(self));
        self.follow_leader();
        if duty != Duty::Voter {
            self.scheduler.clear();
        }
        self.outbox
            .note(self.epochs.retirement().map_or(Event::EpochEntered { epoch, duty }, |_| Event::ClusterRetired));
        self.review_echoes();
        self.durability.announce(|_| true, &self.epochs, &mut self.outbox);
    }

    pub(super) fn extend_epoch_chain(&mut self, proofs: &[EpochChangeProof]) {
        if self.epochs.extend(proofs, &mut self.outbox) {
            let (chain, newest) = (self.epochs.chain(), self.epochs.chain().newest().epoch());
            self.durability.persist(Record::EpochChain(chain.epoch_changes().cloned().collect()));
            let notice = EpochChanges { newest, epoch_changes: Vec::new() };
            self.clients.tell_all(ToClient::EpochChanges(notice), &mut self.outbox);
            self.outbox.note(Event::EpochLearnt { epoch: newest });
            self.follow_epochs();
        }
    }

    pub(super) fn retire(&mut self, retirement: Retirement) {
        if self.epochs.retire(&retirement) {
            self.durability.persist(Record::Retirement(retirement.clone()));
            self.clients.tell_all(ToClient::Retired(retirement), &mut self.outbox);
            self.follow_epochs();
        }
    }

    pub(super) fn on_echo(&mut self, from: ReplicaId, stamp: Stamp, memory: Memory) {
        let is_news = self.durability.on_echo(from, stamp, memory);
        self.review_echoes();
        if is_news && self.durability.awaits_echo(from) {
            self.durability.announce(|peer| peer == from, &self.epochs, &mut self.outbox);
        }
    }

    fn review_echoes(&mut self) {
        if self.durability.review_echoes(&self.epochs, self.last_rejoin(), &mut self.outbox) {
            self.give_up_votes();
        }
    }

    fn give_up_votes(&mut self) {
        if self.durability.give_up_votes(self.wall) {
            self.follow_epochs();
        }
    }

    /// The worker has put a snapshot or a replayed state in place, or has failed to.
    pub(super) fn on_installed(&mut self, installed: Option<(Header, Arc<AccessControl>)>) {
        self.sync.on_installed(&mut context!(self), installed.as_ref().map(|(header, _)| header.height));
        let Some((header, access)) = installed else { return };
        let skipped = header.height > self.apply_queue.head().height;
        self.core.skip_to(header.height);
        for batch in self.apply_queue.installed(header, access, &mut self.outbox) {
            self.scheduler.covered(&batch);
        }
        if skipped {
            self.scheduler.skipped_to(header.height);
            self.clients.forget_outcomes();
        }
        self.checkpoints.request_again(&mut context!(self));
        self.follow_epochs();
    }
}
