//! The one account in which a module keeps other parties' money.
//!
//! Any payment out of it can fail: the payee's account may be frozen or closed, or the asset's rule may refuse. So the
//! vault then owes that payee the amount, and the operation goes on. No party can hold up another's money.

use alloc::{format, string::String};

use crate::quorate::{self, Leg, OrRefuse, Party, refuse};
use crate::record::Record;
use crate::{record, require, words};

const KEY: &str = "vault";

record! {
    pub struct Vault {
        account: String,
        asset: String,
    }
}

impl Vault {
    /// For `on_deploy`. It opens the account that the argument names. An upgrade needs no argument.
    pub fn deploy() {
        let argument = words::input();
        match (Self::load(KEY), &words::split(&argument)[..]) {
            (None, &[account, asset]) => {
                quorate::open_account(account, asset).or_refuse();
                Self { account: account.into(), asset: asset.into() }.save(KEY);
            }
            (None, _) => refuse("invalid", "the argument is `ACCOUNT ASSET`, for the account that keeps the deposits"),
            (Some(_), [""]) => {}
            (Some(vault), named) => {
                require(named == [&vault.account, &vault.asset], "invalid", "an upgrade cannot change the account");
            }
        }
    }

    pub fn get() -> Self {
        Self::load(KEY).expect("`on_deploy` has run")
    }

    /// Takes the caller's hold as a deposit.
    pub fn collect(&self, hold: &str) -> Leg {
        let leg = quorate::collect(hold).or_refuse();
        // An earlier module of this name may have opened other accounts, in other assets.
        if leg.to != self.account || leg.asset != self.asset {
            refuse("wrong_account", &format!("the hold must pay {} to the account {}", self.asset, self.account));
        }
        require(leg.payer == quorate::caller().party, "not_owner", "the hold is of another party's money");
        leg
    }

    /// Pays a party, or else owes it the amount.
    pub fn pay(&self, party: Party, account: &str, amount: i128, memo: &str) {
        if amount == 0 {
            return;
        }
        if let Err(refusal) = quorate::pay(&self.account, account, amount, memo) {
            // All that is owed is in the account, so the sum fits.
            (owed(party) + amount).save(owed_key(party));
            quorate::emit(party, format!("owed {amount} for {memo}: {}", refusal.code));
        }
    }

    /// Pays some or all of what is owed to a party into any account of its own.
    pub fn withdraw(&self, party: Party, account: &str, amount: i128) {
        require(amount <= owed(party), "not_owed", "that is more than is owed to this party");
        require_owner(party, account);
        quorate::pay(&self.account, account, amount, "withdrawal").or_refuse();
        match owed(party) - amount {
            0 => quorate::delete(owed_key(party)),
            rest => rest.save(owed_key(party)),
        }
    }
}

pub fn owed(party: Party) -> i128 {
    i128::load(owed_key(party)).unwrap_or(0)
}

fn owed_key(party: Party) -> impl AsRef<[u8]> {
    [&b"owed/"[..], &party.0].concat()
}

pub fn require_owner(party: Party, account: &str) {
    require(quorate::owner(account).or_refuse() == party, "not_owner", "that account is another party's");
}
