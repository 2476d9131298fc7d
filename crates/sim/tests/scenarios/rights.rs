//! What admins grant and revoke, as execution and the replicas enforce it.

use quorate_app::{Application, Applications, Context, SYSTEM, kv, ledger, log};
use quorate_replica::execution::Executor;
use quorate_replica::execution::testing::{ADMIN, Chain, code_of, public, value_of};
use quorate_sim::Plan;
use quorate_sim::stage::{MOMENT, Stage, T, pruning};
use quorate_sim::world::START_TIME;
use quorate_types::crypto::PublicKey;
use quorate_types::limits::MAX_RIGHTS_EXCEPTIONS;
use quorate_types::message::{
    Operations, Permit, Query, QueryError, QueryRequest, Refusal, Rejection, Request, Rights, SystemOp, ToReplica,
};
use quorate_types::testing::key;
use quorate_types::{Height, View, codec};

const LISTED: usize = 1;
const NEW: usize = 9;
const SLY: u16 = 100;
const EVERYTHING: [Permit; 2] = [Permit::Read(None), Permit::Blocks];

/// Calls every operation a read, and writes.
struct Sly;

impl Application for Sly {
    fn execute(&self, _: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        context.put(b"k", vec![1]).map(|()| Vec::new())
    }

    fn only_reads(&self, _: &[u8], _: &Context<'_>) -> bool {
        true
    }
}

fn chain() -> Chain {
    Chain::running(Applications::built_in().with(SLY, Sly))
}

/// A letter for each that it may do: get, put, append, and read a balance.
fn abilities(chain: &mut Chain, client: usize) -> String {
    let results = [
        ('g', chain.ask(client, kv::ID, &kv::Op::Get { key: vec![] })),
        ('p', chain.ask(client, kv::ID, &kv::Op::Put { key: vec![], value: vec![] })),
        ('a', chain.ask(client, log::ID, &())),
        ('b', chain.ask(client, ledger::ID, &ledger::Op::Account { name: "any".into() })),
    ];
    results.iter().filter(|(_, result)| code_of(result) != "permission_denied").map(|(letter, _)| letter).collect()
}

#[test]
fn rights_go_by_application_and_by_read_or_write() {
    let mut chain = chain();
    assert_eq!([ADMIN, LISTED, NEW].map(|client| abilities(&mut chain, client)), ["gpab", "gpab", ""]);
    let (grant, revoke) =
        (|permit| SystemOp::Grant(public(NEW), vec![permit]), |permit| SystemOp::Revoke(public(NEW), vec![permit]));
    let changes = [
        (grant(Permit::Blocks), ""),
        (grant(Permit::Read(Some(kv::ID))), "g"),
        (grant(Permit::Write(Some(log::ID))), "ga"),
        (grant(Permit::Read(None)), "gab"),
        (grant(Permit::Write(None)), "gpab"),
        (revoke(Permit::Write(Some(kv::ID))), "gab"),
        (revoke(Permit::Read(Some(ledger::ID))), "ga"),
        (revoke(Permit::Write(None)), "g"),
        (revoke(Permit::Read(None)), ""),
    ];
    for (change, then) in changes {
        assert_eq!(code_of(&chain.ask(ADMIN, SYSTEM, &change)), "ok");
        assert_eq!(abilities(&mut chain, NEW), then, "after {change:?}");
    }
}

#[test]
fn only_an_admin_manages_keys_within_limits_and_nobody_locks_an_admin_out() {
    let mut chain = chain();
    let many = (0..=MAX_RIGHTS_EXCEPTIONS as u16).map(|app| Permit::Read(Some(app + 1))).collect();
    let attempts = [
        (LISTED, SystemOp::Grant(public(NEW), EVERYTHING.into()), "permission_denied"),
        (LISTED, SystemOp::Revoke(public(2), EVERYTHING.into()), "permission_denied"),
        (LISTED, SystemOp::Keys(None), "permission_denied"),
        (ADMIN, SystemOp::Revoke(public(ADMIN), EVERYTHING.into()), "invalid"),
        (ADMIN, SystemOp::Grant(public(NEW), many), "invalid"),
    ];
    attempts
        .iter()
        .for_each(|(client, op, code)| assert_eq!(code_of(&chain.ask(*client, SYSTEM, op)), *code, "{op:?}"));
    let keys: Vec<(PublicKey, Rights)> = value_of(&chain.ask(ADMIN, SYSTEM, &SystemOp::Keys(None)));
    assert!(keys.len() == 3 && keys.iter().all(|(_, rights)| rights.allow(Permit::Write(None))));
}

