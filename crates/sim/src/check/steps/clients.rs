//! A client's one step is to believe an outcome, which takes enough voters' answers, true or not.

use std::collections::{BTreeMap, BTreeSet};

use quorate_types::ReplicaId;
use quorate_types::membership::Membership;
use quorate_types::message::{RequestId, ToClient};

use crate::check::Finding;

#[derive(Default)]
pub struct Answers(BTreeMap<RequestId, Heard>);

#[derive(Default)]
struct Heard {
    replied: BTreeSet<ReplicaId>,
    answered_unordered: BTreeSet<ReplicaId>,
    /// The block that ends an epoch has a certificate of its own, which the client may hold.
    closes_an_epoch: bool,
}

impl Answers {
    pub fn heard(&mut self, from: ReplicaId, message: &ToClient) {
        match message {
            ToClient::Replies(replies) => {
                for answer in &replies.answers {
                    let heard = self.0.entry(answer.id).or_default();
                    heard.replied.insert(replies.header.signer);
                    heard.closes_an_epoch |= replies.header.body.next.is_some();
                }
            }
            ToClient::Read(id, ..) => drop(self.0.entry(*id).or_default().answered_unordered.insert(from)),
            _ => {}
        }
    }

    pub fn believed(&self, id: RequestId, members: &Membership) -> Finding {
        let allowed = match self.0.get(&id) {
            Some(Heard { closes_an_epoch: true, .. }) => Ok(()),
            Some(heard) => super::rules(members).believe(heard.replied.len(), heard.answered_unordered.len()),
            None => Err("no voter has answered"),
        };
        allowed.map_err(|guard| format!("a client believed an outcome of {id:?}, but {guard}"))
    }
}
