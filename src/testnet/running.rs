//! A running testnet: begins faults, and ends them. No process outlives it.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use quorate_net::Destination;
use quorate_sim::adversary::Kind;
use quorate_sim::check::CastVote;
use quorate_types::message::{Change, ReplicaStatus};
use quorate_types::{ReplicaId, Versions};
use rustix::process::Signal;
use tempfile::TempDir;

use super::attack_client::{Attack, AttackClient};
use super::fault::{Fault, LinkFault, Place, Upgraded, Who};
use super::folder::TestnetFolder;
use super::host::{Host, Preload};
use super::links::{Condition, End, Impairment, seconds_per_byte};
use super::monitor::{Monitor, Process, Seen, Subjects};
use super::ports::REAL;
use super::relay::Relay;
use super::vote_printer::PRINT_VOTES;
use super::votes::Votes;
use super::{LocalCluster, Programs, TestnetError, name_of};

/// What is going on because of a fault.
pub(super) enum Lasting {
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
    pub(super) lasting: BTreeMap<usize, Lasting>,
    pub relay: Relay,
    pub monitor: Monitor,
    pub folder: TestnetFolder,
    programs: Programs,
    upgraded: BTreeSet<ReplicaId>,
    library: Preload,
    pub(super) hosts: BTreeMap<End, Host>,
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

pub(super) fn listed(ends: &BTreeSet<End>) -> String {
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
            library: Preload::new()?,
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

    pub(super) fn host(&mut self, end: End) -> &mut Host {
        self.hosts.get_mut(&end).expect("there is one for every replica that may be added")
    }

    /// What gives a process the clients' clock.
    pub fn client_environment(&self) -> [(&'static str, std::ffi::OsString); 2] {
        self.hosts[&End::Clients].environment(&self.library)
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
            command.envs(self.hosts[&End::Replica(id)].environment(&self.library));
            let arguments = Vec::from_iter(kind.iter().flat_map(|kind| ["--byzantine", kind]));
            let output = self.processes.start_as(id, &mut command, &arguments)?.stdout.take();
            self.votes.read_to_the_end(id);
            self.votes.follow(id, kind.is_none(), output.expect("it is piped"));
        }
        self.publish();
        Ok(())
    }

    pub(super) fn stop(&mut self, id: ReplicaId, signal: Signal) -> Result<(), TestnetError> {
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

    pub(super) fn find(&self, who: Who) -> ReplicaId {
        let (members, leader) = (self.folder.cluster.members(), self.monitor.seen().leader());
        match who {
            Who::Id(id) => id,
            Who::Leader(after) => {
                let place = members.voters().position(|voter| Some(voter) == leader).unwrap_or(0) + usize::from(after);
                members.voters().nth(place % members.faults().voters()).expect("it is within their number")
            }
        }
    }

    pub(super) fn ends(&self, places: Option<&[Place]>) -> BTreeSet<End> {
        let end =
            |place: &Place| if let Place::Replica(who) = place { End::Replica(self.find(*who)) } else { End::Clients };
        let all = || (0..self.folder.shape.room).map(End::Replica).chain([End::Clients]).collect();
        places.map_or_else(all, |places| places.iter().map(end).collect())
    }

    fn impair(&mut self, number: usize, impairments: Vec<Impairment>) {
        self.relay.routes().links.impair(number, impairments);
        self.lasting.insert(number, Lasting::Links);
    }

    /// Returns which links they are, in words.
    fn spoil(&mut self, number: usize, sides: [&Option<Vec<Place>>; 2], condition: Condition) -> String {
        let [from, to] = sides.map(|side| self.ends(side.as_deref()));
        let name = |side: usize, ends| if sides[side].is_some() { listed(ends) } else { "all".into() };
        let words = format!("from {} to {}", name(0, &from), name(1, &to));
        self.impair(number, vec![Impairment { from, to, condition }]);
        words
    }

    /// Returns what was done, in words. `number` is the fault's own.
    pub async fn begin(&mut self, number: usize, fault: &Fault) -> Result<String, TestnetError> {
        Ok(match fault {
            Fault::Attack { replica, kind } => {
                let id = self.find(*replica);
                self.faulty.insert(id);
                self.lasting.insert(number, Lasting::Attack(id, *kind));
                self.stop(id, Signal::KILL).and_then(|()| self.start(id))?;
                format!("replica {id} attacks: {}", name_of(*kind))
            }
            Fault::ClientAttack(attack) => {
                if *attack == Attack::Hoard {
                    self.limit_attack_client().await?;
                }
                let attack_client = AttackClient::start(&self.programs.own, *attack, &self.folder)?;
                self.lasting.insert(number, Lasting::AttackClient(attack_client));
                self.publish();
                format!("a client attacks: {}", name_of(*attack))
            }
            Fault::Twin { replica, with } => self.begin_twin(number, self.find(*replica), with)?,
            Fault::Kill(who) => {
                let id = self.find(*who);
                self.lasting.insert(number, Lasting::Down([id].into()));
                self.stop(id, Signal::KILL).map(|()| format!("replica {id} is killed"))?
            }
            Fault::Pause(who) => {
                let id = self.find(*who);
                self.lasting.insert(number, Lasting::Paused(id));
                let _ = self.processes.signal(id, Signal::STOP);
                format!("replica {id} is frozen")
            }
            Fault::Restart(who) => {
                let id = self.find(*who);
                self.restart(id).map(|()| format!("replica {id} restarts"))?
            }
            Fault::Wipe(who) => {
                let id = self.find(*who);
                self.stop(id, Signal::KILL).and_then(|()| self.folder.wipe(id))?;
                self.disk_replaced(id).and_then(|()| self.start(id))?;
                format!("replica {id} loses its disk, and rejoins")
            }
            Fault::Rollback(who) => self.begin_rollback(number, self.find(*who))?,
            Fault::PowerCut { hosts } => self.begin_power_cut(number, hosts)?,
            Fault::Disk(disk) => self.begin_disk(number, disk)?,
            Fault::Rot { replica, store, bits } => self.rot(self.find(*replica), *store, *bits)?,
            Fault::Clock(clock) => self.begin_clock(number, clock)?,
            Fault::Upgrade(Upgraded::Replica(who)) => {
                let id = self.find(*who);
                self.upgraded.insert(id);
                self.restart(id).map(|()| format!("replica {id} restarts with the runner's program"))?
            }
            Fault::Downgrade(who) => {
                let id = self.find(*who);
                self.upgraded.remove(&id);
                self.restart(id).map(|()| format!("replica {id} restarts with its first program"))?
            }
            Fault::Upgrade(Upgraded::Rules) => {
                let newest = Versions::built_in();
                self.enact(Change::Upgrade(newest.clone())).await.map(|()| format!("the cluster runs {newest}"))?
            }
            Fault::Uplink { hosts, megabits } => {
                let ends = self.ends(hosts.as_deref());
                let whose = if hosts.is_some() { listed(&ends) } else { "all".into() };
                self.relay.routes().uplinks.cap(number, ends, *megabits);
                self.lasting.insert(number, Lasting::Uplinks);
                format!("uplinks of {whose}: {megabits} Mbit/s each")
            }
            Fault::Partition(side) => {
                let side = self.ends(Some(side));
                let (rest, words) = (&self.ends(None) - &side, format!("{} partitioned from the rest", listed(&side)));
                let ways = [(side.clone(), rest.clone()), (rest, side)];
                self.impair(number, ways.map(|(from, to)| Impairment { from, to, condition: Condition::CUT }).into());
                words
            }
            Fault::Cut { from, to } => format!("nothing passes {}", self.spoil(number, [from, to], Condition::CUT)),
            Fault::Link(link) => self.begin_link(number, link),
            Fault::Add(seat) => self.add(*seat).await.map(|id| format!("replica {id} is added"))?,
            Fault::Remove(who) => {
                let id = self.find(*who);
                self.enact(Change::Remove(id)).await.map(|()| format!("replica {id} is removed"))?
            }
            Fault::SetMode(mode) => self.enact(Change::SetMode(*mode)).await.map(|()| format!("switch to {mode}"))?,
        })
    }

    fn begin_link(&mut self, number: usize, link: &LinkFault) -> String {
        let &LinkFault { ref from, ref to, loss_percent, delay, jitter, megabits } = link;
        let seconds_per_byte = megabits.map_or(0.0, seconds_per_byte);
        let links =
            self.spoil(number, [from, to], Condition { loss: loss_percent / 100.0, delay, jitter, seconds_per_byte });
        let effects = [
            (loss_percent > 0.0).then(|| format!("{loss_percent}% loss")),
            (!delay.is_zero()).then(|| format!("{delay:?} delay")),
            (!jitter.is_zero()).then(|| format!("{jitter:?} jitter")),
            megabits.map(|rate| format!("{rate} Mbit/s")),
        ];
        format!("links {links}: {}", Vec::from_iter(effects.into_iter().flatten()).join(", "))
    }

    fn begin_rollback(&mut self, number: usize, id: ReplicaId) -> Result<String, TestnetError> {
        let copy = self.processes.while_frozen(id, || self.folder.copy_data(id))??;
        self.lasting.insert(number, Lasting::Rollback(id, copy));
        Ok(format!("replica {id}'s disk is copied, and rolled back to that copy at the end"))
    }

    fn begin_twin(&mut self, number: usize, id: ReplicaId, with: &[Who]) -> Result<String, TestnetError> {
        if self.twins.pid(id).is_some() {
            return Err(TestnetError::Other(format!("replica {id} has a twin already")));
        }
        let peers = BTreeSet::from_iter(with.iter().map(|&who| self.find(who)));
        let words = format!("replica {id} has a twin, which talks to {peers:?}");
        self.faulty.insert(id);
        self.folder.prepare_twin(id)?;
        let output = self.twins.start_as(id, &mut printing_votes(&self.programs.own), &["--twin"])?.stdout.take();
        self.votes.follow(id, false, output.expect("it is piped"));
        self.relay.routes().twins.insert(id, peers);
        self.lasting.insert(number, Lasting::Twin(id));
        self.publish();
        Ok(words)
    }

    pub fn end(&mut self, number: usize) -> Result<(), TestnetError> {
        self.monitor.sample();
        match self.lasting.remove(&number) {
            Some(Lasting::Links) => self.relay.routes().links.impair(number, Vec::new()),
            Some(Lasting::Uplinks) => self.relay.routes().uplinks.lift(number),
            Some(Lasting::Rollback(id, copy)) => {
                self.stop(id, Signal::KILL)?;
                self.folder.roll_back(id, copy.path())?;
                self.disk_replaced(id).and_then(|()| self.start(id))?;
            }
            Some(Lasting::Attack(id, _)) => self.stop(id, Signal::KILL).and_then(|()| self.start(id))?,
            Some(Lasting::Twin(id)) => {
                self.relay.routes().twins.remove(&id);
                self.twins.stop(id, Signal::KILL)?;
            }
            Some(Lasting::Down(ids)) => ids.into_iter().try_for_each(|id| self.start(id))?,
            Some(Lasting::Hosts { stopped }) => self.end_host_fault(number, &stopped)?,
            Some(Lasting::Paused(id)) => drop(self.processes.signal(id, Signal::CONT)),
            Some(Lasting::AttackClient(_)) | None => {}
        }
        self.publish();
        Ok(())
    }

    /// Ends every fault. Liars and twins may carry on.
    pub fn heal(&mut self, liars_too: bool) -> Result<(), TestnetError> {
        let ends = |lasting: &Lasting| liars_too || !matches!(lasting, Lasting::Attack(..) | Lasting::Twin(_));
        let numbers = Vec::from_iter(self.lasting.iter().filter(|(_, it)| ends(it)).map(|(&number, _)| number));
        numbers.into_iter().try_for_each(|number| self.end(number))
    }

    /// The disks stay.
    pub fn halt(&mut self) -> Result<(), TestnetError> {
        self.launched = false;
        (0..self.replicas).try_for_each(|id| self.stop(id, Signal::KILL))?;
        self.heal(true)
    }
}
