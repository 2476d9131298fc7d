//! One turn of the node: gives it inputs, and carries out its actions. Nothing here waits.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use quorate_client::clock::unix_time;
use quorate_client::config::Cluster;
use quorate_consensus::Record;
use quorate_net::{Account, ClientPort, Destination, Frame, Outbox, PeerPort};
use quorate_replica::execution::{Roster, StoreError};
use quorate_replica::{Action, ConnectionId, Input, Job, Node, Outlook};
use quorate_types::crypto::PublicKey;
use quorate_types::{Millis, Now};
use tokio::sync::watch;

use super::DaemonError;
use super::observer::Observer;
use super::peer_lane::Earnings;

pub enum Wake {
    Tick { disk_is_low: Option<bool> },
    Inputs(Vec<Input>),
    Connected(ConnectionId, PublicKey, Outbox, Arc<Account>),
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
    pub outlook: watch::Sender<Option<Arc<Outlook>>>,
    pub earnings: Arc<Earnings>,
    pub writes: Sender<Vec<Record>>,
    pub jobs: Sender<Job>,
}

pub struct Turns {
    node: Box<dyn Node>,
    wiring: Wiring,
    observer: Observer,
    /// What the client port last took its allowlist from.
    admitted: Option<Arc<Roster>>,
    outboxes: HashMap<ConnectionId, (Outbox, Arc<Account>)>,
}

impl Turns {
    pub fn new(node: Box<dyn Node>, wiring: Wiring, observer: Observer) -> Self {
        Self { node, wiring, observer, admitted: None, outboxes: HashMap::new() }
    }

    pub fn is_handing_over(&self) -> bool {
        self.observer.handing_over
    }

    pub fn take(&mut self, wake: Wake) -> Result<(), DaemonError> {
        let now = now();
        match wake {
            Wake::Tick { disk_is_low } => {
                disk_is_low.into_iter().for_each(|low| self.node.handle(Input::DiskLow(low), now));
                self.node.handle(Input::Tick, now);
                self.observer.read(self.node.replica());
            }
            Wake::Inputs(inputs) => inputs.into_iter().for_each(|input| {
                self.observer.input(&input);
                self.node.handle(input, now);
            }),
            Wake::Connected(connection, key, outbox, account) => {
                self.outboxes.insert(connection, (outbox, account));
                self.node.handle(Input::Connected(connection, key), now);
            }
            Wake::Disconnected(connection) => {
                self.outboxes.remove(&connection);
                self.node.handle(Input::Disconnected(connection), now);
            }
            Wake::Failed(error) => return Err(error.into()),
            Wake::Stop => {
                self.observer.handing_over = false;
                self.node.handle(Input::Shutdown, now);
            }
        }
        self.follow_outlook();
        // Before any reply, so that a key can connect as soon as its admin has been told of the grant.
        self.follow_roster();
        self.node.finish_turn(now).into_iter().try_for_each(|action| self.carry_out(action))
    }

    fn follow_roster(&mut self) {
        let roster = self.node.replica().roster();
        if !self.admitted.as_ref().is_some_and(|admitted| Arc::ptr_eq(admitted, roster)) {
            let roster = self.admitted.insert(roster.clone()).clone();
            self.wiring.clients.admit(Arc::new(move |key| roster.admits(key)));
        }
    }

    fn follow_outlook(&mut self) {
        let (outlook, Wiring { cluster, peers, outlook: published, .. }) =
            (self.node.replica().outlook(), &mut self.wiring);
        if !published.borrow().as_ref().is_some_and(|published| Arc::ptr_eq(published, outlook)) {
            published.send_replace(Some(outlook.clone()));
            *cluster.lineage_mut() = outlook.lineage.clone();
            let destination = |(&id, &key)| {
                let earlier = cluster.earlier_addresses(id).map(|its| its.peers.clone());
                (id, Destination { address: cluster.addresses(id).peers.clone(), earlier, key })
            };
            peers.connect(outlook.peers.iter().map(destination).collect());
        }
    }

    /// A send to a disk thread fails only after that thread has reported why.
    fn carry_out(&mut self, action: Action) -> Result<(), DaemonError> {
        self.observer.action(&action);
        match action {
            Action::Send(peers, message) => {
                let (frame, bulk, version) = (Frame::of(&message), message.is_bulk(), message.wire_version());
                for _ in peers.into_iter().filter(|&peer| !self.wiring.peers.send(peer, &frame, bulk, version)) {
                    self.observer.overflowed("peer");
                }
            }
            Action::Reply(connection, message) => {
                let link = self.outboxes.get(&connection).filter(|(outbox, _)| outbox.speaks(message.wire_version()));
                if link.is_some_and(|(outbox, _)| !outbox.push(&Frame::of(&message))) {
                    self.observer.overflowed("client");
                }
            }
            Action::Persist(records) => drop(self.wiring.writes.send(records)),
            Action::Run(job) => {
                if let Job::Execute(decided) = &job {
                    self.wiring.earnings.add(&decided.batch, self.node.replica().outlook().members.faults().voters());
                }
                drop(self.wiring.jobs.send(job));
            }
            Action::Wasted(connection, work) => {
                self.outboxes.get(&connection).iter().for_each(|(_, it)| it.wasted(work))
            }
            Action::Note(_) => {}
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
