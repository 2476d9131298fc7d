//! Once the faults have healed, every honest client is answered and every honest replica catches up.

use std::ops::Range;

use super::{Property, Violation};
use crate::message::ReplicaStatus;
use crate::sim::World;
use crate::sim::host::Host;
use crate::types::Millis;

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

/// Runs the world until it has settled, and then makes the checks that need a whole history.
pub fn settle(world: &mut World) -> Result<(), Violation> {
    serve(world, 0..world.plan.clients)?;
    let statuses = || world.honest_hosts().filter_map(|host| host.status());
    let height = statuses().map(|status| status.height).max().unwrap_or(0);
    let view = statuses().map(|status| status.leadership.view).max().unwrap_or(0);
    let lagging = |world: &World| {
        let level = |host: &Host| {
            let votes = |status: ReplicaStatus| status.leadership.active && status.leadership.view >= view;
            host.status()
                .is_some_and(|status| status.height >= height && (votes(status) || !world.members.is_voter(host.id())))
        };
        world.honest_hosts().find(|host| !level(host)).map(Host::id)
    };
    world.run_until(LIMIT, |world| lagging(world).is_none())?;
    let behind = |id| Err(format!("replica {id} has not reached height {height} and a vote in view {view}"));
    let level = lagging(world).map_or(Ok(()), behind);
    world.checkers.judge(Property::Progress, level);

    let disks: Vec<_> = world.honest_hosts().map(|host| (host.id(), host.disk.clone())).collect();
    world.checkers.finish(disks.iter().map(|(id, disk)| (*id, disk)));
    world.run_for(0)
}
