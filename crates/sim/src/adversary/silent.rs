//! Says nothing: to anyone, or to a part of the cluster that changes now and then.

use quorate_replica::{Action, Input};
use quorate_types::ReplicaId;
use rand::Rng;

use super::{Adversary, FaultyReplica};

#[derive(Default)]
pub struct Silent {
    spoken_to: Vec<ReplicaId>,
}

impl Adversary for Silent {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        if matches!(input, Input::Tick) && faulty.rng.random_ratio(1, 30) {
            self.spoken_to = if faulty.rng.random() { Vec::new() } else { faulty.split(&faulty.others()).0 };
        }
        true
    }

    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        match action {
            Action::Send(mut to, message) => {
                to.retain(|peer| self.spoken_to.contains(peer));
                faulty.send(to, message);
            }
            Action::Reply(..) => {}
            other => faulty.actions.push(other),
        }
    }
}
