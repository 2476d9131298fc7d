//! Ends one epoch and enters the next.
//!
//! - No slot is delivered after one that may end the epoch, until that has run. So each slot has one epoch.
//! - A replica leaves an epoch, and frees its votes, only with the state of its last block synced. Until
//!   then it keeps voting there, so the others can still decide that block if the first to run it dies.
//! - It enters an epoch only with the step that leads there, which is stored before any vote in it.
//! - It stops at the start of an epoch whose versions it does not know, with no vote cast or block run there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_consensus::{Record, Standing};
use quorate_types::crypto::{Certificate, Signed, Signer};
use quorate_types::membership::Membership;
use quorate_types::message::{Header, Retirement, Step, Steps, ToClient};
use quorate_types::proof::Lineage;
use quorate_types::{Duty, Event, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use crate::{Action, Divergence, Outlook, PeerMessage, Replica, checkpoints};

pub struct Epochs {
    pub lineage: Lineage,
    pub standing: Standing,
    pub retirement: Option<Retirement>,
    /// The votes that the store held at start-up, until the replica is in their epoch.
    records: Vec<Record>,
    closings: BTreeMap<ReplicaId, Signed<Header>>,
    /// The epoch before this one, and when it was left, until a quorum of this one has the state.
    left: Option<(Arc<Membership>, Ticks)>,
    /// The peers whose steps or retirement have been checked in this tick.
    pub heard: BTreeSet<ReplicaId>,
}

impl Epochs {
    pub fn restore(mut lineage: Lineage, records: Vec<Record>) -> Self {
        Record::extend_lineage(&records, &mut lineage);
        let standing = Record::standing(&records);
        let retirement = records
            .iter()
            .find_map(|record| if let Record::Retirement(its) = record { Some(its.clone()) } else { None });
        // One that it took while it lagged may be by admins who had been replaced.
        let retirement = retirement.filter(|retirement| retirement.check(lineage.newest()).is_ok());
        Self { lineage, standing, retirement, records, closings: BTreeMap::new(), left: None, heard: BTreeSet::new() }
    }

    /// That of the state, unless the step to it is still lacking.
    pub fn reached(&self, of_state: &Arc<Membership>) -> Arc<Membership> {
        let newest = self.lineage.newest();
        if of_state.epoch() <= newest.epoch() { of_state } else { newest }.clone()
    }
}

impl Replica {
    /// The state has passed the end of the epoch that this replica is in.
    pub(super) fn is_closing(&self) -> bool {
        self.roster.members().epoch() > self.members.epoch()
    }

    /// Whenever the state or the lineage has moved.
    pub(super) fn follow_epochs(&mut self) {
        let certified = self.epochs.lineage.step_from(self.head.height).map(|step| step.closing.body);
        if certified.is_some_and(|header| header.height == self.head.height && header != self.head) {
            return self.halt(Divergence::FromQuorum(self.head.height));
        }
        // An old copy that was put back rejoins. The old folder itself may be on a host that has been replaced.
        match (self.is_superseded(), self.epochs.standing) {
            (true, Standing::Voting(_)) if !self.guard.is_original() => return self.give_up_votes(),
            (true, ..) => return self.halt(Divergence::Superseded),
            (false, ..) => {}
        }
        let members = self.epochs.reached(self.roster.members());
        if self.halt_if_outdated(&members) {
            return;
        }
        let duty = self.duty_in(&members);
        if (members.epoch(), duty) != (self.members.epoch(), self.duty) {
            self.enter(members, duty);
        }
        if self.is_closing() && !self.epochs.closings.contains_key(&self.id()) {
            self.sign_closing();
        }
    }

    pub(super) fn halt_if_outdated(&mut self, members: &Membership) -> bool {
        let unknown = members.charter().versions.beyond(&self.known_versions).next();
        unknown.map(|unknown| self.halt(Divergence::Outdated(unknown))).is_some()
    }

    pub(super) fn duty_in(&self, members: &Membership) -> Duty {
        let (lineage, id, key) = (&self.epochs.lineage, self.id(), Some(self.key.public()));
        let passed = matches!(self.epochs.standing, Standing::Voting(epoch) if epoch > members.epoch());
        let seated = members.charter().key(id) == key;
        if (!seated && lineage.newest().charter().key(id) != key) || self.epochs.retirement.is_some() {
            Duty::Retired
        } else if !seated
            || passed
            || self.is_superseded()
            || lineage.is_over(members.epoch())
            || self.head.height < members.start()
        {
            Duty::Behind
        } else if self.may_have_voted_in(members) {
            Duty::Rejoining
        } else if members.is_voter(id) {
            Duty::Voter
        } else {
            Duty::Learner
        }
    }

    pub(super) fn enter(&mut self, members: Arc<Membership>, duty: Duty) {
        let (epoch, before) = (members.epoch(), std::mem::replace(&mut self.members, members.clone()));
        (self.duty, self.signer) = (duty, Signer::new(&members, self.id(), self.key.clone()));
        self.gate.drop_held();
        self.core = match (duty, self.epochs.standing == Standing::Voting(epoch)) {
            (Duty::Voter, resumed) => {
                let records = Some(std::mem::take(&mut self.epochs.records)).filter(|_| resumed).unwrap_or_default();
                if !resumed {
                    self.epochs.standing = Standing::Voting(epoch);
                    self.gate.persist(Record::Standing(self.epochs.standing));
                }
                quorate_consensus::restore(members, self.signer.clone(), self.settings.tuning, self.delivered, records)
            }
            _ => quorate_consensus::follower(&members, self.delivered),
        };
        if before.epoch() != epoch {
            self.epochs.left = Some((before, self.ticks));
            self.epochs.closings.clear();
            // Clients believe only the newest epoch, so a retry is answered from a new block.
            self.replies.forget_outcomes();
            self.sources.forgive();
        }
        self.checkpoints = checkpoints::Checkpoints::default();
        self.request_checkpoint();
        self.announce_leader();
        if !self.is_voter() {
            self.pool.clear();
        }
        self.look_out();
        self.note(if self.epochs.retirement.is_some() {
            Event::ClusterRetired
        } else {
            Event::EpochEntered { epoch, duty }
        });
        self.review_echoes();
        self.announce_stamp(|_| true);
    }

    fn look_out(&mut self) {
        let (lineage, left) = (self.epochs.lineage.clone(), self.epochs.left.as_ref().map(|(left, _)| &**left));
        self.outlook = Arc::new(Outlook::new(self.id(), self.members.clone(), lineage, left));
    }

    fn sign_closing(&mut self) {
        let at_the_end = self.head.epoch == self.members.epoch() && self.head.next.is_some();
        if at_the_end && self.is_voter() {
            let vote = self.signer.sign(self.head);
            self.send_to_peers(PeerMessage::Closing(vote.clone()));
            self.epochs.closings.insert(self.id(), vote);
        }
        self.gather_step();
    }

    pub(super) fn on_closing(&mut self, vote: Signed<Header>) {
        // A copy of its own vote, from before a restart, must not stand in for sending it again.
        if vote.signer != self.id() {
            self.epochs.closings.insert(vote.signer, vote);
            self.gather_step();
        }
    }

    fn gather_step(&mut self) {
        let (epoch, needed) = (self.members.epoch(), self.members.faults().witnesses());
        if self.is_closing()
            && let Some(closing) = Certificate::gather(epoch, &self.head, self.epochs.closings.values(), needed)
        {
            self.take_steps(&[Step { closing, next: self.roster.members().charter().clone() }]);
        }
    }

    pub(super) fn on_steps(&mut self, from: ReplicaId, page: Steps) {
        if self.epochs.heard.insert(from) {
            self.take_steps(&page.steps);
        }
    }

    fn take_steps(&mut self, steps: &[Step]) {
        let lineage = &mut self.epochs.lineage;
        let before = lineage.newest().epoch();
        self.dropped.forged += u64::from(lineage.extend(steps).is_err());
        let newest = lineage.newest().epoch();
        if newest > before {
            self.gate.persist(Record::Lineage(lineage.steps().cloned().collect()));
            let notice = |to| Action::Reply(to, ToClient::Steps(Steps { newest, steps: Vec::new() }));
            self.actions.extend(self.replies.connections().map(notice));
            self.note(Event::EpochLearnt { epoch: newest });
            self.look_out();
            self.follow_epochs();
        }
    }

    pub(super) fn tick_epochs(&mut self) {
        self.epochs.heard.clear();
        let lineage = &self.epochs.lineage;
        for (peer, claim) in self.sources.claims().filter(|(_, claim)| claim.epoch < lineage.newest().epoch()) {
            self.actions.push(Action::Send(vec![peer], PeerMessage::Steps(lineage.page_after(claim.epoch))));
        }
        if let Some(vote) = self.epochs.closings.get(&self.id()).filter(|_| self.is_closing()) {
            self.send_to_peers(PeerMessage::Closing(vote.clone()));
        }
        let settled = self.core.stable().is_some();
        if self.epochs.left.take_if(|(_, at)| settled && self.ticks > *at + TICKS_PER_TIMEOUT).is_some() {
            self.look_out();
        }
    }
}
