//! Frames over QUIC, with mutual TLS 1.3 on raw ed25519 keys. Only this crate names quinn.
//!
//! It moves bytes and knows who sent them. It promises no delivery: when a link is down or its queue
//! is full, a frame is dropped, and the protocol resends it. Every queue has a budget in bytes.

mod accept;
mod client_port;
mod connection_ids;
mod dial;
mod endpoint;
mod frame;
mod handshake_limiter;
mod hello;
pub mod interface;
mod peer_port;
mod quota;
mod rate_limiter;
mod replica_links;
mod tls;

pub use accept::callers;
pub use client_port::{Allowlist, ClientEvent, ClientPort};
pub use connection_ids::ConnectionIds;
pub use dial::{DialError, Dialer, Link};
pub use endpoint::{MIN_PACKET_BYTES, SOCKET_BUFFER_BYTES, granted_buffer_bytes};
pub use frame::{Frame, Outbox, Received};
pub use handshake_limiter::{Admission, HandshakeLimiter};
pub use hello::{CloseReason, Hello};
pub use peer_port::{PeerEvent, PeerPort};
pub use quota::ClientQuota;
pub use rate_limiter::RateLimiter;
pub use replica_links::{LinkEvent, Redial, ReplicaLinks};

/// Where a replica listens, and the key that it must prove there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    pub address: quorate_types::Address,
    /// Where it was before the admins moved it. If that was a mistake, they can still reach it there to undo it.
    pub earlier: Option<quorate_types::Address>,
    pub key: quorate_types::crypto::PublicKey,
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
