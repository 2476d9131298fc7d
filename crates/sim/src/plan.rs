//! Draws a whole experiment from a seed: the cluster, its settings, its liars and its faults.

use std::fmt;
use std::sync::Arc;

use clap::ValueEnum;
use quorate_app::Applications;
use quorate_consensus::{Reads, Tuning};
use quorate_replica::Settings;
use quorate_types::Millis;
use quorate_types::membership::{Lease, Mode, Rules};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::adversary::Kind;
use crate::fault::{Episode, HostId};
use crate::twins::Twins;
use crate::world::SimulatedModule;

/// When the last fault of a drawn plan ends.
pub const HEALED: Millis = 9000;
pub const MAX_DRAWN_REPLICAS: usize = 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Role {
    Honest,
    Byzantine(Kind),
    /// Two honest copies that share one key.
    Twins,
}

impl Role {
    pub fn faulty() -> Vec<Self> {
        Kind::value_variants().iter().copied().map(Self::Byzantine).chain([Self::Twins]).collect()
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Honest => f.pad("honest"),
            Self::Byzantine(kind) => f.pad(kind.to_possible_value().expect("none is hidden").get_name()),
            Self::Twins => f.pad("twins"),
        }
    }
}

/// What the user has fixed. The seed chooses the rest.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub applications: Applications,
    pub etcd: bool,
    /// The applications then need an engine.
    pub module: Option<Arc<SimulatedModule>>,
    pub mode: Mode,
    pub replicas: Option<usize>,
    pub faulty: Option<usize>,
    pub adversary: Option<Role>,
    /// Whether members come and go, the mode switches and disks are lost.
    pub changes: Option<bool>,
    /// With this many rounds, a seed is the number of a [`Twins`] schedule, and draws nothing.
    pub twins: Option<u32>,
    /// The numbers of the faults to keep.
    pub only_faults: Option<Vec<usize>>,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Plan {
    pub seed: u64,
    /// The genesis is made with these.
    #[serde(skip, default = "Applications::built_in")]
    pub applications: Applications,
    #[serde(skip)]
    pub module: Option<Arc<SimulatedModule>>,
    pub mode: Mode,
    /// The voters', then the learners', and then those of the hosts that are no members at first.
    pub roles: Vec<Role>,
    pub learners: usize,
    pub spares: usize,
    pub rules: Rules,
    pub settings: Settings,
    pub clients: usize,
    pub faulty_client: bool,
    /// Half of the requests move money or change rights.
    pub ledger: bool,
    /// The honest clients use `etcd`, and nothing else.
    #[serde(default)]
    pub etcd: bool,
    /// A client that only reads, and often.
    pub reader: Option<usize>,
    /// By how many thousandths each host's steady clock runs fast.
    pub drift: Vec<i64>,
    /// The most that a message, and a disk operation, take when nothing is wrong.
    pub latency: Millis,
    pub disk_latency: Millis,
    pub episodes: Vec<Episode>,
    /// When the last fault ends.
    #[serde(default = "healed")]
    pub healed: Millis,
}

fn healed() -> Millis {
    HEALED
}

impl Plan {
    /// Honest replicas, on links that keep messages in order.
    pub fn calm(replicas: usize) -> Self {
        Self {
            seed: 0,
            applications: Applications::built_in(),
            module: None,
            mode: Mode::Pbft,
            roles: vec![Role::Honest; replicas],
            learners: 0,
            spares: 0,
            rules: Rules::for_voters(replicas),
            settings: Settings::default(),
            clients: 2,
            faulty_client: false,
            ledger: false,
            etcd: false,
            reader: None,
            drift: Vec::new(),
            latency: 1,
            disk_latency: 1,
            episodes: Vec::new(),
            healed: HEALED,
        }
    }

    pub fn draw(seed: u64, choices: &Choices) -> Self {
        let enumerated = choices.twins.map(|rounds| Twins::new(rounds, choices).plan(seed, choices));
        let mut plan = enumerated.unwrap_or_else(|| Self::at_random(seed, choices));
        plan.episodes.retain(|episode| choices.only_faults.as_ref().is_none_or(|kept| kept.contains(&episode.number)));
        plan
    }

