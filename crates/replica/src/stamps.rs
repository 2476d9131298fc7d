//! Connects the rollback guard and the witness to the vote store and to the peers.

use quorate_consensus::stamp::{Memory, Stamp, Stamps};
use quorate_consensus::{Record, Standing};
use quorate_types::{Duty, Event, ReplicaId, TICKS_PER_TIMEOUT};

use crate::rollback::Verdict;
use crate::{Action, PeerMessage, Replica};

impl Replica {
    /// Whether its core may speak. Under version 1 its peers may send no echoes, so it waits for none.
    pub(super) fn may_vote(&self) -> bool {
        self.is_voter() && (self.guard.is_confirmed() || self.members.version() < 2 || self.settings.ignores_echoes)
    }

    /// Every write holds the stamps, so that they are atomic with the votes that they count.
    pub(super) fn start_write(&mut self) {
        if self.gate.writing().is_some() {
            return;
        }
        self.guard.take_record().into_iter().for_each(|record| self.gate.persist(record));
        if self.gate.has_unwritten() || self.witness.needs_write() {
            let (writes, peers) = (self.guard.begin_write(self.gate.has_unwritten()), self.witness.begin_write());
            self.gate.persist(Record::Stamps(Stamps { writes, peers }));
        }
        self.actions.extend(self.gate.start_write().map(Action::Persist));
    }

    pub(super) fn on_synced(&mut self) {
        self.gate.synced();
        self.witness.write_synced();
        if self.guard.write_synced() {
            self.announce_stamp(|_| true);
        }
    }

    pub(super) fn send_echoes(&mut self) {
        let memory = match self.epochs.standing {
            Standing::Rejoining(_) => Memory::Lost,
            _ if self.is_voter() && self.guard.doubt().is_none() => Memory::Sound,
            _ => Memory::Unsure,
        };
        for (peer, stamp) in self.witness.take_echoes() {
            self.send(peer, PeerMessage::Echo { stamp, memory });
        }
    }

    pub(super) fn on_echo(&mut self, from: ReplicaId, stamp: Stamp, memory: Memory) {
        let is_news = self.guard.echoed(from, stamp, memory);
        self.review_echoes();
        if is_news && self.guard.awaits(from) {
            self.announce_stamp(|peer| peer == from);
        }
    }

    pub(super) fn review_echoes(&mut self) {
        if self.duty != Duty::Voter || self.settings.ignores_echoes {
            return;
        }
        let (could_vote, me, rejoin) = (self.may_vote(), self.id(), self.last_rejoin());
        match self.guard.review(&self.members, me, rejoin) {
            Some(Verdict::Forgot { witness }) => {
                self.note(Event::VotesForgotten { witness });
                self.give_up_votes();
            }
            Some(Verdict::Confirmed) if !could_vote => self.note(Event::StoreConfirmed),
            Some(Verdict::Confirmed) | None => {}
        }
    }

    pub(super) fn give_up_votes(&mut self) {
        let Standing::Voting(epoch) = self.epochs.standing else { return };
        self.epochs.standing = Standing::Rejoining(self.guard.forget(epoch, self.health.time));
        self.gate.persist(Record::Standing(self.epochs.standing));
        self.follow_epochs();
    }

    pub(super) fn announce_stamp(&mut self, to: impl Fn(ReplicaId) -> bool) {
        if self.is_voter() && !self.settings.ignores_echoes {
            let announcement =
                |peer| Some(Action::Send(vec![peer], self.guard.announcement_for(peer, self.members.epoch())?));
            self.actions.extend(self.members.others(self.id()).filter(|&peer| to(peer)).filter_map(announcement));
        }
    }

    pub(super) fn stamp_votes_to(&mut self, peers: &[ReplicaId]) {
        if !self.settings.ignores_echoes {
            let stamp = |&peer| Some(Action::Send(vec![peer], self.guard.stamp_for(peer, self.members.epoch())?));
            self.actions.extend(peers.iter().filter_map(stamp));
        }
    }

    /// It never stops asking, since a virtual machine that is resumed from a snapshot does not start again.
    pub(super) fn tick_stamps(&mut self) {
        self.witness.tick(|peer| self.outlook.peers.contains_key(&peer));
        let everyone = self.ticks.is_multiple_of(TICKS_PER_TIMEOUT);
        let awaited = Vec::from_iter(self.members.voters().filter(|&peer| everyone || self.guard.awaits(peer)));
        self.announce_stamp(|peer| awaited.contains(&peer));
    }
}
