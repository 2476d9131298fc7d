//! Sends votes whose signatures are false, among its true ones.

use quorate_consensus::pbft::Message;
use quorate_replica::Input;
use quorate_types::message::{Commit, Vote};

use super::{Adversary, Rogue};

pub struct Forge;

impl Adversary for Forge {
    fn hear(&mut self, input: &Input, rogue: &mut Rogue) -> bool {
        if matches!(input, Input::Tick) {
            let status = rogue.replica.status();
            let vote = Vote { view: status.leadership.view, slot: status.height + 1, digest: status.head };
            let mut commit = rogue.sign(Commit(vote));
            for _ in 0..rogue.zeal {
                commit.body.0.digest = rogue.any_digest();
                rogue.send_pbft(rogue.others(), Message::Commit(commit.clone()));
            }
        }
        true
    }
}
