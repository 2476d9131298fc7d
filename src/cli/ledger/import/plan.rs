//! Checks every row against the ledger as it stands, and finds what is left to send.

use std::collections::{BTreeMap, BTreeSet};

use quorate_app::ledger::{self, AccountState, Amount, NewAccount, Payee, REFUSED_ID, Transfer};
use quorate_client::{Client, Error, Operation};
use quorate_types::crypto::PublicKey;
use quorate_types::message::{Party, Rejection};
use quorate_types::text::printable;

use super::amount::Units;
use super::sheet::{Flaws, Row, Sheet};
use crate::cli::{Failure, progress};
use crate::render::ledger::state_name;
use crate::render::quoted;

const AT_ONCE: usize = 2048;

/// Rows that may run in any order, each with its line.
pub type Group = Vec<(usize, Operation<()>)>;

#[derive(Default)]
pub struct Plan {
    /// Each must have run before the next is sent.
    pub groups: Vec<Group>,
    /// How many rows an earlier run has done.
    pub already: usize,
    pub flaws: Flaws,
}

type Answers<'a, T> = BTreeMap<&'a str, Result<T, Rejection>>;

async fn read_each<'a, T>(
    client: &Client,
    (unit, names): (&'static str, impl Iterator<Item = &'a str>),
    operation: impl Fn(&'a str) -> Operation<T>,
) -> Result<Answers<'a, T>, Failure> {
    let names = Vec::from_iter(BTreeSet::from_iter(names));
    let (bar, mut answers) = (progress::counting(unit, names.len() as u64), Answers::new());
    for names in names.chunks(AT_ONCE) {
        for (name, reply) in names.iter().zip(client.run_all(names.iter().map(|name| operation(name)).collect()).await)
        {
            let answer = match reply {
                Ok(reply) => Ok(reply.result),
                Err(Error::Rejected(why)) => Err(why),
                Err(Error::TooLarge(why)) => Err(Rejection::invalid(why)),
                Err(error) => return Err(error.of_read().into()),
            };
            answers.insert(*name, answer);
        }
        bar.inc(names.len() as u64);
    }
    Ok(answers)
}

fn answer<'a, T>(answers: &'a Answers<'_, T>, name: &str) -> Result<&'a T, String> {
    answers[name].as_ref().map_err(|why| printable(why.reason().as_bytes()))
}

impl Plan {
    /// `judge` gives a row's operation, and whether it must wait for the rows before it. It gives none if that is done.
    fn of(
        sheet: &Sheet,
        key: &str,
        mut judge: impl FnMut(&Row, bool) -> Result<Option<(Operation<()>, bool)>, String>,
    ) -> Self {
        let (mut plan, mut first_lines) = (Self { flaws: sheet.flaws.clone(), ..Self::default() }, BTreeMap::new());
        for row in &sheet.rows {
            let first = *first_lines.entry(sheet.cell(row, key)).or_insert(row.line);
            let is_full = plan.groups.last().is_none_or(|group| group.len() == AT_ONCE);
            match if first < row.line { Err(format!("line {first} has the same {key}")) } else { judge(row, is_full) } {
                Err(flaw) => drop(plan.flaws.insert(row.line, flaw)),
                Ok(None) => plan.already += 1,
                Ok(Some((operation, waits))) => match plan.groups.last_mut().filter(|_| !waits && !is_full) {
                    Some(group) => group.push((row.line, operation)),
                    None => plan.groups.push(vec![(row.line, operation)]),
                },
            }
        }
        plan
    }

    pub async fn for_transfers(sheet: &Sheet, units: &Units, client: &Client, party: &Party) -> Result<Self, Failure> {
        let column = |name| sheet.rows.iter().map(move |row| sheet.cell(row, name));
        let payees = read_each(client, ("accounts", column("from").chain(column("to"))), Operation::payee).await?;
        let payers = read_each(client, ("balances", column("from")), Operation::account).await?;
        let earlier = read_each(client, ("ids", column("id")), Operation::find_transfer).await?;
        let mut funds = Funds::default();
        Ok(Self::of(sheet, "id", |row, starts_group| {
            let [id, from, to, amount, memo, asset] =
                ["id", "from", "to", "amount", "memo", "asset"].map(|it| sheet.cell(row, it));
            let (source, target) = (answer(&payees, from)?, answer(&payees, to)?);
            let amount = units.read(amount, source.scale)?;
            let transfer = Transfer::new(id).with_memo(memo).leg(from, to, amount);
            transfer.check().map_err(|why| printable(why.reason().as_bytes()))?;
            match &earlier[id] {
                Ok((first, _)) if *first == transfer => return Ok(None),
                Ok(_) => return Err(format!("the id {} is taken by a transfer with other contents", quoted(id))),
                Err(why) if why.reason().starts_with(REFUSED_ID) => {
                    return Err(format!("a refusal has used up the id {}; give the row a new one", quoted(id)));
                }
                Err(_) => {}
            }
            check_leg([(from, source), (to, target)], asset, party)?;
            let waits = funds.spend((from, answer(&payers, from)?), to, amount, starts_group)?;
            Ok(Some((Operation::transfer(transfer).without_result(), waits)))
        }))
    }

