//! The keys and their history.
//!
//! | Key | Value |
//! |---|---|
//! | `m` | the revision, and how far compaction has come |
//! | `k`, a key | its latest version. These are small, so that counting a range is quick. |
//! | `h`, a key, a position inverted | an earlier version, so that one seek finds the one for any revision |
//! | `e`, a position | the change, with its value |
//! | `v`, a position | the rest of a large value |

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::{Nonce, codec};

use super::*;
use crate::check_size;

const META: &[u8] = b"m";
pub const LATEST: &[u8] = b"k";
pub const LOG: &[u8] = b"e";

#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Meta {
    pub revision: i64,
    /// No earlier revision can be read.
    pub compacted: i64,
    /// What the changes before this one replaced has been freed.
    pub swept: Position,
    pub bytes: u64,
    pub import: Option<Importing>,
}

#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Importing {
    /// Part of an earlier one is left, so the tables do not agree.
    Clearing,
    By(Nonce),
}

impl Meta {
    /// As in a new etcd.
    pub const FIRST: Self =
        Self { revision: 1, compacted: -1, swept: Position { revision: 0, change: 0 }, bytes: 0, import: None };
}

/// It comes before the value in an entry of the log.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Logged {
    pub key: Vec<u8>,
    pub version: Version,
    /// If the key was there.
    pub previous: Option<Version>,
}

pub struct Store<'a, 'b> {
    pub context: &'a mut Context<'b>,
    pub meta: Meta,
    stored: Meta,
    /// How many this operation has made in the next revision.
    changes: u32,
}

pub fn position_key(table: &[u8], at: Position) -> Vec<u8> {
    [table, &at.revision.to_be_bytes(), &at.change.to_be_bytes()].concat()
}

pub fn latest_key(key: &[u8]) -> Vec<u8> {
    [LATEST, key].concat()
}

fn history_prefix(key: &[u8]) -> Vec<u8> {
    [b"h", &(key.len() as u16).to_be_bytes()[..], key].concat()
}

fn history_key(key: &[u8], at: Position) -> Vec<u8> {
    position_key(&history_prefix(key), Position { revision: !at.revision, change: !at.change })
}

impl<'a, 'b> Store<'a, 'b> {
    pub fn open(context: &'a mut Context<'b>) -> Result<Self, Rejection> {
        let mut store = Self { context, meta: Meta::FIRST, stored: Meta::FIRST, changes: 0 };
        store.meta = store.load(META)?.unwrap_or(Meta::FIRST);
        store.stored = store.meta;
        Ok(store)
    }

    pub fn save(self) -> Result<(), Rejection> {
        if self.meta == self.stored { Ok(()) } else { self.context.put(META, codec::encode(&self.meta)) }
    }

    /// No client sees this refusal: the block runs again once the state is repaired.
    pub fn damaged(&mut self) -> Rejection {
        self.context.report_damage();
        Rejection::new("damaged", "the state of etcd is damaged")
    }

    pub fn load<T: BorshDeserialize>(&mut self, key: &[u8]) -> Result<Option<T>, Rejection> {
        self.context.get(key).map(|bytes| codec::decode(&bytes).map_err(|_| self.damaged())).transpose()
    }

    /// The rest of each key under a prefix, from `from` on, with its value, until `visit` returns false.
    pub fn scan(&mut self, prefix: &[u8], from: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> bool) {
        self.context
            .scan(&[prefix, from].concat(), |key, value| key.strip_prefix(prefix).is_some_and(|key| visit(key, value)));
    }

    pub fn revision(&self) -> i64 {
        self.meta.revision
    }

    pub fn status(&self) -> Status {
        Status { revision: self.meta.revision, bytes: self.meta.bytes, swept: self.meta.swept.revision }
    }

    pub fn require_revision(&self, revision: i64) -> Result<(), Rejection> {
        match revision {
            _ if revision > self.meta.revision => Err(Rejection::new(FUTURE_REVISION, "that revision is yet to come")),
            _ if revision < self.meta.compacted.max(0) => Err(compacted()),
            _ => Ok(()),
        }
    }

