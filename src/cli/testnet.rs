//! `testnet`.

use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::{Args, Subcommand, ValueEnum};
use serde_json::json;

use super::dev::quoted;
use super::{Failure, Output, Target, on_one_thread, until_stopped};
use crate::config::layout::Layout;
use crate::crypto::Mode;
use crate::testnet::control::{self, Order, SOCKET};
use crate::testnet::report::{self, Report, Status};
use crate::testnet::rogue::{self, Attack};
use crate::testnet::{self, Fault, MAX_REPLICAS, Place, Scenario, Trouble};
use crate::types::ReplicaId;
use crate::types::text::printable;

const READY: &str = "ready";

#[derive(Subcommand)]
pub enum Testnet {
    /// Play a scenario against real processes, and write a report; exit 1 on a violation
    Run {
        scenario: PathBuf,
        /// The folder for report.html, report.json and the logs; the replicas' data is there until the run ends
        #[arg(long, value_name = "DIR", default_value = "report")]
        report: PathBuf,
    },
    /// Start a testnet in the background, for an application of your own
    Up(Size),
    /// Restart a replica as an attacker, or start an attacking client
    #[command(after_help = attacks())]
    Attack {
        /// An id, leader, leader+1, or clients
        who: Place,
        kind: String,
        #[command(flatten)]
        home: Home,
    },
    /// Cut these off from the rest
    Partition {
        /// Each an id, leader, leader+1, or clients
        #[arg(required = true, value_delimiter = ',')]
        side: Vec<Place>,
        /// Lose only what they send
        #[arg(long)]
        one_way: bool,
        #[command(flatten)]
        home: Home,
    },
    /// End every partition and attack
    Heal(Home),
    /// Stop the testnet, and delete its folder
    Down(Home),
    #[command(hide = true)]
    Serve(Size),
    #[command(hide = true)]
    Rogue {
        attack: Attack,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(Args)]
pub struct Home {
    /// The testnet's folder
    #[arg(long, env = "QUORATE_TESTNET", default_value = "quorate-testnet")]
    dir: PathBuf,
}

#[derive(Args)]
pub struct Size {
    /// [default: 4 for pbft, 3 for paxos]
    #[arg(long, value_parser = clap::value_parser!(ReplicaId).range(1..=i64::from(MAX_REPLICAS)))]
    replicas: Option<ReplicaId>,
    #[arg(long, value_enum, default_value = "pbft")]
    mode: Mode,
    #[command(flatten)]
    home: Home,
}

fn names<T: ValueEnum>() -> String {
    let values = T::value_variants().iter().filter_map(T::to_possible_value);
    Vec::from_iter(values.map(|value| value.get_name().to_owned())).join(", ")
}

fn attacks() -> String {
    format!("A replica's kinds: {}.\nA client's: {}.", names::<crate::adversary::Kind>(), names::<Attack>())
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        Self::usage(trouble)
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::usage(format!("{}: {error}", path.display()))
}

fn with_threads(work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Runtime::new().map_err(Failure::usage)?;
    runtime.block_on(until_stopped(work, Err(Failure::no("interrupted"))))
}

impl Testnet {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let program = std::env::current_exe().map_err(Failure::usage)?;
        match self {
            Self::Run { scenario, report } => with_threads(play(&program, &scenario, &report, output)),
            Self::Up(size) => size.start(&program, output),
            Self::Attack { who, kind, home } => {
                let fault = match who {
                    Place::Clients => Attack::from_str(&kind, true).map(Fault::ClientAttack),
                    Place::Replica(replica) => {
                        ValueEnum::from_str(&kind, true).map(|kind| Fault::Attack { replica, kind })
                    }
                };
                let unknown = |_| Failure::usage(format!("there is no such attack. {}", attacks()));
                home.give(&Order::Begin(fault.map_err(unknown)?), output)
            }
            Self::Partition { side, one_way, home } => {
                let fault = if one_way { Fault::Cut { from: Some(side), to: None } } else { Fault::Partition(side) };
                home.give(&Order::Begin(fault), output)
            }
            Self::Heal(home) => home.give(&Order::Heal, output),
            Self::Down(home) => home.take_down(output),
            Self::Serve(Size { replicas, mode, .. }) => with_threads(async {
                let voters = replicas.unwrap_or(mode.fewest_voters() as ReplicaId);
                Ok(control::serve(&program, mode, voters, || println!("{READY}")).await?)
            }),
            Self::Rogue { attack, target } => on_one_thread(async {
                let cluster = target.cluster()?;
                tokio::select! {
                    ended = rogue::attack(attack, &cluster, target.key()?) => Ok(ended?),
                    _ = tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())) => Ok(()),
                }
            }),
        }
    }
}

