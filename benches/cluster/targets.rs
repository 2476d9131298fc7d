//! The goals for speed. Each is a ratio to an anchor from the same machine, and each figure is the median of several runs.

use std::fmt;
use std::time::{Duration, Instant};

use quorate::loadgen::{self, Load, Performed, Report, Service, Task, Workload};
use quorate::{Client, Operation};
use quorate_app::kv;
use quorate_types::codec;
use quorate_types::membership::Mode;
use rustix::process::Signal;

use crate::etcd::Etcd;
use crate::floor::StorageFloor;
use crate::lab::{Lab, TIMEOUT, scratch};
use crate::runs::{self, Twist};
use crate::{DURATION, Table, WARM_UP, Wanted, load, steps};

const RUNS: usize = 3;

/// These peers do not run here. `docs/performance.md` has their versions and settings.
const HOTSTUFF_PEAK: &[f64] = &[321_500.0, 334_000.0, 332_000.0];
const BFT_SMART_P50_MS: &[f64] = &[9.27, 10.49, 7.1];
const BFT_SMART_GAP_MS: &[f64] = &[4136.0, 4142.0, 4107.0];

#[derive(Clone)]
struct Figure(Vec<f64>);

impl Figure {
    fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let mut samples = Vec::from_iter(samples);
        samples.sort_by(f64::total_cmp);
        Self(samples)
    }

    fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = if self.median() < 20.0 { 2 } else { 0 };
        write!(f, "{:.digits$}", self.median())?;
        let [least, .., most] = self.0[..] else { return Ok(()) };
        write!(f, " ({least:.digits$} to {most:.digits$})")
    }
}

enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

struct Series {
    reports: Vec<Report>,
    memory: u64,
}

impl Series {
    async fn of(lab: &Lab, load: Load) -> Self {
        if matches!(load.workload, Workload::Put | Workload::Get) {
            lab.fill(load).await;
        }
        Self { reports: repeat(async || lab.run(load).await).await, memory: lab.memory() }
    }

    async fn pbft(load: Load) -> Self {
        Self::of(&Lab::smallest(Mode::Pbft), load).await
    }

    fn figure(&self, of: fn(&Report) -> f64) -> Figure {
        Figure::of(self.reports.iter().map(of))
    }

    fn rate(&self) -> Figure {
        self.figure(|report| report.ops_per_s)
    }
}

async fn repeat<T>(mut run: impl AsyncFnMut() -> T) -> Vec<T> {
    let mut results = Vec::new();
    for _ in 0..RUNS {
        results.push(run().await);
    }
    results
}

fn storage_floor(keys: u64) -> Figure {
    let mut floor = StorageFloor::with_keys(keys);
    Figure::of((0..RUNS).map(|_| floor.measure()))
}

struct Rows(Table);

impl Rows {
    fn add(&mut self, name: &str, figure: Figure, (anchor, its): (&str, Figure), goal: Goal, more: &str) {
        let ratio = figure.median() / its.median();
        let (met, goal) = match goal {
            Goal::AtLeast(least) => (ratio >= least, format!("≥ {least:.2}")),
            Goal::AtMost(most) => (ratio <= most, format!("≤ {most:.2}")),
        };
        let verdict = if met { "met" } else { "MISSED" };
        self.0.row(format_args!("{name} | {figure} | {anchor}: {its} | {ratio:.2} | {goal}, {verdict} | {more}"));
    }

    fn rate(&mut self, name: &str, series: &Series, anchor: (&str, Figure), least: f64) {
        let [p50, p99] = [|it: &Report| it.p50_ms, |it: &Report| it.p99_ms].map(|of| series.figure(of).median());
        let more = format!("p50 {p50:.0} ms, p99 {p99:.0} ms, {} MiB", series.memory);
        self.add(name, series.rate(), anchor, Goal::AtLeast(least), &more);
    }
}

