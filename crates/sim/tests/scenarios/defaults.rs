//! What one key, one application or one outage cannot do to the rest.

use quorate_app::ledger::{self, NewAccount, Op, Payee, Transfer};
use quorate_app::{Application, Applications, Context, SYSTEM, Visitor};
use quorate_replica::execution::testing::{ADMIN, Chain, code_of, public, value_of};
use quorate_replica::execution::{StateReader, StoreError};
use quorate_sim::adversary::Kind;
use quorate_sim::stage::{Stage, T, serves_as};
use quorate_sim::{Plan, Role};
use quorate_types::message::{Permit, Rejection, ReplicaStatus, SystemOp};
use quorate_types::{Duty, Epoch, Event, Height, View};

/// It writes the operation as a key, and then panics in the way that the key names. With `read`, it lists the keys.
struct Touchy;

impl Application for Touchy {
    fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        let mut keys = Vec::new();
        if operation != b"read" {
            context.put(operation, vec![1])?;
        }
        assert_ne!(operation, b"at once");
        context.scan(&[], |key, _| {
            assert_ne!(key, b"in a scan");
            keys.extend(key);
            true
        });
        Ok(keys)
    }
}

#[test]
fn an_operation_that_panics_is_undone_and_refused_and_the_rest_run() {
    let mut chain = Chain::running(Applications::built_in().with(100, Touchy));
    let results = chain.run(1, &["a", "at once", "in a scan", "b"].map(|operation| (100, operation.into())));
    assert_eq!(Vec::from_iter(results.iter().map(code_of)), ["ok", "application_failed", "application_failed", "ok"]);
    assert_eq!(chain.run(2, &[(100, "read".into())]), [quorate_types::message::OpResult::Value(b"ab".into())]);
}

struct PanickingStore;

impl StateReader for PanickingStore {
    fn get(&self, _: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(None)
    }

    fn scan(&self, _: &[u8], _: Visitor<'_>) -> Result<(), StoreError> {
        panic!("in the store")
    }
}

#[test]
#[should_panic = "in the store"]
fn a_panic_in_the_store_is_no_refusal() {
    let mut chain = Chain::running(Applications::built_in().with(100, Touchy));
    let request = chain.request(1000, &[(100, "read".into())]);
    let _ = chain.executor.read(&PanickingStore, &request);
}

#[test]
fn only_the_right_to_read_the_ledger_shows_a_strangers_account() {
    const KEY: usize = 7;
    let (read, write) = (Permit::Read(Some(ledger::ID)), Permit::Write(Some(ledger::ID)));
    let (grant, revoke) = (|it| SystemOp::Grant(public(KEY), vec![it]), |it| SystemOp::Revoke(public(KEY), vec![it]));
    let cases = [
        (vec![grant(write)], false),
        (vec![grant(Permit::Write(None))], false),
        (vec![grant(write), grant(Permit::Read(Some(1))), revoke(write)], false),
        (vec![grant(read), revoke(read), grant(write)], false),
        (vec![grant(read)], true),
        (vec![grant(read), grant(write)], true),
        (vec![grant(write), grant(Permit::Read(None)), grant(write)], true),
        (vec![grant(write), grant(read), revoke(write)], true),
        (vec![grant(write), grant(Permit::Blocks)], true),
    ];
    let reads =
        |name: &str| [Op::Account { name: name.into() }, Op::History { name: name.into(), from: None, limit: 1 }];
    for (changes, sees) in cases {
        let mut chain = Chain::running(Applications::built_in());
        chain.ask(ADMIN, ledger::ID, &Op::Open(NewAccount::new("theirs", "EUR")));
        changes.iter().for_each(|change| assert_eq!(code_of(&chain.ask(ADMIN, SYSTEM, change)), "ok"));
        for read in reads("theirs") {
            assert_eq!(code_of(&chain.ask(KEY, ledger::ID, &read)) == "ok", sees, "{changes:?}");
            assert_eq!(code_of(&chain.ask(1, ledger::ID, &read)), "ok", "a founding client keeps every right");
        }
        if code_of(&chain.ask(KEY, ledger::ID, &Op::Open(NewAccount::new("own", "EUR")))) == "ok" {
            reads("own").iter().for_each(|read| assert_eq!(code_of(&chain.ask(KEY, ledger::ID, read)), "ok"));
            let payee: Payee = value_of(&chain.ask(KEY, ledger::ID, &Op::Payee { name: "theirs".into() }));
            assert_eq!((payee.asset.as_str(), payee.owner), ("EUR", public(ADMIN)));
        }
    }
}

