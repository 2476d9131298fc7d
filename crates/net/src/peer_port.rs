//! One connection to each peer. The higher id dials, and a newer connection replaces an older one.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::select_all;
use quinn::{Connection, Endpoint, VarInt};
use quorate_types::crypto::{PublicKey, SecretKey};
use quorate_types::limits::{MAX_PEER_FRAME_BYTES, MIB};
use quorate_types::membership::ClusterTag;
use quorate_types::{ReplicaId, WireVersion};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::dial::Link;
use crate::frame::{Budget, ReadError, read_frames};
use crate::handshake_limiter::HandshakeLimiter;
use crate::{CloseReason, Destination, DialError, Dialer, Frame, Outbox, Port, Received, accept, endpoint};

/// For each peer, stream and direction.
const QUEUE_BYTES: usize = 16 * MIB;
/// Few, so that one peer's flood is never far ahead of another's vote.
const INBOUND_FRAMES: usize = 64;
const OUTBOUND_FRAMES: usize = 8192;

pub enum PeerEvent {
    Frame(Received),
    Oversized,
}

type Deliver = Box<dyn Fn(PeerEvent) + Send + Sync>;

pub struct PeerPort {
    endpoint: Endpoint,
    limiter: Arc<HandshakeLimiter>,
    runtime: Handle,
    me: ReplicaId,
    dialer: Arc<Dialer>,
    /// `None` until the replica has said who they are.
    peers: watch::Sender<Option<BTreeMap<ReplicaId, Arc<Peer>>>>,
    sink: Box<dyn Fn(ReplicaId) -> Deliver + Send + Sync>,
}

struct Peer {
    id: ReplicaId,
    destination: Destination,
    dismissed: watch::Sender<bool>,
    current: Mutex<Option<(Connection, Vec<Outbox>)>>,
    /// One for each stream. They outlast connections, so reconnecting earns no more room.
    inbound: [Budget; 2],
    deliver: Deliver,
}

impl PeerPort {
    /// `sink` makes the function that takes one peer's frames. That function must not block.
    pub fn open<F: Fn(PeerEvent) + Send + Sync + 'static>(
        cluster: ClusterTag,
        (me, key): (ReplicaId, &SecretKey),
        address: &str,
        sink: impl Fn(ReplicaId) -> F + Send + Sync + 'static,
    ) -> io::Result<Arc<Self>> {
        let endpoint = accept::listen(Port::Peers, address, key)?;
        let port = Arc::new(Self {
            dialer: Arc::new(Dialer::new(Port::Peers, cluster, key.clone()).preferring(&endpoint)?),
            endpoint,
            limiter: Arc::default(),
            runtime: Handle::current(),
            me,
            peers: watch::Sender::new(None),
            sink: Box::new(move |id| Box::new(sink(id))),
        });
        tokio::spawn(port.clone().accept(cluster));
        Ok(port)
    }

    /// From now on these are the peers. One that has left, moved or changed its key loses its connection.
    pub fn connect(&self, wanted: BTreeMap<ReplicaId, Destination>) {
        self.peers.send_modify(|peers| {
            let peers = peers.get_or_insert_default();
            for (_, gone) in peers.extract_if(.., |id, peer| wanted.get(id) != Some(&peer.destination)) {
                gone.dismissed.send_replace(true);
            }
            for (id, destination) in wanted {
                peers.entry(id).or_insert_with(|| self.introduce(id, destination));
            }
        });
    }

    fn introduce(&self, id: ReplicaId, destination: Destination) -> Arc<Peer> {
        let peer = Arc::new(Peer {
            id,
            destination,
            dismissed: watch::Sender::new(false),
            current: Mutex::default(),
            inbound: std::array::from_fn(|_| Budget::new(QUEUE_BYTES, INBOUND_FRAMES)),
            deliver: (self.sink)(id),
        });
        let (limiter, address) = (self.limiter.clone(), peer.destination.address.to_string());
        self.runtime.spawn(async move {
            tokio::net::lookup_host(address).await.into_iter().flatten().for_each(|found| limiter.reserve(found.ip()));
        });
        if id < self.me {
            let (peer, dialer) = (peer.clone(), self.dialer.clone());
            self.runtime.spawn(async move { peer.until_dismissed(peer.keep_dialling(&dialer)).await });
        }
        peer
    }

    async fn accept(self: Arc<Self>, cluster: ClusterTag) {
        let _ = self.peers.subscribe().wait_for(Option::is_some).await;
        let (entrance, doorman) = ((self.endpoint.clone(), self.limiter.clone()), self.clone());
        let judge = move |key: &PublicKey| doorman.caller(key).map(drop).ok_or(CloseReason::UnknownKey);
        accept::accept(entrance, Port::Peers, cluster, judge, move |key, link| {
            self.limiter.reserve(link.connection.remote_address().ip());
            endpoint::widen(&link.connection, Port::Peers);
            let caller = self.caller(&key);
            async move {
                if let Some(peer) = caller {
                    peer.until_dismissed(peer.serve(link)).await;
                }
            }
        })
        .await;
    }

    fn caller(&self, key: &PublicKey) -> Option<Arc<Peer>> {
        self.peers.borrow().as_ref()?.values().find(|peer| peer.destination.key == *key && peer.id > self.me).cloned()
    }

    /// False if the link is up and has no room. A link of an earlier wire version gets nothing.
    pub fn send(&self, to: ReplicaId, frame: &Frame, bulk: bool, version: WireVersion) -> bool {
        let peers = self.peers.borrow();
        let link = peers.as_ref().and_then(|peers| peers.get(&to)).map(|peer| peer.current());
        let outbox = link.as_deref().and_then(Option::as_ref).map(|(_, outboxes)| &outboxes[usize::from(bulk)]);
        outbox.filter(|outbox| outbox.speaks(version)).is_none_or(|outbox| outbox.push(frame))
    }

    /// Each peer's round trip, if its link is up.
    pub fn links(&self) -> Vec<(ReplicaId, Option<Duration>)> {
        let link = |peer: &Arc<Peer>| (peer.id, peer.current().as_ref().map(|(connection, _)| connection.rtt()));
        self.peers.borrow().iter().flat_map(BTreeMap::values).map(link).collect()
    }

    pub async fn close(&self) {
        self.endpoint.close(VarInt::default(), b"");
        self.endpoint.wait_idle().await;
    }
}

