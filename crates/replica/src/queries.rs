//! Holds clients' questions about blocks until they can be answered, and gives the worker a few at a time.

use std::collections::BTreeMap;

use quorate_types::crypto::PublicKey;
use quorate_types::limits::{KIB, MAX_QUERIES};
use quorate_types::message::{Ask, Lack, Part, Query, ToClient};
use quorate_types::{Height, TICKS_PER_TIMEOUT, Ticks};

use crate::ration::Reader;
use crate::rota::Rota;
use crate::shares::Shares;
use crate::{Action, ConnectionId, FRAME_WORK, Job, Replica};

/// Each delays the blocks behind it.
const MAX_RUNNING: usize = 2;
/// Even a small answer takes reads of the disk.
const LEAST_COST: usize = 4 * KIB;

type Asker = (ConnectionId, PublicKey);

pub struct Queries {
    /// By the block that each waits for, and then by arrival.
    early: BTreeMap<(Height, u64), (Asker, Ask, Ticks)>,
    arrivals: u64,
    ready: Rota<(Asker, Ask)>,
    running: usize,
    places: Shares,
}

impl Queries {
    pub fn new() -> Self {
        let (early, ready) = Default::default();
        Self { early, arrivals: 0, ready, running: 0, places: Shares::new(MAX_QUERIES) }
    }

    pub fn count(&self) -> usize {
        self.places.used()
    }
}

impl Replica {
    pub(super) fn on_ask(&mut self, connection: ConnectionId, ask: Ask) {
        let queries = &mut self.queries;
        let Some(&key) = self.clients.get(&connection).filter(|key| queries.places.has_room(key, 1)) else {
            self.waste(connection, 10 * FRAME_WORK);
            return self.reply(connection, ToClient::Part(ask.tag, Err(Lack::Later)));
        };
        queries.places.take(&key, 1);
        queries.arrivals += 1;
        queries.early.insert((ask.query.awaits(), queries.arrivals), ((connection, key), ask, self.ticks));
    }

    pub(super) fn run_queries(&mut self) {
        while let Some(due) = self.queries.early.first_entry().filter(|entry| entry.key().0 <= self.head.height) {
            let (asker, ask, _) = due.remove();
            self.queries.ready.push(asker.1, (asker, ask));
        }
        while self.queries.running < MAX_RUNNING
            && let Some((asker @ (connection, key), ask)) =
                self.queries.ready.pop(|&key| self.rations.allows(Reader::Client(key)))
        {
            if !self.clients.contains_key(&connection) {
                self.close_query(asker, ask.tag, Err(Lack::Later));
            } else {
                self.queries.running += 1;
                let offered = self.checkpoints.witnessed.clone();
                let offered = offered.filter(|_| matches!(ask.query, Query::Snapshot { .. }));
                self.actions.push(Action::Run(Job::Answer { connection, asker: key, ask, offered }));
            }
        }
    }

    pub(super) fn on_answered(&mut self, asker: Asker, tag: u64, part: Result<Part, Lack>) {
        self.queries.running -= 1;
        // The whole answer is built for each of its parts.
        let built = part.as_ref().map_or(0, |part| part.total as usize);
        self.rations.count(Reader::Client(asker.1), built.max(LEAST_COST));
        self.close_query(asker, tag, part.map_err(|lack| self.unless_backfilling(lack)));
    }

    pub(super) fn tick_queries(&mut self) {
        let overdue = self.queries.early.extract_if(.., |_, (_, _, since)| self.ticks - *since > TICKS_PER_TIMEOUT);
        for (_, (asker, ask, _)) in overdue.collect::<Vec<_>>() {
            self.close_query(asker, ask.tag, Err(Lack::Later));
        }
    }

    fn close_query(&mut self, (connection, key): Asker, tag: u64, part: Result<Part, Lack>) {
        self.queries.places.give_back(&key, 1);
        self.reply(connection, ToClient::Part(tag, part));
    }
}
