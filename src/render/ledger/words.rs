//! The ledger's operations and values in words.

use std::time::Duration;

use quorate_app::ledger::{
    Account, AccountPage, AccountState, Asset, Details, Entry, Event, Leg, ListedAccount, Metadata, Moment, NewAccount,
    Op, Payee, Ref, Registration, Standing, Statement, StatementPage, Status, Step, Transfer,
};
use quorate_types::Millis;

use super::{kind_name, state_name};
use crate::render::words::{RAW, Reader, decode, listing};
use crate::render::{quoted, time};

fn length(millis: Millis) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_millis(millis))
}

fn if_some<T>(value: Option<T>, words: impl FnOnce(T) -> String) -> String {
    value.map(words).unwrap_or_default()
}

fn metadata_in_words(metadata: &Metadata) -> String {
    metadata.iter().map(|(name, value)| format!(", {} = {}", quoted(name), quoted(value))).collect()
}

pub fn payee_in_words(Payee { asset, owner, state, .. }: &Payee) -> String {
    let state =
        if_some(Some(*state).filter(|&it| it != AccountState::Open), |it| format!(". It is {}", state_name(it)));
    format!("it holds {}, and belongs to party {owner}{state}", quoted(asset))
}

pub fn account_in_words(ListedAccount { name, asset, balance, state, metadata, .. }: &ListedAccount) -> String {
    format!("{}: {balance} {}, {}{}", quoted(name), quoted(asset), state_name(*state), metadata_in_words(metadata))
}

fn registration_in_words(Registration { scale, issuer, cap, .. }: Registration) -> String {
    let cap = cap.map_or("no cap".into(), |cap| format!("a cap of {cap}"));
    format!("with a scale of {scale}, {cap}, and the issuer {issuer}")
}

pub fn asset_in_words(Asset { registration, issued, rule, .. }: Asset) -> String {
    let registered =
        registration.map_or("not registered".into(), |it| format!("registered {}", registration_in_words(it)));
    let rule = if_some(rule, |rule| format!("; module {rule} must approve its transfers"));
    format!("it is {registered}{}{rule}", if_some(issued, |issued| format!("; {issued} is issued")))
}

pub fn transfer_in_words(
    Transfer { id, legs, memo, hold, settler, offer, reverses, metadata, .. }: &Transfer,
) -> String {
    let leg = |Leg { from, to, amount, .. }: &Leg| format!("{amount} from {} to {}", quoted(from), quoted(to));
    let mut legs = legs.iter().map(leg).collect::<Vec<_>>().join(" and ");
    let mut verb = if_some(*hold, |it| format!("hold for {}:", length(it)));
    verb += &if_some(*offer, |it| format!("offer for {}:", length(it)));
    if let Some(reversal) = reverses {
        verb += &format!("reverse {}{}:", if_some(reversal.leg, |leg| format!("leg {leg} of ")), reversal.of);
        if legs.is_empty() {
            legs = reversal.amount.map_or("all that is left".into(), |amount| amount.to_string());
        }
    }
    let settler = if_some(settler.as_ref(), |name| format!(", settled by the owner of {}", quoted(name)));
    let memo = if memo.is_empty() { String::new() } else { format!(", memo {}", quoted(memo)) };
    let verb = if verb.is_empty() { "transfer" } else { &verb };
    format!("{verb} {legs}{settler}, id {}{memo}{}", quoted(id), metadata_in_words(metadata))
}

pub fn standing_in_words(Standing { status, height, part, .. }: Standing) -> String {
    match status {
        Status::Posted => format!("posted in block {height}{}", if_some(part, |part| format!(", for only {part}"))),
        Status::Held => format!("held in block {height}, which paid nothing"),
        Status::Offered => format!("offered in block {height}, and waiting for an owner to accept"),
        Status::Voided => format!("voided in block {height}"),
        Status::Expired => "expired, and paid nothing".into(),
        other => format!("{other:?} in block {height}"),
    }
}

pub fn details_in_words(
    Details { sender, transfer, standing, assets, reversed, expiry, awaiting, .. }: &Details,
) -> String {
    let mut words = format!("{}, from party {sender}: {}", transfer_in_words(transfer), standing_in_words(*standing));
    for (number, (asset, &reversed)) in (1..).zip(assets.iter().zip(reversed)) {
        let back = if_some(Some(reversed).filter(|&it| it > 0), |it| format!(", and {it} has been paid back"));
        words += &format!("; leg {number} is in {}{back}", quoted(asset));
    }
    words.extend(awaiting.iter().map(|party| format!("; party {party} has yet to accept")));
    words + &if_some(*expiry, |expiry| format!("; it expires at {}", time(expiry)))
}

fn as_paid(transfer: &Transfer) -> String {
    transfer_in_words(&transfer.clone().with_hold(None).with_settler(None).with_offer(None))
}

pub fn entry_in_words(Entry { transfer, posted, balance, .. }: &Entry) -> String {
    format!("block {}, {}: {}; balance {balance}", posted.height, time(posted.time), as_paid(transfer))
}

