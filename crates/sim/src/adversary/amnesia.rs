//! Stores no votes, and now and then starts afresh with only its executed state.

use quorate_replica::{Action, Input};
use rand::Rng;

use super::restart::Restart;
use super::{Adversary, Rogue};

pub struct Amnesia(pub Restart);

impl Adversary for Amnesia {
    fn hear(&mut self, input: &Input, rogue: &mut Rogue) -> bool {
        if matches!(input, Input::Tick) && self.0.is_possible() && rogue.rng.random_ratio(1, 15) {
            self.0.with(None, rogue);
        }
        self.0.hear(input);
        true
    }

    fn act(&mut self, action: Action, rogue: &mut Rogue) {
        self.0.act(&action);
        rogue.actions.push(if let Action::Persist(_) = action { Action::Persist(Vec::new()) } else { action });
    }
}
