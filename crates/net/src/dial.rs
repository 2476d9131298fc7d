//! Opens a connection to one known key.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use borsh::BorshSerialize;
use futures_util::future::select_ok;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{
    ClientConfig, Connection, ConnectionError, Endpoint, EndpointConfig, RecvStream, SendStream, TransportErrorCode,
};
use quorate_types::crypto::{PublicKey, SecretKey};
use quorate_types::limits::MAX_REPLY_FRAME_BYTES;
use quorate_types::membership::ClusterTag;
use rustls::AlertDescription;
use tokio::sync::{OnceCell, mpsc};
use tokio::time::timeout;

use crate::frame::{Budget, read_frames};
use crate::{CloseReason, Destination, Frame, Hello, Outbox, Port, Received, endpoint, tls};

pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
pub(super) const REDIAL_PAUSE: Duration = Duration::from_millis(100);
const REFUSED_PAUSE: Duration = Duration::from_secs(1);
const MAX_ADDRESSES: usize = 8;
/// A NAT keeps its verdict on a pair of ports for as long as they keep trying, even after a forward has been added. So
/// every so many failures, a dial comes from a new port.
const FAILURES_PER_NEW_PORT: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DialError {
    #[error("no answer")]
    TimedOut,
    #[error("it holds another key than the cluster file gives")]
    OtherKey,
    #[error("{0}")]
    Refused(CloseReason),
    #[error("the connection closed")]
    Closed,
    #[error("{0}")]
    Local(String),
}

impl DialError {
    /// Whether dialling again will give the same answer.
    pub fn is_final(&self) -> bool {
        matches!(
            self,
            Self::OtherKey
                | Self::Refused(
                    CloseReason::OtherVersion
                        | CloseReason::OtherCluster
                        | CloseReason::OtherMode
                        | CloseReason::UnknownKey
                )
        )
    }

    pub(super) async fn pause(&self) {
        tokio::time::sleep(if matches!(self, Self::Refused(_) | Self::OtherKey) {
            REFUSED_PAUSE
        } else {
            REDIAL_PAUSE
        })
        .await;
    }

    pub(super) fn ending(connection: &Connection) -> Self {
        connection.close_reason().map_or(Self::Closed, Self::from)
    }
}

impl From<ConnectionError> for DialError {
    fn from(error: ConnectionError) -> Self {
        let not_pinned = TransportErrorCode::crypto(AlertDescription::UnknownCA.into());
        match error {
            ConnectionError::TimedOut => Self::TimedOut,
            ConnectionError::TransportError(error) if error.code == not_pinned => Self::OtherKey,
            ConnectionError::ApplicationClosed(close) => {
                CloseReason::from_code(close.error_code.into()).map_or(Self::Closed, Self::Refused)
            }
            _ => Self::Closed,
        }
    }
}

/// A connection whose hellos have been exchanged.
pub struct Link {
    pub connection: Connection,
    pub streams: Vec<(SendStream, RecvStream)>,
    pub wire_version: u16,
}

impl Link {
    /// Sends one message on a client's link, and returns the first answer that `pick` takes.
    pub async fn ask<T>(mut self, message: &impl BorshSerialize, pick: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
        let ((send, receive), budget) = (self.streams.remove(0), || Budget::new(2 * MAX_REPLY_FRAME_BYTES, 16));
        let ((outbox, writer), (answers, mut first)) =
            (Outbox::open(send, self.wire_version, budget()), mpsc::channel(1));
        outbox.push(&Frame::of(message));
        let keep = |frame: Received| drop(pick(&frame.bytes).map(|answer| answers.try_send(answer)));
        tokio::select! {
            answer = first.recv() => answer,
            _ = read_frames(receive, MAX_REPLY_FRAME_BYTES, budget(), keep) => None,
            _ = writer => None,
        }
    }
}

pub struct Dialer {
    port: Port,
    pub hello: Hello,
    key: SecretKey,
    /// For IPv4 and for IPv6.
    endpoints: [OnceCell<Endpoint>; 2],
}

impl Dialer {
    pub fn new(port: Port, cluster: ClusterTag, key: SecretKey) -> Self {
        Self { port, hello: Hello::new(cluster), key, endpoints: Default::default() }
    }

