//! Stores no votes, and now and then starts afresh with only its executed state.

use quorate_replica::{Action, Input};
use rand::Rng;

use super::restart::Restart;
use super::{Adversary, FaultyReplica};

pub struct Amnesia(pub Restart);

impl Adversary for Amnesia {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        if matches!(input, Input::Tick) && self.0.is_possible() && faulty.rng.random_ratio(1, 15) {
            self.0.with(None, faulty);
        }
        self.0.hear(input);
        true
    }

    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        self.0.act(&action);
        faulty.actions.push(if let Action::Persist(_) = action { Action::Persist(Vec::new()) } else { action });
    }
}
