//! One simulated machine. It does for a [`Node`] what the daemon's threads do.

use std::collections::VecDeque;

use quorate_app::Applications;
use quorate_consensus::Record;
use quorate_replica::execution::{Roster, StoreError};
use quorate_replica::{Action, Disk, Divergence, Done, Input, Job, Node, Outlook, Replica, Seat, Settings, Worker};
use quorate_types::message::{Header, ReplicaReport, ReplicaStatus, Request};
use quorate_types::{Duty, Event, Millis, Now, ReplicaId};
use rand::Rng;

use crate::adversary::{Byzantine, GENTLE};
use crate::disk::MemoryDisk;
use crate::fault::{Fault, HostId, Traffic};
use crate::plan::Role;
use crate::world::{Happening, START_TIME, TICK, World};

pub struct Host {
    pub seat: Seat,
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
    pub(super) fn new(seat: Seat, role: Role, applications: Applications) -> Self {
        Self {
            installed: seat.lineage.first().charter().key(seat.id).is_some(),
            rejoining: false,
            rolled_back: false,
            rotted: false,
            seat,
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

    pub fn id(&self) -> ReplicaId {
        self.seat.id
    }

    pub(super) fn node(&self) -> Option<&dyn Node> {
        self.process.as_ref().map(|process| process.node.as_ref())
    }

    pub fn outlook(&self) -> Option<&Outlook> {
        Some(self.node()?.replica().outlook())
    }

    /// Whether its side would let a connection with that one stand. A script may speak for one that is down.
    pub(super) fn accepts(&self, other: &Self) -> bool {
        self.outlook().is_none_or(|outlook| outlook.peers.get(&other.id()) == Some(&other.seat.key.public()))
    }

    pub fn report(&self) -> Option<ReplicaReport> {
        Some(self.node()?.replica().report())
    }

    /// `None` while it is down.
    pub fn status(&self) -> Option<ReplicaStatus> {
        Some(self.node()?.replica().status())
    }
}

impl World {
    /// Does nothing to a host that is up.
    pub fn start(&mut self, host: HostId) {
        let machine = &mut self.hosts[host];
        if machine.process.is_some() || !machine.installed {
            return;
        }
        let (seat, disk) = (machine.seat.clone(), machine.disk.clone());
        let worker = Worker::new(&seat, machine.applications.clone(), disk.clone());
        let worker = worker.expect("a disk rots only where it can be repaired");
        let stored = worker.stored(disk.records(), self.rng.random());
        let (head, roster) = (stored.head, stored.roster.clone());
        let node: Box<dyn Node> = match machine.role {
            Role::Byzantine(kind) => Box::new(Byzantine::new(kind, seat, stored, self.rng.random(), GENTLE)),
            Role::Twins => Box::new(Replica::new(
                Seat { settings: Settings { ignores_echoes: true, ..seat.settings }, ..seat },
                stored,
            )),
            Role::Honest => Box::new(Replica::new(seat, stored)),
        };
        machine.process = Some(Process { node, worker, booted: self.now, jobs: VecDeque::new(), write: None });
        (machine.life, machine.halted) = (machine.life + 1, None);
        let life = machine.life;
        self.checkers.restarted();
        if life > 1 {
            self.observe_recovered(host, &head, &roster);
            self.trace.note(self.now, host, "starts".into());
            let changing =
                self.hosts[host].status().is_some_and(|its| its.duty == Duty::Voter && !its.leadership.active);
            self.marks.count_if(changing, "restart in mid view change");
        }
        let phase = self.rng.random_range(0..TICK);
        self.after(phase, Happening::Tick { host, life });
        self.connect_users(host);
    }

    /// A block whose sync failed was never reported, and may have reached the disk all the same.
    fn observe_recovered(&mut self, host: HostId, head: &Header, roster: &Roster) {
        let disk = &self.hosts[host].disk;
        if let (Ok(Some(block)), Ok(Some(outcomes))) = (disk.block(head.height), disk.outcomes(head.height)) {
            let outcomes = Vec::from_iter(block.batch.requests().iter().map(Request::id).zip(outcomes));
            self.follow_governance(roster);
            self.checkers.executed(self.hosts[host].id(), &block.batch, head, &outcomes);
        }
    }

    /// A power cut. A write that was under way may have reached the disk, or not.
    pub fn crash(&mut self, host: HostId) {
        let Some(process) = self.hosts[host].process.take() else { return };
        self.trace.note(self.now, host, "loses power".into());
        if let Some(records) = process.write {
            let lands: bool = self.rng.random();
            self.marks.count_if(!lands, "crash lost unsynced votes");
            if lands {
                self.store_votes(host, records);
            }
        }
        let disk = &self.hosts[host].disk;
        let surviving = self.rng.random_range(0..=disk.unsynced_writes());
        self.marks.count_if(surviving < disk.unsynced_writes(), "crash lost unsynced state");
        disk.lose_power(surviving);
        self.disconnect_users(host);
    }

    pub(super) fn turn(&mut self, host: HostId, input: Input) {
        let skew = self.faults.values().find_map(|fault| match *fault {
            Fault::Clock { host: victim, offset } if victim == host => Some(offset),
            _ => None,
        });
        let wall = (START_TIME + self.now).saturating_add_signed(skew.unwrap_or(0) + self.leap());
        let shares_turn = matches!(input, Input::Peer(..) | Input::Client(..)) && self.arrives_now(host);
        let disk_is_low =
            self.faults.values().any(|fault| matches!(fault, Fault::LowDisk { hosts } if hosts.has(host)));
        let machine = &mut self.hosts[host];
        let Some(process) = &mut machine.process else { return };
        let speed = 1000u64.saturating_add_signed(self.plan.drift.get(host).copied().unwrap_or(0));
        let clock = Now { wall, steady: (self.now - process.booted) * speed / 1000 };
        let ticked = matches!(input, Input::Tick);
        if ticked {
            process.node.handle(Input::DiskLow(disk_is_low), clock);
        }
        process.node.handle(input, clock);
        if shares_turn {
            return;
        }
        let actions = process.node.finish_turn(clock);
        if ticked && machine.role == Role::Honest {
            self.checkers.measured(&machine.seat, process.node.replica().footprint());
        }
        for action in actions {
            if self.hosts[host].process.is_some() {
                self.carry_out(host, action);
            }
        }
    }

    fn carry_out(&mut self, host: HostId, action: Action) {
        let machine = &mut self.hosts[host];
        let (id, life) = (machine.id(), machine.life);
        let process = machine.process.as_mut().expect("the caller checked");
        match action {
            Action::Send(to, message) => {
                let traffic = Traffic::of(&message);
                self.send(host, &to, &message);
                self.crash_if_due(host, traffic);
            }
            Action::Reply(connection, message) => {
                self.reply(host, connection, message);
                self.crash_if_due(host, Traffic::Reply);
            }
            Action::Persist(records) => {
                assert!(process.write.replace(records).is_none(), "replica {id} began two writes at once");
                let delay = self.disk_delay(host);
                self.after(delay, Happening::WriteDone { host, life });
            }
            Action::Run(job) => {
                process.jobs.push_back(job);
                if process.jobs.len() == 1 {
                    self.schedule_job(host);
                }
            }
            Action::Note(event) => {
                machine.events.push(event);
                if machine.role == Role::Honest {
                    self.marks.count_event(event);
                }
                match event {
                    Event::EpochEntered { duty, .. } => self.entered(host, duty),
                    Event::StoreConfirmed => machine.rolled_back = false,
                    Event::EpochLearnt { .. } => {
                        let _ = self.lineage.extend(process.node.replica().outlook().lineage.steps());
                    }
                    _ => {}
                }
                self.checkers.noted(id, event);
                self.trace.event(self.now, host, event);
            }
            Action::Wasted(..) => {}
            Action::Halt(why) => {
                machine.halted = Some(why);
                self.checkers.halted(id, why);
                self.crash(host);
            }
        }
    }

    fn crash_if_due(&mut self, host: HostId, traffic: Traffic) {
        if self.suffers(Fault::CrashAfterSending { host, traffic }) {
            self.crash(host);
        }
    }

    fn disk_delay(&mut self, host: HostId) -> Millis {
        let slow = self.faults.values().find_map(|fault| match *fault {
            Fault::SlowDisk { host: victim, up_to } if victim == host => Some(up_to),
            _ => None,
        });
        self.rng.random_range(1..=slow.unwrap_or(self.plan.disk_latency))
    }

    fn schedule_job(&mut self, host: HostId) {
        let (delay, life) = (self.disk_delay(host), self.hosts[host].life);
        self.after(delay, Happening::JobDone { host, life });
    }

    fn store_votes(&mut self, host: HostId, records: Vec<Record>) {
        self.checkers.stored(self.hosts[host].id(), &records);
        self.hosts[host].disk.store_votes(records);
    }

    fn stop_on_failed_sync(&mut self, host: HostId) {
        self.marks.count("stopped on a failed sync");
        self.crash(host);
    }

    pub(super) fn finish_write(&mut self, host: HostId) {
        if self.suffers(Fault::FailedSync { host, votes: true }) {
            return self.stop_on_failed_sync(host);
        }
        let write = self.hosts[host].process.as_mut().and_then(|process| process.write.take());
        self.store_votes(host, write.expect("a write is under way"));
        self.turn(host, Input::Synced);
    }

    /// Whichever replica runs a block first shows what the cluster has become.
    fn follow_governance(&mut self, roster: &Roster) {
        let (governance, members) = (roster.governance(), roster.members());
        if (governance.epoch, governance.serial) > (self.governance.epoch, self.governance.serial) {
            self.marks.count_change(self.members.charter(), members.charter());
            self.marks.count_if(
                self.checkers.decided_beyond(self.members.epoch(), members.start())
                    && members.epoch() > self.members.epoch(),
                "slot decided beyond an epoch's end",
            );
            (self.governance, self.members) = (governance.clone(), members.clone());
            self.checkers.began(members.clone());
        }
    }

    pub(super) fn finish_job(&mut self, host: HostId) {
        let id = self.hosts[host].id();
        self.hosts[host].disk.fail_state_syncs(self.suffers(Fault::FailedSync { host, votes: false }));
        let process = self.hosts[host].process.as_mut().expect("it is up");
        let job = process.jobs.pop_front().expect("a job is under way");
        let batch = if let Job::Execute(decided) = &job { Some(decided.batch.clone()) } else { None };
        let inputs = match process.worker.run(job) {
            Ok(inputs) => inputs,
            Err(StoreError::Failed(_)) => return self.stop_on_failed_sync(host),
            // As the daemon does.
            Err(StoreError::Damaged(_)) => {
                self.crash(host);
                return self.start(host);
            }
        };
        if !process.jobs.is_empty() {
            self.schedule_job(host);
        }
        for input in inputs {
            if let (Input::Done(Done::Executed(block, roster)), Some(batch)) = (&input, &batch) {
                self.follow_governance(roster);
                self.marks.count_block(block);
                self.marks.count_if(!self.members.is_voter(id), "block run by a learner");
                self.checkers.timed(id, batch, START_TIME + self.now);
                self.checkers.executed(id, batch, &block.header.body, &block.outcomes);
            }
            if let Input::Done(Done::Checkpointed(_)) = input {
                self.checkers.checkpointed(id, &self.hosts[host].disk);
            }
            self.turn(host, input);
        }
    }
}
