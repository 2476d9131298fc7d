//! The normal case: PRE-PREPARE, PREPARE, COMMIT. Section 4.2 of the paper.

use quorate_types::crypto::{Certificate, Signed};
use quorate_types::message::{Batch, Commit, Evidence, PrePrepare, Prepare, Vote};
use quorate_types::{Event, Height, Millis};

use super::log::Tallied;
use super::{Message, Pbft, Prepared, Record};
use crate::{Effect, To};

impl Pbft {
    pub(super) fn send_proposal(&mut self, batch: Batch) {
        let slot = self.next_slot();
        self.proposed = slot;
        let proposal = self.signer.sign(PrePrepare(Vote { view: self.view, slot, digest: batch.digest() }));
        self.store_proposal(&proposal, &batch);
        self.send(To::Others, Message::Proposal(proposal.clone(), batch));
        self.accept(proposal);
    }

    pub(super) fn on_proposal(&mut self, proposal: Signed<PrePrepare>, batch: Batch, now: Millis) {
        let Vote { view, slot, digest } = proposal.body.0;
        if let Some(accepted) = self.log.get(&slot).and_then(|slot| slot.accepted.clone())
            && accepted.body.0.view == view
        {
            if accepted.body.0.digest != digest {
                self.effects.push_back(Effect::Accuse(Evidence::PrePrepares([accepted, proposal])));
            }
            return self.note(Event::Stale);
        }
        // Slots up to `carried` were settled by the NEW-VIEW, and the primary has no say in them.
        if !self.active || view != self.view || self.leads() || slot <= self.carried || !self.window.may_vote(slot) {
            return self.note(Event::Stale);
        }
        if batch.time().abs_diff(now) > self.members.rules().clock_bound {
            self.mistimed = (slot == self.window.delivered + 1).then_some((view, slot)).or(self.mistimed);
            return self.note(Event::ProposalMistimed { slot });
        }
        self.store_proposal(&proposal, &batch);
        self.accept(proposal);
    }

    fn store_proposal(&mut self, proposal: &Signed<PrePrepare>, batch: &Batch) {
        let slot = proposal.body.0.slot;
        self.effects.push_back(Effect::Persist(crate::Record::Body { slot, batch: batch.clone() }));
        self.persist(Record::Accepted(proposal.clone()));
        if slot > self.window.delivered {
            self.bodies.insert(slot, batch.clone());
        }
    }

    /// Stands behind a proposal of the current view. A record of it must already be on its way to disk.
    pub(super) fn accept(&mut self, proposal: Signed<PrePrepare>) {
        let vote = proposal.body.0;
        self.slot(vote.slot).accepted_at = self.ticks;
        self.slot(vote.slot).accepted = Some(proposal);
        if !self.leads() {
            self.send(To::Everyone, Message::Prepare(self.signer.sign(Prepare(vote))));
        }
        self.commit_if_prepared(vote.slot);
    }

    pub(super) fn on_prepare(&mut self, prepare: Signed<Prepare>) {
        let Vote { view, slot, .. } = prepare.body.0;
        if view < self.view || !self.window.may_vote(slot) {
            return self.note(Event::Stale);
        }
        match self.slot(slot).prepares.add(prepare) {
            Tallied::Counted => self.commit_if_prepared(slot),
            Tallied::Stale => self.note(Event::Stale),
            Tallied::Conflict(pair) => self.effects.push_back(Effect::Accuse(Evidence::Prepares(pair))),
        }
    }

    /// Leaving a view clears `accepted`, so nothing prepares in a view after its VIEW-CHANGE is signed.
    fn commit_if_prepared(&mut self, height: Height) {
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
        self.persist(Record::Prepared(prepared));
        self.send_commit(vote);
    }

    pub(super) fn send_commit(&mut self, vote: Vote) {
        self.send(To::Everyone, Message::Commit(self.signer.sign(Commit(vote))));
    }

    /// A quorum of COMMITs from any one view decides, whatever view this replica is in.
    pub(super) fn on_commit(&mut self, commit: Signed<Commit>) {
        let body = commit.body;
        if !self.window.tracks(body.0.slot) {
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

    pub(super) fn on_decided(&mut self, commits: Certificate<Commit>) {
        let height = commits.body.0.slot;
        if !self.window.tracks(height) {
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
