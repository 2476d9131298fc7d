//! Reads the history in whole revisions, though a page may end within one.

use bytes::Bytes;
use quorate_app::etcd::{Change, ChangePage, ChangeQuery, KeyRange, Op, Position};
use quorate_types::limits::MIB;
use tonic::Status;

use crate::errors::is_compacted;
use crate::proto::{DELETE, Event, PUT};
use crate::store::Store;

pub const MAX_REVISION_BYTES: usize = 256 * MIB;

pub struct Revision {
    pub number: i64,
    pub events: Vec<Event>,
    pub bytes: usize,
    /// The places of the events, in the order of their keys.
    by_key: Vec<usize>,
}

impl Revision {
    pub fn key_at(&self, place: usize) -> &[u8] {
        self.events[place].kv.as_ref().map_or(&[], |kv| &kv.key)
    }

    fn indexed(self) -> Self {
        let mut by_key = Vec::from_iter(0..self.events.len());
        by_key.sort_unstable_by_key(|&place| self.key_at(place));
        Self { by_key, ..self }
    }

    /// In no useful order.
    pub fn places_in(&self, range: &KeyRange) -> &[usize] {
        let later = &self.by_key[self.by_key.partition_point(|&place| *self.key_at(place) < *range.start)..];
        &later[..later.partition_point(|&place| range.contains(self.key_at(place)))]
    }
}

pub enum Stop {
    /// The history starts at this later revision.
    Compacted(i64),
    /// This revision's events exceed the limit.
    TooLarge(i64),
    Failed(Status),
}

pub struct History<'a> {
    store: &'a Store,
    /// For the next page.
    query: ChangeQuery,
    by_quorum: bool,
    unfinished: Option<Revision>,
}

impl<'a> History<'a> {
    pub fn new(store: &'a Store, query: ChangeQuery, by_quorum: bool) -> Self {
        Self { store, query, by_quorum, unfinished: None }
    }

    /// Every revision up to this one has been given.
    pub fn done_through(&self) -> i64 {
        self.query.from.revision - 1
    }

    /// The next revisions that have events in the range, which may be none. `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<Revision>>, Stop> {
        if self.done_through() >= self.query.through {
            return Ok(None);
        }
        let (changes, next) = match self.store.read(Op::Changes(self.query.clone()), self.by_quorum).await {
            Ok(ChangePage::Changes(changes, next)) => (changes, next),
            Ok(ChangePage::Compacted(first)) => return Err(Stop::Compacted(first)),
            Err(status) => return Err(Stop::Failed(status)),
        };
        let mut events = Vec::with_capacity(changes.len());
        for change in changes {
            match self.event(change).await {
                Ok(event) => events.push(event),
                // A large value has gone since. The page will now say from where the history is kept.
                Err(status) if is_compacted(&status) => return Ok(Some(Vec::new())),
                Err(status) => return Err(Stop::Failed(status)),
            }
        }
        let mut revisions = Vec::from_iter(self.unfinished.take());
        for (number, bytes, mut event) in events {
            if revisions.last().is_none_or(|last| last.number != number) {
                revisions.push(Revision { number, events: Vec::new(), bytes: 0, by_key: Vec::new() });
            }
            let revision = revisions.last_mut().expect("there is one");
            // A key that one revision puts and deletes has, as in etcd, the previous value from before that revision.
            if let Some(put) = event.prev_kv.as_ref().filter(|previous| previous.mod_revision == number) {
                let earlier = revision.events.iter().find(|it| it.kv.as_ref().is_some_and(|kv| kv.key == put.key));
                event.prev_kv = earlier.and_then(|it| it.prev_kv.clone());
            }
            revision.bytes += bytes;
            revision.events.push(event);
            if revision.bytes > MAX_REVISION_BYTES {
                return Err(Stop::TooLarge(number));
            }
        }
        (self.query.from, self.by_quorum) = (next.unwrap_or(Position::start_of(self.query.through + 1)), false);
        self.unfinished = revisions.pop_if(|last| last.number == self.query.from.revision);
        Ok(Some(revisions.into_iter().map(Revision::indexed).collect()))
    }

    /// With its revision and its size.
    async fn event(&self, Change { key, new, previous }: Change) -> Result<(i64, usize, Event), Status> {
        let (key, version) = (Bytes::from(key), new.0);
        let bytes =
            size_of::<Event>() + key.len() + (version.size + previous.as_ref().map_or(0, |old| old.0.size)) as usize;
        let prev_kv = match previous {
            Some(previous) => Some(self.store.key_value(key.clone(), previous, true).await?),
            None => None,
        };
        let (kind, kv) = (if version.is_live() { PUT } else { DELETE }, self.store.key_value(key, new, true).await?);
        Ok((version.at.revision, bytes, Event { kind, kv: Some(kv), prev_kv }))
    }
}
