//! A double-entry ledger. Money only moves between accounts of one asset, so each asset sums to zero.
//!
//! | File | Has |
//! |---|---|
//! | `types` | what a client sends and gets |
//! | `accounts`, `assets`, `names` | opening, freezing and listing; what is issued; reserved prefixes and lookalikes |
//! | `transfers`, `settlement` | making a transfer of any kind; what follows a hold or an offer |
//! | `book`, `record` | the balances that one operation moves; a transfer as it is stored, and who may see what of it |
//! | `history`, `dates`, `events` | an account's entries; the block that a date means; what each party is told |
//! | `rules`, `for_modules` | the module that approves an asset's legs; what a module does with its own money |
//! | `v1`, `migration` | the old rules, and the way from their state |

mod accounts;
mod assets;
mod book;
mod dates;
mod events;
pub(crate) mod for_modules;
mod history;
mod migration;
mod names;
mod record;
mod rules;
mod settlement;
mod transfers;
mod types;
mod v1;

pub use accounts::stored_account;
use borsh::BorshDeserialize;
pub use names::folded;
use quorate_types::codec::{self, encode};
use quorate_types::message::AppId;
use quorate_types::{Millis, Version};
pub use types::*;

use crate::{Application, Context, Rejection};

pub const ID: AppId = 3;
pub const MAX_NAME_BYTES: usize = 128;
pub const MAX_MEMO_BYTES: usize = 512;
pub const MAX_METADATA_ENTRIES: usize = 16;
pub const MAX_METADATA_BYTES: usize = 1024;
pub const MAX_LEGS: usize = 64;
pub const MAX_HOLD: Millis = 366 * 24 * 3_600_000;
pub const MAX_OPEN_HOLDS: u32 = 1000;
pub const MAX_PAGE_ENTRIES: u32 = 1000;
pub const MAX_SCALE: u8 = 38;
/// A page ends with the entry that takes what it has read past this.
pub const MAX_PAGE_READ_BYTES: usize = 1024 * 1024;

/// How the reason of `unknown_transfer` begins, if a refusal has used up the id.
pub const REFUSED_ID: &str = "what was sent with that id was refused";

pub struct Ledger;

impl Application for Ledger {
    fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        let operation = decode(operation, context).ok_or_else(|| Rejection::invalid("not a ledger operation"))?;
        if context.version() < 2 {
            return v1::execute(operation, context);
        }
        Ok(match operation {
            Op::Open(account) => encode(&accounts::open(context, account)?),
            Op::CheckOpen(account) => encode(&accounts::check_open(context, &account)?),
            Op::SetState { name, state } => encode(&accounts::set_state(context, &name, state)?),
            Op::Account { name } => encode(&accounts::visible(context, &name)?.account()),
            Op::Payee { name } => encode(&accounts::payee(context, &name)?),
            Op::Accounts { prefix, from, at, limit } => encode(&accounts::list(context, &prefix, &from, at, limit)?),
            Op::Register { name, registration } => encode(&assets::register(context, &name, registration)?),
            Op::Asset { name } => encode(&assets::show(context, &name)?),
            Op::SetRule { asset, rule } => encode(&rules::set(context, &asset, rule)?),
            Op::Reserve { prefix, party } => encode(&names::reserve(context, &prefix, party)?),
            Op::Transfer(transfer) => encode(&transfers::make(context, transfer)?),
            Op::Post { id } => encode(&settlement::settle_own(context, &id, Step::Post(None))?),
            Op::Void { id } => encode(&settlement::settle_own(context, &id, Step::Void)?),
            Op::Settle { transfer, step } => encode(&settlement::settle(context, transfer, step)?),
            Op::Find { id } => encode(&transfers::find(context, &id)?),
            Op::Show(transfer) => encode(&transfers::show(context, transfer)?),
            Op::History { name, from, limit } => encode(&history::newest_first(context, &name, from, limit)?),
            Op::Statement { name, period, from, limit } => {
                encode(&history::statement(context, &name, period, from, limit)?)
            }
            Op::Events { party, from, limit } => encode(&events::page(context, party, from, limit)?),
        })
    }

    fn only_reads(&self, operation: &[u8], context: &Context<'_>) -> bool {
        decode(operation, context).is_some_and(|operation| operation.only_reads())
    }

    fn on_timer(&self, key: &[u8], context: &mut Context<'_>) -> Result<(), Rejection> {
        match key.try_into() {
            Ok(transfer) => settlement::expire(context, Ref(transfer)),
            Err(_) => migration::step(context),
        }
    }

    fn on_upgrade(&self, from: Version, context: &mut Context<'_>) -> Result<(), Rejection> {
        if from < 2 { migration::step(context) } else { Ok(()) }
    }

    fn version(&self) -> Version {
        2
    }
}

