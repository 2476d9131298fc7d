//! Connections to a cluster's members, which follow it into each new epoch.

use std::collections::{BTreeMap, BTreeSet};

use quorate_net::{CloseReason, Destination, DialError, Frame, LinkEvent, Outbox, ReplicaLinks};
use quorate_types::crypto::SecretKey;
use quorate_types::message::{EpochChanges, Retirement, ToClient, ToReplica};
use quorate_types::{Millis, ReplicaId, codec};

use crate::config::Cluster;
use crate::redial::EarlyRedial;
use crate::session::Session;

#[expect(clippy::large_enum_variant, reason = "the large one is the common one, and none is stored")]
pub enum Heard {
    Up(ReplicaId),
    Down(ReplicaId, DialError),
    Message(ReplicaId, ToClient),
    /// The cluster is in a later epoch. These links are gone, and are dialled afresh if they are still wanted.
    Moved(Vec<ReplicaId>),
}

impl Heard {
    pub fn tell(self, session: &mut Session, connections: &ConnectionPool, now: Millis) {
        match self {
            Self::Up(replica) => session.connected(replica),
            Self::Down(replica, _) => session.disconnected(replica),
            Self::Message(replica, message) => session.receive(replica, message, now),
            Self::Moved(cut) => {
                cut.into_iter().for_each(|replica| session.disconnected(replica));
                session.follow(connections.cluster().epoch_chain().clone());
            }
        }
    }
}

pub struct ConnectionPool {
    cluster: Cluster,
    links: ReplicaLinks,
    redial: EarlyRedial,
    outboxes: BTreeMap<ReplicaId, Outbox>,
    tried: BTreeSet<ReplicaId>,
    /// Those who have told of every epoch that they know.
    current: BTreeSet<ReplicaId>,
    /// Each is by the admins of the epoch that was newest when it came.
    retirements: BTreeMap<ReplicaId, Retirement>,
}

impl ConnectionPool {
    pub fn new(cluster: &Cluster, key: &SecretKey) -> Self {
        let links = ReplicaLinks::new(cluster.members().tag(), key);
        let (outboxes, tried, current, retirements) = Default::default();
        let redial = EarlyRedial::new(links.redial().clone());
        let mut connections =
            Self { cluster: cluster.recalled(), links, redial, outboxes, tried, current, retirements };
        connections.connect();
        connections
    }

    /// With every epoch that has been learnt of.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn outbox(&self, replica: ReplicaId) -> Option<&Outbox> {
        self.outboxes.get(&replica)
    }

    pub(crate) fn redial(&self) -> &EarlyRedial {
        &self.redial
    }

    pub fn has_link(&self) -> bool {
        !self.outboxes.is_empty()
    }

    /// Until then, a member that has not answered may yet tell of a later epoch.
    pub fn has_tried_all(&self) -> bool {
        self.cluster.members().all().all(|(id, _)| self.tried.contains(&id))
    }

    pub fn send(&self, replica: ReplicaId, frame: &Frame) {
        self.outbox(replica).map(|outbox| outbox.push(frame));
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Heard {
        loop {
            self.heed_retirements();
            let (replica, event) = self.links.next().await;
            self.tried.insert(replica);
            match event {
                LinkEvent::Up(outbox) => {
                    self.outboxes.insert(replica, outbox);
                    // First, so that its answer comes before any that is from a later epoch.
                    self.ask_for_epoch_changes(replica);
                    return Heard::Up(replica);
                }
                LinkEvent::Down(error) => {
                    self.outboxes.remove(&replica);
                    if error == DialError::Refused(CloseReason::UnknownKey) {
                        self.redial.refused();
                    }
                    self.heed_retirements();
                    return Heard::Down(replica, error);
                }
                LinkEvent::Frame(frame) => match codec::decode(&frame.bytes) {
                    Ok(ToClient::EpochChanges(page)) if self.follow(replica, &page) => {
                        return Heard::Moved(self.connect());
                    }
                    Ok(ToClient::EpochChanges(_)) | Err(_) => {}
                    Ok(ToClient::Retired(retirement)) => {
                        if !self.retirements.contains_key(&replica) && retirement.check(self.cluster.members()).is_ok()
                        {
                            self.retirements.insert(replica, retirement);
                        }
                    }
                    Ok(message) => return Heard::Message(replica, message),
                },
            }
        }
    }

    /// One member may be hiding a later epoch, whose admins are others.
    fn heed_retirements(&mut self) {
        let Some(retirement) = self.retirements.values().next().filter(|_| self.cluster.retirement().is_none()) else {
            return;
        };
        let members = self.cluster.members();
        let attested =
            self.retirements.keys().filter(|&&id| members.is_voter(id)).count() >= members.faults().weak_quorum();
        let heard_all = self.has_tried_all() && self.outboxes.keys().all(|id| self.current.contains(id));
        if (attested || heard_all)
            && let Err(error) = self.cluster.retire(retirement.clone())
        {
            tracing::warn!("the cluster is retired, and its file cannot be made to say so: {error}");
        }
    }

    fn ask_for_epoch_changes(&self, replica: ReplicaId) {
        self.send(replica, &Frame::of(&ToReplica::EpochChanges(self.cluster.members().epoch())));
    }

    fn follow(&mut self, replica: ReplicaId, page: &EpochChanges) -> bool {
        let before = self.cluster.members().clone();
        if self.cluster.epoch_chain_mut().follow(page) {
            self.ask_for_epoch_changes(replica);
        } else {
            self.current.insert(replica);
        }
        if self.cluster.members().charter().number > before.charter().number {
            self.cluster.remember();
        }
        self.cluster.members().epoch() > before.epoch()
    }

    fn connect(&mut self) -> Vec<ReplicaId> {
        let destination = |(id, key)| {
            let earlier = self.cluster.earlier_addresses(id).map(|its| its.clients.clone());
            (id, Destination { address: self.cluster.addresses(id).clients.clone(), earlier, key })
        };
        let cut = self.links.connect(self.cluster.members().all().map(destination).collect());
        self.outboxes.retain(|id, _| !cut.contains(id));
        self.tried.retain(|id| !cut.contains(id));
        self.current.retain(|id| !cut.contains(id));
        self.retirements.retain(|_, retirement| retirement.check(self.cluster.members()).is_ok());
        cut
    }
}
