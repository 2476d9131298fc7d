//! The replica's side of client connections.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use quinn::{Endpoint, VarInt};
use quorate_types::crypto::{PublicKey, SecretKey};
use quorate_types::limits::{MAX_REQUEST_FRAME_BYTES, MIB};
use quorate_types::membership::ClusterTag;
use tokio::sync::{Semaphore, watch};

use crate::dial::Link;
use crate::frame::{Budget, ReadError, read_frames};
use crate::{ClientQuota, CloseReason, Outbox, Port, Received, accept, endpoint};

/// A revoked key is served nothing more, but an admin who steps down must still get that reply.
const FAREWELL: Duration = Duration::from_secs(1);
const MAX_CONNECTIONS: usize = 1024;
const INBOUND_BYTES: usize = 2 * MIB;
const INBOUND_FRAMES: usize = 512;
const ALL_INBOUND_BYTES: usize = 32 * MIB;
const OUTBOUND_BYTES: usize = 12 * MIB;
const OUTBOUND_FRAMES: usize = 16_384;
const ALL_OUTBOUND_BYTES: usize = 64 * MIB;

pub enum ClientEvent {
    Connected(PublicKey, Outbox),
    Frame(Received),
    Oversized,
    Disconnected,
}

/// Says whether a key may connect.
pub type Allowlist = Arc<dyn Fn(&PublicKey) -> bool + Send + Sync>;

/// Takes each event with its connection's number, and its key's account. It must not block.
type Deliver = Box<dyn Fn(u64, &Arc<ClientQuota>, ClientEvent) + Send + Sync>;

pub struct ClientPort {
    endpoint: Endpoint,
    /// `None` until the replica has read its state.
    allowlist: watch::Sender<Option<Allowlist>>,
    places: Semaphore,
    opened: AtomicU64,
    inbound: Arc<Semaphore>,
    outbound: Arc<Semaphore>,
    /// Of the keys that are connected, or in debt.
    quotas: Mutex<HashMap<PublicKey, Arc<ClientQuota>>>,
    deliver: Deliver,
}

fn knows(allowlist: &Option<Allowlist>, key: &PublicKey) -> bool {
    allowlist.as_ref().is_some_and(|allowlist| allowlist(key))
}

impl ClientPort {
    pub fn open(
        cluster: ClusterTag,
        key: &SecretKey,
        address: SocketAddr,
        deliver: impl Fn(u64, &Arc<ClientQuota>, ClientEvent) + Send + Sync + 'static,
    ) -> io::Result<Arc<Self>> {
        let port = Arc::new(Self {
            endpoint: accept::listen(Port::Clients, address, key)?,
            allowlist: watch::Sender::new(None),
            places: Semaphore::new(MAX_CONNECTIONS),
            opened: AtomicU64::new(0),
            inbound: Arc::new(Semaphore::new(ALL_INBOUND_BYTES)),
            outbound: Arc::new(Semaphore::new(ALL_OUTBOUND_BYTES)),
            quotas: Mutex::default(),
            deliver: Box::new(deliver),
        });
        tokio::spawn(port.clone().accept(cluster));
        Ok(port)
    }

    /// From now on only these keys may connect, and any other loses its connections.
    pub fn admit(&self, allowlist: Allowlist) {
        self.allowlist.send_replace(Some(allowlist));
    }

    async fn accept(self: Arc<Self>, cluster: ClusterTag) {
        let (mut allowlist, endpoint) = (self.allowlist.subscribe(), self.endpoint.clone());
        let _ = allowlist.wait_for(Option::is_some).await;
        let doorman = self.clone();
        let judge = move |key: &PublicKey| match knows(&allowlist.borrow(), key) {
            false => Err(CloseReason::UnknownKey),
            true if doorman.quota(key).is_cut_off() => Err(CloseReason::CutOff),
            // Refused here, it counts as a handshake that came to nothing.
            true if doorman.quota(key).places.available_permits() == 0 => Err(CloseReason::Full),
            true => Ok(()),
        };
        let serve = move |key, link| self.clone().serve(key, link);
        accept::accept((endpoint, Arc::default()), Port::Clients, cluster, judge, serve).await;
    }

    fn quota(&self, key: &PublicKey) -> Arc<ClientQuota> {
        let mut quotas = self.quotas.lock().expect("nothing panics while it is held");
        if quotas.len() >= 2 * MAX_CONNECTIONS {
            quotas.retain(|_, quota| Arc::strong_count(quota) > 1 || !quota.owes_nothing());
        }
        quotas.entry(*key).or_insert_with(|| Arc::new(ClientQuota::new())).clone()
    }

    pub async fn close(&self) {
        self.endpoint.close(VarInt::default(), b"");
        self.endpoint.wait_idle().await;
    }

    async fn serve(self: Arc<Self>, key: PublicKey, Link { connection, mut streams, wire_version }: Link) {
        let quota = self.quota(&key);
        let (Ok(_own), Ok(_place)) = (quota.places.try_acquire(), self.places.try_acquire()) else {
            return CloseReason::Full.close(&connection, "");
        };
        let _wide = quota.wide_places.try_acquire().inspect(|_| endpoint::widen(&connection, Port::Clients));
        let number = self.opened.fetch_add(1, Ordering::Relaxed);
        let deliver = |event| (self.deliver)(number, &quota, event);
        let (send, receive) = streams.remove(0);
        let outbound = Budget::new(OUTBOUND_BYTES, OUTBOUND_FRAMES).within([&quota.outbound, &self.outbound]);
        let (outbox, writer) = Outbox::open(send, wire_version, outbound);
        deliver(ClientEvent::Connected(key, outbox));
        let revoked = async {
            let _ = self.allowlist.subscribe().wait_for(|allowlist| !knows(allowlist, &key)).await.map(drop);
            tokio::time::sleep(FAREWELL).await;
        };
        let budget = Budget::new(INBOUND_BYTES, INBOUND_FRAMES).within([&quota.inbound, &self.inbound]);
        let budget = budget.paced_by(&quota.waste);
        tokio::select! {
            error = read_frames(receive, MAX_REQUEST_FRAME_BYTES, budget, |frame| deliver(ClientEvent::Frame(frame))) => {
                if let ReadError::TooLarge { .. } = error {
                    deliver(ClientEvent::Oversized);
                    CloseReason::FrameTooLarge.close(&connection, &error.to_string());
                }
            }
            _ = writer => {}
            _ = connection.closed() => {}
            () = quota.offended.notified() => CloseReason::CutOff.close(&connection, ""),
            () = revoked => CloseReason::UnknownKey.close(&connection, ""),
        }
        deliver(ClientEvent::Disconnected);
    }
}