    pub async fn for_accounts(sheet: &Sheet, client: &Client) -> Result<Self, Failure> {
        let accounts = Vec::from_iter(sheet.rows.iter().map(|row| account_in(sheet, row)));
        let by_line = BTreeMap::from_iter(sheet.rows.iter().map(|row| row.line).zip(&accounts));
        // The first row with a name is the one that counts.
        let by_name = BTreeMap::from_iter(accounts.iter().rev().flatten().map(|account| (&account.name[..], account)));
        let check = |name| Operation::check_account(by_name[name].clone());
        let verdicts = read_each(client, ("names", by_name.keys().copied()), check).await?;
        let mut assets = BTreeMap::new();
        Ok(Self::of(sheet, "name", |row, _| {
            let account = by_line[&row.line].clone()?;
            if *answer(&verdicts, &account.name)? {
                return Ok(None);
            }
            let (line, first) =
                assets.entry(ledger::folded(&account.asset)).or_insert((row.line, account.asset.clone()));
            if *first != account.asset {
                return Err(format!("its asset differs from {} on line {line} only in case or spacing", quoted(first)));
            }
            Ok(Some((Operation::open_account(account), false)))
        }))
    }
}

fn check_leg(sides: [(&str, &Payee); 2], asset: &str, party: &Party) -> Result<(), String> {
    let [(from, source), _] = sides;
    if source.owner != party.id {
        return Err(format!("only its owner may spend from account {}", quoted(from)));
    }
    let asset = if asset.is_empty() { &source.asset } else { asset };
    sides.into_iter().try_for_each(|(name, account)| match account.state {
        _ if account.asset != asset => {
            Err(format!("account {} holds {}, and not {}", quoted(name), quoted(&account.asset), quoted(asset)))
        }
        AccountState::Open => Ok(()),
        state => Err(format!("account {} is {}", quoted(name), state_name(state))),
    })
}

fn account_in(sheet: &Sheet, row: &Row) -> Result<NewAccount, String> {
    let [name, asset, owner, overdraft] = ["name", "asset", "owner", "overdraft"].map(|column| sheet.cell(row, column));
    let owner = Some(owner).filter(|it| !it.is_empty()).map(str::parse::<PublicKey>).transpose();
    let overdraft = match &overdraft.to_lowercase()[..] {
        "" | "no" | "false" | "0" => false,
        "yes" | "true" | "1" => true,
        _ => return Err(format!("overdraft is yes or no, and not {}", quoted(overdraft))),
    };
    Ok(NewAccount::new(name, asset)
        .with_owner(owner.map_err(|why| format!("its owner: {why}"))?)
        .with_overdraft(overdraft))
}

/// How the rows so far change each balance.
#[derive(Default)]
struct Funds {
    changes: BTreeMap<String, Amount>,
    /// The part of that which the current group pays in, and so may not have arrived.
    arriving: BTreeMap<String, Amount>,
}

impl Funds {
    /// Returns whether it spends what the current group pays in.
    fn spend(
        &mut self,
        (from, account): (&str, &ledger::Account),
        to: &str,
        amount: Amount,
        starts_group: bool,
    ) -> Result<bool, String> {
        let of = |sums: &BTreeMap<String, Amount>| sums.get(from).copied().unwrap_or(0);
        let available = (account.balance - account.held).saturating_add(of(&self.changes));
        if available < amount && !account.overdraft {
            return Err(format!("account {} would have {available} by then, so it cannot pay {amount}", quoted(from)));
        }
        let waits = of(&self.arriving) > 0 && available.saturating_sub(of(&self.arriving)) < amount;
        if waits || starts_group {
            self.arriving.clear();
        }
        let add = |sums: &mut BTreeMap<String, Amount>, name: &str, amount| {
            let sum = sums.entry(name.into()).or_default();
            *sum = sum.saturating_add(amount);
        };
        add(&mut self.changes, from, -amount);
        add(&mut self.changes, to, amount);
        add(&mut self.arriving, to, amount);
        Ok(waits)
    }
}
