//! Passes every packet between replicas, and between them and their clients, so that links can be spoilt without root.
//!
//! It sends only to replicas that are running, and back to whoever has written to one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use quorate_client::entropy::random_bytes;
use quorate_net::SOCKET_BUFFER_BYTES;
use quorate_types::ReplicaId;
use quorate_types::limits::{KIB, MIB};
use socket2::{Domain, Socket, Type};
use tokio::net::UdpSocket;
use tokio::sync::{Notify, oneshot};

use super::links::{End, Links};
use super::ports::{FRONT, REAL, TWIN, address};
use super::uplinks::{Host, Uplinks};
use crate::config::layout::PORTS_PER_REPLICA;

const MAX_PACKET_BYTES: usize = 8 * KIB;
const MAX_DELAYED_BYTES: usize = 256 * MIB;
/// For each replica.
const MAX_CLIENTS: usize = 1024;
const CLIENT_IDLE: Duration = Duration::from_secs(10);

/// Its thread ends when this is dropped.
pub struct Relay {
    hub: Arc<Hub>,
    _stop: oneshot::Sender<()>,
}

/// The socket to send it from, where to, and the packet.
type Delayed = (Arc<UdpSocket>, SocketAddr, Vec<u8>);

pub struct Routes {
    pub links: Links,
    pub uplinks: Uplinks,
    pub running: BTreeSet<ReplicaId>,
    /// The peers that each twin has taken from its original.
    pub twins: BTreeMap<ReplicaId, BTreeSet<ReplicaId>>,
    delayed: BTreeMap<(Instant, u64), Delayed>,
    delayed_bytes: usize,
    packets: u64,
}

struct Hub {
    base: u16,
    /// For each replica: where its peers think that it is, and where its clients do.
    fronts: Vec<[Arc<UdpSocket>; 2]>,
    routes: Mutex<Routes>,
    sooner: Notify,
}

fn bind(address: SocketAddr) -> io::Result<Arc<UdpSocket>> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    UdpSocket::from_std(socket.into()).map(Arc::new)
}

/// A packet that does not fit the socket's buffer is lost, as on any network.
fn send(socket: &UdpSocket, to: SocketAddr, packet: &[u8]) {
    let _ = socket2::SockRef::from(socket).send_to(packet, &to.into());
}

impl Relay {
    pub fn start(base: u16, replicas: ReplicaId) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let pair = |id| Ok([bind(address(base, id, FRONT))?, bind(address(base, id, FRONT + 1))?]);
        let (uplinks, running, twins, delayed) = Default::default();
        let links = Links::new(u64::from_le_bytes(random_bytes()));
        let routes = Mutex::new(Routes { links, uplinks, running, twins, delayed, delayed_bytes: 0, packets: 0 });
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new().name("relay".into()).spawn(move || runtime.block_on(stopped))?;
        let _context = handle.enter();
        let fronts = (0..replicas).map(pair).collect::<io::Result<_>>()?;
        let hub = Arc::new(Hub { base, fronts, routes, sooner: Notify::new() });
        for id in 0..replicas {
            handle.spawn(hub.clone().pass_to_peer(id));
            handle.spawn(hub.clone().pass_from_clients(id));
        }
        handle.spawn(hub.clone().release_delayed());
        Ok(Self { hub, _stop: stop })
    }

    pub fn routes(&self) -> MutexGuard<'_, Routes> {
        self.hub.routes()
    }
}

impl Routes {
    /// The port of the process that speaks as `id`, to a party that would or would not be its twin's.
    fn process(&self, id: ReplicaId, taken: impl FnOnce(&BTreeSet<ReplicaId>) -> bool) -> Option<u16> {
        if self.twins.get(&id).is_some_and(taken) { Some(TWIN) } else { self.running.contains(&id).then_some(REAL) }
    }
}

