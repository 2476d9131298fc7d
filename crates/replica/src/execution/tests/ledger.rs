//! Accounts, transfers, holds and history.

use std::collections::BTreeMap;

use proptest::prelude::*;
use quorate_app::Applications;
use quorate_app::ledger::{self, MAX_HOLD, MAX_LEGS, MAX_MEMO_BYTES, MAX_NAME_BYTES, MAX_OPEN_HOLDS, Op};
use quorate_app::ledger::{Account, NewAccount, Standing, Statement, Status, Transfer};
use quorate_types::message::OpResult;
use quorate_types::{Millis, codec};

use super::seeded;
use crate::execution::testing::{ADMIN, Chain, code_of, public, value_of};

const ALICE: usize = 1;
const BOB: usize = 2;

struct Bank(Chain);

fn pay(id: &str, from: &str, to: &str, amount: i64) -> Transfer {
    Transfer::new(id).leg(from, to, amount)
}

fn held(mut transfer: Transfer, length: Millis) -> Transfer {
    transfer.hold = Some(length);
    transfer
}

fn with_overdraft(name: &str, asset: &str) -> Op {
    let mut account = NewAccount::new(name, asset);
    account.overdraft = true;
    Op::Open(account)
}

impl Bank {
    /// Alice has 100 euros from the mint.
    fn new() -> Self {
        let mut bank = Self(Chain::running(Applications::built_in()));
        let open = |name, asset| Op::Open(NewAccount::new(name, asset));
        let founding = [
            (ADMIN, with_overdraft("mint", "EUR")),
            (ALICE, open("alice", "EUR")),
            (ALICE, open("gold", "XAU")),
            (BOB, open("bob", "EUR")),
            (ADMIN, Op::Transfer(pay("issue", "mint", "alice", 100))),
        ];
        founding.into_iter().for_each(|(client, op)| assert_eq!(bank.code(client, op), "ok"));
        bank
    }

    fn ask(&mut self, client: usize, op: Op) -> OpResult {
        self.0.ask(client, ledger::ID, &op)
    }

    fn code(&mut self, client: usize, op: Op) -> String {
        code_of(&self.ask(client, op)).into()
    }

    fn send(&mut self, client: usize, transfer: Transfer) -> String {
        self.code(client, Op::Transfer(transfer))
    }

    /// Its balance, and how much of that is held.
    fn account(&mut self, name: &str) -> (i64, i64) {
        let account: Account = value_of(&self.ask(BOB, Op::Account { name: name.into() }));
        (account.balance, account.held)
    }

    fn history(&mut self, name: &str, from: Option<ledger::Cursor>, limit: u32) -> Statement {
        value_of(&self.ask(BOB, Op::History { name: name.into(), from, limit }))
    }

    /// Everything but the memory of refusals.
    fn books(&self) -> BTreeMap<Vec<u8>, Vec<u8>> {
        let kept = |key: &[u8]| key.starts_with(&quorate_app::state_key(ledger::ID, b"")) && key[2] != b'r';
        self.0.state.0.clone().into_iter().filter(|(key, value)| kept(key) && *value != [0]).collect()
    }
}

#[test]
fn each_mistake_gets_its_own_code_and_changes_nothing() {
    let mut bank = Bank::new();
    let (books, long) = (bank.books(), "x".repeat(MAX_NAME_BYTES + 1));
    let mut wordy = pay("1", "alice", "bob", 1);
    wordy.memo = "x".repeat(MAX_MEMO_BYTES + 1);
    let transfers = [
        (ALICE, pay("1", "alice", "bob", 101), "overdraft"),
        (ALICE, pay("1", "alice", "bob", 60).leg("alice", "bob", 60), "overdraft"),
        (ALICE, held(pay("1", "alice", "bob", 101), 5), "overdraft"),
        (ALICE, pay("1", "alice", "bob", 1).leg("alice", "nobody", 1), "unknown_account"),
        (ALICE, pay("1", "nobody", "bob", 1), "unknown_account"),
        (ALICE, pay("1", "alice", "gold", 1), "mixed_assets"),
        (ALICE, pay("1", "alice", "bob", 0), "zero_amount"),
        (BOB, pay("1", "bob", "alice", -1), "negative_amount"),
        (ALICE, pay("1", "alice", "alice", 1), "same_account"),
        (BOB, pay("1", "alice", "bob", 1), "not_owner"),
        (ADMIN, pay("1", "alice", "bob", 1), "not_owner"),
        (ADMIN, pay("1", "mint", "alice", i64::MAX - 99), "overflow"),
        (ADMIN, pay("1", "mint", "bob", i64::MAX), "overflow"),
        (ALICE, Transfer::new("1"), "invalid"),
        (ALICE, (0..=MAX_LEGS).fold(Transfer::new("1"), |transfer, _| transfer.leg("alice", "bob", 1)), "invalid"),
        (ALICE, pay("", "alice", "bob", 1), "invalid"),
        (ALICE, pay(&long, "alice", "bob", 1), "invalid"),
        (ALICE, wordy, "invalid"),
        (ALICE, held(pay("1", "alice", "bob", 1), 0), "invalid"),
        (ALICE, held(pay("1", "alice", "bob", 1), MAX_HOLD + 1), "invalid"),
    ];
    let others = [
        (ALICE, with_overdraft("press", "EUR"), "permission_denied"),
        (BOB, Op::Open(NewAccount::new("alice", "EUR")), "account_exists"),
        (BOB, Op::Open(NewAccount::new(&long, "EUR")), "invalid"),
        (ALICE, Op::Post { id: "issue".into() }, "unknown_transfer"),
        (ADMIN, Op::Void { id: "issue".into() }, "not_a_hold"),
        (BOB, Op::History { name: "bob".into(), from: None, limit: 0 }, "invalid"),
    ];
    for (client, op, code) in
        transfers.map(|(client, transfer, code)| (client, Op::Transfer(transfer), code)).into_iter().chain(others)
    {
        assert_eq!(bank.code(client, op.clone()), code, "{op:?}");
        assert_eq!(bank.books(), books, "{op:?}");
    }
}

