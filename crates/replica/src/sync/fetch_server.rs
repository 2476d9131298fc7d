//! Admits peers' fetches to the worker, a few at a time.

use std::collections::BTreeMap;

use quorate_types::{ReplicaId, codec};

use super::Offered;
use crate::context::ReplicaContext;
use crate::fairness::Reader;
use crate::{Fetch, Job, PeerMessage};

const MAX_SERVED_PER_TICK: usize = 8;
const MAX_SERVED_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct FetchServer {
    peers: BTreeMap<ReplicaId, Served>,
}

#[derive(Default)]
struct Served {
    running: usize,
    this_tick: usize,
    /// A fetch that is over the limit waits here for the next tick.
    deferred: Option<Fetch>,
}

impl FetchServer {
    pub fn on_fetch(&mut self, cx: &mut ReplicaContext, peer: ReplicaId, fetch: Fetch, offered: Offered) {
        let (served, allowed) = (self.peers.entry(peer).or_default(), cx.fetch_limiter.allows(Reader::Peer(peer)));
        if served.running >= MAX_SERVED_AT_ONCE || served.this_tick >= MAX_SERVED_PER_TICK || !allowed {
            // Bodies are asked for again at every tick, so they must not displace anything else.
            if !matches!(fetch, Fetch::Body { .. }) {
                served.deferred = Some(fetch);
            }
            return;
        }
        served.running += 1;
        served.this_tick += 1;
        let offered = offered.filter(|_| matches!(fetch, Fetch::Offer)).cloned();
        cx.outbox.run(Job::Serve { peer, fetch, offered });
    }

    /// Sends the answer, or returns it if this replica asked itself.
    pub fn on_served(
        &mut self,
        cx: &mut ReplicaContext,
        peer: ReplicaId,
        answer: Option<PeerMessage>,
    ) -> Option<PeerMessage> {
        self.peers.entry(peer).and_modify(|served| served.running -= 1);
        if peer == cx.id() {
            return answer;
        }
        let answer = answer?;
        cx.fetch_limiter.count(Reader::Peer(peer), codec::encoded_len(&answer));
        cx.outbox.send(peer, answer);
        None
    }

    pub fn tick(&mut self, cx: &mut ReplicaContext, offered: Offered) {
        let mut deferred = Vec::new();
        for (&peer, served) in &mut self.peers {
            served.this_tick = 0;
            deferred.extend(served.deferred.take().map(|fetch| (peer, fetch)));
        }
        deferred.into_iter().for_each(|(peer, fetch)| self.on_fetch(cx, peer, fetch, offered));
    }
}
