//! The core of a replica that does not vote, in either mode. It decides nothing, so every block reaches it by
//! catch-up: at its own pace, and with no voter waiting for it.

use std::collections::VecDeque;

use quorate_types::crypto::{Certificate, Digest, Verified};
use quorate_types::membership::Membership;
use quorate_types::message::{Batch, Checkpoint, Leadership};
use quorate_types::{Height, Now, ReplicaId};

use crate::watermarks::Watermarks;
use crate::{CertifiedBatch, Consensus, Effect, Message, PendingWork};

pub struct Learner {
    watermarks: Watermarks,
    /// It takes part in no view, and so reports the first as not begun.
    leadership: Leadership,
    effects: VecDeque<Effect>,
}

impl Learner {
    pub fn new(members: &Membership, watermarks: Watermarks) -> Self {
        let leadership =
            Leadership { view: members.first_view(), leader: members.primary(members.first_view()), active: false };
        Self { watermarks, leadership, effects: VecDeque::new() }
    }
}

impl Consensus for Learner {
    fn receive(&mut self, _: ReplicaId, _: Verified<Message>, _: Now) {}

    fn tick(&mut self, _: PendingWork, _: Now) {}

    fn poll(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn leadership(&self) -> Leadership {
        self.leadership
    }

    fn hand_over(&mut self) {}

    fn can_propose(&self, _: Now) -> bool {
        false
    }

    fn propose(&mut self, _: Batch) {
        panic!("the caller checks for room first");
    }

    fn can_deliver(&self) -> bool {
        false
    }

    fn next_decided(&mut self) -> Option<CertifiedBatch> {
        None
    }

    fn skip_to(&mut self, _: Height) {}

    fn missing_bodies(&self) -> Vec<(Height, Digest)> {
        Vec::new()
    }

    fn offer_body(&mut self, _: Height, _: Batch) -> bool {
        false
    }

    fn stable(&self) -> Option<&Certificate<Checkpoint>> {
        self.watermarks.stable()
    }

    fn stabilize(&mut self, checkpoint: Certificate<Checkpoint>) {
        self.watermarks.stabilize(checkpoint, &mut self.effects);
    }

    fn footprint(&self) -> (usize, usize) {
        (0, 0)
    }
}
