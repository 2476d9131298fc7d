//! A running testnet: its processes, and what watches them. No process outlives it.

mod events;
mod host_faults;

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use quorate_net::Destination;
use quorate_sim::adversary::Kind;
use quorate_sim::check::CastVote;
use quorate_types::ReplicaId;
use quorate_types::message::ReplicaStatus;
use rustix::process::Signal;
use tempfile::TempDir;

use super::attack_client::AttackClient;
use super::folder::TestnetFolder;
use super::host::{Host, Preload};
use super::links::End;
use super::monitor::{Monitor, Process, Seen, Subjects};
use super::ports::REAL;
use super::relay::Relay;
use super::vote_printer::PRINT_VOTES;
use super::votes::Votes;
use super::{LocalCluster, Programs, TestnetError, name_of};

/// What is going on because of a fault.
enum Lasting {
    Links,
    Uplinks,
    Attack(ReplicaId, Kind),
    AttackClient(AttackClient),
    Twin(ReplicaId),
    Down(BTreeSet<ReplicaId>),
    /// Their disks or clocks. These replicas may stop meanwhile.
    Hosts {
        stopped: BTreeSet<ReplicaId>,
    },
    Paused(ReplicaId),
    /// With the copy of its data.
    Rollback(ReplicaId, TempDir),
}

pub struct Testnet {
    pub processes: LocalCluster,
    twins: LocalCluster,
    /// By the number of their fault.
    lasting: BTreeMap<usize, Lasting>,
    pub relay: Relay,
    pub monitor: Monitor,
    pub folder: TestnetFolder,
    programs: Programs,
    upgraded: BTreeSet<ReplicaId>,
    preload: Preload,
    hosts: BTreeMap<End, Host>,
    pub votes: Votes,
    /// The first that a power cut took from an honest replica, with that in words.
    pub forgotten_vote: Option<(CastVote, String)>,
    pub rotted: BTreeSet<ReplicaId>,
    /// How many there have been.
    pub replicas: ReplicaId,
    /// Those that have ever lied or had a twin.
    pub faulty: BTreeSet<ReplicaId>,
    /// Until then, faults only say how replicas will start.
    launched: bool,
}

fn listed(ends: &BTreeSet<End>) -> String {
    let name = |end: &End| if let End::Replica(id) = end { id.to_string() } else { "clients".into() };
    Vec::from_iter(ends.iter().map(name)).join(", ")
}

fn printing_votes(program: &std::path::Path) -> Command {
    let mut command = Command::new(program);
    command.env(PRINT_VOTES, "1").stdout(Stdio::piped());
    command
}

impl Testnet {
    /// It starts no replica.
    pub fn new(programs: &Programs, folder: TestnetFolder) -> Result<Self, TestnetError> {
        let host = |end| Ok((end, Host::new(folder.layout.0.join("hosts").join(listed(&[end].into())))?));
        let hosts = (0..folder.shape.room).map(End::Replica).chain([End::Clients]).map(host);
        let testnet = Self {
            processes: LocalCluster::new(&programs.first, folder.layout.clone()),
            twins: LocalCluster::new(&programs.own, folder.twins.clone()),
            lasting: BTreeMap::new(),
            relay: Relay::start(folder.ports.base, folder.shape.room)?,
            monitor: Monitor::start(folder.cluster.members().tag(), &folder.monitor),
            programs: programs.clone(),
            upgraded: BTreeSet::new(),
            preload: Preload::new()?,
            hosts: hosts.collect::<std::io::Result<_>>()?,
            votes: Votes::default(),
            forgotten_vote: None,
            rotted: BTreeSet::new(),
            replicas: folder.shape.founders,
            faulty: BTreeSet::new(),
            launched: false,
            folder,
        };
        (0..testnet.replicas).try_for_each(|id| testnet.disk_replaced(id)).map(|()| testnet)
    }

    fn host(&mut self, end: End) -> &mut Host {
        self.hosts.get_mut(&end).expect("there is one for every replica that may be added")
    }

