//! The balances that one operation moves. No balance is written until `save`, so a refusal can be stored alone.

use std::collections::BTreeSet;

use quorate_types::crypto::PublicKey;

use super::accounts::{self, Row};
use super::assets::AssetRow;
use super::history::{self, HistoryLink};
use super::rules::{self, Movement};
use super::{Amount, Leg, MAX_OPEN_HOLDS, Ref, Transfer, damaged, dates};
use crate::{Context, Rejection};

pub struct Book<'a, 'b> {
    pub context: &'a mut Context<'b>,
    /// Each with whether it has changed.
    rows: ByName<(Row, bool)>,
    assets: ByName<AssetRow>,
}

/// Most transfers have two accounts, for which a tree's nodes would cost more than a search.
struct ByName<T>(Vec<(String, T)>);

impl<T> ByName<T> {
    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(its, _)| its == name)
    }

    fn get(&self, name: &str) -> &T {
        &self.0.iter().find(|(its, _)| its == name).expect("it has been loaded").1
    }

    fn get_mut(&mut self, name: &str) -> &mut T {
        &mut self.0.iter_mut().find(|(its, _)| its == name).expect("it has been loaded").1
    }
}

/// Runs `step` on each leg. Of several, a refusal names the one that it is for.
pub fn each_leg<'a>(legs: &'a [Leg], mut step: impl FnMut(&'a Leg) -> Result<(), Rejection>) -> Result<(), Rejection> {
    legs.iter().zip(1..).try_for_each(|(leg, number)| {
        step(leg).map_err(|why| match legs.len() {
            1 => why,
            _ => Rejection::new(why.code(), format_args!("leg {number}: {why}")),
        })
    })
}

/// In order of name.
pub fn accounts_of(legs: &[Leg]) -> Vec<&str> {
    let mut names = Vec::from_iter(legs.iter().flat_map(|leg| [&leg.from[..], &leg.to]));
    names.sort_unstable();
    names.dedup();
    names
}

impl<'a, 'b> Book<'a, 'b> {
    pub fn new(context: &'a mut Context<'b>) -> Self {
        Self { context, rows: ByName(Vec::new()), assets: ByName(Vec::new()) }
    }

    pub fn row(&mut self, name: &str) -> Result<&Row, Rejection> {
        if !self.rows.has(name) {
            let row = accounts::read_for_update(self.context, name)?;
            self.rows.0.push((name.into(), (row, false)));
        }
        Ok(&self.rows.get(name).0)
    }

    /// Loads all that a transfer names, which must come before any change. Returns its parties other than the sender.
    pub fn load(&mut self, transfer: &Transfer) -> Result<BTreeSet<PublicKey>, Rejection> {
        each_leg(&transfer.legs, |leg| [&leg.from, &leg.to].into_iter().try_for_each(|name| self.row(name).map(drop)))?;
        transfer.settler.iter().try_for_each(|name| self.row(name).map(drop))?;
        Ok(self.rows.0.iter().map(|(_, (row, _))| row.owner).collect())
    }

    /// Of an account that is loaded.
    pub fn owner(&self, name: &str) -> PublicKey {
        self.rows.get(name).0.owner
    }

    /// Only what anybody may know of the two accounts.
    pub fn check_leg(&self, Leg { from, to, .. }: &Leg) -> Result<(), Rejection> {
        let (source, target) = (&self.rows.get(from).0, &self.rows.get(to).0);
        if source.asset != target.asset {
            let (ours, theirs) = (&source.asset, &target.asset);
            let why = format_args!("the assets differ: \"{from}\" holds \"{ours}\", and \"{to}\" holds \"{theirs}\"");
            return Err(Rejection::new("mixed_assets", why));
        }
        source.require_open(from).and(target.require_open(to))
    }

    /// Returns whether the account has issued more by that.
    fn change(&mut self, name: &str, balance: Amount, held: Amount) -> Result<bool, Rejection> {
        let (row, changed) = self.rows.get_mut(name);
        let overflow = || Rejection::new("overflow", format_args!("account \"{name}\" would not fit in 128 bits"));
        let before = row.issued();
        (row.balance, row.held) =
            row.balance.checked_add(balance).zip(row.held.checked_add(held)).ok_or_else(overflow)?;
        *changed = true;
        if row.issued() != before {
            if !self.assets.has(&row.asset) {
                let asset = AssetRow::load(self.context, &row.asset)?.ok_or_else(|| damaged(self.context))?;
                self.assets.0.push((row.asset.clone(), asset));
            }
            let asset = self.assets.get_mut(&row.asset);
            asset.issued = asset.issued.saturating_sub(before).saturating_add(row.issued());
        }
        Ok(row.issued() > before)
    }

