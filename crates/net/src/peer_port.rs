//! One connection to each peer, which either end may dial.
//!
//! A newer connection replaces an older one, except that one which the higher id dialled never gives way to one which
//! the lower did. So when both dial at once, both keep the same.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{fmt, io};

use futures_util::future::select_all;
use quinn::{Connection, Endpoint, VarInt};
use quorate_types::crypto::{PublicKey, SecretKey};
use quorate_types::limits::{MAX_PEER_FRAME_BYTES, MIB};
use quorate_types::membership::ClusterTag;
use quorate_types::{Name, ReplicaId, WireVersion};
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
/// How long the lower id leaves the dialling to the higher, since a replaced connection loses what it has queued.
const HEAD_START: Duration = Duration::from_millis(500);

pub enum PeerEvent {
    Frame(Received),
    Oversized,
    /// Makes a frame that came by way of other peers.
    Relayed(Box<dyn FnOnce() -> Vec<u8> + Send>),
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
    name: Mutex<Option<Name>>,
    destination: Destination,
    dismissed: watch::Sender<bool>,
    current: watch::Sender<Option<Current>>,
    /// One for each stream. They outlast connections, so reconnecting earns no more room.
    inbound: [Budget; 2],
    deliver: Deliver,
}

struct Current {
    connection: Connection,
    outboxes: Vec<Outbox>,
    dialled_by_higher: bool,
}

impl PeerPort {
    /// `sink` makes the function that takes one peer's frames. That function must not block.
    pub fn open<F: Fn(PeerEvent) + Send + Sync + 'static>(
        cluster: ClusterTag,
        (me, key): (ReplicaId, &SecretKey),
        address: SocketAddr,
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
    pub fn connect(&self, wanted: BTreeMap<ReplicaId, Destination>, name: impl Fn(&PublicKey) -> Option<Name>) {
        self.peers.send_modify(|peers| {
            let peers = peers.get_or_insert_default();
            for (_, gone) in peers.extract_if(.., |id, peer| wanted.get(id) != Some(&peer.destination)) {
                gone.dismissed.send_replace(true);
            }
            for (id, destination) in wanted {
                let name = name(&destination.key);
                *peers.entry(id).or_insert_with(|| self.introduce(id, destination, name.clone())).name() = name.clone();
            }
        });
    }

    fn introduce(&self, id: ReplicaId, destination: Destination, name: Option<Name>) -> Arc<Peer> {
        let peer = Arc::new(Peer {
            id,
            name: Mutex::new(name),
            destination,
            dismissed: watch::Sender::new(false),
            current: watch::Sender::new(None),
            inbound: std::array::from_fn(|_| Budget::new(QUEUE_BYTES, INBOUND_FRAMES)),
            deliver: (self.sink)(id),
        });
        let (limiter, address) = (self.limiter.clone(), peer.destination.address.to_string());
        self.runtime.spawn(async move {
            tokio::net::lookup_host(address).await.into_iter().flatten().for_each(|found| limiter.reserve(found.ip()));
        });
        let (dialled, dialer, as_higher) = (peer.clone(), self.dialer.clone(), id < self.me);
        self.runtime.spawn(async move { dialled.until_dismissed(dialled.keep_dialling(&dialer, as_higher)).await });
        peer
    }

    async fn accept(self: Arc<Self>, cluster: ClusterTag) {
        let _ = self.peers.subscribe().wait_for(Option::is_some).await;
        let (entrance, doorman) = ((self.endpoint.clone(), self.limiter.clone()), self.clone());
        let judge = move |key: &PublicKey| doorman.caller(key).map(drop).ok_or(CloseReason::UnknownKey);
        accept::accept(entrance, Port::Peers, cluster, judge, move |key, link| {
            self.limiter.reserve(link.connection.remote_address().ip());
            endpoint::widen(&link.connection, Port::Peers);
            let (caller, me) = (self.caller(&key), self.me);
            async move {
                if let Some(peer) = caller {
                    peer.until_dismissed(peer.serve(link, peer.id > me)).await;
                }
            }
        })
        .await;
    }

    fn caller(&self, key: &PublicKey) -> Option<Arc<Peer>> {
        self.peers.borrow().as_ref()?.values().find(|peer| peer.destination.key == *key).cloned()
    }

