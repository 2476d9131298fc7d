//! Counts what is issued of each asset, and holds a registered one to its issuer and its cap.
//!
//! No more is issued than an amount can hold, so no balance can overflow, and no payment fails for what its payee has.
//!
//! Keys: `s` an asset, `f` the asset that a folded name belongs to.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::codec;
use quorate_types::crypto::PublicKey;

use super::names::folded;
use super::{Amount, Asset, MAX_SCALE, Registration, check_name, load, migration, require_admin, rules};
use crate::{Context, Rejection};

#[derive(Default, BorshSerialize, BorshDeserialize)]
pub struct AssetRow {
    pub issued: u128,
    registration: Option<Registration>,
}

fn key(name: &str) -> Vec<u8> {
    [b"s", name.as_bytes()].concat()
}

fn folded_key(name: &str) -> Vec<u8> {
    [b"f", folded(name).as_bytes()].concat()
}

fn lookalike(name: &str, other: &str) -> Rejection {
    let why = format_args!("asset \"{name}\" differs from the existing \"{other}\" only in case or spacing");
    Rejection::new("similar_asset", why)
}

impl AssetRow {
    pub fn load(context: &mut Context<'_>, name: &str) -> Result<Option<Self>, Rejection> {
        load(context, &key(name))
    }

    pub fn store(&self, context: &mut Context<'_>, name: &str) -> Result<(), Rejection> {
        context.put(&key(name), codec::encode(self))
    }

    /// Stores an asset that may be new. It takes its folded name, unless another has that.
    pub fn enter(&self, context: &mut Context<'_>, name: &str) -> Result<(), Rejection> {
        if context.get(&folded_key(name)).is_none() {
            context.put(&folded_key(name), codec::encode(name))?;
        }
        self.store(context, name)
    }

    /// After this party has issued more.
    pub fn check_issue(&self, name: &str, by: &PublicKey) -> Result<(), Rejection> {
        match self.registration {
            Some(Registration { issuer, .. }) if issuer != *by => Err(not_issuer(name)),
            Some(Registration { cap: Some(cap), .. }) if self.issued > cap.unsigned_abs() => {
                Err(Rejection::new("over_cap", format_args!("it would issue more of \"{name}\" than its cap of {cap}")))
            }
            _ if self.issued > Amount::MAX.unsigned_abs() => {
                Err(Rejection::new("overflow", format_args!("what is issued of \"{name}\" would not fit in 128 bits")))
            }
            _ => Ok(()),
        }
    }
}

fn not_issuer(name: &str) -> Rejection {
    Rejection::new("not_issuer", format_args!("asset \"{name}\" is registered, so only its issuer may go below zero"))
}

pub fn registration(context: &mut Context<'_>, name: &str) -> Result<Option<Registration>, Rejection> {
    Ok(AssetRow::load(context, name)?.and_then(|asset| asset.registration))
}

pub fn require_right_to_issue(context: &mut Context<'_>, name: &str, owner: &PublicKey) -> Result<(), Rejection> {
    match registration(context, name)? {
        Some(Registration { issuer, .. }) if issuer != *owner => Err(not_issuer(name)),
        Some(_) if owner == context.caller() => Ok(()),
        _ => require_admin(context, "open an account with an overdraft"),
    }
}

fn require_tidy(name: &str) -> Result<(), Rejection> {
    let is_blank = |character: char| folded(character.encode_utf8(&mut [0; 4])).is_empty();
    if name.starts_with(is_blank) || name.ends_with(is_blank) {
        return Err(Rejection::invalid(format_args!("asset \"{name}\" starts or ends with a space")));
    }
    Ok(())
}

/// For an account that is being opened.
pub fn require_distinct(context: &mut Context<'_>, name: &str) -> Result<(), Rejection> {
    if AssetRow::load(context, name)?.is_some() {
        return Ok(());
    }
    if let Some(other) = load::<String>(context, &folded_key(name))? {
        return Err(lookalike(name, &other));
    }
    migration::require_done(context).and(require_tidy(name))
}

/// It goes before a lookalike that is not registered, or anybody could take the name first.
pub fn register(context: &mut Context<'_>, name: &str, registration: Registration) -> Result<(), Rejection> {
    require_admin(context, "register an asset")?;
    check_name("an asset's name", name)?;
    require_tidy(name)?;
    migration::require_done(context)?;
    let Registration { scale, issuer, cap } = registration;
    if scale > MAX_SCALE || cap.is_some_and(|cap| cap < 0) {
        return Err(Rejection::invalid(format_args!("a scale is at most {MAX_SCALE}, and a cap is not negative")));
    }
    if let Some(other) = load::<String>(context, &folded_key(name))?.filter(|other| other != name)
        && self::registration(context, &other)?.is_some()
    {
        return Err(lookalike(name, &other));
    }
    let mut asset = AssetRow::load(context, name)?.unwrap_or_default();
    if let Some(first) = asset.registration.filter(|first| first.scale != scale) {
        return Err(Rejection::invalid(format_args!("the scale of \"{name}\" is {}, and never changes", first.scale)));
    }
    if cap.is_some_and(|cap| asset.issued > cap.unsigned_abs()) {
        return Err(Rejection::new("over_cap", format_args!("{} of \"{name}\" is issued already", asset.issued)));
    }
    asset.registration = Some(Registration { issuer: context.party_of(&issuer), ..registration });
    context.put(&folded_key(name), codec::encode(name))?;
    asset.store(context, name)
}

pub fn show(context: &mut Context<'_>, name: &str) -> Result<Asset, Rejection> {
    check_name("an asset's name", name)?;
    migration::require_done(context)?;
    let unknown = || Rejection::new("unknown_asset", format_args!("there is no asset \"{name}\""));
    let AssetRow { issued, registration } = AssetRow::load(context, name)?.ok_or_else(unknown)?;
    let may_see = context.caller_is_auditor() || registration.is_some_and(|it| it.issuer == *context.caller());
    let issued = may_see.then(|| issued.try_into().unwrap_or(Amount::MAX));
    Ok(Asset { registration, issued, rule: rules::of(context, name)? })
}
