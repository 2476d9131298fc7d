//! The snapshots that a worker keeps, and who is reading them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use quorate_types::crypto::Certificate;
use quorate_types::limits::MAX_BACKUPS;
use quorate_types::message::{Checkpoint, Offer};
use quorate_types::{Height, ReplicaId};

use super::chunk::Source;
use crate::checkpoints::KEPT_CHECKPOINTS;
use crate::execution::Tip;
use crate::{ConnectionId, Disk};

/// In view timeouts: how long a lease lasts unused, and in all.
const LEASE_IDLE: u64 = 10;
const LEASE_TOTAL: u64 = 3600;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reader {
    Peer(ReplicaId),
    Backup(ConnectionId),
}

pub struct Snapshot<Pin> {
    pub pin: Pin,
    pub tip: Tip,
}

/// Keeps a snapshot for whoever is fetching it, and for a peer the blocks that follow too.
struct Lease<Pin> {
    snapshot: Option<Arc<Snapshot<Pin>>>,
    first_block: Height,
    idle: u64,
    age: u64,
    reached_end: Arc<AtomicBool>,
}

pub struct SnapshotRegistry<D: Disk> {
    snapshots: BTreeMap<Height, Arc<Snapshot<D::Pin>>>,
    /// The snapshot that the replica offers. It stays however many newer ones lack signatures.
    offered: Height,
    leases: BTreeMap<Reader, Lease<D::Pin>>,
    met_damage: Arc<AtomicBool>,
}

impl<D: Disk> SnapshotRegistry<D> {
    pub fn new() -> Self {
        Self { snapshots: BTreeMap::new(), offered: Height::ZERO, leases: BTreeMap::new(), met_damage: Arc::default() }
    }

    pub fn add(&mut self, snapshot: Snapshot<D::Pin>) {
        self.snapshots.insert(snapshot.tip.header.height, Arc::new(snapshot));
        let spare = self.snapshots.keys().rev().filter(|&&height| height != self.offered);
        if let Some(&surplus) = spare.into_iter().nth(KEPT_CHECKPOINTS) {
            self.snapshots.remove(&surplus);
        }
    }

    pub fn newest(&self) -> Option<Arc<Snapshot<D::Pin>>> {
        self.snapshots.values().next_back().cloned()
    }

    /// Once in each view timeout. Returns the first block that a peer still needs, if any does.
    pub fn prune(&mut self, offered: Height) -> Option<Height> {
        self.offered = offered;
        self.snapshots.retain(|&height, _| height >= offered);
        self.leases.retain(|_, lease| {
            (lease.idle, lease.age) = (lease.idle + 1, lease.age + 1);
            lease.idle <= LEASE_IDLE && lease.age <= LEASE_TOTAL
        });
        self.leases
            .iter()
            .filter(|(reader, _)| matches!(reader, Reader::Peer(_)))
            .map(|(_, lease)| lease.first_block)
            .min()
    }

    /// A peer that asks for later blocks is done with its snapshot, and with those before.
    pub fn moved_on(&mut self, peer: ReplicaId, to: Height) {
        if let Some(lease) = self.leases.get_mut(&Reader::Peer(peer)).filter(|lease| to >= lease.first_block) {
            (lease.snapshot, lease.first_block, lease.idle) = (None, to, 0);
        }
    }

    pub fn offer(&mut self, reader: Reader, certificate: Certificate<Checkpoint>) -> Option<Offer> {
        let snapshot = self.snapshots.get(&certificate.body.height)?.clone();
        let other_backups = self.leases.range(Reader::Backup(0)..).filter(|(other, _)| **other != reader);
        if matches!(reader, Reader::Backup(_)) && other_backups.count() >= MAX_BACKUPS {
            return None;
        }
        let (header, history) = (snapshot.tip.header, snapshot.tip.history.clone());
        let (first_block, reached_end) = (header.height + 1, Arc::default());
        self.leases.insert(reader, Lease { snapshot: Some(snapshot), first_block, idle: 0, age: 0, reached_end });
        Some(Offer { certificate, header, history })
    }

    /// `None` if the reader has no lease on that snapshot.
    pub(super) fn renew(&mut self, reader: Reader, height: Height) -> Option<Source<D::Pin>> {
        let lease = self.leases.get_mut(&reader)?;
        let snapshot = lease.snapshot.clone().filter(|snapshot| snapshot.tip.header.height == height)?;
        lease.idle = 0;
        Some(Source { snapshot, reached_end: lease.reached_end.clone(), met_damage: self.met_damage.clone() })
    }

    /// Takes in what the reading of chunks has found. True if any has met damage.
    pub fn follow_readers(&mut self) -> bool {
        // A peer goes on to the blocks.
        self.leases.retain(|reader, lease| matches!(reader, Reader::Peer(_)) || !lease.reached_end.load(Relaxed));
        self.met_damage.load(Relaxed)
    }
}
