//! Other systems' programs, each run on loopback beside its own load generator. The user builds them, and gives their paths.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use quorate::config::layout::PORTS_PER_REPLICA;
use quorate::testnet::PortRange;
use serde_json::{Value, json};

use crate::lab::scratch;
use crate::{DURATION, WARM_UP};

struct Processes(Vec<Child>);

impl Drop for Processes {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| drop(child.kill().and_then(|()| child.wait())));
    }
}

fn address(ports: &PortRange, node: u16, offset: u16) -> String {
    format!("127.0.0.1:{}", ports.base + PORTS_PER_REPLICA * node + offset)
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub struct TigerBeetle(PathBuf);

impl TigerBeetle {
    const REPLICAS: u16 = 3;

    pub fn given() -> Option<Self> {
        std::env::var_os("TIGERBEETLE").map(|program| Self(program.into()))
    }

    /// On a new cluster, with random ids. With no `batch`, each is as large as it takes.
    pub fn transfers_per_second(&self, accounts: u64, transfers: u64, batch: Option<u32>) -> f64 {
        let (folder, ports) = (scratch(), PortRange::reserve(Self::REPLICAS).unwrap());
        let addresses = Vec::from_iter((0..Self::REPLICAS).map(|replica| address(&ports, replica, 0))).join(",");
        let addresses = format!("--addresses={addresses}");
        let mut replicas = Processes(Vec::new());
        for replica in 0..Self::REPLICAS {
            let file = folder.path().join(format!("{replica}.tigerbeetle"));
            let place = [format!("--replica={replica}"), format!("--replica-count={}", Self::REPLICAS)];
            output_of(Command::new(&self.0).args(["format", "--cluster=0"]).args(place).arg(&file));
            let mut start = Command::new(&self.0);
            start.args(["start", &addresses, "--cache-grid=256MiB"]).arg(file).stderr(Stdio::null());
            replicas.0.push(start.spawn().unwrap());
        }
        let mut load = Command::new(&self.0);
        load.args(["benchmark", &addresses, "--id-order=random", "--query-count=0"]);
        load.args([format!("--account-count={accounts}"), format!("--transfer-count={transfers}")]);
        let report = output_of(load.args(batch.map(|size| format!("--transfer-batch-count={size}"))));
        let rate = report.split_once("load accepted = ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        rate.expect(&report)
    }
}

/// The folder that holds asonnino/hotstuff's `node` and `client`, built with the feature `benchmark`.
pub struct HotStuff(PathBuf);

impl HotStuff {
    const NODES: u16 = 4;
    const OFFERED: [u32; 3] = [300_000, 500_000, 800_000];

    pub fn given() -> Option<Self> {
        std::env::var_os("HOTSTUFF").map(|folder| Self(folder.into()))
    }

    /// Transactions a second, under whichever load gives most.
    pub fn peak(&self, size: u32) -> f64 {
        Self::OFFERED.into_iter().map(|offered| self.rate(size, offered)).fold(0.0, f64::max)
    }

    fn rate(&self, size: u32, offered: u32) -> f64 {
        let (folder, ports) = (scratch(), PortRange::reserve(Self::NODES).unwrap());
        let file = |name: &str, node: u16| folder.path().join(format!("{name}-{node}"));
        let fronts = Vec::from_iter((0..Self::NODES).map(|node| address(&ports, node, 1)));
        let (mut consensus, mut mempool) = (json!({}), json!({}));
        for (node, front) in (0..).zip(&fronts) {
            output_of(Command::new(self.0.join("node")).args(["keys", "--filename"]).arg(file("key", node)));
            let key: Value = serde_json::from_slice(&fs::read(file("key", node)).unwrap()).unwrap();
            let (name, [votes, batches]) = (key["name"].as_str().unwrap(), [0, 2].map(|at| address(&ports, node, at)));
            consensus[name] = json!({ "name": name, "stake": 1, "address": votes });
            mempool[name] =
                json!({ "name": name, "stake": 1, "transactions_address": front, "mempool_address": batches });
        }
        let [consensus, mempool] = [consensus, mempool].map(|members| json!({ "authorities": members, "epoch": 1 }));
        fs::write(file("committee", 0), json!({ "consensus": consensus, "mempool": mempool }).to_string()).unwrap();
        let mempool = json!({
            "gc_depth": 50, "sync_retry_delay": 5000, "sync_retry_nodes": 3, "batch_size": 500_000, "max_batch_delay": 100,
        });
        let parameters =
            json!({ "consensus": { "timeout_delay": 1000, "sync_retry_delay": 10_000 }, "mempool": mempool });
        fs::write(file("parameters", 0), parameters.to_string()).unwrap();

        let mut processes = Processes(Vec::new());
        for (node, front) in (0..).zip(&fronts) {
            let mut run = Command::new(self.0.join("node"));
            run.args(["-vv", "run", "--keys"]).arg(file("key", node)).arg("--store").arg(file("store", node));
            run.arg("--committee").arg(file("committee", 0)).arg("--parameters").arg(file("parameters", 0));
            processes.0.push(run.stderr(File::create(file("log", node)).unwrap()).spawn().unwrap());
            let mut client = Command::new(self.0.join("client"));
            client.args([front, "--timeout", "100", "--size", &size.to_string()]);
            client.args(["--rate", &(offered / u32::from(Self::NODES)).to_string(), "--nodes"]).args(&fronts);
            processes.0.push(client.stderr(Stdio::null()).spawn().unwrap());
        }
        let logs = Vec::from_iter((0..Self::NODES).map(|node| file("log", node)));
        std::thread::sleep(WARM_UP);
        let before = committed_bytes(&logs);
        std::thread::sleep(DURATION);
        (committed_bytes(&logs) - before) as f64 / f64::from(size) / DURATION.as_secs_f64()
    }
}

/// The node that makes a batch logs its size, and every node logs its commit.
fn committed_bytes(logs: &[impl AsRef<Path>]) -> u64 {
    let logs = Vec::from_iter(logs.iter().map(|log| fs::read_to_string(log).unwrap()));
    let lines = || logs.iter().flat_map(|log| log.lines());
    let mut sizes = HashMap::<_, u64>::from_iter(lines().filter_map(|line| {
        let (digest, size) = line.split_once("Batch ")?.1.split_once(" contains ")?;
        Some((digest, size.strip_suffix(" B")?.parse().ok()?))
    }));
    lines().filter_map(|line| sizes.remove(line.split_once("Committed B")?.1.split_once(" -> ")?.1)).sum()
}
