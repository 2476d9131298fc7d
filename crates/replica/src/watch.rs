//! Sees that the leader gets, and is timed on, every client's requests.
//!
//! A backup watches one request at a time, and takes the client keys in turn. It forwards that request,
//! and the leader puts it first. Both sides limit the rate, so that this is no way round a key's share.

use std::collections::BTreeMap;

use quorate_types::crypto::PublicKey;
use quorate_types::limits::KIB;
use quorate_types::message::{Request, RequestId};
use quorate_types::{ReplicaId, Ticks};

use crate::pool::weight;
use crate::{PeerMessage, Replica};

const FORWARD_PERIOD: Ticks = 3;
/// The weight that a backup forwards in a tick, on average. A leader takes twice that.
const WEIGHT_PER_TICK: usize = 128 * KIB;

#[derive(Default)]
pub struct Watch {
    /// With the number of ticks for which it has been watched.
    pub request: Option<(RequestId, Ticks)>,
    last_key: Option<PublicKey>,
    rests_until: Ticks,
    /// As leader: the weight that each peer has forwarded ahead of its rate.
    forwarded: BTreeMap<ReplicaId, usize>,
}

impl Watch {
    pub fn id(&self) -> Option<RequestId> {
        self.request.map(|(id, _)| id)
    }
}

impl Replica {
    pub(super) fn tick_watch(&mut self) {
        let (watch, pool) = (&mut self.watch, &self.pool);
        watch.forwarded.values_mut().for_each(|ahead| *ahead = ahead.saturating_sub(2 * WEIGHT_PER_TICK));
        watch.request = watch.request.filter(|(id, _)| pool.get(*id).is_some()).map(|(id, age)| (id, age + 1));
        if watch.request.is_none()
            && self.ticks >= watch.rests_until
            && let Some(next) = pool.oldest_after(watch.last_key)
        {
            (watch.request, watch.last_key) = (Some((next.id(), 0)), Some(*next.client()));
            watch.rests_until = self.ticks + weight(next).div_ceil(WEIGHT_PER_TICK) as Ticks;
        }
        let due = watch.request.filter(|(_, age)| age % FORWARD_PERIOD == 0).and_then(|(id, _)| pool.get(id));
        if let Some(request) = due.filter(|_| !self.leads()).cloned() {
            self.send(self.leadership.leader, PeerMessage::Forward(request));
        }
    }

    pub(super) fn on_forward(&mut self, from: ReplicaId, request: Request) {
        if !self.leads() || !self.roster.takes(&request) {
            return self.on_members_request(from, request);
        }
        // One that the backup has run is proposed again: it may have forgotten that, and would depose the leader.
        let its_height = self.sources.claims().find(|(peer, _)| *peer == from).map_or(0, |(_, claim)| claim.executed);
        let coming = self.replies.height_of(request.id()).is_some_and(|height| height > its_height);
        let (id, due) = (request.id(), self.takes_forward(from, &request));
        let (ahead, cost) = (self.watch.forwarded.entry(from).or_default(), weight(&request).max(WEIGHT_PER_TICK));
        if due
            && !coming
            && !self.backlog.holds(request.id())
            && *ahead < 2 * WEIGHT_PER_TICK
            && self.pool.add_forwarded(from, request)
        {
            *ahead += cost;
            self.waste.forwarded(id, from, self.clock.request_time());
        }
    }
}
