//! Virtual time, and the hosts and clients that live in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_app::Applications;
use quorate_replica::{Input, Seat};
use quorate_types::crypto::PublicKey;
use quorate_types::membership::{ClientPolicy, Genesis, Membership};
use quorate_types::message::{Governance, ToClient};
use quorate_types::proof::Lineage;
use quorate_types::testing::{self, key};
use quorate_types::{Duty, Millis, ReplicaId};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::adversary::{Kind, hog};
use crate::check::{Checkers, Violation};
use crate::disk_faults::Copied;
use crate::fault::{Episode, Fault, HostId, Hosts};
use crate::host::Host;
use crate::marks::Marks;
use crate::network::Network;
use crate::operator::Operator;
use crate::plan::{Plan, Role};
use crate::trace::Trace;
use crate::users::User;

pub const TICK: Millis = 100;
/// What every right clock reads when a run starts.
pub const START_TIME: Millis = 1_700_000_000_000;

/// What happens to a host is tagged with its life, so that nothing reaches across a crash.
pub(super) enum Happening {
    Tick { host: HostId, life: u64 },
    Arrival { host: HostId, life: u64, input: Input },
    WriteDone { host: HostId, life: u64 },
    JobDone { host: HostId, life: u64 },
    Answer { user: usize, from: (ReplicaId, PublicKey), message: ToClient },
    UserTick { user: usize },
    Begin(Episode),
    End(usize),
}

pub struct World {
    pub plan: Plan,
    /// These two are as of the latest block that any replica has run.
    pub members: Arc<Membership>,
    pub governance: Governance,
    /// As far as any replica has the steps.
    pub lineage: Lineage,
    pub(super) operator: Operator,
    pub now: Millis,
    pub hosts: Vec<Host>,
    pub users: Vec<User>,
    pub network: Network,
    pub checkers: Checkers,
    pub marks: Marks,
    pub trace: Trace,
    /// The faults in force, by number.
    pub(super) faults: BTreeMap<usize, Fault>,
    /// By the number of the fault that will put each back.
    copies: BTreeMap<usize, Copied>,
    pub(super) rng: ChaCha8Rng,
    agenda: BTreeMap<(Millis, u64), Happening>,
    scheduled: u64,
}

pub fn genesis(plan: &Plan) -> Genesis {
    let keys = |ids: std::ops::Range<usize>| ids.map(|id| (id as ReplicaId, key("replica", id).public())).collect();
    let users = (0..=plan.clients).map(|user| key("client", user));
    let hogs = (0..plan.roles.len()).filter(|&id| plan.roles[id] == Role::Byzantine(Kind::Hog));
    let accomplices = hogs.map(|id| hog::accomplice(&key("replica", id)));
    Genesis {
        nonce: blake3::derive_key("nonce", &plan.seed.to_le_bytes()),
        mode: plan.mode,
        voters: keys(0..plan.voters()),
        learners: keys(plan.voters()..plan.founders()),
        clients: ClientPolicy::Listed(users.chain(accomplices).map(|key| key.public()).collect()),
        versions: plan.applications.versions(),
        rules: plan.rules,
        ..testing::genesis(0)
    }
}

impl World {
    pub fn new(plan: Plan) -> Self {
        let applications = plan.applications.clone();
        Self::running(plan, |_| applications.clone())
    }

    pub fn running(plan: Plan, applications: impl Fn(HostId) -> Applications) -> Self {
        let members = Arc::new(Membership::new(genesis(&plan)).expect("a plan's cluster is sound"));
        let lineage = Lineage::new(members.clone());
        let host = |(host, id): (HostId, usize)| {
            let (lineage, settings) = (lineage.clone(), plan.settings);
            let seat = Seat { lineage, id: id as ReplicaId, key: key("replica", id), settings };
            Host::new(seat, plan.roles[id], applications(host))
        };
        let honest = (0..plan.roles.len()).filter(|&id| plan.roles[id] == Role::Honest).map(|id| id as ReplicaId);
        let mut world = Self {
            now: 0,
            hosts: plan.hosted().into_iter().enumerate().map(host).collect(),
            users: (0..plan.clients + usize::from(plan.faulty_client)).map(|user| User::new(&lineage, user)).collect(),
            network: Network::new(),
            checkers: Checkers::new(members.clone(), honest.collect()),
            marks: Marks::of(plan.mode),
            trace: Trace::default(),
            faults: BTreeMap::new(),
            copies: BTreeMap::new(),
            rng: ChaCha8Rng::seed_from_u64(!plan.seed),
            agenda: BTreeMap::new(),
            scheduled: 0,
            governance: Governance::first(&members),
            operator: Operator::default(),
            lineage,
            members,
            plan,
        };
        let liars = world.plan.roles[..world.plan.voters()].iter().filter(|role| **role != Role::Honest).count();
        world.marks.count_if((world.plan.voters(), liars) == (13, 4), "seed with 13 voters and 4 liars");
        (0..world.hosts.len()).for_each(|host| world.start(host));
        (0..world.users.len()).for_each(|user| world.after(0, Happening::UserTick { user }));
        for episode in world.plan.episodes.clone() {
            world.after(episode.from, Happening::Begin(episode));
            world.after(episode.until, Happening::End(episode.number));
        }
        world
    }

    pub(super) fn after(&mut self, delay: Millis, happening: Happening) {
        self.scheduled += 1;
        self.agenda.insert((self.now + delay, self.scheduled), happening);
    }

