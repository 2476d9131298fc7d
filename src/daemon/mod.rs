//! Runs one replica as a process: its threads, timers and signals.
//!
//! The threads that drive QUIC do nothing slow, and nothing waits for a disk while it holds the [`Node`].

mod client_ingress;
mod disk_threads;
mod disk_usage;
mod driver;
mod handle;
mod ingress;
mod metrics;
mod peer_ingress;
mod probes;
mod signatures;
mod stores;
mod telemetry;
mod watchdog;

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;
use std::{io, thread};

use disk_usage::DiskUsage;
use driver::{Driver, DriverEvent, Wiring};
use handle::ReplicaHandle;
use metrics::Metrics;
use peer_ingress::BudgetRefill;
use probes::Probes;
use quorate_app::Applications;
use quorate_client::config::{ConfigError, load_key};
use quorate_consensus::Record;
use quorate_net::{ClientPort, PeerPort, Port};
use quorate_replica::execution::StoreError;
use quorate_replica::{Divergence, Node, RecoveredState, ReplicaConfig};
use quorate_types::crypto::SecretKey;
use quorate_types::{Height, Name, TICKS_PER_TIMEOUT};
use signatures::SignatureCache;
use telemetry::Telemetry;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use watchdog::Watchdog;

use crate::config::NodeConfig;
use crate::http::Tls;
use crate::store::{self, DataDir, OpenError};

pub static WORKER_PANICS: AtomicU64 = AtomicU64::new(0);
pub static DROPPED_LOG_LINES: AtomicU64 = AtomicU64::new(0);
/// The two threads in which an application runs, and so those in which a panic may be survived.
pub const WORKER_THREAD: &str = "worker";
pub const READER_THREAD: &str = "reader";

