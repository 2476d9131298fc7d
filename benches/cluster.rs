//! The figures in `docs/performance.md`: four replica processes and the load, all on this machine.
//!
//! Arguments choose the runs whose names contain them.

use std::path::Path;
use std::time::Duration;

use quorate::internals::bench::{self, Load, Report, Workload};
use quorate::internals::config::layout::{Blueprint, Layout};
use quorate::internals::testnet::{LocalCluster, PortRange};
use rustix::process::Signal;

const REPLICAS: u16 = 4;
const DURATION: Duration = Duration::from_secs(10);
const OUTAGE: Duration = Duration::from_secs(3);
/// So that no run can fill the disk.
const RETENTION: &str = "retain_blocks = 100\n";

#[derive(Clone, Copy)]
enum Fault {
    None,
    KillPrimary,
    FreezeBackup,
    /// Two replicas are frozen for `OUTAGE`, which is longer than their connections last.
    LoseQuorum,
}

fn load(workload: Workload, clients: u32, inflight: u32, sign_each: bool) -> Load {
    Load { workload, clients, inflight, size: 128, duration: DURATION, keys: 1_000_000, sign_each }
}

#[tokio::main]
async fn main() {
    let (signed, packed) = (load(Workload::Append, 16, 128, true), load(Workload::Append, 8, 4096, false));
    let moderate = load(Workload::Append, 8, 128, false);
    let runs = [
        ("append, one signature each, 16 × 128", signed, Fault::None),
        ("append, packed, 8 × 4096", packed, Fault::None),
        ("put, packed, 8 × 1024", load(Workload::Put, 8, 1024, false), Fault::None),
        ("append, one client, 1 × 1", load(Workload::Append, 1, 1, false), Fault::None),
        ("append, packed, 8 × 128", moderate, Fault::None),
        ("the same, with the primary killed", moderate, Fault::KillPrimary),
        ("the same, with a backup frozen", moderate, Fault::FreezeBackup),
        ("the same, with no quorum for 3 s", moderate, Fault::LoseQuorum),
        ("append, packed, 8 × 4096, for a minute", Load { duration: 6 * DURATION, ..packed }, Fault::None),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!(
        "| Run | op/s | p50 ms | p99 ms | Longest gap ms | Errors | Memory MiB | Disk MiB |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    for (name, load, fault) in runs {
        if wanted.is_empty() || wanted.iter().any(|part| name.contains(part)) {
            let (Report { ops_per_s, p50_ms, p99_ms, longest_gap_ms, errors, .. }, memory, disk) =
                measure(load, fault).await;
            println!(
                "| {name} | {ops_per_s} | {p50_ms:.1} | {p99_ms:.1} | {longest_gap_ms:.0} | {errors} | {memory} | {disk} |"
            );
        }
    }
}

/// Returns the load's report, the most memory that any replica used, and the largest data folder at the end.
async fn measure(load: Load, fault: Fault) -> (Report, u64, u64) {
    // Not the system's temporary folder, which may be in memory, where a sync costs nothing.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (layout, ports) = (Layout(folder.path().into()), PortRange::reserve(REPLICAS).unwrap());
    let cluster = layout.create(Blueprint::new(REPLICAS, ports.base)).unwrap();
    let key = quorate::load_key(layout.client_key()).unwrap();
    let mut replicas = LocalCluster::new(env!("CARGO_BIN_EXE_quorate"), layout);
    for id in 0..REPLICAS {
        let file = replicas.layout().node_file(id);
        std::fs::write(&file, std::fs::read_to_string(&file).unwrap() + RETENTION).unwrap();
        replicas.start(id, &[]).unwrap();
    }
    let strike = async {
        tokio::time::sleep(DURATION / 3).await;
        match fault {
            Fault::None => {}
            Fault::KillPrimary => drop(replicas.stop(0, Signal::KILL).unwrap()),
            Fault::FreezeBackup => replicas.signal(2, Signal::STOP).unwrap(),
            Fault::LoseQuorum => {
                (2..4).for_each(|id| replicas.signal(id, Signal::STOP).unwrap());
                tokio::time::sleep(OUTAGE).await;
                (2..4).for_each(|id| replicas.signal(id, Signal::CONT).unwrap());
            }
        }
    };
    let (report, ()) = tokio::join!(bench::run(&cluster, &key, Duration::from_secs(10), load), strike);
    let peak = (0..REPLICAS).filter_map(|id| replicas.pid(id)).map(peak_mebibytes).max().unwrap();
    let disk = (0..REPLICAS).map(|id| folder_mebibytes(&replicas.layout().node(id))).max().unwrap();
    (report.unwrap(), peak, disk)
}

fn folder_mebibytes(folder: &Path) -> u64 {
    let usage = std::process::Command::new("du").arg("-sm").arg(folder).output().unwrap().stdout;
    String::from_utf8_lossy(&usage).split_whitespace().next().unwrap().parse().unwrap()
}

fn peak_mebibytes(pid: u32) -> u64 {
    let status = std::fs::read_to_string(Path::new("/proc").join(pid.to_string()).join("status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}
