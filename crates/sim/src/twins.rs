//! Numbers every Twins schedule of a small cluster, after Bano and others (arXiv 2004.10617).
//!
//! Some voters run twice under one key, which makes them equivocate and forget with no code for lying. In each round
//! the hosts are split in two, or not at all, and the leader hands over first, or does not. The paper chooses each
//! round's leader. Here views do, so the schedules choose which voters have twins.

use quorate_types::Millis;

use crate::fault::{Episode, Fault, Hosts};
use crate::plan::{Choices, Plan, Role};

/// Long enough for a side with no leader to time out, and to decide something in its next view.
const ROUND: Millis = 1500;
/// So that rounds end with slots half decided.
const LATENCY: Millis = 20;

pub struct Twins {
    rounds: u32,
    voters: usize,
    /// Each choice of the voters that have twins.
    placements: Vec<Hosts>,
    /// The first host is never on the side that is split off.
    splits: u64,
}

impl Twins {
    pub const DEFAULT_VOTERS: usize = 4;
    pub const MAX_VOTERS: usize = 7;

    /// With at most [`Self::MAX_VOTERS`] voters, and no more twins than voters.
    pub fn new(rounds: u32, choices: &Choices) -> Self {
        let (voters, twins) = (choices.replicas.unwrap_or(Self::DEFAULT_VOTERS), choices.faulty.unwrap_or(1));
        let placements = (0..1u128 << voters).filter(|set| set.count_ones() as usize == twins).map(Hosts).collect();
        Self { rounds, voters, placements, splits: 1 << (voters + twins - 1) }
    }

    /// `None` if they are too many to number.
    pub fn count(&self) -> Option<u64> {
        (2 * self.splits).checked_pow(self.rounds)?.checked_mul(self.placements.len() as u64)
    }

    pub fn plan(&self, number: u64, choices: &Choices) -> Plan {
        let mut rest = number;
        let mut choose = |options: u64| {
            let chosen = rest % options;
            rest /= options;
            chosen
        };
        let twinned = self.placements[choose(self.placements.len() as u64) as usize];
        let mut plan = Plan {
            seed: number,
            applications: choices.applications.clone(),
            mode: choices.mode,
            roles: (0..self.voters).map(|id| if twinned.has(id) { Role::Twins } else { Role::Honest }).collect(),
            latency: LATENCY,
            healed: ROUND * Millis::from(self.rounds),
            ..Plan::calm(self.voters)
        };
        plan.rules.checkpoint_interval = 4;
        let (mut faults, first_client) = (Vec::new(), plan.hosted().len());
        for from in (0..plan.healed).step_by(ROUND as usize) {
            let side = u128::from(choose(self.splits)) << 1;
            // Each side has a client, so that the twins have different things to propose.
            faults.extend((side != 0).then_some((from, Fault::Partition { side: Hosts(side | 1 << first_client) })));
            faults.extend((choose(2) == 1).then_some((from, Fault::HandOver)));
        }
        let episode = |(number, (from, fault))| Episode { number, from, until: from + ROUND, fault };
        plan.episodes = faults.into_iter().enumerate().map(episode).collect();
        plan
    }
}