async fn play(program: &Path, scenario: &Path, folder: &Path, output: Output) -> Result<(), Failure> {
    let scenario = Scenario::load(scenario)?;
    std::fs::create_dir_all(folder).map_err(at(folder))?;
    let report = testnet::run(program, &scenario, folder, &|line| output.notice(line)).await?;
    let (page, data) = (folder.join("report.html"), folder.join("report.json"));
    std::fs::write(&page, report::page(&report)).map_err(at(&page))?;
    std::fs::write(&data, serde_json::to_vec_pretty(&report).expect("it has a JSON form")).map_err(at(&data))?;
    output.line(&report, format!("{}Report: {}", in_words(&report), page.display()))?;
    if report.passed { Ok(()) } else { Err(Failure::no("the scenario failed").after_result()) }
}

fn in_words(report: &Report) -> String {
    let mut words = String::new();
    for run in &report.runs {
        words += &format!(
            "{} {}: {} op/s, longest pause {:.0} ms, view changes {}, memory {} MiB\n",
            run.mode,
            if run.passed { "passed" } else { "FAILED" },
            run.load.ops_per_s,
            run.load.longest_gap_ms,
            run.view_changes,
            run.peak_memory_mib,
        );
        for verdict in run.verdicts.iter().filter(|verdict| verdict.status == Status::Violated) {
            words += &format!("  {} is violated: {}\n", verdict.property, printable(verdict.detail.as_bytes()));
        }
    }
    words
}

impl Size {
    fn start(self, program: &Path, output: Output) -> Result<(), Failure> {
        let dir = std::path::absolute(&self.home.dir).map_err(at(&self.home.dir))?;
        std::fs::DirBuilder::new().mode(0o700).create(&dir).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => Failure::usage(format!(
                "{} exists already. If a testnet is there, `quorate testnet down` deletes it",
                dir.display()
            )),
            _ => at(&dir)(error),
        })?;
        let (log, mut command) = (dir.join("testnet.log"), Command::new(program));
        command.args(["testnet", "serve", "--mode", &self.mode.to_string()]).current_dir(&dir).process_group(0);
        command.args(self.replicas.map(|count| format!("--replicas={count}")));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(std::fs::File::create(&log).map_err(at(&log))?);
        let mut keeper = command.spawn().map_err(at(program))?;
        let first_line = BufReader::new(keeper.stdout.take().expect("it is piped")).lines().next();
        if !matches!(first_line, Some(Ok(line)) if line == READY) {
            let why = keeper.wait().and_then(|_| std::fs::read_to_string(&log)).unwrap_or_default();
            std::fs::remove_dir_all(&dir).map_err(at(&dir))?;
            return Err(Failure::usage(why.lines().last().unwrap_or_default().trim_start_matches("quorate: ")));
        }
        let layout = Layout(dir);
        let (cluster, key) = (layout.cluster_file(), layout.client_key());
        let json =
            json!({"cluster_file": cluster.to_string_lossy(), "key_file": key.to_string_lossy(), "pid": keeper.id()});
        let plain = format!(
            "The testnet is up, until `quorate testnet down`.\n  export QUORATE_TESTNET={} QUORATE_CLUSTER={} QUORATE_KEY={}",
            quoted(layout.0),
            quoted(cluster),
            quoted(key),
        );
        output.result(json, plain)
    }
}

impl Home {
    /// Returns the folder's whole path.
    fn enter(&self) -> Result<PathBuf, Failure> {
        let is_testnet = self.dir.join(SOCKET).symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
        if !is_testnet {
            return Err(Failure::usage(format!(
                "{} holds no testnet. Start one: quorate testnet up",
                self.dir.display()
            )));
        }
        std::env::set_current_dir(&self.dir).and_then(|()| std::env::current_dir()).map_err(at(&self.dir))
    }

    fn give(&self, order: &Order, output: Output) -> Result<(), Failure> {
        self.enter()?;
        let gone = |error| Failure::usage(format!("the testnet has ended ({error}); `quorate testnet down` clears it"));
        let done = control::give(order).map_err(gone)?.map_err(Failure::usage)?;
        output.result(json!({"done": done}), done)
    }

    fn take_down(&self, output: Output) -> Result<(), Failure> {
        let dir = self.enter()?;
        match control::give(&Order::Down) {
            Err(error) if error.kind() != io::ErrorKind::ConnectionRefused => return Err(at(&dir)(error)),
            Ok(Err(cause)) => return Err(Failure::usage(cause)),
            _ => std::fs::remove_dir_all(&dir).map_err(at(&dir))?,
        }
        let done = format!("The testnet is down, and {} is deleted.", dir.display());
        output.result(json!({"done": done}), done)
    }
}
