//! An asset's rule: a module that must approve each leg in it. Nothing is asked when money is only freed.
//!
//! Keys: `g` an asset's rule.

use borsh::BorshSerialize;
use quorate_types::codec;
use quorate_types::crypto::PublicKey;
use quorate_types::message::ModuleName;

use super::{Leg, assets, load};
use crate::modules::Export;
use crate::modules::registry::Deployed;
use crate::{Context, Rejection};

#[derive(Clone, Copy, BorshSerialize)]
pub enum Movement {
    Payment,
    Reservation,
    PaymentOfReserved,
}

fn key(asset: &str) -> Vec<u8> {
    [b"g", asset.as_bytes()].concat()
}

pub fn of(context: &mut Context<'_>, asset: &str) -> Result<Option<ModuleName>, Rejection> {
    load(context, &key(asset))
}

pub fn set(context: &mut Context<'_>, asset: &str, rule: Option<ModuleName>) -> Result<(), Rejection> {
    let issuer = assets::show(context, asset)?.registration.map(|it| it.issuer);
    if issuer != Some(*context.caller()) && !context.caller_is_admin() {
        return Err(Rejection::denied("only the admins, or a registered asset's issuer, may change its rule"));
    }
    let Some(rule) = rule else {
        context.delete(&key(asset));
        return Ok(());
    };
    Deployed::named(context.state(), rule)?.require_rule(context)?;
    context.put(&key(asset), codec::encode(&rule))
}

/// As a module is given it, with the owners of its two accounts.
pub fn encoded_leg(movement: Movement, Leg { from, to, amount }: &Leg, asset: &str, owners: [PublicKey; 2]) -> Vec<u8> {
    codec::encode(&(movement, amount, owners, asset, from, to))
}

/// Any refusal has one code, so that a rule cannot pose as the ledger.
pub fn ask(context: &mut Context<'_>, rule: ModuleName, asset: &str, leg: &[u8]) -> Result<(), Rejection> {
    let (module, caller) = (Deployed::named(context.state(), rule)?, *context.caller());
    context.nested(module.id, caller, |context| module.run(context, Export::Approve, leg)).map(drop).map_err(|why| {
        let code = why.code();
        Rejection::new(
            "rule_refused",
            format_args!("module {rule}, the rule of \"{asset}\", refused it ({code}): {why}"),
        )
    })
}
