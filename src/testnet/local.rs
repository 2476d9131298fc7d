//! The replicas of an `init` folder, as child processes on this machine.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use quorate_types::ReplicaId;
use rustix::process::{Pid, Signal, kill_process};

use crate::config::layout::Layout;

/// No replica outlives this value, or this process: each stops when its standard input closes.
pub struct LocalCluster {
    program: PathBuf,
    layout: Layout,
    running: BTreeMap<ReplicaId, Child>,
}

impl LocalCluster {
    pub fn new(program: impl Into<PathBuf>, layout: Layout) -> Self {
        Self { program: program.into(), layout, running: BTreeMap::new() }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn log_file(&self, id: ReplicaId) -> PathBuf {
        self.layout.node(id).join("log")
    }

    /// The error that it ended with.
    pub fn last_words(&self, id: ReplicaId) -> String {
        let log = std::fs::read_to_string(self.log_file(id)).unwrap_or_default();
        log.lines().rev().find_map(|line| line.strip_prefix("quorate: ")).unwrap_or("see its log").into()
    }

    /// `arguments` are added to `run`'s.
    pub fn start(&mut self, id: ReplicaId, arguments: &[&str]) -> io::Result<u32> {
        let mut command = Command::new(&self.program);
        self.start_as(id, command.stdout(Stdio::null()), arguments).map(|child| child.id())
    }

    /// With a command that has its program, its environment and its output already.
    pub fn start_as(&mut self, id: ReplicaId, command: &mut Command, arguments: &[&str]) -> io::Result<&mut Child> {
        let log = OpenOptions::new().create(true).append(true).open(self.log_file(id))?;
        command.arg("run").arg(self.layout.node_file(id)).arg("--stop-on-stdin-close").args(arguments);
        let child = command.stdin(Stdio::piped()).stderr(log).spawn()?;
        Ok(self.running.entry(id).insert_entry(child).into_mut())
    }

    pub fn pid(&self, id: ReplicaId) -> Option<u32> {
        self.running.get(&id).map(Child::id)
    }

    pub fn signal(&self, id: ReplicaId, signal: Signal) -> io::Result<()> {
        let child = self.running.get(&id).ok_or(io::ErrorKind::NotFound)?;
        Ok(kill_process(Pid::from_child(child), signal)?)
    }

    /// A replica that is down, or frozen already, stays so.
    pub fn while_frozen<T>(&self, id: ReplicaId, work: impl FnOnce() -> T) -> io::Result<T> {
        let Some(pid) = self.pid(id) else { return Ok(work()) };
        let process = procfs::process::Process::new(pid as i32).map_err(io::Error::other)?;
        let is_still = || {
            let threads = process.tasks().into_iter().flatten().flatten();
            threads.filter_map(|thread| thread.stat().ok()).all(|stat| matches!(stat.state, 'T' | 'Z'))
        };
        if is_still() {
            return Ok(work());
        }
        self.signal(id, Signal::STOP)?;
        while !is_still() {
            std::thread::yield_now();
        }
        let done = work();
        self.signal(id, Signal::CONT).map(|()| done)
    }

    /// Sends a signal, and waits for the replica to end.
    pub fn stop(&mut self, id: ReplicaId, signal: Signal) -> io::Result<ExitStatus> {
        self.signal(id, signal)?;
        self.running.remove(&id).ok_or(io::ErrorKind::NotFound)?.wait()
    }

    /// The replicas that have ended by themselves since the last call.
    pub fn reap(&mut self) -> Vec<(ReplicaId, ExitStatus)> {
        let ended = self.running.iter_mut().filter_map(|(&id, child)| Some((id, child.try_wait().ok()??)));
        let ended: Vec<_> = ended.collect();
        self.running.retain(|id, _| ended.iter().all(|(gone, _)| gone != id));
        ended
    }

    /// Stops them all cleanly.
    pub fn shut_down(&mut self) {
        self.running.values_mut().for_each(|child| drop(child.stdin.take()));
        std::mem::take(&mut self.running).into_values().for_each(|mut child| drop(child.wait()));
    }
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        self.running.values_mut().for_each(|child| drop(child.kill()));
        self.shut_down();
    }
}
