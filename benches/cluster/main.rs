//! The figures in `docs/performance.md`: every replica process and the load, all on this machine.
//!
//! Arguments choose the runs whose names contain them.

mod attacks;
mod audit;
mod etcd;

use std::path::Path;
use std::time::Duration;

use etcd::Etcd;
use quorate::internals::bench::{self, Load, Report, Workload};
use quorate::internals::client::survey::{statuses, survey};
use quorate::internals::config::layout::{Blueprint, Layout};
use quorate::internals::crypto::Mode;
use quorate::internals::message::{ToClient, ToReplica};
use quorate::internals::testnet::{LocalCluster, PortRange};
use quorate::{Cluster, SecretKey};
use rustix::process::Signal;

const PROGRAM: &str = env!("CARGO_BIN_EXE_quorate");
const DURATION: Duration = Duration::from_secs(10);
const OUTAGE: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(10);
/// So that no run can fill the disk.
const RETENTION: &str = "retain_blocks = 100\n";

#[derive(Clone, Copy)]
enum Setup {
    /// The smallest cluster that survives a fault.
    Quorate(Mode, Twist),
    Etcd,
}

#[derive(Clone, Copy, PartialEq)]
enum Twist {
    None,
    QuorumReads,
    KillLeader,
    FreezeFollower,
    /// Two replicas are frozen for `OUTAGE`, which is longer than their connections last.
    LoseQuorum,
    Learner,
    FreezeLearner,
    /// Four replicas start under Paxos.
    SwitchMode,
    /// Each in turn gets SIGTERM, and is started again.
    RollingRestart,
    /// Every block is kept, and then exported and audited.
    Audit,
}

fn load(workload: Workload, clients: u32, inflight: u32) -> Load {
    let (duration, warm_up, rate) = (DURATION, None, None);
    Load {
        workload,
        clients,
        inflight,
        size: 128,
        duration,
        warm_up,
        rate,
        keys: 1_000_000,
        sign_each: false,
        hot: false,
    }
}

fn runs() -> Vec<(String, Load, Setup)> {
    let (packed, moderate) = (load(Workload::Append, 8, 4096), load(Workload::Append, 8, 128));
    let get = |clients, inflight| Load { keys: 10_000, ..load(Workload::Get, clients, inflight) };
    let transfer = Load { keys: 100_000, duration: 3 * DURATION, ..load(Workload::Transfer, 8, 1024) };
    let in_both_modes = [
        (
            "append, one signature each, 16 × 128",
            Load { sign_each: true, ..load(Workload::Append, 16, 128) },
            Twist::None,
        ),
        ("append, 8 × 4096", packed, Twist::None),
        ("append, 8 × 4096, for a minute", Load { duration: 6 * DURATION, ..packed }, Twist::None),
        ("put, 8 × 1024", load(Workload::Put, 8, 1024), Twist::None),
        ("get, 8 × 1024", get(8, 1024), Twist::None),
        ("transfer, 8 × 1024", transfer, Twist::Audit),
        ("transfer, 8 × 1024, one hot account", Load { hot: true, ..transfer }, Twist::None),
        ("append, one client", load(Workload::Append, 1, 1), Twist::None),
        ("get, one client", get(1, 1), Twist::None),
        ("append, 8 × 128", moderate, Twist::None),
        ("append, 8 × 128, leader killed", moderate, Twist::KillLeader),
        ("append, 8 × 128, follower frozen", moderate, Twist::FreezeFollower),
        ("append, 8 × 128, no quorum for 3 s", moderate, Twist::LoseQuorum),
        ("append, 8 × 128, rolling restart", Load { duration: 2 * DURATION, ..moderate }, Twist::RollingRestart),
        ("append, 8 × 128, a learner", moderate, Twist::Learner),
        ("append, 8 × 128, a learner frozen", moderate, Twist::FreezeLearner),
    ];
    let mut runs = Vec::new();
    for mode in [Mode::Pbft, Mode::Paxos] {
        runs.extend(
            in_both_modes.map(|(name, load, twist)| (format!("{mode}: {name}"), load, Setup::Quorate(mode, twist))),
        );
    }
    let paxos = |twist| Setup::Quorate(Mode::Paxos, twist);
    runs.push(("paxos: get, one client, quorum reads".into(), get(1, 1), paxos(Twist::QuorumReads)));
    runs.push(("paxos to pbft: append, 8 × 128".into(), moderate, paxos(Twist::SwitchMode)));
    for clients in [8, 32] {
        let put = Load { size: 1024, keys: 100_000, duration: 2 * DURATION, ..load(Workload::Put, clients, 128) };
        let sides = [
            ("etcd", "", put, Setup::Etcd),
            ("paxos", "", put, paxos(Twist::None)),
            ("paxos", ", one signature each", Load { sign_each: true, ..put }, paxos(Twist::None)),
            ("paxos", ", leader killed", put, paxos(Twist::KillLeader)),
        ];
        runs.extend(
            sides.map(|(side, how, load, setup)| (format!("{side}: put 1 KiB, {clients} × 128{how}"), load, setup)),
        );
    }
    runs
}