    /// False if the link is up and has no room. A link of an earlier wire version gets nothing.
    pub fn send(&self, to: ReplicaId, frame: &Frame, bulk: bool, version: WireVersion) -> bool {
        let peers = self.peers.borrow();
        let link = peers.as_ref().and_then(|peers| peers.get(&to)).map(|peer| peer.current.borrow());
        let outbox = link.as_deref().and_then(Option::as_ref).map(|current| &current.outboxes[usize::from(bulk)]);
        outbox.filter(|outbox| outbox.speaks(version)).is_none_or(|outbox| outbox.push(frame))
    }

    /// In turn with what that peer has sent itself.
    pub fn deliver_as(&self, from: ReplicaId, event: PeerEvent) {
        if let Some(peer) = self.peers.borrow().as_ref().and_then(|peers| peers.get(&from)) {
            (peer.deliver)(event);
        }
    }

    /// Each peer's round trip, if its link is up.
    pub fn links(&self) -> Vec<(ReplicaId, Option<Duration>)> {
        let link = |peer: &Arc<Peer>| (peer.id, peer.current.borrow().as_ref().map(|it| it.connection.rtt()));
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
                self.current.send_replace(None).inspect(|it| it.connection.close(VarInt::default(), b""));
            }
        }
    }

    async fn keep_dialling(&self, dialer: &Dialer, as_higher: bool) {
        let (address, mut reported, mut failures) = (&self.destination.address, None, 0u32);
        loop {
            if failures == 0 && !as_higher {
                tokio::time::sleep(HEAD_START).await;
            }
            if self.current.borrow().is_some() {
                let _ = self.current.subscribe().wait_for(Option::is_none).await.map(drop);
                (reported, failures) = (None, 0);
                continue;
            }
            match dialer.reach(&self.destination, failures).await {
                Ok(link) => {
                    (reported, failures) = (None, 0);
                    self.serve(link, as_higher).await.pause().await;
                }
                Err(error) => {
                    if reported.as_ref() != Some(&error) && self.current.borrow().is_none() {
                        tracing::warn!("cannot reach {self} at {address}: {error}");
                    }
                    failures = failures.wrapping_add(1);
                    reported.insert(error).pause().await;
                }
            }
        }
    }

    async fn serve(&self, Link { connection, streams, wire_version }: Link, dialled_by_higher: bool) -> DialError {
        let (mut outboxes, mut readers) = (Vec::new(), Vec::new());
        for ((send, receive), budget) in streams.into_iter().zip(self.inbound.clone()) {
            let (outbox, writer) = Outbox::open(send, wire_version, Budget::new(QUEUE_BYTES, OUTBOUND_FRAMES));
            let reader = read_frames(receive, MAX_PEER_FRAME_BYTES, budget, |f| (self.deliver)(PeerEvent::Frame(f)));
            outboxes.push(outbox);
            readers.push(Box::pin(async {
                tokio::select! { error = reader => Some(error), _ = writer => None }
            }));
        }
        let mut spare = Some(Current { connection: connection.clone(), outboxes, dialled_by_higher });
        self.current.send_modify(|current| {
            if current.as_ref().is_none_or(|current| dialled_by_higher || !current.dialled_by_higher) {
                std::mem::swap(current, &mut spare);
            }
        });
        match spare {
            Some(spare) => spare.connection.close(VarInt::default(), b""),
            None => tracing::info!("connected to {self}, in wire version {wire_version}"),
        }
        if let (Some(error @ ReadError::TooLarge { .. }), ..) = select_all(readers).await {
            (self.deliver)(PeerEvent::Oversized);
            CloseReason::FrameTooLarge.close(&connection, &error.to_string());
        }
        let ending = DialError::ending(&connection);
        let is_this = |current: &mut Current| current.connection.stable_id() == connection.stable_id();
        if self.current.send_if_modified(|current| current.take_if(is_this).is_some()) {
            tracing::info!("lost {self}: {ending}");
        }
        ending
    }

    fn name(&self) -> MutexGuard<'_, Option<Name>> {
        self.name.lock().expect("nothing panics while it holds the lock")
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "replica {}{}", self.id, Name::aside(self.name().as_ref()))
    }
}