impl Hub {
    fn routes(&self) -> MutexGuard<'_, Routes> {
        self.routes.lock().expect("nothing panics while it is held")
    }

    fn carry(&self, (from, end): (Host, End), (socket, to): (&Arc<UdpSocket>, SocketAddr), packet: &[u8]) {
        let (now, routes) = (Instant::now(), &mut *self.routes());
        let departure = routes.uplinks.departure(from, packet.len(), now);
        match departure.and_then(|left| routes.links.arrival((from.0, end), packet.len(), left)) {
            Some(arrival) if arrival <= now => send(socket, to, packet),
            Some(arrival) if routes.delayed_bytes < MAX_DELAYED_BYTES => {
                if routes.delayed.keys().next().is_none_or(|(first, _)| arrival < *first) {
                    self.sooner.notify_one();
                }
                (routes.packets, routes.delayed_bytes) = (routes.packets + 1, routes.delayed_bytes + packet.len());
                routes.delayed.insert((arrival, routes.packets), (socket.clone(), to, packet.to_vec()));
            }
            _ => {}
        }
    }

    async fn release_delayed(self: Arc<Self>) {
        loop {
            let next = {
                let (now, routes) = (Instant::now(), &mut *self.routes());
                for (_, (socket, to, packet)) in routes.delayed.extract_if(..=(now, u64::MAX), |_, _| true) {
                    routes.delayed_bytes -= packet.len();
                    send(&socket, to, &packet);
                }
                routes.delayed.keys().next().map_or(now + CLIENT_IDLE, |(first, _)| *first)
            };
            let _ = tokio::time::timeout_at(next.into(), self.sooner.notified()).await;
        }
    }

    /// A replica dials from the port that it listens on, so a packet's source says who sent it.
    async fn pass_to_peer(self: Arc<Self>, to: ReplicaId) {
        let mut buffer = vec![0; MAX_PACKET_BYTES];
        while let Ok((size, source)) = self.fronts[usize::from(to)][0].recv_from(&mut buffer).await {
            let from = source.port().wrapping_sub(self.base) / PORTS_PER_REPLICA;
            let ports = {
                let routes = self.routes();
                routes.process(from, |peers| peers.contains(&to)).zip(routes.process(to, |peers| peers.contains(&from)))
            };
            if let Some((_, port)) = ports.filter(|&(port, _)| source == address(self.base, from, port)) {
                let way = (&self.fronts[usize::from(from)][0], address(self.base, to, port));
                self.carry(((End::Replica(from), 0), End::Replica(to)), way, &buffer[..size]);
            }
        }
    }

    /// Each client gets a socket of its own, as behind a NAT.
    async fn pass_from_clients(self: Arc<Self>, to: ReplicaId) {
        let (mut buffer, mut seen) = (vec![0; MAX_PACKET_BYTES], 0);
        let mut clients = HashMap::<SocketAddr, (Weak<UdpSocket>, bool)>::new();
        while let Ok((size, client)) = self.fronts[usize::from(to)][1].recv_from(&mut buffer).await {
            let known = clients.get(&client).and_then(|(socket, odd)| Some((socket.upgrade()?, *odd)));
            let Some((socket, odd)) = known.or_else(|| {
                clients.retain(|_, (socket, _)| socket.strong_count() > 0);
                let socket = bind((Ipv4Addr::LOCALHOST, 0).into()).ok().filter(|_| clients.len() < MAX_CLIENTS)?;
                seen += 1;
                clients.insert(client, (Arc::downgrade(&socket), seen % 2 == 1));
                tokio::spawn(self.clone().pass_to_client(to, socket.clone(), client));
                Some((socket, seen % 2 == 1))
            }) else {
                continue;
            };
            let port = self.routes().process(to, |_| odd);
            if let Some(port) = port {
                self.carry(
                    ((End::Clients, client.port()), End::Replica(to)),
                    (&socket, address(self.base, to, port + 1)),
                    &buffer[..size],
                );
            }
        }
    }

    async fn pass_to_client(self: Arc<Self>, from: ReplicaId, socket: Arc<UdpSocket>, client: SocketAddr) {
        let mut buffer = vec![0; MAX_PACKET_BYTES];
        while let Ok(Ok((size, source))) = tokio::time::timeout(CLIENT_IDLE, socket.recv_from(&mut buffer)).await {
            if [REAL, TWIN].iter().any(|port| source == address(self.base, from, port + 1)) {
                let way = (&self.fronts[usize::from(from)][1], client);
                self.carry(((End::Replica(from), 0), End::Clients), way, &buffer[..size]);
            }
        }
    }
}
