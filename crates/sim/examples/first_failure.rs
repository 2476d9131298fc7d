//! Prints the first seed that fails, if any, with its property. `tests/mutants/run` builds this and not the daemon.
//!
//! Usage: `first_failure pbft|paxos SEEDS usual|etcd [PROPERTY]`. With a property, other failures are passed over.

use quorate_sim::{Choices, Plan, run};
use quorate_types::membership::Mode;
use rayon::prelude::*;

fn main() {
    let mut arguments = std::env::args().skip(1);
    let mode = if arguments.next().expect("a mode is given") == "paxos" { Mode::Paxos } else { Mode::Pbft };
    let seeds = arguments.next().and_then(|count| count.parse().ok()).expect("a count of seeds is given");
    let etcd = arguments.next().expect("a workload is given") == "etcd";
    let (choices, wanted) = (Choices { mode, etcd, ..Choices::default() }, arguments.next());
    let failure = |seed| {
        let violation = run(Plan::draw(seed, &choices), false).violation?;
        wanted.as_ref().is_none_or(|wanted| wanted == violation.property.name()).then_some((seed, violation))
    };
    let round = 4 * rayon::current_num_threads();
    let seeds = Vec::from_iter(0..seeds);
    if let Some((seed, violation)) =
        seeds.chunks(round).find_map(|some| some.par_iter().copied().find_map_first(failure))
    {
        println!("{seed} | {}", violation.property.name());
        eprintln!("{violation}");
    }
}
