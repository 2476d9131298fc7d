//! A key-value store.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::codec;
use quorate_types::limits::{MAX_KEY_BYTES, MAX_PAGE_BYTES};
use quorate_types::message::AppId;

use crate::{Application, Context, Rejection};

pub const ID: AppId = 1;
pub const MAX_PAGE_ENTRIES: u32 = 10_000;

/// Each comment names the type of the encoded result.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Op {
    /// `()`
    Put { key: Vec<u8>, value: Vec<u8> },
    /// `Option<Vec<u8>>`
    Get { key: Vec<u8> },
    /// `bool`: whether the key existed.
    Delete { key: Vec<u8> },
    /// `i64`: the new value, which is stored as decimal text.
    Add { key: Vec<u8>, amount: i64 },
    /// `bool`: whether the key held `expected`, and so was set.
    Cas { key: Vec<u8>, expected: Option<Vec<u8>>, value: Vec<u8> },
    /// [`Page`]
    Scan { prefix: Vec<u8>, from: Vec<u8>, limit: u32 },
}

/// The first byte of an encoded [`Op`].
const GET: u8 = 1;
const DELETE: u8 = 2;
const SCAN: u8 = 5;

impl Op {
    /// By its tag alone, since every queued request is asked.
    pub fn adds_data(encoded: &[u8]) -> bool {
        !matches!(encoded.first(), Some(&(GET | DELETE | SCAN)))
    }
}

/// The one key that an operation uses.
#[doc(hidden)]
#[derive(Debug, PartialEq, Eq)]
pub enum Footprint<'a> {
    Reads(&'a [u8]),
    Writes(&'a [u8]),
}

impl<'a> Footprint<'a> {
    /// From an [`Op`]'s first bytes alone. There is none for a scan, or for what is too short to run.
    pub fn of(encoded: &'a [u8]) -> Option<Self> {
        let (tag, rest) = encoded.split_first()?;
        let (length, rest) = rest.split_first_chunk()?;
        let key = rest.get(..u32::from_le_bytes(*length) as usize)?;
        match *tag {
            GET => Some(Self::Reads(key)),
            SCAN => None,
            _ => Some(Self::Writes(key)),
        }
    }
}

/// Part of a scan.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Page {
    /// Keys and values, in key order.
    pub entries: Vec<(Vec<u8>, Vec<u8>)>,
    /// The key at which the next page starts, if there is one.
    pub next: Option<Vec<u8>>,
}

pub struct Kv;

impl Application for Kv {
    fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        match codec::decode(operation).map_err(|_| Rejection::invalid("not a kv operation"))? {
            Op::Put { key, value } => context.put(&key, value).map(|()| Vec::new()),
            Op::Get { key } => Ok(codec::encode(&context.get(&key))),
            Op::Delete { key } => {
                let existed = context.get(&key).is_some();
                context.delete(&key);
                Ok(codec::encode(&existed))
            }
            Op::Add { key, amount } => add(context, &key, amount).map(|sum| codec::encode(&sum)),
            Op::Cas { key, expected, value } => {
                let matches = context.get(&key) == expected;
                if matches {
                    context.put(&key, value)?;
                }
                Ok(codec::encode(&matches))
            }
            Op::Scan { prefix, from, limit } => scan(context, &prefix, &from, limit).map(|page| codec::encode(&page)),
        }
    }

    fn only_reads(&self, operation: &[u8], _: &Context<'_>) -> bool {
        matches!(codec::decode(operation), Ok(Op::Get { .. } | Op::Scan { .. }))
    }
}

fn add(context: &mut Context<'_>, key: &[u8], amount: i64) -> Result<i64, Rejection> {
    let parse = |value: Vec<u8>| String::from_utf8(value).ok()?.parse::<i64>().ok();
    let old = context
        .get(key)
        .map_or(Some(0), parse)
        .ok_or_else(|| Rejection::new("not_an_integer", "the value is not a 64-bit integer"))?;
    let sum = old.checked_add(amount).ok_or_else(|| Rejection::new("overflow", "the sum does not fit in 64 bits"))?;
    context.put(key, sum.to_string().into_bytes())?;
    Ok(sum)
}

fn scan(context: &mut Context<'_>, prefix: &[u8], from: &[u8], limit: u32) -> Result<Page, Rejection> {
    if !(1..=MAX_PAGE_ENTRIES).contains(&limit) {
        return Err(Rejection::invalid(format_args!("a page holds from 1 to {MAX_PAGE_ENTRIES} entries, not {limit}")));
    }
    if prefix.len().max(from.len()) > MAX_KEY_BYTES {
        return Err(Rejection::invalid(format_args!("a key is at most {MAX_KEY_BYTES} bytes")));
    }
    let (mut page, mut bytes) = (Page::default(), 0);
    context.scan(prefix.max(from), |key, value| {
        if !key.starts_with(prefix) {
            return false;
        }
        if page.entries.len() == limit as usize || bytes >= MAX_PAGE_BYTES {
            page.next = Some(key.to_vec());
            return false;
        }
        bytes += key.len() + value.len();
        page.entries.push((key.to_vec(), value.to_vec()));
        true
    });
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operation_has_the_footprint_of_what_it_does() {
        let (key, value) = (|| b"k".to_vec(), || b"value".to_vec());
        for operation in [
            Op::Put { key: key(), value: value() },
            Op::Get { key: key() },
            Op::Delete { key: key() },
            Op::Add { key: key(), amount: 1 },
            Op::Cas { key: key(), expected: None, value: value() },
            Op::Scan { prefix: key(), from: value(), limit: 1 },
        ] {
            let due = match operation {
                Op::Put { .. } | Op::Delete { .. } | Op::Add { .. } | Op::Cas { .. } => Some(Footprint::Writes(b"k")),
                Op::Get { .. } => Some(Footprint::Reads(b"k")),
                Op::Scan { .. } => None,
            };
            assert_eq!(Footprint::of(&codec::encode(&operation)), due);
        }
    }
}
