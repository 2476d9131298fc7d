//! The one encoding for the wire, the store and signed bytes: borsh, which has one form per value.

use borsh::{BorshDeserialize, BorshSerialize};

/// Bytes that are not the encoding of the expected type.
#[derive(Debug, thiserror::Error)]
#[error("malformed data: {0}")]
pub struct Malformed(#[from] std::io::Error);

pub fn encode(value: &(impl BorshSerialize + ?Sized)) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(encoded_len(value));
    append(&mut bytes, value);
    bytes
}

pub fn append(bytes: &mut Vec<u8>, value: &(impl BorshSerialize + ?Sized)) {
    value.serialize(bytes).expect("every list is far shorter than 2^32");
}

pub fn encoded_len(value: &(impl BorshSerialize + ?Sized)) -> usize {
    borsh::object_length(value).expect("every list is far shorter than 2^32")
}

/// Trailing bytes are an error.
pub fn decode<T: BorshDeserialize>(bytes: &[u8]) -> Result<T, Malformed> {
    Ok(borsh::from_slice(bytes)?)
}

/// The error with which a hand-written decoder refuses its input.
pub fn refuse(reason: impl Into<String>) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidData, reason.into())
}

/// Decodes a list, refusing one that is too long before it takes any memory.
pub fn at_most<const LIMIT: usize, T: BorshDeserialize, R: std::io::Read>(reader: &mut R) -> std::io::Result<Vec<T>> {
    let count = u32::deserialize_reader(reader)? as usize;
    if count > LIMIT {
        return Err(refuse(format!("a list of {count} exceeds the limit of {LIMIT}")));
    }
    (0..count).map(|_| T::deserialize_reader(reader)).collect()
}
