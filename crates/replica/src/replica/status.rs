//! What a replica says of itself: where it stands, and what holds it up.

use std::sync::Arc;

use quorate_consensus::stamp::Doubt;
use quorate_types::crypto::Signer;
use quorate_types::limits::MAX_REPORTED_GAPS;
use quorate_types::message::{Change, Hindrance, Proposal, ReplicaReport, ReplicaStatus};
use quorate_types::{Duty, Height, HeightSet, ReplicaId, Versions};

use super::Replica;
use crate::execution::AccessControl;
use crate::{PeerSet, Progress};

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

impl Replica {
    pub fn access(&self) -> &Arc<AccessControl> {
        self.apply_queue.access()
    }

    pub fn peer_set(&self) -> &Arc<PeerSet> {
        self.epochs.peer_set()
    }

    pub fn missing_blocks(&self) -> &HeightSet {
        self.sync.repair().missing()
    }

    pub fn known_versions(&self) -> &Versions {
        &self.known_versions
    }

    /// For the epoch that it is in.
    pub fn signer(&self) -> &Signer {
        self.epochs.signer()
    }

    pub(super) fn catch_up_goal(&self) -> Height {
        self.epochs.catch_up_goal(self.core.stable_height())
    }

    /// One that does not vote always trails a busy cluster by a few ticks, however many blocks that is.
    pub(super) fn keeps_pace(&self) -> bool {
        self.apply_queue.delivered() >= self.health.earlier_goal().unwrap_or(self.catch_up_goal())
    }

    fn voters_heard(&self) -> usize {
        let peers = self
            .sync
            .peers()
            .claims()
            .filter(|(peer, claim)| claim.votes && self.epochs.chain().newest().is_voter(*peer));
        peers.count() + usize::from(self.epochs.is_voter() && self.durability.doubt().is_none())
    }

    pub(super) fn hears_a_quorum(&self) -> bool {
        self.voters_heard() >= self.epochs.chain().newest().faults().quorum()
    }

    fn is_catching_up(&self) -> bool {
        let far =
            self.apply_queue.delivered() + 3 * self.epochs.members().rules().checkpoint_interval < self.catch_up_goal();
        self.epochs.duty() == Duty::Behind
            || self.sync.awaits_snapshot()
            || (far && (self.epochs.is_voter() || !self.keeps_pace()))
    }

    /// The one nearest to the cause comes first.
    fn hindrance(&self) -> Option<Hindrance> {
        let unconfirmed = self.epochs.is_voter() && !self.may_vote();
        let in_touch = self.sync.peers().claims().filter(|(peer, _)| self.epochs.members().is_voter(*peer)).count();
        let causes = [
            (self.epochs.retirement().is_some(), Hindrance::Retired),
            (self.health.syncs_slowly(), Hindrance::SlowSync),
            (self.sync.repair().blocks_execution(), Hindrance::Damaged),
            (self.health.executes_slowly(), Hindrance::SlowExecution),
            (
                matches!(self.durability.doubt(), Some(Doubt::Forgot(_))) && self.epochs.duty() == Duty::Rejoining,
                Hindrance::Forgot,
            ),
            (unconfirmed && self.durability.doubt() == Some(Doubt::Copied), Hindrance::Copied),
            (unconfirmed && in_touch + 1 >= self.epochs.members().faults().quorum(), Hindrance::Unconfirmed),
            (!self.hears_a_quorum(), Hindrance::NoQuorum),
            (self.apply_queue.has_ended(self.epochs.members().epoch()), Hindrance::Closing),
            (self.is_catching_up(), Hindrance::CatchingUp),
            (self.epochs.duty() == Duty::Rejoining, Hindrance::Rejoining),
            (self.health.doubts_a_clock(self.ticks), Hindrance::Clock),
            (self.epochs.is_voter() && !self.leadership.active, Hindrance::NoLeader),
            (self.scheduler.is_overdue(), Hindrance::SlowLeader),
        ];
        causes.into_iter().find_map(|(holds, cause)| holds.then_some(cause))
    }

    /// Whether it could vote in the epoch that the proposal would begin. Its signature then says so.
    pub(super) fn is_ready_for(&self, proposal: &Proposal) -> bool {
        let understood = match &proposal.change {
            Change::Upgrade(versions) => versions.beyond(&self.known_versions).next().is_none(),
            change => change.ends_the_epoch() && *change != Change::Retire,
        };
        let current =
            (proposal.cluster, proposal.serial) == (self.epochs.members().cluster(), self.access().governance().serial);
        current && understood && self.could_vote()
    }

    pub(super) fn could_vote(&self) -> bool {
        let takes_part = self.may_vote() || (self.epochs.duty() == Duty::Learner && self.hears_a_quorum());
        takes_part && !self.is_catching_up() && !self.sync.repair().blocks_execution()
    }

    pub fn status(&self) -> ReplicaStatus {
        ReplicaStatus {
            epoch: self.epochs.members().epoch(),
            duty: self.epochs.duty(),
            hindrance: self.hindrance(),
            time: self.wall,
            leadership: self.core.leadership(),
            height: self.apply_queue.head().height,
            head: self.apply_queue.head().digest(),
            stable_checkpoint: self.core.stable_height(),
            first_block: self.missing_blocks().end(),
            voters_heard: self.voters_heard() as u16,
            dropped: self.outbox.dropped,
        }
    }

    pub fn report(&self) -> ReplicaReport {
        let missing = self.missing_blocks().coarsened(MAX_REPORTED_GAPS);
        ReplicaReport {
            status: self.status(),
            votes: self.may_vote(),
            missing,
            disk_alarm: self.access().has_disk_alarm(),
        }
    }

    /// How many members hold every block, of itself and the peers that are in touch.
    pub fn whole_chains(&self) -> usize {
        let whole = |(peer, claim): &(_, Progress)| claim.first_block == Height(1) && self.epochs.is_peer(*peer);
        self.sync.peers().claims().filter(whole).count() + usize::from(self.missing_blocks().is_empty())
    }

    pub fn state_is_damaged(&self) -> bool {
        self.sync.repair().state_is_damaged()
    }

    /// By their own word, of the peers that are in touch.
    pub fn peer_heights(&self) -> impl Iterator<Item = (ReplicaId, Height)> {
        self.sync.peers().claims().map(|(peer, claim)| (peer, claim.executed))
    }

    /// How far each voter that is in touch says that its clock is ahead of this one, in milliseconds.
    pub fn peer_clocks(&self) -> impl Iterator<Item = (ReplicaId, i64)> {
        self.clock.peer_offsets()
    }

    pub fn footprint(&self) -> Footprint {
        let ((slots, batch_bytes), (pool_requests, pool_bytes)) = (self.core.footprint(), self.scheduler.size());
        let (waiters, reads, queries) = self.clients.footprint();
        Footprint {
            slots,
            batch_bytes,
            pool_requests,
            pool_bytes,
            gated_messages: self.durability.gate().held(),
            backlog: self.apply_queue.len(),
            waiters,
            reads,
            queries,
            evidence: self.evidence.len(),
        }
    }
}
