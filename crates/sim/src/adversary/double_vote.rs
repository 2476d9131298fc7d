//! Signs a second vote beside each real one, and sends each more than once.

use quorate_consensus::pbft::Message;
use quorate_replica::Action;
use quorate_types::message::{Commit, Prepare, Vote};
use rand::seq::SliceRandom;

use super::{Adversary, FaultyReplica, pbft_sent};

pub struct DoubleVote;

impl Adversary for DoubleVote {
    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        let Some((to, real)) = pbft_sent(&action) else { return faulty.actions.push(action) };
        let digest = faulty.any_digest();
        let second = match real {
            Message::Prepare(vote) => Message::Prepare(faulty.sign(Prepare(Vote { digest, ..vote.body.0 }))),
            Message::Commit(vote) => Message::Commit(faulty.sign(Commit(Vote { digest, ..vote.body.0 }))),
            _ => return faulty.actions.push(action),
        };
        let mut votes = [real.clone(), real.clone(), second];
        votes.shuffle(&mut faulty.rng);
        votes.into_iter().for_each(|vote| faulty.send_pbft(to.to_vec(), vote));
    }
}
