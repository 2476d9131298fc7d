//! `ledger trial-balance`.

use std::collections::BTreeMap;

use clap::Args;
use quorate_app::ledger::{Amount, MAX_PAGE_ENTRIES};
use quorate_client::Operation;
use serde::Serialize;

use super::statement::{MAX_JSON_ENTRIES, too_many_for_json};
use super::{When, present_height};
use crate::cli::data::Caller;
use crate::cli::spreadsheet::{self, Cell};
use crate::cli::{Failure, Output};
use crate::render::{Integer, quoted};

#[derive(Args)]
pub struct TrialBalance {
    #[command(flatten)]
    when: When,
    /// Print CSV for a spreadsheet; an asset's sum has no account
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(Serialize)]
struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    account: Option<String>,
    asset: String,
    /// What is below zero, and what is above.
    debit: Integer,
    credit: Integer,
    balance: Integer,
}

#[derive(Serialize)]
struct Whole {
    height: u64,
    of_all_parties: bool,
    accounts: Vec<Line>,
    assets: Vec<Line>,
}

impl TrialBalance {
    pub async fn run(self, caller: &Caller, output: Output) -> Result<(), Failure> {
        self.when.require_reached(caller).await?;
        let present = present_height(caller).await?;
        let (at, height) = (self.when.moment().by_height(present), self.when.height.unwrap_or(present));
        let mut whole = Whole { height, of_all_parties: true, accounts: Vec::new(), assets: Vec::new() };
        let (mut sums, mut from) = (BTreeMap::<String, (Amount, Amount)>::new(), Some(String::new()));
        let header =
            self.csv.then(|| spreadsheet::row(["account", "asset", "debit", "credit", "balance"].map(Cell::Text)));
        let mut lines = Vec::from_iter(header);
        while let Some(start) = from {
            let page = caller.read(Operation::accounts("", start, at, MAX_PAGE_ENTRIES)).await?.result;
            (from, whole.of_all_parties) = (page.next, whole.of_all_parties && page.of_all_parties);
            for account in page.accounts {
                let sides = ((-account.balance).max(0), account.balance.max(0));
                let sum = sums.entry(account.asset.clone()).or_default();
                *sum = (sum.0 + sides.0, sum.1 + sides.1);
                lines.push(self.text(Some(&account.name), &account.asset, sides));
                whole.accounts.extend(output.json.then(|| line(Some(account.name), account.asset, sides)));
            }
            if whole.accounts.len() > MAX_JSON_ENTRIES {
                return Err(too_many_for_json());
            }
            if !output.lines(std::mem::take(&mut lines))? {
                return Ok(());
            }
        }
        output.lines(sums.iter().map(|(asset, sides)| self.text(None, asset, *sides)).collect())?;
        if !whole.of_all_parties {
            output.notice("These are only this party's accounts, so an asset need not sum to zero.");
        }
        whole.assets = sums.into_iter().map(|(asset, sides)| line(None, asset, sides)).collect();
        if output.json { output.line(&whole, "").map(drop) } else { Ok(()) }
    }

    fn text(&self, account: Option<&str>, asset: &str, (debit, credit): (Amount, Amount)) -> String {
        let balance = credit - debit;
        match account {
            _ if self.csv => {
                let names = [account.unwrap_or_default(), asset].map(Cell::Text);
                spreadsheet::row(names.into_iter().chain([debit, credit, balance].map(Cell::Number)))
            }
            Some(name) => format!("{}: {balance} {}", quoted(name), quoted(asset)),
            None => format!("{} sums to {balance}: {credit} above zero, and {debit} below", quoted(asset)),
        }
    }
}

fn line(account: Option<String>, asset: String, (debit, credit): (Amount, Amount)) -> Line {
    Line { account, asset, debit: debit.into(), credit: credit.into(), balance: (credit - debit).into() }
}
