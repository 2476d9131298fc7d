//! One simulated machine: its disk, and the process that runs on it.

use std::collections::VecDeque;

use quorate_app::Applications;
use quorate_consensus::Record;
use quorate_replica::execution::{AccessControl, StoreError};
use quorate_replica::{Divergence, Done, Input, Job, Node, PeerSet, ReadJob, Replica, ReplicaConfig, Settings, Worker};
use quorate_types::message::{Header, ReplicaReport, ReplicaStatus};
use quorate_types::{Event, Millis, ReplicaId};
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use std::sync::Arc;

use crate::adversary::{Byzantine, GENTLE};
use crate::disk::MemoryDisk;
use crate::plan::Role;

pub struct Host {
    pub config: ReplicaConfig,
    pub role: Role,
    pub disk: MemoryDisk,
    /// Everything that it has noted, in all its lives.
    pub events: Vec<Event>,
    pub halted: Option<Divergence>,
    /// False before it is added to the cluster, and once it has been shut down for good.
    pub(super) installed: bool,
    /// Its disk is new, and it does not yet do its part again.
    pub(super) rejoining: bool,
    /// Its disk has gone back in time, and it has yet to vote again.
    pub(super) rolled_back: bool,
    /// It counts as faulty for the rest of the run.
    pub(super) rotted: bool,
    /// How many times it has started.
    pub(super) life: u64,
    /// How many times its clients have had to connect again.
    pub(super) reconnections: u64,
    /// Those of the program that it next starts.
    pub applications: Applications,
    process: Option<Process>,
}

struct Process {
    node: Box<dyn Node>,
    worker: Worker<MemoryDisk>,
    booted: Millis,
    jobs: VecDeque<Job>,
    write: Option<Vec<Record>>,
}

impl Host {
    pub(super) fn new(config: ReplicaConfig, role: Role, applications: Applications) -> Self {
        Self {
            installed: config.epoch_chain.first().charter().key(config.id).is_some(),
            rejoining: false,
            rolled_back: false,
            rotted: false,
            config,
            role,
            disk: MemoryDisk::default(),
            events: Vec::new(),
            halted: None,
            life: 0,
            reconnections: 0,
            applications,
            process: None,
        }
    }

    /// Returns the head and the rights that it has recovered.
    pub(super) fn boot(&mut self, now: Millis, rng: &mut ChaCha8Rng) -> (Header, Arc<AccessControl>) {
        let (config, disk) = (self.config.clone(), self.disk.clone());
        let worker = Worker::new(&config, self.applications.clone(), disk.clone());
        let worker = worker.expect("a disk rots only where it can be repaired");
        let stored = worker.stored(disk.records(), rng.random());
        let (head, access) = (stored.head, stored.access.clone());
        let node: Box<dyn Node> = match self.role {
            Role::Byzantine(kind) => Box::new(Byzantine::new(kind, config, stored, rng.random(), GENTLE)),
            Role::Twins => Box::new(Replica::new(
                ReplicaConfig { settings: Settings { ignores_echoes: true, ..config.settings }, ..config },
                stored,
            )),
            Role::Honest => Box::new(Replica::new(
                ReplicaConfig { settings: Settings { reports_steps: true, ..config.settings }, ..config },
                stored,
            )),
        };
        self.process = Some(Process { node, worker, booted: now, jobs: VecDeque::new(), write: None });
        (self.life, self.halted) = (self.life + 1, None);
        (head, access)
    }

    /// `None` if it was down. Otherwise, the write that was under way.
    pub(super) fn power_off(&mut self) -> Option<Option<Vec<Record>>> {
        self.process.take().map(|process| process.write)
    }

    /// With the time at which it started.
    pub(super) fn node_mut(&mut self) -> Option<(&mut dyn Node, Millis)> {
        self.process.as_mut().map(|process| (&mut *process.node as _, process.booted))
    }

    fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the caller has checked that it is up")
    }

    pub(super) fn begin_write(&mut self, records: Vec<Record>) {
        assert!(self.process().write.replace(records).is_none(), "replica {} began two writes at once", self.id());
    }

    pub(super) fn end_write(&mut self) -> Vec<Record> {
        self.process().write.take().expect("a write is under way")
    }

    pub(super) fn jobs(&mut self) -> &mut VecDeque<Job> {
        &mut self.process().jobs
    }

    pub(super) fn run(&mut self, job: Job) -> Result<Vec<Input>, StoreError> {
        let mut chunk = None;
        let mut inputs = self.process().worker.run(job, |job| chunk = Some(job))?;
        inputs.extend(chunk.map(|job| job.run()).transpose()?.map(Input::Done));
        Ok(inputs)
    }

    pub(super) fn read(&mut self, job: ReadJob) -> Result<Done, StoreError> {
        self.process().worker.read(job)
    }

    pub fn id(&self) -> ReplicaId {
        self.config.id
    }

    pub(super) fn node(&self) -> Option<&dyn Node> {
        self.process.as_ref().map(|process| process.node.as_ref())
    }

    pub fn peer_set(&self) -> Option<&PeerSet> {
        Some(self.node()?.replica().peer_set())
    }

    /// Whether its side would let a connection with that one stand. A script may speak for one that is down.
    pub(super) fn accepts(&self, other: &Self) -> bool {
        self.peer_set().is_none_or(|peer_set| peer_set.peers.get(&other.id()) == Some(&other.config.key.public()))
    }

    pub fn report(&self) -> Option<ReplicaReport> {
        Some(self.node()?.replica().report())
    }

    /// `None` while it is down.
    pub fn status(&self) -> Option<ReplicaStatus> {
        Some(self.node()?.replica().status())
    }
}
