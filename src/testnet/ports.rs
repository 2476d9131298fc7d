//! Finds loopback ports for a cluster, so that several can run side by side.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

use quorate_client::entropy::random_bytes;
use quorate_types::ReplicaId;

use crate::config::layout::PORTS_PER_REPLICA;

/// Below the ports that the kernel hands out, so none is taken while a replica restarts.
const CANDIDATES: Range<u16> = 1000..3000;
const MAX_ATTEMPTS: usize = 200;

/// Within each replica's ten. The cluster file gives the first, and the relay passes on to one of the others.
/// Each is for peers, and the next one up for clients.
pub const FRONT: u16 = 0;
pub const REAL: u16 = 3;
pub const TWIN: u16 = 5;
/// These are TCP.
pub const METRICS: u16 = 2;
pub const TWIN_METRICS: u16 = 7;

pub fn address(base: u16, id: ReplicaId, offset: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, base + PORTS_PER_REPLICA * id + offset).into()
}

pub struct PortRange {
    pub base: u16,
    /// One unused port in each replica's ten. Holding it keeps other ranges away.
    _markers: Vec<TcpListener>,
}

impl PortRange {
    pub fn reserve(replicas: ReplicaId) -> io::Result<Self> {
        let attempt = |_| {
            let decade = CANDIDATES.start + u16::from_le_bytes(random_bytes()) % CANDIDATES.len() as u16;
            let base = decade * PORTS_PER_REPLICA;
            let markers = (0..replicas).map(|id| mark(base + id * PORTS_PER_REPLICA).ok());
            Some(Self { base, _markers: markers.collect::<Option<_>>()? })
        };
        (0..MAX_ATTEMPTS).find_map(attempt).ok_or(io::ErrorKind::AddrInUse.into())
    }
}

fn mark(first: u16) -> io::Result<TcpListener> {
    let marker = TcpListener::bind((Ipv4Addr::LOCALHOST, first + PORTS_PER_REPLICA - 1))?;
    for port in first..=first + TWIN + 1 {
        UdpSocket::bind((Ipv4Addr::LOCALHOST, port))?;
    }
    for offset in [METRICS, TWIN_METRICS] {
        TcpListener::bind((Ipv4Addr::LOCALHOST, first + offset))?;
    }
    Ok(marker)
}
