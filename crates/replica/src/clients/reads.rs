//! Answers reads from this replica's own state, once that is as fresh as its core says that it must be.

use std::collections::{BTreeMap, VecDeque};

use quorate_consensus::ReadIndex;
use quorate_types::crypto::PublicKey;
use quorate_types::limits::{MAX_READ_BYTES, MAX_READ_FUEL, MAX_READS};
use quorate_types::message::Request;
use quorate_types::{Epoch, Height, Quota, TICKS_PER_TIMEOUT, Ticks, Usage};

use crate::context::ReplicaContext;
use crate::execution::calls_a_module;
use crate::fairness::{FairQueue, ShareHolders, Shares};
use crate::{Action, ConnectionId, CoreStep, ReadJob};

/// The rest wait here, where their keys take turns.
const MAX_RUNNING: usize = 2;
/// Beyond this a key's calls to modules are ordered, where it has only its share.
const EXTRA_FUEL: Quota = Quota { amount: 16 * MAX_READ_FUEL as u64, period: 1000 };

pub struct ReadQueue {
    waiting: VecDeque<Read>,
    /// Confirmed, by the block that must run first.
    behind: BTreeMap<Height, Vec<Read>>,
    ready: FairQueue<Read>,
    running: usize,
    /// Of those that wait, and those that are running.
    places: Shares,
    bytes: Shares,
    holders: ShareHolders,
    fuel: BTreeMap<PublicKey, Usage>,
}

struct Read {
    index: ReadIndex,
    epoch: Epoch,
    connection: ConnectionId,
    request: Request,
    arrived: Ticks,
}

impl ReadQueue {
    pub fn new() -> Self {
        let (places, bytes) = (Shares::new(MAX_READS), Shares::new(MAX_READ_BYTES));
        Self {
            waiting: VecDeque::new(),
            behind: BTreeMap::new(),
            ready: FairQueue::default(),
            running: 0,
            places,
            bytes,
            holders: ShareHolders::default(),
            fuel: BTreeMap::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.places.used()
    }

    fn release(&mut self, request: &Request) {
        let holder = &self.holders.of(request.client());
        self.places.give_back(holder, 1);
        self.bytes.give_back(holder, request.size());
    }

    pub fn has_room(&mut self, cx: &ReplicaContext, request: &Request) -> bool {
        self.holders.note(request.client(), cx.access(), || self.places.holds_some(request.client()));
        let holder = &self.holders.of(request.client());
        self.places.has_room(holder, 1) && self.bytes.has_room(holder, request.size())
    }

    pub fn has_fuel(&self, cx: &ReplicaContext, request: &Request) -> bool {
        let usage = self.fuel.get(&self.holders.of(request.client()));
        usage.is_none_or(|&usage| EXTRA_FUEL.left(usage, cx.clock.request_time()) > 0 || !calls_a_module(request))
    }

    /// Only if it has room.
    pub fn add(&mut self, cx: &ReplicaContext, index: ReadIndex, connection: ConnectionId, request: Request) {
        let holder = &self.holders.of(request.client());
        self.places.take(holder, 1);
        self.bytes.take(holder, request.size());
        self.waiting.push_back(Read { index, epoch: cx.members().epoch(), connection, request, arrived: cx.ticks });
    }

    pub fn run(&mut self, cx: &mut ReplicaContext) {
        // The next epoch may finish writes that this one's voters never hear of.
        if cx.epoch_may_be_over() {
            return;
        }
        let passed = |index: ReadIndex, cx: &ReplicaContext| {
            index.height <= cx.apply_queue.delivered() && cx.core.has_confirmed(index)
        };
        while let Some(read) = self.waiting.pop_front_if(|read| passed(read.index, cx)) {
            cx.report(|| CoreStep::Confirmed(read.index));
            self.behind.entry(cx.apply_queue.last_to_affect(&read.request, read.index.height)).or_default().push(read);
        }
        let needs = cx.apply_queue.head().height;
        for read in self.behind.extract_if(..=needs, |_, _| true).flat_map(|(_, reads)| reads) {
            self.ready.push(self.holders.of(read.request.client()), read);
        }
        while self.running < MAX_RUNNING
            && let Some(Read { index, epoch, connection, request, .. }) = self.ready.pop(|_| true)
        {
            // Its client will ask for it to be ordered.
            if !self.has_fuel(cx, &request) {
                self.release(&request);
                continue;
            }
            self.running += 1;
            cx.outbox.push(Action::Read(ReadJob { connection, request, epoch, needs, index: index.height }));
        }
    }

    pub fn finished(&mut self, cx: &ReplicaContext, request: &Request, extra_fuel: usize) {
        if extra_fuel > 0 {
            let usage = self.fuel.entry(self.holders.of(request.client())).or_default();
            EXTRA_FUEL.charge(usage, extra_fuel as u64, cx.clock.request_time());
        }
        self.running -= 1;
        self.release(request);
    }

    /// A slot that prepared in an old view may stay empty. The client will have asked for these to be ordered.
    pub fn tick(&mut self, cx: &ReplicaContext) {
        self.fuel.retain(|_, usage| EXTRA_FUEL.spent(*usage, cx.clock.request_time()) > 0);
        while let Some(read) = self.waiting.pop_front_if(|read| cx.ticks - read.arrived > TICKS_PER_TIMEOUT) {
            self.release(&read.request);
        }
    }

    /// Takes out one that is not running.
    pub fn cancel_next(&mut self) -> Option<(ConnectionId, Request)> {
        self.waiting.extend(std::mem::take(&mut self.behind).into_values().flatten());
        let Read { connection, request, .. } = self.ready.pop(|_| true).or_else(|| self.waiting.pop_front())?;
        self.release(&request);
        Some((connection, request))
    }
}
