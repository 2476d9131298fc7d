//! Runs a scenario's own commands: its set-up, its load and its checker.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use quorate_types::text::printable;
use rustix::process::{Pid, Signal, kill_process_group};

use super::folder::TestnetFolder;
use super::report::{Status, Verdict};

pub const TIME_LIMIT: Duration = Duration::from_secs(300);
const TIME_TO_STOP: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(20);
/// The background shell kills the whole group when our end of the pipe closes, however we end.
const WRAPPER: &str = r#"exec 3<&0 </dev/null; (trap '' TERM; read -r _ <&3; kill -s KILL 0) & exec sh -ec "$0" 3<&-"#;

pub struct Shell {
    folder: PathBuf,
    environment: Vec<(&'static str, std::ffi::OsString)>,
    logs: PathBuf,
    label: String,
}

impl Shell {
    /// Commands run in `folder`, and `label` begins the name of each one's file in `logs`.
    pub fn new(program: &Path, testnet: &TestnetFolder, folder: &Path, logs: &Path, label: &str) -> io::Result<Self> {
        let scratch = testnet.layout.0.join("scratch");
        std::fs::create_dir(&scratch)?;
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = program.parent().map(PathBuf::from).into_iter().chain(std::env::split_paths(&inherited));
        let environment = vec![
            ("PATH", std::env::join_paths(path).map_err(io::Error::other)?),
            ("QUORATE_CLUSTER", testnet.layout.cluster_file().into()),
            ("QUORATE_KEY", testnet.layout.admin_key().into()),
            ("SCRATCH", scratch.into()),
        ];
        Ok(Self { folder: folder.into(), environment, logs: logs.into(), label: label.into() })
    }

    pub fn with(mut self, environment: impl IntoIterator<Item = (&'static str, std::ffi::OsString)>) -> Self {
        self.environment.extend(environment);
        self
    }

    pub fn start(&self, name: &'static str, script: &str) -> io::Result<Job> {
        let log = self.logs.join(format!("{}-{name}.log", self.label));
        let (file, mut command) = (File::create(&log)?, Command::new("sh"));
        command.args(["-c", WRAPPER, script]).envs(self.environment.iter().cloned()).current_dir(&self.folder);
        let child = command.process_group(0).stdin(Stdio::piped()).stdout(file.try_clone()?).stderr(file).spawn()?;
        Ok(Job { name, child, log })
    }
}

/// All that it has started is killed when it is dropped.
pub struct Job {
    name: &'static str,
    child: Child,
    log: PathBuf,
}

impl Job {
    async fn ending(&mut self, patience: Duration) -> io::Result<Option<ExitStatus>> {
        let deadline = Instant::now() + patience;
        while self.child.try_wait()?.is_none() && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
        self.child.try_wait()
    }

    fn verdict(&self, failure: Option<String>) -> io::Result<Verdict> {
        let file = self.log.file_name().unwrap_or_default().display();
        let (status, detail) = match failure {
            None => (Status::Held, format!("It did not fail. Its output is in {file}.")),
            Some(how) => (Status::Violated, format!("It {how}. {file} ends: {}", last_line(&self.log)?)),
        };
        Ok(Verdict { property: self.name, status, detail })
    }

    /// It must succeed within the time limit.
    pub async fn finish(&mut self) -> io::Result<Verdict> {
        let failure = match self.ending(TIME_LIMIT).await? {
            Some(ending) => failure(ending),
            None => Some(format!("ran for over {}", humantime::format_duration(TIME_LIMIT))),
        };
        self.verdict(failure)
    }

    /// It must not have failed by now.
    pub async fn stop(mut self) -> io::Result<Verdict> {
        let ending = self.child.try_wait()?;
        self.signal(Signal::TERM);
        self.ending(TIME_TO_STOP).await?;
        self.verdict(ending.and_then(failure))
    }

    /// The wrapper's background shell keeps the group's id from being used again.
    fn signal(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.child), signal);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.child.wait();
    }
}

fn failure(ending: ExitStatus) -> Option<String> {
    (!ending.success()).then(|| format!("failed ({ending})"))
}

fn last_line(log: &Path) -> io::Result<String> {
    use io::{Read, Seek};
    const TAIL_BYTES: u64 = 300;
    let (mut file, mut tail) = (File::open(log)?, Vec::new());
    file.seek(io::SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    Ok(printable(tail.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().unwrap_or_default()))
}
