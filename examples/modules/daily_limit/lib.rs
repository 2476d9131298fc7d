//! A rule for an asset: no party may pay more than a limit in one day, by UTC.
//!
//! Deploy it with the limit as its argument, and have the asset's issuer or the admins name it with `set-rule`. Every
//! payment counts, even an issuer's, or one between a party's own accounts. Each asset is counted apart.
//!
//! A hold or an offer counts on the day that it is paid, and for the amount that is paid. So it is refused then if the
//! payer has used up that day's limit.
//!
//! | Operation          | Does                                      |
//! |--------------------|-------------------------------------------|
//! | `limit`            | gives the limit                           |
//! | `set-limit AMOUNT` | changes it, with the admins' authority    |
//! | `spent ASSET`      | gives what the caller has paid this day   |

#![no_std]

extern crate alloc;

use alloc::{format, string::ToString, vec::Vec};

use common::quorate::{self, Leg, Party, Step, refuse};
use common::record::Record;
use common::{record, require, words};

const LIMIT: &str = "limit";
const DAY: u64 = 86_400_000;

record! {
    /// What a party paid on the last day that it paid anything.
    struct Spending {
        day: u64,
        amount: i128,
    }
}

/// An upgrade with no argument keeps the limit.
#[unsafe(no_mangle)]
extern "C" fn on_deploy() {
    let argument = words::input();
    if argument.is_empty() {
        require(i128::load(LIMIT).is_some(), "invalid", "the argument is the limit");
    } else {
        words::amount(&argument).save(LIMIT);
    }
}

#[unsafe(no_mangle)]
extern "C" fn call() {
    let (operation, caller) = (words::input(), quorate::caller());
    // An asset's name may have spaces.
    match operation.split_once(' ') {
        None if operation == "limit" => quorate::output(limit().to_string()),
        Some(("set-limit", amount)) => {
            require(caller.is_admin, "not_admin", "only the admins may set the limit");
            words::amount(amount).save(LIMIT);
        }
        Some(("spent", asset)) => quorate::output(today(&key(caller.party, asset)).amount.to_string()),
        _ => refuse("unknown_operation", "the operations are `limit`, `set-limit AMOUNT` and `spent ASSET`"),
    }
}

#[unsafe(no_mangle)]
extern "C" fn approve() {
    let leg = Leg::from_input();
    if leg.step == Step::Reserve {
        return;
    }
    // The payer counts, and not the caller, who may be a hold's settler or the last to accept an offer.
    let (key, limit) = (key(leg.payer, &leg.asset), limit());
    let mut spending = today(&key);
    match spending.amount.checked_add(leg.amount) {
        Some(amount) if amount <= limit => spending.amount = amount,
        // That caller sees the reason, so it does not say what the payer has spent.
        _ => refuse("over_daily_limit", &format!("a party may pay at most {limit} in a day")),
    }
    spending.save(key);
}

fn limit() -> i128 {
    i128::load(LIMIT).expect("`on_deploy` has run")
}

/// Any issuer may name this rule, so a payment in one asset must not use up another's limit.
fn key(party: Party, asset: &str) -> Vec<u8> {
    [b"spent/", &party.0[..], asset.as_bytes()].concat()
}

fn today(key: &[u8]) -> Spending {
    let day = quorate::date() / DAY;
    // The date can go back. A step back over midnight starts no new day, but mending a clock that was far out does.
    Spending::load(key).filter(|last| (day..=day + 1).contains(&last.day)).unwrap_or(Spending { day, amount: 0 })
}
