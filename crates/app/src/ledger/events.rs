//! What each party is told. An event only names its transfer, which is filled in when the event is read.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::codec;
use quorate_types::crypto::PublicKey;
use quorate_types::message::RawEvent;

use super::record::Record;
use super::{Event, EventKind, MAX_PAGE_READ_BYTES, Ref, check_limit, damaged};
use crate::{Context, Rejection};

/// About what it takes to read the rows of a leg's accounts.
const LEG_BYTES: usize = 512;

#[derive(BorshSerialize, BorshDeserialize)]
enum Subject {
    Account(String),
    Transfer(Ref, Option<PublicKey>),
}

pub fn about_account(context: &mut Context<'_>, to: &PublicKey, kind: EventKind, name: &str) -> Result<(), Rejection> {
    context.emit(to, &codec::encode(&(kind, Subject::Account(name.into())))).map(drop)
}

pub fn about_transfer(
    context: &mut Context<'_>,
    to: &BTreeSet<PublicKey>,
    kind: EventKind,
    transfer: Ref,
    by: Option<PublicKey>,
) -> Result<(), Rejection> {
    let data = codec::encode(&(kind, Subject::Transfer(transfer, by)));
    to.iter().try_for_each(|party| context.emit(party, &data).map(drop))
}

pub fn page(context: &mut Context<'_>, of: Option<PublicKey>, from: u64, limit: u32) -> Result<Vec<Event>, Rejection> {
    check_limit(limit)?;
    let party = of.map_or(*context.caller(), |key| context.party_of(&key));
    if party != *context.caller() && !context.caller_is_auditor() {
        return Err(Rejection::denied("those are another party's events, and this key may not read the whole ledger"));
    }
    let (mut events, mut bytes) = (Vec::new(), 0);
    for RawEvent { number, height, time, data, .. } in context.events(&party, from, limit) {
        let (kind, subject) = codec::decode(&data).map_err(|_| damaged(context))?;
        let mut event = Event { number, height, time, kind, account: None, transfer: None, by: None };
        match subject {
            Subject::Account(name) => event.account = Some(name),
            Subject::Transfer(transfer, by) => {
                let mut record = Record::load(context, transfer)?.ok_or_else(|| damaged(context))?;
                bytes += codec::encoded_len(&record) + LEG_BYTES * record.transfer.legs.len();
                if kind == EventKind::Posted {
                    record.transfer.legs = record.paid_legs();
                }
                if party != record.sender {
                    let shown = record.legs_shown_to(&record.sides(context)?, &party);
                    record.transfer.legs = shown.iter().map(|&place| record.transfer.legs[place].clone()).collect();
                }
                (event.transfer, event.by) = (Some((record.sender, record.transfer)), by);
            }
        }
        events.push(event);
        if bytes >= MAX_PAGE_READ_BYTES {
            break;
        }
    }
    Ok(events)
}
