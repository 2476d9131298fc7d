//! One turn of the node: gives it inputs, and carries out its actions. Nothing here waits.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use quorate_client::clock::unix_time;
use quorate_client::config::Cluster;
use quorate_consensus::Record;
use quorate_net::{ClientPort, ClientQuota, Destination, Frame, Outbox, PeerEvent, PeerPort};
use quorate_replica::execution::{AccessControl, StoreError};
use quorate_replica::{Action, ConnectionId, Input, Job, Node, PeerMessage, PeerSet, ReadJob};
use quorate_types::crypto::PublicKey;
use quorate_types::message::ToClient;
use quorate_types::{Millis, Now, ReplicaId};
use tokio::sync::watch;

use super::DaemonError;
use super::peer_ingress::BudgetRefill;
use super::telemetry::Telemetry;

pub enum DriverEvent {
    Tick { disk_is_low: Option<bool> },
    Inputs(Vec<Input>),
    Connected(ConnectionId, PublicKey, Outbox, Arc<ClientQuota>),
    Disconnected(ConnectionId),
    Failed(StoreError),
    Stop,
}

/// What a node's actions are carried out on.
pub struct Wiring {
    pub cluster: Cluster,
    pub peers: Arc<PeerPort>,
    pub clients: Arc<ClientPort>,
    /// For the threads that verify.
    pub peer_set: watch::Sender<Option<Arc<PeerSet>>>,
    pub refill: Arc<BudgetRefill>,
    pub writes: Sender<Vec<Record>>,
    pub jobs: Sender<Job>,
    pub reads: Sender<ReadJob>,
}

pub struct Driver {
    node: Box<dyn Node>,
    wiring: Wiring,
    telemetry: Telemetry,
    /// What the client port last took its allowlist from.
    admitted: Option<Arc<AccessControl>>,
    outboxes: HashMap<ConnectionId, (Outbox, Arc<ClientQuota>)>,
}

impl Driver {
    pub fn new(node: Box<dyn Node>, wiring: Wiring, telemetry: Telemetry) -> Self {
        Self { node, wiring, telemetry, admitted: None, outboxes: HashMap::new() }
    }

    pub fn is_handing_over(&self) -> bool {
        self.telemetry.handing_over
    }

    pub fn take(&mut self, wake: DriverEvent) -> Result<(), DaemonError> {
        let now = now();
        match wake {
            DriverEvent::Tick { disk_is_low } => {
                disk_is_low.into_iter().for_each(|low| self.node.handle(Input::DiskLow(low), now));
                self.node.handle(Input::Tick, now);
                self.telemetry.read(self.node.replica());
            }
            DriverEvent::Inputs(inputs) => inputs.into_iter().for_each(|input| {
                self.telemetry.input(&input);
                self.node.handle(input, now);
            }),
            DriverEvent::Connected(connection, key, outbox, quota) => {
                self.outboxes.insert(connection, (outbox, quota));
                self.node.handle(Input::Connected(connection, key), now);
            }
            DriverEvent::Disconnected(connection) => {
                self.outboxes.remove(&connection);
                self.node.handle(Input::Disconnected(connection), now);
            }
            DriverEvent::Failed(error) => return Err(error.into()),
            DriverEvent::Stop => {
                self.telemetry.handing_over = false;
                self.node.handle(Input::Shutdown, now);
            }
        }
        self.follow_peer_set();
        // Before any reply, so that a key can connect as soon as its admin has been told of the grant.
        self.follow_access();
        self.node.finish_turn(now).into_iter().try_for_each(|action| self.carry_out(action))
    }

    fn follow_access(&mut self) {
        let access = self.node.replica().access();
        if !self.admitted.as_ref().is_some_and(|admitted| Arc::ptr_eq(admitted, access)) {
            let access = self.admitted.insert(access.clone()).clone();
            self.wiring.clients.admit(Arc::new(move |key| access.admits(key)));
        }
    }

    fn follow_peer_set(&mut self) {
        let (peer_set, Wiring { cluster, peers, peer_set: published, .. }) =
            (self.node.replica().peer_set(), &mut self.wiring);
        if !published.borrow().as_ref().is_some_and(|published| Arc::ptr_eq(published, peer_set)) {
            published.send_replace(Some(peer_set.clone()));
            *cluster.epoch_chain_mut() = peer_set.epoch_chain.clone();
            let destination = |(&id, &key)| {
                let earlier = cluster.earlier_addresses(id).map(|its| its.peers.clone());
                (id, Destination { address: cluster.addresses(id).peers.clone(), earlier, key })
            };
            peers.connect(peer_set.peers.iter().map(destination).collect(), |key| cluster.name(key).cloned());
            let ids = peer_set.peers.keys().copied().chain([self.node.replica().signer().id()]);
            self.telemetry.names = Arc::new(ids.map(|id| (id, cluster.member_name(id).cloned())).collect());
        }
    }

    fn send(&mut self, peers: &[ReplicaId], message: &PeerMessage) {
        let (frame, bulk, version) = (Frame::of(message), message.is_bulk(), message.wire_version());
        for _ in peers.iter().filter(|&&peer| !self.wiring.peers.send(peer, &frame, bulk, version)) {
            self.telemetry.overflowed("peer");
        }
    }

    /// A send to a disk thread fails only after that thread has reported why.
    fn carry_out(&mut self, action: Action) -> Result<(), DaemonError> {
        self.telemetry.action(&action);
        match action {
            Action::Send(peers, message) => match self.node.replica().shards_for(&peers, &message) {
                Some(shards) => shards.into_iter().for_each(|(peer, its)| self.send(&[peer], &PeerMessage::Shard(its))),
                None => self.send(&peers, &message),
            },
            Action::Join(primary, shards) => {
                self.wiring.peers.deliver_as(primary, PeerEvent::Relayed(Box::new(|| shards.join())))
            }
            Action::Reply(connection, mut message) => {
                let link = self.outboxes.get(&connection).filter(|(outbox, _)| outbox.speaks(message.wire_version()));
                if let ToClient::EpochChanges(page) = &mut message
                    && link.is_some_and(|(outbox, _)| !outbox.speaks(2))
                {
                    page.epoch_changes.iter_mut().for_each(|change| *change = change.abridged());
                }
                if link.is_some_and(|(outbox, _)| !outbox.push(&Frame::of(&message))) {
                    self.telemetry.overflowed("client");
                }
            }
            Action::Persist(records) => drop(self.wiring.writes.send(records)),
            Action::Run(job) => {
                if let Job::Execute(decided) = &job {
                    self.wiring.refill.add(&decided.batch, self.node.replica().peer_set().members.faults().voters());
                }
                drop(self.wiring.jobs.send(job));
            }
            Action::Read(job) => drop(self.wiring.reads.send(job)),
            Action::Wasted(connection, work) => {
                self.outboxes.get(&connection).iter().for_each(|(_, it)| it.wasted(work))
            }
            Action::Note(_) | Action::Step(..) => {}
            Action::Halt(why) => return Err(why.into()),
        }
        Ok(())
    }
}

/// `Instant` stops while the machine sleeps, which would stretch a lease.
fn now() -> Now {
    let since_boot = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    Now { wall: unix_time(), steady: since_boot.tv_sec as Millis * 1000 + since_boot.tv_nsec as Millis / 1_000_000 }
}
