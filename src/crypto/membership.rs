//! Who belongs to a cluster, and the rules that all of them share.

use std::collections::{BTreeMap, BTreeSet};

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Digest, Domain, PublicKey, zip215};
use crate::types::limits::MAX_VOTERS;
use crate::types::{Epoch, FaultModel, Height, Millis, ReplicaId, View};

/// The founding document. Its digest is the cluster's id. Addresses are no part of it.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Genesis {
    /// Random, so that two clusters with the same keys accept none of each other's messages.
    pub nonce: [u8; 32],
    pub mode: Mode,
    pub testnet: bool,
    pub voters: BTreeMap<ReplicaId, PublicKey>,
    pub admins: BTreeSet<PublicKey>,
    pub clients: ClientPolicy,
    pub rules: Rules,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "server", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Pbft,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum ClientPolicy {
    Anyone,
    /// These keys and the admins.
    Listed(BTreeSet<PublicKey>),
}

/// Settings that change votes or results, and so cannot be left to each node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Rules {
    pub checkpoint_interval: Height,
    /// How far a proposal's time may be from a backup's clock.
    pub clock_bound: Millis,
    /// How far ahead of block time a request may expire.
    pub max_lifetime: Millis,
    /// How long after its expiry a request's result is remembered.
    pub id_retention: Millis,
}

impl Rules {
    pub fn for_voters(voters: usize) -> Self {
        Self {
            // A NEW-VIEW grows with the interval, and with the square of the quorum.
            checkpoint_interval: if voters <= 10 { 64 } else { 16 },
            clock_bound: 30_000,
            max_lifetime: 24 * 3_600_000,
            id_retention: 3_600_000,
        }
    }

    /// How long a client's request lives. A primary that runs its clock fast cannot use it all up.
    pub fn usual_lifetime(&self) -> Millis {
        self.clock_bound.saturating_mul(2).saturating_add(60_000)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum GenesisError {
    #[error("a cluster has from 1 to {MAX_VOTERS} replicas, not {0}")]
    Size(usize),
    #[error("replicas {0} and {1} have the same key")]
    SharedKey(ReplicaId, ReplicaId),
    #[error("the key of replica {0} is not a sound ed25519 key")]
    UnsoundKey(ReplicaId),
    #[error("checkpoint_interval is from 1 to 1024, not {0}")]
    CheckpointInterval(Height),
    #[error("max_lifetime must be at least {0} s: four times clock_bound, and a minute")]
    Lifetime(u64),
}

/// The voters of one epoch.
#[derive(Debug)]
pub struct Membership {
    cluster: Digest,
    epoch: Epoch,
    faults: FaultModel,
    genesis: Genesis,
}

impl Membership {
    pub fn new(genesis: Genesis) -> Result<Self, GenesisError> {
        if !(1..=MAX_VOTERS).contains(&genesis.voters.len()) {
            return Err(GenesisError::Size(genesis.voters.len()));
        }
        let mut owners = BTreeMap::new();
        for (&id, key) in &genesis.voters {
            zip215::Key::admit(&key.0).ok_or(GenesisError::UnsoundKey(id))?;
            if let Some(first) = owners.insert(key, id) {
                return Err(GenesisError::SharedKey(first, id));
            }
        }
        let rules = genesis.rules;
        if !(1..=1024).contains(&rules.checkpoint_interval) {
            return Err(GenesisError::CheckpointInterval(rules.checkpoint_interval));
        }
        // A client's clock may be fast while the primary's is slow.
        let least_lifetime = rules.usual_lifetime().saturating_add(rules.clock_bound.saturating_mul(2));
        if rules.max_lifetime < least_lifetime {
            return Err(GenesisError::Lifetime(least_lifetime.div_ceil(1000)));
        }
        let faults = match genesis.mode {
            Mode::Pbft => FaultModel::byzantine(genesis.voters.len()),
        };
        Ok(Self { cluster: Digest::of(Domain::Genesis, &genesis), epoch: 0, faults, genesis })
    }

    pub fn cluster(&self) -> Digest {
        self.cluster
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub fn faults(&self) -> FaultModel {
        self.faults
    }

    pub fn genesis(&self) -> &Genesis {
        &self.genesis
    }

    pub fn rules(&self) -> &Rules {
        &self.genesis.rules
    }

    /// In ascending order.
    pub fn voters(&self) -> impl Iterator<Item = ReplicaId> + Clone + '_ {
        self.genesis.voters.keys().copied()
    }

    pub fn others(&self, me: ReplicaId) -> impl Iterator<Item = ReplicaId> + Clone + '_ {
        self.voters().filter(move |&id| id != me)
    }

    pub fn key_of(&self, id: ReplicaId) -> Option<PublicKey> {
        self.genesis.voters.get(&id).copied()
    }

    pub fn id_of(&self, key: &PublicKey) -> Option<ReplicaId> {
        self.genesis.voters.iter().find(|(_, voter)| *voter == key).map(|(&id, _)| id)
    }

    /// Voter number v mod N.
    pub fn primary(&self, view: View) -> ReplicaId {
        self.voters().nth((view % self.faults.voters() as u64) as usize).expect("the index is below the count")
    }

    pub fn admits_client(&self, key: &PublicKey) -> bool {
        match &self.genesis.clients {
            ClientPolicy::Anyone => true,
            ClientPolicy::Listed(keys) => keys.contains(key) || self.genesis.admins.contains(key),
        }
    }
}
