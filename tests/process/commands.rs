//! The command line and the client library, as users meet them.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join_all;
use quorate::loadgen::{self, Load, Performed, Service, Task};
use quorate::testnet::{PortRange, Scenario};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::json;

use crate::lab::{Lab, finish, quorate};

#[tokio::test]
async fn the_data_commands_print_results_and_exit_codes_for_scripts() {
    let lab = Lab::running(4);
    assert_eq!(lab.cli(&["kv", "put", "a/1", "one\ttwo\u{1b}[2J"]).await.text(), "OK\n");
    assert_eq!(lab.cli(&["kv", "get", "a/1"]).await.text(), "one\ttwo\u{1b}[2J\n");
    lab.cli(&["kv", "get", "absent"]).await.fails(1, &["no such key"]);
    assert!(lab.cli(&["kv", "get", "absent", "--json"]).await.json()["error"].is_string());
    assert_eq!(lab.cli(&["kv", "add", "a/2", "-5"]).await.text(), "-5\n");
    assert_eq!(lab.cli(&["--json", "kv", "add", "a/2", "7"]).await.json()["value"], "2");
    lab.cli(&["kv", "add", "a/1", "1"]).await.fails(1, &["not a 64-bit integer"]);
    lab.cli(&["kv", "cas", "a/2", "3", "--expect", "1"]).await.fails(1, &["unchanged"]);
    lab.cli(&["kv", "cas", "a/2", "3", "--absent"]).await.fails(1, &["unchanged"]);
    lab.cli(&["kv", "cas", "a/2", "3", "--expect", "2"]).await.text();
    lab.cli(&["kv", "cas", "b", "é", "--absent"]).await.text();
    assert_eq!(lab.cli(&["kv", "scan", "a/"]).await.text(), "a/1\tone\\ttwo\\u{1b}[2J\na/2\t3\n");
    let page = lab.cli(&["kv", "scan", "--from", "a/2", "--limit", "1", "--json"]).await.json();
    assert_eq!((&page["entries"], &page["next"]), (&json!([{"key": "a/2", "value": "3"}]), &json!("b")));
    assert_eq!(lab.cli(&["kv", "del", "b", "--json"]).await.json()["deleted"], true);

    std::fs::write(lab.scratch("bytes"), [0xff, 0, b'\n']).unwrap();
    lab.cli(&["kv", "put", "raw", "--file", lab.scratch("bytes").to_str().unwrap()]).await.text();
    assert_eq!(lab.cli(&["kv", "get", "raw"]).await.stdout, [0xff, 0, b'\n', b'\n']);
    assert_eq!(lab.cli(&["kv", "get", "raw", "--json"]).await.json()["value"], json!({"hex": "ff000a"}));

    let height = lab.cli(&["log", "append", "hello", "--json"]).await.json()["height"].as_u64().unwrap();
    let head = lab.level().await.head.to_string();
    let status = lab.cli(&["status", "--json"]).await.json();
    assert_eq!((&status["mode"], &status["epoch"]), (&json!("pbft"), &json!(0)));
    let answered: Vec<_> = status["replicas"].as_array().unwrap().iter().filter(|r| r["reachable"] == true).collect();
    assert!(answered.len() >= 3 && answered.iter().all(|r| r["height"].as_u64() >= Some(height) && r["head"] == head));

    let report = lab.cli(&["bench", "--workload", "put", "--clients", "2", "--duration", "3s", "--json"]).await.json();
    assert_eq!(report["errors"], 0);
    assert!(["ops_per_s", "p50_ms", "p99_ms", "longest_gap_ms"].iter().all(|field| report[field].is_f64()));
}

#[tokio::test]
async fn a_benchmark_ends_on_time_even_if_every_call_fails_at_once() {
    #[derive(Clone)]
    struct Broken;
    impl Service for Broken {
        async fn perform(&mut self, tasks: Vec<Task>) -> Vec<Performed> {
            vec![Performed::Failed; tasks.len()]
        }
    }
    let load = Load { duration: Duration::from_millis(10), ..Scenario::parse("", "duration = '1s'").unwrap().load };
    assert_eq!(loadgen::drive(&[Broken], load).await.operations, 0);
}

