//! `evidence`, and the file that it exports.

use std::path::PathBuf;

use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::draft::{Draft, PUBLIC};
use super::{Failure, Output, Target};
use crate::client::survey;
use crate::consensus::Evidence;
use crate::crypto::Verifier;
use crate::message::Step;
use crate::proof::Lineage;
use crate::proof::text_forms::StepFile;
use crate::system::random_bytes;
use crate::types::{Epoch, codec};
use crate::view::evidence::Charges;

const FORMAT: u32 = 1;

/// It holds no description, so nothing in it can mislead: `verify` derives every word from the proofs.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Document {
    Evidence { format: u32, cluster: String, proofs: Vec<String>, changes: Vec<StepFile> },
}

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
        let (members, lineage) = (cluster.members(), cluster.lineage());
        if let Some(mut draft) = draft {
            let proofs = proofs.iter().map(|proof| hex::encode(codec::encode(proof))).collect();
            let changes = lineage.changes_through(members.epoch()).iter().map(StepFile::from).collect();
            let document =
                Document::Evidence { format: FORMAT, cluster: members.cluster().to_string(), proofs, changes };
            draft.write(format!("{:#}\n", json!(document)).as_bytes())?;
            draft.finish()?;
        }
        let charges = Charges::new(lineage, &proofs);
        output.result(json!(charges), charges.to_string())
    }
}

/// The error says why the file proves nothing.
pub fn verify(json: &str, pinned: &Lineage) -> Result<Charges, String> {
    let Document::Evidence { format, cluster, proofs, changes } =
        serde_json::from_str(json).map_err(|error| format!("it is malformed: {}", error.to_string().escape_debug()))?;
    if format != FORMAT {
        return Err(format!("it is in format {format}, and this program reads format {FORMAT}"));
    }
    if cluster != pinned.first().cluster().to_string() {
        return Err("it is about another cluster".into());
    }
    if proofs.is_empty() {
        return Err("it holds no proof".into());
    }
    let changes: Vec<_> = changes.into_iter().map(Step::try_from).collect::<Result<_, _>>()?;
    let lineage =
        pinned.extended_to(Epoch::MAX, &changes).map_err(|flaw| format!("in its changes of membership, {flaw}"))?;
    let mut verifier = Verifier::new(random_bytes());
    let check = |(number, text): (usize, &String)| {
        let proof: Option<Evidence> = hex::decode(text.trim()).ok().and_then(|bytes| codec::decode(&bytes).ok());
        let proof = proof.ok_or_else(|| format!("proof {number} is malformed"))?;
        Ok(verifier
            .verify(&lineage.as_of(proof.epoch()), proof)
            .map_err(|flaw| format!("in proof {number}, {flaw}"))?
            .into_inner())
    };
    let proofs: Vec<_> = (1..).zip(&proofs).map(check).collect::<Result<_, String>>()?;
    Ok(Charges::new(&lineage, &proofs))
}
