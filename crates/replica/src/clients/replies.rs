//! Gets each outcome to the connections that await it, even if they ask after it has run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use quorate_types::crypto::merkle::Tree;
use quorate_types::crypto::{PublicKey, Signed};
use quorate_types::limits::{MAX_REPLY_CACHE_BYTES, MAX_REPLY_FRAME_BYTES, MAX_WAITERS, MIB};
use quorate_types::message::{Answer, Header, Outcome, Replies, RequestId, ToClient};
use quorate_types::{Height, Ticks, codec};

use crate::ConnectionId;
use crate::execution::Costs;
use crate::fairness::Shares;
use crate::outbox::Outbox;

const MAX_REPLY_BYTES_PER_TURN: usize = 32 * MIB;

/// An executed batch, with what it takes to prove each outcome.
#[derive(Debug)]
pub struct Block {
    pub header: Signed<Header>,
    pub outcomes: Vec<(RequestId, Outcome)>,
    /// Who signed each request.
    pub clients: Vec<PublicKey>,
    pub tree: Tree,
    pub costs: Costs,
}

impl Block {
    /// Roughly what it costs in memory, with its index entries.
    fn weight(&self) -> usize {
        let results = self.outcomes.iter().flat_map(|(_, outcome)| outcome.results());
        512 + 304 * self.outcomes.len() + results.map(|result| size_of_val(result) + result.size()).sum::<usize>()
    }
}

