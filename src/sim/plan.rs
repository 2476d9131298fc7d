//! Draws a whole experiment from a seed: the cluster, its settings, its liars and its faults.

use std::fmt;

use clap::ValueEnum;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::fault::{Episode, Fault, HostId, Hosts, Traffic};
use crate::adversary::Kind;
use crate::crypto::Rules;
use crate::replica::Settings;
use crate::types::{FaultModel, Millis};

/// When the last fault ends.
pub const HEALED: Millis = 9000;
pub const MAX_DRAWN_REPLICAS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub replicas: Option<usize>,
    pub faulty: Option<usize>,
    pub adversary: Option<Role>,
    /// The numbers of the faults to keep.
    pub only_faults: Option<Vec<usize>>,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub roles: Vec<Role>,
    pub rules: Rules,
    pub settings: Settings,
    pub clients: usize,
    pub faulty_client: bool,
    /// The most that a message, and a disk operation, take when nothing is wrong.
    pub latency: Millis,
    pub disk_latency: Millis,
    pub episodes: Vec<Episode>,
}

impl Plan {
    /// Honest replicas, on links that keep messages in order.
    pub fn calm(replicas: usize) -> Self {
        Self {
            seed: 0,
            roles: vec![Role::Honest; replicas],
            rules: Rules::for_voters(replicas),
            settings: Settings::default(),
            clients: 2,
            faulty_client: false,
            latency: 1,
            disk_latency: 1,
            episodes: Vec::new(),
        }
    }

