//! Watches a running testnet for violations, and at the end waits for it to recover.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use quorate_client::{Client, Operation};
use quorate_sim::check::{Finding, Property};
use quorate_types::message::RequestId;
use quorate_types::{Duty, Height, ReplicaId};
use rustix::process::Signal;

use super::recording_clients::{Log, Probes};
use super::running::Testnet;
use super::{TestnetError, disks};
use crate::loadgen;

const POLL: Duration = Duration::from_millis(50);
/// Each look at a rotten disk freezes its replica for a moment.
const SLOW_POLL: Duration = Duration::from_secs(1);
/// In view timeouts: room for a faulty primary after a long run of failed views.
const PATIENCE: u32 = 60;
const LEAST_PATIENCE: Duration = Duration::from_secs(30);

/// False once there is no point in going on.
pub fn is_sound(testnet: &mut Testnet, probes: &Probes) -> bool {
    let mut log = probes.log();
    for (id, ending) in testnet.casualties() {
        let words = testnet.processes.last_words(id);
        log.judge(Property::NoPanic, Err(format!("replica {id} ended ({ending}): {words}")));
    }
    log.judge(Property::Agreement, testnet.monitor.seen().fork.clone().map_or(Ok(()), Err));
    judge_votes(testnet, &mut log);
    log.findings.is_empty()
}

/// Returns the slot of a vote that broke a property.
pub fn judge_votes(testnet: &Testnet, log: &mut Log) -> Option<Height> {
    let found = [
        (Property::WriteAhead, testnet.forgotten_vote.clone()),
        (Property::NoDoubleVote, testnet.votes.double_vote(&testnet.faulty)),
    ];
    let judge = |(property, found): (_, Option<_>)| {
        let (vote, words): (quorate_sim::check::CastVote, _) = found?;
        log.judge(property, Err(words));
        Some(vote.slot)
    };
    found.into_iter().filter_map(judge).min()
}

fn patience(testnet: &Testnet) -> Duration {
    LEAST_PATIENCE.max(PATIENCE * testnet.folder.shape.view_timeout)
}

fn admin(testnet: &Testnet) -> Client {
    Client::new(&testnet.folder.cluster, testnet.folder.admin.clone()).with_timeout(patience(testnet))
}

/// Heals the faults, while the liars keep lying. Returns whether all is then well in time.
pub async fn settle(testnet: &mut Testnet, probes: &Probes) -> Result<bool, TestnetError> {
    probes.log().stopping = true;
    testnet.heal(false)?;
    let (deadline, client) = (Instant::now() + patience(testnet), admin(testnet));
    // A replica reads its logs only as it starts.
    let rotted = Vec::from_iter(testnet.honest_members().filter(|id| testnet.rotted.contains(id)));
    if is_sound(testnet, probes) {
        rotted.iter().try_for_each(|&id| testnet.restart(id))?;
    }
    let new_write = || Box::pin(client.run(Operation::put("probe/last", "")));
    let (mut write, mut written) = (new_write(), None);
    while is_sound(testnet, probes) {
        let (unanswered, needed) = {
            let log = probes.log();
            (log.unanswered, Height(log.highest_block.max(written.unwrap_or(0))))
        };
        let awaited = match written {
            _ if unanswered > 0 => Err((Property::Progress, "a probe is still waiting".into())),
            None => Err((Property::Progress, "no write has succeeded since the faults ended".into())),
            Some(_) => testnet.honest_members().try_for_each(|id| is_level(testnet, id, needed)),
        };
        let looks = awaited.is_ok();
        let repaired = |&id: &ReplicaId| check_repaired(testnet, id).map_err(|damage| (Property::Repair, damage));
        let Err((property, awaited)) = awaited.and_then(|()| rotted.iter().try_for_each(repaired)) else {
            return Ok(true);
        };
        if Instant::now() > deadline {
            probes.log().judge(property, Err(awaited));
        }
        tokio::select! {
            reply = &mut write, if written.is_none() => match reply {
                Ok(reply) => written = Some(reply.height),
                // It may have met a clock as that was put right.
                Err(_) => {
                    tokio::time::sleep(SLOW_POLL).await;
                    write = new_write();
                }
            },
            () = tokio::time::sleep(if looks { SLOW_POLL } else { POLL }) => {}
        }
    }
    Ok(false)
}

fn is_level(testnet: &Testnet, id: ReplicaId, needed: Height) -> Result<(), (Property, String)> {
    let status = testnet.monitor.seen().status(id);
    let Some(status) = status.filter(|its| its.height >= needed && matches!(its.duty, Duty::Voter | Duty::Learner))
    else {
        return Err((Property::Progress, format!("replica {id} has not come back to its duty at height {needed}")));
    };
    match status.first_block <= testnet.folder.shape.first_retained(status.height) {
        true => Ok(()),
        false => Err((Property::Repair, format!("replica {id} lacks block {}", status.first_block - 1))),
    }
}

fn check_repaired(testnet: &Testnet, id: ReplicaId) -> Finding {
    testnet
        .processes
        .while_frozen(id, || disks::check_repaired(&testnet.folder, id))
        .map_err(|error| error.to_string())?
}

/// A replica may yet meet damage in data that it no longer needs. So each is killed while it is known to be whole.
pub async fn stop_rotted(testnet: &Testnet) -> Result<(), TestnetError> {
    let (deadline, processes) = (Instant::now() + patience(testnet), &testnet.processes);
    for id in testnet.honest_members().filter(|id| testnet.rotted.contains(id)) {
        let kill_if_whole = || disks::check_repaired(&testnet.folder, id).map(|()| processes.signal(id, Signal::KILL));
        while processes.while_frozen(id, kill_if_whole)?.is_err() && Instant::now() < deadline {
            tokio::time::sleep(SLOW_POLL).await;
        }
    }
    Ok(())
}

/// How many of the load's operations were acknowledged, and are not in the replicated state.
pub async fn lost_operations(testnet: &Testnet, probes: &Probes, requests: HashMap<RequestId, u64>) -> Option<u64> {
    let lost = loadgen::missing(&admin(testnet), requests).await;
    let finding = match &lost {
        Ok(0) => Ok(()),
        Ok(lost) => {
            Err(format!("{lost} of the load's operations were acknowledged, and the cluster has no record of them"))
        }
        Err(error) => Err(format!("the load's operations cannot be looked up: {error}")),
    };
    probes.log().judge(Property::Durability, finding);
    lost.ok()
}
