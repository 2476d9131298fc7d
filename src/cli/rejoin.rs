//! `rejoin`, and what `backup restore` shares with it.

use std::path::PathBuf;

use clap::Args;
use quorate_client::entropy::random_bytes;
use quorate_consensus::{Record, Standing};
use serde_json::json;

use super::{Failure, Output, files};
use crate::config::NodeConfig;
use crate::store::{NewDataDir, VoteStore};

#[derive(Args)]
pub struct Rejoin {
    /// The replica's node.toml; the replica must be stopped
    config: PathBuf,
}

impl Rejoin {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let config = files::load_node(&self.config)?;
        require_others(&config)?;
        let aside = NewDataDir::begin(&config.data, config.owner(), &records_to_rejoin(&config))?.finish()?;
        report(&config, aside, "an empty data folder", output)
    }
}

pub fn require_others(config: &NodeConfig) -> Result<(), Failure> {
    match config.can_rejoin() {
        false => Err(Failure::no(
            format!(
                "replica {} could never rejoin, since the cluster has no quorum without it. Nothing was changed",
                config.id
            ),
            "Found a new cluster from a backup: quorate genesis --from-backup",
        )),
        true => Ok(()),
    }
}

pub fn report(config: &NodeConfig, aside: Option<PathBuf>, what: &str, output: Output) -> Result<(), Failure> {
    let moved = aside
        .as_ref()
        .map(|aside| format!(" The old data is now in {}; delete that when you no longer need it.", aside.display()));
    let plain = format!(
        "Replica {} has {what}.{}\nStart it. It catches up, and votes again once the others have ordered its rejoin.",
        config.id,
        moved.unwrap_or_default(),
    );
    output.result(json!({"id": config.id, "moved_to": aside.map(|aside| aside.to_string_lossy().into_owned())}), plain)
}

pub fn records_to_rejoin(config: &NodeConfig) -> Vec<Record> {
    [VoteStore::verified_records(&config.data, config.owner()), vec![rejoining()]].concat()
}

pub fn rejoining() -> Record {
    Record::Standing(Standing::Rejoining(random_bytes()))
}
