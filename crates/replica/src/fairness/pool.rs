//! Requests that wait to be decided. Each party has its own queue, and the parties share each batch evenly.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use std::ops::Bound;

use quorate_types::crypto::PublicKey;
use quorate_types::limits::{KIB, MAX_POOL_BYTES, MIB};
use quorate_types::message::{Batch, BatchBuilder, Request, RequestId};
use quorate_types::{ReplicaId, Ticks, Timestamp};

use super::{ShareHolders, Shares};
use crate::Settings;
use crate::execution::AccessControl;

/// The weight that any key may have between proposal and execution, for each slot of the pipeline.
const LEAST_SHARE: usize = 128 * KIB;
/// A batch of this weight repays the votes, syncs and replies that any block costs.
const AMPLE_BATCH: usize = 1024 * KIB;
/// What a key may have waiting while another is active. It has all been verified, and one client sends no more.
const MAX_WEIGHT_BESIDE_OTHERS: usize = 20 * MIB;
const MAX_GATHERING_TICKS: Ticks = 2;

/// Roughly what a request costs the cluster, in the time that it takes to order one byte.
pub fn weight(request: &Request) -> usize {
    request.size() + 4 * KIB + 64 * request.operations().count()
}

pub struct Pool {
    by_arrival: BTreeMap<u64, Waiting>,
    arrival_of: BTreeMap<RequestId, u64>,
    arrivals: u64,
    places: Shares,
    bytes: Shares,
    holders: ShareHolders,
    accounts: BTreeMap<PublicKey, Account>,
    /// Each key's arrivals that this replica has not proposed in the current view.
    unproposed: BTreeMap<PublicKey, BTreeSet<u64>>,
    pipeline: usize,
    ticks_since_batch: Ticks,
    /// A key with this much in flight waits, so that it cannot make everyone's requests slow.
    share: usize,
    /// What each backup is timing. These go first, and have room even when the pool is full.
    forwarded: VecDeque<(ReplicaId, Request)>,
}

struct Waiting {
    request: Request,
    last_asked: Ticks,
}

#[derive(Default)]
struct Account {
    arrivals: BTreeSet<u64>,
    /// The weights of what is not proposed, what is, and what is decided but has not run.
    queued: usize,
    proposed: usize,
    running: usize,
    /// The most that these came to in this tick, and in the last.
    demand: [usize; 2],
}

impl Account {
    fn in_flight(&self) -> usize {
        self.proposed + self.running
    }
}

impl Pool {
    pub fn new(settings: &Settings) -> Self {
        let (by_arrival, arrival_of, accounts, unproposed, forwarded) = Default::default();
        Self {
            by_arrival,
            arrival_of,
            arrivals: 0,
            places: Shares::new(settings.pool_requests),
            bytes: Shares::new(MAX_POOL_BYTES),
            holders: ShareHolders::default(),
            accounts,
            unproposed,
            pipeline: settings.tuning.pipeline as usize,
            ticks_since_batch: 0,
            share: usize::MAX,
            forwarded,
        }
    }

    /// Before it is told of a request of this key's.
    pub fn note_party(&mut self, key: &PublicKey, access: &AccessControl) {
        self.holders.note(key, access, || self.accounts.contains_key(key));
    }

    /// Whose queue the request goes in. Every key that the pool takes or gives is one of these.
    pub fn holder(&self, request: &Request) -> PublicKey {
        self.holders.of(request.client())
    }

    pub fn get(&self, id: RequestId) -> Option<&Request> {
        self.arrival_of.get(&id).map(|arrival| &self.by_arrival[arrival].request)
    }

    /// False if there is no room.
    pub fn add(&mut self, request: Request, now: Ticks) -> bool {
        if let Some(known) = self.arrival_of.get(&request.id()).and_then(|arrival| self.by_arrival.get_mut(arrival)) {
            known.last_asked = now;
            return true;
        }
        let key = self.holder(&request);
        if !self.places.has_room(&key, 1) || !self.bytes.has_room(&key, request.size()) {
            return false;
        }
        self.places.take(&key, 1);
        self.bytes.take(&key, request.size());
        self.arrivals += 1;
        let account = self.accounts.entry(key).or_default();
        account.arrivals.insert(self.arrivals);
        account.queued += weight(&request);
        account.demand[0] = account.demand[0].max(account.queued + account.in_flight());
        self.unproposed.entry(key).or_default().insert(self.arrivals);
        self.arrival_of.insert(request.id(), self.arrivals);
        self.by_arrival.insert(self.arrivals, Waiting { request, last_asked: now });
        true
    }

