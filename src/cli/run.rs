//! `run`.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use clap::Args;
use quorate_app::Applications;
use quorate_client::entropy::random_bytes;
use quorate_replica::execution::StoreError;
use quorate_replica::{Node, Replica};
use quorate_sim::adversary::{Byzantine, FIERCE, Kind};
use quorate_types::text::printable;
use serde_json::json;

use super::node_flags::NodeFlags;
use super::{Failure, Output, files, logging};
use crate::daemon::{Daemon, DaemonError, READER_THREAD, WORKER_PANICS, WORKER_THREAD};
use crate::testnet::vote_printer::{PRINT_VOTES, VotePrinter};

#[derive(Args)]
pub struct Run {
    /// The replica's node.toml
    config: PathBuf,
    /// Misbehave on purpose; only in a cluster made with --testnet
    #[arg(long, value_enum, value_name = "KIND")]
    byzantine: Option<Kind>,
    #[arg(long, hide = true)]
    stop_on_stdin_close: bool,
    /// For a testnet's second process with one key.
    #[arg(long, hide = true)]
    twin: bool,
    #[arg(long, hide = true)]
    no_scrub: bool,
    #[command(flatten)]
    flags: NodeFlags,
}

/// How many times in a row this process has started again for damage, each soon after the last.
const RESTARTS: &str = "QUORATE_RESTARTS";
const MAX_RESTARTS: u32 = 5;
const SOON: Duration = Duration::from_secs(60);

/// A store that has met damage takes no more writes until it is opened again. This returns only if it cannot help.
fn start_again(ran_for: Duration) {
    let before = std::env::var(RESTARTS).ok().and_then(|count| count.parse().ok()).filter(|_| ran_for < SOON);
    let (restarts, mut arguments) = (before.unwrap_or(0) + 1, std::env::args_os());
    if let Some(program) = std::env::current_exe().ok().filter(|_| restarts <= MAX_RESTARTS) {
        let name = arguments.next().unwrap_or_default();
        let error = Command::new(program).arg0(name).args(arguments).env(RESTARTS, restarts.to_string()).exec();
        tracing::warn!("cannot start again: {error}");
    }
}

fn require_checked_build() -> Result<(), Failure> {
    if super::build_check::is_checked() {
        return Ok(());
    }
    Err(Failure::usage(
        "this program was built to let integers wrap, or to abort on a panic, so its replicas could go wrong unseen",
        "Build it with `overflow-checks = true` and `panic = \"unwind\"` in its Cargo.toml's [profile.release]",
    ))
}

fn handle_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let trace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        let trace = trace.map(|trace| format!("\n{trace}")).unwrap_or_default();
        let words = format!("{:.1000}{trace}", printable(panic.to_string().replace('\n', " ").as_bytes()));
        // Each of these lines has its own rate, so that a client's operations cannot crowd out the last words.
        if matches!(std::thread::current().name(), Some(WORKER_THREAD | READER_THREAD)) {
            WORKER_PANICS.fetch_add(1, Ordering::Relaxed);
            return tracing::error!("{words}");
        }
        if std::thread::current().name() == Some(quorate_wasm::COMPILER_THREAD) {
            return tracing::error!("a module cannot be compiled, and must not be deployed: {words}");
        }
        tracing::error!("stopping: {words}");
        logging::flush();
        std::process::abort();
    }));
}

impl Run {
    pub fn run(self, applications: Applications, output: Output) -> Result<(), Failure> {
        require_checked_build()?;
        handle_panics();
        rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
        let mut config = self.flags.apply(files::load_node(&self.config)?);
        (config.settings.ignores_echoes, config.settings.scrubs) = (self.twin, !self.no_scrub);
        if (self.byzantine.is_some() || self.twin) && !config.cluster.members().genesis().testnet {
            let cause = "--byzantine is refused, because this cluster was not made with --testnet";
            return Err(Failure::at(&self.config, cause, "Make one that is: quorate init DIR --testnet"));
        }
        let id = config.id;
        let prints_votes = std::env::var_os(PRINT_VOTES).is_some() && config.cluster.members().genesis().testnet;
        let after_damage = std::env::var_os(RESTARTS).is_some();
        let daemon = Daemon { config, applications, stop_on_stdin_close: self.stop_on_stdin_close, after_damage };
        let began = Instant::now();
        let ending = daemon.run(|seat, stored| {
            let node: Box<dyn Node> = match self.byzantine {
                Some(kind) => {
                    tracing::warn!("this replica misbehaves on purpose: {kind:?}");
                    Box::new(Byzantine::new(kind, seat, stored, u64::from_le_bytes(random_bytes()), FIERCE))
                }
                None => Box::new(Replica::new(seat, stored)),
            };
            if prints_votes { Box::new(VotePrinter(node)) } else { node }
        });
        if let Err(DaemonError::Store(StoreError::Damaged(cause))) = &ending {
            tracing::warn!("starting again, to repair a store: {cause}");
            logging::flush();
            start_again(began.elapsed());
        }
        ending?;
        output.done(json!({"id": id}))
    }
}
