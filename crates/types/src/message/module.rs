//! WebAssembly modules, as admins and clients name them.

use std::fmt;
use std::io::{self, Read, Write};
use std::str::FromStr;

use borsh::{BorshDeserialize, BorshSerialize};

use super::Rejection;
use crate::crypto::{Digest, Domain, PublicKey};
use crate::limits::{MAX_MODULE_NAME_BYTES, MODULE_PART_BYTES};
use crate::{AppId, codec};

/// What commands take in the place of a module's name.
const RESERVED: [&str; 5] = ["all", "etcd", "kv", "ledger", "log"];

/// From 1 to 32 of `a-z`, `0-9`, `-` and `_`, starting with a letter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModuleName {
    padded: [u8; MAX_MODULE_NAME_BYTES],
    length: u8,
}

impl ModuleName {
    /// As it was given.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.padded[..self.length.into()]).expect("it is ASCII")
    }

    /// The party that owns the module's accounts. Nobody holds its key.
    pub fn party(&self) -> PublicKey {
        PublicKey(Digest::of_short(Domain::ModuleParty, self).0)
    }

    #[doc(hidden)]
    pub fn from_bytes(name: &[u8]) -> Option<Self> {
        let is_allowed = |byte: &u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
        let is_reserved = RESERVED.iter().any(|word| word.as_bytes() == name);
        let mut padded = [0; MAX_MODULE_NAME_BYTES];
        padded.get_mut(..name.len())?.copy_from_slice(name);
        (name.first()?.is_ascii_lowercase() && name.iter().all(is_allowed) && !is_reserved)
            .then_some(Self { padded, length: name.len() as u8 })
    }
}

impl FromStr for ModuleName {
    type Err = Rejection;

    fn from_str(text: &str) -> Result<Self, Rejection> {
        Self::from_bytes(text.as_bytes()).ok_or_else(|| {
            Rejection::invalid(format_args!(
                "a module's name is 1 to {MAX_MODULE_NAME_BYTES} of a-z, 0-9, - and _, starts with a letter, and is not {}",
                RESERVED.join(", ")
            ))
        })
    }
}

impl fmt::Display for ModuleName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for ModuleName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl BorshSerialize for ModuleName {
    fn serialize<W: Write>(&self, writer: &mut W) -> io::Result<()> {
        self.as_str().serialize(writer)
    }
}

impl BorshDeserialize for ModuleName {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        Self::from_bytes(&Vec::deserialize_reader(reader)?).ok_or_else(|| codec::refuse("not a module's name"))
    }
}

/// A module that the admins have deployed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Module {
    /// What it is called by.
    pub name: ModuleName,
    /// The id under which its events and rights are kept. It never changes.
    pub application: AppId,
    /// The SHA-256 of its file. It has none while it is disabled.
    pub digest: Option<[u8; 32]>,
    /// The block in which it was last deployed or disabled.
    pub since: u64,
}

impl Module {
    #[doc(hidden)]
    pub fn new(name: ModuleName, application: AppId, digest: Option<[u8; 32]>, since: u64) -> Self {
        Self { name, application, digest, since }
    }
}

/// Part of a module's file. An admin sends them in order, and the first replaces that admin's last upload.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct ModulePart {
    pub digest: Digest,
    pub size: u32,
    pub index: u32,
    pub bytes: Vec<u8>,
}

impl ModulePart {
    pub fn all_of(file: &[u8]) -> impl Iterator<Item = Self> {
        let (digest, size) = (Digest::sha256(file), file.len() as u32);
        file.chunks(MODULE_PART_BYTES).zip(0..).map(move |(bytes, index)| Self {
            digest,
            size,
            index,
            bytes: bytes.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_be_taken_for_an_id_or_a_built_in_application() {
        for name in ["a", "daily-limit_2", &"n".repeat(32)] {
            assert_eq!(codec::decode::<ModuleName>(&codec::encode(name)).unwrap().as_str(), name);
        }
        for name in ["", "100", "kv", "all", "Counter", "a b", "a\0", "é", &"n".repeat(33)] {
            assert!(name.parse::<ModuleName>().is_err() && codec::decode::<ModuleName>(&codec::encode(name)).is_err());
        }
    }
}
