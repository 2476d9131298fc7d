//! Who tries to lead, and when. Safety rests only on the ballot being new, and on resigning being final.
//!
//! A voter probes before it raises a ballot, so one that cannot win disturbs nobody.

use std::collections::BTreeMap;

use quorate_types::{Event, Height, Now, ReplicaId, Resignation};

use super::lease::LeaseGrant;
use super::synod::{Ballot, next_ballot};
use super::{Message, Paxos, Promises, Role};
use crate::{PendingWork, To};

impl Paxos {
    pub(super) fn tick_election(&mut self, pending: PendingWork) {
        if self.election_timer.has_run_out() {
            self.election_timer.restart();
            self.role = match self.role {
                Role::Candidate { .. } => Role::Follower { led: false },
                Role::Prober { .. } => Role::prober(),
                _ => {
                    self.note(Event::Leaderless { ballot: self.promised });
                    Role::prober()
                }
            };
        }
        match &self.role {
            Role::Prober { .. } if !pending.stalled_locally => self.probe(),
            Role::Candidate { promises } => {
                let silent: Vec<_> = self.members.others(self.me).filter(|id| !promises.contains_key(id)).collect();
                silent.into_iter().for_each(|voter| self.send(To::One(voter), Message::Prepare(self.promised)));
            }
            _ => {}
        }
    }

    fn probe(&mut self) {
        self.send(To::Everyone, Message::Probe { delivered: self.watermarks.delivered });
    }

    pub(super) fn on_probe(&mut self, from: ReplicaId, delivered: Height, now: Now) {
        let unattached = match self.role {
            Role::Leader(_) => false,
            Role::Prober { .. } => true,
            _ => self.owner(self.promised) == from || self.election_timer.is_wearing_thin(),
        };
        // One that is far behind would hold everyone up. It needs no leader to catch up first.
        let level = delivered + self.members.rules().checkpoint_interval >= self.watermarks.delivered;
        if unattached && level && self.may_promise(from, now) {
            self.send(To::One(from), Message::Support { promised: self.promised });
        }
    }

    pub(super) fn on_support(&mut self, from: ReplicaId, promised: Ballot, now: Now) {
        let majority = self.majority();
        let Role::Prober { supporters } = &mut self.role else { return };
        supporters.insert(from);
        self.rumoured = self.rumoured.max(promised);
        if supporters.len() >= majority && self.may_promise(self.me, now) {
            self.campaign(now);
        }
    }

    /// Phase 1a, for every slot at once. This replica's own lease grant must allow it.
    fn campaign(&mut self, now: Now) {
        let place = self.members.voters().take_while(|&id| id != self.me).count();
        let ballot = next_ballot(self.promised.max(self.rumoured), place as u64, self.members.faults().voters() as u64);
        self.note(Event::Campaigning { ballot });
        self.on_prepare(ballot, now);
        self.send(To::Others, Message::Prepare(ballot));
        self.role = Role::Candidate { promises: BTreeMap::new() };
    }

    pub(super) fn on_promise(&mut self, from: ReplicaId, promise: Promises, now: Now) {
        let majority = self.majority();
        match &mut self.role {
            Role::Candidate { promises } if promise.ballot == self.promised => {
                promises.insert(from, promise);
                if promises.len() >= majority {
                    let promises = std::mem::take(promises);
                    self.take_office(&promises, now);
                }
            }
            _ => self.note(Event::Stale),
        }
    }

    pub(super) fn on_refused(&mut self, promised: Ballot) {
        self.rumoured = self.rumoured.max(promised);
        if promised <= self.promised || !matches!(self.role, Role::Leader(_) | Role::Candidate { .. }) {
            return;
        }
        self.note(Event::Outbid { ballot: self.promised });
        self.election_timer.restart();
        // The higher ballot may be a failed one. Then the leader's voters are still bound by its lease, and it wins again.
        if let Role::Leader(_) = std::mem::replace(&mut self.role, Role::Follower { led: false }) {
            self.role = Role::prober();
            self.probe();
        }
    }

    pub(super) fn heard_leader(&mut self, ballot: Ballot) {
        let primary = self.owner(ballot);
        if primary != self.me && ballot != self.resigned {
            if !matches!(self.role, Role::Follower { led: true }) {
                self.note(Event::ViewEntered { view: ballot, primary });
            }
            self.role = Role::Follower { led: true };
            self.election_timer.restart();
        }
    }

    /// The lease goes with the term, before anyone is told.
    pub(super) fn resign(&mut self, why: Resignation) {
        let Role::Leader(term) = &self.role else { return };
        let successor = term.grants.fittest(self.me).filter(|_| why != Resignation::NoMajority);
        self.role = Role::Follower { led: false };
        self.election_timer.restart();
        self.note(Event::Resigned { ballot: self.promised, why });
        self.send(To::Everyone, Message::Resigned { ballot: self.promised, why, successor });
    }

    pub(super) fn on_resigned(&mut self, ballot: Ballot, why: Resignation, successor: Option<ReplicaId>, now: Now) {
        if ballot != self.promised || ballot == self.resigned {
            return self.note(Event::Stale);
        }
        (self.resigned, self.grant, self.role) = (ballot, LeaseGrant::Until(0), Role::Follower { led: false });
        if matches!(why, Resignation::HandOver | Resignation::WrongClock) {
            self.election_timer.excuse_ballot();
        }
        if successor == Some(self.me) {
            self.campaign(now);
        }
    }
}
