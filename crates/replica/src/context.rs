//! What the event loop lends a part for one call. A part can change nothing else but its own state.

use std::sync::Arc;

use quorate_consensus::Consensus;
use quorate_types::membership::Membership;
use quorate_types::message::Leadership;
use quorate_types::{Height, ReplicaId, Ticks};

use crate::apply_queue::ApplyQueue;
use crate::epochs::Epochs;
use crate::execution::AccessControl;
use crate::fairness::FetchLimiter;
use crate::outbox::Outbox;
use crate::{Action, ClusterClock, CoreStep, Settings};

pub struct ReplicaContext<'a> {
    pub ticks: Ticks,
    pub may_vote: bool,
    /// As last told to clients.
    pub leadership: Leadership,
    pub settings: &'a Settings,
    pub epochs: &'a Epochs,
    pub apply_queue: &'a ApplyQueue,
    pub clock: &'a ClusterClock,
    pub core: &'a mut dyn Consensus,
    pub fetch_limiter: &'a mut FetchLimiter,
    pub outbox: &'a mut Outbox,
}

impl<'a> ReplicaContext<'a> {
    pub fn id(&self) -> ReplicaId {
        self.epochs.id()
    }

    /// Of the epoch that the replica is in.
    pub fn members(&self) -> &'a Arc<Membership> {
        self.epochs.members()
    }

    /// As of the last block that has run.
    pub fn access(&self) -> &'a AccessControl {
        self.apply_queue.access()
    }

    pub fn leads(&self) -> bool {
        self.epochs.is_voter() && self.leadership.leader == self.id()
    }

    pub fn epoch_may_be_over(&self) -> bool {
        self.apply_queue.may_end_epoch(self.members().epoch())
    }

    pub fn catch_up_goal(&self) -> Height {
        self.epochs.catch_up_goal(self.core.stable_height())
    }

    pub fn report(&mut self, step: impl FnOnce() -> CoreStep) {
        if self.settings.reports_steps {
            self.outbox.push(Action::Step(self.members().epoch(), Box::new(step())));
        }
    }
}
