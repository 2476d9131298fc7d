//! The accounts that one operation touches. Nothing is written until `save`.
//!
//! A hold expires when its account is next loaded, so no block has to look for expired ones.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::{Millis, codec};

use crate::ledger::{Account, Amount, Cursor, Leg, MAX_OPEN_HOLDS, NewAccount, check_name, load};
use crate::{Context, Rejection};

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Row {
    pub account: Account,
    /// The last transfer that was posted to it.
    pub latest: Option<Cursor>,
    pub holds: u32,
    /// No open hold expires before this.
    next_expiry: Millis,
}

#[derive(Clone, Copy)]
pub struct Hold {
    pub transfer: Cursor,
    pub expiry: Millis,
}

pub struct Book<'a, 'b> {
    context: &'a mut Context<'b>,
    pub rows: BTreeMap<String, Row>,
    /// What each changed hold now reserves, if it is open.
    holds: BTreeMap<Vec<u8>, Option<Amount>>,
}

fn account_key(name: &str) -> Vec<u8> {
    [b"a", name.as_bytes()].concat()
}

pub fn holds_prefix(name: &str) -> Vec<u8> {
    [&[b'h', name.len() as u8], name.as_bytes()].concat()
}

pub fn hold_key(name: &str, hold: Hold) -> Vec<u8> {
    [&holds_prefix(name), &hold.expiry.to_be_bytes()[..], &hold.transfer].concat()
}

fn within_64_bits(amount: Amount, name: &str) -> Result<Amount, Rejection> {
    let overflow =
        |_| Rejection::new("overflow", format_args!("the balance of account \"{name}\" would not fit in 64 bits"));
    i64::try_from(amount).map(Amount::from).map_err(overflow)
}

impl<'a, 'b> Book<'a, 'b> {
    pub fn new(context: &'a mut Context<'b>) -> Self {
        Self { context, rows: BTreeMap::new(), holds: BTreeMap::new() }
    }

    pub fn open(mut self, NewAccount { name, asset, owner, overdraft, .. }: NewAccount) -> Result<(), Rejection> {
        check_name("an account's name", &name)?;
        check_name("an asset's name", &asset)?;
        if overdraft && !self.context.caller_is_admin() {
            return Err(Rejection::denied(
                "only an admin may open an account with an overdraft, and only with enough approvals",
            ));
        }
        if self.context.get(&account_key(&name)).is_some() {
            return Err(Rejection::new("account_exists", format_args!("account \"{name}\" exists already")));
        }
        let account = Account { asset, owner: owner.unwrap_or(*self.context.caller()), overdraft, balance: 0, held: 0 };
        self.rows.insert(name, Row { account, latest: None, holds: 0, next_expiry: Millis::MAX });
        self.save()
    }

    pub fn row(&mut self, name: &str) -> Result<&mut Row, Rejection> {
        if !self.rows.contains_key(name) {
            check_name("an account's name", name)?;
            let unknown = || Rejection::new("unknown_account", format_args!("there is no account \"{name}\""));
            let mut row = load(self.context, &account_key(name))?.ok_or_else(unknown)?;
            self.expire_holds(name, &mut row);
            self.rows.insert(name.into(), row);
        }
        Ok(self.rows.get_mut(name).expect("it has just been loaded"))
    }

    fn expire_holds(&mut self, name: &str, row: &mut Row) {
        let now = self.context.time();
        if row.next_expiry > now {
            return;
        }
        let (prefix, from) = (holds_prefix(name), std::mem::replace(&mut row.next_expiry, Millis::MAX));
        self.context.scan(&[&prefix, &from.to_be_bytes()[..]].concat(), |key, value| {
            let expiry =
                key.strip_prefix(&prefix[..]).and_then(<[u8]>::first_chunk).map(|bytes| Millis::from_be_bytes(*bytes));
            let Some((expiry, amount)) = expiry.zip(codec::decode::<i64>(value).ok().map(Amount::from)) else {
                return false;
            };
            if expiry > now {
                row.next_expiry = expiry;
                return false;
            }
            (row.account.held, row.holds) = (row.account.held - amount, row.holds - 1);
            self.holds.insert(key.to_vec(), None);
            true
        });
    }

    pub fn check_leg(&mut self, Leg { from, to, .. }: &Leg) -> Result<(), Rejection> {
        self.row(from)?;
        self.row(to)?;
        let (source, target) = (&self.rows[from].account, &self.rows[to].account);
        if source.owner != *self.context.caller() {
            return Err(Rejection::new("not_owner", format_args!("only its owner may spend from account \"{from}\"")));
        }
        if source.asset != target.asset {
            let (ours, theirs) = (&source.asset, &target.asset);
            let reason =
                format_args!("the assets differ: \"{from}\" holds \"{ours}\", and \"{to}\" holds \"{theirs}\"");
            return Err(Rejection::new("mixed_assets", reason));
        }
        Ok(())
    }

    /// Returns the paying account, if the amount can leave what it has not reserved.
    fn payer(&mut self, Leg { from, amount, .. }: &Leg) -> Result<&mut Row, Rejection> {
        let row = self.row(from)?;
        let available = row.account.balance - row.account.held;
        if !row.account.overdraft && available < *amount {
            let reason = format_args!(
                "account \"{from}\" has {available} available and no overdraft, so it cannot pay {amount}"
            );
            return Err(Rejection::new("overdraft", reason));
        }
        within_64_bits(available - amount, from).map(|_| row)
    }

    pub fn pay(&mut self, legs: &[Leg]) -> Result<(), Rejection> {
        for leg in legs {
            self.payer(leg)?.account.balance -= leg.amount;
            let payee = &mut self.row(&leg.to)?.account;
            payee.balance = within_64_bits(payee.balance + leg.amount, &leg.to)?;
        }
        Ok(())
    }

    pub fn reserve(&mut self, leg: &Leg, hold: Hold) -> Result<(), Rejection> {
        let key = hold_key(&leg.from, hold);
        let earlier = self.holds.get(&key).copied().flatten();
        let row = self.payer(leg)?;
        row.account.held = within_64_bits(row.account.held + leg.amount, &leg.from)?;
        (row.holds, row.next_expiry) = (row.holds + u32::from(earlier.is_none()), row.next_expiry.min(hold.expiry));
        if row.holds > MAX_OPEN_HOLDS {
            let reason = format_args!("account \"{}\" is at the limit of {MAX_OPEN_HOLDS} open holds", leg.from);
            return Err(Rejection::new("too_many_holds", reason));
        }
        self.holds.insert(key, Some(earlier.unwrap_or(0) + leg.amount));
        Ok(())
    }

    /// The hold must be open.
    pub fn release(&mut self, leg: &Leg, hold: Hold) -> Result<(), Rejection> {
        let first_leg = self.holds.insert(hold_key(&leg.from, hold), None).is_none();
        let row = self.row(&leg.from)?;
        (row.account.held, row.holds) = (row.account.held - leg.amount, row.holds - u32::from(first_leg));
        Ok(())
    }

    pub fn save(self) -> Result<(), Rejection> {
        for (key, amount) in self.holds {
            match amount {
                Some(amount) => self.context.put(&key, codec::encode(&(amount as i64)))?,
                None => self.context.delete(&key),
            }
        }
        self.rows.iter().try_for_each(|(name, row)| self.context.put(&account_key(name), codec::encode(row)))
    }
}
