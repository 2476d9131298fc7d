//! A module against the built-in application that it copies, and what a hostile one takes from other keys.

use std::time::Instant;

use quorate::loadgen::{self, Generator, Load, Performed, Service, Task, Workload};
use quorate::{Client, Operation};
use quorate_types::membership::Mode;

use crate::lab::{Lab, TIMEOUT, program};
use crate::{Table, Wanted, load};

const ROUNDS: usize = 3;
/// From `make examples`.
const COUNTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/examples/counter-rust.wasm");

/// It sends one operation again and again, whatever the task.
#[derive(Clone)]
struct Repeating<T>(Client, Operation<T>);

impl<T: Clone + Send + Sync + 'static> Service for Repeating<T> {
    async fn perform(&mut self, tasks: Vec<Task>) -> Vec<Performed> {
        let replies = self.0.run_all(vec![self.1.clone(); tasks.len()]).await;
        replies.into_iter().map(|reply| reply.map_or(Performed::Failed, |reply| Performed::In(reply.request))).collect()
    }
}

fn repeating<T: Clone>(lab: &Lab, key: &quorate::SecretKey, load: Load, operation: Operation<T>) -> Vec<Repeating<T>> {
    let clients = loadgen::clients(&lab.cluster, std::slice::from_ref(key), TIMEOUT, load);
    clients.into_iter().map(|client| Repeating(client, operation.clone())).collect()
}

async fn rate<T: Clone + Send + Sync + 'static>(lab: &Lab, operation: Operation<T>) -> f64 {
    let load = Load { size: 1, ..load(Workload::Append, 8, 1024) };
    let report = loadgen::drive(&repeating(lab, &lab.key, load, operation), load).await;
    assert_eq!(report.errors, 0);
    report.ops_per_s
}

fn deploy(lab: &Lab, name: &str, file: &[u8]) {
    let (mut command, layout) = (std::process::Command::new(program()), lab.replicas.layout());
    let path = layout.0.join("module.wasm");
    std::fs::write(&path, file).unwrap();
    command.args(["admin", "deploy", name]).arg(path).arg("--cluster").arg(layout.cluster_file());
    let ran = command.arg("--key").arg(layout.admin_key()).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}

fn row(table: &mut Table, name: &str, mut pairs: Vec<(f64, f64)>, more: &str) {
    let ratios = Vec::from_iter(pairs.iter().map(|(anchor, figure)| format!("{:.2}", figure / anchor))).join(", ");
    pairs.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
    let (anchor, figure) = pairs[pairs.len() / 2];
    table.row(format_args!("{name} | {figure:.0} | {anchor:.0} | {ratios} | {more}"));
}

/// As much as the limits allow of what costs the compiler most for its weight.
fn slow_to_compile() -> Vec<u8> {
    let function = format!("(func (param i32) (result i32) i32.const 0 {})", "local.get 0 br_if 0 ".repeat(49_990));
    wat::parse_str(format!("(module (memory 1) (func (export \"call\")) {})", function.repeat(20))).unwrap()
}

pub async fn measure(wanted: &Wanted) {
    let mut table = Table::of("Modules | Operations a second | `kv add` alone | Ratio in each round | Also");
    let add = || Operation::add("total", 1);
    if wanted.has("modules: counter") {
        let (lab, mut pairs) = (Lab::smallest(Mode::Pbft), Vec::new());
        deploy(&lab, "counter", &std::fs::read(COUNTER).expect("run `make examples` first"));
        for _ in 0..ROUNDS {
            pairs.push((
                rate(&lab, add()).await,
                rate(&lab, Operation::call("counter".parse().unwrap(), "add 1")).await,
            ));
        }
        row(&mut table, "The counter in Rust", pairs, &format!("{} MiB", lab.memory()));
    }
    let hostile = wat::parse_str(include_str!("../../tests/modules/hostile.wat")).unwrap();
    for way in ["loop", "loop, unordered", "recursion", "memory", "fill", "output", "writes", "gets", "scans", "hashes"]
    {
        if !wanted.has(&format!("modules: hostile {way}")) {
            continue;
        }
        let (lab, mut pairs) = (Lab::smallest(Mode::Pbft), Vec::new());
        deploy(&lab, "hostile", &hostile);
        let key = quorate::load_key(lab.replicas.layout().client_key()).unwrap();
        let (call, flat_out) = (
            if way.ends_with("unordered") { Operation::call_read } else { Operation::call },
            load(Workload::Append, 4, 256),
        );
        let calm = rate(&lab, add()).await;
        let attack =
            Generator::start(&repeating(&lab, &key, flat_out, call("hostile".parse().unwrap(), way)), flat_out);
        pairs.push((calm, rate(&lab, add()).await));
        let refused = attack.report().errors;
        row(&mut table, &format!("`kv add` beside {way}"), pairs, &format!("{refused} refused, {} MiB", lab.memory()));
    }
    if wanted.has("modules: compile") {
        let (lab, file) = (Lab::smallest(Mode::Pbft), slow_to_compile());
        let (load, began) = (Load { rate: Some(1000), ..load(Workload::Append, 1, 1024) }, Instant::now());
        let others = Generator::start(&repeating(&lab, &lab.key, load, add()), load);
        tokio::task::block_in_place(|| deploy(&lab, "slow", &file));
        let report = others.report();
        println!(
            "\nThe slowest module to compile was deployed in {:.1?}. Meanwhile the slowest `kv add` took {:.0} ms, {} failed, and a replica used {} MiB.",
            began.elapsed(),
            report.max_ms,
            report.errors,
            lab.memory()
        );
    }
}
