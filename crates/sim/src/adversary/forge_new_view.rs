//! A new primary whose NEW-VIEW holds genuine VIEW-CHANGEs and the wrong proposals.

use quorate_consensus::pbft::Message;
use quorate_replica::Action;
use quorate_types::message::{Batch, Commit, PrePrepare, Vote};
use rand::Rng;

use super::{Adversary, FaultyReplica, pbft_sent};

pub struct ForgeNewView;

impl Adversary for ForgeNewView {
    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        let (to, mut forged) = match pbft_sent(&action) {
            Some((to, Message::NewView(own))) if own.signer == faulty.config.id => (to.to_vec(), own.body.clone()),
            _ => return faulty.actions.push(action),
        };
        let mut votes: Vec<_> = forged.proposals.iter().map(|proposal| proposal.body.0).collect();
        match faulty.rng.random_range(0..6) {
            0 => drop(votes.pop()),
            1 => votes.iter_mut().for_each(|vote| vote.view = vote.view.previous()),
            2 => votes.iter_mut().for_each(|vote| vote.digest = faulty.any_digest()),
            3 => forged.view_changes = vec![forged.view_changes[0].clone(); forged.view_changes.len()],
            _ => votes.iter_mut().for_each(|vote| *vote = Vote { digest: Batch::null().digest(), ..*vote }),
        }
        forged.proposals = votes.iter().map(|&vote| faulty.sign(PrePrepare(vote))).collect();
        faulty.send_pbft(to.clone(), Message::NewView(faulty.sign(forged)));
        votes.into_iter().for_each(|vote| faulty.send_pbft(to.clone(), Message::Commit(faulty.sign(Commit(vote)))));
    }
}
