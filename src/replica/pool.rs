//! Requests that wait to be decided, oldest first.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::message::{Batch, BatchBuilder, Request, RequestId};
use crate::types::limits::MAX_POOL_BYTES;
use crate::types::{Millis, ReplicaId, Ticks};

#[derive(Default)]
pub struct Pool {
    capacity: usize,
    by_arrival: BTreeMap<u64, Waiting>,
    arrival_of: BTreeMap<RequestId, u64>,
    /// The arrivals that this replica has not proposed in the current view.
    unproposed: BTreeSet<u64>,
    arrivals: u64,
    bytes: usize,
    /// What each backup is timing. These go first, and have room even when the pool is full.
    forwarded: VecDeque<(ReplicaId, Request)>,
}

struct Waiting {
    request: Request,
    last_asked: Ticks,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    /// False if there is no room.
    pub fn add(&mut self, request: Request, now: Ticks) -> bool {
        if let Some(known) = self.arrival_of.get(&request.id()).and_then(|arrival| self.by_arrival.get_mut(arrival)) {
            known.last_asked = now;
            return true;
        }
        if self.by_arrival.len() >= self.capacity || self.bytes + request.size() > MAX_POOL_BYTES {
            return false;
        }
        self.arrivals += 1;
        self.bytes += request.size();
        self.arrival_of.insert(request.id(), self.arrivals);
        self.unproposed.insert(self.arrivals);
        self.by_arrival.insert(self.arrivals, Waiting { request, last_asked: now });
        true
    }

    /// Even one that has run is proposed again: the backup may have missed it, and would depose the leader.
    pub fn add_forwarded(&mut self, from: ReplicaId, request: Request) {
        let in_flight = self.arrival_of.get(&request.id()).is_some_and(|arrival| !self.unproposed.contains(arrival));
        if in_flight || self.forwarded.iter().any(|(_, known)| known.id() == request.id()) {
            return;
        }
        match self.forwarded.iter_mut().find(|(peer, _)| *peer == from) {
            Some((_, earlier)) => *earlier = request,
            None => self.forwarded.push_back((from, request)),
        }
    }

    pub fn remove(&mut self, id: RequestId) {
        if let Some(arrival) = self.arrival_of.remove(&id) {
            self.unproposed.remove(&arrival);
            self.bytes -= self.by_arrival.remove(&arrival).map_or(0, |waiting| waiting.request.size());
        }
    }

    pub fn remove_if(&mut self, unwanted: impl Fn(&Request) -> bool) {
        let requests = self.by_arrival.values().map(|waiting| &waiting.request).filter(|request| unwanted(request));
        requests.map(Request::id).collect::<Vec<_>>().into_iter().for_each(|id| self.remove(id));
    }

    pub fn oldest(&self) -> Option<&Request> {
        self.by_arrival.values().next().map(|waiting| &waiting.request)
    }

    pub fn first_forwarded(&self) -> Option<RequestId> {
        self.forwarded.front().map(|(_, request)| request.id())
    }

    pub fn next_batch(&mut self, proposer: ReplicaId, time: Millis) -> Option<Batch> {
        if self.forwarded.is_empty() && self.unproposed.is_empty() {
            return None;
        }
        let mut builder = BatchBuilder::default();
        while let Some((_, request)) = self.forwarded.pop_front_if(|(_, request)| builder.add(request)) {
            self.arrival_of.get(&request.id()).map(|arrival| self.unproposed.remove(arrival));
        }
        while self.unproposed.first().is_some_and(|arrival| builder.add(&self.by_arrival[arrival].request)) {
            self.unproposed.pop_first();
        }
        Some(builder.build(proposer, time))
    }

    /// What was proposed in an earlier view may be lost.
    pub fn leader_changed(&mut self) {
        self.unproposed = self.by_arrival.keys().copied().collect();
        self.forwarded.clear();
    }

    /// Drops what no client has asked for lately. The oldest stays, since the leader is being timed on it.
    pub fn drop_abandoned(&mut self, asked_before: Ticks) {
        let abandoned = self.by_arrival.values().skip(1).filter(|waiting| waiting.last_asked < asked_before);
        for id in abandoned.map(|waiting| waiting.request.id()).collect::<Vec<_>>() {
            self.remove(id);
        }
    }

    /// In requests and in bytes.
    pub fn size(&self) -> (usize, usize) {
        (self.by_arrival.len(), self.bytes)
    }
}
