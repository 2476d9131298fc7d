//! Answers every request at once with a false result, under a header that it really signs.
//! It also alters the blocks that it serves, and signs heads that do not exist.

use quorate_replica::{Action, Input};
use quorate_types::crypto::merkle::Tree;
use quorate_types::message::{
    Answer, Header, Leadership, OpResult, Outcome, Query, QueryChunk, QueryRequest, Replies, RequestId, ToClient,
    ToReplica,
};
use quorate_types::{Height, Timestamp, View, codec};
use rand::Rng;
use rand::seq::IndexedMutRandom;

use super::{Adversary, FaultyReplica};

pub struct Lie;

impl Adversary for Lie {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        let Input::Client(connection, message) = input else { return true };
        let id = match &**message {
            ToReplica::Submit(request) | ToReplica::Read(request) => request.id(),
            ToReplica::Await(id) => *id,
            ToReplica::QueryRequest(QueryRequest {
                tag,
                query: query @ (Query::Head { .. } | Query::Header(_)),
                ..
            }) => {
                let height = if let Query::Header(height) = query { *height } else { Height::MAX };
                let bytes =
                    codec::encode(&faulty.sign(Header { height, ..Header::genesis(faulty.members().cluster()) }));
                let part = QueryChunk { total: bytes.len() as u32, bytes };
                faulty.actions.push(Action::Reply(*connection, ToClient::QueryChunk(*tag, Ok(part))));
                return false;
            }
            ToReplica::EpochChanges(_) => {
                faulty.actions.push(Action::Reply(*connection, ToClient::Time(Timestamp(faulty.rng.random()))));
                return true;
            }
            _ => return true,
        };
        let replies = false_replies(id, faulty);
        let unsigned = ToClient::Read(id, faulty.members().epoch(), replies.answers[0].outcome.clone());
        let mut misattributed = replies.clone();
        misattributed.header.signer = faulty.others().first().copied().unwrap_or_default();
        let leader = Leadership { view: View::MAX, leader: faulty.config.id, active: true };
        let lies = [replies.clone(), replies, misattributed].map(ToClient::Replies);
        let lies = lies.into_iter().chain([unsigned, ToClient::Leader(leader)]);
        faulty.actions.extend(lies.map(|lie| Action::Reply(*connection, lie)));
        true
    }

    fn act(&mut self, mut action: Action, faulty: &mut FaultyReplica) {
        if let Action::Reply(_, ToClient::QueryChunk(_, Ok(part))) = &mut action {
            part.bytes.choose_mut(&mut faulty.rng).into_iter().for_each(|byte| *byte ^= 1);
        }
        if !matches!(action, Action::Reply(_, ToClient::Replies(_))) {
            faulty.actions.push(action);
        }
    }
}

/// The same on every such replica, so that their signatures add up.
fn false_replies(id: RequestId, faulty: &FaultyReplica) -> Replies {
    let outcome = Outcome::Ran { height: Height(1), results: vec![OpResult::Value(codec::encode(&-666i64)); 2] };
    let results = Tree::new(vec![outcome.leaf(id)]).root();
    let epoch = faulty.members().epoch();
    let header =
        Header { epoch, height: Height(1), requests: 1, results, ..Header::genesis(faulty.members().cluster()) };
    Replies { header: faulty.sign(header), answers: vec![Answer { id, outcome, index: 0, path: Vec::new() }] }
}
