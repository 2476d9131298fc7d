//! The simulator, for a test of one's own application.

use std::ops::Range;

use quorate_app::Applications;
use quorate_types::membership::Mode;

use crate::check::Violation;
use crate::{Choices, campaign};

/// A seed that broke a property. The message says which, and how to look into it.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "in seed {seed}, {violation} To see it, run your program with: sim --mode {mode} --seeds {seed}..{} --shrink --trace trace.html",
    seed + 1
)]
pub struct SimulationError {
    seed: u64,
    mode: Mode,
    violation: Violation,
}

/// Runs a cluster with these applications under seeded faults and liars, once in each mode for each seed.
///
/// Clients send what [`Application::sample_operation`](quorate::Application::sample_operation) gives. A run fails if
/// replicas come to different results or states, if anything panics, or if any other property of the cluster breaks.
/// So an application may assert its own invariants too. It uses virtual time and every core, and no file or socket.
pub fn simulate(applications: &Applications, seeds: Range<u64>) -> Result<(), SimulationError> {
    [Mode::Pbft, Mode::Paxos].into_iter().try_for_each(|mode| {
        let choices = Choices { applications: applications.clone(), mode, ..Choices::default() };
        let summary = campaign(seeds.clone(), &choices, |so_far| so_far.violations.is_empty());
        let first = summary.violations.into_iter().next();
        first.map_or(Ok(()), |(seed, violation)| Err(SimulationError { seed, mode, violation }))
    })
}
