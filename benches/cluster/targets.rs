//! The goals for speed. Each is a ratio to an anchor that is measured in turn with it.

use std::time::{Duration, Instant};

use quorate::loadgen::{self, Load, Performed, Report, Service, Task, Workload};
use quorate::testnet::Scenario;
use quorate::{Client, Operation};
use quorate_app::kv;
use quorate_types::codec;
use quorate_types::membership::Mode;
use rustix::process::Signal;
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;

use crate::etcd::Etcd;
use crate::floor::StorageFloor;
use crate::lab::{Lab, TIMEOUT, play, scratch};
use crate::peers::{HotStuff, TigerBeetle};
use crate::ratios::Goal::{AtLeast, AtMost};
use crate::ratios::{Pair, Ratios};
use crate::runs::{self, Twist};
use crate::{DURATION, WARM_UP, Wanted, load, steps};

const ACCOUNTS: u64 = 100_000;
const MODES: [Mode; 2] = [Mode::Pbft, Mode::Paxos];
const UPLINK_MEGABITS: f64 = 50.0;

/// With the peak memory so far.
async fn run(lab: &Lab, load: Load) -> (Report, u64) {
    (lab.run(load).await, lab.memory())
}

async fn run_afresh(mode: Mode, load: Load) -> (Report, u64) {
    let lab = Lab::smallest(mode);
    run(&lab, load).await
}

async fn filled(mode: Mode, load: Load) -> Lab {
    let lab = Lab::smallest(mode);
    lab.fill(load).await;
    lab
}

/// On a new ledger, in each mode.
async fn transfers(clients: u32, inflight: u32, count: u64) -> [(Report, u64); 2] {
    let (keys, operations, duration) = (ACCOUNTS, Some(count), 60 * DURATION);
    let load = Load { keys, operations, duration, warm_up: None, ..load(Workload::Transfer, clients, inflight) };
    [run_afresh(MODES[0], load).await, run_afresh(MODES[1], load).await]
}

pub async fn measure(wanted: &Wanted) {
    let (mut ratios, has) = (Ratios::new(), |name| wanted.has(&format!("target: {name}")));
    let (packed, put) = (load(Workload::Append, 8, 4096), load(Workload::Put, 8, 1024));
    // Long enough to take in a compaction or two.
    let lasting = Load { duration: 3 * DURATION, ..put };
    let tigerbeetle = |count, batch| TigerBeetle::given().map(|it| it.transfers_per_second(ACCOUNTS, count, batch));
    if has("transfers") {
        let rows = [("transfer, op/s", "TigerBeetle", AtLeast(1.0)), ("the same, Paxos", "the same", AtLeast(1.5))];
        let round = async || {
            let (count, anchor) = (1_000_000, tigerbeetle(1_000_000, None));
            transfers(8, 1024, count).await.map(|ours| Pair::of_rate(&ours, anchor))
        };
        ratios.measure(rows, round).await;
    }
    if has("put") {
        let (lab, mut floor) = (filled(Mode::Pbft, put).await, StorageFloor::with_keys(put.keys));
        let round = async || [Pair::of_rate(&run(&lab, lasting).await, lab.once_quiet(|| floor.measure()).await)];
        ratios.measure([("put, a million keys, op/s", "storage floor", AtLeast(1.2))], round).await;
    }
    if has("ten million") {
        let larger = Load { keys: 10 * put.keys, duration: 6 * DURATION, ..put };
        let (small, large) = (filled(Mode::Pbft, put).await, filled(Mode::Pbft, larger).await);
        let round = async || {
            let anchor = large.once_quiet(|| small.run(lasting)).await.await.ops_per_s;
            [Pair::of_rate(&small.once_quiet(|| run(&large, larger)).await.await, anchor)]
        };
        ratios.measure([("put, ten million keys, op/s", "a million", AtLeast(0.7))], round).await;
    }
    if has("signatures") {
        let each = Load { sign_each: true, ..load(Workload::Append, 16, 128) };
        let round = async || [Pair::of_rate(&run_afresh(Mode::Pbft, each).await, steps::signature_floor())];
        ratios.measure([("append, one signature each, op/s", "signature floor", AtLeast(0.5))], round).await;
    }
    if has("append") {
        let hotstuff = || HotStuff::given().map(|it| it.peak(packed.size));
        let round = async || [Pair::of_rate(&run_afresh(Mode::Pbft, packed).await, hotstuff())];
        ratios.measure([("append, packed, op/s", "HotStuff", AtLeast(1.3))], round).await;
    }
    if has("one client") {
        let rows = [("one client, ms", "TigerBeetle", AtMost(2.0)), ("the same, Paxos", "the same", AtMost(1.0))];
        let round = async || {
            let anchor = tigerbeetle(4000, Some(1)).map(|rate| 1000.0 / rate);
            transfers(1, 1, 4000).await.map(|(ours, _)| Pair::new(1000.0 / ours.ops_per_s, anchor))
        };
        ratios.measure(rows, round).await;
    }
    if has("read under load") {
        let (lab, get) = (filled(Mode::Pbft, put).await, load(Workload::Get, 1, 128));
        let get = Load { rate: Some(100), duration: lasting.duration, ..get };
        let round = async || {
            // In the writers' runtime, a read would wait behind their thousand tasks.
            let (reading, runtime) = (lab.run(get), Builder::new_current_thread().enable_all().build().unwrap());
            let (writes, reads) = tokio::join!(lab.run(lasting), spawn_blocking(move || runtime.block_on(reading)));
            [Pair::new(reads.unwrap().p99_ms, writes.p50_ms)]
        };
        ratios.measure([("a read's p99 under full put load, ms", "a write's p50", AtMost(0.25))], round).await;
    }
    if has("uplink") {
        let ninth = UPLINK_MEGABITS * 1e6 / 8.0 / 9.0;
        let round = async || [Pair::new(bytes_ordered_under_a_cap().await, ninth)];
        ratios.measure([("10 voters, capped, bytes/s", "a ninth of an uplink", AtLeast(3.0))], round).await;
    }
    if has("catch-up") {
        let half = Load { rate: Some(run_afresh(Mode::Pbft, packed).await.0.ops_per_s as u32 / 2), ..packed };
        let round = async || {
            let (fetched, grown) = catch_up(half).await;
            [Pair::new(fetched, grown)]
        };
        ratios.measure([("catch-up, blocks/s", "the chain", AtLeast(2.0))], round).await;
    }
    if has("get") {
        let get = Load { keys: 10_000, ..load(Workload::Get, 8, 1024) };
        let lab = filled(Mode::Pbft, get).await;
        let clients = loadgen::connect(&lab.cluster, std::slice::from_ref(&lab.key), TIMEOUT, get).await.unwrap();
        let clients = Vec::from_iter(clients.into_iter().map(OrderedReads));
        let round = async || [Pair::of_rate(&run(&lab, get).await, loadgen::drive(&clients, get).await.ops_per_s)];
        ratios.measure([("get, op/s", "ordered", AtLeast(2.0))], round).await;
    }
    if has("primary killed") {
        let round = async || {
            let (_, report) = runs::run(Mode::Pbft, load(Workload::Append, 8, 128), Twist::KillLeader).await;
            [Pair::new(report.longest_gap_ms, 1000.0)]
        };
        ratios.measure([("primary killed, longest gap ms", "the view timeout", AtMost(0.7))], round).await;
    }
    if has("etcd") {
        let (put, folder) = (Load { size: 1024, keys: 100_000, ..put }, scratch());
        let (lab, etcd) = (filled(Mode::Paxos, put).await, Etcd::start(folder.path()));
        let anchors = ["etcd's own load test", "etcd under our generator"];
        let round = async || {
            let (ours, driven) = (run(&lab, put).await, etcd.run(Load { inflight: 128, ..put }).await);
            [etcd.check_perf(), driven.ops_per_s].map(|anchor| Pair::of_rate(&ours, anchor))
        };
        ratios.measure(anchors.map(|anchor| ("Paxos put, 1 KiB, op/s", anchor, AtLeast(10.0))), round).await;
    }
    if has("idle") {
        let lab = Lab::smallest(Mode::Pbft);
        lab.run(Load { duration: WARM_UP, ..packed }).await;
        tokio::time::sleep(DURATION / 2).await;
        let round = async || [Pair::new(100.0 * lab.busiest_share(DURATION).await, 1.0)];
        ratios.measure([("idle, % of a core for each replica", "the limit", AtMost(1.0))], round).await;
    }
}

