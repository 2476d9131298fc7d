//! The simulator, for a test of one's own application.

use std::ops::Range;

use super::check::Violation;
use super::{Choices, campaign};
use crate::app::Applications;
use crate::crypto::Mode;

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
/// Clients send what [`Application::sample_operation`](crate::Application::sample_operation) gives. A run fails if
/// replicas come to different results or states, if anything panics, or if any other property of the cluster breaks.
/// So an application may assert its own invariants too. It uses virtual time and every core, and no file or socket.
///
/// ```
/// # use std::sync::atomic::{AtomicU8, Ordering};
/// # use quorate::{Application, Applications, Context, Rejection};
/// /// Wrong: its count is not in the replicated state.
/// struct Tickets(AtomicU8);
///
/// impl Application for Tickets {
///     fn execute(&self, _: &[u8], _: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
///         Ok(vec![self.0.fetch_add(1, Ordering::Relaxed)])
///     }
///
///     fn sample_operation(&self, _: u64) -> Option<Vec<u8>> {
///         Some(Vec::new())
///     }
/// }
///
/// let applications = Applications::built_in().with(100, Tickets(AtomicU8::new(0)));
/// let failure = quorate::simulate(&applications, 0..2).unwrap_err();
/// assert!(failure.to_string().contains("agreement is violated"));
/// ```
pub fn simulate(applications: &Applications, seeds: Range<u64>) -> Result<(), SimulationError> {
    [Mode::Pbft, Mode::Paxos].into_iter().try_for_each(|mode| {
        let choices = Choices { applications: applications.clone(), mode, ..Choices::default() };
        let summary = campaign(seeds.clone(), &choices, |so_far| so_far.violations.is_empty());
        let first = summary.violations.into_iter().next();
        first.map_or(Ok(()), |(seed, violation)| Err(SimulationError { seed, mode, violation }))
    })
}
