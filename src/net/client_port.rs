//! The replica's side of client connections.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quinn::{Endpoint, VarInt};
use tokio::sync::Semaphore;

use super::dial::Link;
use super::frame::{Budget, ReadError, read_frames};
use super::{Outbox, Port, Rebuff, Received, accept};
use crate::crypto::{Membership, SecretKey};
use crate::types::limits::{MAX_REQUEST_FRAME_BYTES, MIB};

const MAX_CONNECTIONS: usize = 1024;
const INBOUND_BYTES: usize = 2 * MIB;
const INBOUND_FRAMES: usize = 512;
const ALL_INBOUND_BYTES: usize = 32 * MIB;
const OUTBOUND_BYTES: usize = 12 * MIB;
const OUTBOUND_FRAMES: usize = 16_384;
const ALL_OUTBOUND_BYTES: usize = 64 * MIB;

pub enum ClientEvent {
    Connected(Outbox),
    Frame(Received),
    Oversized,
    Disconnected,
}

pub struct ClientPort {
    endpoint: Endpoint,
    places: Semaphore,
    opened: AtomicU64,
    inbound: Arc<Semaphore>,
    outbound: Arc<Semaphore>,
    deliver: Box<dyn Fn(u64, ClientEvent) + Send + Sync>,
}

impl ClientPort {
    /// `deliver` takes each event with its connection's number. It must not block.
    pub fn open(
        members: &Arc<Membership>,
        key: &SecretKey,
        address: &str,
        deliver: impl Fn(u64, ClientEvent) + Send + Sync + 'static,
    ) -> io::Result<Arc<Self>> {
        let port = Arc::new(Self {
            endpoint: accept::listen(Port::Clients, address, key, members)?,
            places: Semaphore::new(MAX_CONNECTIONS),
            opened: AtomicU64::new(0),
            inbound: Arc::new(Semaphore::new(ALL_INBOUND_BYTES)),
            outbound: Arc::new(Semaphore::new(ALL_OUTBOUND_BYTES)),
            deliver: Box::new(deliver),
        });
        let acceptor = port.clone();
        let serve = move |_, link| acceptor.clone().serve(link);
        tokio::spawn(accept::accept(port.endpoint.clone(), Port::Clients, members.clone(), serve));
        Ok(port)
    }

    pub async fn close(&self) {
        self.endpoint.close(VarInt::default(), b"");
        self.endpoint.wait_idle().await;
    }

    async fn serve(self: Arc<Self>, Link { connection, mut streams }: Link) {
        let Ok(_place) = self.places.try_acquire() else { return Rebuff::Full.close(&connection, "") };
        let number = self.opened.fetch_add(1, Ordering::Relaxed);
        let deliver = |event| (self.deliver)(number, event);
        let (send, receive) = streams.remove(0);
        let (outbox, writer) = Outbox::open(send, Budget::new(OUTBOUND_BYTES, OUTBOUND_FRAMES).within(&self.outbound));
        deliver(ClientEvent::Connected(outbox));
        let budget = Budget::new(INBOUND_BYTES, INBOUND_FRAMES).within(&self.inbound);
        tokio::select! {
            error = read_frames(receive, MAX_REQUEST_FRAME_BYTES, budget, |frame| deliver(ClientEvent::Frame(frame))) => {
                if let ReadError::TooLarge { .. } = error {
                    deliver(ClientEvent::Oversized);
                    Rebuff::FrameTooLarge.close(&connection, &error.to_string());
                }
            }
            _ = writer => {}
        }
        deliver(ClientEvent::Disconnected);
    }
}
