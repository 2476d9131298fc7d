//! Which of a host's addresses a replica listens on.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};

use quorate_types::Address;

/// For an address that an operator has chosen.
pub fn exactly(address: &Address) -> io::Result<SocketAddr> {
    address.as_str().to_socket_addrs()?.next().ok_or(io::ErrorKind::AddrNotAvailable.into())
}

/// For the address at which others reach it. What a name means here says little: Debian maps a host's own name to
/// loopback, and its address may change. So only one of this host's own IP addresses, or `localhost`, narrows it.
pub fn behind(advertised: &Address) -> io::Result<SocketAddr> {
    let is_here = |address: &SocketAddr| UdpSocket::bind((address.ip(), 0)).is_ok();
    let everywhere = |ip| SocketAddr::new(ip, advertised.port());
    if is_localhost(advertised) {
        return exactly(advertised);
    }
    let choices = [advertised.as_str().parse().ok(), Some(everywhere(Ipv6Addr::UNSPECIFIED.into()))];
    Ok(choices.into_iter().flatten().find(is_here).unwrap_or(everywhere(Ipv4Addr::UNSPECIFIED.into())))
}

/// RFC 6761, 6.3.
fn is_localhost(address: &Address) -> bool {
    let domain = address.host().trim_end_matches('.').rsplit('.').next();
    domain.is_some_and(|domain| domain.eq_ignore_ascii_case("localhost"))
}

/// Whether only this host can reach it, whatever any resolver says.
pub fn is_loopback(address: &Address) -> bool {
    is_localhost(address) || address.as_str().parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback())
}

/// The largest UDP payload that the kernel believes to reach this address whole.
pub fn path_payload_bytes(to: SocketAddr) -> io::Result<usize> {
    let socket = UdpSocket::bind(crate::endpoint::any_address_like(to))?;
    socket.connect(to)?;
    let (mtu, headers) = match to {
        SocketAddr::V4(_) => (rustix::net::sockopt::ip_mtu(&socket)?, 20 + 8),
        SocketAddr::V6(_) => (rustix::net::sockopt::ipv6_mtu(&socket)?, 40 + 8),
    };
    Ok((mtu as usize).saturating_sub(headers))
}
