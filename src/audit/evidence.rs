//! Proofs of double signing, as a file. It holds no description, so nothing in it can mislead.

use quorate_types::crypto::verify_singly;
use quorate_types::document::{self, FORMAT, hexadecimal};
use quorate_types::message::{EpochChangeProof, Evidence};
use quorate_types::proof::EpochChain;
use quorate_types::proof::text_forms::{EpochChangeFile, Hex32};
use quorate_types::{Epoch, codec};
use serde::{Deserialize, Serialize};

pub const KIND: &str = "evidence";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    kind: String,
    format: u32,
    cluster: Hex32,
    proofs: Vec<Encoded>,
    changes: Vec<EpochChangeFile>,
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Encoded(#[serde(with = "hexadecimal")] Vec<u8>);

pub fn to_json(epoch_chain: &EpochChain, proofs: &[Evidence]) -> String {
    let file = File {
        kind: KIND.into(),
        format: FORMAT,
        cluster: Hex32(epoch_chain.first().cluster().0),
        proofs: proofs.iter().map(codec::encode).map(Encoded).collect(),
        changes: epoch_chain.changes_through(Epoch::MAX).iter().map(EpochChangeFile::from).collect(),
    };
    serde_json::to_string_pretty(&file).expect("every field has a JSON form")
}

/// Returns the proofs, with the epochs that they were checked against. The error says why the file proves nothing.
pub fn verify(json: &str, pinned: &EpochChain) -> Result<(EpochChain, Vec<Evidence>), String> {
    let File { cluster, proofs, changes, .. } = document::from_json(json, KIND)?;
    if cluster.0 != pinned.first().cluster().0 {
        return Err("it is about another cluster".into());
    }
    if proofs.is_empty() {
        return Err("it holds no proof".into());
    }
    let changes: Vec<_> = changes.into_iter().map(EpochChangeProof::try_from).collect::<Result<_, _>>()?;
    let epoch_chain = pinned.extended_to(Epoch::MAX, &changes).map_err(|why| why.to_string())?;
    let check = |(number, Encoded(bytes)): (usize, Encoded)| {
        let proof: Evidence = codec::decode(&bytes).map_err(|_| format!("proof {number} is malformed"))?;
        let sound = verify_singly(&epoch_chain.as_of(proof.epoch()), proof);
        Ok(sound.map_err(|flaw| format!("in proof {number}, {flaw}"))?.into_inner())
    };
    let proofs = (1..).zip(proofs).map(check).collect::<Result<_, String>>()?;
    Ok((epoch_chain, proofs))
}
