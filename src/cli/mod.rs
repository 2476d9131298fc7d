//! The command line. Results go to standard output, and everything else to standard error.

mod data;
mod dev;
mod evidence;
mod kv;
mod output;
mod replica;
mod sim;
mod status;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use output::{Failure, Output};

use crate::client::Client;
use crate::config::{Cluster, load_key};
use crate::crypto::SecretKey;

/// A Byzantine fault-tolerant replication daemon
#[derive(Parser)]
#[command(name = "quorate", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, global = true, env = "QUORATE_LOG", default_value = "info", value_name = "LEVEL")]
    log: tracing::Level,
}

const EXIT_CODES: &str =
    "Exit codes: 0 done; 1 a definite no; 2 bad usage, config or data folder; 3 no quorum in time.";

#[derive(Subcommand)]
enum Command {
    /// Write the files of a cluster on this machine
    Init(replica::Init),
    /// Run one replica in the foreground
    Run(replica::Run),
    /// Run a whole cluster on this machine until Ctrl-C
    Dev(dev::Dev),
    /// Ask each replica where it stands
    Status(Target),
    /// Read and write keys
    Kv(kv::Kv),
    /// Append to the log
    Log(data::Log),
    /// Find out what became of a request
    Request(data::Lookup),
    /// Measure a running cluster
    Bench(data::Bench),
    /// List the proofs of double signing that replicas hold
    Evidence(evidence::List),
    /// Check exported evidence, offline
    Verify(evidence::Verify),
    /// Test the protocol against seeded faults and liars, on virtual time
    Sim(sim::Sim),
}

/// Which cluster to talk to, and as whom.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
struct Target {
    /// The cluster file
    #[arg(long, global = true, env = "QUORATE_CLUSTER", value_name = "FILE")]
    cluster: Option<PathBuf>,
    /// The client's private key
    #[arg(long = "key", global = true, env = "QUORATE_KEY", value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// How long to wait for a quorum
    #[arg(long, global = true, default_value = "10s", value_parser = parse_duration)]
    timeout: Duration,
}

impl Target {
    fn cluster(&self) -> Result<Cluster, Failure> {
        let path = self.cluster.as_ref().ok_or(Failure::usage("give --cluster FILE, or set QUORATE_CLUSTER"))?;
        Ok(Cluster::load(path)?)
    }

    fn key(&self) -> Result<SecretKey, Failure> {
        Ok(load_key(self.key_file.as_ref().ok_or(Failure::usage("give --key FILE, or set QUORATE_KEY"))?)?)
    }

    fn client(&self) -> Result<Client, Failure> {
        Ok(Client::new(&self.cluster()?, self.key()?).with_timeout(self.timeout))
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    if allowed.contains(&duration) { Ok(duration) } else { Err("a duration is from 1ms to 24h".into()) }
}

/// Runs the `quorate` command with this process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let colour = std::io::stderr().is_terminal();
    let logs = tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(colour).with_target(false);
    logs.with_max_level(cli.log).init();
    let output = Output { json: cli.json };
    let outcome = match cli.command {
        Command::Init(init) => init.run(output),
        Command::Run(run) => run.run(),
        Command::Dev(dev) => on_one_thread(dev.run(output)),
        Command::Status(target) => on_one_thread(status::run(target, output)),
        Command::Kv(kv) => on_one_thread(kv.run(output)),
        Command::Log(log) => on_one_thread(log.run(output)),
        Command::Request(lookup) => on_one_thread(lookup.run(output)),
        Command::Bench(bench) => bench.run(output),
        Command::Evidence(list) => on_one_thread(list.run(output)),
        Command::Verify(verify) => verify.run(output),
        Command::Sim(sim) => sim.run(output),
    };
    outcome.map_or_else(|failure| output.fail(&failure), |()| ExitCode::SUCCESS)
}

fn on_one_thread(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::no)?;
    let outcome = runtime.block_on(async {
        let outcome = command.await;
        // Lets the connections say goodbye, so that they do not hold the replicas' places until they time out.
        tokio::time::sleep(Duration::from_millis(1)).await;
        outcome
    });
    runtime.shutdown_background();
    outcome
}
