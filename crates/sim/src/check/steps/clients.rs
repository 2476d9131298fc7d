//! A client's one step is to believe an outcome, which enough voters must have given it.

use std::collections::{BTreeMap, BTreeSet};

use quorate_types::membership::Membership;
use quorate_types::message::{Outcome, RequestId, ToClient};
use quorate_types::{Height, ReplicaId};

use crate::check::Finding;

#[derive(Default)]
pub struct Answers(BTreeMap<RequestId, Heard>);

#[derive(Default)]
struct Heard {
    replies: Vec<(ReplicaId, Outcome)>,
    unordered: Vec<(ReplicaId, Outcome)>,
    exempt: bool,
}

impl Answers {
    pub fn heard(&mut self, from: ReplicaId, message: &ToClient, ends_an_epoch: impl Fn(Height) -> bool) {
        match message {
            ToClient::Replies(replies) => {
                for answer in &replies.answers {
                    let heard = self.0.entry(answer.id).or_default();
                    heard.replies.push((replies.header.signer, answer.outcome.clone()));
                    // That block has a certificate of its own, which the client may hold.
                    heard.exempt |= replies.header.body.next.is_some() && ends_an_epoch(replies.header.body.height);
                }
            }
            ToClient::Read(id, _, outcome) => self.0.entry(*id).or_default().unordered.push((from, outcome.clone())),
            _ => {}
        }
    }

    pub fn exempt(&mut self, id: RequestId) {
        self.0.entry(id).or_default().exempt = true;
    }

    pub fn believed(&mut self, id: RequestId, outcome: &Outcome, members: &Membership) -> Finding {
        let heard = self.0.remove(&id).unwrap_or_default();
        let count = |answers: &[(ReplicaId, Outcome)], agrees: &dyn Fn(&Outcome) -> bool| {
            BTreeSet::from_iter(answers.iter().filter(|(_, its)| agrees(its)).map(|(voter, _)| voter)).len()
        };
        // Voters answer a read after different blocks.
        let readers = count(&heard.unordered, &|its| its.results() == outcome.results());
        let allowed = super::rules(members).believe(count(&heard.replies, &|its| its == outcome), readers);
        let allowed = if heard.exempt { Ok(()) } else { allowed };
        allowed.map_err(|guard| format!("a client believed an outcome of {id:?}, but {guard}"))
    }
}
