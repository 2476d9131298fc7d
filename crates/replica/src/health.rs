//! What a replica says of itself: where it stands, and what holds it up.

use quorate_consensus::stamp::Doubt;
use quorate_types::limits::MAX_REPORTED_GAPS;
use quorate_types::message::{Change, Hindrance, Proposal, ReplicaReport, ReplicaStatus};
use quorate_types::{Duty, Height, Millis, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use crate::{Progress, Replica};

/// How full the tables are that others can fill.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub slots: usize,
    pub batch_bytes: usize,
    pub pool_requests: usize,
    pub pool_bytes: usize,
    pub gated_messages: usize,
    pub backlog: usize,
    pub waiters: usize,
    pub reads: usize,
    pub queries: usize,
    pub evidence: usize,
}

#[derive(Default)]
pub struct Health {
    write: Wait,
    block: Wait,
    /// When it last refused a proposal for its time, in this view.
    pub mistimed: Option<Ticks>,
    /// The catch-up goal at the last two half timeouts, the later first.
    goals: [Option<Height>; 2],
    /// At the latest input.
    pub time: Millis,
}

/// For how many ticks one piece of work has been the one under way.
#[derive(Default)]
struct Wait(Option<(u64, Ticks)>);

impl Wait {
    fn tick(&mut self, current: Option<u64>) {
        self.0 = current.map(|work| (work, self.0.filter(|(same, _)| *same == work).map_or(0, |(_, age)| age + 1)));
    }

    fn is_long(&self) -> bool {
        self.0.is_some_and(|(_, age)| age >= TICKS_PER_TIMEOUT)
    }
}

impl Replica {
    pub(super) fn tick_health(&mut self) {
        self.health.write.tick(self.gate.writing());
        self.health.block.tick((self.backlog.len() > 0).then_some(self.head.height));
        if self.ticks.is_multiple_of(TICKS_PER_TIMEOUT / 2) {
            self.health.goals = [Some(self.catch_up_goal()), self.health.goals[0]];
        }
    }

    /// One that does not vote always trails a busy cluster by a few ticks, however many blocks that is.
    pub(super) fn keeps_pace(&self) -> bool {
        self.delivered >= self.health.goals[1].unwrap_or(self.catch_up_goal())
    }

    fn voters_heard(&self) -> usize {
        let peers =
            self.sources.claims().filter(|(peer, claim)| claim.votes && self.epochs.lineage.newest().is_voter(*peer));
        peers.count() + usize::from(self.is_voter() && self.guard.doubt().is_none())
    }

    pub(super) fn hears_a_quorum(&self) -> bool {
        self.voters_heard() >= self.epochs.lineage.newest().faults().quorum()
    }

    fn is_catching_up(&self) -> bool {
        let far = self.delivered + 3 * self.members.rules().checkpoint_interval < self.catch_up_goal();
        self.duty == Duty::Behind || self.transfer_stalls() || (far && (self.is_voter() || !self.keeps_pace()))
    }

    /// The one nearest to the cause comes first.
    fn hindrance(&self) -> Option<Hindrance> {
        let waited = self.watch.request.is_some_and(|(_, age)| age > TICKS_PER_TIMEOUT);
        let unconfirmed = self.is_voter() && !self.may_vote();
        let in_touch = self.sources.claims().filter(|(peer, _)| self.members.is_voter(*peer)).count();
        let causes = [
            (self.epochs.retirement.is_some(), Hindrance::Retired),
            (self.health.write.is_long(), Hindrance::SlowSync),
            (self.repair.blocks_execution(), Hindrance::Damaged),
            (self.health.block.is_long(), Hindrance::SlowExecution),
            (matches!(self.guard.doubt(), Some(Doubt::Forgot(_))) && self.duty == Duty::Rejoining, Hindrance::Forgot),
            (unconfirmed && self.guard.doubt() == Some(Doubt::Copied), Hindrance::Copied),
            (unconfirmed && in_touch + 1 >= self.members.faults().quorum(), Hindrance::Unconfirmed),
            (!self.hears_a_quorum(), Hindrance::NoQuorum),
            (self.is_closing(), Hindrance::Closing),
            (self.is_catching_up(), Hindrance::CatchingUp),
            (self.duty == Duty::Rejoining, Hindrance::Rejoining),
            (self.health.mistimed.is_some_and(|at| self.ticks < at + 10 * TICKS_PER_TIMEOUT), Hindrance::Clock),
            (self.is_voter() && !self.leadership.active, Hindrance::NoLeader),
            (waited, Hindrance::SlowLeader),
        ];
        causes.into_iter().find_map(|(holds, cause)| holds.then_some(cause))
    }

    /// Whether it could vote in the epoch that the proposal would begin. Its signature then says so.
    pub(super) fn is_ready_for(&self, proposal: &Proposal) -> bool {
        let understood = match &proposal.change {
            Change::Upgrade(versions) => versions.beyond(&self.known_versions).next().is_none(),
            change => change.ends_the_epoch() && *change != Change::Retire,
        };
        let unwell = self.is_catching_up() || self.repair.blocks_execution();
        let current = (proposal.cluster, proposal.serial) == (self.members.cluster(), self.roster.governance().serial);
        let takes_part = self.may_vote() || (self.duty == Duty::Learner && self.hears_a_quorum());
        current && understood && takes_part && !unwell
    }

    pub fn status(&self) -> ReplicaStatus {
        ReplicaStatus {
            epoch: self.members.epoch(),
            duty: self.duty,
            hindrance: self.hindrance(),
            time: self.health.time,
            leadership: self.core.leadership(),
            height: self.head.height,
            head: self.head.digest(),
            stable_checkpoint: self.stable_height(),
            first_block: self.repair.missing().end(),
            voters_heard: self.voters_heard() as u16,
            dropped: self.dropped,
        }
    }

    pub fn report(&self) -> ReplicaReport {
        let missing = self.repair.missing().coarsened(MAX_REPORTED_GAPS);
        ReplicaReport {
            status: self.status(),
            votes: self.may_vote(),
            missing,
            disk_alarm: self.roster.has_disk_alarm(),
        }
    }

    /// How many members hold every block, of itself and the peers that are in touch.
    pub fn whole_chains(&self) -> usize {
        let whole = |(peer, claim): &(_, Progress)| claim.first_block == 1 && self.outlook.peers.contains_key(peer);
        self.sources.claims().filter(whole).count() + usize::from(self.repair.missing().is_empty())
    }

    pub fn state_is_damaged(&self) -> bool {
        self.repair.state_is_damaged()
    }

    /// By their own word, of the peers that are in touch.
    pub fn peer_heights(&self) -> impl Iterator<Item = (ReplicaId, Height)> {
        self.sources.claims().map(|(peer, claim)| (peer, claim.executed))
    }

    pub fn footprint(&self) -> Footprint {
        let ((slots, batch_bytes), (pool_requests, pool_bytes)) = (self.core.footprint(), self.pool.size());
        Footprint {
            slots,
            batch_bytes,
            pool_requests,
            pool_bytes,
            gated_messages: self.gate.held(),
            backlog: self.backlog.len(),
            waiters: self.replies.waiters(),
            reads: self.reads.count(),
            queries: self.queries.count(),
            evidence: self.evidence.len(),
        }
    }
}
