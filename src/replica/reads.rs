//! Answers reads from this replica's own state, when its core can show that this is fresh enough.

use std::collections::VecDeque;

use super::{Action, ConnectionId, Job, Replica};
use crate::consensus::Barrier;
use crate::message::{Outcome, Request, ToClient};
use crate::types::Now;
use crate::types::limits::{MAX_READ_BYTES, MAX_READS};

#[derive(Default)]
pub struct Reads {
    waiting: VecDeque<(Barrier, ConnectionId, Request)>,
    /// Of those that wait, and those that the worker has.
    count: usize,
    bytes: usize,
}

impl Reads {
    pub fn count(&self) -> usize {
        self.count
    }

    fn release(&mut self, request: &Request) {
        (self.count, self.bytes) = (self.count - 1, self.bytes - request.size());
    }
}

impl Replica {
    pub(super) fn on_read(&mut self, connection: ConnectionId, request: Request, now: Now) {
        if self.reads.count >= MAX_READS || self.reads.bytes + request.size() > MAX_READ_BYTES {
            return self.turn_away(connection, request.id());
        }
        let Some(barrier) = self.core.begin_read(now) else { return self.on_submit(connection, request) };
        (self.reads.count, self.reads.bytes) = (self.reads.count + 1, self.reads.bytes + request.size());
        self.reads.waiting.push_back((barrier, connection, request));
    }

    /// The worker takes jobs in order, so a read follows every block that it has been given.
    pub(super) fn run_reads(&mut self) {
        // The next epoch may finish writes while this leader's lease still runs.
        if self.may_be_closing() {
            return;
        }
        let passed = |barrier: Barrier| barrier.height <= self.delivered && self.core.has_confirmed(barrier);
        while let Some((_, connection, request)) = self.reads.waiting.pop_front_if(|(barrier, ..)| passed(*barrier)) {
            self.actions.push(Action::Run(Job::Read(connection, request)));
        }
    }

    pub(super) fn on_read_done(&mut self, connection: ConnectionId, request: &Request, outcome: Outcome) {
        self.reads.release(request);
        self.reply(connection, ToClient::Read(request.id(), outcome));
    }

    /// When the leader changes, they will never be confirmed.
    pub(super) fn order_waiting_reads(&mut self) {
        for (_, connection, request) in std::mem::take(&mut self.reads.waiting) {
            self.reads.release(&request);
            self.on_submit(connection, request);
        }
    }
}
