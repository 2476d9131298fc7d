//! What a replica says of itself: where it stands, and what holds it up.

use super::Replica;
use crate::message::{Hindrance, ReplicaStatus};
use crate::types::{Duty, Height, Millis, Now, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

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
    /// When it last refused a proposal for its time.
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
    pub(super) fn tick_health(&mut self, now: Now) {
        self.health.time = now.wall;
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
        peers.count() + usize::from(self.votes())
    }

    /// The one nearest to the cause comes first.
    fn hindrance(&self) -> Option<Hindrance> {
        let far = self.delivered + 3 * self.members.rules().checkpoint_interval < self.catch_up_goal();
        let lagging = far && (self.votes() || !self.keeps_pace());
        let waited = self.watch.request.is_some_and(|(_, age)| age > TICKS_PER_TIMEOUT);
        let causes = [
            (self.health.write.is_long(), Hindrance::SlowSync),
            (self.health.block.is_long(), Hindrance::SlowExecution),
            (self.voters_heard() < self.epochs.lineage.newest().faults().quorum(), Hindrance::NoQuorum),
            (self.is_closing(), Hindrance::Closing),
            (self.duty == Duty::Behind || self.transfer.is_some() || lagging, Hindrance::CatchingUp),
            (self.duty == Duty::Rejoining, Hindrance::Rejoining),
            (self.health.mistimed.is_some_and(|at| self.ticks < at + 10 * TICKS_PER_TIMEOUT), Hindrance::Clock),
            (self.votes() && !self.leadership.active, Hindrance::NoLeader),
            (waited, Hindrance::SlowLeader),
        ];
        causes.into_iter().find_map(|(holds, cause)| holds.then_some(cause))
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
            first_block: self.first_block,
            voters_heard: self.voters_heard() as u16,
            dropped: self.dropped,
        }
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
