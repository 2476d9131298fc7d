//! Transfers and holds. Each is stored for good under its sender and id, so a repeat moves nothing.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::codec;
use quorate_types::crypto::{Digest, Domain, PublicKey};

use super::book::{Book, Hold};
use crate::ledger::{Cursor, Leg, MAX_HOLD, MAX_LEGS, MAX_MEMO_BYTES, Standing, Status, Transfer, check_name, load};
use crate::{Context, Rejection};

/// Refusals that a later block might not give.
const PASSING: [&str; 4] = ["overdraft", "unknown_account", "overflow", "too_many_holds"];

#[derive(BorshSerialize, BorshDeserialize)]
pub struct StoredTransfer {
    pub sender: PublicKey,
    pub transfer: Transfer,
    pub made: Standing,
    /// Of a hold that has been posted or voided.
    pub closed: Option<Standing>,
    /// Once it is posted: one for each account that it touches, in order of name.
    pub links: Vec<HistoryLink>,
}

/// An account's history is a list through its transfers, so it costs no write of its own.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct HistoryLink {
    pub balance: i64,
    pub previous: Option<Cursor>,
}

/// An id whose transfers have all been refused holds `None`, so that a fresh id costs only one read.
fn record_key(place: &Cursor) -> Vec<u8> {
    [b"t", &place[..]].concat()
}

pub fn record_at(context: &mut Context<'_>, place: &Cursor) -> Result<Option<StoredTransfer>, Rejection> {
    load(context, &record_key(place)).map(Option::flatten)
}

fn store(context: &mut Context<'_>, place: &Cursor, record: Option<&StoredTransfer>) -> Result<(), Rejection> {
    context.put(&record_key(place), codec::encode(&record))
}

pub fn refusal_key(sender: &PublicKey, transfer: &Transfer) -> Vec<u8> {
    [b"r", &Digest::of(Domain::RefusedTransfer, &(sender, transfer)).0[..]].concat()
}

fn place_of(sender: &PublicKey, id: &str) -> Cursor {
    Digest::of(Domain::Transfer, &(sender, id)).0
}

impl StoredTransfer {
    pub fn hold(&self, place: Cursor) -> Option<Hold> {
        Some(Hold { transfer: place, expiry: self.made.time.saturating_add(self.transfer.hold?) })
    }

    fn standing(&self, hold: Option<Hold>, context: &Context<'_>) -> Standing {
        let expired = hold.is_some_and(|hold| hold.expiry <= context.time());
        self.closed.unwrap_or(if expired { Standing { status: Status::Expired, ..self.made } } else { self.made })
    }

    fn post(&mut self, book: &mut Book<'_, '_>, place: Cursor) -> Result<(), Rejection> {
        book.pay(&self.transfer.legs)?;
        let rows = book.rows.values_mut();
        self.links = rows
            .map(|row| HistoryLink { balance: row.account.balance as i64, previous: row.latest.replace(place) })
            .collect();
        Ok(())
    }
}

fn check(Transfer { id, legs, memo, hold, .. }: &Transfer) -> Result<(), Rejection> {
    check_name("a transfer's id", id)?;
    if !(1..=MAX_LEGS).contains(&legs.len()) {
        return Err(Rejection::invalid(format_args!("a transfer has from 1 to {MAX_LEGS} legs, not {}", legs.len())));
    }
    if memo.len() > MAX_MEMO_BYTES {
        return Err(Rejection::invalid(format_args!("a memo is at most {MAX_MEMO_BYTES} bytes, not {}", memo.len())));
    }
    if hold.is_some_and(|length| !(1..=MAX_HOLD).contains(&length)) {
        return Err(Rejection::invalid("a hold lasts from 1 ms to 366 days"));
    }
    legs.iter().try_for_each(|Leg { from, to, amount }| match amount {
        0 => Err(Rejection::new("zero_amount", "an amount must not be zero")),
        ..0 => Err(Rejection::new("negative_amount", "an amount must not be negative")),
        _ if from == to => Err(Rejection::new("same_account", "a leg must be between two accounts")),
        _ => Ok(()),
    })
}

