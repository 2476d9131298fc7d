//! Turns a request away before it is ordered, if it would be refused or its key has been wasteful.
//!
//! A backup times the leader on whatever it holds, so it must hold nothing that an honest leader would turn away.

use std::collections::BTreeSet;

use quorate_types::message::{Batch, Refusal, Request};
use quorate_types::{Millis, ReplicaId};

use crate::execution::Roster;
use crate::waste::Ran;
use crate::{Block, Replica};

pub enum Admission {
    Admitted,
    Refused(Refusal),
    Busy,
    /// The leader may take it, or may rightly not.
    LeftToLeader,
}

impl Replica {
    /// A replica under version 1 would time a leader on what these limits turn away.
    fn limits_keys(&self) -> bool {
        self.roster.members().version() >= 2
    }

    /// The earliest time that the leader's clock may show.
    pub(super) fn leaders_time(&self) -> Millis {
        let behind = if self.leads() { 0 } else { self.members.rules().clock_bound };
        self.clock.request_time().saturating_sub(behind)
    }

    /// Whether every honest leader takes it, if a backup forwards it.
    fn is_due(&self, request: &Request) -> bool {
        let time = self.leaders_time();
        self.roster.takes(request)
            && self.roster.allowance_left(request, time) > 0
            && !self.waste.is_costly(request.client(), time)
    }

    /// What is on its way has yet to be charged, so it counts against what the key has left.
    pub(super) fn admission(&self, request: &Request) -> Admission {
        if !self.limits_keys() || self.pool.get(request.id()).is_some() {
            return Admission::Admitted;
        }
        let (now, pending) = (self.clock.request_time(), self.pool.weight_of(request.client()) as u64);
        if !self.roster.takes(request) {
            Admission::Refused(if self.roster.knows(request.client()) {
                Refusal::DiskFull
            } else {
                Refusal::UnknownKey
            })
        } else if pending >= self.roster.allowance_left(request, now) {
            Admission::Refused(Refusal::AllowanceSpent)
        } else if pending >= self.waste.room_for(request.client(), now) {
            Admission::Busy
        } else if self.leads() || self.is_due(request) {
            Admission::Admitted
        } else {
            Admission::LeftToLeader
        }
    }

    pub(super) fn takes_forward(&self, peer: ReplicaId, request: &Request) -> bool {
        self.is_due(request) && self.waste.may_forward(peer, self.clock.request_time())
    }

    /// Once the head and the roster are those after the block.
    pub(super) fn weigh_block(&mut self, block: &Block, (batch, from_client): (&Batch, &[bool]), before: &Roster) {
        let Block { header, costs, .. } = block;
        let (height, time) = (header.body.height, self.roster.time_of(&header.body));
        if before.members().version() >= 2 {
            let primary = self.core.is_leaders_choice(height).then_some(self.leadership.leader);
            let (primary, voters) = (primary.filter(|_| !self.leads()), self.members.faults().voters());
            let ran = Ran { height, time, batch, costs, from_client, primary, voters };
            self.waste.count(&ran).into_iter().for_each(|grievance| self.core.complain(grievance));
        }
        if before.revocations() != self.roster.revocations() {
            self.waste.revoked(height);
        }
        let terms = |roster: &Roster| (roster.revocations(), roster.has_disk_alarm(), roster.members().epoch());
        if terms(before) != terms(&self.roster) {
            self.withdraw_undue();
        } else if !std::ptr::eq(before, &*self.roster) || costs.costly_keys().next().is_some() {
            let spent = BTreeSet::from_iter(batch.requests().iter().filter(|it| !self.is_due(it)).map(Request::client));
            let undue = self.pool.requests_of(&spent).filter(|request| !self.is_due(request));
            Vec::from_iter(undue.cloned()).iter().for_each(|request| self.pool.withdraw(request));
        }
    }

    pub(super) fn withdraw_undue(&mut self) {
        let undue = Vec::from_iter(self.pool.requests().filter(|request| !self.is_due(request)).cloned());
        undue.iter().for_each(|request| self.pool.withdraw(request));
    }
}