#[test]
fn an_account_opened_for_another_key_is_that_keys_alone() {
    let (mut bank, mut account) = (Bank::new(), NewAccount::new("gift", "EUR"));
    account.owner = Some(public(BOB));
    bank.ask(ALICE, Op::Open(account));
    assert_eq!(bank.send(ALICE, pay("1", "alice", "gift", 5)), "ok");
    assert_eq!([ALICE, BOB].map(|client| bank.send(client, pay("2", "gift", "bob", 5))), ["not_owner", "ok"]);
}

#[test]
fn an_id_gives_its_first_result_for_ever_and_belongs_to_one_key() {
    let (mut bank, rent) = (Bank::new(), Op::Transfer(pay("rent", "alice", "bob", 60)));
    let first = bank.ask(ALICE, rent.clone());
    bank.0.wait(10 * MAX_HOLD);
    assert_eq!(bank.ask(ALICE, rent), first);
    assert_eq!(bank.send(ALICE, pay("rent", "alice", "bob", 1)), "id_reused");
    assert_eq!(bank.send(BOB, pay("rent", "bob", "alice", 1)), "ok");
    assert_eq!([bank.account("alice"), bank.account("bob")], [(41, 0), (59, 0)]);
}

#[test]
fn a_refused_transfer_stays_refused_when_the_money_arrives_and_leaves_its_id_free() {
    let (mut bank, early) = (Bank::new(), pay("1", "bob", "alice", 10));
    assert_eq!(bank.send(BOB, early.clone()), "overdraft");
    bank.send(ALICE, pay("1", "alice", "bob", 50));
    assert_eq!(bank.send(BOB, early.clone()), "overdraft");
    assert_eq!(bank.send(BOB, pay("1", "bob", "alice", 9)), "ok");
    assert_eq!(bank.send(BOB, early), "overdraft");
    assert_eq!(bank.account("bob"), (41, 0));
}

#[test]
fn a_hold_reserves_until_it_is_posted_voided_or_expires() {
    let mut bank = Bank::new();
    let (post, void) = (|id: &str| Op::Post { id: id.into() }, |id: &str| Op::Void { id: id.into() });
    for id in ["paid", "dropped", "lapsed"] {
        assert_eq!(bank.send(ALICE, held(pay(id, "alice", "bob", 20).leg("alice", "mint", 10), 500)), "ok");
    }
    assert_eq!([bank.account("alice"), bank.account("bob")], [(100, 90), (0, 0)]);
    assert_eq!(bank.send(ALICE, pay("more", "alice", "bob", 11)), "overdraft");
    bank.0.wait(499);
    assert_eq!(bank.code(BOB, post("paid")), "unknown_transfer");
    let [posted, voided] = [post("paid"), void("dropped")].map(|op| bank.ask(ALICE, op));
    assert_eq!([&posted, &voided].map(|result| value_of::<Standing>(result).status), [Status::Posted, Status::Voided]);
    assert_eq!([bank.account("alice"), bank.account("bob")], [(70, 30), (20, 0)]);
    bank.0.wait(1);
    assert_eq!([post("paid"), void("dropped")].map(|op| bank.ask(ALICE, op)), [posted, voided]);
    let late = [void("paid"), post("dropped"), post("lapsed"), void("lapsed")].map(|op| bank.code(ALICE, op));
    assert_eq!(late, ["hold_closed", "hold_closed", "hold_expired", "hold_expired"]);
    let (_, standing): (Transfer, Standing) = value_of(&bank.ask(ALICE, Op::Find { id: "lapsed".into() }));
    assert_eq!((standing.status, bank.account("alice")), (Status::Expired, (70, 0)));
    assert_eq!(bank.send(ALICE, pay("all", "alice", "bob", 70)), "ok");
}

