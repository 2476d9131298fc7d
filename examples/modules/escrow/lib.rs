//! An escrow. It keeps a buyer's money until the buyer releases it, the seller gives it back, an arbiter divides it, or
//! the deadline returns it.
//!
//! Deploy it with the argument `ACCOUNT ASSET`. A buyer first makes a hold to that account, with it as the settler.
//!
//! | Operation                                  | Sent by     | Does                                                 |
//! |--------------------------------------------|-------------|------------------------------------------------------|
//! | `open HOLD SELLER_ACCOUNT ARBITER SECONDS` | the buyer   | takes the hold, and gives the deal's number          |
//! | `release DEAL`                             | the buyer   | pays the seller                                      |
//! | `refund DEAL`                              | the seller  | pays the buyer. From the deadline on, all three may. |
//! | `rule DEAL AMOUNT`                         | the arbiter | pays the seller that much, and the buyer the rest    |
//! | `show DEAL`                                | those three | gives its terms, or how it ended                     |
//! | `owed`, `withdraw ACCOUNT AMOUNT`          | anyone      | shows or takes what could not be paid to the caller  |
//!
//! `ARBITER` is a public key. All three get an event when a deal opens, and when it ends.

#![no_std]

extern crate alloc;

use alloc::{format, string::String, string::ToString};

use common::quorate::{self, OrRefuse, Party, refuse};
use common::record::{Record, next_number};
use common::vault::{self, Vault};
use common::{record, require, words};

record! {
    struct Deal {
        number: u64,
        buyer: Party,
        seller: Party,
        arbiter: Party,
        buyer_account: String,
        seller_account: String,
        amount: i128,
        deadline: u64,
        /// How it ended. It is empty while the deal is open.
        outcome: String,
    }
}

#[unsafe(no_mangle)]
extern "C" fn on_deploy() {
    Vault::deploy();
}

#[unsafe(no_mangle)]
extern "C" fn call() {
    let (operation, caller) = (words::input(), quorate::caller().party);
    match words::split(&operation)[..] {
        ["open", hold, account, arbiter, seconds] => {
            open(caller, hold, account, words::party(arbiter), words::period(seconds));
        }
        ["release", number] => {
            let deal = Deal::find(caller, number);
            require(caller == deal.buyer, "not_buyer", "only the buyer may release the money");
            let amount = deal.amount;
            deal.close("released", amount);
        }
        ["refund", number] => {
            // The timer does this too, but it may be late, or run out of fuel in the asset's rule.
            let deal = Deal::find(caller, number);
            require(caller == deal.seller || deal.is_due(), "not_seller", "before the deadline, only the seller may");
            deal.close("refunded", 0);
        }
        ["rule", number, amount] => {
            let (deal, amount) = (Deal::find(caller, number), words::amount(amount));
            require(caller == deal.arbiter, "not_arbiter", "only the arbiter may rule");
            // The buyer's right to a refund must not depend on when the timer runs.
            require(!deal.is_due(), "too_late", "the deadline has passed");
            require(amount <= deal.amount, "invalid", "that is more than the deal holds");
            deal.close("ruled", amount);
        }
        ["show", number] => quorate::output(Deal::find(caller, number).describe()),
        ["owed"] => quorate::output(vault::owed(caller).to_string()),
        ["withdraw", account, amount] => Vault::get().withdraw(caller, account, words::amount(amount)),
        _ => refuse(
            "unknown_operation",
            "the operations are `open HOLD SELLER_ACCOUNT ARBITER SECONDS`, `release DEAL`, `refund DEAL`, \
             `rule DEAL AMOUNT`, `show DEAL`, `owed` and `withdraw ACCOUNT AMOUNT`",
        ),
    }
}

/// A timer's key is its deal's key. Even a cancelled timer may run, if the module was disabled meanwhile.
#[unsafe(no_mangle)]
extern "C" fn on_timer() {
    if let Some(deal) = Deal::load(quorate::input()).filter(|deal| deal.is_open() && deal.is_due()) {
        deal.close("expired", 0);
    }
}

fn open(buyer: Party, hold: &str, seller_account: &str, arbiter: Party, period: u64) {
    let seller = quorate::owner(seller_account).or_refuse();
    let parties = [buyer, seller, arbiter, quorate::module_party(), Party::NOBODY];
    let distinct = (1..parties.len()).all(|index| !parties[..index].contains(&parties[index]));
    require(distinct, "invalid", "the buyer, the seller and the arbiter must be three parties, and not this module");

    let leg = Vault::get().collect(hold);
    let deal = Deal {
        number: next_number("deals"),
        buyer,
        seller,
        arbiter,
        buyer_account: leg.from,
        seller_account: seller_account.into(),
        amount: leg.amount,
        deadline: quorate::time() + period,
        outcome: String::new(),
    };
    quorate::set_timer(deal.deadline, key(deal.number));
    deal.publish();
    quorate::output(deal.number.to_string());
}

fn key(number: u64) -> String {
    format!("deal/{number}")
}

impl Deal {
    /// To a stranger, a deal is unknown.
    fn find(caller: Party, number: &str) -> Self {
        let deal = Self::load(key(words::number(number))).filter(|deal| deal.parties().contains(&caller));
        deal.unwrap_or_else(|| refuse("unknown_deal", "this party has no part in a deal with that number"))
    }

    fn parties(&self) -> [Party; 3] {
        [self.buyer, self.seller, self.arbiter]
    }

    fn is_open(&self) -> bool {
        self.outcome.is_empty()
    }

    fn is_due(&self) -> bool {
        quorate::time() >= self.deadline
    }

    fn close(mut self, how: &str, to_seller: i128) {
        require(self.is_open(), "deal_closed", "the deal has ended");
        let (vault, memo, to_buyer) = (Vault::get(), format!("deal {}", self.number), self.amount - to_seller);
        vault.pay(self.seller, &self.seller_account, to_seller, &memo);
        vault.pay(self.buyer, &self.buyer_account, to_buyer, &memo);
        quorate::cancel_timer(self.deadline, key(self.number));
        self.outcome = format!("{how}: {to_seller} to the seller, {to_buyer} to the buyer");
        self.publish();
        quorate::output(self.describe());
    }

    fn describe(&self) -> String {
        let Self { number, buyer, arbiter, seller_account, amount, deadline, outcome, .. } = self;
        if self.is_open() {
            format!(
                "deal {number} open: {amount} for {seller_account} until {deadline}, from {buyer}, arbiter {arbiter}"
            )
        } else {
            format!("deal {number} {outcome}")
        }
    }

    /// Saves it, and tells its parties.
    fn publish(&self) {
        self.save(key(self.number));
        let description = self.describe();
        for party in self.parties() {
            quorate::emit(party, &description);
        }
    }
}
