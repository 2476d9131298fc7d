//! Accounts, transfers, holds and history.

use std::collections::BTreeMap;

use quorate_app::Applications;
use quorate_app::ledger::{self, MAX_HOLD, MAX_LEGS, MAX_MEMO_BYTES, MAX_NAME_BYTES, MAX_OPEN_HOLDS, Op};
use quorate_app::ledger::{
    Account, AccountState, Details, NewAccount, Ref, Registration, Standing, Statement, Status, Step, Transfer,
};
use quorate_types::message::OpResult;
use quorate_types::{Millis, codec};

use crate::execution::testing::{ADMIN, Chain, code_of, public, value_of};

pub const ALICE: usize = 1;
pub const BOB: usize = 2;

pub struct Bank(pub Chain);

pub fn pay(id: &str, from: &str, to: &str, amount: i128) -> Transfer {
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
    pub fn new() -> Self {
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

    pub fn ask(&mut self, client: usize, op: Op) -> OpResult {
        self.0.ask(client, ledger::ID, &op)
    }

    pub fn code(&mut self, client: usize, op: Op) -> String {
        code_of(&self.ask(client, op)).into()
    }

    pub fn send(&mut self, client: usize, transfer: Transfer) -> String {
        self.code(client, Op::Transfer(transfer))
    }

    /// Its balance, and how much of that is held.
    pub fn account(&mut self, name: &str) -> (i128, i128) {
        let account: Account = value_of(&self.ask(BOB, Op::Account { name: name.into() }));
        (account.balance, account.held)
    }

    fn history(&mut self, name: &str, from: Option<ledger::Cursor>, limit: u32) -> Statement {
        value_of(&self.ask(BOB, Op::History { name: name.into(), from, limit }))
    }

    /// Everything but the memory of refusals.
    fn books(&self) -> BTreeMap<Vec<u8>, Vec<u8>> {
        let kept = |key: &[u8]| key.starts_with(&quorate_app::state_key(ledger::ID, b""));
        self.0
            .state
            .0
            .clone()
            .into_iter()
            .filter(|(key, value)| kept(key) && !(key[2] == b't' && value[0] == 3))
            .collect()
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
        (ADMIN, pay("1", "mint", "alice", i128::MAX - 99), "overflow"),
        (ADMIN, pay("1", "mint", "bob", i128::MAX), "overflow"),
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
        (BOB, Op::Open(NewAccount::new("small", "eur")), "similar_asset"),
        (BOB, Op::Open(NewAccount::new("spaced", "EUR\u{a0}")), "similar_asset"),
        (BOB, Op::Open(NewAccount::new("spaced", " USD")), "invalid"),
        (
            BOB,
            Op::Open(NewAccount::new("wordy", "EUR").with_metadata([("a".into(), "x".repeat(1024))].into())),
            "invalid",
        ),
        (ALICE, Op::SetState { name: "alice".into(), state: AccountState::Closed }, "account_not_empty"),
        (ALICE, Op::SetState { name: "bob".into(), state: AccountState::Closed }, "not_owner"),
        (ALICE, Op::SetState { name: "bob".into(), state: AccountState::Frozen }, "permission_denied"),
        (ALICE, Op::Reserve { prefix: "b".into(), party: Some(public(ALICE)) }, "permission_denied"),
        (
            ALICE,
            Op::Register { name: "EUR".into(), registration: Registration::new(2, public(ALICE), None) },
            "permission_denied",
        ),
        (
            ADMIN,
            Op::Register { name: "EUR".into(), registration: Registration::new(2, public(ADMIN), Some(99)) },
            "over_cap",
        ),
        (ALICE, Op::Post { id: "issue".into() }, "unknown_transfer"),
        (ADMIN, Op::Void { id: "issue".into() }, "not_a_hold"),
        (BOB, Op::History { name: "bob".into(), from: None, limit: 0 }, "invalid"),
    ];
    let with_own_id = |((client, mut transfer, code), number): ((_, Transfer, _), u32)| {
        transfer.id = transfer.id.replace('1', &number.to_string());
        (client, Op::Transfer(transfer), code)
    };
    for (client, op, code) in transfers.into_iter().zip(0..).map(with_own_id).chain(others) {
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
fn a_refused_transfer_stays_refused_when_the_money_arrives_and_so_does_its_id() {
    let (mut bank, early) = (Bank::new(), pay("1", "bob", "alice", 10));
    assert_eq!(bank.send(BOB, early.clone()), "overdraft");
    bank.send(ALICE, pay("1", "alice", "bob", 50));
    assert_eq!(bank.send(BOB, early.clone()), "overdraft");
    assert_eq!(bank.send(BOB, pay("1", "bob", "alice", 9)), "id_reused");
    assert_eq!(bank.send(BOB, early), "overdraft");
    assert_eq!(bank.account("bob"), (50, 0));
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
    let resend = |id| Op::Transfer(held(pay(id, "alice", "bob", 20).leg("alice", "mint", 10), 500));
    let answers = ["paid", "dropped", "lapsed"].map(|id| value_of::<Standing>(&bank.ask(ALICE, resend(id))).status);
    assert_eq!(answers, [Status::Posted, Status::Voided, Status::Expired]);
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

#[test]
fn a_refusal_names_its_leg() {
    let refused = Bank::new().ask(ALICE, Op::Transfer(pay("1", "alice", "bob", 60).leg("alice", "mint", 41)));
    let OpResult::Rejected(why) = refused else { panic!("{refused:?}") };
    assert!(why.reason().starts_with("leg 2: account \"alice\" has 40 available"), "{why}");
}

#[test]
fn amounts_have_128_bits_and_only_a_wide_value_takes_the_long_form() {
    let (mut bank, most) = (Bank::new(), i128::MAX - 100);
    assert_eq!(bank.send(ADMIN, pay("1", "mint", "bob", most)), "ok");
    assert_eq!([bank.account("bob"), bank.account("mint")], [(most, 0), (-i128::MAX, 0)]);
    assert_eq!(bank.history("mint", None, 1).entries[0].balance, -i128::MAX);
    assert_eq!(bank.send(ADMIN, pay("2", "mint", "alice", 1)), "overflow");
    let long = codec::encode(&pay("1", "a", "b", 1).with_offer(Some(1)));
    let needlessly_long = [&long[..long.len() - 14], &[0; 6]].concat();
    let error = codec::decode::<Transfer>(&needlessly_long).unwrap_err().to_string();
    assert!(codec::decode::<Transfer>(&long).is_ok() && error.contains("shortest form"), "{error}");
}

#[test]
fn a_payee_sees_only_the_legs_that_pay_it() {
    let mut bank = Bank::new();
    bank.send(ALICE, pay("1", "alice", "mint", 7).leg("alice", "bob", 5));
    let shown =
        [ALICE, BOB].map(|client| value_of::<Details>(&bank.ask(client, Op::Show(Ref::of(&public(ALICE), "1")))));
    assert_eq!(shown.map(|it| Vec::from_iter(it.transfer.legs.iter().map(|leg| leg.amount))), [vec![7, 5], vec![5]]);
}

#[test]
fn a_prefix_is_kept_for_its_party_and_the_longest_decides() {
    let mut bank = Bank::new();
    let reserve = |prefix: &str, party: Option<usize>| Op::Reserve { prefix: prefix.into(), party: party.map(public) };
    assert_eq!(value_of::<Vec<String>>(&bank.ask(ADMIN, reserve("b", Some(ALICE)))), ["bob"]);
    bank.ask(ADMIN, reserve("bob/", Some(BOB)));
    let open = |name| Op::Open(NewAccount::new(name, "EUR"));
    let tries = [(BOB, "bank"), (BOB, " Bank"), (ADMIN, "bank"), (ALICE, "bob/1"), (ALICE, "bank"), (BOB, "bob/1")];
    let codes = tries.map(|(client, name)| bank.code(client, open(name)));
    assert_eq!(codes, ["name_reserved", "name_reserved", "name_reserved", "name_reserved", "ok", "ok"]);
    bank.ask(ADMIN, reserve("b", None));
    assert_eq!(bank.code(BOB, open("best")), "ok");
}

#[test]
fn a_registered_asset_has_one_issuer_who_cannot_lift_the_admins_freeze() {
    let mut bank = Bank::new();
    let register = |name: &str, scale| Op::Register {
        name: name.into(),
        registration: Registration::new(scale, public(BOB), Some(150)),
    };
    let state = |state| Op::SetState { name: "alice".into(), state };
    let steps = [
        (ADMIN, register("EUR", 2), "ok"),
        (ADMIN, register("EUR", 3), "invalid"),
        (ADMIN, register("Eur", 2), "similar_asset"),
        (ADMIN, Op::Transfer(pay("1", "mint", "alice", 1)), "not_issuer"),
        (ADMIN, with_overdraft("press", "EUR"), "not_issuer"),
        (BOB, with_overdraft("press", "EUR"), "ok"),
        (BOB, Op::Transfer(held(pay("1", "press", "alice", 50), 9)), "ok"),
        (BOB, Op::Transfer(pay("2", "press", "alice", 1)), "over_cap"),
        (BOB, state(AccountState::Frozen), "ok"),
        (BOB, Op::Settle { transfer: Ref::of(&public(BOB), "1"), step: Step::Post(None) }, "account_frozen"),
        (ADMIN, state(AccountState::Frozen), "ok"),
        (BOB, state(AccountState::Open), "permission_denied"),
        (ADMIN, state(AccountState::Open), "ok"),
        (BOB, Op::Post { id: "1".into() }, "ok"),
        (ALICE, Op::Transfer(pay("1", "alice", "press", 150)), "ok"),
        (ALICE, state(AccountState::Closed), "ok"),
        (BOB, Op::Transfer(pay("3", "press", "alice", 1)), "account_closed"),
        (ADMIN, state(AccountState::Open), "account_closed"),
    ];
    steps.into_iter().for_each(|(client, op, code)| assert_eq!(bank.code(client, op.clone()), code, "{op:?}"));
}

#[test]
fn a_payer_cannot_take_a_hold_from_its_settler_by_closing_a_payee() {
    let mut bank = Bank::new();
    bank.ask(ALICE, Op::Open(NewAccount::new("spare", "EUR")));
    bank.send(ALICE, held(pay("1", "alice", "bob", 90).leg("alice", "spare", 1), 9).with_settler(Some("bob".into())));
    let close = || Op::SetState { name: "spare".into(), state: AccountState::Closed };
    assert_eq!(bank.code(ALICE, close()), "account_not_empty");
    bank.0.wait(9);
    assert_eq!(bank.code(ALICE, close()), "ok");
}
