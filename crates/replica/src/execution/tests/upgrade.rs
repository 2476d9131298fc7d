//! A ledger that version 1 stored, and that is too large to bring over in one block.

use quorate_app::ledger::{self, AccountPage, Asset, Moment, NewAccount, Op, Period, StatementPage};
use quorate_types::{Epoch, Height, codec};

use super::ledger::{Bank, pay};
use crate::execution::testing::{ADMIN, Chain, code_of, value_of};
use crate::{Done, ReadJob};

const ACCOUNTS: i128 = 3000;

#[test]
fn the_ledger_serves_while_it_is_carried_over_and_then_has_all_of_its_past() {
    let mut bank = Bank(Chain::under_version_1());
    let run = |bank: &mut Bank, time, ops: Vec<Op>| {
        let results = bank.0.run(time, &Vec::from_iter(ops.iter().map(|op| (ledger::ID, codec::encode(op)))));
        assert!(results.iter().all(|result| code_of(result) == "ok"));
    };
    let open = |name: String| Op::Open(NewAccount::new(&name, "EUR").with_overdraft(name == "mint"));
    run(&mut bank, 0, (0..ACCOUNTS).map(|it| it.to_string()).chain(["mint".into()]).map(open).collect());
    for third in 0..3 {
        let issue = |number: i128| Op::Transfer(pay(&number.to_string(), "mint", &number.to_string(), 2));
        run(&mut bank, 10 * (third as u64 + 1), (1000 * third..1000 * (third + 1)).map(issue).collect());
    }
    for (id, length) in [("lapses", 50), ("stays", 900_000)] {
        assert_eq!(bank.send(ADMIN, pay(id, "998", "0", 1).leg("999", "0", 1).with_hold(Some(length))), "ok");
    }
    assert_eq!(bank.send(ADMIN, pay("refused", "0", "1", 9)), "overdraft");
    // Version 1 frees one of the lapsed hold's accounts, and has yet to free the other.
    bank.0.wait(50);
    assert_eq!(bank.send(ADMIN, pay("touch", "998", "997", 1)), "ok");
    bank.0.upgrade();

    let asset = || Op::Asset { name: "EUR".into() };
    assert_eq!(bank.code(ADMIN, asset()), "migrating");
    assert_eq!(bank.code(ADMIN, Op::Open(NewAccount::new("new", "USD"))), "migrating");
    assert_eq!(["998", "999"].map(|name| bank.account(name)), [(1, 1), (2, 1)]);
    assert_eq!(bank.send(ADMIN, pay("spends what lapsed", "999", "mint", 1)), "ok");
    assert_eq!([9, 1].map(|amount| bank.send(ADMIN, pay("refused", "0", "1", amount))), ["overdraft", "id_reused"]);
    assert_eq!(bank.send(ADMIN, pay("7", "mint", "7", 2)), "ok");
    let mut steps = 0;
    while bank.code(ADMIN, asset()) == "migrating" {
        assert!(bank.0.executor.access().next_block_due(&bank.0.executor.tip().header).is_some());
        bank.0.wait(100);
        steps += 1;
    }
    assert!(steps > 2, "it took {steps} steps");
    assert_eq!(value_of::<Asset>(&bank.ask(ADMIN, asset())).issued, Some(2 * ACCOUNTS - 1));
    assert_eq!(["lapses", "stays"].map(|id| bank.code(ADMIN, Op::Post { id: id.into() })), ["hold_expired", "ok"]);
    assert_eq!(["0", "7", "998", "999"].map(|name| bank.account(name)), [(4, 0), (2, 0), (0, 0), (0, 0)]);

    let period = Period { after: Moment::NOW.by_time(19), until: Moment::NOW.by_time(20) };
    let page: StatementPage =
        value_of(&bank.ask(ADMIN, Op::Statement { name: "mint".into(), period, from: None, limit: 1000 }));
    assert!(page.entries.iter().map(|entry| entry.balance).eq((1001..=2000).map(|count| -2 * count)));
    assert_eq!((page.opening, page.next), (-2000, None));
    let listed = Op::Accounts { prefix: "mi".into(), from: String::new(), at: Moment::NOW.by_time(10), limit: 9 };
    assert_eq!(value_of::<AccountPage>(&bank.ask(ADMIN, listed)).accounts[0].balance, -2000);
}

#[test]
fn a_read_is_answered_neither_from_too_early_a_state_nor_between_an_upgrade_and_its_migration() {
    let mut chain = Chain::under_version_1();
    let request = chain.request(1000, &[(ledger::ID, codec::encode(&Op::Asset { name: "EUR".into() }))]);
    let is_answered = |chain: &Chain, needs| {
        let job = ReadJob { connection: 0, request: request.clone(), epoch: Epoch::FIRST, needs, index: needs };
        matches!(job.run(Some(&chain.executor), &chain.state), Ok(Done::Read { outcome: Some(_), .. }))
    };
    assert!(is_answered(&chain, Height(0)) && !is_answered(&chain, Height(1)));
    chain.upgrade();
    assert!(!is_answered(&chain, Height(0)));
    chain.wait(1);
    assert!(is_answered(&chain, Height(1)));
}
