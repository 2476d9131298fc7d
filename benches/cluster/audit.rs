//! Times `export` from a running cluster, and then `audit` with the cluster stopped.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use quorate::config::layout::Layout;
use quorate::testnet::LocalCluster;

use crate::lab::peak_mebibytes;
use crate::lab::program;

const SAMPLING: Duration = Duration::from_millis(10);

pub struct Step {
    pub command: &'static str,
    pub ops_per_s: f64,
    pub memory: u64,
}

pub fn measure(replicas: &mut LocalCluster) -> Vec<Step> {
    let (export_time, export_memory, _) = run(replicas.layout(), &["export", "chain"]);
    replicas.shut_down();
    let (audit_time, audit_memory, report) = run(replicas.layout(), &["audit", "chain", "--scratch", "."]);
    assert_eq!(report["replayed"], true);
    std::fs::remove_file(replicas.layout().0.join("chain")).unwrap();
    let rate = |time: Duration| report["operations"].as_f64().unwrap() / time.as_secs_f64();
    vec![
        Step { command: "export", ops_per_s: rate(export_time), memory: export_memory },
        Step { command: "audit", ops_per_s: rate(audit_time), memory: audit_memory },
    ]
}

fn run(layout: &Layout, arguments: &[&str]) -> (Duration, u64, serde_json::Value) {
    let (started, mut command, mut memory) = (Instant::now(), Command::new(program()), 0);
    command.args(arguments).arg("--json").current_dir(&layout.0).stdout(Stdio::piped()).stderr(Stdio::null());
    let child =
        command.env("QUORATE_CLUSTER", layout.cluster_file()).env("QUORATE_KEY", layout.admin_key()).spawn().unwrap();
    while let Some(peak) = peak_mebibytes(child.id()) {
        memory = peak;
        std::thread::sleep(SAMPLING);
    }
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    (started.elapsed(), memory, serde_json::from_slice(&output.stdout).unwrap())
}
