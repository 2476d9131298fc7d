//! A party's keys and threshold, and its records in the log.

use quorate_app::ledger::{NewAccount, Op};
use quorate_app::{SYSTEM, kv, ledger, log};
use quorate_types::codec;
use quorate_types::limits::APPROVAL_LIFETIME;
use quorate_types::message::{Allowance, Change, Consent, Content, KeyChange, Party, Permit, Records, SystemOp};
use quorate_types::testing::key;

use super::ledger::{ALICE, BOB, Bank, pay};
use crate::execution::testing::{ADMIN, code_of, public, value_of};

const NEW: usize = 10;
const THIEF: usize = 11;

impl Bank {
    fn adding(&self, party: usize, new: usize) -> KeyChange {
        KeyChange::default()
            .with_key(Consent::sign(self.0.members.cluster(), &public(party), &key("client", new)).unwrap())
    }

    fn change(&mut self, client: usize, change: KeyChange) -> String {
        code_of(&self.0.ask(client, SYSTEM, &SystemOp::ChangeKeys(change))).into()
    }

    fn replace(&mut self, old: usize, new: usize, alone: bool) -> String {
        code_of(&self.0.enact(Change::ReplaceKey { old: public(old), new: public(new), alone })).into()
    }
}

#[test]
fn a_new_key_has_the_partys_accounts_ids_rights_and_allowance_and_the_old_one_nothing() {
    let (mut bank, rent) = (Bank::new(), Op::Transfer(pay("rent", "alice", "bob", 60)));
    bank.0.ask(ADMIN, SYSTEM, &SystemOp::Revoke(public(ALICE), vec![Permit::Write(Some(kv::ID))]));
    bank.0.ask(ADMIN, SYSTEM, &SystemOp::SetAllowance(public(ALICE), Some(5)));
    let first = bank.ask(ALICE, rent.clone());
    assert_eq!(bank.replace(ALICE, NEW, false), "ok");
    assert_eq!(bank.ask(NEW, rent.clone()), first);
    assert_eq!([bank.code(ALICE, rent), bank.send(NEW, pay("2", "alice", "bob", 1))], ["permission_denied", "ok"]);
    assert_eq!(code_of(&bank.0.ask(NEW, kv::ID, &kv::Op::Delete { key: vec![] })), "permission_denied");
    let allowance: Allowance = value_of(&bank.0.ask(NEW, SYSTEM, &SystemOp::Allowance(public(NEW))));
    assert!(allowance.mib_per_hour == Some(5) && allowance.used_bytes > 2000, "{allowance:?}");
    bank.ask(BOB, Op::Open(NewAccount::new("gift", "EUR").with_owner(Some(public(NEW)))));
    assert_eq!(bank.send(NEW, pay("3", "alice", "gift", 9).leg("gift", "bob", 9)), "ok");
    let revoke_old = SystemOp::Revoke(public(ALICE), vec![Permit::Read(None)]);
    assert_eq!(code_of(&bank.0.ask(ADMIN, SYSTEM, &revoke_old)), "retired_key");

    let (tip, access) = (bank.0.executor.tip().clone(), |bank: &Bank| bank.0.executor.access().clone());
    bank.0.executor.jump_to(tip, &bank.0.state).unwrap();
    assert_eq!([ALICE, NEW].map(|it| access(&bank).knows(&public(it))), [false, true]);
    assert_eq!(access(&bank).share_of(&public(NEW)), public(ALICE));
}

#[test]
fn a_key_joins_only_if_it_is_new_and_has_consented_to_that_party() {
    let mut bank = Bank::new();
    let tries = [
        (bank.adding(BOB, NEW), "no_consent"),
        (bank.adding(ALICE, BOB), "key_in_use"),
        (bank.adding(ALICE, ADMIN), "key_in_use"),
    ];
    let alone = [
        KeyChange::default().without_key(public(ALICE)),
        KeyChange::default().with_threshold(2),
        KeyChange::default().without_key(public(BOB)),
    ];
    for (change, code) in tries.into_iter().chain(alone.map(|change| (change, "invalid"))) {
        assert_eq!(bank.change(ALICE, change), code);
    }
    assert_eq!([bank.replace(ALICE, BOB, false), bank.replace(THIEF, NEW, false)], ["key_in_use", "invalid"]);
    assert_eq!(bank.replace(ADMIN, NEW, false), "invalid");
    let swap = bank.adding(ALICE, NEW).without_key(public(ALICE));
    assert_eq!([ALICE, NEW].map(|client| bank.change(client, swap.clone())), ["ok", "ok"]);
    assert_eq!(
        [bank.change(NEW, bank.adding(ALICE, ALICE)), bank.change(BOB, bank.adding(BOB, NEW))],
        ["key_in_use"; 2]
    );
}

#[test]
fn the_admins_take_a_party_back_from_a_thief_who_then_does_nothing_even_in_that_block() {
    let mut bank = Bank::new();
    assert_eq!(bank.change(ALICE, bank.adding(ALICE, THIEF).without_key(public(ALICE))), "ok");
    assert_eq!(bank.replace(ALICE, NEW, false), "retired_key");
    let enact = bank.0.enactment(Change::ReplaceKey { old: public(ALICE), new: public(NEW), alone: true });
    let theft = [
        (ledger::ID, codec::encode(&Op::Transfer(pay("1", "alice", "bob", 100)))),
        (SYSTEM, codec::encode(&SystemOp::ChangeKeys(bank.adding(ALICE, 12)))),
    ];
    let requests = [bank.0.request(9, &[(SYSTEM, codec::encode(&enact))]), bank.0.request_by(THIEF, 9, &theft)];
    let outcomes = bank.0.batch(0, &requests);
    assert_eq!(value_of::<Party>(&outcomes[0].results()[0]).keys, [public(NEW)].into());
    assert!(outcomes[1].results().iter().all(|result| code_of(result) == "permission_denied"));
    assert_eq!(bank.account("alice"), (100, 0));
}

