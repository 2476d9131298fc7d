//! Each shipped attack at full load, beside a run with no attacker.

use std::path::Path;

use quorate::loadgen::{Load, Workload};
use quorate::testnet::report::Run;
use quorate::testnet::{self, Scenario};
use quorate_types::membership::Mode;

use crate::{DURATION, Wanted, lab, load};

/// The machine's speed drifts, so each attack is compared with the calm runs on either side of it.
const ATTACKS_PER_CALM_RUN: usize = 7;

async fn play(mut scenario: Scenario) -> Run {
    // That limit allows for the scenario's own load, which is far lighter.
    scenario.expect.max_disk_mib = None;
    let duration = scenario.load.duration.max(DURATION);
    lab::play(scenario, Load { duration, ..load(Workload::Append, 8, 1024) }).await
}

fn print(name: &str, run: &Run, calm: f64) {
    let attackers = run.processes.iter().filter(|process| process.faulty);
    let failed = run.verdicts.iter().filter(|verdict| verdict.status != testnet::report::Status::Held);
    println!(
        "| {name} | {} | {:.0}% | {:.0} | {} | {} | {:.0}% | {} |",
        run.load.ops_per_s,
        100.0 * run.load.ops_per_s / calm,
        run.load.longest_gap_ms,
        run.view_changes,
        run.peak_memory_mib,
        attackers.fold(0.0, |sum, process| sum + process.cpu_percent),
        if run.passed { "passed".into() } else { Vec::from_iter(failed.map(|it| it.property)).join(", ") },
    );
}

pub async fn measure(wanted: &Wanted) {
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/scenarios").read_dir().unwrap();
    let mut attacks = Vec::from_iter(files.map(|file| Scenario::load(&file.unwrap().path()).unwrap()));
    attacks.retain(|scenario| scenario.name.starts_with("attack-") && wanted.has(&scenario.name));
    let size = |scenario: &Scenario| scenario.founders(Mode::Pbft);
    attacks.sort_by_key(|scenario| (size(scenario), scenario.name.clone()));
    if attacks.is_empty() {
        return;
    }
    println!("\n| Attack | op/s | Share | Longest pause ms | View changes | Memory MiB | Attacker's CPU | Verdict |");
    println!("|---|--:|--:|--:|--:|--:|--:|---|");
    for same_size in attacks.chunk_by(|a, b| size(a) == size(b)) {
        let calm = async || {
            let text = format!("duration = '1s'\nreplicas = {}", size(&same_size[0]));
            let run = play(Scenario::parse("calm", &text).unwrap()).await;
            print(&format!("none, {} voters", size(&same_size[0])), &run, run.load.ops_per_s);
            run.load.ops_per_s
        };
        let mut before = calm().await;
        for group in same_size.chunks(ATTACKS_PER_CALM_RUN) {
            let mut runs = Vec::new();
            for scenario in group {
                runs.push((&scenario.name, play(scenario.clone()).await));
            }
            let after = calm().await;
            runs.iter().for_each(|(name, run)| print(name, run, f64::midpoint(before, after)));
            before = after;
        }
    }
}