    /// Whether the very next thing to happen is another message for this host.
    pub(super) fn arrives_now(&self, to: HostId) -> bool {
        let next = self.agenda.first_key_value().filter(|((at, _), _)| *at == self.now);
        matches!(next, Some((_, &Happening::Arrival { host, life, .. })) if host == to && life == self.hosts[to].life)
    }

    /// Stops at the first violation.
    pub fn run_for(&mut self, duration: Millis) -> Result<(), Violation> {
        let end = self.now + duration;
        while self.checkers.violation.is_none()
            && let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end)
        {
            let ((at, _), happening) = next.remove_entry();
            self.now = at;
            self.happen(happening);
        }
        self.checkers.violation.clone().map_or(Ok(()), Err)?;
        self.now = end;
        Ok(())
    }

    /// False if the limit came first.
    pub fn run_until(&mut self, limit: Millis, mut done: impl FnMut(&Self) -> bool) -> Result<bool, Violation> {
        const STEP: Millis = 10;
        for _ in 0..limit / STEP {
            if done(self) {
                return Ok(true);
            }
            self.run_for(STEP)?;
        }
        Ok(done(self))
    }

    fn happen(&mut self, happening: Happening) {
        if let Happening::Tick { host, life }
        | Happening::Arrival { host, life, .. }
        | Happening::WriteDone { host, life }
        | Happening::JobDone { host, life } = happening
        {
            if life != self.hosts[host].life || self.hosts[host].node().is_none() {
                return;
            }
            let stuck = matches!(happening, Happening::JobDone { .. }) && self.suffers(Fault::StuckWorker { host });
            if stuck || self.suffers(Fault::Pause { host }) {
                return self.after(TICK, happening);
            }
        }
        match happening {
            Happening::Tick { host, life } => {
                self.after(TICK, Happening::Tick { host, life });
                self.turn(host, Input::Tick);
            }
            Happening::Arrival { host, input, .. } => self.turn(host, input),
            Happening::WriteDone { host, .. } => self.finish_write(host),
            Happening::JobDone { host, .. } => self.finish_job(host),
            Happening::Answer { user, from, message } => self.answer_user(user, from, message),
            Happening::UserTick { user } => self.tick_user(user),
            Happening::Begin(episode) => {
                self.trace.fault(self.now, episode.to_string());
                self.begin(episode.number, episode.fault);
            }
            Happening::End(number) => self.end(number),
        }
    }

    pub(super) fn suffers(&self, fault: Fault) -> bool {
        self.faults.values().any(|&active| active == fault)
    }

    pub(super) fn leap(&self) -> i64 {
        self.faults.values().map(|fault| if let Fault::Leap { offset } = fault { *offset } else { 0 }).sum()
    }

    /// The fault lasts until [`Self::end`] is given the same number.
    pub fn begin(&mut self, number: usize, fault: Fault) {
        let voters = self.hosts.iter().filter_map(Host::status).filter(|status| status.duty == Duty::Voter);
        let latest = voters.max_by_key(|status| (status.epoch, status.leadership.view));
        let leader = latest.map_or(0, |status| HostId::from(status.leadership.leader));
        let fault = match fault {
            Fault::CrashLeader => Fault::Crash { hosts: Hosts::of([leader]) },
            Fault::CrashFollowers => {
                Fault::Crash { hosts: Hosts::of((0..self.hosts.len()).filter(|&host| host != leader)) }
            }
            Fault::IsolateLeader { with } => Fault::Partition { side: Hosts(with.0 | 1 << leader) },
            Fault::StopLeader => {
                self.turn(leader, Input::Shutdown);
                Fault::CrashAfterSending { host: leader, traffic: super::Traffic::Heartbeat }
            }
            Fault::HandOver => {
                self.turn(leader, Input::Shutdown);
                fault
            }
            Fault::Reconnect { host } => {
                self.reconnect_users(host);
                fault
            }
            Fault::Wipe { host, restored } if self.wipe_if_borne(host, restored) => {
                Fault::Crash { hosts: Hosts::of([host]) }
            }
            Fault::Rollback { host, copy, running } => {
                let copied = self.copy_disk(host, copy, running);
                self.copies.extend(copied.map(|copied| (number, copied)));
                fault
            }
            Fault::Rot { host, state } => {
                self.rot_if_borne(host, state);
                fault
            }
            Fault::Leap { .. } => {
                self.checkers.leapt();
                fault
            }
            Fault::Change(amendment) => {
                self.operator.wishes.push_back(amendment);
                fault
            }
            other => other,
        };
        self.faults.insert(number, fault);
        if let Fault::Crash { hosts } = fault {
            (0..self.hosts.len()).filter(|&host| hosts.has(host)).for_each(|host| self.crash(host));
        }
    }

    pub fn end(&mut self, number: usize) {
        let Some(fault) = self.faults.remove(&number) else { return };
        self.trace.fault(self.now, format!("fault {number} ends"));
        if let (Fault::Rollback { host, copy, .. }, Some(copied)) = (fault, self.copies.remove(&number)) {
            self.roll_back_if_borne(host, copy, copied);
        }
        for host in 0..self.hosts.len() {
            let stopped = match fault {
                Fault::Crash { hosts } => hosts.has(host),
                Fault::CrashAfterSending { host: victim, .. } | Fault::FailedSync { host: victim, .. } => {
                    victim == host
                }
                _ => false,
            };
            if stopped && !self.faults.values().any(|fault| matches!(fault, Fault::Crash { hosts } if hosts.has(host)))
            {
                self.start(host);
            }
        }
    }

    pub fn honest_hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.role == Role::Honest)
    }
}
