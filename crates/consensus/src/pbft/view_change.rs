//! Complaints, VIEW-CHANGE and NEW-VIEW. §4.4, with complaints in front.

use std::cmp::Reverse;

use quorate_types::crypto::Signed;
use quorate_types::message::{Batch, PrePrepare};
use quorate_types::{Event, Grievance, View};

use super::{Complaint, Message, NewView, NewViewSelection, Pbft, PbftRecord, ViewChange};
use crate::{Consensus, To};

impl Pbft {
    pub(super) fn complain(&mut self, grievance: Grievance) {
        if self.own_complaint().is_none() {
            self.note(Event::Complained { view: self.view, grievance });
            let complaint = self.signer.sign(Complaint { view: self.view });
            self.send(To::Others, Message::Complaints(vec![complaint.clone()]));
            self.on_complaints(vec![complaint]);
        }
    }

    pub(super) fn own_complaint(&self) -> Option<&Signed<Complaint>> {
        self.complaints.get(&self.signer.id()).filter(|complaint| complaint.body.view >= self.view)
    }

    pub(super) fn on_complaints(&mut self, complaints: Vec<Signed<Complaint>>) {
        for complaint in complaints {
            if self.complaints.get(&complaint.signer).is_none_or(|known| known.body.view < complaint.body.view) {
                self.complaints.insert(complaint.signer, complaint);
            }
        }
        // §4.5.2. The lowest of f+1 complaints is no higher than an honest one, so liars move nobody.
        if let Some(certificate) = self.complaint_certificate()
            && let Some(lowest) = certificate.last().filter(|lowest| lowest.body.view >= self.view)
        {
            self.start_view_change(lowest.body.view.next(), certificate);
        }
        if self.complaints.get(&self.primary()).is_some_and(|complaint| complaint.body.view == self.view) {
            self.complain(Grievance::HandOver);
        }
    }

    /// The f+1 highest complaints, highest first.
    pub(super) fn complaint_certificate(&self) -> Option<Vec<Signed<Complaint>>> {
        let mut highest: Vec<_> = self.complaints.values().cloned().collect();
        highest.sort_by_key(|complaint| Reverse(complaint.body.view));
        highest.get(..self.members.faults().weak_quorum()).map(<[_]>::to_vec)
    }

    /// §4.4. It leaves the old view first, so the VIEW-CHANGE reports all that it will ever have prepared there.
    fn start_view_change(&mut self, view: View, complaints: Vec<Signed<Complaint>>) {
        self.leave_for(view);
        self.note(Event::ViewChangeStarted { view });
        let prepared =
            self.log.range(self.watermarks.low() + 1..).filter_map(|(_, slot)| slot.prepared.clone()).collect();
        let own = self.signer.sign(ViewChange { view, stable: self.watermarks.stable().cloned(), prepared });
        self.persist(PbftRecord::ViewChange { complaints: complaints.clone(), own: own.clone() });
        self.send(To::Others, Message::Complaints(complaints));
        self.send(To::One(self.primary()), Message::ViewChange(own.clone()));
        self.own_view_change = Some(own);
    }

    fn leave_for(&mut self, view: View) {
        self.failure_detector.view_failed(self.primary());
        (self.view, self.active, self.new_view, self.own_view_change) = (view, false, None, None);
        self.log.values_mut().for_each(|slot| slot.accepted = None);
        self.view_changes.retain(|_, change| change.body.view >= view);
    }

    /// They may arrive before the complaints that bring this replica to their view.
    pub(super) fn on_view_change(&mut self, change: Signed<ViewChange>) {
        let view = change.body.view;
        let newer = self.view_changes.get(&change.signer).is_none_or(|known| known.body.view < view);
        if !newer || !self.has_yet_to_enter(view) || self.members.primary(view) != self.signer.id() {
            return self.note(Event::Stale);
        }
        self.view_changes.insert(change.signer, change);
        let quorum = self.members.faults().quorum();
        let gathered: Vec<_> = self.view_changes.values().filter(|c| c.body.view == view).take(quorum).collect();
        if gathered.len() == quorum {
            self.open_view(view, gathered.into_iter().cloned().collect());
        }
    }

    fn has_yet_to_enter(&self, view: View) -> bool {
        view > self.view || (view == self.view && !self.active)
    }

    /// §4.4. The record goes first, so a primary that restarts never opens one view in two ways.
    fn open_view(&mut self, view: View, view_changes: Vec<Signed<ViewChange>>) {
        let selection = NewViewSelection::of(&self.members, view, &view_changes);
        let proposals = selection.votes.iter().map(|&vote| self.signer.sign(PrePrepare(vote))).collect();
        let new_view = self.signer.sign(NewView { view, view_changes, proposals });
        self.persist(PbftRecord::NewView(new_view.clone()));
        self.send(To::Others, Message::NewView(new_view.clone()));
        self.enter(new_view, selection);
    }

    pub(super) fn on_new_view(&mut self, new_view: Signed<NewView>) {
        let NewView { view, view_changes, proposals } = &new_view.body;
        if !self.has_yet_to_enter(*view) {
            return self.note(Event::Stale);
        }
        let selection = NewViewSelection::of(&self.members, *view, view_changes);
        // §4.4: a backup derives the proposals itself, or a faulty primary could drop a batch that was decided.
        if !proposals.iter().map(|proposal| proposal.body.0).eq(selection.votes.iter().copied()) {
            if *view == self.view {
                self.complain(Grievance::BadNewView);
            }
            return;
        }
        self.persist(PbftRecord::NewView(new_view.clone()));
        self.enter(new_view, selection);
    }

    /// The NEW-VIEW's record stands for the acceptance of each proposal in it.
    pub(super) fn enter(&mut self, new_view: Signed<NewView>, selection: NewViewSelection) {
        let view = new_view.body.view;
        if view > self.view {
            self.leave_for(view);
        }
        (self.active, self.own_view_change, self.last_reproposed, self.proposed) =
            (true, None, selection.end(), selection.end());
        self.view_changes.retain(|_, change| change.body.view > view);
        self.failure_detector.restart_timer();
        self.note(Event::ViewEntered { view, primary: self.primary() });
        if let Some(stable) = selection.stable {
            self.stabilize(stable);
        }
        let null = Batch::null().digest();
        for proposal in &new_view.body.proposals {
            let slot = proposal.body.0.slot;
            if self.watermarks.may_vote(slot) {
                if slot > self.watermarks.delivered && self.slot(slot).decided.is_none() {
                    let empty = proposal.body.0.digest == null;
                    self.note(if empty { Event::GapFilled { slot } } else { Event::SlotCarried { slot } });
                }
                self.accept(proposal.clone());
            }
        }
        self.new_view = Some(new_view);
    }
}