#[tokio::main]
async fn main() {
    let parts: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |name: &str| parts.is_empty() || parts.iter().any(|part| name.contains(part));
    println!(
        "| Run | op/s | p50 ms | p99 ms | Longest gap ms | Errors | Memory MiB | Disk MiB |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    for (name, load, setup) in runs() {
        if !wanted(&name) {
            continue;
        }
        // Not the system's temporary folder, which may be in memory, where a sync costs nothing.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (Report { ops_per_s, p50_ms, p99_ms, longest_gap_ms, errors, .. }, memory, steps) = match setup {
            Setup::Quorate(mode, twist) => measure(folder.path(), load, mode, twist).await,
            Setup::Etcd => {
                let etcd = Etcd::start(folder.path());
                (etcd.run(load).await, etcd.pids().filter_map(peak_mebibytes).max().unwrap(), Vec::new())
            }
        };
        let disk = folder.path().read_dir().unwrap().map(|node| folder_mebibytes(&node.unwrap().path())).max().unwrap();
        println!(
            "| {name} | {ops_per_s} | {p50_ms:.1} | {p99_ms:.1} | {longest_gap_ms:.0} | {errors} | {memory} | {disk} |"
        );
        for audit::Step { command, ops_per_s, memory } in steps {
            println!("| `{command}` of that chain | {ops_per_s:.0} | | | | | {memory} | |");
        }
    }
    attacks::measure(wanted).await;
}

/// Returns the load's report, the most memory that any replica used, and any steps that followed.
async fn measure(folder: &Path, load: Load, mode: Mode, twist: Twist) -> (Report, u64, Vec<audit::Step>) {
    let voters = if twist == Twist::SwitchMode { Mode::Pbft } else { mode }.fewest_voters() as u16;
    let learners = matches!(twist, Twist::Learner | Twist::FreezeLearner).into();
    let (layout, ports) = (Layout(folder.into()), PortRange::reserve(voters + learners).unwrap());
    let cluster = layout.create(Blueprint { learners, ..Blueprint::new(mode, voters, ports.base) }).unwrap();
    let key = quorate::load_key(layout.admin_key()).unwrap();
    let mut replicas = LocalCluster::new(PROGRAM, layout);
    let settings = match twist {
        Twist::Audit => String::new(),
        Twist::QuorumReads => format!("{RETENTION}reads = 'quorum'"),
        _ => RETENTION.into(),
    };
    for id in 0..voters + learners {
        let file = replicas.layout().node_file(id);
        std::fs::write(&file, std::fs::read_to_string(&file).unwrap() + &settings).unwrap();
        replicas.start(id, &[]).unwrap();
    }
    if load.workload == Workload::Get {
        let fill = Load { workload: Workload::Put, clients: 8, inflight: 1024, duration: DURATION / 2, ..load };
        bench::run(&cluster, &key, TIMEOUT, fill).await.unwrap();
    }
    let strike = async {
        tokio::time::sleep(DURATION / 3).await;
        match twist {
            Twist::None | Twist::QuorumReads | Twist::Learner | Twist::Audit => {}
            Twist::KillLeader => drop(replicas.stop(leader(&cluster, &key).await, Signal::KILL).unwrap()),
            Twist::FreezeFollower => {
                replicas.signal((leader(&cluster, &key).await + 1) % voters, Signal::STOP).unwrap()
            }
            Twist::FreezeLearner => replicas.signal(voters, Signal::STOP).unwrap(),
            Twist::SwitchMode => {
                let mut admin = std::process::Command::new(PROGRAM);
                admin.args(["admin", "set-mode", "pbft", "--key"]).arg(replicas.layout().admin_key());
                admin.arg("--cluster").arg(replicas.layout().cluster_file());
                assert!(tokio::task::spawn_blocking(move || admin.output()).await.unwrap().unwrap().status.success());
            }
            Twist::RollingRestart => {
                for id in 0..voters {
                    tokio::task::block_in_place(|| replicas.stop(id, Signal::TERM)).unwrap();
                    replicas.start(id, &[]).unwrap();
                    while !is_ready(&cluster, &key, id).await {
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
            Twist::LoseQuorum => {
                (1..3).for_each(|id| replicas.signal(id, Signal::STOP).unwrap());
                tokio::time::sleep(OUTAGE).await;
                (1..3).for_each(|id| replicas.signal(id, Signal::CONT).unwrap());
            }
        }
    };
    let (report, ()) = tokio::join!(bench::run(&cluster, &key, TIMEOUT, load), strike);
    let memory = (0..voters + learners).filter_map(|id| replicas.pid(id)).filter_map(peak_mebibytes).max().unwrap();
    (report.unwrap(), memory, if twist == Twist::Audit { audit::measure(&mut replicas) } else { Vec::new() })
}

/// As `/readyz` would say.
async fn is_ready(cluster: &Cluster, key: &SecretKey, id: u16) -> bool {
    statuses(cluster, key, TIMEOUT).await.answers[&id].as_ref().is_ok_and(|status| status.hindrance.is_none())
}

async fn leader(cluster: &Cluster, key: &SecretKey) -> u16 {
    let pick = |message| if let ToClient::Leader(leadership) = message { Some(leadership) } else { None };
    let answers = survey(cluster, key, ToReplica::Status, TIMEOUT, pick).await;
    answers.answers.into_values().flatten().max_by_key(|leadership| leadership.view).unwrap().leader
}

fn folder_mebibytes(folder: &Path) -> u64 {
    let usage = std::process::Command::new("du").arg("-sm").arg(folder).output().unwrap().stdout;
    String::from_utf8_lossy(&usage).split_whitespace().next().unwrap().parse().unwrap()
}

/// `None` once the process has ended.
fn peak_mebibytes(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(Path::new("/proc").join(pid.to_string()).join("status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024)
}
