//! The ledger's side of what a module does with money. The caller is the module's party.

use quorate_types::crypto::PublicKey;

use super::record::Record;
use super::rules::{Movement, encoded_leg};
use super::{Amount, NewAccount, Ref, Status, Step, Transfer, accounts, check_name, settlement, transfers};
use crate::{Context, Rejection};

pub fn open_once(context: &mut Context<'_>, name: &str, asset: &str) -> Result<(), Rejection> {
    let account = NewAccount::new(name, asset);
    if accounts::check_open(context, &account)? { Ok(()) } else { accounts::open(context, account) }
}

pub fn balance(context: &mut Context<'_>, name: &str) -> Result<Amount, Rejection> {
    accounts::visible(context, name).map(|row| row.balance)
}

pub fn owner(context: &mut Context<'_>, name: &str) -> Result<PublicKey, Rejection> {
    accounts::read(context, name).map(|row| row.owner)
}

pub fn pay(context: &mut Context<'_>, transfer: Transfer) -> Result<(), Rejection> {
    transfers::make(context, transfer).map(drop)
}

/// Unlike a post, it refuses a repeat: the module would count the money twice.
pub fn collect(context: &mut Context<'_>, payer: &PublicKey, id: &str) -> Result<Vec<u8>, Rejection> {
    check_name("a transfer's id", id)?;
    let (reference, module) = (Ref::of(payer, id), *context.caller());
    let refuse = |code, what: &str| Err(Rejection::new(code, format_args!("transfer \"{id}\" {what}")));
    let found = Record::load(context, reference)?.map(|it| it.sides(context).map(|sides| (it, sides))).transpose()?;
    // Whether it exists is the caller's secret, unless the module has a part in it.
    let Some((record, sides)) = found.filter(|(_, sides)| sides.settler == Some(module)) else {
        return refuse("unknown_transfer", "is no hold of this party's that names the module's account as its settler");
    };
    let ([leg], [(asset, from, to)]) = (&record.transfer.legs[..], &sides.legs[..]) else {
        return refuse("invalid", "has more than one leg");
    };
    if *to != module {
        return refuse("invalid", "does not pay the module");
    }
    if record.standing.status == Status::Posted {
        return refuse("hold_closed", "has been posted");
    }
    settlement::settle(context, reference, Step::Post(None))?;
    Ok(encoded_leg(Movement::PaymentOfReserved, leg, asset, [*from, *to]))
}
