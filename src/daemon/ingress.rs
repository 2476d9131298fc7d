//! Turns the frames that have queued up into verified inputs, as one batch.

use std::collections::VecDeque;
use std::sync::Arc;

use borsh::BorshDeserialize;
use quorate_replica::{Input, PeerSet};
use quorate_types::codec;
use quorate_types::crypto::{Verifiable, Verified, Verifier};
use quorate_types::membership::Membership;
use tokio::sync::watch;

use super::signatures::SignatureCache;

pub const MAX_BATCH_FRAMES: usize = 256;

/// What every verifying thread is given.
#[derive(Clone)]
pub struct Common {
    /// It holds one from the replica's first turn on, and no frame arrives before that.
    pub peer_sets: PeerSets,
    pub cache: SignatureCache,
}

type PeerSets = watch::Receiver<Option<Arc<PeerSet>>>;

type MembersFor<T> = for<'a> fn(&'a PeerSet, &T) -> Option<&'a Arc<Membership>>;

pub struct Ingress<From, T> {
    pub verifier: Verifier,
    peer_sets: PeerSets,
    members_for: MembersFor<T>,
    input: fn(From, Verified<T>) -> Input,
}

impl<From: Copy + Ord, T: BorshDeserialize + Verifiable> Ingress<From, T> {
    pub fn new(common: Common, members_for: MembersFor<T>, input: fn(From, Verified<T>) -> Input) -> Self {
        Self { verifier: common.cache.verifier(), peer_sets: common.peer_sets, members_for, input }
    }

    pub fn peer_set(&self) -> Arc<PeerSet> {
        self.peer_sets.borrow().clone().expect("the ports open after the first turn")
    }

    /// Returns an input for each frame, with its sender. Each run of messages from one epoch is one batch.
    pub fn verify<'a>(&mut self, frames: impl Iterator<Item = (From, &'a [u8])>) -> Vec<(From, Input)> {
        let (peer_set, mut messages, mut inputs) = (self.peer_set(), VecDeque::new(), Vec::new());
        for (from, bytes) in frames {
            match codec::decode(bytes) {
                Ok(message) => messages.push_back((from, message)),
                Err(_) => inputs.push((from, Input::Malformed)),
            }
        }
        let (members_for, input) = (self.members_for, self.input);
        let epoch_of = |message: &T| members_for(&peer_set, message).map(|members| members.epoch());
        while let Some((_, first)) = messages.front() {
            let (members, epoch) = (members_for(&peer_set, first), epoch_of(first));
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
