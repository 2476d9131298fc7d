//! Unless a test says otherwise there are four voters, and voter v mod 4 is the primary of view v.

mod cluster;
mod messages;
mod normal;
mod retransmit;
mod timers;
mod view_change;

use quorate_types::crypto::Signed;
use quorate_types::membership::Mode;
use quorate_types::message::{Commit, PrePrepare, Prepare, Vote};
use quorate_types::{ReplicaId, View};

use super::{Complaint, Message, NewView, NewViewSelection, Prepared, Status, ViewChange};
use crate::testing::{Script, batch, vote};

fn voter(me: ReplicaId) -> Script {
    Script::new(Mode::Pbft, 4, me)
}

impl Script {
    fn hear(&mut self, from: ReplicaId, message: Message) -> String {
        self.receive(from, crate::Message::Pbft(message))
    }

    fn pre_prepare(&mut self, view: u64, slot: u64, name: char) -> String {
        let primary = self.members.primary(View(view));
        self.hear(primary, Message::PrePrepare(self.sign(primary, PrePrepare(vote(view, slot, name))), batch(name)))
    }

    fn prepare(&mut self, by: ReplicaId, vote: Vote) -> String {
        self.hear(by, Message::Prepare(self.sign(by, Prepare(vote))))
    }

    fn commit(&mut self, by: ReplicaId, vote: Vote) -> String {
        self.hear(by, Message::Commit(self.sign(by, Commit(vote))))
    }

    fn decide(&mut self, vote: Vote) -> String {
        self.hear(0, Message::Decided(self.certificate(&[0, 1, 2], Commit(vote))))
    }

    /// As a backup in view 0.
    fn become_prepared(&mut self, slot: u64, name: char) {
        self.pre_prepare(0, slot, name);
        (1..3).for_each(|by| drop(self.prepare(by, vote(0, slot, name))));
    }

    fn complaints(&mut self, by: &[ReplicaId], view: u64) -> String {
        let complaints = by.iter().map(|&id| self.sign(id, Complaint { view: View(view) })).collect();
        self.hear(by[0], Message::Complaints(complaints))
    }

    fn prepared(&self, vote: Vote) -> Prepared {
        let primary = self.members.primary(vote.view);
        let backups = Vec::from_iter(self.members.others(primary).take(2));
        Prepared { proposal: self.sign(primary, PrePrepare(vote)), prepares: self.certificate(&backups, Prepare(vote)) }
    }

    fn view_change(&self, by: ReplicaId, view: u64, stable: u64, prepared: &[Vote]) -> Signed<ViewChange> {
        let (stable, prepared) =
            ((stable > 0).then(|| self.checkpoint(stable)), prepared.iter().map(|&it| self.prepared(it)));
        self.sign(by, ViewChange { view: View(view), stable, prepared: prepared.collect() })
    }

    /// Voter 0 reports these, and voters 1 and 2 nothing.
    fn new_view(&self, view: u64, stable: u64, prepared: &[Vote]) -> Signed<NewView> {
        let others = (1..3).map(|by| self.view_change(by, view, 0, &[]));
        let view_changes = Vec::from_iter([self.view_change(0, view, stable, prepared)].into_iter().chain(others));
        let (view, primary) = (View(view), self.members.primary(View(view)));
        let votes = NewViewSelection::of(&self.members, view, &view_changes).votes;
        let proposals = votes.into_iter().map(|vote| self.sign(primary, PrePrepare(vote))).collect();
        self.sign(primary, NewView { view, view_changes, proposals })
    }

    fn enter(&mut self, view: u64, stable: u64, prepared: &[Vote]) -> String {
        self.hear(0, Message::NewView(self.new_view(view, stable, prepared)))
    }

    fn last_status(&self) -> Status {
        let status =
            |sent: &_| if let crate::Message::Pbft(Message::Status(status)) = *sent { Some(status) } else { None };
        self.sent.iter().rev().find_map(status).unwrap()
    }
}