fn decode(operation: &[u8], context: &Context<'_>) -> Option<Op> {
    codec::decode(operation).ok().filter(|operation: &Op| context.version() >= 2 || operation.is_of_version_1())
}

fn check_name(what: &str, name: &str) -> Result<(), Rejection> {
    match name.len() {
        1..=MAX_NAME_BYTES => Ok(()),
        length => Err(Rejection::invalid(format_args!("{what} is from 1 to {MAX_NAME_BYTES} bytes, not {length}"))),
    }
}

fn check_metadata(metadata: &Metadata) -> Result<(), Rejection> {
    let bytes: usize = metadata.iter().map(|(key, value)| key.len() + value.len()).sum();
    if metadata.len() > MAX_METADATA_ENTRIES || bytes > MAX_METADATA_BYTES || metadata.contains_key("") {
        return Err(Rejection::invalid(format_args!(
            "metadata has at most {MAX_METADATA_ENTRIES} entries of {MAX_METADATA_BYTES} bytes in all, and no empty name"
        )));
    }
    Ok(())
}

fn check_limit(limit: u32) -> Result<usize, Rejection> {
    let bad = || Rejection::invalid(format_args!("a page holds from 1 to {MAX_PAGE_ENTRIES} entries, not {limit}"));
    (1..=MAX_PAGE_ENTRIES).contains(&limit).then_some(limit as usize).ok_or_else(bad)
}

fn require_admin(context: &Context<'_>, to: &str) -> Result<(), Rejection> {
    let denied = || Rejection::denied(format_args!("only an admin may {to}, and only with enough approvals"));
    context.caller_is_admin().then_some(()).ok_or_else(denied)
}

fn load<T: BorshDeserialize>(context: &mut Context<'_>, key: &[u8]) -> Result<Option<T>, Rejection> {
    context.read(&[key], codec::decode).transpose().map_err(|_| damaged(context))
}

/// The key and value of the first entry from `from` on, if that key starts with `prefix`.
fn first_entry(context: &mut Context<'_>, prefix: &[u8], from: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut first = None;
    context.scan(&[prefix, from].concat(), |key, value| {
        first = key.strip_prefix(prefix).map(|rest| (rest.to_vec(), value.to_vec()));
        false
    });
    first
}

/// The rest of each key that starts with `prefix`, as text, from `from` on.
fn names_under(context: &mut Context<'_>, prefix: &[u8], from: &str, limit: usize) -> Vec<String> {
    let mut names = Vec::new();
    context.scan(&[prefix, from.as_bytes()].concat(), |key, _| {
        let name = key.strip_prefix(prefix).map(|name| String::from_utf8_lossy(name).into_owned());
        name.map(|name| names.push(name)).is_some() && names.len() < limit
    });
    names
}

/// No client sees this refusal: the block runs again once the state is repaired.
fn damaged(context: &mut Context<'_>) -> Rejection {
    context.report_damage();
    Rejection::new("damaged", "the ledger's state is damaged")
}

impl Standing {
    fn now(status: Status, context: &Context<'_>) -> Self {
        Self { status, height: context.height(), time: context.date(), part: None }
    }
}