    /// False if it is on its way already.
    pub fn add_forwarded(&mut self, from: ReplicaId, request: Request) -> bool {
        let queued = |arrival| self.unproposed.get(&self.holder(&request)).is_some_and(|queue| queue.contains(arrival));
        let proposed = self.arrival_of.get(&request.id()).is_some_and(|arrival| !queued(arrival));
        if proposed || self.forwarded.iter().any(|(_, known)| known.id() == request.id()) {
            return false;
        }
        match self.forwarded.iter_mut().find(|(peer, _)| *peer == from) {
            Some((_, earlier)) => *earlier = request,
            None => self.forwarded.push_back((from, request)),
        }
        true
    }

    /// Takes it out of its key's queue, if it is there.
    fn mark_proposed(&mut self, request: &Request) {
        let key = &self.holder(request);
        let Some((queue, arrival)) = self.unproposed.get_mut(key).zip(self.arrival_of.get(&request.id())) else {
            return;
        };
        if queue.remove(arrival) {
            let account = self.accounts.get_mut(key).expect("a key with a request has an account");
            (account.queued, account.proposed) = (account.queued - weight(request), account.proposed + weight(request));
        }
        if queue.is_empty() {
            self.unproposed.remove(key);
        }
    }

    /// False if it was not there.
    fn remove(&mut self, request: &Request) -> bool {
        self.mark_proposed(request);
        let Some(arrival) = self.arrival_of.remove(&request.id()) else { return false };
        let key = &self.holder(request);
        let account = self.accounts.get_mut(key).expect("a key with a request has an account");
        account.arrivals.remove(&arrival);
        account.proposed -= weight(request);
        self.by_arrival.remove(&arrival);
        self.places.give_back(key, 1);
        self.bytes.give_back(key, request.size());
        true
    }

    fn remove_where(&mut self, unwanted: impl Fn(&Waiting) -> bool) {
        let requests = self.by_arrival.values().filter(|waiting| unwanted(waiting));
        Vec::from_iter(requests.map(|waiting| waiting.request.clone())).iter().for_each(|gone| _ = self.remove(gone));
    }

