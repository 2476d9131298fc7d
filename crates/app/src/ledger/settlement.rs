//! What follows a hold or an offer: it is accepted, posted, voided, or expires. Each moves all of its legs or none.

use std::collections::{BTreeMap, BTreeSet};

use quorate_types::crypto::PublicKey;

use super::book::{Book, each_leg};
use super::record::{self, Record, Stored};
use super::transfers::check_amount;
use super::{Amount, EventKind, REFUSED_ID, Ref, Standing, Status, Step, check_name, events, migration};
use crate::{Context, Rejection};

/// One of the caller's own.
pub fn own(context: &mut Context<'_>, id: &str) -> Result<(Ref, Record), Rejection> {
    check_name("a transfer's id", id)?;
    let transfer = Ref::of(context.caller(), id);
    let why = match Stored::load(context, transfer)?.map(Stored::into_record) {
        Some(Some(record)) => return Ok((transfer, record)),
        Some(None) => format!("{REFUSED_ID}, so this party has made no transfer \"{id}\""),
        None => format!("this party has made no transfer \"{id}\""),
    };
    Err(Rejection::new("unknown_transfer", why))
}

pub fn settle_own(context: &mut Context<'_>, id: &str, step: Step) -> Result<Standing, Rejection> {
    let (transfer, _) = own(context, id)?;
    settle(context, transfer, step)
}

/// Doing the same again changes nothing, and says where the transfer stands.
pub fn settle(context: &mut Context<'_>, reference: Ref, step: Step) -> Result<Standing, Rejection> {
    let mut record = Record::load(context, reference)?.ok_or_else(|| record::unknown(reference))?;
    let (caller, sides, standing) = (*context.caller(), record.sides(context)?, record.standing_now(context));
    if record.legs_shown_to(&sides, &caller).is_empty() {
        return Err(record::unknown(reference));
    }
    let payers = BTreeSet::from_iter(sides.legs.iter().map(|(_, payer, _)| *payer));
    let (is_hold, is_offer) = (record.transfer.hold.is_some(), record.transfer.offer.is_some());
    let refuse = |code, what: &str| Rejection::new(code, format_args!("transfer \"{}\" {what}", record.transfer.id));
    match step {
        Step::Accept if !is_offer => return Err(refuse("not_an_offer", "is not an offer")),
        Step::Accept if !payers.contains(&caller) => {
            return Err(refuse("not_owner", "has no leg that this party pays"));
        }
        Step::Accept => {}
        Step::Void if is_offer && (caller == record.sender || payers.contains(&caller)) => {}
        Step::Void if is_offer => return Err(refuse("not_owner", "can be voided only by its sender or a payer")),
        _ if !is_hold => return Err(refuse("not_a_hold", "is not a hold")),
        _ if caller == sides.settler.unwrap_or(record.sender) => {}
        _ => {
            let settler = record.transfer.settler.as_ref();
            let who = settler.map_or("its sender".into(), |name| format!("the owner of account \"{name}\""));
            return Err(refuse("not_settler", &format!("can be posted or voided only by {who}")));
        }
    }
    let part = if let Step::Post(Some(amount)) = step { part_of(&record, amount)? } else { None };
    let has_accepted = record.pending.as_ref().is_some_and(|pending| pending.reserved.contains(&caller));
    match (standing.status, step) {
        (Status::Posted, Step::Accept | Step::Post(_)) if standing.part == part => return Ok(standing),
        (Status::Voided, Step::Void) => return Ok(standing),
        (Status::Offered, Step::Accept) if has_accepted => return Ok(standing),
        (Status::Posted, _) => {
            let amount = standing.part.map(|part| format!(", for {part}")).unwrap_or_default();
            return Err(refuse("hold_closed", &format!("has been posted{amount}")));
        }
        (Status::Voided, _) => return Err(refuse("hold_closed", "has been voided")),
        (Status::Expired, _) => return Err(refuse("hold_expired", "has expired")),
        (Status::Held | Status::Offered, _) => {}
    }
    let mut book = Book::new(context);
    let parties = book.load(&record.transfer)?;
    if step == Step::Accept {
        each_leg(&record.transfer.legs, |leg| book.check_leg(leg))?;
        book.reserve(&record.transfer.legs, &caller)?;
        let reserved = &mut record.pending.as_mut().expect("it is open").reserved;
        reserved.insert(caller);
        let is_complete = payers.is_subset(reserved);
        let told = BTreeSet::from_iter(payers.into_iter().chain([record.sender]));
        events::about_transfer(book.context, &told, EventKind::Accepted, reference, Some(caller))?;
        if !is_complete {
            return book.save().and_then(|()| record.store(context, reference));
        }
    }
    let status = if step == Step::Void { Status::Voided } else { Status::Posted };
    let standing = Standing { part, ..Standing::now(status, book.context) };
    close(book, parties, (reference, record), standing)
}

/// `None` if the amount is all of it.
fn part_of(record: &Record, amount: Amount) -> Result<Option<Amount>, Rejection> {
    check_amount(amount)?;
    match &record.transfer.legs[..] {
        [leg] if amount <= leg.amount => Ok(Some(amount).filter(|_| amount < leg.amount)),
        [leg] => Err(Rejection::new("over_held", format_args!("the hold is for {}, and not {amount}", leg.amount))),
        _ => Err(Rejection::invalid("only a hold with one leg can be posted in part")),
    }
}

pub fn expire(context: &mut Context<'_>, reference: Ref) -> Result<(), Rejection> {
    let Some(record) = Record::load(context, reference)?.filter(|it| it.pending.is_some()) else { return Ok(()) };
    let (standing, mut book) = (Standing::now(Status::Expired, context), Book::new(context));
    let parties = book.load(&record.transfer)?;
    close(book, parties, (reference, record), standing).map(drop)
}

fn close(
    mut book: Book<'_, '_>,
    mut parties: BTreeSet<PublicKey>,
    (reference, mut record): (Ref, Record),
    standing: Standing,
) -> Result<Standing, Rejection> {
    let pending = record.pending.take().expect("it is open");
    book.context.cancel_timer(pending.expiry, &reference.0);
    book.count_incoming(&record.transfer, -1);
    let mut held = BTreeMap::<&str, Amount>::new();
    for leg in &record.transfer.legs {
        if pending.reserved.is_empty() || pending.reserved.contains(&book.owner(&leg.from)) {
            *held.entry(&leg.from).or_default() += leg.amount;
        }
    }
    for (name, amount) in held {
        if !pending.reserved.is_empty() || migration::take_hold(book.context, name, pending.expiry, reference) {
            book.release(name, amount)?;
        }
    }
    record.standing = standing;
    let kind = match standing.status {
        Status::Posted => {
            let legs = record.paid_legs();
            book.pay_released(&legs)?;
            record.links = book.link(reference, &legs)?;
            EventKind::Posted
        }
        Status::Voided => EventKind::Voided,
        _ => EventKind::Expired,
    };
    parties.insert(record.sender);
    events::about_transfer(book.context, &parties, kind, reference, None)?;
    record.store(book.context, reference)?;
    book.save().map(|()| standing)
}