    /// The latest version of each key in the range, deleted ones too, until `visit` returns false.
    pub fn visit_latest(
        &mut self,
        range: &KeyRange,
        mut visit: impl FnMut(&[u8], Version) -> bool,
    ) -> Result<(), Rejection> {
        // A range may start or end just after the longest key.
        check_size(
            "a key",
            range.start.len().max(range.end.as_ref().map_or(0, Vec::len)).saturating_sub(1),
            MAX_KEY_BYTES,
        )?;
        if range.is_one_key() {
            self.load(&latest_key(&range.start))?.into_iter().for_each(|version| _ = visit(&range.start, version));
            return Ok(());
        }
        let mut is_sound = true;
        self.scan(LATEST, &range.start, |key, value| {
            range.contains(key)
                && codec::decode(value).inspect_err(|_| is_sound = false).is_ok_and(|version| visit(key, version))
        });
        if is_sound { Ok(()) } else { Err(self.damaged()) }
    }

    /// The version that the key had then, if it was there.
    pub fn version_at(&mut self, key: &[u8], latest: Version, through: Position) -> Result<Option<Version>, Rejection> {
        let mut found = Some(Ok(latest));
        if latest.at > through {
            let (prefix, from) = (history_prefix(key), history_key(key, through));
            found = None;
            self.scan(&prefix, &from[prefix.len()..], |_, value| {
                found = Some(codec::decode(value));
                false
            });
        }
        Ok(found.transpose().map_err(|_| self.damaged())?.filter(Version::is_live))
    }

    /// For a version that a client has named.
    pub fn value_if_kept(&mut self, version: &Version) -> Result<Vec<u8>, Rejection> {
        self.require_revision(version.at.revision.max(self.meta.compacted))?;
        let entry = self.context.get(&position_key(LOG, version.at)).ok_or_else(compacted)?;
        let mut value = &entry[..];
        let logged = Logged::deserialize(&mut value).map_err(|_| self.damaged())?;
        let mut value = value.to_vec();
        if logged.version.size as usize > PART_BYTES {
            value.extend(self.context.get(&position_key(b"v", version.at)).ok_or_else(|| self.damaged())?);
        }
        Ok(value)
    }

    /// For a version that the store has given.
    pub fn value(&mut self, version: &Version) -> Result<Vec<u8>, Rejection> {
        self.value_if_kept(version).map_err(|_| self.damaged())
    }

    /// In the next revision. With no value, it deletes the key.
    pub fn change(&mut self, key: &[u8], latest: Option<Version>, new: Option<(&[u8], i64)>) -> Result<(), Rejection> {
        let (at, previous) =
            (Position { revision: self.stored_revision() + 1, change: self.changes }, latest.filter(Version::is_live));
        (self.meta.revision, self.changes) = (at.revision, self.changes + 1);
        let (value, lease) = new.unwrap_or_default();
        let version = match new {
            Some(_) => {
                let (created, number) =
                    previous.map_or((at.revision, 1), |old| (old.created, old.number.saturating_add(1)));
                Version { at, created, number, lease, size: value.len() as u32 }
            }
            None => Version { at, ..Version::default() },
        };
        if let Some(latest) = latest {
            self.context.put(&history_key(key, latest.at), codec::encode(&latest))?;
        }
        self.write(Logged { key: key.into(), version, previous }, value)
    }

    fn stored_revision(&self) -> i64 {
        self.meta.revision - i64::from(self.changes > 0)
    }

    /// The next change is in a revision of its own.
    pub fn end_revision(&mut self) {
        self.changes = 0;
    }

    pub fn write(&mut self, logged: Logged, value: &[u8]) -> Result<(), Rejection> {
        let Logged { key, version, previous } = &logged;
        check_size("a key", key.len(), MAX_KEY_BYTES)?;
        check_size("a value", value.len(), MAX_VALUE_BYTES)?;
        self.move_between_leases(key, previous.map_or(0, |old| old.lease), version.lease)?;
        let (first, rest) = value.split_at(value.len().min(PART_BYTES));
        self.context.put(&position_key(LOG, version.at), [&codec::encode(&logged), first].concat())?;
        if !rest.is_empty() {
            self.context.put(&position_key(b"v", version.at), rest.into())?;
        }
        self.meta.bytes += (key.len() + value.len()) as u64;
        self.context.put(&latest_key(key), codec::encode(version))
    }

    /// For a version that no read can see any more.
    pub fn free(&mut self, key: &[u8], version: &Version) {
        self.context.delete(&history_key(key, version.at));
        self.context.delete(&position_key(LOG, version.at));
        if version.size as usize > PART_BYTES {
            self.context.delete(&position_key(b"v", version.at));
        }
        self.meta.bytes = self.meta.bytes.saturating_sub(key.len() as u64 + u64::from(version.size));
    }
}

pub fn compacted() -> Rejection {
    Rejection::new(COMPACTED, "that revision has been compacted")
}
