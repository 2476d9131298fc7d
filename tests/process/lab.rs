//! A cluster of replica processes in a temporary folder.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use quorate::config::layout::{ClusterSpec, Layout, PORTS_PER_REPLICA};
use quorate::testnet::{LocalCluster, PortRange};
use quorate::{Archive, Client, Cluster, SecretKey};
use quorate_client::survey::survey;
use quorate_types::membership::Mode;
use quorate_types::message::{ReplicaStatus, ToClient, ToReplica};
use quorate_types::{Duty, ReplicaId};
use rustix::process::Signal;
use tempfile::TempDir;
use walkdir::WalkDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_quorate");
/// Only a hang reaches this. No test asserts on speed.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub struct Lab {
    pub replicas: LocalCluster,
    pub layout: Layout,
    pub ports: PortRange,
    pub size: ReplicaId,
    folder: TempDir,
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn text(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        str::from_utf8(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.stderr))
    }

    #[track_caller]
    pub fn fails(&self, code: i32, causes: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        causes.iter().for_each(|cause| assert!(self.stderr.contains(cause), "no {cause:?} in: {}", self.stderr));
    }
}

pub fn quorate(arguments: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(arguments).stdin(Stdio::null()).env_remove("QUORATE_CLUSTER").env_remove("QUORATE_KEY");
    command
}

pub async fn finish(mut command: Command) -> Ran {
    tokio::task::spawn_blocking(move || command.output().unwrap().into()).await.unwrap()
}

/// A command that needs no cluster.
pub async fn offline(arguments: &[&str]) -> Ran {
    finish(quorate(arguments)).await
}

pub async fn eventually<T>(what: &str, mut condition: impl AsyncFnMut() -> Option<T>) -> T {
    let (deadline, mut polls) = (Instant::now() + PATIENCE, tokio::time::interval(Duration::from_millis(50)));
    while Instant::now() < deadline {
        polls.tick().await;
        if let Some(value) = condition().await {
            return value;
        }
    }
    panic!("gave up waiting until {what}");
}

#[track_caller]
pub fn succeed(command: &mut Command) {
    Ran::from(command.output().unwrap()).text();
}

pub fn contents(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let files = WalkDir::new(folder).sort_by_file_name().into_iter().flatten().filter(|it| it.file_type().is_file());
    files.map(|file| (file.path().into(), std::fs::read(file.path()).unwrap())).collect()
}

pub fn edit(path: &Path, change: impl FnOnce(String) -> String) {
    std::fs::write(path, change(std::fs::read_to_string(path).unwrap())).unwrap();
}

impl Lab {
    /// Writes the files, and starts nothing.
    pub fn prepared(voters: ReplicaId, change: impl FnOnce(&mut ClusterSpec)) -> Self {
        Self::with_room(voters, 0, change)
    }

    /// With ports for members that are added later.
    pub fn with_room(voters: ReplicaId, spares: ReplicaId, change: impl FnOnce(&mut ClusterSpec)) -> Self {
        let (folder, mut spec) = (tempfile::tempdir().unwrap(), ClusterSpec::new(Mode::Pbft, voters, 0));
        spec.rules.checkpoint_interval = 8;
        change(&mut spec);
        let size = voters + spec.learners;
        let (layout, ports) = (Layout(folder.path().join("cluster")), PortRange::reserve(size + spares).unwrap());
        spec.base_port = ports.base;
        layout.create(spec).unwrap();
        Self { replicas: LocalCluster::new(PROGRAM, layout.clone()), layout, ports, size, folder }
    }

    /// The smallest cluster that survives this many faults. It starts nothing.
    pub fn surviving(faults: usize, mode: Mode) -> Self {
        let voters = (1..).find(|&voters| mode.faults(voters).tolerated() == faults).unwrap();
        Self::prepared(voters as ReplicaId, |spec| spec.mode = mode)
    }

    pub fn started(mut self) -> Self {
        self.start_all();
        self
    }

    pub fn running(size: ReplicaId) -> Self {
        Self::prepared(size, |_| {}).started()
    }

