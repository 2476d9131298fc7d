//! Sees that the leader gets, and is timed on, every client's requests.
//!
//! A backup times one request at a time, and takes the client keys in turn. It forwards that request,
//! and the leader puts it first. Both sides limit the rate, so that this is no way round a key's share.

use std::collections::BTreeMap;

use quorate_types::crypto::PublicKey;
use quorate_types::limits::KIB;
use quorate_types::message::{Request, RequestId};
use quorate_types::{ReplicaId, Ticks};

use super::pool::{Pool, weight};

const FORWARD_PERIOD: Ticks = 3;
/// The weight that a backup forwards in a tick, on average. A leader takes twice that.
const WEIGHT_PER_TICK: usize = 128 * KIB;

#[derive(Default)]
pub struct RequestTimer {
    /// With the number of ticks for which it has been timed.
    request: Option<(RequestId, Ticks)>,
    last_key: Option<PublicKey>,
    rests_until: Ticks,
    /// As leader: the weight that each peer has forwarded ahead of its rate.
    forwarded: BTreeMap<ReplicaId, usize>,
}

impl RequestTimer {
    pub fn request(&self) -> Option<RequestId> {
        self.request.map(|(id, _)| id)
    }

    pub fn age(&self) -> Ticks {
        self.request.map_or(0, |(_, age)| age)
    }

    pub fn stop(&mut self) {
        self.request = None;
    }

    /// Returns the request to forward now, if any.
    pub fn tick<'a>(&mut self, pool: &'a Pool, now: Ticks) -> Option<&'a Request> {
        self.forwarded.values_mut().for_each(|ahead| *ahead = ahead.saturating_sub(2 * WEIGHT_PER_TICK));
        self.request = self.request.filter(|(id, _)| pool.get(*id).is_some()).map(|(id, age)| (id, age + 1));
        if self.request.is_none()
            && now >= self.rests_until
            && let Some(next) = pool.oldest_after(self.last_key)
        {
            (self.request, self.last_key) = (Some((next.id(), 0)), Some(pool.holder(next)));
            self.rests_until = now + weight(next).div_ceil(WEIGHT_PER_TICK) as Ticks;
        }
        self.request.filter(|(_, age)| age % FORWARD_PERIOD == 0).and_then(|(id, _)| pool.get(id))
    }

    pub fn may_forward(&self, peer: ReplicaId) -> bool {
        self.forwarded.get(&peer).is_none_or(|&ahead| ahead < 2 * WEIGHT_PER_TICK)
    }

    pub fn forwarded(&mut self, peer: ReplicaId, weight: usize) {
        *self.forwarded.entry(peer).or_default() += weight.max(WEIGHT_PER_TICK);
    }
}
