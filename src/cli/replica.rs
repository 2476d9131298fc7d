//! `init` and `run`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{Failure, Output};
use crate::app::Applications;
use crate::config::NodeConfig;
use crate::config::layout::{Blueprint, DEFAULT_BASE_PORT, Layout};
use crate::crypto::Mode;
use crate::daemon::Daemon;
use crate::types::ReplicaId;
use crate::types::limits::MAX_VOTERS;

#[derive(Args)]
pub struct Shape {
    /// How many replicas; 3f+1 tolerate f faults
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(ReplicaId).range(1..=MAX_VOTERS as i64))]
    replicas: ReplicaId,
    #[arg(long, value_enum, default_value = "pbft")]
    mode: Mode,
    /// Replica I listens on this port plus 10·I for peers, and on the next for clients
    #[arg(long, default_value_t = DEFAULT_BASE_PORT, value_name = "PORT")]
    base_port: u16,
    /// Mark the cluster as one for experiments
    #[arg(long)]
    testnet: bool,
}

impl Shape {
    pub fn blueprint(&self) -> Blueprint {
        Blueprint { mode: self.mode, testnet: self.testnet, ..Blueprint::new(self.replicas, self.base_port) }
    }
}

#[derive(Args)]
pub struct Init {
    /// The folder to write; nothing in it is overwritten
    dir: PathBuf,
    #[command(flatten)]
    shape: Shape,
}

impl Init {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let layout = Layout(self.dir);
        let cluster = layout.create(self.shape.blueprint())?;
        let members = cluster.members();
        let json = json!({
            "cluster": members.cluster().to_string(),
            "mode": members.genesis().mode,
            "replicas": members.faults().voters(),
            "tolerated_faults": members.faults().tolerated(),
        });
        let (folder, first) = (layout.0.display(), layout.node_file(0));
        let plain = format!(
            "Wrote cluster {:.16} to {folder}, with {}.\nRun them all:  quorate dev {folder}\nOr run one:    quorate run {}",
            members.cluster(),
            members.faults(),
            first.display(),
        );
        output.result(json, plain)
    }
}

#[derive(Args)]
pub struct Run {
    /// The replica's node.toml
    config: PathBuf,
    #[arg(long, hide = true)]
    stop_on_stdin_close: bool,
}

impl Run {
    pub fn run(self) -> Result<(), Failure> {
        // A replica with one thread dead must not carry on with the rest.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            std::process::abort();
        }));
        let config = NodeConfig::load(&self.config)?;
        let daemon =
            Daemon { config, applications: Applications::built_in(), stop_on_stdin_close: self.stop_on_stdin_close };
        Ok(daemon.run(|replica| Box::new(replica))?)
    }
}
