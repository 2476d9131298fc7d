//! Keeps a sample of what it has sent and heard, and sends it to everyone later.

use quorate_consensus::pbft::Message;
use quorate_replica::{Action, Input, PeerMessage};
use quorate_types::message::ToReplica;
use rand::Rng;
use rand::seq::IndexedRandom;

use super::{Adversary, FaultyReplica};

const MAX_KEPT: usize = 64;
const REPLAYS_PER_TICK: usize = 3;

#[derive(Default)]
pub struct Replay {
    kept: Vec<PeerMessage>,
}

impl Replay {
    fn keep(&mut self, message: &PeerMessage, faulty: &mut FaultyReplica) {
        let heartbeat = matches!(message, PeerMessage::Progress(_))
            || matches!(message.as_pbft(), Some(Message::Status(_) | Message::Echo(_)));
        if !heartbeat || faulty.rng.random_ratio(1, 100) {
            if self.kept.len() == MAX_KEPT {
                self.kept.swap_remove(faulty.rng.random_range(0..MAX_KEPT));
            }
            self.kept.push(message.clone());
        }
    }
}

impl Adversary for Replay {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        match input {
            Input::Peer(_, message) => self.keep(message, faulty),
            Input::Client(_, message) if let ToReplica::Submit(request) = &**message => {
                self.keep(&PeerMessage::Forward(request.clone()), faulty);
            }
            Input::Tick => {
                for old in self.kept.choose_multiple(&mut faulty.rng, REPLAYS_PER_TICK) {
                    faulty.send(faulty.others(), old.clone());
                }
            }
            _ => {}
        }
        true
    }

    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        if let Action::Send(_, message) = &action {
            self.keep(message, faulty);
        }
        faulty.actions.push(action);
    }
}
