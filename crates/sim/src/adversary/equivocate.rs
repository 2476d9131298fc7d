//! A leader that gives some of its voters another batch for the same slot.

use quorate_consensus::paxos;
use quorate_consensus::pbft::Message;
use quorate_replica::{Action, PeerMessage};
use quorate_types::codec;
use quorate_types::crypto::SecretKey;
use quorate_types::message::{Batch, BatchBuilder, Commit, Operations, PrePrepare, Request, Vote};
use rand::Rng;

use super::{Adversary, FaultyReplica, pbft_sent};

pub struct Equivocate;

impl Adversary for Equivocate {
    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        if let Action::Send(to, message) = &action
            && let Some(&paxos::Message::Accept { ballot, slot, ref batch }) = message.as_paxos()
        {
            // Nothing is signed, so its word that the rival was decided is enough.
            let ((told_truth, deceived), other) = (faulty.split(to), rival_of(batch, faulty));
            faulty.send(told_truth, message.clone());
            let lies =
                [paxos::Message::Decided(slot, other.digest()), paxos::Message::Accept { ballot, slot, batch: other }];
            let lies = lies
                .map(|lie| PeerMessage::Consensus(faulty.members().epoch(), quorate_consensus::Message::Paxos(lie)));
            return lies.into_iter().for_each(|lie| faulty.send(deceived.clone(), lie));
        }
        let Some((to, Message::PrePrepare(proposal, batch))) = pbft_sent(&action) else {
            return faulty.actions.push(action);
        };
        let (told_truth, deceived) = faulty.split(to);
        let other = rival_of(batch, faulty);
        let vote = Vote { digest: other.digest(), ..proposal.body.0 };
        faulty.send_pbft(told_truth, Message::PrePrepare(proposal.clone(), batch.clone()));
        faulty.send_pbft(deceived.clone(), Message::PrePrepare(faulty.sign(PrePrepare(vote)), other));
        faulty.send_pbft(deceived, Message::Commit(faulty.sign(Commit(vote))));
    }
}

fn rival_of(batch: &Batch, faulty: &mut FaultyReplica) -> Batch {
    let mut requests = batch.requests().to_vec();
    let mut time = batch.time() + 1;
    match faulty.rng.random_range(0..8) {
        0 => requests.clear(),
        1 => requests.extend_from_within(..),
        2 => requests = requests.iter().map(with_false_signature).collect(),
        3 => {
            let stranger = SecretKey::from_seed(faulty.rng.random());
            let cluster = faulty.members().cluster();
            requests.push(Request::sign(cluster, &stranger, [0; 16], time + 1000, Operations::default()));
        }
        4 => time += 2 * faulty.members().rules().clock_bound,
        _ => requests.reverse(),
    }
    let mut builder = BatchBuilder::default();
    requests.iter().take_while(|request| builder.add(request)).for_each(drop);
    builder.build(batch.proposer(), time)
}

fn with_false_signature(request: &Request) -> Request {
    let mut bytes = codec::encode(request);
    let in_scalar = bytes.len() - 16;
    bytes[in_scalar] ^= 1;
    codec::decode(&bytes).expect("a signature is any 64 bytes")
}