    /// Dials from a listening socket where the address family allows, so that a firewall needs one rule.
    pub(super) fn preferring(mut self, listener: &Endpoint) -> std::io::Result<Self> {
        let address = listener.local_addr()?;
        self.endpoints[usize::from(address.is_ipv6())] = listener.clone().into();
        if address.ip() == Ipv6Addr::UNSPECIFIED {
            self.endpoints[0] = listener.clone().into();
        }
        Ok(self)
    }

    pub fn bound_to(mut self, address: Ipv4Addr) -> std::io::Result<Self> {
        self.endpoints[0] = endpoint::bind((address, 0).into(), EndpointConfig::default(), None)?.into();
        Ok(self)
    }

    /// `failures` counts the dials in a row that have failed.
    pub async fn reach(&self, to: &Destination, failures: u32) -> Result<Link, DialError> {
        let new_port = failures % FAILURES_PER_NEW_PORT == FAILURES_PER_NEW_PORT - 1;
        match (self.dial_from(new_port, to.address.as_str(), to.key).await, &to.earlier) {
            (Err(error), Some(earlier)) => self.dial_from(new_port, earlier.as_str(), to.key).await.map_err(|_| error),
            (result, _) => result,
        }
    }

    pub async fn dial(&self, address: &str, key: PublicKey) -> Result<Link, DialError> {
        self.dial_from(false, address, key).await
    }

    /// A host name is looked up afresh, and all of its addresses are tried at once.
    async fn dial_from(&self, new_port: bool, address: &str, key: PublicKey) -> Result<Link, DialError> {
        let found = tokio::net::lookup_host(address).await;
        let found = found.map_err(|error| DialError::Local(format!("cannot look up {address}: {error}")))?;
        let attempts: Vec<_> =
            found.take(MAX_ADDRESSES).map(|address| Box::pin(self.connect(new_port, address, key))).collect();
        if attempts.is_empty() {
            return Err(DialError::Local(format!("{address} has no address")));
        }
        let (connection, _) = select_ok(attempts).await?;
        match timeout(HANDSHAKE_TIMEOUT, self.greet(&connection)).await {
            Ok(Some(greeted)) => greeted.map_err(DialError::Refused),
            Ok(None) => Err(DialError::ending(&connection)),
            Err(_) => Err(DialError::TimedOut),
        }
    }

    async fn endpoint_for(&self, new_port: bool, to: SocketAddr) -> std::io::Result<Endpoint> {
        let bind = |from| endpoint::bind(from, EndpointConfig::default(), None);
        let usual =
            self.endpoints[usize::from(to.is_ipv6())].get_or_try_init(async || bind(endpoint::any_address_like(to)));
        match usual.await? {
            usual if new_port && !to.ip().is_loopback() => bind(SocketAddr::new(usual.local_addr()?.ip(), 0)),
            usual => Ok(usual.clone()),
        }
    }

    async fn connect(&self, new_port: bool, address: SocketAddr, key: PublicKey) -> Result<Connection, DialError> {
        let local = |error: &dyn std::error::Error| DialError::Local(format!("cannot dial {address}: {error}"));
        let endpoint = self.endpoint_for(new_port, address).await;
        let tls =
            QuicClientConfig::try_from(tls::client(self.port, &self.key, key)).expect("the provider has QUIC's cipher");
        let mut config = ClientConfig::new(Arc::new(tls));
        config.transport_config(endpoint::transport(self.port, false));
        let connecting =
            endpoint.map_err(|e| local(&e))?.connect_with(config, address, "quorate").map_err(|e| local(&e))?;
        Ok(timeout(HANDSHAKE_TIMEOUT, connecting).await.map_err(|_| DialError::TimedOut)??)
    }

    async fn greet(&self, connection: &Connection) -> Option<Result<Link, CloseReason>> {
        let mut streams = Vec::new();
        for _ in 0..self.port.streams() {
            let (mut send, receive) = connection.open_bi().await.ok()?;
            self.hello.send(&mut send).await?;
            streams.push((send, receive));
        }
        let agreed = self.hello.receive(&mut streams[0].1).await?;
        Some(agreed.map(|wire_version| Link { connection: connection.clone(), streams, wire_version }))
    }
}
