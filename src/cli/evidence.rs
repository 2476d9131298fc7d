//! `evidence`.

use std::path::PathBuf;

use clap::Args;
use quorate_client::survey;
use serde_json::json;

use super::draft::{Draft, PUBLIC};
use super::{Failure, Output, Target};
use crate::audit::evidence;
use crate::render::evidence::Charges;

#[derive(Args)]
pub struct List {
    /// Save the proofs to a new file, which `verify` checks offline
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

impl List {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let draft = self.export.as_deref().map(|path| Draft::begin_new(path, PUBLIC)).transpose()?;
        let (cluster, proofs) =
            survey::evidence(&self.target.cluster()?, &self.target.key()?, self.target.timeout).await?;
        let lineage = cluster.lineage();
        if let Some(mut draft) = draft {
            draft.write((evidence::to_json(lineage, &proofs) + "\n").as_bytes())?;
            draft.finish()?;
        }
        let charges = Charges::new(lineage, &proofs);
        output.result(json!(charges), charges.to_string())
    }
}
