//! What a module may do in the ledger, as a party with no other power. Each step is all or nothing.

use quorate_types::message::ModuleName;
use quorate_types::{SYSTEM, codec};

use crate::ledger::{self, Amount, Transfer, for_modules};
use crate::{Context, Rejection, state_key};

/// Within the system's keys: how many payments each module has made.
const PAYMENTS: u8 = 19;

fn in_ledger<T>(
    context: &mut Context<'_>,
    module: ModuleName,
    step: impl FnOnce(&mut Context<'_>) -> Result<T, Rejection>,
) -> Result<T, Rejection> {
    context.nested(ledger::ID, module.party(), step)
}

pub fn open_account(context: &mut Context<'_>, module: ModuleName, name: &str, asset: &str) -> Result<(), Rejection> {
    in_ledger(context, module, |context| for_modules::open_once(context, name, asset))
}

pub fn balance(context: &mut Context<'_>, module: ModuleName, name: &str) -> Result<Amount, Rejection> {
    in_ledger(context, module, |context| for_modules::balance(context, name))
}

pub fn owner(context: &mut Context<'_>, module: ModuleName, name: &str) -> Result<[u8; 32], Rejection> {
    in_ledger(context, module, |context| for_modules::owner(context, name)).map(|party| party.0)
}

/// Its id is its number among the module's payments.
pub fn pay(context: &mut Context<'_>, module: ModuleName, transfer: Transfer) -> Result<(), Rejection> {
    in_ledger(context, module, |context| {
        let key = state_key(SYSTEM, &codec::encode(&(PAYMENTS, module)));
        let made = context.state().get(&key).map_or(Ok(0), |bytes| codec::decode::<u64>(&bytes));
        let number = made.inspect_err(|_| context.report_damage()).unwrap_or_default() + 1;
        context.state().set(&key, Some(codec::encode(&number)));
        for_modules::pay(context, Transfer { id: number.to_string(), ..transfer })
    })
}

/// Posts a hold of the caller's, and gives its leg.
pub fn collect(context: &mut Context<'_>, module: ModuleName, id: &str) -> Result<Vec<u8>, Rejection> {
    let payer = *context.caller();
    in_ledger(context, module, |context| for_modules::collect(context, &payer, id))
}
