//! No honest key signs two statements on one subject, however often its replica restarts.

use std::collections::{BTreeMap, BTreeSet};

use quorate_consensus::pbft::Message;
use quorate_replica::PeerMessage;
use quorate_types::crypto::{Digest, Domain, Signed, Statement};
use quorate_types::message::Vote;
use quorate_types::{Height, ReplicaId, View};

use super::Finding;

type Subject = (ReplicaId, Domain, View, Height);

#[derive(Default)]
pub struct Signatures {
    said: BTreeMap<Subject, Digest>,
    double_signers: BTreeSet<ReplicaId>,
    /// The view of each member's latest VIEW-CHANGE.
    left_for: BTreeMap<ReplicaId, View>,
}

impl Signatures {
    pub fn double_signers(&self) -> Vec<ReplicaId> {
        self.double_signers.iter().copied().collect()
    }

    /// The message must have verified.
    pub fn observe(&mut self, message: &PeerMessage, honest: &BTreeSet<ReplicaId>) -> Finding {
        for (subject @ (signer, kind, view, slot), digest) in statements(message) {
            let earlier = self.said.insert(subject, digest);
            if earlier.is_some_and(|earlier| earlier != digest) {
                self.double_signers.insert(signer);
                if honest.contains(&signer) {
                    return Err(format!("replica {signer} signed two of {kind:?} for view {view}, slot {slot}"));
                }
            }
            let left_for = self.left_for.entry(signer).or_default();
            if kind == Domain::ViewChange {
                *left_for = view.max(*left_for);
            }
            let is_vote = matches!(kind, Domain::Prepare | Domain::Commit);
            if is_vote && earlier.is_none() && view < *left_for && honest.contains(&signer) {
                return Err(format!("replica {signer} voted in view {view} after it had left for view {left_for}"));
            }
        }
        Ok(())
    }
}

fn statements(message: &PeerMessage) -> Vec<(Subject, Digest)> {
    fn vote<T: Statement + AsRef<Vote>>(signed: &Signed<T>) -> (Subject, Digest) {
        let Vote { view, slot, digest } = *signed.body.as_ref();
        ((signed.signer, T::KIND, view, slot), digest)
    }
    fn whole<T: Statement>(signed: &Signed<T>, view: View, slot: Height) -> (Subject, Digest) {
        ((signed.signer, T::KIND, view, slot), Digest::of(T::KIND, &signed.body))
    }
    match (message, message.as_pbft()) {
        (PeerMessage::Checkpoint(checkpoint), _) => vec![whole(checkpoint, View::FIRST, checkpoint.body.height)],
        (_, Some(Message::PrePrepare(proposal, _))) => vec![vote(proposal)],
        (_, Some(Message::Prepare(prepare))) => vec![vote(prepare)],
        (_, Some(Message::Commit(commit))) => vec![vote(commit)],
        (_, Some(Message::ViewChange(change))) => vec![whole(change, change.body.view, Height::ZERO)],
        (_, Some(Message::NewView(new))) => {
            new.body.proposals.iter().map(vote).chain([whole(new, new.body.view, Height::ZERO)]).collect()
        }
        _ => Vec::new(),
    }
}