    /// Takes the amount from what is available: out of the balance, or into what is held.
    fn spend(&mut self, Leg { from, amount, .. }: &Leg, holds: bool) -> Result<(), Rejection> {
        let row = &self.rows.get(from).0;
        if !row.overdraft && row.balance - row.held < *amount {
            let available = row.balance - row.held;
            let why = format_args!(
                "account \"{from}\" has {available} available and no overdraft, so it cannot pay {amount}"
            );
            return Err(Rejection::new("overdraft", why));
        }
        if !if holds { self.change(from, 0, *amount)? } else { self.change(from, -amount, 0)? } {
            return Ok(());
        }
        let row = &self.rows.get(from).0;
        self.assets.get(&row.asset).check_issue(&row.asset, &row.owner)
    }

    pub fn pay(&mut self, legs: &[Leg]) -> Result<(), Rejection> {
        each_leg(legs, |leg| self.spend(leg, false).and_then(|()| self.change(&leg.to, leg.amount, 0).map(drop)))?;
        self.ask_rules(Movement::Payment, legs, None)
    }

    /// About every leg, or those that one party pays. A refusal undoes what rules have noted of earlier legs.
    fn ask_rules(&mut self, movement: Movement, legs: &[Leg], payer: Option<&PublicKey>) -> Result<(), Rejection> {
        let (rows, caller) = (&self.rows, *self.context.caller());
        self.context.nested(super::ID, caller, |context| {
            each_leg(legs, |leg| {
                let (source, target) = (&rows.get(&leg.from).0, &rows.get(&leg.to).0);
                match rules::of(context, &source.asset)?.filter(|_| payer.is_none_or(|it| *it == source.owner)) {
                    Some(rule) => {
                        let leg = rules::encoded_leg(movement, leg, &source.asset, [source.owner, target.owner]);
                        rules::ask(context, rule, &source.asset, &leg)
                    }
                    None => Ok(()),
                }
            })
        })
    }

    /// What has just been released cannot be refused for any balance or cap.
    pub fn pay_released(&mut self, legs: &[Leg]) -> Result<(), Rejection> {
        each_leg(legs, |leg| {
            self.check_leg(leg)?;
            self.change(&leg.from, -leg.amount, 0)?;
            self.change(&leg.to, leg.amount, 0).map(drop)
        })?;
        self.ask_rules(Movement::PaymentOfReserved, legs, None)
    }

    /// Reserves the legs that this party pays.
    pub fn reserve(&mut self, legs: &[Leg], party: &PublicKey) -> Result<(), Rejection> {
        let mut payers = BTreeSet::new();
        each_leg(legs, |leg| {
            if self.owner(&leg.from) != *party {
                return Ok(());
            }
            self.spend(leg, true)?;
            let (row, _) = self.rows.get_mut(&leg.from);
            row.holds += u32::from(payers.insert(&leg.from));
            if row.holds > MAX_OPEN_HOLDS {
                let why = format_args!("account \"{}\" is at the limit of {MAX_OPEN_HOLDS} open holds", leg.from);
                return Err(Rejection::new("too_many_holds", why));
            }
            Ok(())
        })?;
        self.ask_rules(Movement::Reservation, legs, Some(party))
    }

    /// For a hold with a settler, when it is made and when it ends.
    pub fn count_incoming(&mut self, transfer: &Transfer, change: i32) {
        for leg in transfer.legs.iter().filter(|_| transfer.settler.is_some()) {
            let (row, changed) = self.rows.get_mut(&leg.to);
            (row.incoming, *changed) = (row.incoming.saturating_add_signed(change), true);
        }
    }

    /// Frees all that one transfer has reserved of an account.
    pub fn release(&mut self, name: &str, amount: Amount) -> Result<(), Rejection> {
        self.rows.get_mut(name).0.holds -= 1;
        self.change(name, 0, -amount).map(drop)
    }

    /// Adds a transfer that has been paid to the history of each of its accounts. Nothing may be refused after this.
    pub fn link(&mut self, transfer: Ref, legs: &[Leg]) -> Result<Vec<HistoryLink>, Rejection> {
        dates::note_block(self.context)?;
        let link = |name| {
            let (row, _) = self.rows.get_mut(name);
            history::extend(self.context, name, row, transfer)
        };
        accounts_of(legs).into_iter().map(link).collect()
    }

    pub fn save(self) -> Result<(), Rejection> {
        self.assets.0.iter().try_for_each(|(name, asset)| asset.store(self.context, name))?;
        let mut changed = self.rows.0.iter().filter(|(_, (_, changed))| *changed);
        changed.try_for_each(|(name, (row, _))| row.store(self.context, name))
    }
}
