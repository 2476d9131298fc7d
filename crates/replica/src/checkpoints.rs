//! Counts CHECKPOINT votes, and notices when this replica's state is not the cluster's.

use std::collections::BTreeMap;

use quorate_types::crypto::{Certificate, Signed};
use quorate_types::message::{Checkpoint, Evidence};
use quorate_types::{Event, Height, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use crate::context::ReplicaContext;
use crate::sync::SyncPeers;
use crate::{Divergence, Job, PeerMessage};

/// For each member. The window holds three intervals, and an idle replica adds its head.
pub const KEPT_CHECKPOINTS: usize = 8;
const RESEND_PERIOD: Ticks = 3;

#[derive(Default)]
pub struct Checkpoints {
    votes: BTreeMap<ReplicaId, BTreeMap<Height, Signed<Checkpoint>>>,
    /// The latest of this replica's own that f+1 have signed. It is the snapshot that it offers.
    offered: Option<Certificate<Checkpoint>>,
    /// The last height that the worker was asked to checkpoint.
    requested: Height,
    /// The last that it has finished, and whether it has yet to be asked after the rest.
    finished: Height,
    to_poll: bool,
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

    pub fn offered(&self) -> Option<&Certificate<Checkpoint>> {
        self.offered.as_ref()
    }

    /// After each batch is handed to the worker.
    pub fn delivered(&mut self, cx: &mut ReplicaContext, asked_for: bool) {
        self.idle = 0;
        if asked_for || cx.apply_queue.delivered().is_multiple_of(cx.members().rules().checkpoint_interval) {
            self.request_if_caught_up(cx);
        }
    }

    /// A checkpoint below the stable one would be a wasted sync.
    fn request_if_caught_up(&mut self, cx: &mut ReplicaContext) {
        if cx.apply_queue.delivered() >= cx.catch_up_goal() {
            self.request(cx);
        }
    }

    /// The worker has dropped its snapshots, and any checkpoint that damage kept it from.
    pub fn request_again(&mut self, cx: &mut ReplicaContext) {
        (self.requested, self.finished) = (Height::ZERO, Height::ZERO);
        self.request(cx);
    }

    pub fn request(&mut self, cx: &mut ReplicaContext) {
        if cx.apply_queue.delivered() > self.requested {
            self.requested = cx.apply_queue.delivered();
            cx.outbox.run(Job::Checkpoint);
        }
    }

    pub fn begun(&mut self) {
        self.to_poll = true;
    }

    /// The worker has synced the state that this describes.
    pub fn on_own(&mut self, cx: &mut ReplicaContext, checkpoint: Checkpoint) -> Option<Evidence> {
        self.finished = checkpoint.height;
        if checkpoint.height < cx.members().start() || cx.apply_queue.has_ended(cx.members().epoch()) {
            return None;
        }
        let vote = cx.epochs.signer().sign(checkpoint);
        if cx.epochs.is_voter() {
            cx.outbox.send_to_all(cx.epochs.peers(), PeerMessage::Checkpoint(vote.clone()));
        }
        let evidence = self.on_vote(cx, vote);
        self.compare_with_stable(cx);
        evidence
    }

    /// Returns evidence if the signer has voted for another state at that height.
    pub fn on_vote(&mut self, cx: &mut ReplicaContext, vote: Signed<Checkpoint>) -> Option<Evidence> {
        let body = vote.body;
        let votes = self.votes.entry(vote.signer).or_default();
        match votes.get(&body.height).cloned() {
            Some(known) if known.body != body => return Some(Evidence::Checkpoints([known, vote])),
            Some(_) => cx.outbox.note(Event::Stale),
            None => {
                votes.insert(body.height, vote);
                if votes.len() > KEPT_CHECKPOINTS {
                    votes.pop_first();
                }
                self.count(cx, body);
            }
        }
        None
    }

    fn count(&mut self, cx: &mut ReplicaContext, checkpoint: Checkpoint) {
        let (faults, epoch, epochs) = (cx.members().faults(), cx.members().epoch(), cx.epochs);
        // One that does not vote keeps its own, to compare, and does not count it.
        let votes = || self.at(checkpoint.height).filter(|vote| vote.signer != epochs.id() || epochs.is_voter());
        let largest_group = votes().map(|a| votes().filter(|b| a.body == b.body).count()).max().unwrap_or(0);
        if largest_group + (faults.voters() - votes().count()) < faults.quorum() {
            return cx.outbox.halt(Divergence::NoQuorum(checkpoint.height));
        }
        let weak = Certificate::gather(epoch, &checkpoint, votes(), faults.weak_quorum());
        let stable = Certificate::gather(epoch, &checkpoint, votes(), faults.quorum());
        if let Some(weak) = weak {
            self.offer_if_own(cx.id(), weak);
        }
        if let Some(stable) = stable {
            cx.core.stabilize(stable);
        }
    }

    fn offer_if_own(&mut self, me: ReplicaId, certificate: Certificate<Checkpoint>) {
        let newer = self.offered.as_ref().is_none_or(|old| old.body.height < certificate.body.height);
        if newer && self.by(me).any(|own| own.body == certificate.body) {
            self.offered = Some(certificate);
        }
    }

    /// Whenever either the stable checkpoint or this replica's own changes.
    pub fn compare_with_stable(&mut self, cx: &mut ReplicaContext) {
        let Some(stable) = cx.core.stable().cloned() else { return };
        let own = self.by(cx.id()).find(|own| own.body.height == stable.body.height);
        if own.is_some_and(|own| own.body != stable.body) {
            return cx.outbox.halt(Divergence::FromQuorum(stable.body.height));
        }
        self.offer_if_own(cx.id(), stable);
    }

    pub fn tick(&mut self, cx: &mut ReplicaContext, peers: &SyncPeers) {
        if std::mem::take(&mut self.to_poll) && self.finished < self.requested {
            cx.outbox.run(Job::PollCheckpoint);
        }
        // Snapshots do not survive a restart. This gives a quiet cluster a certified one at its head.
        self.idle += 1;
        if self.idle >= TICKS_PER_TIMEOUT {
            self.request_if_caught_up(cx);
        }
        if cx.ticks.is_multiple_of(RESEND_PERIOD) {
            self.resend(cx, peers);
        }
    }

    fn resend(&mut self, cx: &mut ReplicaContext, peers: &SyncPeers) {
        let (me, stable) = (cx.id(), cx.core.stable_height());
        let latest = self.by(me).last().filter(|_| cx.epochs.is_voter()).map_or(Height::ZERO, |vote| vote.body.height);
        let (settled_vote, settled_stable) = std::mem::replace(&mut self.settled, (latest, stable));
        for (peer, progress) in peers.claims() {
            let proof = cx.core.stable().filter(|_| progress.stable < settled_stable).cloned().map(PeerMessage::Stable);
            let lacked = |vote: &&Signed<Checkpoint>| (stable + 1..=settled_vote).contains(&vote.body.height);
            let votes = self.by(me).filter(lacked).cloned().map(PeerMessage::Checkpoint);
            proof.into_iter().chain(votes).for_each(|message| cx.outbox.send(peer, message));
        }
    }
}