    pub fn start(&mut self, id: ReplicaId) {
        self.replicas.start(id, &["--log", "debug"]).unwrap();
    }

    pub fn start_all(&mut self) {
        (0..self.size).rev().for_each(|id| self.start(id));
    }

    pub fn kill(&mut self, id: ReplicaId) {
        self.replicas.stop(id, Signal::KILL).unwrap();
    }

    /// Cleanly.
    pub fn stop(&mut self, id: ReplicaId) {
        assert!(self.replicas.stop(id, Signal::TERM).unwrap().success(), "{}", self.log(id));
    }

    /// From now on, replicas start after this shell command. None may be running.
    pub fn start_after(&mut self, command: &str) {
        let script = self.scratch("program");
        // By another process, since a file that any child has open for writing cannot be run.
        let text = format!("#!/bin/sh\n{command}\nexec '{PROGRAM}' \"$@\"\n");
        succeed(Command::new("sh").args(["-c", "printf %s \"$1\" >\"$0\" && chmod +x \"$0\""]).arg(&script).arg(text));
        self.replicas = LocalCluster::new(script, self.layout.clone());
    }

    /// Builds `preload.c`.
    pub fn preload(&self) -> PathBuf {
        let (library, source) =
            (self.scratch("preload.so"), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/process/preload.c"));
        succeed(
            Command::new("cc").args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", source, "-o"]).arg(&library),
        );
        library
    }

    pub fn data(&self, id: ReplicaId) -> PathBuf {
        self.layout.node(id).join("data")
    }

    /// One replica's part of `status --json`, once it satisfies the condition.
    pub async fn reports(&self, id: ReplicaId, what: &str, condition: impl Fn(&serde_json::Value) -> bool) {
        eventually(&format!("replica {id} reports {what}"), async || {
            let status = self.cli(&["status", "--json", "--timeout", "2s"]).await.json();
            condition(&status["replicas"][usize::from(id)]).then_some(())
        })
        .await;
    }

    pub async fn logs(&self, id: ReplicaId, words: &str) {
        eventually(&format!("replica {id} logs {words:?}"), async || self.log(id).contains(words).then_some(())).await;
    }

    pub fn scratch(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn cluster(&self) -> Cluster {
        Cluster::load(self.layout.cluster_file()).unwrap()
    }

    pub fn key(&self) -> SecretKey {
        quorate::load_key(self.layout.client_key()).unwrap()
    }

    pub fn client(&self) -> Client {
        Client::new(&self.cluster(), self.key()).with_timeout(PATIENCE)
    }

    pub fn admin(&self) -> Client {
        Client::new(&self.cluster(), quorate::load_key(self.layout.admin_key()).unwrap()).with_timeout(PATIENCE)
    }

    pub fn archive(&self) -> Archive {
        Archive::new(&self.cluster(), &self.key()).with_timeout(PATIENCE)
    }

    /// A path in the scratch folder, for a command line.
    pub fn file(&self, name: &str) -> String {
        self.scratch(name).to_str().unwrap().into()
    }

    pub fn vote_log(&self, id: ReplicaId) -> PathBuf {
        let files = self.layout.node(id).join("data/votes").read_dir().unwrap().map(|file| file.unwrap().path());
        files.filter(|path| path.extension().is_some_and(|extension| extension == "log")).max().unwrap()
    }

    /// Empty if the replica is not running.
    pub fn metrics(&self, id: ReplicaId) -> String {
        let fetch = |mut stream: TcpStream| {
            stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").and_then(|()| std::io::read_to_string(stream))
        };
        TcpStream::connect(("127.0.0.1", self.ports.base + PORTS_PER_REPLICA * id + 2))
            .and_then(fetch)
            .unwrap_or_default()
    }

    pub fn log(&self, id: ReplicaId) -> String {
        std::fs::read_to_string(self.replicas.log_file(id)).unwrap_or_default()
    }

    /// A client command. Unless it sets a timeout, it gets a patient one.
    pub async fn cli(&self, arguments: &[&str]) -> Ran {
        finish(self.command(arguments)).await
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = quorate(arguments);
        command.env("QUORATE_CLUSTER", self.layout.cluster_file()).env("QUORATE_KEY", self.layout.client_key());
        command.env("XDG_STATE_HOME", self.scratch("state")).env_remove("STATE_DIRECTORY");
        if !arguments.contains(&"--timeout") {
            command.args(["--timeout", "90s"]);
        }
        command
    }

    /// A shell command, in the scratch folder, with `quorate` on its path and the client's variables.
    pub async fn shell(&self, script: &str) -> Ran {
        let mut command = Command::new("bash");
        let path = format!("{}:{}", Path::new(PROGRAM).parent().unwrap().display(), std::env::var("PATH").unwrap());
        command.args(["-euo", "pipefail", "-c", script]).current_dir(self.folder.path()).stdin(Stdio::null());
        command.envs(self.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?)))).env("PATH", path);
        finish(command).await
    }

    pub async fn as_admin(&self, arguments: &[&str]) -> Ran {
        self.cli(&[&["admin", "--key", self.layout.admin_key().to_str().unwrap()], arguments].concat()).await
    }

    pub fn node_file(&self, id: ReplicaId) -> String {
        self.layout.node_file(id).to_str().unwrap().into()
    }

    pub fn peer_address(&self, id: ReplicaId) -> String {
        format!("127.0.0.1:{}", self.ports.base + PORTS_PER_REPLICA * id)
    }

    pub async fn serves_as(&self, id: ReplicaId, duty: Duty) {
        eventually(&format!("replica {id} is a {duty}"), async || {
            let statuses = self.statuses().await;
            let newest = statuses.values().map(|status| status.epoch).max()?;
            statuses.get(&id).filter(|its| (its.epoch, its.duty, its.hindrance) == (newest, duty, None)).map(drop)
        })
        .await;
    }

    /// Runs a replica that is expected not to start. If it does start, it stops again at once.
    pub async fn run_once(&self, id: ReplicaId, arguments: &[&str]) -> Ran {
        let mut command = quorate(&["run", "--stop-on-stdin-close"]);
        command.arg(self.layout.node_file(id)).args(arguments);
        finish(command).await
    }

    pub async fn statuses(&self) -> BTreeMap<ReplicaId, ReplicaStatus> {
        let pick = |message| if let ToClient::Status(status) = message { Some(status) } else { None };
        let answers = survey(&self.cluster(), &self.key(), ToReplica::Status, Duration::from_secs(3), pick).await;
        answers.answers.into_iter().filter_map(|(id, answer)| Some((id, answer.ok()?))).collect()
    }

    pub async fn leader(&self) -> ReplicaId {
        eventually("a running replica leads", async || {
            let latest = self.statuses().await.into_values().map(|status| status.leadership).max_by_key(|l| l.view)?;
            Some(latest.leader).filter(|&id| latest.active && self.replicas.pid(id).is_some())
        })
        .await
    }

    /// Waits until every running replica is at one head, and every running voter votes in one view.
    pub async fn level(&self) -> ReplicaStatus {
        eventually("the replicas are level", async || {
            let statuses = self.statuses().await;
            let first = *statuses.values().find(|status| status.duty == Duty::Voter)?;
            let same = |id| {
                let votes =
                    |status: &ReplicaStatus| status.duty == Duty::Learner || status.leadership == first.leadership;
                statuses.get(&id).is_some_and(|status| status.head == first.head && votes(status))
            };
            let running = (0..self.size).filter(|&id| self.replicas.pid(id).is_some());
            (first.leadership.active && running.into_iter().all(same)).then_some(first)
        })
        .await
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        for id in (0..self.size).filter(|_| std::thread::panicking()) {
            let log = self.log(id);
            let lines: Vec<_> = log.lines().collect();
            eprintln!("Replica {id}'s log ends:\n{}", lines[lines.len().saturating_sub(25)..].join("\n"));
        }
    }
}
