//! `evidence`, and the file that it exports.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Failure, Output, Target};
use crate::client::survey;
use crate::config::ConfigError;
use crate::consensus::Evidence;
use crate::crypto::{Membership, Verifier};
use crate::system::random_bytes;
use crate::types::codec;
use crate::view::cluster::Charges;

const FORMAT: u32 = 1;

/// It holds no description, so nothing in it can mislead: `verify` derives every word from the proofs.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Document {
    Evidence { format: u32, cluster: String, proofs: Vec<String> },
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
        let cluster = self.target.cluster()?;
        let (members, proofs) =
            (cluster.members(), survey::evidence(&cluster, &self.target.key()?, self.target.timeout).await?);
        if let Some(path) = &self.export {
            let proofs = proofs.iter().map(|proof| hex::encode(codec::encode(proof))).collect();
            let document = Document::Evidence { format: FORMAT, cluster: members.cluster().to_string(), proofs };
            let written = File::create_new(path).and_then(|mut file| writeln!(file, "{:#}", json!(document)));
            written.map_err(|error| ConfigError::at(path, format!("cannot create it: {error}")))?;
        }
        let charges = Charges::new(members, &proofs);
        output.result(json!(charges), charges.to_string())
    }
}

/// The error says why the file proves nothing.
pub fn verify(json: &str, members: &Membership) -> Result<Charges, String> {
    let Document::Evidence { format, cluster, proofs } =
        serde_json::from_str(json).map_err(|error| format!("it is malformed: {}", error.to_string().escape_debug()))?;
    if format != FORMAT {
        return Err(format!("it is in format {format}, and this program reads format {FORMAT}"));
    }
    if cluster != members.cluster().to_string() {
        return Err("it is about another cluster".into());
    }
    if proofs.is_empty() {
        return Err("it holds no proof".into());
    }
    let mut verifier = Verifier::new(random_bytes());
    let check = |(number, text): (usize, &String)| {
        let proof: Option<Evidence> = hex::decode(text.trim()).ok().and_then(|bytes| codec::decode(&bytes).ok());
        let proof = proof.ok_or_else(|| format!("proof {number} is malformed"))?;
        Ok(verifier.verify(members, proof).map_err(|flaw| format!("in proof {number}, {flaw}"))?.into_inner())
    };
    let proofs: Vec<_> = (1..).zip(&proofs).map(check).collect::<Result<_, String>>()?;
    Ok(Charges::new(members, &proofs))
}
