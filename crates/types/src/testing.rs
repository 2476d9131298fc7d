//! Keys and a cluster for tests and simulations. None of it is secret.

use crate::crypto::SecretKey;
use crate::membership::{ClientPolicy, Genesis, Mode, Rules};
use crate::{ReplicaId, Versions};

pub fn key(purpose: &str, number: usize) -> SecretKey {
    SecretKey::from_seed(blake3::derive_key(purpose, &(number as u64).to_le_bytes()))
}

/// Its voters have the `replica` keys. It lists `client` keys 0 to 2, and the first of those is its admin.
pub fn genesis(voters: usize) -> Genesis {
    Genesis {
        nonce: blake3::derive_key("nonce", &0u64.to_le_bytes()),
        mode: Mode::Pbft,
        testnet: true,
        voters: (0..voters).map(|id| (id as ReplicaId, key("replica", id).public())).collect(),
        learners: Default::default(),
        admins: [key("client", 0).public()].into(),
        clients: ClientPolicy::Listed((0..3).map(|client| key("client", client).public()).collect()),
        threshold: 1,
        versions: Versions::built_in(),
        rules: Rules::for_voters(voters),
        origin: None,
    }
}
