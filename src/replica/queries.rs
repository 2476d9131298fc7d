//! Holds clients' questions about blocks until they can be answered, and gives the worker a few at a time.

use std::collections::{BTreeMap, VecDeque};

use super::{Action, ConnectionId, Job, Replica};
use crate::message::{Ask, Lack, Part, Query, ToClient};
use crate::types::limits::{MAX_CONNECTION_QUERIES, MAX_QUERIES};
use crate::types::{Height, TICKS_PER_TIMEOUT, Ticks};

/// Each delays the blocks behind it.
const MAX_RUNNING: usize = 2;

#[derive(Default)]
pub struct Queries {
    /// By the block that each waits for, and then by arrival.
    early: BTreeMap<(Height, u64), (ConnectionId, Ask, Ticks)>,
    arrivals: u64,
    ready: VecDeque<(ConnectionId, Ask)>,
    running: usize,
    open: BTreeMap<ConnectionId, usize>,
}

impl Queries {
    pub fn count(&self) -> usize {
        self.early.len() + self.ready.len() + self.running
    }
}

impl Replica {
    pub(super) fn on_ask(&mut self, connection: ConnectionId, ask: Ask) {
        let queries = &mut self.queries;
        if queries.count() >= MAX_QUERIES || queries.open.get(&connection) >= Some(&MAX_CONNECTION_QUERIES) {
            return self.reply(connection, ToClient::Part(ask.tag, Err(Lack::Later)));
        }
        *queries.open.entry(connection).or_default() += 1;
        queries.arrivals += 1;
        queries.early.insert((ask.query.awaits(), queries.arrivals), (connection, ask, self.ticks));
    }

    pub(super) fn run_queries(&mut self) {
        while let Some(due) = self.queries.early.first_entry().filter(|entry| entry.key().0 <= self.head.height) {
            let (connection, ask, _) = due.remove();
            self.queries.ready.push_back((connection, ask));
        }
        while self.queries.running < MAX_RUNNING
            && let Some((connection, ask)) = self.queries.ready.pop_front()
        {
            match self.clients.get(&connection) {
                Some(&asker) => {
                    self.queries.running += 1;
                    let offered = self.checkpoints.witnessed.clone();
                    let offered = offered.filter(|_| matches!(ask.query, Query::Snapshot { .. }));
                    self.actions.push(Action::Run(Job::Answer { connection, asker, ask, offered }));
                }
                None => self.close_query(connection, ask.tag, Err(Lack::Later)),
            }
        }
    }

    pub(super) fn on_answered(&mut self, connection: ConnectionId, tag: u64, part: Result<Part, Lack>) {
        self.queries.running -= 1;
        self.close_query(connection, tag, part);
    }

    pub(super) fn tick_queries(&mut self) {
        let overdue = self.queries.early.extract_if(.., |_, (_, _, since)| self.ticks - *since > TICKS_PER_TIMEOUT);
        for (_, (connection, ask, _)) in overdue.collect::<Vec<_>>() {
            self.close_query(connection, ask.tag, Err(Lack::Later));
        }
    }

    fn close_query(&mut self, connection: ConnectionId, tag: u64, part: Result<Part, Lack>) {
        if let Some(open @ 2..) = self.queries.open.remove(&connection) {
            self.queries.open.insert(connection, open - 1);
        }
        self.reply(connection, ToClient::Part(tag, part));
    }
}
