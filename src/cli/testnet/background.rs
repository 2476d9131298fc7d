//! A testnet that a process in the background keeps, and the orders that it takes.

use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Args;
use quorate_types::ReplicaId;
use quorate_types::membership::Mode;
use serde_json::json;

use crate::cli::files::{CHECK_PATH, cannot_write, quoted};
use crate::cli::{Failure, Output};
use crate::config::layout::Layout;
use crate::testnet::MAX_REPLICAS;
use crate::testnet::control::{self, Order, SOCKET};

const READY: &str = "ready";

#[derive(Args)]
pub struct Home {
    /// The testnet's folder
    #[arg(long, env = "QUORATE_TESTNET", default_value = "quorate-testnet")]
    dir: PathBuf,
}

#[derive(Args)]
pub struct Size {
    /// How many replicas vote [default: 4 for pbft, 3 for paxos]
    #[arg(long, value_parser = clap::value_parser!(ReplicaId).range(1..=i64::from(MAX_REPLICAS)))]
    replicas: Option<ReplicaId>,
    /// The protocol
    #[arg(long, value_enum, default_value = "pbft")]
    mode: Mode,
    #[command(flatten)]
    home: Home,
}

impl Size {
    /// The background process, which `start` spawns.
    pub async fn serve(self, program: &Path, output: Output) -> Result<(), Failure> {
        let voters = self.replicas.unwrap_or(self.mode.fewest_voters() as ReplicaId);
        Ok(control::serve(program, self.mode, voters, || drop(output.line(&READY, READY))).await?)
    }

    pub fn start(self, program: &Path, output: Output) -> Result<(), Failure> {
        let dir = std::path::absolute(&self.home.dir).map_err(cannot_write(&self.home.dir))?;
        std::fs::DirBuilder::new().mode(0o700).create(&dir).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => Failure::at(
                &dir,
                "it exists already",
                "Give another --dir; if a testnet is there, `quorate testnet down` deletes it",
            ),
            _ => cannot_write(&dir)(error),
        })?;
        let (log, mut command) = (dir.join("testnet.log"), Command::new(program));
        command.args(["testnet", "serve", "--mode", &self.mode.to_string()]).current_dir(&dir).process_group(0);
        command.args(self.replicas.map(|count| format!("--replicas={count}")));
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(&log).map_err(cannot_write(&log))?);
        let mut keeper = command.spawn().map_err(Failure::of_host)?;
        let first_line = BufReader::new(keeper.stdout.take().expect("it is piped")).lines().next();
        if !matches!(first_line, Some(Ok(line)) if line == READY) {
            let why = keeper.wait().and_then(|_| std::fs::read_to_string(&log)).unwrap_or_default();
            std::fs::remove_dir_all(&dir).map_err(cannot_write(&dir))?;
            return Err(Failure::relayed(why.lines().last().unwrap_or_default().trim_start_matches("quorate: ")));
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
            return Err(Failure::usage(
                format!("{} holds no testnet", self.dir.display()),
                "Give its --dir, or start one: quorate testnet up",
            ));
        }
        std::env::set_current_dir(&self.dir)
            .and_then(|()| std::env::current_dir())
            .map_err(|error| Failure::at(&self.dir, error, CHECK_PATH))
    }

    pub fn give(&self, order: &Order, output: Output) -> Result<(), Failure> {
        self.enter()?;
        let gone =
            |error| Failure::usage(format!("the testnet has ended ({error})"), "`quorate testnet down` clears it");
        let done = control::give(order)
            .map_err(gone)?
            .map_err(|cause| Failure::usage(cause, "`quorate status` lists its replicas"))?;
        output.result(json!({"done": done}), done)
    }

    pub fn take_down(&self, output: Output) -> Result<(), Failure> {
        let dir = self.enter()?;
        let stuck = |cause: String| Failure::at(&dir, cause, "Try again, or see testnet.log there");
        match control::give(&Order::Down) {
            Err(error) if error.kind() != io::ErrorKind::ConnectionRefused => return Err(stuck(error.to_string())),
            Ok(Err(cause)) => return Err(stuck(cause)),
            _ => std::fs::remove_dir_all(&dir).map_err(cannot_write(&dir))?,
        }
        let done = format!("The testnet is down, and {} is deleted.", dir.display());
        output.result(json!({"done": done}), done)
    }
}
