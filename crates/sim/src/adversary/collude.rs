//! As primary it equivocates. In any role it backs whatever each other replica votes for.
//!
//! That is all the coordination that colluders need: f+1 of them give each side its own quorum. Each also
//! complains about every other primary, so f+1 of them soon have one of their own.

use std::collections::BTreeSet;

use quorate_consensus::pbft::{Complaint, Message};
use quorate_replica::{Action, Input};
use quorate_types::ReplicaId;
use quorate_types::message::{Commit, Leadership, Prepare, Vote};
use rand::Rng;

use super::equivocate::Equivocate;
use super::{Adversary, FaultyReplica, pbft_heard, pbft_sent};

const MAX_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Collude {
    /// Without this, two colluders would echo each other for ever.
    backed: BTreeSet<(Vote, ReplicaId)>,
}

impl Adversary for Collude {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        if matches!(input, Input::Tick) && faulty.rng.random_ratio(1, 5) {
            let Leadership { view, leader, .. } = faulty.replica.status().leadership;
            if leader != faulty.config.id {
                faulty.send_pbft(faulty.others(), Message::Complaints(vec![faulty.sign(Complaint { view })]));
            }
        }
        let (from, vote) = match pbft_heard(input) {
            Some((from, Message::PrePrepare(proposal, _))) => (from, proposal.body.0),
            Some((from, Message::Prepare(prepare))) => (from, prepare.body.0),
            Some((from, Message::Commit(commit))) => (from, commit.body.0),
            _ => return true,
        };
        if self.backed.insert((vote, from)) {
            if faulty.members().primary(vote.view) != faulty.config.id {
                faulty.send_pbft(vec![from], Message::Prepare(faulty.sign(Prepare(vote))));
            }
            faulty.send_pbft(vec![from], Message::Commit(faulty.sign(Commit(vote))));
        }
        if self.backed.len() > MAX_REMEMBERED {
            self.backed.pop_first();
        }
        true
    }

    /// Its honest votes would reach both sides, and the first vote is the one that counts.
    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        if !matches!(pbft_sent(&action), Some((_, Message::Prepare(_) | Message::Commit(_)))) {
            Equivocate.act(action, faulty);
        }
    }
}
