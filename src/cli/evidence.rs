//! `evidence`.

use std::path::PathBuf;

use clap::Args;
use quorate_client::survey;
use serde_json::json;

use super::output_file::{OutputFile, PUBLIC};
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
        let output_file = self.export.as_deref().map(|path| OutputFile::begin_new(path, PUBLIC)).transpose()?;
        let (cluster, proofs) =
            survey::evidence(&self.target.cluster()?, &self.target.key()?, self.target.timeout).await?;
        let epoch_chain = cluster.epoch_chain();
        if let Some(mut output_file) = output_file {
            output_file.write((evidence::to_json(epoch_chain, &proofs) + "\n").as_bytes())?;
            output_file.finish()?;
        }
        let charges = Charges::new(epoch_chain, &proofs);
        output.result(json!(charges), charges.to_string())
    }
}