    pub fn draw(seed: u64, choices: &Choices) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let drawn = pick(rng, &[4, 4, 4, 4, 4, 5, 5, 6, 7, 7, 8, 9, MAX_DRAWN_REPLICAS]);
        let replicas = choices.replicas.unwrap_or(drawn.max(choices.faulty.unwrap_or(0)));
        let mut plan = Self {
            seed,
            roles: draw_roles(rng, replicas, choices),
            clients: rng.random_range(2..=4),
            faulty_client: rng.random_ratio(1, 3),
            latency: pick(rng, &[1, 5, 20, 60]),
            disk_latency: pick(rng, &[1, 3, 15]),
            ..Self::calm(replicas)
        };
        plan.rules.checkpoint_interval = pick(rng, &[1, 2, 3, 5, 8, 16, 32]);
        plan.rules.id_retention = pick(rng, &[0, 2000, 3_600_000]);
        plan.settings = Settings {
            pipeline: rng.random_range(1..=4),
            retain_blocks: if plan.has_bad_source() { Some(0) } else { pick(rng, &[None, Some(0), Some(4)]) },
            chunk_bytes: pick(rng, &[300, 2000, plan.settings.chunk_bytes]),
            pool_requests: pick(rng, &[2, 64, plan.settings.pool_requests]),
        };
        plan.episodes = plan.draw_episodes(rng);
        plan.episodes.retain(|episode| choices.only_faults.as_ref().is_none_or(|kept| kept.contains(&episode.number)));
        plan
    }

    fn has_bad_source(&self) -> bool {
        self.roles.contains(&Role::Byzantine(Kind::BadSnapshot))
    }

    /// The replica that each host runs.
    pub fn hosted(&self) -> Vec<usize> {
        let replicas = 0..self.roles.len();
        replicas.clone().chain(replicas.filter(|&id| self.roles[id] == Role::Twins)).collect()
    }

    fn draw_episodes(&self, rng: &mut ChaCha8Rng) -> Vec<Episode> {
        let hosted = self.hosted();
        let mut episodes = Vec::new();
        let mut add = |from: Millis, length: Millis, fault| {
            episodes.push(Episode { number: episodes.len(), from, until: (from + length).min(HEALED), fault });
        };
        for _ in 0..rng.random_range(1..=3) {
            let from = rng.random_range(200..HEALED - 2000);
            // A view that ends with some slots half prepared, or half committed, is the hard kind.
            if rng.random_ratio(2, 3) {
                let traffic =
                    Some(pick(rng, &[Traffic::Prepare, Traffic::Prepare, Traffic::Commit, Traffic::Proposal]));
                let spared = Hosts::of([rng.random_range(0..hosted.len())]);
                let to = Hosts(Hosts::of(0..hosted.len()).0 & !spared.0);
                add(from - 200, rng.random_range(300..1500), Fault::Cut { from: Hosts::ALL, to, traffic });
            }
            let fault = pick(rng, &[Fault::CrashLeader, Fault::CrashLeader, Fault::IsolateLeader, Fault::StopLeader]);
            add(from, rng.random_range(800..4000), fault);
        }
        // One replica prepares alone, misses the next view, and is heard again in the one after.
        for _ in 0..rng.random_range(0..=2) {
            let (from, lone) = (rng.random_range(0..HEALED - 2000), Hosts::of([rng.random_range(0..hosted.len())]));
            let [alone, away] = [(); 2].map(|()| rng.random_range(150..700));
            let rest = Hosts(Hosts::of(0..hosted.len()).0 & !lone.0);
            add(from, alone, Fault::Cut { from: Hosts::ALL, to: rest, traffic: Some(Traffic::Prepare) });
            add(from + alone, away, Fault::Partition { side: lone });
            add(from + alone, 0, Fault::HandOver);
            add(from + alone + away, 0, Fault::HandOver);
        }
        // Long enough away to need a snapshot, if blocks are pruned.
        if self.has_bad_source() || rng.random_ratio(1, 5) {
            add(
                rng.random_range(0..2000),
                6000,
                Fault::Crash { hosts: Hosts::of([rng.random_range(0..hosted.len())]) },
            );
        }
        for twin in self.roles.len()..hosted.len() {
            for from in (0..HEALED).step_by(1500).filter(|_| rng.random()).collect::<Vec<_>>() {
                let side = Hosts((some_of(rng, hosted.len() + self.clients).0 | 1 << twin) & !(1 << hosted[twin]));
                add(from, 1500, Fault::Partition { side });
            }
        }
        for _ in 0..rng.random_range(0..=8) {
            let longest = pick(rng, &[300, 2000, 6000]);
            add(rng.random_range(0..HEALED - 100), rng.random_range(10..longest), self.draw_fault(rng, hosted.len()));
        }
        episodes
    }

    fn draw_fault(&self, rng: &mut ChaCha8Rng, hosts: usize) -> Fault {
        use Traffic::{CatchUp, Checkpoint, Commit, Complaint, NewView, Prepare, Proposal, Reply, ViewChange};
        let (host, everyone) = (rng.random_range(0..hosts), hosts + self.clients);
        let traffic =
            pick(rng, &[Proposal, Prepare, Commit, Complaint, ViewChange, NewView, Checkpoint, CatchUp, Reply]);
        match rng.random_range(0..17) {
            0 => Fault::Loss { percent: pick(rng, &[5, 20, 50]) },
            1 => Fault::Duplication { percent: 30 },
            2 => Fault::Delay { up_to: pick(rng, &[50, 400, 2500]) },
            3 | 4 => Fault::Partition { side: some_of(rng, everyone) },
            5 => Fault::Cut { from: some_of(rng, everyone), to: some_of(rng, everyone), traffic: None },
            6 => Fault::Cut { from: some_of(rng, everyone), to: Hosts::ALL, traffic: Some(traffic) },
            7 => Fault::Cut { from: Hosts::ALL, to: some_of(rng, everyone), traffic: Some(traffic) },
            8 | 9 => Fault::Crash { hosts: Hosts::of([host]) },
            10 => Fault::Crash { hosts: Hosts::ALL },
            11 => Fault::CrashAfterSending { host, traffic },
            12 => Fault::FailedSync { host, votes: rng.random() },
            13 => Fault::SlowDisk { host, up_to: pick(rng, &[100, 1500]) },
            14 => Fault::Clock { host, offset: pick(rng, &[-45_000, -5000, 5000, 45_000]) },
            15 => Fault::Reconnect { host },
            _ => Fault::Pause { host },
        }
    }
}

fn draw_roles(rng: &mut ChaCha8Rng, replicas: usize, choices: &Choices) -> Vec<Role> {
    let tolerated = FaultModel::byzantine(replicas).tolerated();
    let drawn = if rng.random_ratio(3, 4) { tolerated } else { rng.random_range(0..=tolerated) };
    let faulty = choices.faulty.unwrap_or(if choices.adversary.is_some() { tolerated } else { drawn });
    // Liars of one kind add up, and colluders are the ones that can fork a cluster.
    let ringleader = if rng.random_ratio(1, 5) { Role::Byzantine(Kind::Collude) } else { pick(rng, &Role::faulty()) };
    let alike = rng.random_ratio(2, 3);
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

fn pick<T: Copy>(rng: &mut ChaCha8Rng, options: &[T]) -> T {
    *options.choose(rng).expect("there are options")
}

fn some_of(rng: &mut ChaCha8Rng, hosts: HostId) -> Hosts {
    Hosts::of((0..hosts).filter(|_| rng.random()))
}