    /// With those that were forwarded, and without those that this replica has proposed.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        let queued = self.unproposed.values().flatten().map(|arrival| &self.by_arrival[arrival].request);
        queued.chain(self.forwarded.iter().map(|(_, request)| request))
    }

    pub fn requests_of(&self, keys: &BTreeSet<PublicKey>) -> impl Iterator<Item = &Request> {
        let queued = keys.iter().filter_map(|key| self.unproposed.get(key)).flatten();
        let forwarded = self.forwarded.iter().map(|(_, request)| request).filter(|it| keys.contains(&self.holder(it)));
        queued.map(|arrival| &self.by_arrival[arrival].request).chain(forwarded)
    }

    pub fn withdraw(&mut self, request: &Request) {
        self.remove(request);
        self.forwarded.retain(|(_, forwarded)| forwarded.id() != request.id());
    }

    pub fn clear(&mut self) {
        self.remove_where(|_| true);
        self.forwarded.clear();
    }

    /// Of the key's requests that have yet to run.
    pub fn weight_of(&self, key: &PublicKey) -> usize {
        self.accounts.get(key).map_or(0, |account| account.queued + account.in_flight())
    }

    pub fn is_crowded_by(&self, key: &PublicKey) -> bool {
        self.share < usize::MAX && self.weight_of(key) >= MAX_WEIGHT_BESIDE_OTHERS
    }

    /// Drops what no client has asked for lately. The timed one stays, since the leader is being timed on it.
    pub fn drop_abandoned(&mut self, asked_before: Ticks, timed: Option<RequestId>) {
        self.remove_where(|waiting| waiting.last_asked < asked_before && Some(waiting.request.id()) != timed);
    }

    /// Returns whether it held each request.
    pub fn decided(&mut self, batch: &Batch, access: &AccessControl) -> Vec<bool> {
        let held = |request: &Request| {
            self.note_party(request.client(), access);
            let account = self.accounts.entry(self.holder(request)).or_default();
            account.running += weight(request);
            // A backup learns in no other way that the key is active.
            account.demand[0] = account.demand[0].max(account.running);
            self.remove(request)
        };
        batch.requests().iter().map(held).collect()
    }

    pub fn executed(&mut self, batch: &Batch) {
        for request in batch.requests() {
            self.accounts.entry(self.holder(request)).and_modify(|account| account.running -= weight(request));
        }
    }

    /// The oldest request of the next key in turn that has one.
    pub fn oldest_after(&self, key: Option<PublicKey>) -> Option<&Request> {
        let later = self.accounts.range((key.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        let arrival = later.chain(&self.accounts).find_map(|(_, account)| account.arrivals.first())?;
        Some(&self.by_arrival[arrival].request)
    }

    pub fn first_forwarded(&self) -> Option<RequestId> {
        self.forwarded.front().map(|(_, request)| request.id())
    }

    /// The key with least in flight goes first, and among equals the one that has waited longest.
    fn turn_of(&self, key: &PublicKey) -> Option<Reverse<(usize, u64)>> {
        let (arrival, in_flight) = (*self.unproposed.get(key)?.first()?, self.accounts[key].in_flight());
        (in_flight < self.share).then_some(Reverse((in_flight, arrival)))
    }

    /// A small batch behind large ones costs as much as they did, and cannot run before them.
    fn is_gathering(&self) -> bool {
        let total = |of: fn(&Account) -> usize| self.accounts.values().map(of).sum::<usize>();
        let enough = || (total(Account::in_flight) / (self.pipeline - 1).max(1)).min(AMPLE_BATCH);
        self.unproposed.is_empty() || (self.ticks_since_batch < MAX_GATHERING_TICKS && total(|it| it.queued) < enough())
    }

    pub fn next_batch(&mut self, proposer: ReplicaId, time: Timestamp) -> Option<Batch> {
        if self.forwarded.is_empty() && self.is_gathering() {
            return None;
        }
        let (mut builder, mut empty) = (BatchBuilder::default(), true);
        while let Some((_, request)) = self.forwarded.pop_front_if(|(_, request)| builder.add(request)) {
            self.mark_proposed(&request);
            empty = false;
        }
        let mut turns = BinaryHeap::from_iter(self.unproposed.keys().filter_map(|key| self.turn_of(key)));
        while let Some(Reverse((_, arrival))) = turns.pop() {
            let request = self.by_arrival[&arrival].request.clone();
            if !builder.add(&request) {
                break;
            }
            self.mark_proposed(&request);
            turns.extend(self.turn_of(&self.holder(&request)));
            empty = false;
        }
        (!empty).then(|| {
            self.ticks_since_batch = 0;
            builder.build(proposer, time)
        })
    }

    /// A share is twice what the middle key has asked for lately, so a key that is alone has no limit.
    pub fn tick(&mut self) {
        self.ticks_since_batch += 1;
        let mut demands = Vec::new();
        self.accounts.retain(|_, account| {
            let (lately, now) = (account.demand[0].max(account.demand[1]), account.queued + account.in_flight());
            demands.extend(Some(lately).filter(|&demand| demand > 0));
            account.demand = [now, account.demand[0]];
            account.demand != [0; 2]
        });
        demands.sort_unstable();
        self.share = match demands.len() {
            0 | 1 => usize::MAX,
            keys => (LEAST_SHARE * self.pipeline).max(2 * demands[(keys - 1) / 2]),
        };
    }

    /// What was proposed in an earlier view may be lost.
    pub fn leader_changed(&mut self) {
        self.forwarded.clear();
        for (key, account) in self.accounts.iter_mut().filter(|(_, account)| !account.arrivals.is_empty()) {
            account.queued += std::mem::take(&mut account.proposed);
            self.unproposed.insert(*key, account.arrivals.clone());
        }
    }

    /// In requests and in bytes.
    pub fn size(&self) -> (usize, usize) {
        (self.places.used(), self.bytes.used())
    }
}
