//! Makes transfers of every kind. An id gets one answer: its transfer, or its refusal, is stored for good.

use std::collections::BTreeSet;

use quorate_types::crypto::{Digest, Domain, PublicKey};

use super::book::{Book, each_leg};
use super::record::{self, Pending, Record, Sides, Stored};
use super::{
    Details, EventKind, Leg, MAX_HOLD, MAX_LEGS, MAX_MEMO_BYTES, Ref, Reversal, Standing, Status, Transfer,
    check_metadata, check_name, events, load, settlement, v1,
};
use crate::{Context, Rejection};

pub fn check_amount(amount: i128) -> Result<(), Rejection> {
    match amount {
        0 => Err(Rejection::new("zero_amount", "an amount must not be zero")),
        ..0 => Err(Rejection::new("negative_amount", "an amount must not be negative")),
        _ => Ok(()),
    }
}

impl Transfer {
    /// Refuses what no ledger could take. Such a refusal does not use up the id.
    pub fn check(&self) -> Result<(), Rejection> {
        let Self { id, legs, memo, hold, settler, offer, reverses, metadata } = self;
        check_name("a transfer's id", id)?;
        check_metadata(metadata)?;
        settler.iter().try_for_each(|name| check_name("an account's name", name))?;
        reverses.and_then(|reversal| reversal.amount).into_iter().try_for_each(check_amount)?;
        let kinds = [hold.is_some(), offer.is_some(), reverses.is_some()].into_iter().filter(|&is| is).count();
        let flaw: String = match () {
            () if kinds > 1 => "a transfer is at most one of a hold, an offer and a reversal".into(),
            () if settler.is_some() && hold.is_none() => "only a hold has a settler".into(),
            () if reverses.is_some() && !legs.is_empty() => "a reversal has no legs of its own".into(),
            () if reverses.is_none() && !(1..=MAX_LEGS).contains(&legs.len()) => {
                format!("a transfer has from 1 to {MAX_LEGS} legs, not {}", legs.len())
            }
            () if memo.len() > MAX_MEMO_BYTES => {
                format!("a memo is at most {MAX_MEMO_BYTES} bytes, not {}", memo.len())
            }
            () if hold.or(*offer).is_some_and(|length| !(1..=MAX_HOLD).contains(&length)) => {
                "a hold or an offer lasts from 1 ms to 366 days".into()
            }
            () => return each_leg(legs, check_leg),
        };
        Err(Rejection::invalid(flaw))
    }
}

fn check_leg(Leg { from, to, amount }: &Leg) -> Result<(), Rejection> {
    check_amount(*amount)?;
    [from, to].into_iter().try_for_each(|name| check_name("an account's name", name))?;
    if from == to { Err(Rejection::new("same_account", "a leg must be between two accounts")) } else { Ok(()) }
}

fn contents_of(sender: &PublicKey, transfer: &Transfer) -> Digest {
    Digest::of(Domain::RefusedTransfer, &(sender, transfer))
}

pub fn make(context: &mut Context<'_>, transfer: Transfer) -> Result<Standing, Rejection> {
    transfer.check()?;
    let (sender, reference) = (*context.caller(), Ref::of(context.caller(), &transfer.id));
    if let Some(first) = Stored::load(context, reference)? {
        return repeat(context, &transfer, first);
    }
    let standing = Standing::now(Status::Posted, context);
    let mut record = Record { sender, transfer, standing, pending: None, links: Vec::new(), reversed: Vec::new() };
    match enter(context, &mut record, reference) {
        Ok(()) => record.store(context, reference),
        // Or a slow copy could move money after its sender had been told that it was refused.
        Err(why) => {
            let contents = contents_of(&sender, &as_sent(record.transfer));
            Stored::Refused { contents, height: standing.height, why: why.clone() }.store(context, reference)?;
            context.keep_despite_rejection();
            Err(why)
        }
    }
}

fn as_sent(mut transfer: Transfer) -> Transfer {
    if transfer.reverses.is_some() {
        transfer.legs.clear();
    }
    transfer
}

fn repeat(context: &mut Context<'_>, transfer: &Transfer, first: Stored) -> Result<Standing, Rejection> {
    let reused = |by| Rejection::new("id_reused", format_args!("the id \"{}\" is taken by {by}", transfer.id));
    let refusal = match first {
        Stored::Refused { contents, height, why } => {
            Some((height, why)).filter(|_| contents == contents_of(context.caller(), transfer))
        }
        Stored::RefusedUnderVersion1 => load(context, &v1::transfers::refusal_key(context.caller(), transfer))?,
        made => {
            let record = made.into_record().expect("it was made");
            let standing = record.standing_now(context);
            let is_same = as_sent(record.transfer) == *transfer;
            return if is_same { Ok(standing) } else { Err(reused("a transfer with other contents")) };
        }
    };
    let (height, why): (u64, Rejection) = refusal.ok_or_else(|| reused("a refused transfer with other contents"))?;
    Err(Rejection::new(why.code(), format_args!("{why} (in block {height}; to try again, use a new id)")))
}

