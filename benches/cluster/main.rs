//! The figures in `docs/performance.md`: every replica process and the load, all on this machine.
//!
//! Arguments choose the runs whose names contain them.

mod attacks;
mod audit;
mod curve;
mod etcd;
mod etcd_api;
mod floor;
mod interfaces;
mod lab;
mod ledger;
mod model;
mod modules;
mod peers;
mod ratios;
mod repair;
mod runs;
mod steps;
mod targets;
mod token;

use std::time::Duration;

use quorate::loadgen::{Load, Workload};

/// As in `quorate bench`.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const DURATION: Duration = Duration::from_secs(10);
const WARM_UP: Duration = Duration::from_secs(2);

struct Wanted(Vec<String>);

impl Wanted {
    fn has(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|part| name.contains(part))
    }
}

/// Its head is printed with its first row.
struct Table(Option<&'static str>);

impl Table {
    fn of(columns: &'static str) -> Self {
        Self(Some(columns))
    }

    fn row(&mut self, cells: std::fmt::Arguments<'_>) {
        if let Some(columns) = self.0.take() {
            println!("\n| {columns} |\n|---|{}", "--:|".repeat(columns.matches('|').count()));
        }
        println!("| {cells} |");
    }
}

fn load(workload: Workload, clients: u32, inflight: u32) -> Load {
    let (size, keys, duration, warm_up, operations) = (128, 1_000_000, DURATION, Some(WARM_UP), None);
    Load {
        workload,
        clients,
        inflight,
        size,
        duration,
        operations,
        warm_up,
        rate: None,
        keys,
        sign_each: false,
        hot: false,
    }
}

#[tokio::main]
async fn main() {
    if floor::serve_if_asked() {
        return;
    }
    let wanted = &Wanted(std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect());
    steps::measure(wanted);
    targets::measure(wanted).await;
    runs::measure(wanted).await;
    repair::measure(wanted).await;
    token::measure(wanted).await;
    ledger::measure(wanted).await;
    interfaces::measure(wanted).await;
    modules::measure(wanted).await;
    etcd_api::measure(wanted).await;
    curve::measure(wanted).await;
    attacks::measure(wanted).await;
    model::measure(wanted);
}
