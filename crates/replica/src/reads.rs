//! Answers reads from this replica's own state, once that is as fresh as its core says that it must be.

use std::collections::VecDeque;

use quorate_consensus::Barrier;
use quorate_types::limits::{MAX_READ_BYTES, MAX_READS};
use quorate_types::message::{Outcome, Request, ToClient};
use quorate_types::{Epoch, Now, TICKS_PER_TIMEOUT, Ticks};

use crate::rota::Rota;
use crate::shares::Shares;
use crate::{Action, ConnectionId, Job, Replica};

/// Each delays the blocks behind it.
const MAX_RUNNING: usize = 2;

pub struct Reads {
    waiting: VecDeque<Read>,
    ready: Rota<Read>,
    running: usize,
    /// Of those that wait, and those that the worker has.
    places: Shares,
    bytes: Shares,
}

struct Read {
    barrier: Barrier,
    epoch: Epoch,
    connection: ConnectionId,
    request: Request,
    arrived: Ticks,
}

impl Reads {
    pub fn new() -> Self {
        let (places, bytes) = (Shares::new(MAX_READS), Shares::new(MAX_READ_BYTES));
        Self { waiting: VecDeque::new(), ready: Rota::default(), running: 0, places, bytes }
    }

    pub fn count(&self) -> usize {
        self.places.used()
    }

    fn release(&mut self, request: &Request) {
        self.places.give_back(request.client(), 1);
        self.bytes.give_back(request.client(), request.size());
    }
}

impl Replica {
    pub(super) fn on_read(&mut self, connection: ConnectionId, request: Request, now: Now) {
        let (key, size) = (request.client(), request.size());
        if !self.reads.places.has_room(key, 1) || !self.reads.bytes.has_room(key, size) {
            return self.turn_away(connection, request.id(), size);
        }
        let barrier = if self.may_vote() { self.core.begin_read(now) } else { None };
        let Some(barrier) = barrier else { return self.on_submit(connection, request) };
        self.reads.places.take(key, 1);
        self.reads.bytes.take(key, size);
        let (epoch, arrived) = (self.members.epoch(), self.ticks);
        self.reads.waiting.push_back(Read { barrier, epoch, connection, request, arrived });
    }

    /// The worker takes jobs in order, so a read follows every block that it has been given.
    pub(super) fn run_reads(&mut self) {
        // The next epoch may finish writes that this one's voters never hear of.
        if self.may_be_closing() {
            return;
        }
        let passed = |barrier: Barrier| barrier.height <= self.delivered && self.core.has_confirmed(barrier);
        while let Some(read) = self.reads.waiting.pop_front_if(|read| passed(read.barrier)) {
            self.reads.ready.push(*read.request.client(), read);
        }
        while self.reads.running < MAX_RUNNING
            && let Some(Read { epoch, connection, request, .. }) = self.reads.ready.pop(|_| true)
        {
            self.reads.running += 1;
            self.actions.push(Action::Run(Job::Read(connection, request, epoch)));
        }
    }

    pub(super) fn on_read_done(
        &mut self,
        connection: ConnectionId,
        request: Request,
        epoch: Epoch,
        outcome: Option<Outcome>,
    ) {
        self.reads.running -= 1;
        self.reads.release(&request);
        match outcome {
            Some(outcome) => self.reply(connection, ToClient::Read(request.id(), epoch, outcome)),
            None => self.on_submit(connection, request),
        }
    }

    /// A slot that prepared in an old view may stay empty. The client will have asked for these to be ordered.
    pub(super) fn tick_reads(&mut self) {
        while let Some(read) = self.reads.waiting.pop_front_if(|read| self.ticks - read.arrived > TICKS_PER_TIMEOUT) {
            self.reads.release(&read.request);
        }
    }

    /// When the leader or the epoch changes, they may never be confirmed.
    pub(super) fn order_waiting_reads(&mut self) {
        while let Some(Read { connection, request, .. }) =
            self.reads.ready.pop(|_| true).or_else(|| self.reads.waiting.pop_front())
        {
            self.reads.release(&request);
            self.on_submit(connection, request);
        }
    }
}
