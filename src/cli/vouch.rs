//! `vouch`.

use std::path::PathBuf;

use clap::Args;
use quorate_consensus::stamp::{Doubt, Incarnations};
use serde_json::json;

use super::files::{self, cannot_write};
use super::{Failure, Output};
use crate::store::{DataDir, VoteStore};

#[derive(Args)]
#[command(after_help = "If the replica has voted since the copy was made, this can lose acknowledged writes.")]
pub struct Vouch {
    /// The replica's node.toml; the replica must be stopped
    config: PathBuf,
}

impl Vouch {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let config = files::load_node(&self.config)?;
        let (id, _lock) = (config.id, DataDir::lock(&config.data)?);
        let outcome = VoteStore::open(&config.data, config.owner()).and_then(|(votes, records)| {
            let forgot = matches!(Incarnations::stored_in(&records).doubt, Some(Doubt::Forgot(_)));
            if forgot { Ok(None) } else { votes.vouch(records).map(Some) }
        });
        DataDir::hand_back(&config.data).map_err(cannot_write(&config.data))?;
        let copied = outcome?.ok_or_else(|| {
            Failure::no(
                format!("a peer has proved that replica {id} cast votes which this folder lacks. Nothing was changed"),
                "Start it, and it rejoins. If the others are no quorum, found a new cluster: quorate backup save --node",
            )
        })?;
        let plain = match copied {
            true => format!("Replica {id} now takes its data folder for the original. Start it."),
            false => format!("Replica {id} does not take its data folder for a copy, so there was nothing to do."),
        };
        output.result(json!({"id": id, "vouched": copied}), plain)
    }
}
