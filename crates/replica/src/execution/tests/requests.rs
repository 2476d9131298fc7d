//! Batches against a state, with no consensus around them.

use std::collections::BTreeMap;

use proptest::prelude::*;
use quorate_app::kv::{self, Op, Page};
use quorate_app::{Application, Applications, Context};
use quorate_types::crypto::lthash::{EntryHash, StateSum};
use quorate_types::limits::{MAX_BLOCK_WORK_BYTES, MAX_KEY_BYTES, MAX_OPERATION_BYTES, MAX_REQUEST_OPERATIONS};
use quorate_types::message::{
    BatchBuilder, Content, Fate, OpResult, Operations, Outcome, Rejection, Request, SystemOp,
};
use quorate_types::testing::key;
use quorate_types::{Height, Millis, Timestamp, codec};

use super::seeded;
use crate::execution::testing::{ADMIN, Chain, code_of, value_of};

const HOUR: Millis = 3_600_000;
const REGRETFUL: u16 = 100;

/// Writes a key, and then refuses.
struct Regretful;

impl Application for Regretful {
    fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        context.put(b"k", operation.to_vec())?;
        if operation == b"keep" { Ok(Vec::new()) } else { Err(Rejection::new("regret", "no".repeat(operation.len()))) }
    }
}

impl Chain {
    fn new() -> Self {
        Self::running(Applications::built_in().with(REGRETFUL, Regretful))
    }

    fn kv(&mut self, ops: &[Op]) -> Vec<OpResult> {
        self.run(0, &Vec::from_iter(ops.iter().map(|op| (kv::ID, codec::encode(op)))))
    }

    fn fate(&mut self, time: Millis, request: &Request) -> Fate {
        value_of(&self.run(time, &[(quorate_app::SYSTEM, codec::encode(&SystemOp::Lookup(request.id())))])[0])
    }

    fn sum_is_true(&self) -> bool {
        let mut afresh = StateSum::default();
        self.state.0.iter().rev().for_each(|(key, value)| afresh.add(EntryHash::of(key, value)));
        afresh == self.sum
    }

    fn idempotent(&mut self, client: usize, expiry: Millis, ops: &[Op]) -> Request {
        let request =
            self.request_by(client, expiry, &Vec::from_iter(ops.iter().map(|op| (kv::ID, codec::encode(op)))));
        Content { idempotent: true, nonce: [0; 16], ..request.content().clone() }.sign(&key("client", client))
    }
}

fn add(amount: i64) -> Op {
    Op::Add { key: b"n".into(), amount }
}

fn put(key: &[u8], value: &[u8]) -> Op {
    Op::Put { key: key.into(), value: value.into() }
}

#[test]
fn a_lookup_follows_a_request_from_pending_to_forgotten() {
    let mut chain = Chain::new();
    let [ran, missed] = [(); 2].map(|()| chain.request(5000, &[(quorate_app::log::ID, vec![1])]));
    assert_eq!(chain.fate(1000, &ran), Fate::MayStillRun);
    assert!(matches!(chain.block(5000, &ran), Outcome::Ran { height: Height(2), .. }));
    assert_eq!(chain.fate(5000, &missed), Fate::MayStillRun);
    assert_eq!(chain.fate(5001, &missed), Fate::NeverRuns);
    assert_eq!(chain.block(0, &missed), Outcome::Expired, "block time never goes back");
    assert_eq!(chain.fate(5000 + HOUR, &ran), Fate::Ran { height: Height(2), results: vec![OpResult::Done] });
    assert_eq!(chain.fate(5001 + HOUR, &ran), Fate::TooOld);
    assert_eq!(chain.block(5001 + HOUR, &ran), Outcome::TooOld);
    chain.fate(3 * HOUR, &ran);
    assert_eq!(
        chain.state.0.keys().filter(|key| key.starts_with(&[0, 0, 0])).count(),
        1,
        "only the last lookup is remembered"
    );
}

#[test]
fn a_request_dated_too_far_ahead_is_skipped_and_may_run_later() {
    let mut chain = Chain::new();
    let request = chain.request(25 * HOUR, &[]);
    assert_eq!(chain.block(0, &request), Outcome::TooEarly);
    assert!(matches!(chain.block(HOUR, &request), Outcome::Ran { .. }));
}