/// At least this long without a tick, and `/healthz` says no.
const LEAST_PATIENCE: Duration = Duration::from_secs(5);
const MAX_NETWORK_THREADS: usize = 4;
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    PortTaken(ConfigError),
    /// At boot, an address or a name may be a moment late.
    #[error(transparent)]
    NoNetwork(ConfigError),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("{0}. The cluster has no quorum without this replica, so no peer can repair it")]
    Irreparable(OpenError),
    #[error("stopping, because the store failed: {0}")]
    Store(#[from] StoreError),
    #[error("stopping before the disk fills: {} has {free_mib} MiB free, and min_free_mib is {min_mib}. Make room, or set retain_blocks", .data.display())]
    NoRoom { data: PathBuf, free_mib: u64, min_mib: u64 },
    #[error("stopping, because {0}")]
    Diverged(#[from] Divergence),
    #[error("cannot start: {0}")]
    Runtime(#[from] io::Error),
}

pub struct Daemon {
    pub config: NodeConfig,
    pub applications: Applications,
    /// For a replica that must not outlive the process that started it.
    pub stop_on_stdin_close: bool,
    /// It has started again to repair a store, which has reset its counters.
    pub after_damage: bool,
}

impl Daemon {
    /// Returns after SIGTERM or SIGINT, or at the first failure. `make` builds the node to drive.
    pub fn run(self, make: impl FnOnce(ReplicaConfig, RecoveredState) -> Box<dyn Node>) -> Result<(), DaemonError> {
        let Self { mut config, applications, stop_on_stdin_close, after_damage } = self;
        let threads = (thread::available_parallelism()?.get() / 2).clamp(1, MAX_NETWORK_THREADS);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
        let context = runtime.enter();
        let (handle, endings) = ReplicaHandle::new();
        watch_for_stop(&handle, stop_on_stdin_close)?;

        let key = load_key(&config.key_file)?;
        let _folder = store::require_access(&config.data).and_then(|()| DataDir::lock(&config.data))?;
        let replica = ReplicaConfig {
            epoch_chain: config.cluster.epoch_chain().clone(),
            id: config.id,
            key,
            settings: config.settings,
        };
        watchdog::require_room(&config.data, config.min_free_bytes)?;
        let (votes, mut records) = stores::open_votes(&mut config)?;
        Record::extend_epoch_chain(&records, config.cluster.epoch_chain_mut());
        config.check_key(&replica.key)?;
        if let Some(retirement) = config.cluster.retirement().cloned().map(Record::Retirement) {
            votes.writer().write(std::slice::from_ref(&retirement))?;
            records.push(retirement);
        }

        let (metrics, peer_set) = (Arc::new(Metrics::new()), watch::Sender::new(None));
        metrics.damage.with_label_values(&["files"]).inc_by(after_damage.into());
        let refill = Arc::<BudgetRefill>::default();
        let common = ingress::Common { peer_sets: peer_set.subscribe(), cache: SignatureCache::new() };
        let (peers, clients, bound) = open_ports(&config, &replica.key, &metrics, (common, refill.clone()), &handle)?;
        let state = stores::open_state(&config)?;
        let outcome = thread::scope(|scope| {
            let writes = disk_threads::start_vote_writer(scope, &votes, metrics.fsync.clone(), handle.clone());
            let (jobs, reads, stored) =
                disk_threads::start_worker(scope, &replica, applications, &state, &votes, records, handle.clone())?;
            let _reclaimer = config.settings.retain_blocks.map(|_| disk_threads::start_reclaimer(scope, &state));
            announce(&config, stored.head.height, bound);
            let (cluster, peers, clients) = (config.cluster.clone(), peers.clone(), clients.clone());
            let wiring = Wiring { cluster, peers, clients, peer_set, refill, writes, jobs, reads };
            let driver = Driver::new(make(replica.clone(), stored), wiring, Telemetry::new(metrics.clone()));
            let watchdog = Watchdog {
                data: config.data.clone(),
                min_free_bytes: config.min_free_bytes,
                metrics,
                last_notice: None,
                disk_is_low: false,
            };
            handle.run(driver, config.view_timeout / TICKS_PER_TIMEOUT as u32, watchdog, &endings)
        });

        let closing =
            async { tokio::time::timeout(CLOSE_TIMEOUT, async { tokio::join!(peers.close(), clients.close()) }).await };
        let _ = runtime.block_on(closing);
        drop(context);
        // A lookup of a host name may still be blocked.
        runtime.shutdown_background();
        outcome.inspect(|()| tracing::info!("stopped"))
    }
}

/// With the addresses that they are bound to.
type Ports = (Arc<PeerPort>, Arc<ClientPort>, [SocketAddr; 2]);

fn open_ports(
    config: &NodeConfig,
    key: &SecretKey,
    metrics: &Arc<Metrics>,
    (common, refill): (ingress::Common, Arc<BudgetRefill>),
    handle: &ReplicaHandle,
) -> Result<Ports, DaemonError> {
    let cannot_listen = |whom, address: &dyn Display, error: io::Error| {
        let failure = ConfigError::at(&config.path, format!("cannot listen for {whom} on {address}: {error}"));
        match error.kind() {
            io::ErrorKind::AddrInUse | io::ErrorKind::PermissionDenied => DaemonError::PortTaken(failure),
            _ => DaemonError::NoNetwork(failure),
        }
    };
    let listen = |whom, port| config.listen(port).map_err(|(address, error)| cannot_listen(whom, &address, error));
    let (cluster, bound) = (config.owner().cluster, [listen("peers", Port::Peers)?, listen("clients", Port::Clients)?]);
    let from_clients = client_ingress::start(common.clone(), handle.clone());
    let handle = handle.clone();
    let from_peer = move |id| peer_ingress::start(id, common.clone(), refill.clone(), handle.clone());
    let peers = PeerPort::open(cluster, (config.id, key), bound[0], from_peer)
        .map_err(|error| cannot_listen("peers", &bound[0], error))?;
    let clients = ClientPort::open(cluster, key, bound[1], from_clients)
        .map_err(|error| cannot_listen("clients", &bound[1], error))?;
    if let Some(address) = &config.metrics_listen {
        let tls = config.metrics_tls.clone().map(|[certificates, key]| Tls::load(certificates, key, None)).transpose();
        let tls = tls.map_err(|cause| ConfigError::at(&config.path, cause))?;
        let probes = Probes {
            usage: DiskUsage::watch(config.data.clone(), config.backups.clone()),
            metrics: metrics.clone(),
            peers: peers.clone(),
            data: config.data.clone(),
            min_free_bytes: config.min_free_bytes,
            patience: config.view_timeout.max(LEAST_PATIENCE),
        };
        probes.serve(address.as_str(), tls).map_err(|error| cannot_listen("metrics", address, error))?;
    }
    Ok((peers, clients, bound))
}

fn announce(config: &NodeConfig, height: Height, [peers, clients]: [SocketAddr; 2]) {
    let (members, name) = (config.cluster.members(), Name::aside(config.cluster.member_name(config.id)));
    tracing::info!(
        "replica {}{name} of {} cluster {:.16} starts at height {height}; peers on {peers}, clients on {clients}",
        config.id,
        members.mode(),
        members.cluster(),
    );
    if let Some(warning) = members.faults().warning() {
        tracing::warn!("{warning}");
    }
}

fn watch_for_stop(handle: &ReplicaHandle, on_stdin_close: bool) -> io::Result<()> {
    // Logrotate sends it. Once listened for, it no longer ends the process.
    drop(signal(SignalKind::hangup())?);
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, handle) = (signal(kind)?, handle.clone());
        tokio::spawn(async move {
            signals.recv().await;
            handle.ask_to_stop();
        });
    }
    if on_stdin_close {
        // A frozen process would never notice.
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::CONT))?;
        let handle = handle.clone();
        thread::spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            handle.ask_to_stop();
        });
    }
    Ok(())
}

fn named(name: impl Into<String>) -> thread::Builder {
    thread::Builder::new().name(name.into())
}
