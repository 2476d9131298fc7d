//! Says nothing: to anyone, or to a part of the cluster that changes now and then.

use quorate_replica::{Action, Input};
use quorate_types::ReplicaId;
use rand::Rng;

use super::{Adversary, Rogue};

#[derive(Default)]
pub struct Silent {
    spoken_to: Vec<ReplicaId>,
}

impl Adversary for Silent {
    fn hear(&mut self, input: &Input, rogue: &mut Rogue) -> bool {
        if matches!(input, Input::Tick) && rogue.rng.random_ratio(1, 30) {
            self.spoken_to = if rogue.rng.random() { Vec::new() } else { rogue.split(&rogue.others()).0 };
        }
        true
    }

    fn act(&mut self, action: Action, rogue: &mut Rogue) {
        match action {
            Action::Send(mut to, message) => {
                to.retain(|peer| self.spoken_to.contains(peer));
                rogue.send(to, message);
            }
            Action::Reply(..) => {}
            other => rogue.actions.push(other),
        }
    }
}
