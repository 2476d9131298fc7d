//! The simulator's event loop. It joins parts that know nothing of it or of each other: the timeline, the faults in
//! force, the network, the hosts and the users.

mod clients;
mod disk_faults;
mod etcd_workload;
mod faults;
mod faulty_client;
mod hosts;
mod ledger_workload;
mod messages;
mod module_workload;
mod operator;

pub use module_workload::SimulatedModule;
use module_workload::{ACCEPTED, DEPLOYED, REFUSED};
use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_app::Applications;
use quorate_replica::{Input, ReplicaConfig};
use quorate_types::membership::{ClientPolicy, Genesis, Membership};
use quorate_types::message::Governance;
use quorate_types::proof::EpochChain;
use quorate_types::testing::{self, key};
use quorate_types::{Millis, ReplicaId, Timestamp};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::active_faults::ActiveFaults;
use crate::adversary::{Kind, hog};
use crate::check::{Checkers, Violation};
use crate::fault::{Fault, HostId};
use crate::host::Host;
use crate::marks::Marks;
use crate::network::Network;
use crate::plan::{Plan, Role};
use crate::timeline::{SimEvent, Timeline};
use crate::trace::Trace;
use crate::users::User;
use disk_faults::Copied;
use operator::Operator;

pub const TICK: Millis = 100;
/// What every right clock reads when a run starts.
pub const START_TIME: Timestamp = Timestamp(1_700_000_000_000);

pub struct World {
    pub plan: Plan,
    /// These two are as of the latest block that any replica has run.
    pub members: Arc<Membership>,
    pub governance: Governance,
    /// As far as any replica has the epoch change proofs.
    pub epoch_chain: EpochChain,
    pub(super) operator: Operator,
    pub(super) sent_transfers: Vec<ledger_workload::SentTransfer>,
    pub now: Millis,
    pub hosts: Vec<Host>,
    pub users: Vec<User>,
    pub network: Network,
    pub checkers: Checkers,
    pub marks: Marks,
    pub trace: Trace,
    module_workload: module_workload::ModuleWorkload,
    etcd_workload: etcd_workload::EtcdWorkload,
    faults: ActiveFaults,
    /// By the number of the fault that will put each back.
    copies: BTreeMap<usize, Copied>,
    rng: ChaCha8Rng,
    timeline: Timeline,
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
        let epoch_chain = EpochChain::new(members.clone());
        let host = |(host, id): (HostId, usize)| {
            let (epoch_chain, settings) = (epoch_chain.clone(), plan.settings);
            let config = ReplicaConfig { epoch_chain, id: id as ReplicaId, key: key("replica", id), settings };
            Host::new(config, plan.roles[id], applications(host))
        };
        let honest = (0..plan.roles.len()).filter(|&id| plan.roles[id] == Role::Honest).map(|id| id as ReplicaId);
        let network = Network::new(plan.seed);
        let mut world = Self {
            now: 0,
            hosts: plan.hosted().into_iter().enumerate().map(host).collect(),
            sent_transfers: Vec::new(),
            users: (0..plan.clients + usize::from(plan.faulty_client))
                .map(|user| User::new(&epoch_chain, user, network.signatures.verifier()))
                .collect(),
            network,
            checkers: Checkers::new(members.clone(), honest.collect()),
            marks: Marks::of(plan.mode),
            trace: Trace::default(),
            faults: ActiveFaults::default(),
            copies: BTreeMap::new(),
            rng: ChaCha8Rng::seed_from_u64(!plan.seed),
            timeline: Timeline::default(),
            governance: Governance::first(&members),
            operator: Operator::default(),
            module_workload: Default::default(),
            etcd_workload: Default::default(),
            epoch_chain,
            members,
            plan,
        };
        if world.plan.etcd {
            world.marks.0.extend(etcd_workload::ETCD_MARKS.map(|mark| (mark, 0)));
        }
        if world.plan.module.is_some() {
            world.marks.0.extend([DEPLOYED, ACCEPTED, REFUSED].map(|mark| (mark, 0)));
        }
        let liars = world.plan.roles[..world.plan.voters()].iter().filter(|role| **role != Role::Honest).count();
        world.marks.count_if((world.plan.voters(), liars) == (13, 4), "seed with 13 voters and 4 liars");
        (0..world.hosts.len()).for_each(|host| world.start(host));
        (0..world.users.len()).for_each(|user| world.after(0, SimEvent::UserTick { user }));
        for episode in world.plan.episodes.clone() {
            world.after(episode.from, SimEvent::Begin(episode));
            world.after(episode.until, SimEvent::End(episode.number));
        }
        world
    }

    fn after(&mut self, delay: Millis, event: SimEvent) {
        self.timeline.schedule(self.now + delay, event);
    }

    /// Whether the very next thing to happen is another message for this host.
    fn arrives_now(&self, to: HostId) -> bool {
        matches!(self.timeline.peek(self.now), Some(&SimEvent::Arrival { host, life, .. }) if host == to && life == self.hosts[to].life)
    }

    /// Stops at the first violation.
    pub fn run_for(&mut self, duration: Millis) -> Result<(), Violation> {
        let end = self.now + duration;
        while self.checkers.violation.is_none()
            && let Some((at, event)) = self.timeline.pop(end)
        {
            self.now = at;
            self.happen(event);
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

    fn happen(&mut self, event: SimEvent) {
        if let SimEvent::Tick { host, life }
        | SimEvent::Arrival { host, life, .. }
        | SimEvent::WriteDone { host, life }
        | SimEvent::ReadDone { host, life, .. }
        | SimEvent::JobDone { host, life } = event
        {
            if life != self.hosts[host].life || self.hosts[host].node().is_none() {
                return;
            }
            let stuck = matches!(event, SimEvent::JobDone { .. }) && self.faults.has(Fault::StuckWorker { host });
            if stuck || self.faults.has(Fault::Pause { host }) {
                return self.after(TICK, event);
            }
        }
        match event {
            SimEvent::Tick { host, life } => {
                self.after(TICK, SimEvent::Tick { host, life });
                self.turn(host, Input::Tick);
            }
            SimEvent::Arrival { host, input, .. } => self.turn(host, input),
            SimEvent::WriteDone { host, .. } => self.finish_write(host),
            SimEvent::JobDone { host, .. } => self.finish_job(host),
            SimEvent::ReadDone { host, job, .. } => self.finish_read(host, job),
            SimEvent::Answer { user, from, message } => self.answer_user(user, from, message),
            SimEvent::UserTick { user } => self.tick_user(user),
            SimEvent::Begin(episode) => {
                self.trace.fault(self.now, episode.to_string());
                self.begin(episode.number, episode.fault);
            }
            SimEvent::End(number) => self.end(number),
        }
    }

    pub fn honest_hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.role == Role::Honest)
    }
}
