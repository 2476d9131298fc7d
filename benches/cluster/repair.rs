//! What the scrub and the backfill take from a cluster under full load.

use std::time::Duration;

use quorate::config::NodeConfig;
use quorate::loadgen::{Load, Workload};
use quorate::store::StateStore;
use quorate_replica::Disk;
use quorate_types::Height;
use quorate_types::membership::Mode;
use rustix::process::Signal;

use crate::lab::Lab;
use crate::{Table, Wanted, load};

const PAIRS: usize = 7;
const WITH_A_GAP: u16 = 3;

/// Returns the rate, and how many blocks were backfilled meanwhile.
async fn run(repairing: bool) -> (f64, u64) {
    let (mut lab, puts) = (Lab::smallest(Mode::Pbft), Load { keys: 100_000, ..load(Workload::Put, 8, 1024) });
    // So much that neither can finish during the run.
    lab.run(Load { duration: Duration::from_secs(5), warm_up: None, ..load(Workload::Append, 8, 4096) }).await;
    let gap = lab.status(WITH_A_GAP).await.unwrap().stable_checkpoint;
    lab.fill(puts).await;
    (0..lab.voters).for_each(|id| assert!(lab.replicas.stop(id, Signal::TERM).unwrap().success()));
    if repairing {
        let config = NodeConfig::load(&lab.replicas.layout().node_file(WITH_A_GAP)).unwrap();
        StateStore::open(&config.data, config.owner())
            .unwrap()
            .disk(None)
            .unwrap()
            .mark_missing(Height(1)..=gap)
            .unwrap();
    }
    let flags: &[&str] = if repairing { &[] } else { &["--no-scrub"] };
    (0..lab.voters).for_each(|id| assert!(lab.replicas.start(id, flags).is_ok()));
    let rate = lab.run(puts).await.ops_per_s;
    let left = lab.status(WITH_A_GAP).await.unwrap().first_block - 1;
    assert!(!repairing || (Height(1)..gap).contains(&left), "the backfill did not last the whole run");
    (rate, if repairing { gap - left } else { 0 })
}

pub async fn measure(wanted: &Wanted) {
    if !wanted.has("repair") {
        return;
    }
    let (mut table, mut ratios) =
        (Table::of("Pair | Neither, op/s | Scrub and backfill, op/s | Blocks backfilled | Ratio"), Vec::new());
    for pair in 0..PAIRS {
        let repairing_first = pair % 2 == 1;
        let mut both = [run(repairing_first).await, run(!repairing_first).await];
        both.rotate_left(repairing_first.into());
        let [(plain, _), (repairing, blocks)] = both;
        ratios.push(repairing / plain);
        table.row(format_args!("{} | {plain} | {repairing} | {blocks} | {:.3}", pair + 1, ratios[pair]));
    }
    ratios.sort_by(f64::total_cmp);
    table.row(format_args!("median | | | | {:.3}", ratios[PAIRS / 2]));
}