#[test]
fn with_a_threshold_a_write_runs_once_enough_keys_have_sent_the_same_within_a_day() {
    let (mut bank, waits) = (Bank::new(), "awaiting_approval");
    assert_eq!(bank.change(ALICE, bank.adding(ALICE, NEW).with_threshold(2)), "ok");
    let tries = [(ALICE, 5), (ALICE, 5), (NEW, 6), (NEW, 5), (ALICE, 5), (ALICE, 6)];
    let codes = tries.map(|(client, amount)| bank.send(client, pay("1", "alice", "bob", amount)));
    assert_eq!(codes, [waits, waits, waits, "ok", "ok", "id_reused"]);
    assert_eq!((bank.code(NEW, Op::Account { name: "alice".into() }), bank.account("alice")), ("ok".into(), (95, 0)));
    assert_eq!(bank.change(NEW, KeyChange::default().with_threshold(1)), waits);
    assert_eq!(
        [NEW, ALICE, ALICE].map(|client| code_of(&bank.0.ask(client, log::ID, &1u8)).to_owned()),
        [waits, "ok", waits]
    );

    assert_eq!(bank.send(NEW, pay("2", "alice", "bob", 1)), waits);
    bank.0.wait(APPROVAL_LIFETIME);
    assert!(!bank.0.state.0.keys().any(|key| key.starts_with(&[0, 0, 15])), "an approval is kept past its time");
    assert_eq!(bank.send(ALICE, pay("2", "alice", "bob", 1)), waits);
}

#[test]
fn each_partys_records_are_numbered_with_no_gap_across_its_keys() {
    let (mut bank, mut expected, mut next) = (Bank::new(), Vec::new(), 1);
    bank.change(ALICE, bank.adding(ALICE, NEW));
    for block in 0..12 {
        let sizes = 1..[2, 40, 3][block % 3];
        let append = |size: usize| bank.0.request_by([ALICE, NEW, BOB][size % 3], 9, &vec![(log::ID, vec![1]); size]);
        let requests = Vec::from_iter(sizes.map(append));
        bank.0.batch(0, &requests);
        for request in requests.iter().filter(|request| *request.client() != public(BOB)) {
            let count = request.operations().count() as u64;
            expected.push(Records::new(next, count, request.id(), bank.0.executor.tip().header.height.0));
            next += count;
        }
    }
    for (place, records) in expected.iter().enumerate() {
        let first = SystemOp::FirstRecord(records.request, quorate_types::Height(records.height));
        assert_eq!(
            [NEW, BOB].map(|client| value_of::<Option<u64>>(&bank.0.ask(client, SYSTEM, &first))),
            [Some(records.first), None]
        );
        let from_its_last = SystemOp::Records(records.first + records.count - 1);
        assert_eq!(value_of::<Vec<Records>>(&bank.0.ask(ALICE, SYSTEM, &from_its_last)), expected[place..]);
    }
}

#[test]
fn a_late_approval_and_an_idempotency_key_neither_run_it_twice_nor_hide_that_it_ran() {
    let mut bank = Bank::new();
    let changes = [bank.adding(ALICE, NEW), bank.adding(ALICE, 12).with_threshold(2)];
    assert_eq!(changes.map(|change| bank.change(ALICE, change)), ["ok"; 2]);
    let add = kv::Op::Add { key: vec![], amount: 1 };
    let codes = [ALICE, NEW, 12, ALICE].map(|client| code_of(&bank.0.ask(client, kv::ID, &add)).to_owned());
    assert_eq!(codes, ["awaiting_approval", "ok", "already_approved", "awaiting_approval"]);

    let payment = pay("1", "alice", "bob", 5);
    let content =
        bank.0.request_by(ALICE, 9, &[(ledger::ID, codec::encode(&Op::Transfer(payment.clone())))]).content().clone();
    let attempt = |bank: &mut Bank, later: u64| {
        let request =
            Content { idempotent: true, expiry: content.expiry + later, ..content.clone() }.sign(&key("client", ALICE));
        code_of(&bank.0.block(0, &request).results()[0]).to_owned()
    };
    assert_eq!(
        [attempt(&mut bank, 0), bank.send(NEW, payment), attempt(&mut bank, 1)],
        ["awaiting_approval", "ok", "ok"]
    );
}

#[test]
fn a_thief_neither_escapes_a_revocation_nor_spoils_the_new_key() {
    let mut bank = Bank::new();
    bank.change(ALICE, bank.adding(ALICE, THIEF).without_key(public(ALICE)));
    assert_eq!(bank.code(THIEF, Op::Open(NewAccount::new("bait", "EUR").with_owner(Some(public(NEW))))), "ok");
    bank.0.ask(ADMIN, SYSTEM, &SystemOp::Revoke(public(ALICE), vec![Permit::Read(None), Permit::Blocks]));
    assert_eq!(bank.send(THIEF, pay("1", "alice", "bob", 1)), "permission_denied");
    assert_eq!(bank.replace(ALICE, NEW, true), "ok");
    bank.0.ask(ADMIN, SYSTEM, &SystemOp::Grant(public(NEW), vec![Permit::Write(None)]));
    assert_eq!(bank.send(NEW, pay("1", "alice", "bait", 1).leg("bait", "bob", 1)), "ok");
}
