//! Accounts and transfers.

use std::time::Duration;

use quorate_app::ledger::{self, Cursor, Status};
use quorate_types::Millis;
use quorate_types::message::Rejection;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Integer, quoted, time};

#[derive(Serialize, ToSchema)]
pub struct Account {
    asset: String,
    /// The only key that may spend from it.
    owner: String,
    overdraft: bool,
    balance: Integer,
    /// How much of the balance open holds reserve.
    held: Integer,
}

impl From<ledger::Account> for Account {
    fn from(ledger::Account { asset, owner, overdraft, balance, held, .. }: ledger::Account) -> Self {
        Self { asset, owner: owner.to_string(), overdraft, balance: balance.into(), held: held.into() }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Payee {
    asset: String,
    /// The only key that may spend from it.
    owner: String,
}

impl From<ledger::Payee> for Payee {
    fn from(ledger::Payee { asset, owner, .. }: ledger::Payee) -> Self {
        Self { asset, owner: owner.to_string() }
    }
}

pub fn payee_in_words(ledger::Payee { asset, owner, .. }: &ledger::Payee) -> String {
    format!("it holds {}, and belongs to key {owner}", quoted(asset))
}

#[derive(Serialize, ToSchema)]
pub struct Leg {
    from: String,
    to: String,
    amount: Integer,
}

#[derive(Serialize, ToSchema)]
pub struct Transfer {
    id: String,
    legs: Vec<Leg>,
    memo: String,
    /// Only for a hold: its length in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    hold_ms: Option<Millis>,
}

impl From<ledger::Transfer> for Transfer {
    fn from(ledger::Transfer { id, legs, memo, hold, .. }: ledger::Transfer) -> Self {
        let leg = |ledger::Leg { from, to, amount, .. }| Leg { from, to, amount: amount.into() };
        Self { id, legs: legs.into_iter().map(leg).collect(), memo, hold_ms: hold }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Standing {
    /// `posted`, `held`, `voided` or `expired`.
    status: &'static str,
    /// The block that gave it this status. An expired hold has the block that made it.
    height: u64,
    time: Millis,
}

impl From<ledger::Standing> for Standing {
    fn from(ledger::Standing { status, height, time, .. }: ledger::Standing) -> Self {
        let status = match status {
            Status::Posted => "posted",
            Status::Held => "held",
            Status::Voided => "voided",
            Status::Expired => "expired",
            _ => "unknown",
        };
        Self { status, height, time }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Found {
    transfer: Transfer,
    #[serde(flatten)]
    standing: Standing,
}

impl From<(ledger::Transfer, ledger::Standing)> for Found {
    fn from((transfer, standing): (ledger::Transfer, ledger::Standing)) -> Self {
        Self { transfer: transfer.into(), standing: standing.into() }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Entry {
    sender: String,
    /// With only the legs that touch this account.
    transfer: Transfer,
    height: u64,
    time: Millis,
    /// Afterwards.
    balance: Integer,
}

/// A page of an account's posted transfers, newest first.
#[derive(Serialize, ToSchema)]
pub struct Statement {
    entries: Vec<Entry>,
    /// Where the next page starts, if there is one.
    next: Option<String>,
}

impl From<ledger::Statement> for Statement {
    fn from(ledger::Statement { entries, next, .. }: ledger::Statement) -> Self {
        let entry = |ledger::Entry { sender, transfer, posted, balance, .. }| Entry {
            sender: sender.to_string(),
            transfer: transfer.into(),
            height: posted.height,
            time: posted.time,
            balance: balance.into(),
        };
        Self { entries: entries.into_iter().map(entry).collect(), next: next.map(hex::encode) }
    }
}

pub fn transfer_in_words(ledger::Transfer { id, legs, memo, hold, .. }: &ledger::Transfer) -> String {
    let leg = |ledger::Leg { from, to, amount, .. }: &ledger::Leg| {
        format!("{amount} from {} to {}", quoted(from), quoted(to))
    };
    let legs = legs.iter().map(leg).collect::<Vec<_>>().join(" and ");
    let verb = hold.map_or("transfer".into(), |length| {
        format!("hold for {}:", humantime::format_duration(Duration::from_millis(length)))
    });
    let memo = if memo.is_empty() { String::new() } else { format!(", memo {}", quoted(memo)) };
    format!("{verb} {legs}, id {}{memo}", quoted(id))
}

pub fn standing_in_words(ledger::Standing { status, height, .. }: ledger::Standing) -> String {
    match status {
        Status::Posted => format!("posted in block {height}"),
        Status::Held => format!("held in block {height}, which paid nothing"),
        Status::Voided => format!("voided in block {height}"),
        Status::Expired => format!("held in block {height}, and expired since"),
        other => format!("{other:?} in block {height}"),
    }
}

pub fn entry_in_words(ledger::Entry { transfer, posted, balance, .. }: &ledger::Entry) -> String {
    let paid = transfer_in_words(&transfer.clone().with_hold(None));
    format!("block {}, {}: {paid}; balance {balance}", posted.height, time(posted.time))
}

pub fn parse_cursor(text: &str) -> Result<Cursor, Rejection> {
    hex::FromHex::from_hex(text.trim())
        .map_err(|_| Rejection::invalid("a cursor is the 64 hexadecimal digits of a page's `next`"))
}
