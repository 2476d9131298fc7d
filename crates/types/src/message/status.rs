//! What a replica says of itself. It is that replica's own word.

use std::ops::Deref;

use borsh::{BorshDeserialize, BorshSerialize};

use super::Leadership;
use crate::crypto::Digest;
use crate::{Duty, Epoch, Height, HeightSet, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ReplicaStatus {
    pub epoch: Epoch,
    pub duty: Duty,
    pub hindrance: Option<Hindrance>,
    /// By its wall clock.
    pub time: Timestamp,
    pub leadership: Leadership,
    pub height: Height,
    pub head: Digest,
    pub stable_checkpoint: Height,
    /// It holds every block from this one on.
    pub first_block: Height,
    /// The voters that it has heard from within a view timeout, itself included.
    pub voters_heard: u16,
    pub dropped: Dropped,
}

impl ReplicaStatus {
    /// With the nearest hindrance that wire version 1 has.
    pub fn in_wire_version_1(self) -> Self {
        let hindrance = self.hindrance.map(|hindrance| match hindrance {
            Hindrance::Unconfirmed | Hindrance::Retired => Hindrance::NoQuorum,
            Hindrance::Copied | Hindrance::Forgot => Hindrance::Rejoining,
            Hindrance::Damaged => Hindrance::CatchingUp,
            known => known,
        });
        Self { hindrance, ..self }
    }
}

/// The status, with what wire version 2 adds to it.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ReplicaReport {
    pub status: ReplicaStatus,
    /// False for a voter that has yet to be sure of its vote store.
    pub votes: bool,
    /// The blocks below its head that it does not hold.
    pub missing: HeightSet,
    pub disk_alarm: bool,
}

impl From<ReplicaStatus> for ReplicaReport {
    fn from(status: ReplicaStatus) -> Self {
        let missing = HeightSet::of(Height(1)..=status.first_block.saturating_sub(1));
        Self { status, votes: status.duty == Duty::Voter, missing, disk_alarm: false }
    }
}

impl Deref for ReplicaReport {
    type Target = ReplicaStatus;

    fn deref(&self) -> &ReplicaStatus {
        &self.status
    }
}

/// Why a replica cannot do its part just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, thiserror::Error)]
pub enum Hindrance {
    #[error("a sync of its vote store has not finished within a view timeout")]
    SlowSync,
    #[error("a block has not been run and stored within a view timeout")]
    SlowExecution,
    #[error("it does not hear from a quorum of voters")]
    NoQuorum,
    #[error("its epoch has ended, and too few voters have signed the last header")]
    Closing,
    #[error("it is catching up")]
    CatchingUp,
    #[error("it waits for the cluster to order its rejoin")]
    Rejoining,
    #[error("its clock is far from the leader's")]
    Clock,
    #[error("a leader is being chosen")]
    NoLeader,
    #[error("a request has waited for the leader for a view timeout")]
    SlowLeader,
    #[error("it does not hear from a quorum of voters, who must confirm that it has forgotten no vote")]
    Unconfirmed,
    #[error(
        "its data folder is a copy, and may lack votes. It rejoins by itself once the others are a quorum. If they \
         cannot be, and only if it is the latest copy, since any other loses writes: quorate vouch NODE.toml"
    )]
    Copied,
    #[error("it has forgotten votes that it cast, and waits for a quorum of the others to order its rejoin")]
    Forgot,
    #[error("its state is damaged, and is being repaired")]
    Damaged,
    #[error("the admins have retired this cluster")]
    Retired,
}

/// Frames dropped since the replica started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize, serde::Serialize)]
pub struct Dropped {
    pub malformed: u64,
    pub forged: u64,
    pub stale: u64,
}