#[test]
fn an_account_has_a_bounded_number_of_open_holds() {
    let mut bank = Bank::new();
    let hold = |id: u32| (ledger::ID, codec::encode(&Op::Transfer(held(pay(&id.to_string(), "mint", "bob", 1), 5))));
    let results = bank.0.run(0, &Vec::from_iter((0..=MAX_OPEN_HOLDS).map(hold)));
    assert_eq!([code_of(&results[999]), code_of(&results[1000])], ["ok", "too_many_holds"]);
    assert_eq!(code_of(&bank.0.run(5, &[hold(5000)])[0]), "ok");
    assert_eq!(bank.account("mint"), (-100, 1));
}

#[test]
fn history_comes_in_pages_that_new_transfers_do_not_shift() {
    let mut bank = Bank::new();
    for amount in 1..=5 {
        let mut transfer = pay(&amount.to_string(), "alice", "bob", amount).leg("alice", "mint", 1);
        transfer.memo = format!("<b>{amount}");
        bank.send(ALICE, transfer);
    }
    let first = bank.history("bob", None, 2);
    bank.send(ALICE, pay("later", "alice", "bob", 1));
    let rest = bank.history("bob", first.next, 3);
    let entries = first.entries.iter().chain(&rest.entries);
    let seen =
        Vec::from_iter(entries.map(|entry| (&entry.transfer.memo[3..], entry.transfer.legs.len(), entry.balance)));
    assert_eq!((seen, rest.next), (vec![("5", 1, 15), ("4", 1, 10), ("3", 1, 6), ("2", 1, 3), ("1", 1, 1)], None));
    assert_eq!(bank.code(BOB, Op::History { name: "gold".into(), from: first.next, limit: 1 }), "invalid");
}

const ACCOUNTS: [&str; 3] = ["mint", "alice", "bob"];

/// The sender, what it asks for, and the time that then passes.
fn any_step() -> impl Strategy<Value = (usize, Op, Millis)> {
    let legs = prop::collection::vec((1..3usize, prop_oneof![9 => 1..60i64, 1 => Just(i64::MAX - 150)]), 1..3);
    (0..3usize, 0..5u8, 0..6u8, legs, prop::option::of(1..9u64), 0..3u64).prop_map(
        |(client, kind, id, legs, hold, pause)| {
            let id = id.to_string();
            let leg = |transfer: Transfer, (step, amount)| {
                transfer.leg(ACCOUNTS[client], ACCOUNTS[(client + step) % 3usize], amount)
            };
            let mut transfer = legs.into_iter().fold(Transfer::new(&id), leg);
            transfer.hold = hold;
            (
                client,
                [Op::Post { id: id.clone() }, Op::Void { id }]
                    .get(usize::from(kind))
                    .cloned()
                    .unwrap_or(Op::Transfer(transfer)),
                pause,
            )
        },
    )
}

#[test]
fn money_sums_to_zero_and_every_balance_and_reserve_matches_the_transfers() {
    let property = |steps: Vec<(usize, Op, Millis)>| {
        let mut bank = Bank::new();
        for (client, op, pause) in steps {
            bank.ask(client, op);
            bank.0.wait(pause);
        }
        let mut sum = 0i128;
        for (owner, name) in ACCOUNTS.into_iter().enumerate() {
            let ((balance, reserved), history) = (bank.account(name), bank.history(name, None, 1000));
            let legs = history.entries.iter().flat_map(|entry| &entry.transfer.legs);
            let moved: i128 = legs.map(|leg| i128::from(if leg.to == name { leg.amount } else { -leg.amount })).sum();
            let found = (0..6)
                .map(|id| bank.ask(owner, Op::Find { id: id.to_string() }))
                .filter(|found| code_of(found) == "ok");
            let open = found
                .map(|found| value_of::<(Transfer, Standing)>(&found))
                .filter(|(_, standing)| standing.status == Status::Held);
            prop_assert_eq!(reserved, open.flat_map(|(transfer, _)| transfer.legs).map(|leg| leg.amount).sum::<i64>());
            prop_assert_eq!(moved, i128::from(balance));
            prop_assert!(name == "mint" || balance >= reserved);
            sum += moved;
        }
        prop_assert_eq!(sum, 0);
        Ok(())
    };
    seeded(150).run(&prop::collection::vec(any_step(), 0..40), property).unwrap();
}
