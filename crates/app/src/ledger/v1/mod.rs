//! The ledger under version 1. Old blocks are run again, so not a word, read or write of this may change.
//!
//! Keys: `a` an account, `h` an open hold on one, `t` a transfer, `r` a refusal that time could undo.

pub mod book;
mod history;
pub mod transfers;

use book::Book;
use quorate_types::codec;

use super::{Op, Status};
use crate::{Context, Rejection};

pub fn execute(operation: Op, context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
    Ok(match operation {
        Op::Open(account) => codec::encode(&Book::new(context).open(account)?),
        Op::Transfer(transfer) => codec::encode(&transfers::make(context, transfer)?),
        Op::Post { id } => codec::encode(&transfers::close(context, &id, Status::Posted)?),
        Op::Void { id } => codec::encode(&transfers::close(context, &id, Status::Voided)?),
        Op::Account { name } => codec::encode(&Book::new(context).row(&name)?.account),
        Op::Find { id } => codec::encode(&transfers::find(context, &id)?),
        Op::History { name, from, limit } => codec::encode(&history::page(context, &name, from, limit)?),
        _ => unreachable!("a later version's operation does not decode under this one"),
    })
}
