//! One connection to each peer. The higher id dials, and a newer connection replaces an older one.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::future::select_all;
use quinn::{Connection, Endpoint, VarInt};

use super::dial::Link;
use super::frame::{Budget, ReadError, read_frames};
use super::{DialError, Dialer, Frame, Outbox, Port, Rebuff, Received, accept};
use crate::config::Cluster;
use crate::crypto::{PublicKey, SecretKey};
use crate::types::ReplicaId;
use crate::types::limits::{MAX_PEER_FRAME_BYTES, MIB};

/// For each peer, stream and direction.
const QUEUE_BYTES: usize = 16 * MIB;
/// Few, so that one peer's flood is never far ahead of another's vote.
const INBOUND_FRAMES: usize = 64;
const OUTBOUND_FRAMES: usize = 8192;

pub enum PeerEvent {
    Frame(Received),
    Oversized,
}

pub struct PeerPort {
    endpoint: Endpoint,
    peers: BTreeMap<ReplicaId, Peer>,
}

struct Peer {
    current: Mutex<Option<(Connection, Vec<Outbox>)>>,
    /// One for each stream. They outlast connections, so reconnecting earns no more room.
    inbound: [Budget; 2],
    deliver: Box<dyn Fn(PeerEvent) + Send + Sync>,
}

impl PeerPort {
    /// `sink` makes the function that takes one peer's frames. That function must not block.
    pub fn open<F: Fn(PeerEvent) + Send + Sync + 'static>(
        cluster: &Cluster,
        me: ReplicaId,
        key: &SecretKey,
        address: &str,
        mut sink: impl FnMut(ReplicaId) -> F,
    ) -> io::Result<Arc<Self>> {
        let members = cluster.members();
        let endpoint = accept::listen(Port::Peers, address, key, members)?;
        let dialer = Arc::new(Dialer::new(Port::Peers, members.tag(), key.clone()).preferring(&endpoint)?);
        let budgets = || std::array::from_fn(|_| Budget::new(QUEUE_BYTES, INBOUND_FRAMES));
        let peer = |id| (id, Peer { current: Mutex::default(), inbound: budgets(), deliver: Box::new(sink(id)) });
        let port = Arc::new(Self { endpoint: endpoint.clone(), peers: members.peers(me).map(peer).collect() });

        for (id, key) in members.all().filter(|&(id, _)| id < me) {
            tokio::spawn(port.clone().keep_dialling(dialer.clone(), id, cluster.addresses(id).peers.clone(), key));
        }
        let (acceptor, roll) = (port.clone(), members.clone());
        let known = members.clone();
        let knows = move |key: &_| known.id_of(key).is_some();
        tokio::spawn(accept::accept(endpoint, Port::Peers, members.tag(), knows, move |key, link| {
            let (port, caller) = (acceptor.clone(), roll.id_of(&key).filter(|&id| id > me));
            async move {
                if let Some(id) = caller {
                    port.serve(id, link).await;
                }
            }
        }));
        Ok(port)
    }

    pub fn send(&self, to: ReplicaId, frame: &Frame, bulk: bool) {
        if let Some((_, outboxes)) = self.peers.get(&to).map(Peer::current).as_deref().and_then(Option::as_ref) {
            outboxes[usize::from(bulk)].push(frame);
        }
    }

    pub async fn close(&self) {
        self.endpoint.close(VarInt::default(), b"");
        self.endpoint.wait_idle().await;
    }

    async fn keep_dialling(self: Arc<Self>, dialer: Arc<Dialer>, id: ReplicaId, address: String, key: PublicKey) {
        let mut reported = None;
        loop {
            match dialer.dial(&address, key).await {
                Ok(link) => {
                    reported = None;
                    self.serve(id, link).await.pause().await;
                }
                Err(error) => {
                    if reported.as_ref() != Some(&error) {
                        tracing::warn!("cannot reach replica {id} at {address}: {error}");
                    }
                    reported.insert(error).pause().await;
                }
            }
        }
    }

    async fn serve(&self, id: ReplicaId, Link { connection, streams }: Link) -> DialError {
        let peer = &self.peers[&id];
        let (mut outboxes, mut lanes) = (Vec::new(), Vec::new());
        for ((send, receive), budget) in streams.into_iter().zip(peer.inbound.clone()) {
            let (outbox, writer) = Outbox::open(send, Budget::new(QUEUE_BYTES, OUTBOUND_FRAMES));
            let reader = read_frames(receive, MAX_PEER_FRAME_BYTES, budget, |f| (peer.deliver)(PeerEvent::Frame(f)));
            outboxes.push(outbox);
            lanes.push(Box::pin(async {
                tokio::select! { error = reader => Some(error), _ = writer => None }
            }));
        }
        let older = peer.current().replace((connection.clone(), outboxes));
        match older {
            Some((older, _)) => older.close(VarInt::default(), b""),
            None => tracing::info!("connected to replica {id}"),
        }
        if let (Some(error @ ReadError::TooLarge { .. }), ..) = select_all(lanes).await {
            (peer.deliver)(PeerEvent::Oversized);
            Rebuff::FrameTooLarge.close(&connection, &error.to_string());
        }
        let ending = DialError::ending(&connection);
        if peer.current().take_if(|(current, _)| current.stable_id() == connection.stable_id()).is_some() {
            tracing::info!("lost replica {id}: {ending}");
        }
        ending
    }
}

impl Peer {
    fn current(&self) -> MutexGuard<'_, Option<(Connection, Vec<Outbox>)>> {
        self.current.lock().expect("nothing panics while it holds the lock")
    }
}