    fn at_random(seed: u64, choices: &Choices) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let drawn = match choices.mode {
            Mode::Pbft if seed.is_multiple_of(40) => MAX_DRAWN_REPLICAS,
            Mode::Pbft => pick(rng, &[4, 4, 4, 4, 4, 5, 5, 6, 7, 7, 8, 9, 10]),
            Mode::Paxos => pick(rng, &[1, 2, 3, 3, 3, 3, 3, 3, 3, 4, 5, 5, 5, 6, 7]),
        };
        let replicas = choices.replicas.unwrap_or(drawn.max(choices.faulty.unwrap_or(0)));
        let mut plan = Self {
            seed,
            applications: choices.applications.clone(),
            module: choices.module.clone(),
            mode: choices.mode,
            roles: draw_roles(rng, replicas, choices),
            clients: rng.random_range(2..=4),
            faulty_client: rng.random_ratio(1, 3),
            ledger: rng.random(),
            etcd: choices.etcd,
            latency: pick(rng, &[1, 5, 20, 60]),
            disk_latency: pick(rng, &[1, 3, 15]),
            ..Self::calm(replicas)
        };
        if rng.random_ratio(1, 4) {
            plan.add_learner(rng);
        }
        let changes = choices.changes.unwrap_or(rng.random_ratio(2, 3));
        plan.spares = if changes { pick(rng, &[0, 1, 1, 2]) } else { 0 };
        plan.roles.extend(vec![Role::Honest; plan.spares]);
        plan.rules.rejoin_period = pick(rng, &[0, 8000]);
        plan.rules.checkpoint_interval = pick(rng, &[1, 2, 3, 5, 8, 16, 32]);
        plan.rules.id_retention = pick(rng, &[0, 2000, 3_600_000]);
        plan.settings = Settings {
            tuning: Tuning { pipeline: rng.random_range(1..=4), reads: Reads::Lease },
            retain_blocks: if plan.attacks_snapshots() { Some(0) } else { pick(rng, &[None, Some(0), Some(4)]) },
            chunk_bytes: pick(rng, &[300, 2000, plan.settings.chunk_bytes]),
            pool_requests: pick(rng, &[2, 64, plan.settings.pool_requests]),
            codes_every_proposal: seed % 4 == 3 || plan.has(Kind::BadShard),
            ..plan.settings
        };
        if plan.mode == Mode::Paxos {
            plan.draw_reads(rng);
        }
        if plan.mode == Mode::Paxos || plan.has(Kind::StaleRead) || rng.random_ratio(1, 4) {
            plan.reader = Some(plan.clients);
            plan.clients += 1;
        }
        // A bad disk counts as a faulty replica, so one liar makes room for it.
        let bad_disks = choices.changes != Some(false) && rng.random_ratio(1, 4);
        if bad_disks && choices.faulty.is_none() && choices.adversary.is_none() {
            plan.roles
                .iter_mut()
                .take(replicas)
                .filter(|role| **role != Role::Honest)
                .take(1)
                .for_each(|role| *role = Role::Honest);
            plan.drift.truncate(plan.hosted().len());
        }
        if (bad_disks && rng.random()) || (plan.has(Kind::BadSnapshot) && rng.random_ratio(2, 3)) {
            plan.settings.retain_blocks = None;
        }
        plan.episodes = plan.draw_episodes(rng, changes, bad_disks);
        plan
    }

    /// Under PBFT it may lie, on top of the f voters that do.
    fn add_learner(&mut self, rng: &mut ChaCha8Rng) {
        let lies = self.mode == Mode::Pbft && rng.random_ratio(1, 3);
        let liar =
            Role::Byzantine(pick(rng, &[Kind::BadSnapshot, Kind::SlowSnapshot, Kind::FalseCheckpoint, Kind::Replay]));
        self.roles.push(if lies { liar } else { Role::Honest });
        self.learners += 1;
    }

    /// With leases, clocks drift as far as the margin allows. With quorum reads, much further.
    fn draw_reads(&mut self, rng: &mut ChaCha8Rng) {
        let length = pick(rng, &[100, 500, 500, 1500, 4000]);
        self.rules.lease = Lease { length, margin: length / 5 };
        self.settings.tuning.reads = pick(rng, &[Reads::Lease, Reads::Lease, Reads::Lease, Reads::Quorum]);
        let most = if self.settings.tuning.reads == Reads::Lease { 100 } else { 700 };
        self.drift = self.hosted().iter().map(|_| pick(rng, &[-most, 0, most])).collect();
    }

    /// How long that host's steady clock finds this much time to be.
    pub fn as_timed_by(&self, host: HostId, time: Millis) -> Millis {
        time * 1000u64.saturating_add_signed(self.drift.get(host).copied().unwrap_or(0)) / 1000
    }

    pub fn founders(&self) -> usize {
        self.roles.len() - self.spares
    }

    pub fn voters(&self) -> usize {
        self.founders() - self.learners
    }

    pub(super) fn has(&self, kind: Kind) -> bool {
        self.roles.contains(&Role::Byzantine(kind))
    }

    pub(super) fn attacks_snapshots(&self) -> bool {
        self.has(Kind::BadSnapshot) || self.has(Kind::SlowSnapshot)
    }

    /// The replica that each host runs.
    pub fn hosted(&self) -> Vec<usize> {
        let replicas = 0..self.roles.len();
        replicas.clone().chain(replicas.filter(|&id| self.roles[id] == Role::Twins)).collect()
    }
}

fn draw_roles(rng: &mut ChaCha8Rng, replicas: usize, choices: &Choices) -> Vec<Role> {
    let tolerated = choices.mode.faults(replicas).weak_quorum() - 1;
    let drawn = if rng.random_ratio(3, 4) { tolerated } else { rng.random_range(0..=tolerated) };
    let faulty = choices.faulty.unwrap_or(if choices.adversary.is_some() { tolerated.max(1) } else { drawn });
    // Liars of one kind add up, and colluders are the ones that can fork a cluster.
    let ringleader = if rng.random_ratio(1, 5) { Role::Byzantine(Kind::Collude) } else { pick(rng, &Role::faulty()) };
    let ringleader = if choices.mode == Mode::Paxos { Role::Byzantine(Kind::Equivocate) } else { ringleader };
    let alike = choices.mode == Mode::Paxos || rng.random_ratio(2, 3);
    let role = |id| match id < faulty {
        true => choices.adversary.unwrap_or(if alike { ringleader } else { pick(rng, &Role::faulty()) }),
        false => Role::Honest,
    };
    let mut roles: Vec<_> = (0..replicas).map(role).collect();
    // The first few lead the first few views, so they are worth more to a liar.
    let among = if rng.random() { replicas } else { replicas.min(faulty + 2) };
    roles[..among].shuffle(rng);
    roles
}

pub(super) fn pick<T: Copy>(rng: &mut ChaCha8Rng, options: &[T]) -> T {
    *options.choose(rng).expect("there are options")
}
