//! `backup`.

mod fetch;
mod file;
mod salvage;
mod source;

use std::path::PathBuf;

use clap::{Args, Subcommand};
pub use file::{Earlier, Series, Trust, check, fill};
use quorate_app::Applications;
use quorate_types::message::Offer;
use quorate_types::{Height, HeightSet, ReplicaId};
use serde_json::json;

use super::runtime::{on_one_thread, unless_stopped};
use super::{Failure, Output, Target, files, rejoin};
use crate::backup::Scope;
use crate::render::time;
use crate::store::NewDataDir;

#[derive(Args)]
pub struct Backups {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// Save the state and the chain, from the running cluster or from a stopped replica's folder
    Save {
        /// The file to write, or - for standard output; it is never overwritten
        file: PathBuf,
        /// The replica to read [default: the first that gives a sound one, learners first]
        #[arg(long, value_name = "ID")]
        replica: Option<ReplicaId>,
        /// Read this stopped replica's data folder, and change nothing in it
        #[arg(long, value_name = "NODE.toml", conflicts_with_all = ["replica", "extends"])]
        node: Option<PathBuf>,
        /// Leave out the blocks up to this earlier backup's last; keep that file
        #[arg(long, value_name = "FILE")]
        extends: Option<PathBuf>,
        /// Leave out the blocks, and so the log records and receipts
        #[arg(long, conflicts_with = "extends")]
        state_only: bool,
    },
    /// Check a backup offline, or every value that a running replica holds
    Verify {
        /// A file from `backup save`
        #[arg(required_unless_present = "replica", conflicts_with = "replica")]
        file: Option<PathBuf>,
        /// The replica to check, in place of a file
        #[arg(long, value_name = "ID")]
        replica: Option<ReplicaId>,
        #[command(flatten)]
        earlier: Earlier,
    },
    /// Give a stopped replica the backup's state and blocks; it then rejoins
    Restore {
        file: PathBuf,
        /// The replica's node.toml
        config: PathBuf,
        #[command(flatten)]
        earlier: Earlier,
        #[command(flatten)]
        trust: Trust,
    },
}

impl Backups {
    pub fn run(self, applications: Applications, output: Output) -> Result<(), Failure> {
        let fetch = |file, what| on_one_thread(unless_stopped(fetch::fetch(&self.target, file, what, output)));
        match &self.command {
            Command::Save { file, node: Some(node), state_only, .. } => {
                salvage::save(file, node, !state_only, applications, output)
            }
            Command::Save { file, replica, extends: Some(earlier), .. } => {
                let earlier = source::Source::new(earlier)?.open()?;
                on_one_thread(unless_stopped(fetch::fetch(
                    &self.target,
                    Some(file),
                    (*replica, Scope::After(earlier.offer())),
                    output,
                )))
            }
            Command::Save { file, replica, state_only, .. } => {
                fetch(Some(file), (*replica, if *state_only { Scope::StateOnly } else { Scope::WholeChain }))
            }
            Command::Verify { file: None, replica, .. } => fetch(None, (*replica, Scope::StateOnly)),
            Command::Verify { file: Some(file), earlier, .. } => {
                let backup = check(&Series::new(file, earlier)?, &self.target.cluster()?, applications)?;
                report(
                    "The backup holds",
                    &backup.offer,
                    (Some(&backup.blocks), &backup.rests_on, backup.proved),
                    output,
                )
            }
            Command::Restore { file, config, earlier, trust } => {
                let config = files::load_node(config)?.with_stored_changes();
                rejoin::require_others(&config)?;
                let series = Series::new(file, earlier)?.rereadable(&config.data)?;
                let backup = check(&series, &config.cluster, applications)?;
                if backup.undecided {
                    return Err(Failure::no(
                        format!("{} ends with blocks that the cluster may have decided otherwise", file.display()),
                        "Use it only to found a new cluster. For this one, use another backup, or: quorate rejoin NODE.toml",
                    ));
                }
                trust.require(file, &backup)?;
                let folder = NewDataDir::begin(&config.data, config.owner(), &rejoin::records_to_rejoin(&config))?;
                let (height, _) = fill(&folder, &series, config.cluster.epoch_chain())?;
                let what = format!("a data folder with the state after block {height}");
                rejoin::report(&config, folder.finish()?, &what, output)
            }
        }
    }
}

/// What a backup at this height holds of the chain.
pub fn blocks_in_words(blocks: &HeightSet, height: Height) -> String {
    match blocks.count() {
        all if all == height.0 => "It holds every block.".into(),
        0 => "It holds no blocks, and so no log records or receipts.".into(),
        _ => format!("Of the blocks, it holds only {blocks}."),
    }
}

fn report(
    subject: &str,
    Offer { certificate, header, .. }: &Offer,
    (blocks, rests_on, proved): (Option<&HeightSet>, &str, bool),
    output: Output,
) -> Result<(), Failure> {
    let checkpoint = certificate.body;
    let ranges = blocks.into_iter().flat_map(HeightSet::ranges).map(|range| [*range.start(), *range.end()]);
    let json = json!({
        "valid": true,
        "proved": proved,
        "height": header.height,
        "time": header.time,
        "epoch": certificate.epoch,
        "state": checkpoint.state.to_string(),
        "entries": checkpoint.entries,
        "bytes": checkpoint.bytes,
        "blocks": Vec::from_iter(ranges),
        "rests_on": rests_on,
    });
    let plain = format!(
        "{subject} {} state after block {}, of {}: {} entries, {} bytes, digest {}.{}\n{rests_on}",
        if proved { "exactly the certified" } else { "one replica's" },
        header.height,
        time(header.time.0),
        checkpoint.entries,
        checkpoint.bytes,
        checkpoint.state,
        blocks.map(|blocks| format!(" {}", blocks_in_words(blocks, header.height))).unwrap_or_default(),
    );
    output.result(json, plain)
}
