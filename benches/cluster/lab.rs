//! A cluster of real processes, in a folder that is deleted afterwards.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::stream::{self, StreamExt};
use quorate::config::layout::{ClusterSpec, Layout};
use quorate::loadgen::{self, Load, Report};
use quorate::store::free_bytes;
use quorate::testnet::report::Run;
use quorate::testnet::{self, LocalCluster, PortRange, Programs, Scenario};
use quorate::{Client, Cluster, Operation, SecretKey};
use quorate_client::survey::{statuses, survey};
use quorate_types::membership::Mode;
use quorate_types::message::{ReplicaStatus, ToClient, ToReplica};
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;

pub const TIMEOUT: Duration = Duration::from_secs(20);
/// Twice what the longest run without retention writes.
const LEAST_FREE_GIB: u64 = 40;
/// The scrub takes less.
const QUIET_SHARE: f64 = 0.1;
const FILLED_AT_ONCE: u64 = 1024;

pub struct Lab {
    pub cluster: Cluster,
    pub key: SecretKey,
    pub replicas: LocalCluster,
    pub voters: u16,
    members: u16,
    _ports: PortRange,
    folder: TempDir,
}

/// Not in the system's temporary folder, which may be in memory, where a sync costs nothing.
pub fn scratch() -> TempDir {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    assert!(
        free_bytes(folder.path()).unwrap() >> 30 >= LEAST_FREE_GIB,
        "the benchmarks need {LEAST_FREE_GIB} GiB free"
    );
    folder
}

/// `PROGRAM` names another build for the replicas, to compare two.
pub fn program() -> PathBuf {
    std::env::var_os("PROGRAM").map_or(env!("CARGO_BIN_EXE_quorate").into(), PathBuf::from)
}

pub async fn play(mut scenario: Scenario, load: Load) -> Run {
    scenario.load = Load { warm_up: None, ..load };
    testnet::run(&Programs::only(&program()), &scenario, scratch().path(), &|_| {}).await.unwrap().runs.remove(0)
}

impl Lab {
    /// The smallest cluster that survives a fault, with default settings.
    pub fn smallest(mode: Mode) -> Self {
        Self::start(mode, mode.fewest_voters() as u16, 0, "")
    }

    pub fn start(mode: Mode, voters: u16, learners: u16, settings: &str) -> Self {
        let (folder, members) = (scratch(), voters + learners);
        let (layout, ports) = (Layout(folder.path().into()), PortRange::reserve(members).unwrap());
        let cluster = layout.create(ClusterSpec { learners, ..ClusterSpec::new(mode, voters, ports.base) }).unwrap();
        let key = quorate::load_key(layout.admin_key()).unwrap();
        let mut replicas = LocalCluster::new(program(), layout);
        for id in 0..members {
            let file = replicas.layout().node_file(id);
            std::fs::write(&file, std::fs::read_to_string(&file).unwrap() + settings).unwrap();
            replicas.start(id, &[]).unwrap();
        }
        Self { cluster, key, replicas, voters, members, _ports: ports, folder }
    }

    pub fn run(&self, load: Load) -> impl Future<Output = Report> + use<> {
        let (cluster, key) = (self.cluster.clone(), self.key.clone());
        async move {
            let report = loadgen::run(&cluster, &key, TIMEOUT, load).await.unwrap();
            assert_eq!((report.errors, report.missing), (0, Some(0)), "operations failed, or are not in the cluster");
            report
        }
    }

    /// Gives each of the load's keys a value, so that every later write has an old one to read.
    pub async fn fill(&self, load: Load) {
        let client = &Client::new(&self.cluster, self.key.clone()).with_timeout(TIMEOUT);
        let fill = async |first| {
            let mut rng = ChaCha8Rng::seed_from_u64(first);
            let put = |number| {
                let mut value = vec![0; load.size as usize];
                rng.fill_bytes(&mut value);
                Operation::put(loadgen::key_name(number), value)
            };
            let replies = client.run_all((first..load.keys.min(first + FILLED_AT_ONCE)).map(put).collect()).await;
            assert_eq!(replies.into_iter().find_map(Result::err), None);
        };
        stream::iter((0..load.keys).step_by(FILLED_AT_ONCE as usize)).for_each_concurrent(8, fill).await;
    }

    pub async fn status(&self, id: u16) -> Option<ReplicaStatus> {
        statuses(&self.cluster, &self.key, TIMEOUT).await.answers.remove(&id)?.ok().map(|report| report.status)
    }

    pub async fn leader(&self) -> u16 {
        let pick = |message| if let ToClient::Leader(leadership) = message { Some(leadership) } else { None };
        let answers = survey(&self.cluster, &self.key, ToReplica::Status, TIMEOUT, pick).await;
        answers.answers.into_values().flatten().max_by_key(|leadership| leadership.view).unwrap().leader
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        (0..self.members).filter_map(|id| self.replicas.pid(id))
    }

    /// Of a core, for the replica that uses most in this time.
    pub async fn busiest_share(&self, time: Duration) -> f64 {
        let nanos = |pid| {
            let threads = procfs::process::Process::new(pid as i32).unwrap().tasks().unwrap().flatten();
            threads.filter_map(|thread| thread.schedstat().ok()).map(|it| it.sum_exec_runtime).sum::<u64>()
        };
        let before = Vec::from_iter(self.pids().map(nanos));
        tokio::time::sleep(time).await;
        let used = self.pids().map(nanos).zip(before).map(|(after, before)| after.saturating_sub(before));
        used.max().unwrap() as f64 / time.as_nanos() as f64
    }

    /// So that its compactions take nothing from what is measured next.
    pub async fn once_quiet<T>(&self, next: impl FnOnce() -> T) -> T {
        while self.busiest_share(Duration::from_secs(2)).await > QUIET_SHARE {}
        next()
    }

    /// In MiB, of the replica that has used most.
    pub fn memory(&self) -> u64 {
        self.pids().filter_map(peak_mebibytes).max().unwrap()
    }

    pub fn disk(&self) -> u64 {
        let size = |folder: &Path| {
            let usage = std::process::Command::new("du").arg("-sm").arg(folder).output().unwrap().stdout;
            String::from_utf8_lossy(&usage).split_whitespace().next().unwrap().parse().unwrap()
        };
        self.folder.path().read_dir().unwrap().map(|node| size(&node.unwrap().path())).max().unwrap()
    }
}

/// `None` once the process has ended.
pub fn peak_mebibytes(pid: u32) -> Option<u64> {
    Some(procfs::process::Process::new(pid as i32).ok()?.status().ok()?.vmhwm? / 1024)
}
