//! Draws faults for each period. Together they may stop the cluster for a while, but never exceed its limit of liars.

use std::time::Duration;

use clap::ValueEnum;
use quorate_sim::adversary::Kind;
use quorate_types::ReplicaId;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::attack_client::Attack;
use super::fault::{ClockFault, DiskFault, Event, Fault, LinkFault, Place, Who};

/// A wiped replica counts as faulty until it has rejoined, so nothing else happens for this long.
const REJOIN_TIME: Duration = Duration::from_secs(15);

pub struct Random {
    pub seed: u64,
    pub every: Duration,
    /// How many begin in each period, and overlap.
    pub at_once: u32,
}

/// `tolerant` if the cluster survives a crash, and `lies` if it survives a liar too.
pub fn events(random: Random, duration: Duration, cluster: (ReplicaId, bool, bool)) -> Vec<Event> {
    let Random { seed, every, at_once } = random;
    let (rng, mut events, mut at) = (&mut ChaCha8Rng::seed_from_u64(seed), Vec::new(), every);
    while at + every <= duration {
        let fault = draw(rng, cluster);
        let until = fault.lasts().then(|| at + every.mul_f64(rng.random_range(0.2..0.6)));
        let rest = if let Fault::Wipe(_) = fault { every.max(REJOIN_TIME) } else { every };
        events.push(Event { at, until, fault });
        // They begin before the first ends, and neither wipe nor lie.
        for _ in 1..at_once {
            let (fault, begins) =
                (draw(rng, (cluster.0, false, false)), at + every.mul_f64(rng.random_range(0.0..0.2)));
            let until = fault.lasts().then(|| at + every.mul_f64(rng.random_range(0.2..0.6)));
            events.push(Event { at: begins, until, fault });
        }
        at += rest;
    }
    events
}

fn draw(rng: &mut ChaCha8Rng, (replicas, tolerant, lies): (ReplicaId, bool, bool)) -> Fault {
    let who = if rng.random() { Who::Leader(0) } else { Who::Id(rng.random_range(0..replicas)) };
    let (side, millis) = (vec![Place::Replica(who)], Duration::from_millis(rng.random_range(1..100)));
    match rng.random_range(0..15) {
        0 => Fault::Pause(who),
        1 => Fault::Restart(who),
        2 => Fault::Partition(side),
        3 => Fault::Cut { from: Some(side), to: None },
        4 => Fault::Cut { from: None, to: Some(side) },
        5 => Fault::Link(LinkFault { loss_percent: rng.random_range(1..20).into(), ..LinkFault::default() }),
        6 => Fault::Link(LinkFault { delay: millis, jitter: millis / 2, ..LinkFault::default() }),
        7 => Fault::Link(LinkFault {
            from: Some(side),
            megabits: Some(rng.random_range(1..50).into()),
            ..LinkFault::default()
        }),
        8 => Fault::ClientAttack(*Attack::value_variants().choose(rng).expect("there are some")),
        9 if tolerant => Fault::Wipe(who),
        // Always the same one, since a replica that has lied once is faulty for the whole run.
        10 if tolerant && lies => {
            let kind = *Kind::value_variants().choose(rng).expect("there are some");
            Fault::Attack { replica: Who::Id(replicas - 1), kind }
        }
        11 => Fault::PowerCut { hosts: rng.random_ratio(2, 3).then(|| vec![who]) },
        12 => Fault::Disk(DiskFault { hosts: Some(vec![who]), sync_delay: 5 * millis, ..DiskFault::default() }),
        13 => {
            let (error, right) = (1000 * millis, Duration::ZERO);
            let (ahead, behind) = if rng.random() { (error, right) } else { (right, error) };
            Fault::Clock(ClockFault { hosts: Some(side), ahead, behind, drift_percent: 0.0 })
        }
        _ => Fault::Kill(who),
    }
}
