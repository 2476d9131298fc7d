//! Which modules are deployed, and where their files are in the state.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::crypto::{Digest, PublicKey};
use quorate_types::limits::MODULE_PART_BYTES;
use quorate_types::message::{Module, ModuleName};
use quorate_types::{AppId, Height, SYSTEM, codec};

use crate::{Rejection, State, state_key};

/// Within the system's keys.
const MODULES: u8 = 17;
const PARTS: u8 = 18;

/// A module's file.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct StoredFile {
    pub digest: Digest,
    pub size: u32,
    /// Who began to upload it, and when. Its parts are kept under this, so no admin can spoil another's.
    pub origin: (PublicKey, Height),
}

impl StoredFile {
    pub fn parts(&self) -> u32 {
        self.size.div_ceil(MODULE_PART_BYTES as u32)
    }

    pub fn part_key(&self, index: u32) -> Vec<u8> {
        state_key(SYSTEM, &codec::encode(&(PARTS, self.origin, index)))
    }

    /// As much of it as has been stored.
    pub fn read(&self, state: &mut dyn State) -> Vec<u8> {
        Vec::from_iter((0..self.parts()).map_while(|index| state.get(&self.part_key(index)))).concat()
    }

    pub fn delete(&self, state: &mut dyn State) {
        (0..self.parts()).for_each(|index| state.set(&self.part_key(index), None));
    }
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Deployed {
    pub name: ModuleName,
    pub id: AppId,
    /// `None` while it is disabled.
    pub file: Option<StoredFile>,
    pub since: Height,
}

fn key(name: &str) -> Vec<u8> {
    [&SYSTEM.to_be_bytes()[..], &[MODULES], name.as_bytes()].concat()
}

/// Every value under a prefix of the system's keys.
pub fn table<T: BorshDeserialize>(state: &mut dyn State, prefix: &[u8]) -> Vec<T> {
    let mut values = Vec::new();
    state.scan_within(prefix, prefix, &mut |_, value| {
        values.push(codec::decode(value));
        true
    });
    Result::from_iter(values).inspect_err(|_| state.report_damage()).unwrap_or_default()
}

impl Deployed {
    pub fn all(state: &mut dyn State) -> Vec<Self> {
        table(state, &key(""))
    }

    pub fn named(state: &mut dyn State, name: ModuleName) -> Result<Self, Rejection> {
        let stored = state.get(&key(name.as_str()));
        let found = stored.and_then(|bytes| codec::decode(&bytes).inspect_err(|_| state.report_damage()).ok());
        found.ok_or_else(|| Rejection::unknown_module(name))
    }

    pub fn store(&self, state: &mut dyn State) {
        state.set(&key(self.name.as_str()), Some(codec::encode(self)));
    }

    pub fn listed(&self) -> Module {
        Module::new(self.name, self.id, self.file.as_ref().map(|file| file.digest.0), self.since.0)
    }
}
