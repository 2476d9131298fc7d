//! An account's entries. Each transfer links to the one before it, so an entry costs no write of its own.
//!
//! Every 16th entry is also indexed by its height. So any moment is one seek and at most 16 reads away.
//!
//! Keys: `i`, an account, a height and an entry's serial; its transfer.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::codec;

use super::accounts::{self, Row};
use super::book::accounts_of;
use super::record::Record;
use super::{
    Amount, Cursor, Entry, MAX_PAGE_READ_BYTES, Period, Position, Ref, Standing, Statement, StatementPage, Transfer,
    check_limit, damaged, dates, first_entry, migration,
};
use crate::{Context, Rejection};

const INDEX_INTERVAL: u64 = 16;
/// That of an account's last entry under version 1. Its earlier ones count down from there.
pub const FIRST_SERIAL: u64 = 1 << 63;

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct HistoryLink {
    pub balance: Amount,
    pub previous: Option<Cursor>,
}

/// An account's last entry.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Latest {
    pub transfer: Ref,
    pub serial: u64,
    /// It was posted no later than this.
    pub height: u64,
}

/// An entry's height and serial, by which entries are in order.
type Place = (u64, u64);

fn position((height, serial): Place) -> Position {
    (u128::from(height) << 64 | u128::from(serial)).to_be_bytes()
}

fn place_of(position: Position) -> Place {
    let both = u128::from_be_bytes(position);
    ((both >> 64) as u64, both as u64)
}

fn index_prefix(name: &str) -> Vec<u8> {
    [&[b'i', name.len() as u8], name.as_bytes()].concat()
}

pub fn index(context: &mut Context<'_>, name: &str, place: Place, transfer: Ref) -> Result<(), Rejection> {
    if !place.1.is_multiple_of(INDEX_INTERVAL) {
        return Ok(());
    }
    context.put(&[&index_prefix(name)[..], &position(place)].concat(), transfer.0.into())
}

pub fn extend(context: &mut Context<'_>, name: &str, row: &mut Row, transfer: Ref) -> Result<HistoryLink, Rejection> {
    let (height, serial) = (context.height(), row.latest.map_or(FIRST_SERIAL, |latest| latest.serial) + 1);
    let previous = row.latest.replace(Latest { transfer, serial, height }).map(|latest| latest.transfer.0);
    index(context, name, (height, serial), transfer).map(|()| HistoryLink { balance: row.balance, previous })
}

/// With the one before it. `None` if that transfer was not posted to this account. It counts the `bytes` read.
pub fn entry(
    context: &mut Context<'_>,
    name: &str,
    transfer: Ref,
    bytes: &mut usize,
) -> Result<Option<(Entry, Option<Ref>)>, Rejection> {
    let Some(record) = Record::load(context, transfer)? else { return Ok(None) };
    let place = accounts_of(&record.transfer.legs).into_iter().position(|each| each == name);
    let Some(link) = place.and_then(|place| record.links.get(place).copied()) else { return Ok(None) };
    *bytes += codec::encoded_len(&record);
    let Record { sender, mut transfer, standing, .. } = record;
    transfer.legs.retain(|leg| leg.from == name || leg.to == name);
    transfer.legs.iter_mut().for_each(|leg| leg.amount = standing.part.unwrap_or(leg.amount));
    let entry = Entry { sender, transfer, posted: Standing { part: None, ..standing }, balance: link.balance };
    Ok(Some((entry, link.previous.map(Ref))))
}

/// Some of the entries that directly follow a place, oldest first, and the balance before them.
fn entries_after(
    context: &mut Context<'_>,
    (name, row): (&str, &Row),
    after: Place,
    bytes: &mut usize,
) -> Result<(Amount, Vec<(Place, Entry)>), Rejection> {
    let Some(latest) = row.latest.filter(|it| (it.height, it.serial) > after) else {
        return Ok((row.balance, Vec::new()));
    };
    let (mut next, mut serial) = (Some(latest.transfer), latest.serial);
    if let Some((key, value)) = first_entry(context, &index_prefix(name), &[&position(after)[..], &[0]].concat()) {
        let (position, transfer) = key.try_into().ok().zip(value.try_into().ok()).ok_or_else(|| damaged(context))?;
        (next, serial) = (Some(Ref(transfer)), place_of(position).1);
    }
    let (mut entries, mut before) = (Vec::new(), 0);
    while let Some(transfer) = next {
        let (entry, previous) = entry(context, name, transfer, bytes)?.ok_or_else(|| damaged(context))?;
        if (entry.posted.height, serial) <= after {
            before = entry.balance;
            break;
        }
        entries.push(((entry.posted.height, serial), entry));
        (next, serial) = (previous, serial - 1);
    }
    entries.reverse();
    Ok((before, entries))
}

pub fn balance_at(
    context: &mut Context<'_>,
    name: &str,
    row: &Row,
    height: u64,
    bytes: &mut usize,
) -> Result<Amount, Rejection> {
    entries_after(context, (name, row), (height, u64::MAX), bytes).map(|(balance, _)| balance)
}

pub fn statement(
    context: &mut Context<'_>,
    name: &str,
    period: Period,
    from: Option<Position>,
    limit: u32,
) -> Result<StatementPage, Rejection> {
    let (limit, row, mut bytes) = (check_limit(limit)?, accounts::visible(context, name)?, 0);
    migration::require_done(context)?;
    let last = dates::height_at(context, period.until)?;
    let start = (dates::height_at(context, period.after)?.min(last), u64::MAX);
    let opening = balance_at(context, name, &row, start.0, &mut bytes)?;
    let mut page = StatementPage { asset: row.asset.clone(), opening, entries: Vec::new(), next: None };
    let mut after = from.map_or(start, place_of).max(start);
    loop {
        let (_, entries) = entries_after(context, (name, &row), after, &mut bytes)?;
        let is_large = bytes >= MAX_PAGE_READ_BYTES && !page.entries.is_empty();
        if entries.is_empty() {
            return Ok(page);
        }
        for (place, entry) in entries {
            if place.0 > last {
                return Ok(page);
            }
            if page.entries.len() == limit || is_large {
                return Ok(StatementPage { next: Some(position(after)), ..page });
            }
            page.entries.push(entry);
            after = place;
        }
    }
}

/// Each entry has only what version 1 knows of, so that no payer can make it unreadable to an older client.
pub fn newest_first(
    context: &mut Context<'_>,
    name: &str,
    from: Option<Cursor>,
    limit: u32,
) -> Result<Statement, Rejection> {
    let (limit, latest, mut bytes) = (check_limit(limit)?, accounts::visible(context, name)?.latest, 0);
    let mut page = Statement { entries: Vec::new(), next: from.or(latest.map(|latest| latest.transfer.0)) };
    while let Some(place) = page.next.filter(|_| page.entries.len() < limit && bytes < MAX_PAGE_READ_BYTES) {
        let foreign = || Rejection::invalid("the cursor is not from this account's history");
        let (entry, previous) = entry(context, name, Ref(place), &mut bytes)?.ok_or_else(foreign)?;
        let Transfer { id, legs, memo, hold, .. } = entry.transfer;
        page.entries.push(Entry { transfer: Transfer { legs, memo, hold, ..Transfer::new(id) }, ..entry });
        page.next = previous.map(|previous| previous.0);
    }
    Ok(page)
}