pub async fn measure(wanted: &Wanted) {
    let mut rows = Rows(Table::of("Target | Figure | Anchor | Ratio | Goal | Also"));
    let has = |name| wanted.has(&format!("target: {name}"));
    let (packed, put) = (load(Workload::Append, 8, 4096), load(Workload::Put, 8, 1024));
    if has("signatures") {
        let floor = ("signature floor", Figure::of((0..RUNS).map(|_| steps::signature_floor())));
        let series = Series::pbft(Load { sign_each: true, ..load(Workload::Append, 16, 128) }).await;
        rows.rate("append, one signature each, op/s", &series, floor, 0.5);
    }
    if has("append") || has("catch-up") {
        let series = Series::pbft(packed).await;
        rows.rate("append, op/s", &series, ("HotStuff", Figure::of(HOTSTUFF_PEAK.iter().copied())), 1.0);
        if has("catch-up") {
            let half = Load { rate: Some(series.rate().median() as u32 / 2), ..packed };
            let (fetched, grown): (Vec<_>, Vec<_>) = repeat(async || catch_up(half).await).await.into_iter().unzip();
            rows.add(
                "catch-up, blocks/s",
                Figure::of(fetched),
                ("the chain", Figure::of(grown)),
                Goal::AtLeast(2.0),
                "",
            );
        }
    }
    if has("put") || has("ten million") {
        let series = Series::pbft(put).await;
        rows.rate("put, op/s", &series, ("storage floor", storage_floor(put.keys)), 0.6);
        if has("ten million") {
            let larger = Series::pbft(Load { keys: 10 * put.keys, ..put }).await;
            rows.rate("put, ten million keys, op/s", &larger, ("a million", series.rate()), 0.5);
        }
    }
    if has("transfer") {
        let series = Series::pbft(Load { keys: 100_000, ..load(Workload::Transfer, 8, 1024) }).await;
        rows.rate("transfer, op/s", &series, ("storage floor", storage_floor(100_000)), 0.25);
    }
    if has("get") {
        let (lab, get) = (Lab::smallest(Mode::Pbft), Load { keys: 10_000, ..load(Workload::Get, 8, 1024) });
        let series = Series::of(&lab, get).await;
        let clients = loadgen::connect(&lab.cluster, std::slice::from_ref(&lab.key), TIMEOUT, get).await.unwrap();
        let clients = Vec::from_iter(clients.into_iter().map(OrderedReads));
        let ordered = repeat(async || loadgen::drive(&clients, get).await.ops_per_s).await;
        rows.rate("get, op/s", &series, ("ordered", Figure::of(ordered)), 2.0);
    }
    if has("one client") {
        let p50 = Series::pbft(load(Workload::Append, 1, 1)).await.figure(|report| report.p50_ms);
        let anchor = ("BFT-SMaRt", Figure::of(BFT_SMART_P50_MS.iter().copied()));
        rows.add("one client, p50 ms", p50, anchor, Goal::AtMost(1.0 / 5.0), "");
    }
    if has("primary killed") {
        let moderate = load(Workload::Append, 8, 128);
        let gaps = repeat(async || runs::run(Mode::Pbft, moderate, Twist::KillLeader).await.1.longest_gap_ms).await;
        let anchor = ("BFT-SMaRt", Figure::of(BFT_SMART_GAP_MS.iter().copied()));
        rows.add("primary killed, longest gap ms", Figure::of(gaps), anchor, Goal::AtMost(1.0 / 6.0), "");
    }
    if has("etcd") {
        let put = Load { size: 1024, keys: 100_000, ..put };
        let series = Series::of(&Lab::smallest(Mode::Paxos), put).await;
        let folder = scratch();
        let etcd = Etcd::start(folder.path());
        etcd.leader().await;
        rows.rate("Paxos put, 1 KiB, op/s", &series, ("etcd's own load test", Figure::of([etcd.check_perf()])), 10.0);
        let driven = repeat(async || etcd.run(Load { inflight: 128, ..put }).await.ops_per_s).await;
        rows.rate("the same", &series, ("etcd under our generator", Figure::of(driven)), 10.0);
    }
    if has("idle") {
        let lab = Lab::smallest(Mode::Pbft);
        lab.run(Load { duration: WARM_UP, ..packed }).await;
        tokio::time::sleep(DURATION / 2).await;
        let shares = Figure::of(repeat(async || idle_percent(&lab).await).await);
        rows.add("idle, % of a core for each replica", shares, ("the limit", Figure::of([1.0])), Goal::AtMost(1.0), "");
    }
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

async fn idle_percent(lab: &Lab) -> f64 {
    let nanos = |pid| {
        let threads = procfs::process::Process::new(pid as i32).unwrap().tasks().unwrap().flatten();
        threads.map(|thread| thread.schedstat().unwrap().sum_exec_runtime).sum::<u64>()
    };
    let before = Vec::from_iter(lab.pids().map(nanos));
    tokio::time::sleep(DURATION).await;
    let most = lab.pids().map(nanos).zip(before).map(|(after, before)| after - before).max().unwrap();
    100.0 * most as f64 / DURATION.as_nanos() as f64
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
