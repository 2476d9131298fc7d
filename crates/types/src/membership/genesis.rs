//! What a cluster is founded with, and the rules that all of its replicas share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::crypto::{Digest, PublicKey};
use crate::limits::MAX_VOTERS;
use crate::{FaultModel, Height, Millis, ReplicaId, Versions};

const LEAST_CLOCK_BOUND: Millis = 5000;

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
    /// How many of the admins must approve a change.
    pub threshold: u16,
    pub versions: Versions,
    pub clients: ClientPolicy,
    pub rules: Rules,
    pub origin: Option<Origin>,
}

/// The state that a cluster starts from, if it carries on for one that has lost its quorum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Origin {
    pub cluster: Digest,
    pub height: Height,
    /// The digest of the checkpoint at that height.
    pub checkpoint: Digest,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize, serde::Serialize, serde::Deserialize,
)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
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

/// What a connection or a store says that it belongs to. The id covers the first mode, but could not name it.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    pub checkpoint_interval: u64,
    /// How far a proposal's time may be from a backup's clock.
    pub clock_bound: Millis,
    /// How far ahead of block time a request may expire.
    pub max_lifetime: Millis,
    /// How long after its expiry a request's result is remembered.
    pub id_retention: Millis,
    pub lease: Lease,
    /// The least block time between two rejoins of one voter, each of which ends an epoch.
    pub rejoin_period: Millis,
}

/// How long a Paxos leader may read by itself after a majority has heard from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lease {
    pub length: Millis,
    /// How much one clock may gain on another in that time. The leader stops this much early.
    pub margin: Millis,
}

impl Lease {
    const MAX_LENGTH: Millis = 60_000;
    /// Clocks are read in whole milliseconds.
    const MIN_MARGIN: Millis = 5;

    fn check(self) -> Result<(), RulesError> {
        let least_margin = Self::MIN_MARGIN.max(self.length / 100);
        if self.length > Self::MAX_LENGTH {
            Err(RulesError::LongLease)
        } else if self.margin < least_margin {
            Err(RulesError::Margin(least_margin))
        } else if self.length / 2 < self.margin {
            Err(RulesError::ShortLease(self))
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
            rejoin_period: 60_000,
        }
    }

    pub(super) fn check(&self) -> Result<(), RulesError> {
        if !(1..=1024).contains(&self.checkpoint_interval) {
            return Err(RulesError::CheckpointInterval(self.checkpoint_interval));
        }
        // A client's clock may be fast while the primary's is slow.
        let least_lifetime = self.usual_lifetime().saturating_add(self.clock_bound.saturating_mul(2));
        if self.max_lifetime < least_lifetime {
            return Err(RulesError::Lifetime(least_lifetime.div_ceil(1000)));
        }
        self.lease.check()
    }

    /// Each rejoin interrupts the cluster, so a faulty voter must not be able to make them at will.
    pub fn check_rejoin_period(&self) -> Result<(), RulesError> {
        (10_000..=24 * 3_600_000).contains(&self.rejoin_period).then_some(()).ok_or(RulesError::RejoinPeriod)
    }

    /// The table of requests that have run is pruned by the two lifetimes, so with others it could answer falsely.
    pub(super) fn check_in_place_of(&self, first: &Self) -> Result<(), RulesError> {
        if (self.max_lifetime, self.id_retention) != (first.max_lifetime, first.id_retention) {
            return Err(RulesError::Permanent);
        }
        if self.rejoin_period != first.rejoin_period {
            self.check_rejoin_period()?;
        }
        // A real clock is never this exact, and no batch could then be decided to undo the change.
        if self.clock_bound < first.clock_bound.min(LEAST_CLOCK_BOUND) {
            return Err(RulesError::ClockBound);
        }
        self.check()
    }

    /// How long a client's request lives. A primary that runs its clock fast cannot use it all up.
    pub fn usual_lifetime(&self) -> Millis {
        self.clock_bound.saturating_mul(2).saturating_add(60_000)
    }
}

impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "checkpoint_interval {}", self.checkpoint_interval)?;
        let lengths = [
            ("clock_bound", self.clock_bound),
            ("max_lifetime", self.max_lifetime),
            ("id_retention", self.id_retention),
            ("lease", self.lease.length),
            ("lease_margin", self.lease.margin),
            ("rejoin_period", self.rejoin_period),
        ];
        lengths.into_iter().try_for_each(|(name, millis)| {
            write!(f, ", {name} {}", humantime::format_duration(std::time::Duration::from_millis(millis)))
        })
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RulesError {
    #[error("checkpoint_interval is from 1 to 1024, not {0}")]
    CheckpointInterval(u64),
    #[error("max_lifetime must be at least {0} s: four times clock_bound, and a minute")]
    Lifetime(u64),
    #[error("a lease of {} ms is too short for a lease_margin of {} ms: it must be at least twice that", .0.length, .0.margin)]
    ShortLease(Lease),
    #[error("a lease is at most {} s", Lease::MAX_LENGTH / 1000)]
    LongLease,
    #[error("lease_margin must be at least {0} ms: 1% of the lease, and never under {min} ms", min = Lease::MIN_MARGIN)]
    Margin(Millis),
    #[error("rejoin_period is from 10s to 1day")]
    RejoinPeriod,
    #[error("max_lifetime and id_retention never change")]
    Permanent,
    #[error("clock_bound cannot be lowered below {} s", LEAST_CLOCK_BOUND / 1000)]
    ClockBound,
}