pub struct ReplyRouter {
    connections: BTreeMap<ConnectionId, PublicKey>,
    /// Each with its connection's key, and when it last asked.
    waiters: BTreeMap<(RequestId, ConnectionId), (PublicKey, Ticks)>,
    places: Shares,
    recent: VecDeque<(Arc<Block>, usize)>,
    recent_bytes: usize,
    /// The latest block wins, so that replicas which saw different repeats converge on one header.
    finished: BTreeMap<RequestId, (Arc<Block>, u32)>,
    unsent: BTreeMap<(ConnectionId, Height), (Arc<Block>, BTreeSet<u32>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Awaited {
    Newly,
    Already,
    /// At once, with about this many bytes.
    Answered(usize),
    NoRoom,
}

impl ReplyRouter {
    pub fn new() -> Self {
        let (connections, waiters, recent, finished, unsent) = Default::default();
        Self { connections, waiters, places: Shares::new(MAX_WAITERS), recent, recent_bytes: 0, finished, unsent }
    }

    /// The block that answered it, if that is recent.
    pub fn height_of(&self, id: RequestId) -> Option<Height> {
        self.finished.get(&id).map(|(block, _)| block.header.body.height)
    }

    pub fn connect(&mut self, connection: ConnectionId, key: PublicKey) {
        self.connections.insert(connection, key);
    }

    pub fn disconnect(&mut self, connection: ConnectionId) {
        self.connections.remove(&connection);
    }

    pub fn key_of(&self, connection: ConnectionId) -> Option<&PublicKey> {
        self.connections.get(&connection)
    }

    pub fn connections(&self) -> impl Iterator<Item = ConnectionId> {
        self.connections.keys().copied()
    }

    pub fn await_outcome(&mut self, connection: ConnectionId, id: RequestId, now: Ticks) -> Awaited {
        if let Some((block, index)) = self.finished.get(&id).cloned() {
            let bytes = codec::encoded_len(&block.outcomes[index as usize]);
            self.queue(connection, block, index);
            return Awaited::Answered(bytes);
        }
        if let Some((_, asked)) = self.waiters.get_mut(&(id, connection)) {
            *asked = now;
            return Awaited::Already;
        }
        let Some(key) = self.connections.get(&connection).filter(|key| self.places.has_room(key, 1)) else {
            return Awaited::NoRoom;
        };
        self.places.take(key, 1);
        self.waiters.insert((id, connection), (*key, now));
        Awaited::Newly
    }

    pub fn executed(&mut self, block: Arc<Block>) {
        // Backwards, so that a request which is twice in the block is cached with its first, whole result.
        for (index, (id, outcome)) in block.outcomes.iter().enumerate().rev() {
            if outcome.is_final() {
                self.finished.insert(*id, (block.clone(), index as u32));
            }
        }
        for (index, &(id, _)) in block.outcomes.iter().enumerate() {
            while let Some((&key, _)) = self.waiters.range((id, 0)..=(id, ConnectionId::MAX)).next() {
                self.waiters.remove(&key).inspect(|(client, _)| self.places.give_back(client, 1));
                self.queue(key.1, block.clone(), index as u32);
            }
        }
        let weight = block.weight();
        self.recent_bytes += weight;
        self.recent.push_back((block, weight));
        while self.recent_bytes > MAX_REPLY_CACHE_BYTES && self.recent.len() > 1 {
            self.evict_oldest();
        }
    }

    fn evict_oldest(&mut self) {
        let Some((block, weight)) = self.recent.pop_front() else { return };
        self.recent_bytes -= weight;
        for (id, _) in &block.outcomes {
            if self.finished.get(id).is_some_and(|(latest, _)| Arc::ptr_eq(latest, &block)) {
                self.finished.remove(id);
            }
        }
    }

    fn queue(&mut self, connection: ConnectionId, block: Arc<Block>, index: u32) {
        self.unsent.entry((connection, block.header.body.height)).or_insert((block, BTreeSet::new())).1.insert(index);
    }

    /// One frame for each connection and block, unless that would be too large.
    ///
    /// Many connections may await one large outcome, so a turn copies only so much for each key. The rest is
    /// dropped, and its clients ask again.
    pub fn flush(&mut self, outbox: &mut Outbox, may_see: impl Fn(&PublicKey, &PublicKey) -> bool) {
        let (mut room, mut copied) = (Shares::new(MAX_REPLY_BYTES_PER_TURN), BTreeSet::new());
        for ((connection, height), (block, indices)) in std::mem::take(&mut self.unsent) {
            let (Some(key), mut repeated) = (self.connections.get(&connection), 0) else { continue };
            let mut reply = |answers: Vec<Answer>| {
                if !answers.is_empty() {
                    let replies = Replies { header: block.header.clone(), answers };
                    outbox.reply(connection, ToClient::Replies(replies));
                }
            };
            let (mut answers, mut bytes) = (Vec::new(), 0);
            for index in indices.into_iter().filter(|&index| may_see(key, &block.clients[index as usize])) {
                let ((id, outcome), path) = (&block.outcomes[index as usize], block.tree.path(index as usize));
                let size = codec::encoded_len(&(id, outcome, index, &path));
                repeated += if copied.insert((height, index, key)) { 0 } else { size };
                if !room.has_room(key, size) {
                    continue;
                }
                room.take(key, size);
                if bytes + size > MAX_REPLY_FRAME_BYTES / 2 {
                    reply(std::mem::take(&mut answers));
                    bytes = 0;
                }
                bytes += size;
                answers.push(Answer { id: *id, outcome: outcome.clone(), index, path });
            }
            reply(answers);
            if repeated > 0 {
                outbox.wasted(connection, repeated);
            }
        }
    }

    /// After a snapshot. A skipped block may have repeated a request, and the others now answer with that.
    pub fn forget_outcomes(&mut self) {
        while !self.recent.is_empty() {
            self.evict_oldest();
        }
    }

    pub fn drop_abandoned(&mut self, asked_before: Ticks) {
        let abandoned = |(_, connection): &(_, _), (_, asked): &mut (_, Ticks)| {
            *asked < asked_before || !self.connections.contains_key(connection)
        };
        self.waiters.extract_if(.., abandoned).for_each(|(_, (key, _))| self.places.give_back(&key, 1));
    }

    pub fn waiters(&self) -> usize {
        self.waiters.len()
    }
}
