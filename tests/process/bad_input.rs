//! Files and data folders that a replica must refuse, and ones that it must not.

use std::fs;
use std::net::UdpSocket;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use quorate::Error;

use crate::lab::{Lab, PROGRAM, Ran, edit, eventually};

/// One replica, killed with votes in its log.
async fn after_writes() -> Lab {
    let mut lab = Lab::running(1);
    let client = lab.client();
    for _ in 0..5 {
        client.add("n", 1).await.unwrap();
    }
    lab.kill(0);
    lab
}

#[tokio::test]
async fn a_bad_setting_is_named_with_its_file_and_line() {
    let lab = Lab::prepared(4, |_| {});
    let (node, cluster) = (lab.layout.node_file(0), lab.layout.cluster_file());
    let cases: [(&PathBuf, &str, &str, &[&str]); 13] = [
        (&node, "data =", "retain_block = 5\ndata =", &["node.toml", "line 6", "retain_block"]),
        (&node, "data =", "view_timeout = '1ms'\ndata =", &["node.toml", "view_timeout", "100ms"]),
        (&node, "data =", "pipeline = 0\ndata =", &["node.toml", "pipeline"]),
        (&node, "data =", "peer_listen = 'nowhere'\ndata =", &["node.toml", "line 6", "HOST:PORT"]),
        (&node, "key.pem", "lost.pem", &["lost.pem", "cannot read"]),
        (&node, "key.pem", "node.toml", &["node.toml", "PEM"]),
        (&node, "key.pem", "../client.pem", &["client.pem", "not that of replica"]),
        (&node, "data =", "reads = 'stale'\ndata =", &["node.toml", "line 6", "`lease` or `quorum`"]),
        (&cluster, "500ms", "60ms", &["cluster.toml", "lease of 60 ms is too short", "lease_margin of 50 ms"]),
        (&cluster, "500ms", "10s", &["cluster.toml", "lease_margin must be at least 100 ms"]),
        (&cluster, "500ms", "2h", &["cluster.toml", "at most 60 s"]),
        (&cluster, "id = 1", "id = 0", &["cluster.toml", "two replicas have the id 0"]),
        (&cluster, "format = 1", "format = 2", &["cluster.toml", "format 2"]),
    ];
    for (file, from, to, causes) in cases {
        let original = fs::read_to_string(file).unwrap();
        fs::write(file, original.replace(from, to)).unwrap();
        lab.run_once(0, &[]).await.fails(2, causes);
        fs::write(file, original).unwrap();
    }
    lab.run_once(0, &[]).await.text();
}

