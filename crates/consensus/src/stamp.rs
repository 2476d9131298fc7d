//! What shows that a vote store has gone back in time. `crates/replica/src/durability/rollback.rs` has the protocol.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::{Epoch, Nonce, ReplicaId};

use crate::Record;

/// A point in the history of one vote store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Position {
    /// Drawn at each start. A restored copy counts up to the same `writes`, but never draws the same nonce.
    pub incarnation: Nonce,
    pub writes: u64,
}

impl Position {
    /// Whether a store that has reached this has been through `other` since it last started.
    pub fn covers(self, other: Self) -> bool {
        self.incarnation == other.incarnation && self.writes >= other.writes
    }
}

/// "My vote store has synced this far."
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Stamp {
    pub position: Position,
    pub epoch: Epoch,
    /// A MAC. Only its author ever checks a stamp, so a signature would prove no more.
    pub tag: [u8; 16],
}

/// It is part of every write to the vote store.
#[derive(Clone, Debug, Default, BorshSerialize, BorshDeserialize)]
pub struct Stamps {
    /// How many writes have held any other record.
    pub writes: u64,
    pub peers: BTreeMap<ReplicaId, Stamp>,
}

/// The starts that a vote store has been through.
#[derive(Clone, Debug, Default, BorshSerialize, BorshDeserialize)]
pub struct Incarnations {
    /// Where each of the last few ended.
    pub past: Vec<Position>,
    /// Those that ended at or below this many writes are no longer listed.
    pub unlisted: u64,
    pub current: Nonce,
    /// It was empty at its first start, and has yet to be confirmed.
    pub pristine: bool,
    pub doubt: Option<Doubt>,
    /// The nonce with which it asks to rejoin because it is a copy.
    pub rejoin: Option<Nonce>,
}

impl Incarnations {
    pub fn stored_in(records: &[Record]) -> Self {
        let stored = records.iter().find_map(|it| if let Record::Incarnations(its) = it { Some(its) } else { None });
        stored.cloned().unwrap_or_default()
    }

    /// The nonce must have been drawn since the copy was made.
    pub fn copied(self, nonce: Nonce) -> Self {
        Self { doubt: Some(Doubt::Copied), rejoin: Some(nonce), ..self }
    }
}

impl Stamps {
    pub fn stored_in(records: &[Record]) -> Self {
        let stored = records.iter().find_map(|it| if let Record::Stamps(stamps) = it { Some(stamps) } else { None });
        stored.cloned().unwrap_or_default()
    }
}

/// Why a store needs more than a quorum's echoes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Doubt {
    Copied,
    /// With the epoch that it was voting in, if it is the store that cast those votes.
    Forgot(Option<Epoch>),
}

/// What a witness knows of its own store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Memory {
    /// It is rejoining, so the stamps that it once held may be gone.
    #[default]
    Lost,
    /// It looks copied, or has no vote.
    Unsure,
    Sound,
}
