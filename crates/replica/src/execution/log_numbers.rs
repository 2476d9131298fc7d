//! Numbers each party's records in the log. The records stay in their blocks, and one event finds those of a request.

use quorate_app::events::EventStream;
use quorate_app::{State, log};
use quorate_types::crypto::PublicKey;
use quorate_types::limits::MAX_PAGE_EVENTS;
use quorate_types::message::{OpResult, RawEvent, Records, Request, RequestId};
use quorate_types::{Height, codec};

use super::BlockContext;

impl BlockContext<'_> {
    fn records_in(&mut self, event: &RawEvent) -> Option<Records> {
        let (first, count, request) = codec::decode(&event.data).inspect_err(|_| self.state.report_damage()).ok()?;
        Some(Records::new(first, count, request, event.height))
    }

    pub(super) fn number_records(&mut self, request: &Request, results: &[OpResult]) {
        let appended = |(place, _): &(usize, &[u8])| matches!(results[*place], OpResult::Done);
        let count = request.operations().of(log::ID).filter(appended).count() as u64;
        if count > 0 {
            let stream = EventStream::of(&self.parties.id_of(request.client()), log::ID);
            let last = stream.newest(&mut self.state).pop().and_then(|event| self.records_in(&event));
            let first = last.map_or(1, |last| last.first + last.count);
            stream.append(&mut self.state, self.height, self.date, &codec::encode(&(first, count, request.id())));
        }
    }

    /// From the first that `is_wanted` on. It must hold for all that follow that one.
    fn records_from(&mut self, party: &PublicKey, is_wanted: impl Fn(&Records) -> bool, limit: usize) -> Vec<Records> {
        let stream = EventStream::of(party, log::ID);
        let (mut low, mut high) = (1, stream.newest(&mut self.state).pop().map_or(1, |last| last.number + 1));
        // The newest are asked for most, so the search starts there.
        let mut reach = 1;
        while low < high {
            let middle = high - reach.min((high - low).div_ceil(2));
            let found = stream.read(&mut self.state, middle, 1).pop().and_then(|event| self.records_in(&event));
            (low, high) = if found.as_ref().is_none_or(&is_wanted) { (low, middle) } else { (middle + 1, high) };
            reach = reach.saturating_mul(2);
        }
        let events = stream.read(&mut self.state, low, limit);
        events.iter().filter_map(|event| self.records_in(event)).collect()
    }

    pub(super) fn records(&mut self, party: &PublicKey, from: u64) -> Vec<Records> {
        self.records_from(party, |records| records.first + records.count > from, MAX_PAGE_EVENTS as usize)
    }

    pub(super) fn first_record(&mut self, party: &PublicKey, request: RequestId, height: Height) -> Option<u64> {
        let mut from = self.records_from(party, |records| records.height >= height.0, 16);
        // A block holds a bounded number of requests, so this ends.
        loop {
            from.retain(|records| records.height == height.0);
            if let Some(found) = from.iter().find(|records| records.request == request) {
                return Some(found.first);
            }
            let last = from.last()?;
            let next = last.first + last.count;
            from = self.records_from(party, |records| records.first >= next, 256);
        }
    }
}