    /// What gives a process the clients' clock.
    pub fn client_environment(&self) -> [(&'static str, std::ffi::OsString); 2] {
        self.hosts[&End::Clients].environment(&self.preload)
    }

    /// The runner has written the replica's data, and that is all synced.
    pub(super) fn disk_replaced(&self, id: ReplicaId) -> Result<(), TestnetError> {
        self.votes.disk_replaced(id);
        Ok(self.hosts[&End::Replica(id)].syncs.cover(&self.folder.data(id))?)
    }

    pub fn launch(&mut self) -> Result<(), TestnetError> {
        self.launched = true;
        (0..self.replicas).try_for_each(|id| self.start(id))
    }

    /// Waits until every honest replica answers, and one of them knows who leads.
    pub async fn until_up(&mut self, patience: Duration) -> Result<(), TestnetError> {
        let deadline = Instant::now() + patience;
        loop {
            if let Some((id, _)) = self.processes.reap().first() {
                return Err(TestnetError::Other(format!(
                    "replica {id} did not start: {}",
                    self.processes.last_words(*id)
                )));
            }
            let honest = Vec::from_iter(self.honest_members());
            let in_touch = |status: ReplicaStatus| usize::from(status.voters_heard) >= honest.len();
            let up =
                |seen: &Seen| honest.iter().all(|&id| seen.status(id).is_some_and(in_touch) && seen.leader().is_some());
            if self.monitor.until(Duration::from_millis(100), up).await {
                let loaded = honest.iter().all(|&id| self.hosts[&End::Replica(id)].has_loaded());
                let cause = "the replicas' program preloads no library; it must be linked to libc dynamically";
                return if loaded { Ok(()) } else { Err(TestnetError::Other(cause.into())) };
            } else if Instant::now() > deadline {
                return Err(TestnetError::Other("the replicas did not find each other".into()));
            }
        }
    }

    /// Unless it is running, or a fault keeps it down.
    pub(super) fn start(&mut self, id: ReplicaId) -> Result<(), TestnetError> {
        let killed = self.lasting.values().any(|it| matches!(it, Lasting::Down(victims) if victims.contains(&id)));
        if self.launched && !killed && self.processes.pid(id).is_none() {
            let lie =
                |it: &Lasting| if let Lasting::Attack(liar, kind) = *it { (liar == id).then_some(kind) } else { None };
            let kind = self.lasting.values().rev().find_map(lie).map(name_of);
            let is_own = kind.is_some() || self.upgraded.contains(&id);
            let mut command = printing_votes(if is_own { &self.programs.own } else { &self.programs.first });
            command.envs(self.hosts[&End::Replica(id)].environment(&self.preload));
            let arguments = Vec::from_iter(kind.iter().flat_map(|kind| ["--byzantine", kind]));
            let output = self.processes.start_as(id, &mut command, &arguments)?.stdout.take();
            self.votes.read_to_the_end(id);
            self.votes.follow(id, kind.is_none(), output.expect("it is piped"));
        }
        self.publish();
        Ok(())
    }

    fn stop(&mut self, id: ReplicaId, signal: Signal) -> Result<(), TestnetError> {
        self.monitor.sample();
        if self.processes.signal(id, Signal::CONT).is_ok() {
            self.processes.stop(id, signal)?;
        }
        self.votes.read_to_the_end(id);
        self.publish();
        Ok(())
    }

    pub fn restart(&mut self, id: ReplicaId) -> Result<(), TestnetError> {
        self.stop(id, Signal::TERM).and_then(|()| self.start(id))
    }

    /// The honest replicas that have ended unasked since the last call.
    pub fn casualties(&mut self) -> Vec<(ReplicaId, ExitStatus)> {
        let mut ended = self.processes.reap();
        if !ended.is_empty() {
            self.publish();
        }
        ended.retain(|&(id, _)| !self.faulty.contains(&id) && !self.hosts[&End::Replica(id)].disk_fails());
        ended
    }

    pub fn honest_members(&self) -> impl Iterator<Item = ReplicaId> {
        self.folder.cluster.members().all().map(|(id, _)| id).filter(|id| !self.faulty.contains(id))
    }

    /// Tells the relay and the monitor what is running.
    pub(super) fn publish(&self) {
        let running = || (0..self.replicas).filter(|&id| self.processes.pid(id).is_some());
        self.relay.routes().running = running().collect();
        let mut processes = BTreeMap::new();
        for id in 0..self.replicas {
            processes.extend(self.processes.pid(id).map(|pid| (Process::Replica(id), pid)));
            processes.extend(self.twins.pid(id).map(|pid| (Process::Twin(id), pid)));
        }
        for (&number, lasting) in &self.lasting {
            if let Lasting::AttackClient(attack_client) = lasting {
                processes.insert(Process::AttackClient(number), attack_client.pid());
            }
        }
        let honest = running().filter(|id| !self.faulty.contains(id)).filter_map(|id| {
            let key = self.folder.cluster.members().charter().key(id)?;
            Some((
                id,
                (Destination { address: self.folder.address(id, REAL + 1), earlier: None, key }, self.folder.data(id)),
            ))
        });
        self.monitor.follow(Subjects { processes, honest: honest.collect() });
    }
}