pub fn event_in_words(Event { number, height, time: date, kind, account, transfer, by, .. }: &Event) -> String {
    let account = if_some(account.as_ref(), |name| format!("account {}", quoted(name)));
    let transfer = if_some(transfer.as_ref(), |(sender, it)| {
        format!("{}, ref {}", transfer_in_words(it), Ref::of(sender, &it.id))
    });
    let by = if_some(*by, |party| format!(" by party {party}"));
    format!("{number}. block {height}, {}, {}{by}: {account}{transfer}", time(*date), kind_name(*kind))
}

pub fn taken_in_words(names: Vec<String>) -> String {
    let names = Vec::from_iter(names.iter().map(quoted)).join(", ");
    if names.is_empty() { "done".into() } else { format!("done, but other parties have and keep {names}") }
}

/// What it asks for, and how to read what it gives.
pub(in crate::render) fn of_operation(op: Op) -> (String, Reader) {
    let read_standing: Reader = |bytes| decode(bytes).map(standing_in_words);
    match op {
        Op::Open(NewAccount { name, asset, owner, overdraft, metadata, .. }) => {
            let owner = if_some(owner, |owner| format!(", owned by key {owner}"));
            let (overdraft, metadata) =
                (if overdraft { ", with an overdraft" } else { "" }, metadata_in_words(&metadata));
            (format!("open account {} for asset {}{owner}{overdraft}{metadata}", quoted(name), quoted(asset)), RAW)
        }
        Op::CheckOpen(account) => (format!("check whether it could {}", of_operation(Op::Open(account)).0), |bytes| {
            Some(if decode(bytes)? { "that account existed" } else { "it could" }.into())
        }),
        Op::SetState { name, state } => (format!("have account {} {}", quoted(name), state_name(state)), RAW),
        Op::Register { name, registration } => {
            (format!("register asset {} {}", quoted(name), registration_in_words(registration)), RAW)
        }
        Op::SetRule { asset, rule } => {
            let who = rule.map_or("no module".into(), |rule| format!("module {rule}"));
            (format!("have {who} approve the transfers of asset {}", quoted(asset)), RAW)
        }
        Op::Reserve { prefix, party } => {
            let whom = party.map_or("anybody".into(), |key| format!("only the party of key {key}"));
            (format!("let {whom} open accounts that start with {}", quoted(prefix)), |bytes| {
                decode(bytes).map(taken_in_words)
            })
        }
        Op::Transfer(made) => (transfer_in_words(&made), read_standing),
        Op::Post { id } => (format!("post hold {}", quoted(id)), read_standing),
        Op::Void { id } => (format!("void hold {}", quoted(id)), read_standing),
        Op::Settle { transfer, step } => {
            let verb = match step {
                Step::Accept => "accept offer".into(),
                Step::Post(amount) => format!("post {}hold", if_some(amount, |amount| format!("{amount} of "))),
                _ => "void".to_owned(),
            };
            (format!("{verb} {transfer}"), read_standing)
        }
        Op::Account { name } => (format!("read account {}", quoted(name)), |bytes| {
            let Account { asset, balance, held, .. } = decode(bytes)?;
            Some(format!("its balance was {balance} {}, of which {held} was held", quoted(asset)))
        }),
        Op::Find { id } => (format!("look up transfer {}", quoted(id)), |bytes| {
            decode(bytes).map(|(found, its)| format!("{}: {}", transfer_in_words(&found), standing_in_words(its)))
        }),
        Op::Show(transfer) => (format!("look up transfer {transfer}"), |bytes| Some(details_in_words(&decode(bytes)?))),
        Op::Payee { name } => {
            (format!("check the payee {}", quoted(name)), |bytes| Some(payee_in_words(&decode(bytes)?)))
        }
        Op::Asset { name } => (format!("read asset {}", quoted(name)), |bytes| decode(bytes).map(asset_in_words)),
        Op::History { name, .. } => (format!("read a page of the history of account {}", quoted(name)), |bytes| {
            Some(listing(decode::<Statement>(bytes)?.entries.iter().map(entry_in_words)))
        }),
        Op::Statement { name, period, .. } => {
            let (after, until) = (moment_in_words(period.after), moment_in_words(period.until));
            (format!("read a page of the statement of account {}, from {after} to {until}", quoted(name)), |bytes| {
                let StatementPage { asset, opening, entries, .. } = decode(bytes)?;
                Some(format!(
                    "it began with {opening} {}; {}",
                    quoted(asset),
                    listing(entries.iter().map(entry_in_words))
                ))
            })
        }
        Op::Accounts { prefix, at, .. } => (
            format!("read a page of the accounts that start with {}, at {}", quoted(prefix), moment_in_words(at)),
            |bytes| Some(listing(decode::<AccountPage>(bytes)?.accounts.iter().map(account_in_words))),
        ),
        Op::Events { party, from, .. } => {
            (format!("read events{} from number {from} on", if_some(party, |key| format!(" of key {key}"))), |bytes| {
                Some(listing(decode::<Vec<Event>>(bytes)?.iter().map(event_in_words)))
            })
        }
    }
}

fn moment_in_words(moment: Moment) -> String {
    match (moment.height(), moment.time()) {
        (Some(height), Some(date)) => format!("the end of block {height} or {}, whichever is first", time(date)),
        (Some(height), None) => format!("the end of block {height}"),
        (None, date) => date.map_or("the present".into(), time),
    }
}