#[test]
fn operations_that_cannot_run_get_an_error_that_names_the_cause_and_spoil_nothing() {
    let mut chain = Chain::new();
    let add = |amount| (kv::ID, codec::encode(&Op::Add { key: b"n".to_vec(), amount }));
    let long_key = (kv::ID, codec::encode(&put(&[0; MAX_KEY_BYTES + 1], b"")));
    let list = [(kv::ID, vec![0xff]), (77, vec![]), (quorate_app::SYSTEM, vec![]), long_key, add(i64::MAX), add(1)];
    let results = format!("{:?}", chain.run(0, &list));
    for cause in ["not a kv operation", "no application 77", "not a system operation", "limit of 4096", "64 bits"] {
        assert!(results.contains(cause), "{cause} in {results}");
    }
    chain.run(0, &[(REGRETFUL, b"undo".to_vec()), (REGRETFUL, b"keep".to_vec()), (REGRETFUL, b"undo".to_vec())]);
    assert_eq!(chain.state.0[&quorate_app::state_key(REGRETFUL, b"k")], b"keep");
    assert_eq!(chain.state.0[&quorate_app::state_key(kv::ID, b"n")], i64::MAX.to_string().as_bytes());
}

#[test]
fn results_beyond_the_reply_limit_stop_the_request_and_large_ones_are_remembered_by_digest() {
    let mut chain = Chain::new();
    chain.kv(&[put(b"big", &[7; 900_000])]);
    let ops = [vec![Op::Get { key: b"big".to_vec() }; 3], vec![put(b"after", b"")]].concat();
    let request = chain.request(1000, &Vec::from_iter(ops.iter().map(|op| (kv::ID, codec::encode(op)))));
    let [Outcome::Ran { results: first, .. }, Outcome::Ran { results: again, .. }] =
        [(); 2].map(|()| chain.block(0, &request))
    else {
        panic!("it did not run");
    };
    assert!(matches!(first[..], [OpResult::Value(_), OpResult::Value(_), OpResult::NoRoom, OpResult::NoRoom]));
    assert!(matches!(again[..], [OpResult::Forgotten(_), OpResult::Forgotten(_), OpResult::NoRoom, OpResult::NoRoom]));
    assert!(!chain.state.0.contains_key(&quorate_app::state_key(kv::ID, b"after")));
}

#[test]
fn a_failed_read_fails_the_block_and_never_becomes_a_result() {
    let mut chain = Chain::new();
    let mut builder = BatchBuilder::default();
    assert!(builder.add(&chain.request(1000, &[])));
    chain.state.1 = true;
    assert!(chain.executor.execute(&chain.state, &builder.build(0, Timestamp::ZERO)).is_err());
}

#[test]
fn a_request_one_byte_or_one_operation_over_its_limit_is_refused_with_that_limit() {
    assert!(Operations::one(1, &vec![0; MAX_OPERATION_BYTES]).is_ok());
    let error = Operations::one(1, &vec![0; MAX_OPERATION_BYTES + 1]).err().unwrap();
    assert!(error.to_string().contains("1048576"));
    let on_the_wire = |count| codec::decode::<Operations>(&codec::encode(&vec![0u8; 6 * count])).map(drop);
    assert!(on_the_wire(MAX_REQUEST_OPERATIONS).is_ok());
    assert!(on_the_wire(MAX_REQUEST_OPERATIONS + 1).unwrap_err().to_string().contains("4096"));
}

#[test]
fn an_idempotency_key_runs_once_for_its_own_client_until_its_request_is_forgotten() {
    let mut chain = Chain::new();
    let [first, retry, other_contents] =
        [(1000, 1), (1001, 1), (1002, 5)].map(|(expiry, n)| chain.idempotent(ADMIN, expiry, &[add(n)]));
    let other_client = chain.idempotent(1, 1000, &[add(1)]);
    let outcomes = chain.batch(0, &[first, retry, other_contents, other_client]);
    let results = Vec::from_iter(outcomes.iter().map(|outcome| &outcome.results()[0]));
    assert_eq!([0, 1, 3].map(|index| value_of::<i64>(results[index])), [1, 1, 2]);
    assert_eq!(code_of(results[2]), "idempotency_key_reused");
    assert_eq!(chain.last_block().operations().count(), 3, "a stream shows the retry once");

    let [soon, late] = [HOUR, 2 * HOUR].map(|time| chain.idempotent(ADMIN, time + 1000, &[add(1)]));
    assert_eq!(chain.block(HOUR, &soon), outcomes[0]);
    assert_eq!(chain.last_block().operations().count(), 0);
    assert_eq!(value_of::<i64>(&chain.block(2 * HOUR, &late).results()[0]), 3);
}

#[test]
fn a_block_stops_at_its_work_budget_and_what_it_left_runs_later_in_plain_sight() {
    let mut chain = Chain::new();
    chain.kv(&[put(b"big", &[7; 1_000_000])]);
    let probe = (kv::ID, codec::encode(&Op::Cas { key: b"big".into(), expected: None, value: vec![] }));
    let greedy = chain.request(1000, &vec![probe; 100]);
    let [left, again] = [1000, 1001].map(|expiry| chain.idempotent(ADMIN, expiry, &[add(1)]));
    let outcomes = chain.batch(0, &[greedy, left]);
    let ran = outcomes[0].results().iter().take_while(|result| **result != OpResult::NoRoom).count();
    assert_eq!((ran, outcomes[1].results()), (MAX_BLOCK_WORK_BYTES.div_ceil(1_000_000), &[OpResult::NoRoom][..]));
    assert_eq!(value_of::<i64>(&chain.block(0, &again).results()[0]), 1);
}

