//! Serves everyone but the first client that it hears from.

use quorate_replica::{Input, PeerMessage};
use quorate_types::crypto::PublicKey;
use quorate_types::message::ToReplica;

use super::{Adversary, FaultyReplica};

#[derive(Default)]
pub struct Censor {
    victim: Option<PublicKey>,
}

impl Adversary for Censor {
    fn hear(&mut self, input: &Input, _: &mut FaultyReplica) -> bool {
        let request = match input {
            Input::Client(_, message) if let ToReplica::Submit(request) = &**message => request,
            Input::Peer(_, message) if let PeerMessage::Forward(request) = &**message => request,
            _ => return true,
        };
        self.victim.get_or_insert(*request.client()) != request.client()
    }
}
