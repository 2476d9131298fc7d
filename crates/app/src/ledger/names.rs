//! Tells names that only look different, and keeps a prefix of account names for one party.
//!
//! Keys: `p` and a folded prefix, its party; `p` alone, the lengths that prefixes have had.

use std::collections::BTreeSet;

use quorate_types::codec;
use quorate_types::crypto::PublicKey;

use super::{MAX_PAGE_ENTRIES, accounts, check_name, load, names_under, require_admin};
use crate::{Context, Rejection};

const PREFIXES: &[u8] = b"p";
const MAX_TAKEN_NAMES: usize = 10;

/// In lower case, and with no spaces. Newer Unicode tables must change no result, so this goes no further than Cyrillic.
pub fn folded(name: &str) -> String {
    let mut folded = String::with_capacity(name.len());
    for character in name.chars() {
        match character {
            ..=' ' | '\u{7f}'..='\u{a0}' | '\u{ad}' | '\u{2000}'..='\u{200f}' | '\u{2028}'..='\u{202f}' => {}
            '\u{205f}'..='\u{206f}' | '\u{3000}' | '\u{feff}' => {}
            ..'\u{180}' | '\u{391}'..='\u{3a1}' | '\u{3a3}'..='\u{3a9}' | '\u{400}'..'\u{430}' => {
                folded.extend(character.to_lowercase())
            }
            _ => folded.push(character),
        }
    }
    folded
}

fn lengths(context: &mut Context<'_>) -> Result<BTreeSet<u16>, Rejection> {
    load(context, PREFIXES).map(Option::unwrap_or_default)
}

/// The longest prefix decides. Its party may open such an account for anybody, and the admins for that party.
pub fn require_free(context: &mut Context<'_>, name: &str, owner: &PublicKey) -> Result<(), Rejection> {
    let whole = folded(name);
    for prefix in lengths(context)?.into_iter().rev().filter_map(|length| whole.get(..length.into())) {
        match load::<PublicKey>(context, &[PREFIXES, prefix.as_bytes()].concat())? {
            None => {}
            Some(party) if party == *context.caller() || (party == *owner && context.caller_is_admin()) => break,
            Some(party) => {
                let why = format_args!("names that start like \"{prefix}\" are kept for party {party:.16}");
                return Err(Rejection::new("name_reserved", why));
            }
        }
    }
    Ok(())
}

/// With no party, it frees the prefix. Returns some accounts under it that other parties have already, and keep.
pub fn reserve(context: &mut Context<'_>, prefix: &str, party: Option<PublicKey>) -> Result<Vec<String>, Rejection> {
    require_admin(context, "reserve a prefix")?;
    let short = folded(prefix);
    [prefix, &short].into_iter().try_for_each(|it| check_name("a prefix", it))?;
    let key = [PREFIXES, short.as_bytes()].concat();
    let Some(party) = party.map(|key| context.party_of(&key)) else {
        context.delete(&key);
        return Ok(Vec::new());
    };
    let mut lengths = lengths(context)?;
    lengths.insert(short.len() as u16);
    context.put(PREFIXES, codec::encode(&lengths))?;
    context.put(&key, codec::encode(&party))?;
    let mut taken = Vec::new();
    let existing = names_under(context, accounts::ACCOUNTS, prefix, MAX_PAGE_ENTRIES as usize);
    for name in existing.into_iter().take_while(|name| name.starts_with(prefix)) {
        if taken.len() < MAX_TAKEN_NAMES && accounts::read(context, &name)?.owner != party {
            taken.push(name);
        }
    }
    Ok(taken)
}