#[test]
fn a_stream_shows_a_request_that_ran_after_its_twin_had_found_no_room() {
    let mut chain = Chain::new();
    chain.kv(&[put(b"big", &[7; 1_000_000])]);
    let read = (kv::ID, codec::encode(&Op::Get { key: b"big".into() }));
    let mut requests = Vec::from_iter((0..4).map(|_| chain.request(1000, &[read.clone(), read.clone()])));
    requests.push(chain.idempotent(ADMIN, 1000, &[Op::Get { key: b"big".into() }]));
    requests.push(chain.idempotent(ADMIN, 1001, &[add(1)]));
    let outcomes = chain.batch(0, &requests);
    assert_eq!(outcomes[4].results(), [OpResult::NoRoom]);
    assert_eq!(chain.last_block().operations().last().unwrap().result, &OpResult::Value(codec::encode(&1i64)));
}

#[test]
fn a_long_refusal_is_remembered_as_a_refusal() {
    let mut chain = Chain::new();
    let request = chain.request(1000, &[(REGRETFUL, vec![0; 5000])]);
    for outcome in [(); 2].map(|()| chain.block(0, &request)) {
        assert_eq!(code_of(&outcome.results()[0]), "regret");
    }
}

#[test]
fn a_damaged_value_that_an_operation_has_used_spoils_the_sum() {
    let mut chain = Chain::new();
    chain.kv(&[put(b"k", b"4")]);
    assert!(chain.sum_is_true());
    chain.state.0.insert(quorate_app::state_key(kv::ID, b"k"), b"damaged".into());
    chain.kv(&[Op::Get { key: b"k".into() }, put(b"k", b"5")]);
    assert!(!chain.sum_is_true(), "a damaged value that was used must show at the next checkpoint");
}

fn any_op() -> impl Strategy<Value = Op> {
    let key = || prop::collection::vec(0..3u8, 0..3);
    prop_oneof![
        3 => (key(), key()).prop_map(|(key, value)| Op::Put { key, value }),
        2 => key().prop_map(|key| Op::Delete { key }),
        2 => key().prop_map(|key| Op::Get { key }),
        2 => (key(), key(), 1..5u32).prop_map(|(prefix, from, limit)| Op::Scan { prefix, from, limit }),
    ]
}

#[test]
fn scans_and_the_state_digest_match_a_plain_map_across_blocks() {
    let blocks = prop::collection::vec(prop::collection::vec(any_op(), 0..12), 1..6);
    let property = |blocks: Vec<Vec<Op>>| {
        let (mut chain, mut model) = (Chain::new(), BTreeMap::new());
        chain.run(0, &[(REGRETFUL, b"keep".to_vec())]);
        for ops in blocks {
            for (result, op) in chain.kv(&ops).into_iter().zip(ops) {
                match (op, result) {
                    (Op::Put { key, value }, _) => drop(model.insert(key, value)),
                    (Op::Get { key }, result) => {
                        prop_assert_eq!(result, OpResult::Value(codec::encode(&model.get(&key))))
                    }
                    (Op::Delete { key }, result) => {
                        prop_assert_eq!(result, OpResult::Value(codec::encode(&model.remove(&key).is_some())));
                    }
                    (Op::Scan { prefix, from, limit }, OpResult::Value(page)) => {
                        let page: Page = codec::decode(&page).unwrap();
                        let mut due =
                            model.clone().into_iter().filter(|(key, _)| key.starts_with(&prefix) && *key >= from);
                        prop_assert_eq!(page.entries, Vec::from_iter(due.by_ref().take(limit as usize)));
                        prop_assert_eq!(page.next, due.next().map(|(key, _)| key));
                    }
                    other => prop_assert!(false, "{other:?}"),
                }
            }
        }
        prop_assert!(chain.sum_is_true());
        Ok(())
    };
    seeded(200).run(&blocks, property).unwrap();
}

#[test]
fn deleting_what_is_absent_stores_nothing() {
    use quorate_app::State as _;

    let stored = crate::execution::testing::State([(vec![9, 9], vec![1])].into(), false);
    let mut state = crate::execution::overlay::Overlay::new(&stored);
    [[9, 8], [9, 9]].iter().for_each(|key| state.set(key, None));
    assert_eq!(state.finish().unwrap(), [([9, 9][..].into(), None)]);
}
