//! A double-entry ledger. Money only moves between accounts of one asset, so each asset sums to zero.
//!
//! Keys: `a` an account, `h` an open hold on one, `t` a transfer, `r` a refusal that time could undo, `e` the
//! expiry of a hold that was made while the cluster time differed from the date.

mod book;
mod history;
mod transfers;
mod types;

use book::Book;
use borsh::BorshDeserialize;
use quorate_types::message::AppId;
use quorate_types::{Millis, codec};
pub use types::{Account, Amount, Cursor, Entry, Leg, NewAccount, Op, Payee, Standing, Statement, Status, Transfer};

use crate::{Application, Context, Rejection};

pub const ID: AppId = 3;
pub const MAX_NAME_BYTES: usize = 128;
pub const MAX_MEMO_BYTES: usize = 512;
pub const MAX_LEGS: usize = 64;
pub const MAX_HOLD: Millis = 366 * 24 * 3_600_000;
pub const MAX_OPEN_HOLDS: u32 = 1000;
pub const MAX_PAGE_ENTRIES: u32 = 1000;

pub struct Ledger;

impl Application for Ledger {
    fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        Ok(match decode(operation, context).ok_or_else(|| Rejection::invalid("not a ledger operation"))? {
            Op::Open(account) => codec::encode(&Book::new(context).open(account)?),
            Op::Transfer(transfer) => codec::encode(&transfers::make(context, transfer)?),
            Op::Post { id } => codec::encode(&transfers::close(context, &id, Status::Posted)?),
            Op::Void { id } => codec::encode(&transfers::close(context, &id, Status::Voided)?),
            Op::Account { name } => codec::encode(&Book::new(context).visible_row(&name)?.account),
            Op::Payee { name } => {
                let Account { asset, owner, .. } = Book::new(context).row(&name)?.account.clone();
                codec::encode(&Payee { asset, owner })
            }
            Op::Find { id } => codec::encode(&transfers::find(context, &id)?),
            Op::History { name, from, limit } => codec::encode(&history::page(context, &name, from, limit)?),
        })
    }

    fn only_reads(&self, operation: &[u8], context: &Context<'_>) -> bool {
        let operation = decode(operation, context);
        matches!(operation, Some(Op::Account { .. } | Op::Find { .. } | Op::History { .. } | Op::Payee { .. }))
    }
}

fn decode(operation: &[u8], context: &Context<'_>) -> Option<Op> {
    codec::decode(operation).ok().filter(|operation| context.version() >= 2 || !matches!(operation, Op::Payee { .. }))
}

fn check_name(what: &str, name: &str) -> Result<(), Rejection> {
    match name.len() {
        1..=MAX_NAME_BYTES => Ok(()),
        length => Err(Rejection::invalid(format_args!("{what} is from 1 to {MAX_NAME_BYTES} bytes, not {length}"))),
    }
}

fn load<T: BorshDeserialize>(context: &mut Context<'_>, key: &[u8]) -> Result<Option<T>, Rejection> {
    context.get(key).map(|bytes| codec::decode(&bytes).map_err(|_| damaged(context))).transpose()
}

/// No client sees this refusal: the block runs again once the state is repaired.
fn damaged(context: &mut Context<'_>) -> Rejection {
    context.state.report_damage();
    Rejection::new("damaged", "the ledger's state is damaged")
}
