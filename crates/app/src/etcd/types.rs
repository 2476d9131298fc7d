//! What a front end sends to the application, and what it gets back.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::Nonce;

/// Each comment names the type of the encoded result. Where that is a pair, the second is the store's revision.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Op {
    /// [`Applied`]
    Txn(Vec<Step>),
    /// `(i64, i64)`: the seconds granted.
    Grant { lease: i64, ttl: i64 },
    /// `()`. It keeps the first part of an encoded operation for a while.
    Stage { id: Nonce, first: Vec<u8> },
    /// What the whole operation gives.
    Staged { id: Nonce, rest: Vec<u8> },
    /// `bool`: whether that step is done, and need not be repeated.
    Import(Nonce, Import),
    /// [`Applied`]. A disk alarm lets this through, and all that follow it.
    TxnWithoutPut(Vec<Step>),
    /// `i64`: the store's revision.
    Compact(i64),
    /// `(Vec<i64>, i64)`: the seconds that each now has, or 0 if it is gone.
    Renew(Vec<i64>),
    /// `i64`: the store's revision.
    Revoke(i64),
    /// `i64`. It never decreases.
    Revision,
    /// [`Status`]
    Status,
    /// [`RangePage`]
    Range(RangeQuery),
    /// [`ChangePage`]
    Changes(ChangeQuery),
    /// `Vec<u8>`
    Value(Version),
    /// `(Option<LeaseDetails>, i64)`. Only an ordered one knows the time.
    Lease { lease: i64, keys_from: Option<Vec<u8>> },
    /// `(Vec<i64>, i64)`: a page of ids, in their order as unsigned numbers. There are more until it gives none.
    Leases { from: u64 },
}

impl Op {
    /// By its tag alone, since every queued request is asked.
    pub fn adds_data(encoded: &[u8]) -> bool {
        !matches!(encoded.first(), Some(5..))
    }

    pub fn only_reads(&self) -> bool {
        match self {
            Self::TxnWithoutPut(steps) => !steps.iter().any(|step| matches!(step, Step::Put(_) | Step::Delete(_))),
            Self::Revision | Self::Status | Self::Range(_) | Self::Changes(_) | Self::Value(_) => true,
            Self::Lease { .. } | Self::Leases { .. } => true,
            _ => false,
        }
    }

    pub fn txn(steps: Vec<Step>) -> Self {
        if steps.iter().any(|step| matches!(step, Step::Put(_))) {
            Self::Txn(steps)
        } else {
            Self::TxnWithoutPut(steps)
        }
    }
}

/// One change in the history. A revision's changes are counted from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Position {
    pub revision: i64,
    pub change: u32,
}

impl Position {
    pub fn start_of(revision: i64) -> Self {
        Self { revision, change: 0 }
    }

    pub fn end_of(revision: i64) -> Self {
        Self { revision, change: u32::MAX }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct KeyRange {
    pub start: Vec<u8>,
    /// The first key beyond it, if any is.
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    /// From etcd's two fields. An empty end means one key, and a zero byte means no end.
    pub fn new(key: &[u8], range_end: &[u8]) -> Self {
        let end = match range_end {
            [] => Some([key, &[0]].concat()),
            [0] => None,
            end => Some(end.into()),
        };
        Self { start: key.into(), end }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        *key >= *self.start && self.end.as_ref().is_none_or(|end| *key < **end)
    }

    pub fn is_one_key(&self) -> bool {
        self.end.as_ref().and_then(|end| end.strip_suffix(&[0])) == Some(&self.start)
    }
}

/// What one change made of a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Version {
    pub at: Position,
    /// The revision that created it.
    pub created: i64,
    /// How many puts it has had since. It is 0 if this change deleted it.
    pub number: i64,
    pub lease: i64,
    /// Of its value.
    pub size: u32,
}

impl Version {
    pub fn is_live(&self) -> bool {
        self.number > 0
    }
}

/// A version, with its value unless that is large or was not asked for. [`Op::Value`] gives it then.
pub type Valued = (Version, Option<Vec<u8>>);

/// A transaction is a flat list, so that no nesting can exhaust the stack. All of its comparisons see the store as it
/// was before it.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Step {
    /// Unless all of these hold, it skips that many steps.
    If(Vec<Comparison>, u32),
    Skip(u32),
    Put(Put),
    Delete(KeyRange),
    /// For a range at this revision, which its caller will read.
    RequireRevision(i64),
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Put {
    pub key: Vec<u8>,
    /// `None` keeps what the key has.
    pub value: Option<Vec<u8>>,
    /// The same. 0 is no lease.
    pub lease: Option<i64>,
}

/// It must hold for every key in the range. An empty range counts as one key whose numbers are 0, and that has no value.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Comparison {
    pub range: KeyRange,
    pub target: Target,
    /// Whether it holds if the key's side is less, equal and greater.
    pub holds_if: [bool; 3],
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Target {
    Version(i64),
    Created(i64),
    Modified(i64),
    Value(Vec<u8>),
    Lease(i64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Applied {
    /// The store's revision before it. Its changes, if it made any, are the next.
    pub before: i64,
    /// For each `If` that it came to.
    pub succeeded: Vec<bool>,
    /// For each `Put` and `Delete` that it came to: how many keys that changed.
    pub changed: Vec<u32>,
}

impl Applied {
    /// The store's, afterwards.
    pub fn revision(&self) -> i64 {
        self.before + i64::from(self.changed.iter().any(|&keys| keys > 0))
    }
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct RangeQuery {
    pub range: KeyRange,
    /// It sees the changes up to this one.
    pub through: Position,
    /// How many keys to give. The rest are only counted.
    pub limit: u64,
    pub with_values: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct RangePage {
    pub keys: Vec<(Vec<u8>, Valued)>,
    pub count: u64,
    /// The key at which the next page starts, if there is one.
    pub next: Option<Vec<u8>>,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct ChangeQuery {
    pub range: KeyRange,
    pub from: Position,
    /// The last revision.
    pub through: i64,
    pub with_previous: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Change {
    pub key: Vec<u8>,
    pub new: Valued,
    /// If it was asked for, and the key was there.
    pub previous: Option<Valued>,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum ChangePage {
    /// With where the next page starts, which may be within a revision.
    Changes(Vec<Change>, Option<Position>),
    /// The history starts at this later revision.
    Compacted(i64),
}

#[derive(Clone, Copy, Debug, BorshSerialize, BorshDeserialize)]
pub struct Status {
    pub revision: i64,
    /// Of all the keys and values that are kept.
    pub bytes: u64,
    /// Space has been freed up to this revision.
    pub swept: i64,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct LeaseDetails {
    /// In seconds.
    pub granted: i64,
    pub left: i64,
    pub keys: Vec<Vec<u8>>,
    pub next: Option<Vec<u8>>,
}

/// Nothing else can be done from the first of these until the last.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum Import {
    /// Only in a store that has never had a key. It clears away an import that did not finish.
    Begin,
    /// Ids and seconds.
    Leases(Vec<(i64, i64)>),
    /// Each needs a position of its own.
    Keys(Vec<(Vec<u8>, Version, Vec<u8>)>),
    /// With the revision at which the keys were read.
    Finish(i64),
}
