//! Turns the frames that have queued up into verified inputs, as one batch.

use std::collections::VecDeque;
use std::sync::Arc;

use borsh::BorshDeserialize;
use quorate_replica::{Input, Outlook};
use quorate_types::codec;
use quorate_types::crypto::{Verifiable, Verified, Verifier};
use quorate_types::membership::Membership;
use tokio::sync::watch;

use super::signatures::SharedChecks;

pub const MAX_BATCH_FRAMES: usize = 256;

/// What every lane of a replica is given.
#[derive(Clone)]
pub struct Common {
    /// It holds one from the replica's first turn on, and no frame arrives before that.
    pub outlooks: Outlooks,
    pub checks: SharedChecks,
}

type Outlooks = watch::Receiver<Option<Arc<Outlook>>>;

type MembersFor<T> = for<'a> fn(&'a Outlook, &T) -> Option<&'a Arc<Membership>>;

pub struct Lane<From, T> {
    pub verifier: Verifier,
    outlooks: Outlooks,
    members_for: MembersFor<T>,
    input: fn(From, Verified<T>) -> Input,
}

impl<From: Copy + Ord, T: BorshDeserialize + Verifiable> Lane<From, T> {
    pub fn new(common: Common, members_for: MembersFor<T>, input: fn(From, Verified<T>) -> Input) -> Self {
        Self { verifier: common.checks.verifier(), outlooks: common.outlooks, members_for, input }
    }

    pub fn outlook(&self) -> Arc<Outlook> {
        self.outlooks.borrow().clone().expect("the ports open after the first turn")
    }

    /// Returns an input for each frame, with its sender. Each run of messages from one epoch is one batch.
    pub fn judge<'a>(&mut self, frames: impl Iterator<Item = (From, &'a [u8])>) -> Vec<(From, Input)> {
        let (outlook, mut messages, mut inputs) = (self.outlook(), VecDeque::new(), Vec::new());
        for (from, bytes) in frames {
            match codec::decode(bytes) {
                Ok(message) => messages.push_back((from, message)),
                Err(_) => inputs.push((from, Input::Malformed)),
            }
        }
        let (members_for, input) = (self.members_for, self.input);
        let epoch_of = |message: &T| members_for(&outlook, message).map(|members| members.epoch());
        while let Some((_, first)) = messages.front() {
            let (members, epoch) = (members_for(&outlook, first), epoch_of(first));
            let run = std::iter::from_fn(|| messages.pop_front_if(|(_, message)| epoch_of(message) == epoch));
            let Some(members) = members else {
                inputs.extend(run.map(|(from, _)| (from, Input::Stale)));
                continue;
            };
            for (from, verdict) in self.verifier.verify_all(members, run.collect()) {
                inputs.push((from, verdict.map_or(Input::Forged, |sound| input(from, sound))));
            }
        }
        inputs
    }
}
