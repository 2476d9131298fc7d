//! The export format, which `docs/contributor/formats.md` specifies: a magic line, and then frames.

use std::io::{self, Read};

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::crypto::merkle::Frontier;
use quorate_types::crypto::{Certificate, Digest};
use quorate_types::limits::MAX_ANSWER_BYTES;
use quorate_types::message::{EpochChangeProof, Header};
use quorate_types::proof::Block;
use quorate_types::{Height, codec};

pub const MAGIC: &[u8; 16] = b"quorate export\n\0";
pub const FORMAT: u32 = 1;

/// The first frame.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Preamble {
    pub cluster: Digest,
    pub first: Height,
    /// The edge of the first block's history.
    pub history: Frontier,
    /// The last block's header, signed.
    pub anchor: Certificate<Header>,
    /// From the genesis to the keys that signed it.
    pub changes: Vec<EpochChangeProof>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub enum Frame {
    Block(Block),
    /// The previous block's place in the anchor's history. It proves every block so far, even if the rest is lost.
    Path(Vec<Digest>),
}

#[derive(Debug)]
pub enum ReadError {
    Ended,
    Damaged(String),
    Io(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Ended } else { Self::Io(error) }
    }
}

pub fn append(file: &mut Vec<u8>, frame: &impl BorshSerialize) {
    codec::append(file, &(codec::encoded_len(frame) as u32, frame));
}

pub fn read_array<const N: usize>(file: &mut impl Read) -> Result<[u8; N], ReadError> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

pub fn read<T: BorshDeserialize>(file: &mut impl Read) -> Result<T, ReadError> {
    let length = u32::from_le_bytes(read_array(file)?) as usize;
    if length > MAX_ANSWER_BYTES {
        return Err(ReadError::Damaged(format!("a frame of {length} bytes exceeds the limit of {MAX_ANSWER_BYTES}")));
    }
    let mut bytes = vec![0; length];
    file.read_exact(&mut bytes)?;
    codec::decode(&bytes).map_err(|error| ReadError::Damaged(error.to_string()))
}
