//! Runs one replica as a process: its threads, timers and signals.
//!
//! The threads that drive QUIC do nothing slow, and nothing waits for a disk while it holds the [`Node`].

mod desk;
mod storage;
mod turns;
mod verify;

use std::time::Duration;
use std::{io, thread};

use desk::Desk;
use tokio::signal::unix::{SignalKind, signal};
use turns::{Turns, Wake};

use crate::app::Applications;
use crate::config::{ConfigError, NodeConfig};
use crate::execution::StoreError;
use crate::net::{ClientPort, PeerPort};
use crate::replica::{Divergence, Node, Seat, Stored};
use crate::store::{OpenError, Owner, StateStore, VoteStore};
use crate::types::TICKS_PER_TIMEOUT;

const MAX_NETWORK_THREADS: usize = 4;
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("stopping, because the store failed: {0}")]
    Store(#[from] StoreError),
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
}

impl Daemon {
    /// Returns after SIGTERM or SIGINT, or at the first failure. `make` builds the node to drive.
    pub fn run(self, make: impl FnOnce(Seat, Stored) -> Box<dyn Node>) -> Result<(), DaemonError> {
        let Self { config, applications, stop_on_stdin_close } = self;
        let (members, me) = (config.cluster.members().clone(), config.signer.id());
        let threads = (thread::available_parallelism()?.get() / 2).clamp(1, MAX_NETWORK_THREADS);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
        let context = runtime.enter();
        let (desk, endings) = Desk::new();
        watch_for_stop(&desk, stop_on_stdin_close)?;

        // The ports come first, since a second copy of a running replica is best told by them.
        let cannot_listen = |whom, address: &str, error| {
            ConfigError::at(&config.path, format!("cannot listen for {whom} on {address}: {error}"))
        };
        let from_peer = |id| verify::for_peer(id, members.clone(), desk.clone());
        let peers = PeerPort::open(&config.cluster, me, &config.key, &config.peer_listen, from_peer)
            .map_err(|error| cannot_listen("peers", &config.peer_listen, error))?;
        let from_clients = verify::for_clients(members.clone(), desk.clone());
        let clients = ClientPort::open(&members, &config.key, &config.client_listen, from_clients)
            .map_err(|error| cannot_listen("clients", &config.client_listen, error))?;

        let owner = Owner { cluster: members.tag(), key: config.key.public() };
        let (votes, records) = VoteStore::open(&config.data, owner)?;
        let state = StateStore::open(&config.data, owner)?;
        let outcome = thread::scope(|scope| {
            let writes = storage::start_vote_writer(scope, &votes, desk.clone());
            let (jobs, stored) =
                storage::start_worker(scope, &config, applications, &state, &votes, records, desk.clone())?;
            announce(&config, stored.head.height);
            let seat = Seat { members: members.clone(), signer: config.signer.clone(), settings: config.settings };
            let node = make(seat, stored);
            let tick = config.view_timeout / TICKS_PER_TIMEOUT as u32;
            desk.run(Turns::new(node, peers.clone(), clients.clone(), writes, jobs), tick, &endings)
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

fn announce(config: &NodeConfig, height: u64) {
    let members = config.cluster.members();
    tracing::info!(
        "{} {} of {} cluster {:.16} starts at height {height}; peers on {}, clients on {}",
        if members.is_voter(config.signer.id()) { "replica" } else { "learner" },
        config.signer.id(),
        members.genesis().mode,
        members.cluster(),
        config.peer_listen,
        config.client_listen,
    );
    if let Some(warning) = members.faults().warning() {
        tracing::warn!("{warning}");
    }
}

fn watch_for_stop(desk: &Desk, on_stdin_close: bool) -> io::Result<()> {
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, desk) = (signal(kind)?, desk.clone());
        tokio::spawn(async move {
            signals.recv().await;
            desk.ask_to_stop();
        });
    }
    if on_stdin_close {
        let desk = desk.clone();
        thread::spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            desk.ask_to_stop();
        });
    }
    Ok(())
}

fn named(name: impl Into<String>) -> thread::Builder {
    thread::Builder::new().name(name.into())
}
