//! Each party's numbered events in each application.
//!
//! The newest share one entry with the count, so a run of events costs a block few writes. That entry becomes a page,
//! under its last number, once it is full.

use borsh::BorshDeserialize;
use quorate_types::crypto::PublicKey;
use quorate_types::limits::MAX_PAGE_BYTES;
use quorate_types::message::RawEvent;
use quorate_types::{AppId, Height, SYSTEM, Timestamp, codec};
use smallvec::SmallVec;

use crate::State;
use crate::context::short_key;

/// Within the system's keys.
const TABLE: u8 = 11;
const FULL_PAGE_BYTES: usize = 416;

/// One party's events in one application.
pub struct EventStream {
    key: SmallVec<[u8; 64]>,
}

fn party_prefix(party: &PublicKey) -> Vec<u8> {
    [&SYSTEM.to_be_bytes()[..], &[TABLE], &party.0].concat()
}

/// In any application.
pub fn has_events(state: &mut dyn State, party: &PublicKey) -> bool {
    let (prefix, mut found) = (party_prefix(party), false);
    state.scan(&prefix, &mut |key, _| {
        found = key.starts_with(&prefix);
        false
    });
    found
}

fn events_in(mut page: &[u8]) -> Option<Vec<RawEvent>> {
    let (last, mut events) = (u64::deserialize(&mut page).ok()?, Vec::new());
    while !page.is_empty() {
        events.push(BorshDeserialize::deserialize(&mut page).ok()?);
    }
    let first = (last + 1).checked_sub(events.len() as u64)?;
    Some(events.into_iter().zip(first..).map(|(event, number)| RawEvent::new(number, event)).collect())
}

impl EventStream {
    pub fn of(party: &PublicKey, app: AppId) -> Self {
        Self { key: short_key(SYSTEM, &[&[TABLE], &party.0, &app.to_be_bytes()]) }
    }

    fn page_key(&self, last: u64) -> Vec<u8> {
        [&self.key[..], &last.to_be_bytes()].concat()
    }

    /// Returns its number.
    pub fn append(self, state: &mut dyn State, height: Height, date: Timestamp, data: &[u8]) -> u64 {
        let (event, mut page, mut full, mut last) = (codec::encode(&(height, date, data)), Vec::new(), None, 0);
        state.with_value(&self.key, &mut |old| {
            let old = old.unwrap_or_default();
            last = old.first_chunk().map_or(0, |count| u64::from_le_bytes(*count));
            full = (old.len() >= FULL_PAGE_BYTES).then(|| old.to_vec());
            let kept = old.get(size_of::<u64>()..).filter(|_| full.is_none()).unwrap_or_default();
            page = [&(last + 1).to_le_bytes(), kept, &event].concat();
        });
        if full.is_some() {
            state.set(&self.page_key(last), full);
        }
        state.set(&self.key, Some(page));
        last + 1
    }

    /// At least the last one, if there is any.
    pub fn newest(&self, state: &mut dyn State) -> Vec<RawEvent> {
        let events = state.get(&self.key).map_or(Some(Vec::new()), |page| events_in(&page));
        if events.is_none() {
            state.report_damage();
        }
        events.unwrap_or_default()
    }

    /// Fewer than `limit` if they are large, and none only if there are no more.
    pub fn read(&self, state: &mut dyn State, from: u64, limit: usize) -> Vec<RawEvent> {
        let (newest, mut events, mut bytes, mut damaged) = (self.newest(state), Vec::new(), 0, false);
        let is_full = |events: &Vec<_>, bytes| events.len() >= limit || bytes >= MAX_PAGE_BYTES;
        if newest.first().is_some_and(|first| first.number > from) {
            state.scan(&self.page_key(from), &mut |key, page| {
                if !key.starts_with(&self.key) {
                    return false;
                }
                let found = events_in(page);
                (damaged, bytes) = (found.is_none(), bytes + page.len());
                events.extend(found.into_iter().flatten().filter(|event| event.number >= from));
                !damaged && !is_full(&events, bytes)
            });
        }
        if damaged {
            state.report_damage();
        }
        if !is_full(&events, bytes) {
            events.extend(newest.into_iter().filter(|event| event.number >= from));
        }
        events.truncate(limit);
        events
    }
}