/// Each second, of the records alone.
async fn bytes_ordered_under_a_cap() -> f64 {
    let cap = format!("do.uplink = {{ megabits = {UPLINK_MEGABITS} }}");
    let text = format!("replicas = 10\nduration = '1s'\n[[event]]\nat = '0s'\n{cap}");
    let load = Load { size: 1024, duration: 2 * DURATION, ..load(Workload::Append, 8, 128) };
    let run = play(Scenario::parse("uplink", &text).unwrap(), load).await;
    assert!(run.passed);
    run.load.ops_per_s * f64::from(load.size)
}

/// A backup is down for a while under load. Returns the blocks a second that it then runs, and that the chain gains.
async fn catch_up(load: Load) -> (f64, f64) {
    let mut lab = Lab::smallest(Mode::Pbft);
    let (_load, backup) = (tokio::task::JoinSet::from_iter([lab.run(Load { duration: 12 * DURATION, ..load })]), 3);
    tokio::time::sleep(WARM_UP).await;
    let left_at = lab.status(backup).await.unwrap().height;
    lab.replicas.stop(backup, Signal::KILL).unwrap();
    tokio::time::sleep(DURATION).await;
    lab.replicas.start(backup, &[]).unwrap();
    let started = Instant::now();
    let head = lab.status(0).await.unwrap().height;
    while started.elapsed() < 10 * DURATION
        && lab.status(backup).await.is_none_or(|it| it.hindrance.is_some() || it.height < head)
    {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let (reached, later_head) = (lab.status(backup).await.unwrap().height, lab.status(0).await.unwrap().height);
    [reached - left_at, later_head - head].map(|blocks| blocks as f64 / started.elapsed().as_secs_f64()).into()
}

#[derive(Clone)]
struct OrderedReads(Client);

impl Service for OrderedReads {
    async fn perform(&mut self, tasks: Vec<Task>) -> Vec<Performed> {
        let get = |task| {
            let Task::Get(key) = task else { panic!("only reads are compared") };
            Operation::custom(kv::ID, codec::encode(&kv::Op::Get { key: key.into() }))
        };
        let replies = self.0.run_all(tasks.into_iter().map(get).collect()).await;
        replies.into_iter().map(|reply| reply.map_or(Performed::Failed, |_| Performed::Untraced)).collect()
    }
}
