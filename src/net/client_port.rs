//! The replica's side of client connections.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use quinn::{Endpoint, VarInt};
use tokio::sync::{Semaphore, watch};

use super::dial::Link;
use super::frame::{Budget, ReadError, read_frames};
use super::{Outbox, Port, Rebuff, Received, accept};
use crate::crypto::{ClusterTag, PublicKey, SecretKey};
use crate::execution::Roster;
use crate::types::limits::{MAX_REQUEST_FRAME_BYTES, MIB};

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

pub struct ClientPort {
    endpoint: Endpoint,
    /// `None` until the replica has read its state.
    roster: watch::Sender<Option<Arc<Roster>>>,
    places: Semaphore,
    opened: AtomicU64,
    inbound: Arc<Semaphore>,
    outbound: Arc<Semaphore>,
    deliver: Box<dyn Fn(u64, ClientEvent) + Send + Sync>,
}

fn knows(roster: &Option<Arc<Roster>>, key: &PublicKey) -> bool {
    roster.as_ref().is_some_and(|roster| roster.admits(key))
}

impl ClientPort {
    /// `deliver` takes each event with its connection's number. It must not block.
    pub fn open(
        cluster: ClusterTag,
        key: &SecretKey,
        address: &str,
        deliver: impl Fn(u64, ClientEvent) + Send + Sync + 'static,
    ) -> io::Result<Arc<Self>> {
        let port = Arc::new(Self {
            endpoint: accept::listen(Port::Clients, address, key)?,
            roster: watch::Sender::new(None),
            places: Semaphore::new(MAX_CONNECTIONS),
            opened: AtomicU64::new(0),
            inbound: Arc::new(Semaphore::new(ALL_INBOUND_BYTES)),
            outbound: Arc::new(Semaphore::new(ALL_OUTBOUND_BYTES)),
            deliver: Box::new(deliver),
        });
        tokio::spawn(port.clone().accept(cluster));
        Ok(port)
    }

    /// From now on only these keys may connect, and any other loses its connections.
    pub fn admit(&self, roster: &Arc<Roster>) {
        if !self.roster.borrow().as_ref().is_some_and(|current| Arc::ptr_eq(current, roster)) {
            self.roster.send_replace(Some(roster.clone()));
        }
    }

    async fn accept(self: Arc<Self>, cluster: ClusterTag) {
        let (mut roster, endpoint) = (self.roster.subscribe(), self.endpoint.clone());
        let _ = roster.wait_for(Option::is_some).await;
        let knows = move |key: &PublicKey| knows(&roster.borrow(), key);
        accept::accept(endpoint, Port::Clients, cluster, knows, move |key, link| self.clone().serve(key, link)).await;
    }

    pub async fn close(&self) {
        self.endpoint.close(VarInt::default(), b"");
        self.endpoint.wait_idle().await;
    }

    async fn serve(self: Arc<Self>, key: PublicKey, Link { connection, mut streams }: Link) {
        let Ok(_place) = self.places.try_acquire() else { return Rebuff::Full.close(&connection, "") };
        let number = self.opened.fetch_add(1, Ordering::Relaxed);
        let deliver = |event| (self.deliver)(number, event);
        let (send, receive) = streams.remove(0);
        let (outbox, writer) = Outbox::open(send, Budget::new(OUTBOUND_BYTES, OUTBOUND_FRAMES).within(&self.outbound));
        deliver(ClientEvent::Connected(key, outbox));
        let revoked = async {
            let _ = self.roster.subscribe().wait_for(|roster| !knows(roster, &key)).await.map(drop);
            tokio::time::sleep(FAREWELL).await;
        };
        let budget = Budget::new(INBOUND_BYTES, INBOUND_FRAMES).within(&self.inbound);
        tokio::select! {
            error = read_frames(receive, MAX_REQUEST_FRAME_BYTES, budget, |frame| deliver(ClientEvent::Frame(frame))) => {
                if let ReadError::TooLarge { .. } = error {
                    deliver(ClientEvent::Oversized);
                    Rebuff::FrameTooLarge.close(&connection, &error.to_string());
                }
            }
            _ = writer => {}
            () = revoked => Rebuff::UnknownKey.close(&connection, ""),
        }
        deliver(ClientEvent::Disconnected);
    }
}
