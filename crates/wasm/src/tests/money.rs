//! A module's own accounts, and an asset's rule.

use quorate_app::ledger::{self, Account, Amount, NewAccount, Op, Ref, Registration, Reversal, Step, Transfer};
use quorate_replica::execution::testing::{code_of, public, value_of};
use quorate_types::codec;

use super::*;

/// It lets no more than 10 move in all, counts its runs, and refuses to reserve 7.
const LIMIT: &str = "
    (func (export \"approve\")
      (drop (call $input #0 #999)) (drop (call $get 'sum' #1000 #8))
      (if (i32.eq (i32.load8_u #0) #1)
        (then (if (i64.eq (i64.load #1) (i64.const 7)) (then (call $refuse 'seven' ''))) return))
      (i64.store #1000 (i64.add (i64.load #1000) (i64.load #1))) (call $put 'sum' #1000 #8)
      (if (i64.gt_u (i64.load #1000) (i64.const 10)) (then (call $refuse 'over_limit' 'too much'))))";

impl Lab {
    /// Clients 1 and 2 have the accounts `one` and `two`, with 100 in each.
    fn banking(file: &[u8]) -> Self {
        let mut lab = Self::new();
        lab.ledger(ADMIN, Op::Open(NewAccount::new("mint", "EUR").with_overdraft(true)));
        for (client, account) in [(1, "one"), (2, "two")] {
            lab.ledger(client, Op::Open(NewAccount::new(account, "EUR")));
            lab.ledger(ADMIN, Op::Transfer(Transfer::new(account).leg("mint", account, 100)));
        }
        lab.with(file)
    }

    fn ledger(&mut self, client: usize, operation: Op) -> String {
        code_of(&self.chain.ask(client, ledger::ID, &operation)).into()
    }

    fn balances<const N: usize>(&mut self, names: [&str; N]) -> [Amount; N] {
        names.map(|name| {
            value_of::<Account>(&self.chain.ask(ADMIN, ledger::ID, &Op::Account { name: name.into() })).balance
        })
    }

    fn set_rule(&mut self, client: usize, rule: Option<&str>) -> String {
        self.ledger(client, Op::SetRule { asset: "EUR".into(), rule: rule.map(name) })
    }
}

/// It collects the hold that the operation names, and then does this.
fn till(then: &str) -> String {
    format!(
        "(func $check (param i32) (if (i32.lt_s (local.get 0) #0) (then (call $refuse 'ledger' #0 (call $refusal #0 #999)))))
         (func (export \"on_deploy\") (call $check (call $open_account 'till' 'EUR')) (call $check (call $open_account 'till' 'EUR')))
         (func (export \"call\") (local i32)
           (call $check (local.tee 0 (call $collect #0 (call $input #0 #99) #0 #999))) (call $show (local.get 0)) {then} )"
    )
}

fn hold(id: &str, amount: Amount) -> Transfer {
    Transfer::new(id).leg("one", "till", amount).with_hold(Some(1000)).with_settler(Some("till".into()))
}

#[track_caller]
fn ledger_code(result: OpResult) -> String {
    let OpResult::Rejected(why) = result else { panic!("{result:?}") };
    why.reason().split(' ').next().unwrap().into()
}

#[test]
fn a_module_collects_only_its_callers_hold_and_only_once() {
    let mut lab = Lab::banking(&module(&till("")));
    let elsewhere =
        Transfer::new("elsewhere").leg("one", "two", 1).with_hold(Some(1000)).with_settler(Some("till".into()));
    for transfer in [hold("h", 30), hold("own", 1).with_settler(None), hold("legs", 1).leg("one", "till", 1), elsewhere]
    {
        assert_eq!(lab.ledger(1, Op::Transfer(transfer)), "ok");
    }
    assert_eq!(ledger_code(lab.call_as(2, "m", "h")), "unknown_transfer");
    assert_eq!(
        ["own", "legs", "elsewhere"].map(|id| ledger_code(lab.call(id))),
        ["unknown_transfer", "invalid", "invalid"]
    );
    let leg = codec::encode(&(2u8, 30i128, public(1), name("m").party(), "EUR", "one", "till"));
    assert_eq!(bytes_of(lab.call("h")), leg);
    assert_eq!((ledger_code(lab.call("h")), lab.balances(["one", "till"])), ("hold_closed".into(), [70, 30]));
}

#[test]
fn a_module_spends_only_its_own_and_all_or_nothing() {
    for (then, code, balances) in [
        ("(call $check (call $pay 'till' 'two' #1 'memo'))", "ok", [70, 0, 130]),
        ("(drop (call $pay 'till' 'two' #1 '')) unreachable", "trapped", [100, 0, 100]),
        ("(drop (call $pay 'till' 'two' #1 '')) (call $check (call $pay 'till' 'two' #1 ''))", "ledger", [100, 0, 100]),
        ("(drop (call $pay 'till' 'nowhere' #1 '')) (call $check (call $pay 'till' 'two' #1 ''))", "ok", [70, 0, 130]),
        ("(call $check (call $pay 'one' 'two' #1 ''))", "ledger", [100, 0, 100]),
        ("(call $check (call $balance 'two' #0))", "ledger", [100, 0, 100]),
    ] {
        let mut lab = Lab::banking(&module(&till(then)));
        lab.ledger(1, Op::Transfer(hold("h", 30)));
        assert_eq!((code_of(&lab.call("h")), lab.balances(["one", "till", "two"])), (code, balances), "{then}");
    }
}

#[test]
fn no_kind_of_transfer_gets_past_a_rule() {
    let mut lab = Lab::banking(&module(&format!("{LIMIT} (func (export \"call\"))")));
    let pay = |id: &str, amount| Transfer::new(id).leg("one", "two", amount);
    let settle = |id, step| Op::Settle { transfer: Ref::of(&public(1), id), step };
    lab.ledger(1, Op::Transfer(pay("old", 50)));
    lab.ledger(1, Op::Transfer(pay("early", 11).with_hold(Some(1000))));
    assert_eq!(lab.set_rule(ADMIN, Some("m")), "ok");
    let back = Transfer::new("back").reversing(Reversal::new(Ref::of(&public(1), "old"), None, None));
    for (place, (client, operation, code)) in [
        (1, Op::Transfer(pay("big", 11)), "rule_refused"),
        (1, Op::Transfer(pay("legs", 6).leg("one", "two", 5)), "rule_refused"),
        (1, Op::Transfer(pay("seven", 7).with_hold(Some(1000))), "rule_refused"),
        (1, settle("early", Step::Post(None)), "rule_refused"),
        (1, Op::Transfer(Transfer::new("offer").leg("two", "one", 11).with_offer(Some(1000))), "ok"),
        (2, settle("offer", Step::Accept), "rule_refused"),
        (2, Op::Transfer(back), "rule_refused"),
        (1, Op::Transfer(pay("poor", 3).leg("one", "two", 999)), "overdraft"),
        // None of those has counted.
        (1, settle("early", Step::Post(Some(4))), "ok"),
        (1, Op::Transfer(pay("fits", 6)), "ok"),
        (1, Op::Transfer(pay("fits", 6)), "ok"),
        (1, Op::Transfer(pay("one more", 1)), "rule_refused"),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(lab.ledger(client, operation), code, "{place}");
    }
    assert_eq!(lab.balances(["one", "two"]), [40, 160]);
}

#[test]
fn a_rule_that_cannot_approve_stops_payments_and_never_the_freeing_of_money() {
    let approving = |body| module(&format!("(func (export \"call\")) (func (export \"approve\") {body} )"));
    for successor in
        [None, Some(tally(1)), Some(approving("(loop (br 0))")), Some(approving("(drop (call $owner 'one' #0))"))]
    {
        let mut lab = Lab::banking(&approving(""));
        lab.set_rule(ADMIN, Some("m"));
        assert_eq!(lab.ledger(1, Op::Transfer(Transfer::new("h").leg("one", "two", 5).with_hold(Some(99_000)))), "ok");
        match successor {
            Some(file) => lab.deploy("m", &file),
            None => lab.chain.enact(Change::Disable(name("m"))),
        };
        let steps = [Op::Post { id: "h".into() }, Op::Void { id: "h".into() }];
        assert_eq!(steps.map(|step| lab.ledger(1, step)), ["rule_refused", "ok"]);
        lab.set_rule(ADMIN, None);
        assert_eq!(lab.ledger(1, Op::Transfer(Transfer::new("t").leg("one", "two", 5))), "ok");
    }
}

#[test]
fn a_rule_binds_its_own_modules_payments_too() {
    let mut lab = Lab::banking(&module(&(till("(call $check (call $pay 'till' 'two' #1 ''))") + LIMIT)));
    lab.set_rule(ADMIN, Some("m"));
    [hold("six", 6), hold("five", 5)].into_iter().for_each(|hold| drop(lab.ledger(1, Op::Transfer(hold))));
    assert_eq!(ledger_code(lab.call("six")), "rule_refused");
    assert_eq!((code_of(&lab.call("five")), lab.balances(["one", "till", "two"])), ("ok", [95, 0, 105]));
}

#[test]
fn only_the_admins_or_the_issuer_name_a_rule_and_it_must_be_one() {
    let mut lab = Lab::banking(&module(&format!("{LIMIT} (func (export \"call\"))")));
    lab.deploy("plain", &tally(1));
    assert_eq!(lab.set_rule(1, Some("m")), "permission_denied");
    lab.ledger(ADMIN, Op::Register { name: "EUR".into(), registration: Registration::new(2, public(1), None) });
    let codes =
        [(1, Some("absent")), (1, Some("plain")), (1, Some("m")), (2, None)].map(|(by, rule)| lab.set_rule(by, rule));
    assert_eq!(codes, ["unknown_module", "invalid", "ok", "permission_denied"]);
    let asset: ledger::Asset = value_of(&lab.chain.ask(2, ledger::ID, &Op::Asset { name: "EUR".into() }));
    assert_eq!(asset.rule, Some(name("m")));
}
