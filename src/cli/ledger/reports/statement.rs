//! `ledger statement`.

use clap::Args;
use quorate_app::ledger::{Amount, Entry, MAX_PAGE_ENTRIES, Ref};
use quorate_client::Operation;
use serde::Serialize;

use super::present_height;
use crate::cli::data::Caller;
use crate::cli::spreadsheet::{self, Cell};
use crate::cli::{Failure, Output};
use crate::render::ledger::{self as rendered, Date};
use crate::render::{Integer, quoted, time};

const COLUMNS: [&str; 9] = ["date", "height", "ref", "id", "from", "to", "amount", "balance", "memo"];
/// It is one object, so it is built in memory.
pub const MAX_JSON_ENTRIES: usize = 1_000_000;

#[derive(Args)]
pub struct Statement {
    name: String,
    /// The first day in UTC, or instant [default: the beginning]
    #[arg(long, value_name = "DATE", value_parser = rendered::parse_date)]
    since: Option<Date>,
    /// The last [default: now]
    #[arg(long, value_name = "DATE", value_parser = rendered::parse_date)]
    until: Option<Date>,
    /// Print CSV for a spreadsheet, with a row for each leg
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(Serialize)]
struct Whole {
    account: String,
    asset: String,
    height: u64,
    opening: Integer,
    entries: Vec<rendered::Entry>,
    closing: Integer,
}

pub fn too_many_for_json() -> Failure {
    Failure::usage(format!("as JSON, a report has at most {MAX_JSON_ENTRIES} lines"), "Give --csv, or ask for less")
}

impl Statement {
    pub async fn run(self, caller: &Caller, output: Output) -> Result<(), Failure> {
        let mut period = rendered::period(self.since, self.until, None)
            .map_err(|why| Failure::usage(why, "Give --since a date before --until"))?;
        let height = present_height(caller).await?;
        period.until = period.until.by_height(height);
        let read = |from| caller.read(Operation::statement(&self.name, period, from, MAX_PAGE_ENTRIES));
        let mut page = read(None).await?.result;
        let (mut balance, mut entries) = (page.opening, Vec::new());
        let mut lines = vec![match self.csv {
            true => spreadsheet::row(COLUMNS.map(Cell::Text)),
            false => format!("Opening balance: {balance} {}", quoted(&page.asset)),
        }];
        loop {
            for entry in page.entries {
                let before = std::mem::replace(&mut balance, entry.balance);
                match (output.json, self.csv) {
                    (true, _) => entries.push(entry.into()),
                    (_, true) => lines.extend(self.rows(&entry, before)),
                    _ => lines.push(rendered::entry_in_words(&entry)),
                }
            }
            if entries.len() > MAX_JSON_ENTRIES {
                return Err(too_many_for_json());
            }
            if !output.lines(std::mem::take(&mut lines))? || page.next.is_none() {
                break;
            }
            page = read(page.next).await?.result;
        }
        let plain = format!("Closing balance: {balance} {}", quoted(&page.asset));
        let (opening, closing) = (page.opening.into(), balance.into());
        let whole = Whole { account: self.name.clone(), asset: page.asset, height, opening, entries, closing };
        if self.csv { Ok(()) } else { output.line(&whole, plain).map(drop) }
    }

    fn rows(&self, Entry { sender, transfer, posted, .. }: &Entry, mut balance: Amount) -> Vec<String> {
        let (date, reference) = (time(posted.time), Ref::of(sender, &transfer.id).to_string());
        let rows = transfer.legs.iter().map(|leg| {
            let amount = if leg.to == self.name { leg.amount } else { -leg.amount };
            balance += amount;
            let texts = [&reference, &transfer.id, &leg.from, &leg.to].map(|text| Cell::Text(text));
            let start = [Cell::Text(&date), Cell::Number(posted.height.into())];
            let end = [Cell::Number(amount), Cell::Number(balance), Cell::Text(&transfer.memo)];
            spreadsheet::row(start.into_iter().chain(texts).chain(end))
        });
        rows.collect()
    }
}
