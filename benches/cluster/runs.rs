//! One run each: both modes under other loads, faults, sizes and distances.

use std::time::Duration;

use quorate::loadgen::{Load, Report, Workload};
use quorate::testnet::Scenario;
use quorate_types::membership::Mode;
use rustix::process::Signal;

use crate::lab::{Lab, play, program};
use crate::{DURATION, Table, WARM_UP, Wanted, audit, load};

const OUTAGE: Duration = Duration::from_secs(3);
const RETENTION: &str = "retain_blocks = 100\n";

#[derive(Clone, Copy, PartialEq)]
pub enum Twist {
    None,
    Voters(u16),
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

fn runs() -> Vec<(String, Mode, Load, Twist)> {
    let (packed, moderate) = (load(Workload::Append, 8, 4096), load(Workload::Append, 8, 128));
    let get = |clients, inflight| Load { keys: 10_000, ..load(Workload::Get, clients, inflight) };
    let transfer = Load { keys: 100_000, duration: 2 * DURATION, ..load(Workload::Transfer, 8, 1024) };
    let in_both_modes = [
        ("get, one client", get(1, 1), Twist::None),
        ("transfer, one hot account", Load { hot: true, ..transfer }, Twist::Audit),
        ("append, 8 × 128", moderate, Twist::None),
        ("fault: leader killed", moderate, Twist::KillLeader),
        ("fault: follower frozen", moderate, Twist::FreezeFollower),
        ("fault: no quorum for 3 s", moderate, Twist::LoseQuorum),
        ("fault: rolling restart", Load { duration: 2 * DURATION, ..moderate }, Twist::RollingRestart),
        ("fault: none, with a learner", moderate, Twist::Learner),
        ("fault: learner frozen", moderate, Twist::FreezeLearner),
    ];
    let in_paxos = [
        ("fault: switch to pbft", moderate, Twist::SwitchMode),
        ("get, one client, quorum reads", get(1, 1), Twist::QuorumReads),
        ("get, 8 × 1024", get(8, 1024), Twist::None),
        ("append, one client", load(Workload::Append, 1, 1), Twist::None),
        ("append, one signature each", Load { sign_each: true, ..load(Workload::Append, 16, 128) }, Twist::None),
        ("append, 8 × 4096", packed, Twist::None),
        ("put, 8 × 1024", load(Workload::Put, 8, 1024), Twist::None),
        ("transfer, 8 × 1024", transfer, Twist::None),
    ];
    let named = |mode| move |(name, load, twist)| (format!("{mode}: {name}"), mode, load, twist);
    let mut runs = Vec::from_iter(in_both_modes.map(named(Mode::Pbft)));
    runs.extend(in_both_modes.into_iter().chain(in_paxos).map(named(Mode::Paxos)));
    let mut scale = |name, load, twist| runs.push((format!("scale: {name}"), Mode::Pbft, load, twist));
    for voters in [4, 7, 10, 16] {
        scale(format!("{voters} voters, 8 × 1024"), load(Workload::Append, 8, 1024), Twist::Voters(voters));
        scale(format!("{voters} voters, one client"), load(Workload::Append, 1, 1), Twist::Voters(voters));
    }
    for (size, inflight) in [(16, 4096), (1 << 10, 512), (16 << 10, 32), (256 << 10, 2), (1 << 20, 1)] {
        scale(format!("{size} bytes, 8 × {inflight}"), Load { size, inflight, ..packed }, Twist::None);
    }
    runs
}

pub async fn measure(wanted: &Wanted) {
    let mut table = Table::of("Run | op/s | p50 ms | p99 ms | Longest gap ms | Memory MiB | Disk MiB");
    let cells = |Report { ops_per_s, p50_ms, p99_ms, longest_gap_ms, .. }| {
        format!("{ops_per_s} | {p50_ms:.1} | {p99_ms:.1} | {longest_gap_ms:.0}")
    };
    for (name, mode, load, twist) in runs().into_iter().filter(|(name, ..)| wanted.has(name)) {
        let (mut lab, report) = run(mode, load, twist).await;
        table.row(format_args!("{name} | {} | {} | {}", cells(report), lab.memory(), lab.disk()));
        if twist == Twist::Audit {
            for audit::Step { command, ops_per_s, memory } in audit::measure(&mut lab.replicas) {
                table.row(format_args!("`{command}` of that chain | {ops_per_s:.0} | | | | {memory} |"));
            }
        }
    }
    for (delay, clients, inflight) in [(10, 1, 1), (10, 8, 4096), (50, 1, 1), (50, 8, 4096)] {
        let name = format!("scale: {delay} ms each way, {clients} × {inflight}");
        if wanted.has(&name) {
            let text = format!("duration = '1s'\n[[event]]\nat = '0s'\ndo.link = {{ delay = '{delay}ms' }}");
            let run = play(Scenario::parse(&name, &text).unwrap(), load(Workload::Append, clients, inflight)).await;
            table.row(format_args!("{name} | {} | {} |", cells(run.load), run.peak_memory_mib));
        }
    }
}

pub async fn run(mode: Mode, load: Load, twist: Twist) -> (Lab, Report) {
    let voters = match twist {
        Twist::Voters(voters) => voters,
        Twist::SwitchMode => Mode::Pbft.fewest_voters() as u16,
        _ => mode.fewest_voters() as u16,
    };
    let settings = match twist {
        Twist::Audit => String::new(),
        Twist::QuorumReads => format!("{RETENTION}reads = 'quorum'"),
        _ => RETENTION.into(),
    };
    let mut lab = Lab::start(mode, voters, matches!(twist, Twist::Learner | Twist::FreezeLearner).into(), &settings);
    if matches!(load.workload, Workload::Get | Workload::Put) {
        lab.fill(load).await;
    }
    let (report, ()) = tokio::join!(lab.run(load), strike(&mut lab, twist));
    (lab, report)
}

async fn strike(lab: &mut Lab, twist: Twist) {
    tokio::time::sleep(WARM_UP + DURATION / 3).await;
    match twist {
        Twist::None | Twist::Voters(_) | Twist::QuorumReads | Twist::Learner | Twist::Audit => {}
        Twist::KillLeader => {
            let leader = lab.leader().await;
            lab.replicas.stop(leader, Signal::KILL).unwrap();
        }
        Twist::FreezeFollower => lab.replicas.signal((lab.leader().await + 1) % lab.voters, Signal::STOP).unwrap(),
        Twist::FreezeLearner => lab.replicas.signal(lab.voters, Signal::STOP).unwrap(),
        Twist::SwitchMode => {
            let (mut admin, layout) = (std::process::Command::new(program()), lab.replicas.layout());
            admin.args(["admin", "set-mode", "pbft", "--key"]).arg(layout.admin_key());
            admin.arg("--cluster").arg(layout.cluster_file());
            assert!(tokio::task::spawn_blocking(move || admin.output()).await.unwrap().unwrap().status.success());
        }
        Twist::RollingRestart => {
            for id in 0..lab.voters {
                tokio::task::block_in_place(|| lab.replicas.stop(id, Signal::TERM)).unwrap();
                lab.replicas.start(id, &[]).unwrap();
                // As `/readyz` would say.
                while lab.status(id).await.is_none_or(|status| status.hindrance.is_some()) {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        Twist::LoseQuorum => {
            (1..3).for_each(|id| lab.replicas.signal(id, Signal::STOP).unwrap());
            tokio::time::sleep(OUTAGE).await;
            (1..3).for_each(|id| lab.replicas.signal(id, Signal::CONT).unwrap());
        }
    }
}
