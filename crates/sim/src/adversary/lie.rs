//! Answers every request at once with a false result, under a header that it really signs.
//! It also alters the blocks that it serves, and signs heads that do not exist.

use quorate_replica::{Action, Input};
use quorate_types::crypto::merkle::Tree;
use quorate_types::message::{
    Answer, Ask, Header, Leadership, OpResult, Outcome, Part, Query, Replies, RequestId, ToClient, ToReplica,
};
use quorate_types::{Height, codec};
use rand::Rng;
use rand::seq::IndexedMutRandom;

use super::{Adversary, Rogue};

pub struct Lie;

impl Adversary for Lie {
    fn hear(&mut self, input: &Input, rogue: &mut Rogue) -> bool {
        let Input::Client(connection, message) = input else { return true };
        let id = match &**message {
            ToReplica::Submit(request) | ToReplica::Read(request) => request.id(),
            ToReplica::Await(id) => *id,
            ToReplica::Ask(Ask { tag, query: query @ (Query::Head { .. } | Query::Header(_)), .. }) => {
                let height = if let Query::Header(height) = query { *height } else { Height::MAX };
                let bytes = codec::encode(&rogue.sign(Header { height, ..Header::genesis(rogue.members().cluster()) }));
                let part = Part { total: bytes.len() as u32, bytes };
                rogue.actions.push(Action::Reply(*connection, ToClient::Part(*tag, Ok(part))));
                return false;
            }
            ToReplica::Steps(_) => {
                rogue.actions.push(Action::Reply(*connection, ToClient::Time(rogue.rng.random())));
                return true;
            }
            _ => return true,
        };
        let replies = false_replies(id, rogue);
        let unsigned = ToClient::Read(id, rogue.members().epoch(), replies.answers[0].outcome.clone());
        let mut misattributed = replies.clone();
        misattributed.header.signer = rogue.others().first().copied().unwrap_or_default();
        let leader = Leadership { view: u64::MAX, leader: rogue.seat.id, active: true };
        let lies = [replies.clone(), replies, misattributed].map(ToClient::Replies);
        let lies = lies.into_iter().chain([unsigned, ToClient::Leader(leader)]);
        rogue.actions.extend(lies.map(|lie| Action::Reply(*connection, lie)));
        true
    }

    fn act(&mut self, mut action: Action, rogue: &mut Rogue) {
        if let Action::Reply(_, ToClient::Part(_, Ok(part))) = &mut action {
            part.bytes.choose_mut(&mut rogue.rng).into_iter().for_each(|byte| *byte ^= 1);
        }
        if !matches!(action, Action::Reply(_, ToClient::Replies(_))) {
            rogue.actions.push(action);
        }
    }
}

/// The same on every such replica, so that their signatures add up.
fn false_replies(id: RequestId, rogue: &Rogue) -> Replies {
    let outcome = Outcome::Ran { height: 1, results: vec![OpResult::Value(codec::encode(&-666i64)); 2] };
    let results = Tree::new(vec![outcome.leaf(id)]).root();
    let epoch = rogue.members().epoch();
    let header = Header { epoch, height: 1, requests: 1, results, ..Header::genesis(rogue.members().cluster()) };
    Replies { header: rogue.sign(header), answers: vec![Answer { id, outcome, index: 0, path: Vec::new() }] }
}
