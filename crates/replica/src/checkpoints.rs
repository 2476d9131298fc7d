//! Counts CHECKPOINT votes, and notices when this replica's state is not the cluster's.

use std::collections::BTreeMap;

use quorate_types::crypto::{Certificate, Signed};
use quorate_types::message::{Checkpoint, Evidence};
use quorate_types::{Event, Height, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use crate::{Action, Divergence, Job, PeerMessage, Replica};

/// For each member. The window holds three intervals, and an idle replica adds its head.
pub const KEPT_CHECKPOINTS: usize = 8;
const RESEND_PERIOD: Ticks = 3;

#[derive(Default)]
pub struct Checkpoints {
    votes: BTreeMap<ReplicaId, BTreeMap<Height, Signed<Checkpoint>>>,
    /// The latest of this replica's own that f+1 have signed. It is the snapshot that it offers.
    pub witnessed: Option<Certificate<Checkpoint>>,
    /// The last height that the worker was asked to checkpoint.
    requested: Height,
    idle: Ticks,
    /// This replica's latest vote and its stable height, one resend period ago.
    settled: (Height, Height),
}

impl Checkpoints {
    fn at(&self, height: Height) -> impl Iterator<Item = &Signed<Checkpoint>> {
        self.votes.values().filter_map(move |votes| votes.get(&height))
    }

    fn by(&self, member: ReplicaId) -> impl Iterator<Item = &Signed<Checkpoint>> {
        self.votes.get(&member).into_iter().flat_map(BTreeMap::values)
    }
}

impl Replica {
    pub(super) fn stable_height(&self) -> Height {
        self.core.stable().map_or(0, |stable| stable.body.height)
    }

    /// After each batch is handed to the worker. A checkpoint below the stable one would be a wasted sync.
    pub(super) fn checkpoint_if_due(&mut self) {
        self.checkpoints.idle = 0;
        let scheduled = self.delivered.is_multiple_of(self.members.rules().checkpoint_interval);
        if scheduled {
            self.checkpoint_if_level();
        }
    }

    pub(super) fn checkpoint_if_level(&mut self) {
        if self.delivered >= self.catch_up_goal() {
            self.request_checkpoint();
        }
    }

    /// The worker has dropped its snapshots, and any checkpoint that damage kept it from.
    pub(super) fn checkpoint_afresh(&mut self) {
        self.checkpoints.requested = 0;
        self.request_checkpoint();
    }

    pub(super) fn request_checkpoint(&mut self) {
        if self.delivered > self.checkpoints.requested {
            self.checkpoints.requested = self.delivered;
            self.actions.push(Action::Run(Job::Checkpoint));
        }
    }

    /// The worker has synced the state that this describes.
    pub(super) fn on_own_checkpoint(&mut self, checkpoint: Checkpoint) {
        if checkpoint.height < self.members.start() || self.is_closing() {
            return;
        }
        let vote = self.signer.sign(checkpoint);
        if self.is_voter() {
            self.send_to_peers(PeerMessage::Checkpoint(vote.clone()));
        }
        self.on_checkpoint(vote);
        self.compare_with_stable();
    }

    pub(super) fn on_checkpoint(&mut self, vote: Signed<Checkpoint>) {
        let body = vote.body;
        let votes = self.checkpoints.votes.entry(vote.signer).or_default();
        match votes.get(&body.height).cloned() {
            Some(known) if known.body != body => return self.accuse(Evidence::Checkpoints([known, vote])),
            Some(_) => return self.note(Event::Stale),
            None => drop(votes.insert(body.height, vote)),
        }
        if votes.len() > KEPT_CHECKPOINTS {
            votes.pop_first();
        }

        let (faults, epoch) = (self.members.faults(), self.members.epoch());
        // One that does not vote keeps its own, to compare, and does not count it.
        let votes = || self.checkpoints.at(body.height).filter(|vote| vote.signer != self.id() || self.is_voter());
        let largest_group = votes().map(|a| votes().filter(|b| a.body == b.body).count()).max().unwrap_or(0);
        if largest_group + (faults.voters() - votes().count()) < faults.quorum() {
            return self.halt(Divergence::NoQuorum(body.height));
        }
        let witnessed = Certificate::gather(epoch, &body, votes(), faults.witnesses());
        let stable = Certificate::gather(epoch, &body, votes(), faults.quorum());
        if let Some(witnessed) = witnessed {
            self.offer_if_own(witnessed);
        }
        if let Some(stable) = stable {
            self.core.stabilize(stable);
        }
    }

    fn offer_if_own(&mut self, certificate: Certificate<Checkpoint>) {
        let newer = self.checkpoints.witnessed.as_ref().is_none_or(|old| old.body.height < certificate.body.height);
        if newer && self.checkpoints.by(self.id()).any(|own| own.body == certificate.body) {
            self.checkpoints.witnessed = Some(certificate);
        }
    }

    /// Whenever either the stable checkpoint or this replica's own changes.
    pub(super) fn compare_with_stable(&mut self) {
        let Some(stable) = self.core.stable().cloned() else { return };
        let own = self.checkpoints.by(self.id()).find(|own| own.body.height == stable.body.height);
        if own.is_some_and(|own| own.body != stable.body) {
            return self.halt(Divergence::FromQuorum(stable.body.height));
        }
        self.offer_if_own(stable);
    }

    pub(super) fn tick_checkpoints(&mut self) {
        // Snapshots do not survive a restart. This gives a quiet cluster a certified one at its head.
        self.checkpoints.idle += 1;
        if self.checkpoints.idle >= TICKS_PER_TIMEOUT {
            self.checkpoint_if_level();
        }
        if self.ticks.is_multiple_of(RESEND_PERIOD) {
            self.resend_checkpoints();
        }
    }

    pub(super) fn tidy(&mut self) {
        let snapshots = self.checkpoints.witnessed.as_ref().map_or(0, |witnessed| witnessed.body.height);
        // Whoever installs the offered snapshot needs every block after it.
        let newest = self.stable_height().min(snapshots);
        let overdue = self.settings.retain_blocks.map_or(0, |kept| (newest + 1).saturating_sub(kept));
        // A learner always trails a little. A peer that is in touch gets one more period to fetch, and no longer.
        let wanted = self.sources.claims().map(|(_, claim)| claim.executed.saturating_add(1));
        let blocks = wanted.fold(overdue, Height::min).max(std::mem::replace(&mut self.overdue_blocks, overdue));
        // A repair may go back to an older snapshot, and then needs the blocks after it.
        let blocks = if self.repair.state_is_damaged() { 0 } else { blocks };
        self.actions.push(Action::Run(Job::Tidy { blocks, snapshots }));
    }

    fn resend_checkpoints(&mut self) {
        let (me, stable) = (self.id(), self.stable_height());
        let latest = self.checkpoints.by(me).last().filter(|_| self.is_voter()).map_or(0, |vote| vote.body.height);
        let (settled_vote, settled_stable) = std::mem::replace(&mut self.checkpoints.settled, (latest, stable));
        for (peer, progress) in self.sources.claims() {
            let proof =
                self.core.stable().filter(|_| progress.stable < settled_stable).cloned().map(PeerMessage::Stable);
            let lacked = |vote: &&Signed<Checkpoint>| (stable + 1..=settled_vote).contains(&vote.body.height);
            let votes = self.checkpoints.by(me).filter(lacked).cloned().map(PeerMessage::Checkpoint);
            self.actions.extend(proof.into_iter().chain(votes).map(|message| Action::Send(vec![peer], message)));
        }
    }
}
