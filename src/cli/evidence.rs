//! `evidence` and `verify`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Failure, Output, Target, status};
use crate::client::survey::survey;
use crate::config::{self, ConfigError};
use crate::consensus::Evidence;
use crate::crypto::{Membership, Verifier};
use crate::message::{ToClient, ToReplica};
use crate::system::random_bytes;
use crate::types::codec;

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
        let pick = |message| if let ToClient::Evidence(bytes) = message { Some(bytes) } else { None };
        let answers = survey(&cluster, &self.target.key()?, ToReplica::Evidence, self.target.timeout, pick).await;
        let (members, mut verifier) = (cluster.members(), Verifier::new(random_bytes()));
        let offered =
            answers.values().flatten().filter_map(|bytes| codec::decode::<Vec<Evidence>>(bytes).ok()).flatten();
        let sound = offered.filter_map(|evidence| verifier.verify(members, evidence).ok());
        let distinct: BTreeMap<_, _> = sound.map(|evidence| (evidence.charge(), evidence.into_inner())).collect();
        let proofs: Vec<_> = distinct.into_values().collect();
        // A proof stands by itself, but "none" means something only from a quorum.
        if proofs.is_empty() {
            status::require_quorum(&cluster, &answers)?;
        }
        if let Some(path) = &self.export {
            let proofs = proofs.iter().map(|proof| hex::encode(codec::encode(proof))).collect();
            let document = Document::Evidence { format: FORMAT, cluster: members.cluster().to_string(), proofs };
            let written = File::create_new(path).and_then(|mut file| writeln!(file, "{:#}", json!(document)));
            written.map_err(|error| ConfigError::at(path, format!("cannot create it: {error}")))?;
        }
        let (json, lines) = describe(members, &proofs);
        let none = "No replica that answered holds evidence of double signing.";
        output.result(json!({"evidence": json}), if proofs.is_empty() { none.into() } else { lines.join("\n") })
    }
}

fn describe(members: &Membership, proofs: &[Evidence]) -> (Vec<Value>, Vec<String>) {
    let one = |proof: &Evidence| {
        let culprit = proof.charge().0;
        let key = members.voter_key(culprit).expect("the proof has verified").to_string();
        (json!({"culprit": culprit, "key": key, "charge": proof.to_string()}), format!("{proof}, with key {key}"))
    };
    proofs.iter().map(one).unzip()
}

#[derive(Args)]
pub struct Verify {
    /// A file from `evidence --export`
    file: PathBuf,
    #[command(flatten)]
    target: Target,
}

impl Verify {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let cluster = self.target.cluster()?;
        let unreadable = |cause: String| ConfigError::at(&self.file, cause);
        let document = serde_json::from_str(&config::read_text(&self.file)?);
        let Document::Evidence { format, cluster: named, proofs } = document
            .map_err(|error| unreadable(format!("it is not an evidence file: {}", error.to_string().escape_debug())))?;
        if format != FORMAT {
            return Err(unreadable(format!("it is in format {format}, and this program reads format {FORMAT}")).into());
        }
        let refute = |why: String| Failure::no(format!("{} proves nothing: {why}", self.file.display()));
        let (members, mut verifier) = (cluster.members(), Verifier::new(random_bytes()));
        if named != members.cluster().to_string() {
            return Err(refute("it is about another cluster".into()));
        }
        if proofs.is_empty() {
            return Err(refute("it holds no proof".into()));
        }
        let check = |(number, text): (usize, &String)| {
            let proof: Option<Evidence> = hex::decode(text.trim()).ok().and_then(|bytes| codec::decode(&bytes).ok());
            let proof = proof.ok_or_else(|| refute(format!("proof {number} is malformed")))?;
            let verified =
                verifier.verify(members, proof).map_err(|flaw| refute(format!("in proof {number}, {flaw}")))?;
            Ok(verified.into_inner())
        };
        let proofs: Vec<_> = (1..).zip(&proofs).map(check).collect::<Result<_, Failure>>()?;
        let (json, lines) = describe(members, &proofs);
        let plain = format!("Verified. This rests only on the keys in the cluster file.\n{}", lines.join("\n"));
        output.result(json!({"valid": true, "evidence": json}), plain)
    }
}