impl Peer {
    async fn until_dismissed(&self, work: impl Future) {
        let mut dismissed = self.dismissed.subscribe();
        tokio::select! {
            _ = work => {}
            _ = dismissed.wait_for(|dismissed| *dismissed) => {
                self.current().take().inspect(|(connection, _)| connection.close(VarInt::default(), b""));
            }
        }
    }

    async fn keep_dialling(&self, dialer: &Dialer) {
        let (address, mut reported) = (&self.destination.address, None);
        loop {
            match dialer.reach(&self.destination).await {
                Ok(link) => {
                    reported = None;
                    self.serve(link).await.pause().await;
                }
                Err(error) => {
                    if reported.as_ref() != Some(&error) {
                        tracing::warn!("cannot reach replica {} at {address}: {error}", self.id);
                    }
                    reported.insert(error).pause().await;
                }
            }
        }
    }

    async fn serve(&self, Link { connection, streams, wire_version }: Link) -> DialError {
        let id = self.id;
        let (mut outboxes, mut readers) = (Vec::new(), Vec::new());
        for ((send, receive), budget) in streams.into_iter().zip(self.inbound.clone()) {
            let (outbox, writer) = Outbox::open(send, wire_version, Budget::new(QUEUE_BYTES, OUTBOUND_FRAMES));
            let reader = read_frames(receive, MAX_PEER_FRAME_BYTES, budget, |f| (self.deliver)(PeerEvent::Frame(f)));
            outboxes.push(outbox);
            readers.push(Box::pin(async {
                tokio::select! { error = reader => Some(error), _ = writer => None }
            }));
        }
        let older = self.current().replace((connection.clone(), outboxes));
        match older {
            Some((older, _)) => older.close(VarInt::default(), b""),
            None => tracing::info!("connected to replica {id}, in wire version {wire_version}"),
        }
        if let (Some(error @ ReadError::TooLarge { .. }), ..) = select_all(readers).await {
            (self.deliver)(PeerEvent::Oversized);
            CloseReason::FrameTooLarge.close(&connection, &error.to_string());
        }
        let ending = DialError::ending(&connection);
        if self.current().take_if(|(current, _)| current.stable_id() == connection.stable_id()).is_some() {
            tracing::info!("lost replica {id}: {ending}");
        }
        ending
    }

    fn current(&self) -> MutexGuard<'_, Option<(Connection, Vec<Outbox>)>> {
        self.current.lock().expect("nothing panics while it holds the lock")
    }
}
