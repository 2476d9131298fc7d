//! Who belongs to a cluster, and the rules that all of them share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Digest, Domain, PublicKey, zip215};
use crate::types::limits::{MAX_LEARNERS, MAX_VOTERS};
use crate::types::{Epoch, FaultModel, Height, Millis, ReplicaId, View};

/// The founding document. Its digest is the cluster's id. Addresses are no part of it.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Genesis {
    /// Random, so that two clusters with the same keys accept none of each other's messages.
    pub nonce: [u8; 32],
    pub mode: Mode,
    pub testnet: bool,
    pub voters: BTreeMap<ReplicaId, PublicKey>,
    /// They follow and serve the blocks. Nothing that they sign counts.
    pub learners: BTreeMap<ReplicaId, PublicKey>,
    pub admins: BTreeSet<PublicKey>,
    pub clients: ClientPolicy,
    pub rules: Rules,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize, serde::Serialize, serde::Deserialize,
)]
#[cfg_attr(feature = "server", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// 3f+1 replicas survive f that crash or lie
    #[default]
    Pbft,
    /// 2f+1 replicas survive f that crash, and none may lie
    Paxos,
}

impl Mode {
    pub fn faults(self, voters: usize) -> FaultModel {
        match self {
            Self::Pbft => FaultModel::byzantine(voters),
            Self::Paxos => FaultModel::crash(voters),
        }
    }

    /// The fewest voters that survive a fault.
    pub fn fewest_voters(self) -> usize {
        (1..MAX_VOTERS).find(|&voters| self.faults(voters).tolerated() > 0).expect("each mode survives something")
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pbft => "pbft",
            Self::Paxos => "paxos",
        })
    }
}

/// What a connection or a store says that it belongs to. The id covers the mode, but could not name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ClusterTag {
    pub id: Digest,
    pub mode: Mode,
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
    pub lease: Lease,
}

/// How long a Paxos leader may read by itself after a majority has heard from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Lease {
    pub length: Millis,
    /// How much one clock may gain on another in that time. The leader stops this much early.
    pub margin: Millis,
}

impl Lease {
    const MAX_LENGTH: Millis = 60_000;
    /// Clocks are read in whole milliseconds.
    const MIN_MARGIN: Millis = 5;

    fn check(self) -> Result<(), GenesisError> {
        let least_margin = Self::MIN_MARGIN.max(self.length / 100);
        if self.length > Self::MAX_LENGTH {
            Err(GenesisError::LongLease)
        } else if self.margin < least_margin {
            Err(GenesisError::Margin(least_margin))
        } else if self.length / 2 < self.margin {
            Err(GenesisError::ShortLease(self))
        } else {
            Ok(())
        }
    }
}

impl Rules {
    pub fn for_voters(voters: usize) -> Self {
        Self {
            // A NEW-VIEW grows with the interval, and with the square of the quorum.
            checkpoint_interval: if voters <= 10 { 64 } else { 16 },
            clock_bound: 30_000,
            max_lifetime: 24 * 3_600_000,
            id_retention: 3_600_000,
            lease: Lease { length: 500, margin: 50 },
        }
    }

    /// How long a client's request lives. A primary that runs its clock fast cannot use it all up.
    pub fn usual_lifetime(&self) -> Millis {
        self.clock_bound.saturating_mul(2).saturating_add(60_000)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum GenesisError {
    #[error("a cluster has from 1 to {MAX_VOTERS} voting replicas, not {0}")]
    Size(usize),
    #[error("a cluster has at most {MAX_LEARNERS} learners, not {0}")]
    Learners(usize),
    #[error("two replicas have the id {0}")]
    SharedId(ReplicaId),
    #[error("replicas {0} and {1} have the same key")]
    SharedKey(ReplicaId, ReplicaId),
    #[error("the key of replica {0} is not a sound ed25519 key")]
    UnsoundKey(ReplicaId),
    #[error("checkpoint_interval is from 1 to 1024, not {0}")]
    CheckpointInterval(Height),
    #[error("max_lifetime must be at least {0} s: four times clock_bound, and a minute")]
    Lifetime(u64),
    #[error("a lease of {} ms is too short for a lease_margin of {} ms: it must be at least twice that", .0.length, .0.margin)]
    ShortLease(Lease),
    #[error("a lease is at most {} s", Lease::MAX_LENGTH / 1000)]
    LongLease,
    #[error("lease_margin must be at least {0} ms: 1% of the lease, and never under {min} ms", min = Lease::MIN_MARGIN)]
    Margin(Millis),
}

/// The members of one epoch.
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
        if genesis.learners.len() > MAX_LEARNERS {
            return Err(GenesisError::Learners(genesis.learners.len()));
        }
        if let Some(&id) = genesis.learners.keys().find(|id| genesis.voters.contains_key(id)) {
            return Err(GenesisError::SharedId(id));
        }
        let mut owners = BTreeMap::new();
        for (&id, key) in genesis.voters.iter().chain(&genesis.learners) {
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
        rules.lease.check()?;
        let faults = genesis.mode.faults(genesis.voters.len());
        Ok(Self { cluster: Digest::of(Domain::Genesis, &genesis), epoch: 0, faults, genesis })
    }

    pub fn cluster(&self) -> Digest {
        self.cluster
    }

    pub fn tag(&self) -> ClusterTag {
        ClusterTag { id: self.cluster, mode: self.genesis.mode }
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

    /// The voters but one.
    pub fn others(&self, me: ReplicaId) -> impl Iterator<Item = ReplicaId> + Clone + '_ {
        self.voters().filter(move |&id| id != me)
    }

    pub fn is_voter(&self, id: ReplicaId) -> bool {
        self.genesis.voters.contains_key(&id)
    }

    /// The voters, and then the learners.
    pub fn all(&self) -> impl Iterator<Item = (ReplicaId, PublicKey)> + '_ {
        self.genesis.voters.iter().chain(&self.genesis.learners).map(|(&id, &key)| (id, key))
    }

    /// The voters and learners but one.
    pub fn peers(&self, me: ReplicaId) -> impl Iterator<Item = ReplicaId> + '_ {
        self.all().map(|(id, _)| id).filter(move |&id| id != me)
    }

    pub fn voter_key(&self, id: ReplicaId) -> Option<PublicKey> {
        self.genesis.voters.get(&id).copied()
    }

    pub fn id_of(&self, key: &PublicKey) -> Option<ReplicaId> {
        self.all().find(|(_, member)| member == key).map(|(id, _)| id)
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

impl fmt::Display for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {}", self.genesis.mode, self.faults)?;
        match self.genesis.learners.len() {
            0 => Ok(()),
            1 => write!(f, "; 1 learner"),
            learners => write!(f, "; {learners} learners"),
        }
    }
}
