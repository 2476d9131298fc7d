//! What one replica says to another.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_consensus::CertifiedBatch;
use quorate_consensus::stamp::{Memory, Position, Stamp};
use quorate_types::crypto::{Certificate, Claims, Digest, Invalid, Signed, Verifiable};
use quorate_types::limits::{MAX_FETCHED_BLOCKS, MAX_REPORTED_GAPS};
use quorate_types::message::{
    Batch, Checkpoint, Chunk, Download, EpochChanges, Header, Offer, QueryChunk, Request, Retirement,
};
use quorate_types::proof::HistoryProof;
use quorate_types::{Epoch, Height, HeightSet, WireVersion, codec};

use crate::ClockReading;
use crate::dispersal::Shard;

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum PeerMessage {
    Consensus(Epoch, quorate_consensus::Message),
    /// The sender's oldest waiting request, which it is timing, or its own request to rejoin.
    Forward(Request),
    Checkpoint(Signed<Checkpoint>),
    Stable(Certificate<Checkpoint>),
    Progress(Progress),
    Fetch(Fetch),
    /// Taken only if its digest is one that the core wants, so its signatures need no check.
    Body(Height, Batch),
    /// Empty if the first block asked for is not held.
    Blocks(#[borsh(deserialize_with = "codec::at_most::<MAX_FETCHED_BLOCKS, _, _>")] Vec<CertifiedBatch>),
    Offer(Box<Offer>),
    Chunk(Chunk),
    NoSnapshot,
    /// The sender has run and synced the block that ends this epoch.
    EpochEnd(Signed<Header>),
    /// These two are checked by the replica, against the epochs that it knows.
    EpochChanges(EpochChanges),
    HistoryProof(Box<HistoryProof>),
    /// It goes ahead of the votes that it counts.
    Stamp(Stamp),
    /// Keep this stamp, in place of any up to that position, and echo what you then hold.
    Announce {
        stamp: Stamp,
        replaces: Option<Position>,
    },
    /// The receiver's stamp that the sender durably holds, and how far the sender's own store can be trusted.
    StampEcho {
        stamp: Stamp,
        memory: Memory,
    },
    /// The sender holds every block up to this height but these.
    Holdings {
        height: Height,
        missing: HeightSet,
    },
    /// Part of an encoded `Run`, which the worker checks. There is none if the last block is not held.
    History {
        last: Height,
        skip: u32,
        part: Option<QueryChunk>,
    },
    Clock(ClockReading),
    /// The replica checks it, against the newest admins that it knows.
    Retirement(Retirement),
    Shard(Shard),
}

/// A peer's own word. It says whom to ask, and never what is true.
#[derive(Clone, Copy, Debug, Default, BorshSerialize, BorshDeserialize)]
pub struct Progress {
    pub first_block: Height,
    pub executed: Height,
    pub stable: Height,
    /// The newest that it knows of.
    pub epoch: Epoch,
    pub votes: bool,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Fetch {
    Body {
        slot: Height,
        digest: Digest,
    },
    /// With the height of a later header that the sender trusts, if it knows of one.
    Blocks {
        from: Height,
        anchor: Option<Height>,
    },
    Offer,
    /// At least `bytes` of the offered snapshot, unless it ends first.
    Chunk {
        height: Height,
        from: Vec<u8>,
        bytes: u32,
    },
    /// A run of whole blocks that ends with `last`, from this byte of its encoding on.
    History {
        lowest: Height,
        last: Height,
        skip: u32,
    },
}

impl Fetch {
    pub fn next_of(download: &Download, bytes: usize) -> Self {
        Self::Chunk { height: download.offer.header.height, from: download.next_key.clone(), bytes: bytes as u32 }
    }
}

impl PeerMessage {
    pub fn as_pbft(&self) -> Option<&quorate_consensus::pbft::Message> {
        if let Self::Consensus(_, quorate_consensus::Message::Pbft(message)) = self { Some(message) } else { None }
    }

    pub fn as_paxos(&self) -> Option<&quorate_consensus::paxos::Message> {
        if let Self::Consensus(_, quorate_consensus::Message::Paxos(message)) = self { Some(message) } else { None }
    }

    pub fn is_proposal(&self) -> bool {
        matches!(self.as_pbft(), Some(quorate_consensus::pbft::Message::PrePrepare(..)))
    }

    /// The epoch whose members it must be checked against, if it holds any member's word as a voter.
    pub fn epoch(&self) -> Option<Epoch> {
        match self {
            Self::Consensus(epoch, _) => Some(*epoch),
            Self::Checkpoint(vote) => Some(vote.epoch),
            Self::Stable(certificate) => Some(certificate.epoch),
            Self::Blocks(blocks) => blocks.first()?.proof.epoch(),
            Self::Offer(offer) => Some(offer.certificate.epoch),
            Self::EpochEnd(vote) => Some(vote.epoch),
            Self::Shard(shard) => Some(shard.epoch),
            _ => None,
        }
    }

    /// The first that has it.
    pub fn wire_version(&self) -> WireVersion {
        match self {
            Self::Stamp(_) | Self::Announce { .. } | Self::StampEcho { .. } | Self::Clock(_) | Self::Retirement(_) => 2,
            Self::Holdings { .. } | Self::History { .. } | Self::Fetch(Fetch::History { .. }) | Self::Shard(_) => 2,
            _ => 1,
        }
    }

    /// Bulk data has its own stream and queue, so that it never delays a vote.
    pub fn is_bulk(&self) -> bool {
        matches!(
            self,
            Self::Body(..)
                | Self::Blocks(_)
                | Self::HistoryProof(_)
                | Self::Offer(_)
                | Self::Chunk(_)
                | Self::NoSnapshot
                | Self::History { .. }
        )
    }
}

impl Verifiable for PeerMessage {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        let faults = claims.members().faults();
        match self {
            Self::Consensus(epoch, _) if *epoch != claims.members().epoch() => Err(Invalid::OtherEpoch),
            Self::Consensus(_, message) => message.claims(claims),
            Self::Shard(shard) => shard.claims(claims),
            Self::Forward(request) => request.claims(claims),
            Self::Checkpoint(vote) => vote.claims(claims),
            Self::Stable(certificate) => certificate.claims(faults.quorum(), claims),
            Self::Blocks(blocks) => {
                let consecutive = blocks.is_sorted_by(|a, b| b.slot.since(a.slot) == 1);
                Invalid::unless(consecutive, "the blocks are not consecutive")?;
                blocks.iter().try_for_each(|block| block.claims(claims))
            }
            Self::Offer(offer) => offer.claims(claims),
            Self::EpochEnd(vote) => {
                Invalid::unless(vote.body.epoch == vote.epoch && vote.body.next.is_some(), "it ends no epoch")?;
                vote.claims(claims)
            }
            Self::Holdings { missing, .. } => {
                Invalid::unless(missing.ranges().count() <= MAX_REPORTED_GAPS, "it lists too many gaps")
            }
            Self::Progress(_)
            | Self::Stamp(_)
            | Self::Announce { .. }
            | Self::StampEcho { .. }
            | Self::History { .. }
            | Self::Clock(_)
            | Self::Retirement(_)
            | Self::Fetch(_)
            | Self::Body(..)
            | Self::Chunk(_)
            | Self::NoSnapshot
            | Self::EpochChanges(_)
            | Self::HistoryProof(_) => Ok(()),
        }
    }
}
