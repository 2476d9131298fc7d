//! The command line. Results go to standard output, and everything else to standard error.

mod admin;
mod audit;
mod backup;
mod bench;
mod build_check;
mod data;
mod dev;
mod doctor;
mod etcd;
mod evidence;
mod examples;
mod failure;
mod files;
mod fingerprint;
mod gateway;
mod genesis;
mod init;
mod keys;
mod kv;
mod ledger;
mod log;
mod logging;
mod manual;
mod module;
mod node;
mod node_flags;
mod output;
mod output_file;
mod party;
mod progress;
mod rejoin;
mod request;
mod run;
mod runtime;
mod sim;
mod spreadsheet;
mod status;
mod target;
mod testnet;
mod verify;
mod vouch;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use failure::Failure;
use output::Output;
use quorate_app::Applications;
use quorate_client::config::variable;
use quorate_wasm::Wasm;
use runtime::{on_every_core, on_one_thread, unless_stopped};
use target::Target;

/// A Byzantine fault-tolerant replication daemon
#[derive(Parser)]
#[command(name = "quorate", version, after_help = EPILOGUE)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(
        long,
        global = true,
        env = "QUORATE_LOG",
        default_value = "info",
        value_name = "LEVEL",
        help_heading = "Output"
    )]
    log: tracing::Level,
    /// Log to systemd's journal, with priorities, in place of standard error
    #[arg(long, global = true, help_heading = "Output")]
    journal: bool,
}

const EPILOGUE: &str = "\
Exit codes: 0 done; 1 a definite no; 2 bad usage, config or data folder; 3 no quorum in time.

A file named - is standard input or output.

Start with `quorate dev`. It prints the QUORATE_CLUSTER and QUORATE_KEY that each command's examples assume.";

#[derive(Subcommand)]
enum Command {
    /// Write the files of a cluster on this machine
    Init(init::Init),
    /// Run one replica in the foreground
    Run(run::Run),
    /// Run a whole cluster on this machine until Ctrl-C
    Dev(dev::Dev),
    /// Ask each replica where it stands
    Status(Target),
    /// Read and write keys
    Kv(kv::Kv),
    /// Append to the log, read it back, or follow the blocks
    Log(log::Log),
    /// Keep accounts, and move money between them
    Ledger(ledger::Ledger),
    /// See or change the keys that act for you
    Party(party::PartyCommands),
    /// Send an operation to a module, or to an application of your own
    Call(data::Call),
    /// Write and try a WebAssembly module, or see those of a cluster
    #[command(subcommand)]
    Module(module::ModuleCommand),
    /// Find out what became of a request
    Request(request::Lookup),
    /// Check a receipt or evidence offline, or renew a receipt
    Verify(verify::Verify),
    /// Save the chain to a file
    Export(audit::Save),
    /// Check and replay an export, offline
    Audit(audit::Check),
    /// Serve HTTP and JSON, and a page about the cluster
    Gateway(gateway::Serve),
    /// Serve etcd's v3 API, for Kubernetes and any other of its clients
    Etcd(etcd::Etcd),
    /// Change the members, the admins, the mode, the rules, the modules, or keys' rights
    Admin(admin::Admin),
    /// Make a private key and its public card
    Keygen(keys::Keygen),
    /// Make the public card of a key that you have
    Card(keys::MakeCard),
    /// Print a private key's public key
    Pubkey(keys::Pubkey),
    /// Build a cluster file from cards
    Genesis(genesis::Found),
    /// Say what a cluster file holds, and print a fingerprint to compare
    Fingerprint(Target),
    /// Prepare a host
    #[command(subcommand)]
    Node(node::Node),
    /// Check a replica's config, host and network
    Doctor(doctor::Doctor),
    /// Prepare a replica whose data is lost, damaged or out of date to vote again safely
    Rejoin(rejoin::Rejoin),
    /// Declare that a copied or moved data folder is the latest, so that its replica votes
    Vouch(vouch::Vouch),
    /// Save, check and restore the state and the chain
    Backup(backup::Backups),
    /// Measure a running cluster
    Bench(bench::Bench),
    /// List the proofs of double signing that replicas hold
    Evidence(evidence::List),
    /// Test the protocol against seeded faults and liars, on virtual time
    Sim(sim::Sim),
    /// Run real replicas under faults and attacks
    #[command(subcommand)]
    Testnet(testnet::Testnet),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Write the man pages
    #[command(hide = true)]
    Manual(manual::Manual),
}

