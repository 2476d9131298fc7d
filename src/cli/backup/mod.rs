//! `backup`.

mod fetch;
mod file;

use std::path::PathBuf;

use clap::{Args, Subcommand};
pub use file::{Trust, check, fill};
use serde_json::json;

use super::runtime::{on_one_thread, unless_stopped};
use super::{Failure, Output, Target, files, rejoin};
use crate::message::Offer;
use crate::store::NewFolder;
use crate::types::ReplicaId;
use crate::view::{chain, time};

#[derive(Args)]
pub struct Backups {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// Save the state from the running cluster, checked against its certificate
    Save {
        /// The file to write; it is never overwritten
        file: PathBuf,
        /// The replica to read [default: the first that gives a sound one, learners first]
        #[arg(long, value_name = "ID")]
        replica: Option<ReplicaId>,
    },
    /// Check a backup offline, or every value that a running replica holds
    Verify {
        /// A file from `backup save`
        #[arg(required_unless_present = "replica", conflicts_with = "replica")]
        file: Option<PathBuf>,
        /// The replica to check, in place of a file
        #[arg(long, value_name = "ID")]
        replica: Option<ReplicaId>,
    },
    /// Give a stopped replica the backup's state; it then rejoins
    Restore {
        file: PathBuf,
        /// The replica's node.toml
        config: PathBuf,
        #[command(flatten)]
        trust: Trust,
    },
}

impl Backups {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let fetch = |file, replica| on_one_thread(unless_stopped(fetch::fetch(&self.target, file, replica, output)));
        match &self.command {
            Command::Save { file, replica } => fetch(Some(file), *replica),
            Command::Verify { file: None, replica } => fetch(None, *replica),
            Command::Verify { file: Some(file), .. } => {
                let backup = check(file, self.target.cluster()?.lineage())?;
                let rests_on = match backup.lineage.first().genesis().origin == Some(backup.as_origin()) {
                    true => "This rests on the cluster file, which names that very state as its start.".into(),
                    false => chain::rests_on(&backup.lineage, backup.offer().certificate.epoch),
                };
                report("The backup holds", backup.offer(), &rests_on, output)
            }
            Command::Restore { file, config, trust } => {
                let config = files::load_node(config)?;
                rejoin::require_others(&config)?;
                trust.require(file, config.cluster.lineage())?;
                let folder = NewFolder::begin(&config.data, config.owner(), &[rejoin::rejoining()])?;
                let height = fill(&folder, file, config.cluster.lineage())?;
                rejoin::report(
                    &config,
                    folder.finish()?,
                    &format!("a data folder with the state after block {height}"),
                    output,
                )
            }
        }
    }
}

fn report(
    subject: &str,
    Offer { certificate, header, .. }: &Offer,
    rests_on: &str,
    output: Output,
) -> Result<(), Failure> {
    let checkpoint = certificate.body;
    let json = json!({
        "valid": true,
        "height": header.height,
        "time": header.time,
        "epoch": certificate.epoch,
        "state": checkpoint.state.to_string(),
        "entries": checkpoint.entries,
        "bytes": checkpoint.bytes,
        "rests_on": rests_on,
    });
    let plain = format!(
        "{subject} exactly the certified state after block {}, of {}: {} entries, {} bytes, digest {}.\n{rests_on}",
        header.height,
        time(header.time),
        checkpoint.entries,
        checkpoint.bytes,
        checkpoint.state,
    );
    output.result(json, plain)
}
