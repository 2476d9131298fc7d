//! Does for each host what the daemon's threads do: gives its replica inputs, and carries out its actions.

use quorate_consensus::Record;
use quorate_replica::execution::{AccessControl, StoreError};
use quorate_replica::{Action, Disk, Done, Input, Job, ReadJob};
use quorate_types::message::{Header, Request};
use quorate_types::{Duty, Event, Millis, Now};
use rand::Rng;

use super::World;
use super::{START_TIME, TICK};
use crate::fault::{Fault, HostId, Traffic};
use crate::plan::Role;
use crate::timeline::SimEvent;

impl World {
    /// Does nothing to a host that is up.
    pub fn start(&mut self, host: HostId) {
        let machine = &mut self.hosts[host];
        if machine.node().is_some() || !machine.installed {
            return;
        }
        let (head, access) = machine.boot(self.now, &mut self.rng);
        let life = machine.life;
        self.checkers.restarted();
        if life > 1 {
            self.observe_recovered(host, &head, &access);
            self.trace.note(self.now, host, "starts".into());
            let changing =
                self.hosts[host].status().is_some_and(|its| its.duty == Duty::Voter && !its.leadership.active);
            self.marks.count_if(changing, "restart in mid view change");
        }
        let phase = self.rng.random_range(0..TICK);
        self.after(phase, SimEvent::Tick { host, life });
        self.connect_users(host);
    }

    /// A block whose sync failed was never reported, and may have reached the disk all the same.
    fn observe_recovered(&mut self, host: HostId, head: &Header, access: &AccessControl) {
        let disk = &self.hosts[host].disk;
        if let (Ok(Some(block)), Ok(Some(outcomes))) = (disk.block(head.height), disk.outcomes(head.height)) {
            let outcomes = Vec::from_iter(block.batch.requests().iter().map(Request::id).zip(outcomes));
            self.follow_governance(access);
            self.checkers.ran_slot(self.hosts[host].id(), head);
            self.checkers.executed(self.hosts[host].id(), &block.batch, head, &outcomes);
        }
    }

    /// A power cut. A write that was under way may have reached the disk, or not.
    pub fn crash(&mut self, host: HostId) {
        let Some(unsynced) = self.hosts[host].power_off() else { return };
        self.trace.note(self.now, host, "loses power".into());
        if let Some(records) = unsynced {
            let lands: bool = self.rng.random();
            self.marks.count_if(!lands, "crash lost unsynced votes");
            if lands {
                self.store_votes(host, records);
            }
        }
        self.checkers.crashed(self.hosts[host].id());
        let disk = &self.hosts[host].disk;
        let surviving = self.rng.random_range(0..=disk.unsynced_writes());
        self.marks.count_if(surviving < disk.unsynced_writes(), "crash lost unsynced state");
        disk.lose_power(surviving);
        self.disconnect_users(host);
    }

    pub(super) fn turn(&mut self, host: HostId, input: Input) {
        let wall = (START_TIME + self.now).saturating_add_signed(self.faults.clock_error(host));
        let shares_turn = matches!(input, Input::Peer(..) | Input::Client(..)) && self.arrives_now(host);
        let machine = &mut self.hosts[host];
        let Some((node, booted)) = machine.node_mut() else { return };
        let clock = Now { wall, steady: self.plan.as_timed_by(host, self.now - booted) };
        let ticked = matches!(input, Input::Tick);
        if ticked {
            node.handle(Input::DiskLow(self.faults.disk_is_low(host)), clock);
        }
        node.handle(input, clock);
        if shares_turn {
            return;
        }
        let actions = node.finish_turn(clock);
        let footprint = ticked.then(|| (node.replica().footprint(), node.replica().peer_set().members.window()));
        if let Some(footprint) = footprint.filter(|_| machine.role == Role::Honest) {
            self.checkers.measured(&machine.config, footprint);
        }
        for action in actions {
            if self.hosts[host].node().is_some() {
                self.carry_out(host, action);
            }
        }
    }

