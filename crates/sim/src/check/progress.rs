//! Once the faults have healed, every honest client is answered and every honest replica catches up.

use std::ops::Range;

use quorate_types::message::ReplicaReport;
use quorate_types::proof::Receipt;
use quorate_types::{Duty, Height, Millis, Timestamp};

use super::time::Time;
use super::{Finding, Property, Violation};
use crate::World;
use crate::host::Host;
use crate::world::START_TIME;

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

/// Requests run again, in blocks with true dates.
fn recover_from_leap(world: &mut World) -> Result<(), Violation> {
    let deadline = world.now + LIMIT;
    loop {
        let request = world.sign_counted(0, &[], world.members.rules().usual_lifetime());
        world.submit(0, request.clone());
        serve(world, 0..1)?;
        let date = world.users[0].receipts.get(&request.id()).map(Receipt::time);
        if date.is_some_and(|date| Time::is_true(Timestamp(date), START_TIME + world.now)) {
            return Ok(());
        }
        if world.now > deadline {
            let fate = date.map_or("is refused".into(), |date| format!("is dated {date}"));
            world
                .checkers
                .judge(Property::Time, Err(format!("the clocks are right again, and a request still {fate}")));
        }
        world.run_for(1000)?;
    }
}

/// Every honest member's state can be read, and unless it prunes, it holds every block that another could give it.
fn unrepaired(world: &World, height: Height) -> Finding {
    if let Some(host) = members(world).find(|host| host.disk.state_is_rotten()) {
        return Err(format!("the state of replica {} is still damaged", host.id()));
    }
    // Each block is proved by the one above it.
    let heights =
        Height(1).through(height).rev().take_while(|&height| members(world).any(|host| host.disk.has_block(height)));
    heights.filter(|_| world.plan.settings.retain_blocks.is_none()).try_for_each(|height| {
        let lacking = members(world).find(|host| !host.disk.has_block(height));
        lacking.map_or(Ok(()), |host| Err(format!("replica {} still lacks block {height}", host.id())))
    })
}

/// Runs the world until it has settled, and then makes the checks that need a whole history.
pub fn settle(world: &mut World) -> Result<(), Violation> {
    serve(world, 0..world.plan.clients)?;
    if world.checkers.time.leapt {
        recover_from_leap(world)?;
    }
    let statuses = || world.honest_hosts().filter_map(|host| host.report());
    let height = statuses().map(|status| status.height).max().unwrap_or(Height::ZERO);
    let position = |status: &ReplicaReport| (status.epoch, status.leadership.view);
    let (epoch, view) = statuses().map(|status| position(&status)).max().unwrap_or_default();
    let lagging = |world: &World| {
        let level = |host: &Host| {
            let takes_part = |status: &ReplicaReport| match world.members.is_voter(host.id()) {
                true => status.votes && status.leadership.active && position(status) >= (epoch, view),
                false => status.duty == Duty::Learner,
            };
            host.report().is_some_and(|status| status.height >= height && !status.disk_alarm && takes_part(&status))
        };
        members(world).find(|host| !level(host)).map(Host::id)
    };
    world.run_until(LIMIT, |world| lagging(world).is_none())?;
    let behind =
        |id| Err(format!("replica {id} has not reached height {height} and a vote in view {view} of epoch {epoch}"));
    let level = lagging(world).map_or(Ok(()), behind);
    world.checkers.judge(Property::Progress, level);

    world.run_until(LIMIT, |world| unrepaired(world, height).is_ok())?;
    let repaired = unrepaired(world, height);
    world.checkers.judge(Property::Repair, repaired);

    world.check_deferred_signatures();
    let disks: Vec<_> = members(world).map(|host| (host.id(), host.disk.clone())).collect();
    world.checkers.finish(disks.iter().map(|(id, disk)| (*id, disk)));
    world.run_for(0)
}
