//! What a replica must remember about its votes, and the keys under which a store keeps it.

use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::crypto::{Certificate, Digest};
use quorate_types::message::{Batch, Checkpoint, EpochChangeProof, Evidence, Retirement};
use quorate_types::proof::EpochChain;
use quorate_types::{Epoch, Height};

use crate::stamp::{Incarnations, Stamps};
use crate::{paxos, pbft};

/// These three outlive an epoch. A program of version 1 reads nothing under the first, so it can still open the store.
const VERSION_2: u8 = 0;
const EVIDENCE: u8 = 1;
const EPOCHS: u8 = 2;
const LASTING: u8 = 3;
const SLOTS: u8 = 4;
const BODIES: u8 = 5;

/// Which votes a store holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Standing {
    /// All that the replica has cast in this epoch. It has cast none in a later one, and will cast none in an earlier.
    Voting(Epoch),
    /// None, though the replica may have cast some. The nonce was drawn after they were lost.
    Rejoining([u8; 16]),
}

/// A record replaces any earlier one with the same key.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Record {
    /// Kept by digest until its slot is freed: a certificate hidden today can revive it views later.
    Body {
        slot: Height,
        batch: Batch,
    },
    Stable(Certificate<Checkpoint>),
    Evidence(Evidence),
    Pbft(pbft::PbftRecord),
    Paxos(paxos::PaxosRecord),
    /// A store with none is voting in epoch 0.
    Standing(Standing),
    EpochChain(Vec<EpochChangeProof>),
    Incarnations(Incarnations),
    Stamps(Stamps),
    Retirement(Retirement),
}

impl Record {
    /// The keys that a restart reads: all but the bodies, which are read one at a time when needed.
    pub const RESTORED: Range<&[u8]> = &[VERSION_2, 0xf0]..&[BODIES];

    pub fn standing(records: &[Self]) -> Standing {
        let stored = records.iter().find_map(|record| if let Self::Standing(its) = record { Some(*its) } else { None });
        stored.unwrap_or(Standing::Voting(Epoch::FIRST))
    }

    /// The cluster file outranks stored epoch change proofs that do not follow from it.
    pub fn extend_epoch_chain(records: &[Self], epoch_chain: &mut EpochChain) {
        for record in records {
            if let Self::EpochChain(epoch_changes) = record {
                let _ = epoch_chain.resume(epoch_changes);
            }
        }
    }

    pub fn key(&self) -> Vec<u8> {
        match self {
            Self::Body { slot, batch } => Self::body_key(*slot, batch.digest()),
            Self::Stable(_) => vec![LASTING, 0],
            Self::Standing(_) => vec![EPOCHS, 0],
            Self::EpochChain(_) => vec![EPOCHS, 1],
            Self::Incarnations(_) => vec![VERSION_2, 0xf0],
            Self::Stamps(_) => vec![VERSION_2, 0xf1],
            Self::Retirement(_) => vec![VERSION_2, 0xf2],
            Self::Evidence(evidence) => {
                let (culprit, kind) = evidence.charge();
                [&[EVIDENCE, kind as u8][..], &culprit.to_be_bytes()].concat()
            }
            Self::Pbft(record) => place_key(record.place()),
            Self::Paxos(record) => place_key(record.place()),
        }
    }

    pub fn body_key(slot: Height, digest: Digest) -> Vec<u8> {
        slot_key(BODIES, slot, &digest.0)
    }

    /// The keys to delete in the same write as this record.
    pub fn frees(&self) -> Vec<Range<Vec<u8>>> {
        let through = |table, slot: Height| vec![table]..slot_key(table, slot.saturating_add(1), &[]);
        match self {
            Self::Stable(stable) => vec![through(SLOTS, stable.body.height), through(BODIES, stable.body.height)],
            Self::Standing(_) => vec![vec![LASTING]..vec![BODIES + 1]],
            _ => Vec::new(),
        }
    }
}

fn place_key((slot, kind): (Option<Height>, u8)) -> Vec<u8> {
    slot.map_or(vec![LASTING, kind], |slot| slot_key(SLOTS, slot, &[kind]))
}

fn slot_key(table: u8, slot: Height, rest: &[u8]) -> Vec<u8> {
    [&[table][..], &slot.to_be_bytes(), rest].concat()
}
