//! Offers a true snapshot that is as old as it can keep, and sends it as slowly as it dares.

use std::collections::VecDeque;

use quorate_replica::{Action, Input, Job, PeerMessage};
use quorate_types::crypto::Certificate;
use quorate_types::message::Checkpoint;
use quorate_types::{TICKS_PER_TIMEOUT, Ticks};
use rand::seq::IndexedRandom;

use super::{Adversary, FaultyReplica};

/// Just inside the deadline for a chunk, and short enough to seem healthy.
const DELAYS: [Ticks; 2] = [4 * TICKS_PER_TIMEOUT - 2, 2];

#[derive(Default)]
pub struct SlowSnapshot {
    ticks: Ticks,
    delay: Ticks,
    held: VecDeque<(Ticks, Action)>,
    /// The first that it offered.
    kept: Option<Certificate<Checkpoint>>,
}

impl Adversary for SlowSnapshot {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        self.ticks += Ticks::from(matches!(input, Input::Tick));
        while let Some((_, action)) = self.held.pop_front_if(|(due, _)| *due <= self.ticks) {
            faulty.actions.push(action);
        }
        true
    }

    fn act(&mut self, mut action: Action, faulty: &mut FaultyReplica) {
        match &mut action {
            Action::Run(Job::Serve { offered: Some(offered), .. }) => {
                *offered = self.kept.get_or_insert(offered.clone()).clone();
                self.delay = *DELAYS.choose(&mut faulty.rng).expect("there are some");
            }
            Action::Run(Job::Prune { snapshots, .. }) => {
                *snapshots = self.kept.as_ref().map_or(*snapshots, |kept| kept.body.height);
            }
            Action::Send(_, PeerMessage::NoSnapshot) => self.kept = None,
            Action::Send(_, PeerMessage::Chunk(_)) => return self.held.push_back((self.ticks + self.delay, action)),
            _ => {}
        }
        faulty.actions.push(action);
    }
}
