//! Holds clients' questions about blocks until they can be answered, and gives the worker a few at a time.

use std::collections::BTreeMap;

use quorate_types::crypto::{Certificate, PublicKey};
use quorate_types::limits::{KIB, MAX_QUERIES};
use quorate_types::message::{Checkpoint, Query, QueryChunk, QueryError, QueryRequest, ToClient};
use quorate_types::{Height, TICKS_PER_TIMEOUT, Ticks};

use crate::context::ReplicaContext;
use crate::fairness::{FairQueue, Reader, ShareHolders, Shares};
use crate::{ConnectionId, FRAME_WORK, Job};

/// Each delays the blocks behind it.
const MAX_RUNNING: usize = 2;
/// Even a small answer takes reads of the disk.
const LEAST_COST: usize = 4 * KIB;

type Asker = (ConnectionId, PublicKey);

pub struct QueryQueue {
    /// By the block that each waits for, and then by arrival.
    early: BTreeMap<(Height, u64), (Asker, QueryRequest, Ticks)>,
    arrivals: u64,
    ready: FairQueue<(Asker, QueryRequest)>,
    running: usize,
    places: Shares,
    holders: ShareHolders,
}

impl QueryQueue {
    pub fn new() -> Self {
        let (early, ready) = Default::default();
        Self {
            early,
            arrivals: 0,
            ready,
            running: 0,
            places: Shares::new(MAX_QUERIES),
            holders: ShareHolders::default(),
        }
    }

    pub fn count(&self) -> usize {
        self.places.used()
    }

    pub fn add(
        &mut self,
        cx: &mut ReplicaContext,
        connection: ConnectionId,
        key: Option<PublicKey>,
        ask: QueryRequest,
    ) {
        key.iter().for_each(|key| self.holders.note(key, cx.access(), || self.places.holds_some(key)));
        let Some(key) = key.filter(|key| self.places.has_room(&self.holders.of(key), 1)) else {
            cx.outbox.wasted(connection, 10 * FRAME_WORK);
            return cx.outbox.reply(connection, ToClient::QueryChunk(ask.tag, Err(QueryError::Later)));
        };
        self.places.take(&self.holders.of(&key), 1);
        self.arrivals += 1;
        self.early.insert((ask.query.awaits(), self.arrivals), ((connection, key), ask, cx.ticks));
    }

    pub fn run(
        &mut self,
        cx: &mut ReplicaContext,
        offered: Option<&Certificate<Checkpoint>>,
        is_connected: impl Fn(ConnectionId) -> bool,
    ) {
        while let Some(due) = self.early.first_entry().filter(|entry| entry.key().0 <= cx.apply_queue.head().height) {
            let (asker, ask, _) = due.remove();
            self.ready.push(self.holders.of(&asker.1), (asker, ask));
        }
        while self.running < MAX_RUNNING
            && let Some((asker @ (connection, key), ask)) =
                self.ready.pop(|&key| cx.fetch_limiter.allows(Reader::Client(key)))
        {
            if is_connected(connection) {
                self.running += 1;
                let offered = offered.filter(|_| matches!(ask.query, Query::Snapshot { .. })).cloned();
                cx.outbox.run(Job::Answer { connection, asker: key, ask, offered });
            } else {
                self.close(cx, asker, ask.tag, Err(QueryError::Later));
            }
        }
    }

    pub fn finished(
        &mut self,
        cx: &mut ReplicaContext,
        asker: Asker,
        tag: u64,
        answer: Result<QueryChunk, QueryError>,
    ) {
        self.running -= 1;
        // The whole answer is built for each of its chunks.
        let built = answer.as_ref().map_or(0, |chunk| chunk.total as usize);
        cx.fetch_limiter.count(Reader::Client(self.holders.of(&asker.1)), built.max(LEAST_COST));
        self.close(cx, asker, tag, answer);
    }

    pub fn tick(&mut self, cx: &mut ReplicaContext) {
        let overdue = self.early.extract_if(.., |_, (_, _, since)| cx.ticks - *since > TICKS_PER_TIMEOUT);
        for (_, (asker, ask, _)) in overdue.collect::<Vec<_>>() {
            self.close(cx, asker, ask.tag, Err(QueryError::Later));
        }
    }

    fn close(
        &mut self,
        cx: &mut ReplicaContext,
        (connection, key): Asker,
        tag: u64,
        answer: Result<QueryChunk, QueryError>,
    ) {
        self.places.give_back(&self.holders.of(&key), 1);
        cx.outbox.reply(connection, ToClient::QueryChunk(tag, answer));
    }
}
