//! A deterministic simulator: the shipped replica, worker and client session, on virtual time.
//!
//! One seed draws the cluster, its liars and its faults. The faults then heal, the liars keep lying,
//! and every honest replica and client must make progress. The checkers watch throughout.

mod active_faults;
pub mod adversary;
mod campaign;
pub mod check;
pub mod diagram;
mod disk;
mod fault;
mod host;
mod marks;
mod network;
mod plan;
mod schedule;
mod signature_cache;
mod simulate;
pub mod stage;
mod timeline;
mod trace;
mod twins;
mod users;
pub mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use campaign::{Summary, campaign};
use check::{Property, Violation};
pub use disk::MemoryDisk;
pub use fault::{Amendment, CopyOf, Fault, HostId, Hosts, Traffic};
pub use plan::{Choices, MAX_DRAWN_REPLICAS, Plan, Role};
pub use simulate::{SimulationError, simulate};
pub use twins::Twins;
pub use world::{SimulatedModule, World};

const REQUESTS_AFTER_HEALING: usize = 2;

pub struct Run {
    pub world: World,
    pub violation: Option<Violation>,
}

pub fn run(mut plan: Plan, traced: bool) -> Run {
    plan.applications.refuses_panics = false;
    let mut world = World::new(plan);
    world.trace.0 = traced.then(Vec::new);
    let violation = catch_unwind(AssertUnwindSafe(|| live(&mut world).err())).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Some(Violation { property: Property::NoPanic, detail: text.unwrap_or_default().into(), culprits: Vec::new() })
    });
    Run { world, violation }
}

fn live(world: &mut World) -> Result<(), Violation> {
    world.network.defers_checks = true;
    world.users.iter_mut().for_each(|user| (user.quota, user.short_lived) = (usize::MAX, true));
    world.run_for(world.plan.healed)?;
    world.operator.wanted.clear();
    let honest = &mut world.users[..world.plan.clients];
    honest.iter_mut().for_each(|user| (user.quota, user.short_lived) = (REQUESTS_AFTER_HEALING, false));
    // One client stays busy, so that a primary which serves only that one does not pass.
    honest[0].quota = usize::MAX;
    check::serve(world, 1..world.plan.clients)?;
    world.users[0].quota = 1;
    check::settle(world)
}

/// Takes faults out, one at a time, for as long as the same property still fails.
pub fn shrink(mut plan: Plan, property: Property) -> Plan {
    loop {
        let before = plan.episodes.len();
        for index in (0..before).rev() {
            let mut smaller = plan.clone();
            smaller.episodes.remove(index);
            if run(smaller.clone(), false).violation.is_some_and(|violation| violation.property == property) {
                plan = smaller;
            }
        }
        if plan.episodes.len() == before {
            return plan;
        }
    }
}
