//! Prints the first seed that fails, if any, with its property. `tests/mutants/run` builds this and not the daemon.
//!
//! Usage: `first_failure pbft|paxos SEEDS usual|etcd`

use quorate_sim::Choices;
use quorate_types::membership::Mode;

fn main() {
    let mut arguments = std::env::args().skip(1);
    let mode = if arguments.next().expect("a mode is given") == "paxos" { Mode::Paxos } else { Mode::Pbft };
    let seeds = arguments.next().and_then(|count| count.parse().ok()).expect("a count of seeds is given");
    let etcd = arguments.next().expect("a workload is given") == "etcd";
    let summary = quorate_sim::campaign(0..seeds, &Choices { mode, etcd, ..Choices::default() }, |so_far| {
        so_far.violations.is_empty()
    });
    if let Some((seed, violation)) = summary.violations.first() {
        println!("{seed} | {}", violation.property.name());
    }
}
