//! Frames over QUIC, with mutual TLS 1.3 on raw ed25519 keys. Only this module names quinn.
//!
//! It moves bytes and knows who sent them. It promises no delivery: when a link is down or its queue
//! is full, a frame is dropped, and the protocol resends it. Every queue has a budget in bytes.

#[cfg(feature = "server")]
mod accept;
#[cfg(feature = "server")]
mod account;
#[cfg(feature = "server")]
mod client_port;
#[cfg(feature = "server")]
mod connection_ids;
mod dial;
#[cfg(feature = "server")]
mod door;
mod endpoint;
mod frame;
mod hello;
#[cfg(feature = "server")]
pub mod http;
mod meter;
#[cfg(feature = "server")]
mod peer_port;
mod replica_links;
mod tls;

#[cfg(feature = "server")]
pub use account::Account;
#[cfg(feature = "server")]
pub use client_port::{ClientEvent, ClientPort, GuestList};
#[cfg(feature = "internals")]
pub use connection_ids::ConnectionIds;
pub use dial::{DialError, Dialer, Link};
#[cfg(feature = "internals")]
pub use door::{Door, Entry};
#[cfg(feature = "server")]
pub use endpoint::{SOCKET_BUFFER_BYTES, granted_buffer_bytes};
pub use frame::{Frame, Outbox, Received};
pub use hello::{Hello, Rebuff};
pub use meter::Meter;
#[cfg(feature = "server")]
pub use peer_port::{PeerEvent, PeerPort};
pub use replica_links::{LinkEvent, ReplicaLinks};

/// Where a replica listens, and the key that it must prove there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    pub address: crate::types::Address,
    /// Where it was before the admins moved it. If that was a mistake, they can still reach it there to undo it.
    pub earlier: Option<crate::types::Address>,
    pub key: crate::crypto::PublicKey,
}

/// A replica has two ports, so that a flood of clients cannot keep its peers from connecting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Peers,
    Clients,
}

impl Port {
    /// Its ALPN name.
    pub fn protocol(self) -> &'static str {
        match self {
            Self::Peers => "quorate-peer",
            Self::Clients => "quorate-client",
        }
    }

    /// Peers have a second stream, for bulk data.
    fn streams(self) -> u8 {
        match self {
            Self::Peers => 2,
            Self::Clients => 1,
        }
    }
}