#[test]
fn a_founding_client_reads_the_whole_ledger_until_that_right_is_revoked() {
    let mut chain = Chain::running(Applications::built_in());
    chain.ask(ADMIN, ledger::ID, &Op::Open(NewAccount::new("theirs", "EUR")));
    let changes = [
        (SystemOp::Revoke(public(1), vec![Permit::Blocks]), true),
        (SystemOp::Revoke(public(1), vec![Permit::Read(Some(ledger::ID))]), false),
        (SystemOp::Grant(public(1), vec![Permit::Write(Some(ledger::ID))]), false),
        (SystemOp::Grant(public(1), vec![Permit::Blocks]), true),
        (SystemOp::Revoke(public(1), vec![Permit::Blocks]), false),
    ];
    for (change, sees) in changes {
        chain.ask(ADMIN, SYSTEM, &change);
        assert_eq!(code_of(&chain.ask(1, ledger::ID, &Op::Account { name: "theirs".into() })) == "ok", sees);
    }
}

#[test]
fn a_transfer_that_cannot_be_paid_tells_nothing_of_the_payees_balance() {
    let mut chain = Chain::running(Applications::built_in());
    for (name, overdraft) in [("bank", true), ("rival", true), ("payee", false), ("empty", false)] {
        let mut account = NewAccount::new(name, "EUR");
        (account.overdraft, account.owner) = (overdraft, Some(public(usize::from(name == "payee"))));
        chain.ask(ADMIN, ledger::ID, &Op::Open(account));
    }
    chain.ask(ADMIN, ledger::ID, &Op::Transfer(Transfer::new("1").leg("bank", "payee", 5)));
    let probe = Transfer::new("2").leg("rival", "payee", i128::MAX).leg("empty", "rival", 1);
    let refusal = format!("{:?}", chain.ask(ADMIN, ledger::ID, &Op::Transfer(probe)));
    assert!(refusal.contains("what is issued") && !refusal.contains("payee"), "{refusal}");
}

#[test]
fn each_rejoin_gives_the_next_voter_the_first_view() {
    let mut stage = Stage::planned(Plan::calm(7));
    for (epoch, host) in (1..).zip([6, 5, 4]) {
        stage.write(1);
        stage.world.wipe(host, false);
        stage.world.start(host);
        stage.within(15 * T, |world| (0..7).all(|host| serves_as(world, host, Duty::Voter)));
        assert_eq!((stage.world.members.epoch(), stage.view(0)), (Epoch(epoch), Some(View(epoch))));
    }
}

#[test]
fn the_first_four_of_thirteen_cannot_keep_the_lead_by_rejoining() {
    let mut plan = Plan::calm(13);
    plan.roles[..4].fill(Role::Byzantine(Kind::Usurp));
    plan.rules.rejoin_period = 10 * T;
    let mut stage = Stage::planned(plan);
    stage.world.users[1].quota = usize::MAX;
    while stage.world.members.epoch() < Epoch(13) {
        stage.run(T);
        assert!(stage.world.now < 120 * T, "the liars have ended only {} epochs", stage.world.members.epoch());
    }
    let mut view_changes = std::collections::BTreeMap::new();
    let mut epoch = 0;
    for event in &stage.world.hosts[12].events {
        match *event {
            Event::EpochEntered { epoch: next, .. } => epoch = next.0,
            Event::ViewChangeStarted { .. } => *view_changes.entry(epoch).or_insert(0) += 1,
            _ => {}
        }
    }
    assert!((4..13).all(|epoch| !view_changes.contains_key(&epoch)), "view changes by epoch: {view_changes:?}");
}

#[test]
fn a_proposal_that_an_outage_has_outdated_is_replaced_with_no_request_waiting() {
    for returning in [&[2, 3][..], &[3]] {
        let mut stage = Stage::new(4);
        stage.write(1);
        [2, 3].into_iter().for_each(|host| stage.world.crash(host));
        // No client is left to ask again.
        let batch = stage.fresh_batch(0);
        stage.corrupt(0);
        stage.propose(0, &[1], (View::FIRST, Height(2)), &batch);
        stage.run(40 * T);
        returning.iter().for_each(|&host| stage.world.start(host));
        stage.run(T / 2);
        stage.propose(0, &[2, 3], (View::FIRST, Height(2)), &batch);
        let healthy = |status: ReplicaStatus| status.leadership.view > View::FIRST && status.hindrance.is_none();
        stage.within(6 * T, |world| world.hosts.iter().filter_map(|host| host.status()).all(healthy));
    }
}