#[tokio::test]
async fn files_saved_on_windows_work_unless_they_are_utf16() {
    let lab = Lab::prepared(1, |_| {});
    for file in [lab.layout.node_file(0), lab.layout.cluster_file(), lab.layout.node(0).join("key.pem")] {
        edit(&file, |text| format!("\u{feff}{}", text.replace('\n', " \r\n")));
    }
    lab.run_once(0, &[]).await.text();
    let text = fs::read_to_string(lab.layout.node_file(0)).unwrap();
    fs::write(lab.layout.node_file(0), Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    lab.run_once(0, &[]).await.fails(2, &["node.toml", "UTF-8"]);
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let lab = Lab::prepared(1, |_| {});
    let address = format!("127.0.0.1:{}", lab.ports.base + 1);
    let _taken = UdpSocket::bind(&address).unwrap();
    lab.run_once(0, &[]).await.fails(2, &["node.toml", &address, "in use", "Stop whatever has that port"]);
}

#[tokio::test]
async fn another_clusters_file_or_another_replicas_data_is_refused() {
    let (lab, other) = (Lab::prepared(4, |_| {}), Lab::prepared(4, |_| {}));
    edit(&lab.layout.node_file(0), |text| text.replace("\"data\"", "'../node-1/data'"));
    lab.run_once(0, &[]).await.fails(2, &["votes", "another replica"]);
    edit(&lab.layout.cluster_file(), |text| text.replace("testnet = false", "testnet = true"));
    lab.run_once(1, &[]).await.fails(2, &["votes", "belongs to cluster"]);
    fs::copy(lab.layout.node(2).join("key.pem"), other.layout.node(2).join("key.pem")).unwrap();
    other.run_once(2, &[]).await.fails(2, &["key.pem", "cluster.toml", "not that of replica"]);
}

#[tokio::test]
async fn a_vote_store_that_is_damaged_without_its_log_empty_or_missing_is_refused() {
    let lab = after_writes().await;
    let (log, votes) = (lab.vote_log(0), lab.layout.node(0).join("data/votes"));
    let mut bytes = fs::read(&log).unwrap();
    bytes[100] ^= 1;
    fs::write(&log, bytes).unwrap();
    lab.run_once(0, &[]).await.fails(2, &["votes", "damaged", "no peer can repair it"]);
    fs::remove_file(log).unwrap();
    lab.run_once(0, &[]).await.fails(2, &["votes", "log is missing"]);
    fs::remove_dir_all(&votes).unwrap();
    lab.run_once(0, &[]).await.fails(1, &["votes", "missing", "may not be mounted"]);
    fs::create_dir(&votes).unwrap();
    lab.run_once(0, &[]).await.fails(1, &["votes", "empty"]);
}

#[tokio::test]
async fn damage_that_looks_like_a_torn_write_is_refused_if_it_took_synced_votes() {
    let lab = after_writes().await;
    let bytes = fs::read(lab.vote_log(0)).unwrap();
    fs::write(lab.vote_log(0), &bytes[..bytes.len() / 2]).unwrap();
    for _ in 0..2 {
        lab.run_once(0, &[]).await.fails(2, &["lost votes that were synced", "no peer can repair it"]);
    }
}

#[tokio::test]
async fn half_a_record_at_the_end_of_the_vote_log_is_no_obstacle() {
    let mut lab = after_writes().await;
    let bytes = fs::read(lab.vote_log(0)).unwrap();
    fs::write(lab.vote_log(0), [&bytes, &bytes[..40]].concat()).unwrap();
    lab.start(0);
    assert_eq!(lab.client().add("n", 1).await, Ok(6));
}

#[tokio::test]
async fn a_failed_write_stops_the_replica_and_it_resumes_with_nothing_lost() {
    // The first fails in RocksDB's log, and the second in a batch's own file.
    fail_a_write_of(100_000).await;
    fail_a_write_of(1_000_000).await;
}

async fn fail_a_write_of(size: usize) {
    let mut lab = Lab::prepared(1, |_| {});
    // With the signal ignored, writing past the file size limit fails as a full disk would.
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 800; exec \"$0\" run --stop-on-stdin-close \"$1\"", PROGRAM]);
    let mut replica =
        limited.arg(lab.layout.node_file(0)).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let client = lab.client();
    let writer = tokio::spawn(async move {
        for count in 1..=20 {
            client.put("filler", vec![count as u8; size]).await.unwrap();
            assert_eq!(client.add("n", 1).await, Ok(count));
        }
    });
    eventually("the replica stops", async || replica.try_wait().unwrap()).await;
    Ran::from(replica.wait_with_output().unwrap()).fails(1, &["the store failed"]);
    lab.start(0);
    writer.await.unwrap();
}

#[tokio::test]
async fn an_oversized_request_is_refused_with_the_limit() {
    let lab = Lab::prepared(1, |_| {});
    let refused = lab.client().append(vec![0; 1024 * 1024 + 1]).await;
    assert!(matches!(refused, Err(Error::TooLarge(why)) if why.contains("limit of 1048576")));
    lab.cli(&["log", "append", "--file", "/dev/zero"]).await.fails(2, &["limit of 1 MiB"]);
}
