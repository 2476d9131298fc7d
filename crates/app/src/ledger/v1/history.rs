//! Follows an account's transfers back from the newest.

use std::collections::BTreeSet;

use quorate_types::codec;
use quorate_types::limits::MAX_PAGE_BYTES;

use super::book::Book;
use super::transfers::{HistoryLink, StoredTransfer, record_at};
use crate::ledger::{Cursor, Entry, MAX_PAGE_ENTRIES, Statement};
use crate::{Context, Rejection};

pub fn page(context: &mut Context<'_>, name: &str, from: Option<Cursor>, limit: u32) -> Result<Statement, Rejection> {
    if !(1..=MAX_PAGE_ENTRIES).contains(&limit) {
        return Err(Rejection::invalid(format_args!("a page holds from 1 to {MAX_PAGE_ENTRIES} entries, not {limit}")));
    }
    let latest = Book::new(context).row(name)?.latest;
    let (mut page, mut bytes) = (Statement { entries: Vec::new(), next: from.or(latest) }, 0);
    while let Some(place) = page.next.filter(|_| page.entries.len() < limit as usize && bytes < MAX_PAGE_BYTES) {
        let linked = record_at(context, &place)?.and_then(|record| Some((link(&record, name)?, record)));
        let (link, StoredTransfer { sender, mut transfer, made, closed, .. }) =
            linked.ok_or_else(|| Rejection::invalid("the cursor is not from this account's history"))?;
        bytes += codec::encoded_len(&transfer);
        transfer.legs.retain(|leg| leg.from == name || leg.to == name);
        page.entries.push(Entry { sender, transfer, posted: closed.unwrap_or(made), balance: link.balance.into() });
        page.next = link.previous;
    }
    Ok(page)
}

fn link(record: &StoredTransfer, name: &str) -> Option<HistoryLink> {
    let names: BTreeSet<_> = record.transfer.legs.iter().flat_map(|leg| [&leg.from, &leg.to]).collect();
    record.links.get(names.into_iter().position(|each| each == name)?).copied()
}
