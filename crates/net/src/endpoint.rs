//! UDP sockets and QUIC settings.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use quinn::congestion::CubicConfig;
use quinn::{
    AckFrequencyConfig, Endpoint, EndpointConfig, MtuDiscoveryConfig, ServerConfig, TokioRuntime, TransportConfig,
    VarInt,
};
use quorate_types::limits::{KIB, MIB};
use socket2::{Domain, Socket, Type};

use crate::Port;

/// QUIC probes a quiet path less and less often. Giving up early bounds the wait after a partition heals.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const KEEP_ALIVE: Duration = Duration::from_millis(500);
const INITIAL_RTT: Duration = Duration::from_millis(25);
/// A path that carries less carries no QUIC (RFC 9000, 14).
pub const MIN_PACKET_BYTES: usize = 1200;
/// Ten packets go to the kernel at once, and it silently drops a group of more than 64 KiB.
const MAX_PACKET_BYTES: u16 = 6400;
/// From the usual ten packets, a first large batch would take several more round trips.
const FIRST_FLIGHT_BYTES: u64 = 256 * KIB as u64;
const PACKETS_PER_ACK: u8 = 4;
pub const SOCKET_BUFFER_BYTES: usize = 4 * MIB;

/// What a caller can make a replica hold until its key has been judged.
const NARROW_WINDOW: usize = 32 * KIB;
const WIDE_WINDOW: usize = 256 * KIB;
const PEER_WINDOW: usize = 4 * MIB;

/// For a caller that has been admitted.
pub fn widen(connection: &quinn::Connection, port: Port) {
    let window = usize::from(port.streams()) * if port == Port::Peers { PEER_WINDOW } else { WIDE_WINDOW };
    connection.set_receive_window((window as u32).into());
    connection.set_send_window(window as u64);
}

pub fn transport(port: Port, accepting: bool) -> Arc<TransportConfig> {
    let stream_window = match (port, accepting) {
        (Port::Peers, _) => PEER_WINDOW,
        (Port::Clients, true) => WIDE_WINDOW,
        (Port::Clients, false) => MIB,
    } as u32;
    // Room for every stream at once, so that a full bulk stream never blocks the other.
    let connection_window = stream_window * u32::from(port.streams());
    let first_window = if accepting { NARROW_WINDOW as u32 } else { connection_window };
    let mut discovery = MtuDiscoveryConfig::default();
    discovery.upper_bound(MAX_PACKET_BYTES);
    // Votes answer each other soon enough to carry most acknowledgements.
    let mut acknowledgements = AckFrequencyConfig::default();
    acknowledgements.ack_eliciting_threshold(PACKETS_PER_ACK.into());
    let mut congestion = CubicConfig::default();
    congestion.initial_window(FIRST_FLIGHT_BYTES);
    let mut config = TransportConfig::default();
    config
        .max_idle_timeout(Some(IDLE_TIMEOUT.try_into().expect("it is short")))
        .keep_alive_interval(Some(KEEP_ALIVE))
        .ack_frequency_config(Some(acknowledgements))
        .initial_rtt(INITIAL_RTT)
        .congestion_controller_factory(Arc::new(congestion))
        .mtu_discovery_config(Some(discovery))
        .max_concurrent_bidi_streams(VarInt::from(if accepting { port.streams() } else { 0 }))
        .max_concurrent_uni_streams(VarInt::from(0u8))
        .datagram_receive_buffer_size(None)
        .stream_receive_window(stream_window.into())
        .receive_window(first_window.into())
        .send_window(first_window.into());
    Arc::new(config)
}

fn socket(domain: Domain) -> io::Result<Socket> {
    let socket = Socket::new(domain, Type::DGRAM, None)?;
    socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
    Ok(socket)
}

/// The smaller of the two. Linux reports twice what it has granted.
pub fn granted_buffer_bytes() -> io::Result<usize> {
    let socket = socket(Domain::IPV4)?;
    Ok(socket.recv_buffer_size()?.min(socket.send_buffer_size()?) / 2)
}

pub fn any_address_like(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(if address.is_ipv6() { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() }, 0)
}

pub fn bind(address: SocketAddr, mut config: EndpointConfig, server: Option<ServerConfig>) -> io::Result<Endpoint> {
    let socket = socket(Domain::for_address(address))?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    config.max_udp_payload_size(MAX_PACKET_BYTES).expect("it is within QUIC's range");
    Endpoint::new(config, server, socket.into(), Arc::new(TokioRuntime))
}