pub fn make(context: &mut Context<'_>, transfer: Transfer) -> Result<Standing, Rejection> {
    check(&transfer)?;
    let (sender, place) = (*context.caller(), place_of(context.caller(), &transfer.id));
    match load::<Option<StoredTransfer>>(context, &record_key(&place))? {
        Some(Some(first)) if first.transfer == transfer => return Ok(first.made),
        Some(other) => check_reuse(context, &transfer, other.is_some())?,
        None => {}
    }
    let made = Standing::now(if transfer.hold.is_some() { Status::Held } else { Status::Posted }, context);
    let mut record = StoredTransfer { sender, transfer, made, closed: None, links: Vec::new() };
    let hold = record.hold(place);
    match enter(Book::new(context), &mut record, place, hold) {
        Ok(()) => store(context, &place, Some(&record)).map(|()| made),
        Err(rejection) if PASSING.contains(&rejection.code()) => {
            context.put(&refusal_key(&sender, &record.transfer), codec::encode(&(made.height, &rejection)))?;
            store(context, &place, None)?;
            context.keep_despite_rejection();
            Err(rejection)
        }
        Err(rejection) => Err(rejection),
    }
}

fn check_reuse(context: &mut Context<'_>, transfer: &Transfer, taken: bool) -> Result<(), Rejection> {
    // Or a slow copy could move money after its sender had been told that it was refused.
    if let Some((height, first)) = load::<(u64, Rejection)>(context, &refusal_key(context.caller(), transfer))? {
        return Err(Rejection::new(
            first.code(),
            format_args!("{first} (in block {height}; to try again, use a new id)"),
        ));
    }
    if taken {
        let reason = format_args!("the id \"{}\" is taken by a transfer with other contents", transfer.id);
        return Err(Rejection::new("id_reused", reason));
    }
    Ok(())
}

fn enter(
    mut book: Book<'_, '_>,
    record: &mut StoredTransfer,
    place: Cursor,
    hold: Option<Hold>,
) -> Result<(), Rejection> {
    record.transfer.legs.iter().try_for_each(|leg| book.check_leg(leg))?;
    match hold {
        Some(hold) => record.transfer.legs.iter().try_for_each(|leg| book.reserve(leg, hold))?,
        None => record.post(&mut book, place)?,
    }
    book.save()
}

fn own(context: &mut Context<'_>, id: &str) -> Result<(Cursor, StoredTransfer), Rejection> {
    check_name("a transfer's id", id)?;
    let place = place_of(context.caller(), id);
    let unknown = || Rejection::new("unknown_transfer", format_args!("this key has made no transfer \"{id}\""));
    Ok((place, record_at(context, &place)?.ok_or_else(unknown)?))
}

/// Posts or voids a hold. Doing the same again returns the first result.
pub fn close(context: &mut Context<'_>, id: &str, status: Status) -> Result<Standing, Rejection> {
    let (place, mut record) = own(context, id)?;
    let refuse = |code, what| Rejection::new(code, format_args!("transfer \"{id}\" {what}"));
    let hold = record.hold(place).ok_or_else(|| refuse("not_a_hold", "is not a hold"))?;
    let standing = record.standing(Some(hold), context);
    match standing.status {
        same if same == status => return Ok(standing),
        Status::Posted => return Err(refuse("hold_closed", "has been posted")),
        Status::Voided => return Err(refuse("hold_closed", "has been voided")),
        Status::Expired => return Err(refuse("hold_expired", "has expired")),
        _ => {}
    }
    let closed = *record.closed.insert(Standing::now(status, context));
    let mut book = Book::new(context);
    record.transfer.legs.iter().try_for_each(|leg| book.release(leg, hold))?;
    if status == Status::Posted {
        record.post(&mut book, place)?;
    }
    book.save()?;
    store(context, &place, Some(&record)).map(|()| closed)
}

pub fn find(context: &mut Context<'_>, id: &str) -> Result<(Transfer, Standing), Rejection> {
    let (place, record) = own(context, id)?;
    let standing = record.standing(record.hold(place), context);
    Ok((record.transfer, standing))
}
