//! Finds the block that a date means: the last one that is dated no later.
//!
//! Dates go back when wrong clocks are put right, so the blocks fall into runs, in each of which they only rise.
//! Version 1's are run 0.
//!
//! Keys: `c`, a run and a date, the height; `c` alone, the last block that was noted.

use quorate_types::{Millis, codec};

use super::{Moment, damaged, first_entry, load};
use crate::{Context, Rejection};

const DATES: &[u8] = b"c";

/// Its run, height and date.
fn last_noted(context: &mut Context<'_>) -> Result<(u32, u64, Millis), Rejection> {
    Ok(load(context, DATES)?.unwrap_or((1, 0, 0)))
}

fn run_prefix(run: u32) -> Vec<u8> {
    [DATES, &run.to_be_bytes()].concat()
}

/// Later dates come first, since a scan goes only forward.
fn key(run: u32, date: Millis) -> Vec<u8> {
    [&run_prefix(run)[..], &(!date).to_be_bytes()].concat()
}

/// For a block that opens an account or moves money.
pub fn note_block(context: &mut Context<'_>) -> Result<(), Rejection> {
    let ((run, noted, before), height, date) = (last_noted(context)?, context.height(), context.date());
    if noted == height {
        return Ok(());
    }
    let run = run.saturating_add((date < before).into());
    context.put(DATES, codec::encode(&(run, height, date)))?;
    context.put(&key(run, date), codec::encode(&height))
}

pub fn note_old_block(context: &mut Context<'_>, height: u64, date: Millis) -> Result<(), Rejection> {
    match load::<u64>(context, &key(0, date))? {
        Some(noted) if noted >= height => Ok(()),
        _ => context.put(&key(0, date), codec::encode(&height)),
    }
}

pub fn height_at(context: &mut Context<'_>, Moment { height, time }: Moment) -> Result<u64, Rejection> {
    if time == Millis::MAX {
        return Ok(height);
    }
    for run in (0..=last_noted(context)?.0).rev() {
        if let Some((_, found)) = first_entry(context, &run_prefix(run), &(!time).to_be_bytes()) {
            return codec::decode(&found).map(|found| height.min(found)).map_err(|_| damaged(context));
        }
    }
    Ok(0)
}
