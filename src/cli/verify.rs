//! `verify`.

use std::fmt::Display;
use std::path::PathBuf;

use clap::Args;
use quorate_client::Error;
use quorate_types::document;
use quorate_types::proof::Receipt;
use serde_json::json;

use super::output_file::OutputFile;
use super::{Failure, Output, Target, files};
use crate::audit::evidence;
use crate::render::chain::Verdict;
use crate::render::evidence::Charges;

#[derive(Args)]
pub struct Verify {
    /// A file from `--receipt`, or from `evidence --export`
    file: PathBuf,
    /// First have today's voters sign the receipt, and rewrite the file; any client's key can ask
    #[arg(long)]
    renew: bool,
    /// Take a receipt that rests on keys which the cluster file has retired
    #[arg(long, conflicts_with = "renew")]
    trust_retired_keys: bool,
    #[command(flatten)]
    target: Target,
}

impl Verify {
    pub async fn run(self, output: Output) -> Result<(), Failure> {
        let (mut cluster, text) = (self.target.cluster()?.recalled(), files::read_text(&self.file)?);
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
        let mut receipt = Receipt::parse(&text).map_err(|why| refute(&why))?;
        if self.renew {
            let archive = self.target.archive()?;
            receipt = archive.renew(&receipt).await.map_err(|error| match error {
                Error::NoReceipt => refute(&"the cluster's chain does not hold its block"),
                other => other.into(),
            })?;
            cluster = archive.cluster();
            OutputFile::rewrite(&self.file, &(receipt.to_json() + "\n"))?;
        }
        let (verdict, retired) = Verdict::as_signed(&receipt, &cluster).map_err(|why| refute(&why))?;
        if retired && !self.trust_retired_keys {
            return Err(Failure::no(
                format!(
                    "{} is sound under the keys of epoch {}, but the cluster file trusts no keys from before epoch {}. {}",
                    self.file.display(),
                    receipt.header_proof.anchor.epoch,
                    cluster.epoch_chain().pinned(),
                    verdict.rests_on.trim_end_matches('.')
                ),
                format!(
                    "To have today's keys sign it: quorate verify {} --renew --key KEY. Or if you have kept it safe since before they \
                     were retired: --trust-retired-keys",
                    files::quoted(&self.file)
                ),
            ));
        }
        output.result(json!(verdict), verdict.to_string())
    }
}
