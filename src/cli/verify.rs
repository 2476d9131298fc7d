//! `verify`.

use std::fmt::Display;
use std::path::PathBuf;

use clap::Args;
use quorate_types::document;
use serde_json::json;

use super::{Failure, Output, Target, files};
use crate::audit::evidence;
use crate::render::chain::Verdict;
use crate::render::evidence::Charges;

#[derive(Args)]
pub struct Verify {
    /// A file from `--receipt`, or from `evidence --export`
    file: PathBuf,
    #[command(flatten)]
    target: Target,
}

impl Verify {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let (cluster, text) = (self.target.cluster()?.recalled(), files::read_text(&self.file)?);
        let refute = |why: &dyn Display| {
            Failure::no(
                format!("{} proves nothing: {why}", self.file.display()),
                "Do not rely on it: check --cluster, or get the file again",
            )
        };
        if document::kind_of_json(&text).as_deref() == Some(evidence::KIND) {
            let (epoch_chain, proofs) = evidence::verify(&text, cluster.epoch_chain()).map_err(|why| refute(&why))?;
            let charges = Charges::new(&epoch_chain, &proofs);
            let plain = format!("Verified. This rests only on the keys in the cluster file.\n{charges}");
            return output.result(json!({"valid": true, "evidence": charges.evidence}), plain);
        }
        let verdict = Verdict::of(&text, cluster.epoch_chain()).map_err(|why| refute(&why))?;
        output.result(json!(verdict), verdict.to_string())
    }
}
