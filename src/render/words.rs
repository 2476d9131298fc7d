//! Says what an operation asked for and what it gave. Users' text is always quoted, so it cannot pose as ours.

use std::time::{Duration, UNIX_EPOCH};

use borsh::BorshDeserialize;
use quorate_app::{SYSTEM, kv, ledger, log, modules};
use quorate_types::message::{AppId, Change, Fate, Governance, OpResult, Rights, SystemOp};
use quorate_types::proof::Applied;
use quorate_types::text::printable;
use quorate_types::{Millis, codec};

use super::{change, module, party, rights};

/// The last moment that RFC 3339 can write.
const END_OF_9999: Millis = 253_402_300_799_999;

pub fn quoted(bytes: impl AsRef<[u8]>) -> String {
    format!("\"{}\"", printable(bytes.as_ref()).replace('"', "\\\""))
}

pub fn time(unix: Millis) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(unix.min(END_OF_9999))).to_string()
}

/// Puts the bytes that an operation returned into words, if they are of the expected type.
pub(super) type Reader = fn(&[u8]) -> Option<String>;

pub(super) fn decode<T: BorshDeserialize>(bytes: &[u8]) -> Option<T> {
    codec::decode(bytes).ok()
}

pub(super) const RAW: Reader = |_| None;

fn reading(application: AppId, operation: &[u8]) -> (String, Reader) {
    let known = match application {
        kv::ID => decode(operation).map(of_kv),
        log::ID => Some((format!("append {} to the log", quoted(operation)), RAW)),
        ledger::ID => decode(operation).map(super::ledger::of_operation),
        modules::ID => modules::split_address(operation)
            .map(|(name, operation)| (format!("run {} in module {name}", quoted(operation)), RAW)),
        SYSTEM => decode(operation).map(of_system),
        _ => None,
    };
    known.unwrap_or_else(|| (format!("run {} in {}", quoted(operation), quorate_app::name(application)), RAW))
}

pub(super) fn asked(application: AppId, operation: &[u8]) -> String {
    // The system's operations could nest without end, and no proposal may run one.
    if application == SYSTEM { "do what cannot be done".into() } else { reading(application, operation).0 }
}

/// What an application's operation has returned, if there are words for it.
pub fn returned(application: AppId, operation: &[u8], bytes: &[u8]) -> Option<String> {
    reading(application, operation).1(bytes)
}

/// What was asked, and what came of it.
pub fn describe(applied: &Applied<'_>) -> (String, String) {
    let (asked, read) = reading(applied.application, applied.operation);
    let typed = if let OpResult::Value(bytes) = applied.result { read(bytes) } else { None };
    (asked, typed.unwrap_or_else(|| result(applied.result)))
}

pub fn result(result: &OpResult) -> String {
    match result {
        OpResult::Done => "done".into(),
        OpResult::Value(bytes) => format!("done, and returned {}", quoted(bytes)),
        OpResult::Rejected(why) => format!("REFUSED: {}", printable(why.reason().as_bytes())),
        OpResult::NoRoom => "NOT RUN: its block had no room for it".into(),
        OpResult::Forgotten(_) => "its result was too large to remember".into(),
        other => format!("{other:?}"),
    }
}

fn of_kv(op: kv::Op) -> (String, Reader) {
    match op {
        kv::Op::Put { key, value } => (format!("set key {} to {}", quoted(key), quoted(value)), RAW),
        kv::Op::Get { key } => (format!("read key {}", quoted(key)), |bytes| {
            Some(
                decode::<Option<Vec<u8>>>(bytes)?
                    .map_or("it had no value".into(), |value| format!("it held {}", quoted(value))),
            )
        }),
        kv::Op::Delete { key } => (format!("delete key {}", quoted(key)), |bytes| {
            Some(if decode(bytes)? { "deleted" } else { "there was no such key" }.into())
        }),
        kv::Op::Add { key, amount } => (format!("add {amount} to key {}", quoted(key)), |bytes| {
            Some(format!("the sum was {}", decode::<i64>(bytes)?))
        }),
        kv::Op::Cas { key, expected, value } => {
            let condition = expected.map_or("is absent".into(), |expected| format!("holds {}", quoted(expected)));
            (format!("set key {} to {} if it {condition}", quoted(key), quoted(value)), |bytes| {
                Some(if decode(bytes)? { "it was set" } else { "it was NOT set" }.into())
            })
        }
        kv::Op::Scan { prefix, from, limit } => {
            (format!("list up to {limit} keys that start with {}, from {}", quoted(prefix), quoted(from)), |bytes| {
                let entry = |(key, value)| format!("{} = {}", quoted(key), quoted(value));
                Some(listing(decode::<kv::Page>(bytes)?.entries.into_iter().map(entry)))
            })
        }
    }
}