/// If it refuses, it has moved nothing.
fn enter(context: &mut Context<'_>, record: &mut Record, reference: Ref) -> Result<(), Rejection> {
    let original = record.transfer.reverses.map(|reversal| reverse(context, reversal, &mut record.transfer));
    let (original, mut book) = (original.transpose()?, Book::new(context));
    let (sender, transfer) = (record.sender, &record.transfer);
    let mut parties = book.load(transfer)?;
    parties.insert(sender);
    each_leg(&transfer.legs, |leg| {
        if transfer.offer.is_none() && book.owner(&leg.from) != sender {
            let why = format_args!("only its owner may spend from account \"{}\"", leg.from);
            return Err(Rejection::new("not_owner", why));
        }
        book.check_leg(leg)
    })?;
    let awaits_others = transfer.legs.iter().any(|leg| book.owner(&leg.from) != sender);
    let kind = match transfer.hold.or(transfer.offer.filter(|_| awaits_others)) {
        Some(length) => {
            book.reserve(&transfer.legs, &sender)?;
            book.count_incoming(transfer, 1);
            let expiry = book.context.time().saturating_add(length);
            book.context.set_timer(expiry, &reference.0)?;
            record.pending = Some(Pending { expiry, reserved: BTreeSet::from([sender]) });
            record.standing.status = if awaits_others { Status::Offered } else { Status::Held };
            if awaits_others { EventKind::Offered } else { EventKind::Held }
        }
        None => {
            book.pay(&transfer.legs)?;
            record.links = book.link(reference, &transfer.legs)?;
            EventKind::Posted
        }
    };
    book.save()?;
    if let Some((its_ref, original)) = original {
        original.store(context, its_ref)?;
    }
    events::about_transfer(context, &parties, kind, reference, None)
}

/// Gives the reversal its legs. Returns the original, as it is to be stored if they are paid.
fn reverse(context: &mut Context<'_>, reversal: Reversal, transfer: &mut Transfer) -> Result<(Ref, Record), Rejection> {
    let (Reversal { of, leg, amount }, caller) = (reversal, *context.caller());
    let (mut original, sides, shown) = shown_to_caller(context, of)?;
    let refuse = |code, what: &str| Err(Rejection::new(code, format_args!("transfer {of:.16} {what}")));
    if original.standing.status != Status::Posted || original.transfer.reverses.is_some() {
        return refuse("not_reversible", "has not been posted, or is itself a reversal");
    }
    let chosen = shown.into_iter().zip(1..).filter(|&(_, number)| leg.is_none_or(|leg| leg == number));
    let places = Vec::from_iter(chosen.map(|(place, _)| place).filter(|&place| sides.legs[place].2 == caller));
    match places.len() {
        0 => return refuse("not_owner", "can be reversed only by its payee, and has no such leg that paid this party"),
        2.. if amount.is_some() => return refuse("invalid", "paid this party in several legs, so name one"),
        _ => {}
    }
    let paid = original.paid_legs();
    original.reversed.resize(paid.len(), 0);
    // The last first, since it may have spent what an earlier one brought in.
    for place in places.into_iter().rev() {
        let left = paid[place].amount - original.reversed[place];
        match amount.unwrap_or(left) {
            0 => {}
            amount if amount > left => return refuse("over_reversed", &format!("has only {left} left to pay back")),
            amount => {
                original.reversed[place] += amount;
                transfer.legs.push(Leg { from: paid[place].to.clone(), to: paid[place].from.clone(), amount });
            }
        }
    }
    if transfer.legs.is_empty() { refuse("over_reversed", "has been paid back in full") } else { Ok((of, original)) }
}

/// With the places of the legs that the caller may see, of which there is at least one.
fn shown_to_caller(context: &mut Context<'_>, transfer: Ref) -> Result<(Record, Sides, Vec<usize>), Rejection> {
    let record = Record::load(context, transfer)?.ok_or_else(|| record::unknown(transfer))?;
    let sides = record.sides(context)?;
    let shown = record.legs_shown_to(&sides, context.caller());
    // An auditor that has a part in it gets that part's view, which is what its receipt is for.
    let shown = if shown.is_empty() && context.caller_is_auditor() { (0..sides.legs.len()).collect() } else { shown };
    if shown.is_empty() { Err(record::unknown(transfer)) } else { Ok((record, sides, shown)) }
}

pub fn show(context: &mut Context<'_>, transfer: Ref) -> Result<Details, Rejection> {
    let (record, sides, shown) = shown_to_caller(context, transfer)?;
    let standing = record.standing_now(context);
    let Record { sender, mut transfer, pending, reversed, .. } = record;
    let pending = pending.filter(|_| standing.status != Status::Expired);
    let awaits = |payer: &PublicKey| {
        standing.status == Status::Offered && pending.as_ref().is_some_and(|it| !it.reserved.contains(payer))
    };
    let awaiting = BTreeSet::from_iter(shown.iter().map(|&place| sides.legs[place].1).filter(awaits));
    transfer.legs = shown.iter().map(|&place| transfer.legs[place].clone()).collect();
    Ok(Details {
        sender,
        transfer,
        standing,
        assets: shown.iter().map(|&place| sides.legs[place].0.clone()).collect(),
        reversed: shown.iter().map(|&place| reversed.get(place).copied().unwrap_or(0)).collect(),
        expiry: pending.map(|it| context.date().saturating_add(it.expiry - context.time())),
        awaiting: awaiting.into_iter().collect(),
    })
}

pub fn find(context: &mut Context<'_>, id: &str) -> Result<(Transfer, Standing), Rejection> {
    let (_, record) = settlement::own(context, id)?;
    let standing = record.standing_now(context);
    Ok((record.transfer, standing))
}
