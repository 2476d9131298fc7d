//! Leaks and honest mistakes that the default settings prevent.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use quinn_proto::ConnectionIdGenerator;
use quorate_net::ConnectionIds;
use rustix::process::{Pid, Signal, kill_process};

use crate::lab::{Lab, PROGRAM, edit, eventually, offline, quorate, succeed};

#[tokio::test]
async fn whatever_holds_data_is_private() {
    let lab = Lab::running(1);
    let files = ["receipt", "export", "backup"].map(|name| lab.file(name));
    lab.cli(&["kv", "put", "k", "v", "--receipt", &files[0]]).await.text();
    lab.cli(&["export", &files[1]]).await.text();
    lab.cli(&["backup", "save", &files[2]]).await.text();
    for path in files.iter().map(PathBuf::from).chain([lab.data(0), lab.vote_log(0)]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[tokio::test]
async fn a_crash_leaves_no_core() {
    let mut lab = Lab::prepared(1, |_| {});
    lab.start_after(&format!("cd '{}'; ulimit -c $(ulimit -H -c)", lab.scratch("").display()));
    lab.start(0);
    lab.client().add("n", 1).await.unwrap();
    assert!(!lab.replicas.stop(0, Signal::ABORT).unwrap().core_dumped());
}

#[tokio::test]
async fn a_replica_whose_log_is_not_read_serves_and_stops() {
    let lab = Lab::prepared(1, |_| {});
    let (_unread, mut log) = UnixStream::pair().unwrap();
    log.set_nonblocking(true).unwrap();
    while log.write(&[0]).is_ok() {}
    log.set_nonblocking(false).unwrap();
    let start = || {
        let mut run = quorate(&["run", &lab.node_file(0), "--stop-on-stdin-close", "--log", "trace"]);
        run.stdin(Stdio::piped()).stderr(std::os::fd::OwnedFd::from(log.try_clone().unwrap())).spawn().unwrap()
    };
    let (mut replica, client) = (start(), lab.client());
    for total in 1..=20 {
        assert_eq!(client.add("n", 1).await, Ok(total));
    }
    let is_counted = |text: &String| text.contains("lines_dropped_total") && !text.contains("lines_dropped_total 0\n");
    eventually("dropped lines are counted", async || {
        for _ in 0..200 {
            client.add("n", 1).await.unwrap();
        }
        Some(lab.metrics(0)).filter(is_counted)
    })
    .await;
    let mut second = start();
    assert_eq!(eventually("one that cannot start ends", async || second.try_wait().unwrap()).await.code(), Some(2));
    kill_process(Pid::from_child(&replica), Signal::TERM).unwrap();
    assert!(eventually("it stops", async || replica.try_wait().unwrap()).await.success());
}

#[tokio::test]
async fn a_benchmark_says_what_it_would_leave_in_a_cluster_elsewhere() {
    let lab = Lab::prepared(1, |_| {});
    // With no key, even a command that had lost this check could not dial.
    edit(&lab.layout.cluster_file(), |text| text.replace("127.0.0.1", "192.0.2.1"));
    offline(&["bench", "--workload", "transfer", "--cluster", lab.layout.cluster_file().to_str().unwrap()])
        .await
        .fails(2, &["1000000 accounts", "--leave-data"]);
}

#[tokio::test]
async fn any_file_within_the_limit_is_refused_in_a_few_lines_and_little_memory() {
    let lab = Lab::prepared(1, |_| {});
    let (file, most) = (lab.file("large"), 16_000_000);
    let array = |item: &str, count| format!("kind = \"cluster\"\nformat = 1\nclients = [{}]", item.repeat(count));
    let texts = [
        array("1,", most / 2),
        array("1,", 990_000),
        array("{a=1},", 49_000),
        format!("{} = 1", "a".repeat(most)),
        format!("{}a = 1", "a.".repeat(99_000)),
        format!("kind = \"cluster\"\nmode = \"{}\"", "x".repeat(most)),
        format!("{{\"kind\": \"receipt\", \"{}\": 1}}", "x".repeat(most)),
        format!("{{\"kind\": \"receipt\", \"path\": [{}1]}}", "1,".repeat(most / 2)),
    ];
    for text in texts {
        fs::write(&file, &text).unwrap();
        let mut limited = Command::new("sh");
        limited.args(["-c", "ulimit -d 524288; exec \"$0\" \"$@\"", PROGRAM]);
        match text.starts_with('{') {
            true => limited.args(["verify", &file, "--cluster"]).arg(lab.layout.cluster_file()),
            false => limited.args(["fingerprint", "--cluster", &file]),
        };
        let output = limited.output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)) && said.len() < 3000, "{text:.60}: {said:.300}");
    }
}

#[test]
fn a_cluster_file_may_be_full_of_changes() {
    let sample = include_str!("../samples/1/pbft/cluster.toml");
    let last = &sample[sample.rfind("[[change]]").unwrap()..];
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("full"), sample.to_owned() + &last.repeat(16_000_000 / last.len())).unwrap();
    // They are all read before the first repeat is refused.
    let error = quorate::Cluster::load(folder.path().join("full")).unwrap_err().to_string();
    assert!(error.contains("does not follow from what is above it"), "{error}");
}

#[test]
fn a_build_whose_integers_wrap_or_whose_panics_abort_is_found_out() {
    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("trial.rs"), folder.path().join("trial"));
    let module = concat!(env!("CARGO_MANIFEST_DIR"), "/src/cli/build_check.rs");
    fs::write(
        &source,
        format!("#[path = {module:?}] mod build; fn main() {{ print!(\"{{}}\", build::is_checked()) }}"),
    )
    .unwrap();
    for (checks, panic, verdict) in [("on", "unwind", "true"), ("off", "unwind", "false"), ("on", "abort", "false")] {
        let flags = ["-O".into(), format!("-Coverflow-checks={checks}"), format!("-Cpanic={panic}")];
        succeed(Command::new("rustc").args(flags).arg(&source).arg("-o").arg(&program));
        assert_eq!(Command::new(&program).output().unwrap().stdout, verdict.as_bytes());
    }
}

#[test]
fn connection_ids_and_so_reset_tokens_do_not_repeat() {
    let (mut own, others) = (ConnectionIds([1; 32]), ConnectionIds([2; 32]));
    let ids = std::collections::HashSet::<_>::from_iter((0..200_000).map(|_| own.generate_cid()));
    assert_eq!(ids.len(), 200_000);
    assert!(ids.iter().take(10).all(|id| own.validate(id).is_ok() && others.validate(id).is_err()));
}
