//! What one replica says to another.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::consensus::{self, CertifiedBatch};
use crate::crypto::merkle::Frontier;
use crate::crypto::{Certificate, Claims, Digest, Invalid, Signed, Verifiable};
use crate::message::{Batch, Checkpoint, Header, Request};
use crate::types::limits::{MAX_CHUNK_BYTES, MAX_FETCHED_BLOCKS};
use crate::types::{Height, codec};

/// What an entry adds to a chunk beyond its key and value.
pub const ENTRY_FRAMING: usize = 8;
const MAX_CHUNK_ENTRIES: usize = MAX_CHUNK_BYTES / ENTRY_FRAMING;

pub type Entry = (Vec<u8>, Vec<u8>);

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum PeerMessage {
    Consensus(consensus::Message),
    /// The sender's oldest waiting request, which it is timing.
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
}

/// A peer's own word. It says whom to ask, and never what is true.
#[derive(Clone, Copy, Debug, Default, BorshSerialize, BorshDeserialize)]
pub struct Progress {
    pub first_block: Height,
    pub executed: Height,
    pub stable: Height,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Fetch {
    Body {
        slot: Height,
        digest: Digest,
    },
    Blocks {
        from: Height,
    },
    Offer,
    /// At least `bytes` of the offered snapshot, unless it ends first.
    Chunk {
        height: Height,
        from: Vec<u8>,
        bytes: u32,
    },
}

/// A snapshot's description. One honest signature is enough: that replica had exactly this state.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Offer {
    pub certificate: Certificate<Checkpoint>,
    pub header: Header,
    pub history: Frontier,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Chunk {
    pub height: Height,
    pub from: Vec<u8>,
    #[borsh(deserialize_with = "codec::at_most::<MAX_CHUNK_ENTRIES, _, _>")]
    pub entries: Vec<Entry>,
}

impl PeerMessage {
    pub fn as_pbft(&self) -> Option<&consensus::pbft::Message> {
        if let Self::Consensus(consensus::Message::Pbft(message)) = self { Some(message) } else { None }
    }

    pub fn as_paxos(&self) -> Option<&consensus::paxos::Message> {
        if let Self::Consensus(consensus::Message::Paxos(message)) = self { Some(message) } else { None }
    }

    /// Bulk data has its own stream and queue, so that it never delays a vote.
    pub fn is_bulk(&self) -> bool {
        matches!(self, Self::Body(..) | Self::Blocks(_) | Self::Offer(_) | Self::Chunk(_) | Self::NoSnapshot)
    }
}

impl Verifiable for PeerMessage {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        let faults = claims.members().faults();
        match self {
            Self::Consensus(message) => message.claims(claims),
            Self::Forward(request) => request.claims(claims),
            Self::Checkpoint(vote) => vote.claims(claims),
            Self::Stable(certificate) => certificate.claims(faults.quorum(), claims),
            Self::Blocks(blocks) => {
                let consecutive = blocks.is_sorted_by(|a, b| a.slot.checked_add(1) == Some(b.slot));
                Invalid::unless(consecutive, "the blocks are not consecutive")?;
                blocks.iter().try_for_each(|block| block.claims(claims))
            }
            Self::Offer(offer) => {
                let Offer { certificate, header, history } = offer.as_ref();
                let certified = header.digest() == certificate.body.header && header.height == certificate.body.height;
                Invalid::unless(certified, "the header is not the certified one")?;
                Invalid::unless(history.is_edge_of(header.height, header.history), "the history is not the header's")?;
                certificate.claims(faults.witnesses(), claims)
            }
            Self::Progress(_) | Self::Fetch(_) | Self::Body(..) | Self::Chunk(_) | Self::NoSnapshot => Ok(()),
        }
    }
}
