//! Who has been caught signing twice.

use std::fmt;
use std::time::Duration;

use quorate_client::config::Cluster;
use quorate_client::{Error, survey};
use quorate_types::ReplicaId;
use quorate_types::crypto::{PublicKey, SecretKey};
use quorate_types::message::Evidence;
use quorate_types::proof::EpochChain;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Charge {
    pub culprit: ReplicaId,
    key: String,
    charge: String,
}

#[derive(Serialize, ToSchema)]
pub struct Charges {
    pub evidence: Vec<Charge>,
}

impl Charges {
    /// The proofs must have verified against this epoch chain.
    pub fn new(epoch_chain: &EpochChain, proofs: &[Evidence]) -> Self {
        let charge = |proof: &Evidence| {
            let culprit = proof.charge().0;
            Charge {
                culprit,
                key: epoch_chain.as_of(proof.epoch()).voter_key(culprit).expect("it has verified").to_string(),
                charge: proof.to_string(),
            }
        };
        Self { evidence: proofs.iter().map(charge).collect() }
    }

    pub async fn gather(cluster: &Cluster, key: &SecretKey, timeout: Duration) -> Result<Self, Error> {
        let (cluster, proofs) = survey::evidence(cluster, key, timeout).await?;
        Ok(Self::new(cluster.epoch_chain(), &proofs))
    }

    pub fn names(&self, key: &PublicKey) -> bool {
        self.evidence.iter().any(|charge| charge.key == key.to_string())
    }
}

impl fmt::Display for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, with key {}", self.charge, self.key)
    }
}

impl fmt::Display for Charges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.evidence.is_empty() {
            true => f.write_str("No replica that answered holds evidence of double signing."),
            false => f.write_str(&self.evidence.iter().map(Charge::to_string).collect::<Vec<_>>().join("\n")),
        }
    }
}