fn grammar() -> clap::Command {
    examples::add(without_empty_variables(Cli::command()), "")
}

/// `NAME= command` is how a shell unsets one for a moment.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |arg: &clap::Arg| arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    command.mut_args(|arg| if is_empty(&arg) { arg.env(None) } else { arg }).mut_subcommands(without_empty_variables)
}

/// Parses a command line without running it, and names its subcommands.
pub fn subcommands_of(words: &[String]) -> Result<Vec<String>, clap::Error> {
    let matches = grammar().try_get_matches_from(words)?;
    Cli::from_arg_matches(&matches)?;
    let chain = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
    Ok(chain.map(|(name, _)| name.into()).collect())
}

/// Runs the whole `quorate` command line, with this process's arguments and these applications.
///
/// ```
/// # use quorate::{Application, Applications, Context, Rejection};
/// # struct Names;
/// # impl Application for Names {
/// #     fn execute(&self, _: &[u8], _: &mut Context<'_>) -> Result<Vec<u8>, Rejection> { Ok(Vec::new()) }
/// # }
/// # mod program { use super::*;
/// fn main() -> std::process::ExitCode {
///     quorate::main(Applications::built_in().with(100, Names))
/// }
/// # }
/// # fn main() {}
/// ```
pub fn main(applications: Applications) -> ExitCode {
    let cli = match grammar().try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => {
            let json = std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json");
            return Failure::report_usage(&error, Output { json });
        }
    };
    let (output, applications) = (Output { json: cli.json }, applications.with_engine(Wasm::default()));
    // A core holds the key, and no limit on its size stops one that is piped to a collector.
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    let _ = tempfile::env::override_temp_dir(&variable("TMPDIR").unwrap_or("/tmp".into()));
    let is_service = matches!(cli.command, Command::Run(_) | Command::Gateway(_) | Command::Etcd(_));
    let outcome = logging::start(cli.log, cli.journal).and_then(|()| dispatch(cli.command, applications, output));
    logging::flush();
    if is_service && let Err(failure) = &outcome {
        failure.exit_after(logging::PATIENCE);
    }
    outcome.map_or_else(|failure| failure.report(output), |()| ExitCode::SUCCESS)
}

fn dispatch(command: Command, applications: Applications, output: Output) -> Result<(), Failure> {
    match command {
        Command::Init(init) => init.run(applications.versions(), output),
        Command::Run(run) => run.run(applications, output),
        Command::Dev(dev) => on_one_thread(dev.run(applications.versions(), output)),
        Command::Status(target) => on_one_thread(status::run(target, output)),
        Command::Kv(kv) => on_one_thread(kv.run(output)),
        Command::Log(log) => on_one_thread(log.run(output)),
        Command::Ledger(ledger) => on_one_thread(ledger.run(output)),
        Command::Party(party) => on_one_thread(party.run(output)),
        Command::Call(call) => on_one_thread(call.run(output)),
        Command::Module(module) => module.run(output),
        Command::Export(save) => on_one_thread(unless_stopped(save.run(output))),
        Command::Audit(check) => on_one_thread(unless_stopped(check.run(applications, output))),
        Command::Gateway(serve) => serve.run(output),
        Command::Etcd(etcd) => etcd.run(output),
        Command::Admin(admin) => on_one_thread(admin.run(applications.versions(), output)),
        Command::Keygen(keygen) => keygen.run(output),
        Command::Pubkey(pubkey) => pubkey.run(output),
        Command::Request(lookup) => on_one_thread(lookup.run(output)),
        Command::Bench(bench) => on_every_core(bench.run(output)),
        Command::Evidence(list) => on_one_thread(list.run(output)),
        Command::Verify(verify) => on_one_thread(verify.run(output)),
        Command::Sim(sim) => sim.run(applications, output),
        Command::Testnet(testnet) => testnet.run(output),
        Command::Card(card) => card.run(output),
        Command::Genesis(genesis) => genesis.run(applications, output),
        Command::Fingerprint(target) => fingerprint::describe(&target.cluster()?, output),
        Command::Node(node::Node::Init(init)) => on_one_thread(init.run(output)),
        Command::Doctor(doctor) => on_one_thread(doctor.run(output)),
        Command::Rejoin(rejoin) => rejoin.run(output),
        Command::Vouch(command) => command.run(output),
        Command::Backup(backups) => backups.run(applications, output),
        Command::Completions(completions) => completions.run(output),
        Command::Manual(manual) => manual.run(output),
    }
}
