//! The normal case: PRE-PREPARE, PREPARE, COMMIT. §4.2.

use quorate_types::crypto::{Certificate, Signed};
use quorate_types::message::{Batch, Commit, Evidence, PrePrepare, Prepare, Vote};
use quorate_types::{Event, Height, Timestamp};

use super::log::Tallied;
use super::{Message, Pbft, PbftRecord, Prepared};
use crate::{Effect, To};

impl Pbft {
    /// The record goes first, so a primary that restarts never signs two batches for one slot.
    pub(super) fn send_pre_prepare(&mut self, batch: Batch) {
        let slot = self.next_slot();
        self.proposed = slot;
        let proposal = self.signer.sign(PrePrepare(Vote { view: self.view, slot, digest: batch.digest() }));
        self.store_pre_prepare(&proposal, &batch);
        self.send(To::Others, Message::PrePrepare(proposal.clone(), batch));
        self.accept(proposal);
    }

    pub(super) fn on_pre_prepare(&mut self, proposal: Signed<PrePrepare>, batch: Batch, now: Timestamp) {
        let Vote { view, slot, digest } = proposal.body.0;
        // §4.2: one digest for a view and slot. Two quorums share an honest voter, so at most one digest can prepare.
        if let Some(accepted) = self.log.get(&slot).and_then(|slot| slot.accepted.clone())
            && accepted.body.0.view == view
        {
            if accepted.body.0.digest != digest {
                self.effects.push_back(Effect::Accuse(Evidence::PrePrepares([accepted, proposal])));
            }
            return self.note(Event::Stale);
        }
        // Slots up to `last_reproposed` were proposed by the NEW-VIEW, and the primary has no say in them.
        if !self.active
            || view != self.view
            || self.is_primary()
            || slot <= self.last_reproposed
            || !self.watermarks.may_vote(slot)
        {
            return self.note(Event::Stale);
        }
        if batch.time().abs_diff(now) > self.members.rules().clock_bound {
            self.mistimed = (slot == self.watermarks.delivered + 1).then_some((view, slot)).or(self.mistimed);
            return self.note(Event::ProposalMistimed { slot });
        }
        self.store_pre_prepare(&proposal, &batch);
        self.accept(proposal);
    }

    fn store_pre_prepare(&mut self, proposal: &Signed<PrePrepare>, batch: &Batch) {
        let slot = proposal.body.0.slot;
        self.effects.push_back(Effect::Persist(crate::Record::Body { slot, batch: batch.clone() }));
        self.persist(PbftRecord::Accepted(proposal.clone()));
        if slot > self.watermarks.delivered {
            self.bodies.insert(slot, batch.clone());
        }
    }

    /// Accepts a proposal of the current view, and as a backup sends PREPARE. A record of it must already be on its way to disk.
    pub(super) fn accept(&mut self, proposal: Signed<PrePrepare>) {
        let vote = proposal.body.0;
        self.slot(vote.slot).accepted_at = self.ticks;
        self.slot(vote.slot).accepted = Some(proposal);
        if !self.is_primary() {
            self.send(To::Everyone, Message::Prepare(self.signer.sign(Prepare(vote))));
        }
        self.send_commit_if_prepared(vote.slot);
    }

    /// A PREPARE for a later view is kept. It counts only once this replica accepts the same proposal in that view.
    pub(super) fn on_prepare(&mut self, prepare: Signed<Prepare>) {
        let Vote { view, slot, .. } = prepare.body.0;
        if view < self.view || !self.watermarks.may_vote(slot) {
            return self.note(Event::Stale);
        }
        match self.slot(slot).prepares.add(prepare) {
            Tallied::Counted => self.send_commit_if_prepared(slot),
            Tallied::Stale => self.note(Event::Stale),
            Tallied::Conflict(pair) => self.effects.push_back(Effect::Accuse(Evidence::Prepares(pair))),
        }
    }

    /// §4.2, `prepared`: the PRE-PREPARE is the primary's vote, so PREPAREs from a quorum less one complete it.
    /// Leaving a view clears `accepted`, so nothing prepares in a view after its VIEW-CHANGE is signed.
    fn send_commit_if_prepared(&mut self, height: Height) {
        let (epoch, needed) = (self.members.epoch(), self.members.faults().quorum() - 1);
        let slot = self.slot(height);
        let Some(proposal) = slot.accepted.clone() else { return };
        let vote = proposal.body.0;
        if slot.prepared.as_ref().is_some_and(|prepared| prepared.vote() == vote) {
            return;
        }
        let Some(prepares) = Certificate::gather(epoch, &Prepare(vote), slot.prepares.votes(), needed) else { return };
        let prepared = Prepared { proposal, prepares };
        slot.prepared = Some(prepared.clone());
        // A COMMIT promises to report this certificate in every later VIEW-CHANGE, so it must survive a crash.
        self.persist(PbftRecord::Prepared(prepared));
        self.send_commit(vote);
    }

    pub(super) fn send_commit(&mut self, vote: Vote) {
        self.send(To::Everyone, Message::Commit(self.signer.sign(Commit(vote))));
    }

    /// §4.2, `committed`. Unlike `committed-local`, this replica need not have prepared, or be in that view: f+1 honest
    /// voters have prepared the batch, and every later NEW-VIEW hears from one of them.
    pub(super) fn on_commit(&mut self, commit: Signed<Commit>) {
        let body = commit.body;
        if !self.watermarks.tracks(body.0.slot) {
            return self.note(Event::Stale);
        }
        let (epoch, quorum) = (self.members.epoch(), self.members.faults().quorum());
        let slot = self.slot(body.0.slot);
        match slot.commits.add(commit) {
            Tallied::Counted if slot.decided.is_none() => {
                slot.decided = Certificate::gather(epoch, &body, slot.commits.votes(), quorum);
            }
            Tallied::Counted => {}
            Tallied::Stale => self.note(Event::Stale),
            Tallied::Conflict(pair) => self.effects.push_back(Effect::Accuse(Evidence::Commits(pair))),
        }
    }

    pub(super) fn on_commit_certificate(&mut self, commits: Certificate<Commit>) {
        let height = commits.body.0.slot;
        if !self.watermarks.tracks(height) {
            return self.note(Event::Stale);
        }
        for commit in commits.votes() {
            if let Tallied::Conflict(pair) = self.slot(height).commits.add(commit) {
                self.effects.push_back(Effect::Accuse(Evidence::Commits(pair)));
            }
        }
        self.slot(height).decided.get_or_insert(commits);
    }
}
