//! Accounts, transfers and events.

mod json;
mod words;

use std::time::UNIX_EPOCH;

pub use json::*;
use quorate_app::ledger::{Moment, Period};
use quorate_types::Millis;
use quorate_types::message::Rejection;
pub use words::*;

const DAY: Millis = 24 * 3_600_000;

pub fn parse_cursor<const BYTES: usize>(text: &str) -> Result<[u8; BYTES], Rejection> {
    let bad =
        || Rejection::invalid(format_args!("a cursor is the {} hexadecimal digits of a page's `next`", 2 * BYTES));
    hex::decode(text.trim()).ok().and_then(|bytes| bytes.try_into().ok()).ok_or_else(bad)
}

/// A day in UTC, or an instant.
#[derive(Clone, Copy)]
pub struct Date {
    first: Millis,
    last: Millis,
}

pub fn parse_date(text: &str) -> Result<Date, Rejection> {
    let (text, is_day) = (text.trim(), text.trim().len() == "2000-01-01".len());
    let start = humantime::parse_rfc3339_weak(&if is_day { format!("{text}T00:00:00Z") } else { text.into() });
    let first = start.ok().and_then(|start| start.duration_since(UNIX_EPOCH).ok()).ok_or_else(|| {
        Rejection::invalid("a date is in UTC, and is written like 2026-12-31 or 2026-12-31T17:30:00Z")
    })?;
    let first = first.as_millis() as Millis;
    Ok(Date { first, last: if is_day { first + DAY - 1 } else { first } })
}

/// The end of whichever comes first.
pub fn moment(height: Option<u64>, date: Option<Date>) -> Moment {
    Moment::NOW.by_height(height.unwrap_or(u64::MAX)).by_time(date.map_or(Millis::MAX, |date| date.last))
}

/// It includes both dates.
pub fn period(since: Option<Date>, until: Option<Date>, height: Option<u64>) -> Result<Period, Rejection> {
    if since.zip(until).is_some_and(|(since, until)| since.first > until.last) {
        return Err(Rejection::invalid("the period ends before it starts"));
    }
    let after = since.map_or(Moment::START, |since| Moment::NOW.by_time(since.first.saturating_sub(1)));
    Ok(Period { after, until: moment(height, until) })
}
