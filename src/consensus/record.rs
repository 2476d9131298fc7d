//! What a replica must remember about its votes, and the keys under which a store keeps it.

use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Evidence, paxos, pbft};
use crate::crypto::{Certificate, Digest};
use crate::message::{Batch, Checkpoint};
use crate::types::Height;

const LASTING: u8 = 1;
const EVIDENCE: u8 = 2;
const SLOTS: u8 = 3;
const BODIES: u8 = 4;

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
    Pbft(pbft::Record),
    Paxos(paxos::Record),
}

impl Record {
    /// The keys that a restart reads: all but the bodies, which are read one at a time when needed.
    pub const RESTORED: Range<&[u8]> = &[LASTING]..&[BODIES];

    pub fn key(&self) -> Vec<u8> {
        match self {
            Self::Body { slot, batch } => Self::body_key(*slot, batch.digest()),
            Self::Stable(_) => vec![LASTING, 0],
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
        let Self::Stable(stable) = self else { return Vec::new() };
        let through = |table| vec![table]..slot_key(table, stable.body.height.saturating_add(1), &[]);
        vec![through(SLOTS), through(BODIES)]
    }
}

fn place_key((slot, kind): (Option<Height>, u8)) -> Vec<u8> {
    slot.map_or(vec![LASTING, kind], |slot| slot_key(SLOTS, slot, &[kind]))
}

fn slot_key(table: u8, slot: Height, rest: &[u8]) -> Vec<u8> {
    [&[table][..], &slot.to_be_bytes(), rest].concat()
}
