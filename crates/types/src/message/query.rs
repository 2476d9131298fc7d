//! Questions about the blocks and snapshots that a replica keeps. No answer is believed until `proof` has checked it.

use borsh::{BorshDeserialize, BorshSerialize};

use super::RequestId;
use crate::limits::MAX_KEY_BYTES;
use crate::{Height, codec};

/// Each comment names the type of the encoded answer.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Query {
    /// `Signed<Header>`: the latest.
    Head { at_least: Height },
    /// `Signed<Header>`
    Header(Height),
    /// `Run`: some blocks, and the last one's path in the history of block `anchor`.
    Blocks { from: Height, anchor: Height },
    /// `Inclusion`: a request in the block that first answered it.
    Request(RequestId),
    /// `Vec<Digest>`: a header's path in the history of a later one.
    Path { height: Height, anchor: Height },
    /// `Offer`: a snapshot, which the replica then keeps for as long as this connection reads it.
    Snapshot { at_least: Height },
    /// `Chunk`
    Chunk {
        height: Height,
        #[borsh(deserialize_with = "codec::at_most::<{ 2 * MAX_KEY_BYTES }, _, _>")]
        from: Vec<u8>,
    },
}

impl Query {
    /// A replica holds the query for a while, until it has run this block.
    pub fn awaits(&self) -> Height {
        match *self {
            Self::Head { at_least: height } | Self::Snapshot { at_least: height } | Self::Header(height) => height,
            Self::Blocks { from: height, anchor } | Self::Path { height, anchor } => height.max(anchor),
            Self::Request(_) | Self::Chunk { .. } => Height::ZERO,
        }
    }
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct QueryRequest {
    /// The client's own number, which the reply repeats.
    pub tag: u64,
    pub query: Query,
    /// An answer too large for one frame is asked for again, from this byte on.
    pub skip: u32,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct QueryChunk {
    pub total: u32,
    pub bytes: Vec<u8>,
}

/// Why there is no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum QueryError {
    Pruned {
        first_kept: Height,
    },
    NotFound,
    Denied,
    /// The block has not come, or the replica has too many queries.
    Later,
}
