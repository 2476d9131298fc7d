//! Once the faults have healed, every honest client is answered and every honest replica catches up.

use std::ops::Range;

use super::{Property, Violation};
use crate::message::ReplicaStatus;
use crate::sim::World;
use crate::sim::host::Host;
use crate::types::{Duty, Millis};

/// Room for f faulty primaries in a row, each with the longest timeout.
const LIMIT: Millis = 120_000;

/// Runs the world until these clients have had all their answers.
pub fn serve(world: &mut World, clients: Range<usize>) -> Result<(), Violation> {
    let unanswered = |world: &World| clients.clone().find(|&user| !world.users[user].is_finished());
    world.run_until(LIMIT, |world| unanswered(world).is_none())?;
    let served = unanswered(world).map_or(Ok(()), |user| Err(format!("client {user} is still waiting")));
    world.checkers.judge(Property::Progress, served);
    world.run_for(0)
}

fn members(world: &World) -> impl Iterator<Item = &Host> {
    world.honest_hosts().filter(|host| world.members.charter().key(host.id()).is_some())
}

/// Runs the world until it has settled, and then makes the checks that need a whole history.
pub fn settle(world: &mut World) -> Result<(), Violation> {
    serve(world, 0..world.plan.clients)?;
    let statuses = || world.honest_hosts().filter_map(|host| host.status());
    let height = statuses().map(|status| status.height).max().unwrap_or(0);
    let position = |status: &ReplicaStatus| (status.epoch, status.leadership.view);
    let (epoch, view) = statuses().map(|status| position(&status)).max().unwrap_or_default();
    let lagging = |world: &World| {
        let level = |host: &Host| {
            let takes_part = |status: &ReplicaStatus| match world.members.is_voter(host.id()) {
                true => status.duty == Duty::Voter && status.leadership.active && position(status) >= (epoch, view),
                false => status.duty == Duty::Learner,
            };
            host.status().is_some_and(|status| status.height >= height && takes_part(&status))
        };
        members(world).find(|host| !level(host)).map(Host::id)
    };
    world.run_until(LIMIT, |world| lagging(world).is_none())?;
    let behind =
        |id| Err(format!("replica {id} has not reached height {height} and a vote in view {view} of epoch {epoch}"));
    let level = lagging(world).map_or(Ok(()), behind);
    world.checkers.judge(Property::Progress, level);

    let disks: Vec<_> = members(world).map(|host| (host.id(), host.disk.clone())).collect();
    world.checkers.finish(disks.iter().map(|(id, disk)| (*id, disk)));
    world.run_for(0)
}
