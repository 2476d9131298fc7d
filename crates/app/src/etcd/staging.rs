//! Joins an operation that came in two requests. Taking the first part removes it, so the whole runs once.

use quorate_types::{Millis, Nonce};

use crate::{Context, Rejection};

const KEPT_FOR: Millis = 600_000;

/// It is the key of its timer too.
fn key(context: &Context<'_>, id: Nonce) -> Vec<u8> {
    [b"s", &context.caller().0[..], &id].concat()
}

pub fn keep(context: &mut Context<'_>, id: Nonce, first: Vec<u8>) -> Result<(), Rejection> {
    let (key, expiry) = (key(context, id), context.time().saturating_add(KEPT_FOR));
    context.set_timer(expiry, &key)?;
    context.put(&key, [&expiry.to_le_bytes()[..], &first].concat())
}

pub fn take(context: &mut Context<'_>, id: Nonce, rest: &[u8]) -> Result<Vec<u8>, Rejection> {
    let key = key(context, id);
    let kept = context.get(&key).unwrap_or_default();
    let (expiry, first) = kept.split_first_chunk().ok_or_else(|| Rejection::invalid("its first part is not there"))?;
    context.cancel_timer(Millis::from_le_bytes(*expiry), &key);
    context.delete(&key);
    Ok([first, rest].concat())
}
