//! Sends votes whose signatures are false, among its true ones.

use quorate_consensus::pbft::Message;
use quorate_replica::Input;
use quorate_types::message::{Commit, Vote};

use super::{Adversary, FaultyReplica};

pub struct Forge;

impl Adversary for Forge {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        if matches!(input, Input::Tick) {
            let status = faulty.replica.status();
            let vote = Vote { view: status.leadership.view, slot: status.height + 1, digest: status.head };
            let mut commit = faulty.sign(Commit(vote));
            for _ in 0..faulty.zeal {
                commit.body.0.digest = faulty.any_digest();
                faulty.send_pbft(faulty.others(), Message::Commit(commit.clone()));
            }
        }
        true
    }
}
