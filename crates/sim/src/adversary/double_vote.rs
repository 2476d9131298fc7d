//! Signs a second vote beside each real one, and sends each more than once.

use quorate_consensus::pbft::Message;
use quorate_replica::Action;
use quorate_types::message::{Commit, Prepare, Vote};
use rand::seq::SliceRandom;

use super::{Adversary, Rogue, pbft_sent};

pub struct DoubleVote;

impl Adversary for DoubleVote {
    fn act(&mut self, action: Action, rogue: &mut Rogue) {
        let Some((to, real)) = pbft_sent(&action) else { return rogue.actions.push(action) };
        let digest = rogue.any_digest();
        let second = match real {
            Message::Prepare(vote) => Message::Prepare(rogue.sign(Prepare(Vote { digest, ..vote.body.0 }))),
            Message::Commit(vote) => Message::Commit(rogue.sign(Commit(Vote { digest, ..vote.body.0 }))),
            _ => return rogue.actions.push(action),
        };
        let mut votes = [real.clone(), real.clone(), second];
        votes.shuffle(&mut rogue.rng);
        votes.into_iter().for_each(|vote| rogue.send_pbft(to.to_vec(), vote));
    }
}