fn of_system(op: SystemOp) -> (String, Reader) {
    let read_rights: Reader =
        |bytes| Some(format!("from the next block on, it may {}", rights::in_words(&decode::<Rights>(bytes)?, &[])));
    let read_party: Reader = |bytes| Some(party::in_words(&decode(bytes)?).replace('\n', ""));
    match op {
        SystemOp::Lookup(id) => (format!("look up request {id}"), |bytes| {
            Some(match decode(bytes)? {
                Fate::Ran { height, .. } => format!("it ran in block {height}"),
                Fate::MayStillRun => "it had not run, and still could".into(),
                Fate::NeverRuns => "it had not run, and never will".into(),
                Fate::TooOld => "it was too old to know".into(),
                Fate::Unknown { .. } => "it had not run here, but may have before the recovery".into(),
                _ => return None,
            })
        }),
        SystemOp::Grant(key, permits) => (change::in_words(&Change::Grant(key, permits)), read_rights),
        SystemOp::Revoke(key, permits) => (change::in_words(&Change::Revoke(key, permits)), read_rights),
        SystemOp::Governance => ("read who runs the cluster".into(), |bytes| {
            decode(bytes)
                .map(|Governance { epoch, serial, .. }| format!("epoch {epoch}, after {serial} enacted proposals"))
        }),
        SystemOp::Enact(proposal, approvals) => {
            let read: Reader = match proposal.change {
                Change::Grant(..) | Change::Revoke(..) => read_rights,
                Change::ReplaceKey { .. } => read_party,
                Change::Deploy { .. } | Change::Disable(_) => |bytes| Some(module::in_words(&decode(bytes)?)),
                Change::Run(..) | Change::SetAllowance(..) => RAW,
                _ => |bytes| Some(format!("epoch {} begins with the next block", decode::<u64>(bytes)?)),
            };
            (format!("{}, as {} keys signed", change::of_proposal(&proposal, None), approvals.len()), read)
        }
        SystemOp::Rejoin { .. } => ("let this member rejoin".into(), RAW),
        SystemOp::ClockOffset(offset) => (format!("keep the cluster time {offset} ms ahead of the date"), RAW),
        SystemOp::DiskLow(low) => {
            (format!("note that this voter's disk {}", if low { "is nearly full" } else { "has room" }), RAW)
        }
        SystemOp::Allowance(key) => (format!("read the allowance of key {key}"), |bytes| {
            Some(format!("it had {}", rights::allowance_in_words(decode(bytes)?)))
        }),
        SystemOp::SetAllowance(key, mib) => (change::in_words(&Change::SetAllowance(key, mib)), RAW),
        SystemOp::TakeOver(_) => ("let this learner take the place that the admins gave it".into(), RAW),
        SystemOp::SetName(key, name) => (format!("call key {key} \"{name}\""), RAW),
        SystemOp::Names(keys) => (format!("read the names of {} keys", keys.len()), RAW),
        SystemOp::Tick => ("make a block, so that timers fire".into(), RAW),
        SystemOp::Party => ("read this key's party".into(), read_party),
        SystemOp::ChangeKeys(change) => (party::change_in_words(&change), read_party),
        SystemOp::Events { application, from } => {
            (format!("read this party's events in {}, from number {from} on", quorate_app::name(application)), RAW)
        }
        SystemOp::Records(from) => (format!("find this party's records, from number {from} on"), RAW),
        SystemOp::FirstRecord(id, _) => (format!("find the number of the first record of request {id}"), RAW),
        SystemOp::Upload(part) => {
            (format!("upload part {} of the module whose SHA-256 is {}", u64::from(part.index) + 1, part.digest), RAW)
        }
        SystemOp::Modules => {
            ("list the modules".into(), |bytes| Some(listing(decode::<Vec<_>>(bytes)?.iter().map(module::in_words))))
        }
        SystemOp::Checkpoint => ("take a snapshot".into(), RAW),
        SystemOp::Keys(_) => ("list keys and their rights".into(), |bytes| {
            let keys = decode::<Vec<(quorate_types::crypto::PublicKey, Rights)>>(bytes)?;
            Some(listing(keys.iter().map(|(key, its)| format!("{key} may {}", rights::in_words(its, &[])))))
        }),
    }
}

pub(super) fn listing(items: impl ExactSizeIterator<Item = String>) -> String {
    format!("{} found: [{}]", items.len(), items.collect::<Vec<_>>().join("; "))
}
