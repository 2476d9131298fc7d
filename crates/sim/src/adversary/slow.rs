//! A primary that holds each proposal back for most of a view timeout.

use std::collections::VecDeque;

use quorate_consensus::pbft::Message;
use quorate_replica::{Action, Input};
use quorate_types::{TICKS_PER_TIMEOUT, Ticks};

use super::{Adversary, FaultyReplica, pbft_sent};

const DELAY: Ticks = TICKS_PER_TIMEOUT * 9 / 10;

#[derive(Default)]
pub struct Slow {
    ticks: Ticks,
    held: VecDeque<(Ticks, Action)>,
}

impl Adversary for Slow {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        self.ticks += Ticks::from(matches!(input, Input::Tick));
        while let Some((_, action)) = self.held.pop_front_if(|(due, _)| *due <= self.ticks) {
            faulty.actions.push(action);
        }
        true
    }

    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        match pbft_sent(&action) {
            Some((_, Message::PrePrepare(..))) => self.held.push_back((self.ticks + DELAY, action)),
            _ => faulty.actions.push(action),
        }
    }
}