    fn carry_out(&mut self, host: HostId, action: Action) {
        let machine = &mut self.hosts[host];
        let (id, life) = (machine.id(), machine.life);
        match action {
            Action::Send(to, message) => {
                let traffic = Traffic::of(&message);
                self.send(host, &to, &message);
                self.crash_if_due(host, traffic);
            }
            Action::Join(primary, shards) => self.join(host, primary, shards),
            Action::Reply(connection, message) => {
                self.reply(host, connection, message);
                self.crash_if_due(host, Traffic::Reply);
            }
            Action::Persist(records) => {
                machine.begin_write(records);
                self.checkers.write_began(id);
                let delay = self.disk_delay(host);
                self.after(delay, SimEvent::WriteDone { host, life });
            }
            Action::Run(job) => {
                machine.jobs().push_back(job);
                if machine.jobs().len() == 1 {
                    self.schedule_job(host);
                }
            }
            Action::Read(job) => {
                self.marks.count_if(job.needs < job.index, "read answered ahead of blocks");
                let delay = self.disk_delay(host);
                self.after(delay, SimEvent::ReadDone { host, life, job });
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
                        let _ =
                            self.epoch_chain.extend(machine.peer_set().expect("it is up").epoch_chain.epoch_changes());
                    }
                    _ => {}
                }
                self.checkers.noted(id, event);
                self.trace.event(self.now, host, event);
            }
            Action::Step(epoch, step) => self.checkers.stepped(id, epoch, *step, self.plan.as_timed_by(host, self.now)),
            Action::Wasted(..) => {}
            Action::Halt(why) => {
                machine.halted = Some(why);
                self.checkers.halted(id, why);
                self.crash(host);
            }
        }
    }

    fn crash_if_due(&mut self, host: HostId, traffic: Traffic) {
        if self.faults.has(Fault::CrashAfterSending { host, traffic }) {
            self.crash(host);
        }
    }

    fn disk_delay(&mut self, host: HostId) -> Millis {
        let slow = self.faults.slow_disk(host);
        self.rng.random_range(1..=slow.unwrap_or(self.plan.disk_latency))
    }

    fn schedule_job(&mut self, host: HostId) {
        let (delay, life) = (self.disk_delay(host), self.hosts[host].life);
        self.after(delay, SimEvent::JobDone { host, life });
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
        if self.faults.has(Fault::FailedSync { host, votes: true }) {
            return self.stop_on_failed_sync(host);
        }
        let write = self.hosts[host].end_write();
        self.store_votes(host, write);
        self.turn(host, Input::Synced);
    }

    /// Whichever replica runs a block first shows what the cluster has become.
    fn follow_governance(&mut self, access: &AccessControl) {
        let (governance, members) = (access.governance(), access.members());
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

    pub(super) fn finish_read(&mut self, host: HostId, job: ReadJob) {
        let done = self.hosts[host].read(job).expect("a simulated read fails only for damage");
        self.turn(host, Input::Done(done));
    }

    pub(super) fn finish_job(&mut self, host: HostId) {
        let id = self.hosts[host].id();
        self.hosts[host].disk.fail_state_syncs(self.faults.has(Fault::FailedSync { host, votes: false }));
        let job = self.hosts[host].jobs().pop_front().expect("a job is under way");
        let decided = if let Job::Execute(decided) = &job { Some(decided.clone()) } else { None };
        decided.iter().for_each(|decided| self.checkers.delivered(id, decided));
        if self.checkers.violation.is_some() {
            return;
        }
        let inputs = match self.hosts[host].run(job) {
            Ok(inputs) => inputs,
            Err(StoreError::Failed(_)) => return self.stop_on_failed_sync(host),
            // As the daemon does.
            Err(StoreError::Damaged(_)) => {
                self.crash(host);
                return self.start(host);
            }
        };
        if !self.hosts[host].jobs().is_empty() {
            self.schedule_job(host);
        }
        for input in inputs {
            if let (Input::Done(Done::Executed(block, access)), Some(decided)) = (&input, &decided) {
                let batch = &decided.batch;
                self.follow_governance(access);
                self.marks.count_block(block);
                self.marks.count_requests(batch, block);
                self.marks.count_if(!self.members.is_voter(id), "block run by a learner");
                self.checkers.ran_slot(id, &block.header.body);
                self.checkers.timed(id, batch, START_TIME + self.now);
                self.checkers.executed(id, batch, &block.header.body, &block.outcomes);
            }
            if let Input::Checkpointed(_) = input {
                self.checkers.checkpointed(id, &self.hosts[host].disk);
            }
            self.turn(host, input);
        }
    }
}