#[test]
fn a_change_holds_from_the_next_block_and_survives_a_restart() {
    let mut chain = chain();
    let changes =
        [SystemOp::Revoke(public(LISTED), EVERYTHING.into()), SystemOp::Grant(public(NEW), vec![Permit::Write(None)])];
    let mut requests = vec![chain.request(1000, &changes.map(|change| (SYSTEM, codec::encode(&change))))];
    requests.extend([LISTED, NEW].map(|client| chain.request_by(client, 1000, &[(log::ID, vec![])])));
    let outcomes = chain.batch(0, &requests);
    assert_eq!([1, 2].map(|index| code_of(&outcomes[index].results()[0])), ["ok", "permission_denied"]);
    assert_eq!([LISTED, NEW].map(|client| abilities(&mut chain, client)), ["", "gpab"]);

    let tip = chain.executor.tip().clone();
    chain.executor = Executor::new(chain.members.clone(), Applications::built_in().with(SLY, Sly));
    chain.executor.jump_to(tip, &chain.state).unwrap();
    assert_eq!([LISTED, NEW].map(|client| abilities(&mut chain, client)), ["", "gpab"]);
}

#[test]
fn a_reader_writes_nothing_even_if_its_application_says_so_and_looks_up_only_its_own_requests() {
    let mut chain = chain();
    chain.ask(ADMIN, SYSTEM, &SystemOp::Grant(public(NEW), vec![Permit::Read(None)]));
    assert_eq!(code_of(&chain.ask(NEW, SLY, &())), "permission_denied");
    assert!(!chain.state.0.contains_key(&quorate_app::state_key(SLY, b"k")));

    let [own, other] = [NEW, LISTED].map(|client| chain.request_by(client, 1000, &[]));
    chain.batch(0, &[own.clone(), other.clone()]);
    let lookups = [(NEW, &own), (NEW, &other), (LISTED, &own), (NEW + 1, &own)];
    let codes = lookups
        .map(|(client, request)| code_of(&chain.ask(client, SYSTEM, &SystemOp::Lookup(request.id()))).to_owned());
    assert_eq!(codes, ["ok", "permission_denied", "ok", "permission_denied"]);
}

fn revoke(stage: &mut Stage, permits: &[Permit]) {
    let change = SystemOp::Revoke(public(LISTED), permits.into());
    let request = stage.world.sign_counted(ADMIN, &[(SYSTEM, codec::encode(&change))], 60_000);
    stage.world.submit(ADMIN, request.clone());
    assert_eq!(code_of(&stage.outcome(request.id(), T).results()[1]), "ok");
    stage.run(MOMENT);
}

fn query_error(stage: &mut Stage, query: Query) -> Option<QueryError> {
    stage.world.send_as_user(LISTED, &[0], &ToReplica::QueryRequest(QueryRequest { tag: 0, query, skip: 0 }));
    stage.run(MOMENT);
    stage.world.users[LISTED].parts.pop().expect("it is answered").err()
}

#[test]
fn a_key_without_the_blocks_gets_only_its_own_receipts_and_outcomes() {
    let mut stage = Stage::new(4);
    let [other, own] = [ADMIN, LISTED].map(|client| stage.increment(client));
    stage.world.submit(ADMIN, other.clone());
    stage.world.submit(LISTED, own.clone());
    stage.settle();
    let queries =
        [Query::Blocks { from: Height(1), anchor: Height(1) }, Query::Request(other.id()), Query::Request(own.id())];
    assert_eq!(queries.clone().map(|query| query_error(&mut stage, query)), [None; 3]);
    revoke(&mut stage, &[Permit::Blocks]);
    assert_eq!(
        queries.map(|query| query_error(&mut stage, query)),
        [Some(QueryError::Denied), Some(QueryError::Denied), None]
    );

    // It has a copy of the other key's request, and sends that as its own.
    stage.world.submit(LISTED, other.clone());
    stage.run(2 * T);
    assert_eq!(stage.world.users[LISTED].requests[&other.id()], None);
}

#[test]
fn a_revoked_key_costs_no_slot_even_at_a_replica_that_came_back_by_snapshot() {
    let mut stage = Stage::planned(pruning(Plan::calm(4)));
    stage.world.crash(3);
    revoke(&mut stage, &EVERYTHING);
    stage.write(6);
    stage.run(2 * T);
    stage.world.start(3);
    stage.settle();
    let height = stage.status(0).height;
    let cluster = stage.world.members.cluster();
    let request = Request::sign(cluster, &key("client", LISTED), [0; 16], START_TIME + 60_000, Operations::default());
    stage.world.send_as_user(ADMIN, &[3], &ToReplica::Submit(request.clone()));
    stage.run(3 * T);
    stage.world.submit(ADMIN, request.clone());
    assert_eq!(stage.answer(request.id(), 2 * T), Err(Refusal::UnknownKey));
    assert_eq!((stage.status(0).height, stage.view(3)), (height, Some(View(0))));
}
