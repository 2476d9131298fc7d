//! A copy of the state at one checkpoint, as a replica or a backup fetches it.

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Checkpoint, Header};
use crate::crypto::merkle::Frontier;
use crate::crypto::{Certificate, Claims, Invalid, Verifiable};
use crate::limits::MAX_CHUNK_BYTES;
use crate::{Height, codec};

/// What an entry adds to a chunk beyond its key and value.
pub const ENTRY_FRAMING: usize = 8;
const MAX_CHUNK_ENTRIES: usize = MAX_CHUNK_BYTES / ENTRY_FRAMING;

pub type StateEntry = (Vec<u8>, Vec<u8>);

/// A snapshot's description. One honest signature is enough: that replica had exactly this state.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Offer {
    pub certificate: Certificate<Checkpoint>,
    pub header: Header,
    pub history: Frontier,
}

impl Offer {
    /// The edge of the next block's history.
    pub fn next_history(&self) -> Frontier {
        let mut history = self.history.clone();
        history.push(self.header.leaf());
        history
    }

    /// Everything but the signatures.
    pub fn check_shape(&self) -> Result<(), Invalid> {
        let Self { certificate, header, history } = self;
        let certified = header.digest() == certificate.body.header && header.height == certificate.body.height;
        Invalid::unless(certified, "the header is not the certified one")?;
        Invalid::unless(history.is_edge_of(header.height.0, header.history), "the history is not the header's")
    }
}

impl Verifiable for Offer {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        self.check_shape()?;
        self.certificate.claims(claims.members().faults().weak_quorum(), claims)
    }
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Chunk {
    pub height: Height,
    pub from: Vec<u8>,
    #[borsh(deserialize_with = "codec::at_most::<MAX_CHUNK_ENTRIES, _, _>")]
    pub entries: Vec<StateEntry>,
}

/// How far a snapshot has come. Keys must ascend and stay within the certified size, so a liar costs one download.
pub struct Download {
    pub offer: Box<Offer>,
    pub next_key: Vec<u8>,
    entries_left: u64,
    bytes_left: u64,
}

impl Download {
    pub fn new(offer: Box<Offer>) -> Self {
        let Checkpoint { entries, bytes, .. } = offer.certificate.body;
        Self { offer, next_key: Vec::new(), entries_left: entries, bytes_left: bytes }
    }

    pub fn is_complete(&self) -> bool {
        self.entries_left == 0
    }

    pub fn awaits(&self, chunk: &Chunk) -> bool {
        (chunk.height, &chunk.from) == (self.offer.header.height, &self.next_key)
    }

    /// `None` if they cannot be the next entries, or come to less than `least_bytes` and are not the last.
    pub fn take(&mut self, entries: &[StateEntry], least_bytes: usize) -> Option<()> {
        let mut size = 0;
        for (key, value) in entries {
            if *key < self.next_key {
                return None;
            }
            self.next_key = [key, &[0][..]].concat();
            self.entries_left = self.entries_left.checked_sub(1)?;
            self.bytes_left = self.bytes_left.checked_sub((key.len() + value.len()) as u64)?;
            size += key.len() + value.len() + ENTRY_FRAMING;
        }
        (self.is_complete() || size >= least_bytes).then_some(())
    }
}