#[tokio::test]
async fn a_benchmark_counts_only_what_the_cluster_holds() {
    let lab = Lab::running(1);
    let report = lab.cli(&["bench", "--json", "--rate", "200", "--warm-up", "100ms", "--duration", "1s"]).await.json();
    assert!(report["missing"] == 0 && report["unfinished"].is_u64(), "{report}");
    let ran = lab.client().run(quorate::Operation::append("once")).await.unwrap().request;
    let never = "f".repeat(80).parse().unwrap();
    assert_eq!(loadgen::missing(&lab.client(), [(ran, 1)]).await, Ok(0));
    assert_eq!(loadgen::missing(&lab.client(), [(ran, 3), (never, 5)]).await, Ok(7));
}

#[tokio::test]
async fn without_a_quorum_a_write_exits_3_with_an_id_whose_fate_is_known_later() {
    let mut lab = Lab::prepared(4, |_| {});
    lab.start(0);
    lab.start(1);
    let timed_out = lab.cli(&["kv", "add", "n", "1", "--timeout", "2s", "--json"]).await;
    let id = timed_out.json()["request"].as_str().unwrap().to_owned();
    timed_out.fails(3, &["unknown", &id]);
    lab.cli(&["kv", "get", "n", "--timeout", "200ms"]).await.fails(3, &["no quorum"]);
    let status = lab.cli(&["status", "--timeout", "200ms", "--json"]).await;
    status.fails(3, &["a quorum is 3"]);
    assert_eq!(status.json()["replicas"][3]["reachable"], false);

    lab.start(2);
    // Whether the request got through depends on timing. What the lookup says must match the state.
    let before = lab.cli(&["request", &id, "--json"]).await.json();
    let ran = lab.client().get("n").await.unwrap().is_some();
    let after = lab.cli(&["request", &id, "--json"]).await.json();
    assert!(if ran { after["fate"] == "ran" } else { before["fate"] == "may_still_run" }, "{before} {after}");
    assert_eq!(lab.cli(&["request", &"0".repeat(80), "--json"]).await.json(), json!({"fate": "too_old"}));
}

#[tokio::test]
async fn concurrent_calls_share_requests_and_large_results_all_arrive() {
    let lab = Lab::running(4);
    let client = lab.client();
    let mut sums: Vec<_> = join_all((0..3000).map(|_| client.add("n", 1))).await.into_iter().flatten().collect();
    sums.sort_unstable();
    assert_eq!(sums, Vec::from_iter(1..=3000));
    assert!(client.put("big", vec![7; 1_000_000]).await.unwrap() < 300, "the calls were packed");
    for value in join_all((0..12).map(|_| client.get("big"))).await {
        assert_eq!(value, Ok(Some(vec![7; 1_000_000])));
    }
}

#[tokio::test]
async fn init_writes_a_private_cluster_never_overwrites_and_says_when_no_fault_is_tolerated() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let (path, file) = (folder.path().to_str().unwrap(), |name| folder.path().join(name));
    assert!(
        finish(quorate(&["init", path, "--replicas", "3"])).await.text().contains("none may lie, since that takes 4")
    );
    for secret in ["client.pem", "admin.pem", "node-2/key.pem"] {
        assert_eq!(file(secret).metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    let written = std::fs::read_to_string(file("cluster.toml")).unwrap();
    assert!(written.contains("127.0.0.1:7120") && written.contains("127.0.0.1:7121"));
    finish(quorate(&["init", path])).await.fails(2, &["cluster.toml", "never overwritten"]);
    assert!(std::fs::read_to_string(file("cluster.toml")).unwrap() == written && !file("node-3").exists());
    finish(quorate(&["init", path, "--base-port", "65530"])).await.fails(2, &["65535"]);
}

#[tokio::test]
async fn dev_runs_a_cluster_stops_it_on_ctrl_c_and_resumes_its_data() {
    let (folder, ports) = (tempfile::tempdir().unwrap(), PortRange::reserve(1).unwrap());
    for sum in ["1\n", "2\n"] {
        let mut dev = quorate(&["dev", "--json", "--replicas", "1", "--base-port", &ports.base.to_string()]);
        let mut dev = dev.arg(folder.path().join("my cluster")).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(dev.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let started: serde_json::Value = serde_json::from_str(&line).unwrap();
        let [cluster, key] = ["cluster_file", "key_file"].map(|field| started[field].as_str().unwrap());
        let added =
            finish(quorate(&["kv", "add", "n", "1", "--cluster", cluster, "--key", key, "--timeout", "90s"])).await;
        kill_process(Pid::from_child(&dev), Signal::INT).unwrap();
        assert!(dev.wait().unwrap().success());
        assert_eq!(added.text(), sum);
        let replica = Pid::from_raw(started["replicas"][0]["pid"].as_i64().unwrap() as i32).unwrap();
        assert!(test_kill_process(replica).is_err());
    }
}
