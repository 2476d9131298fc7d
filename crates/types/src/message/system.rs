//! Operations for the cluster itself, as application 0, and the rights that they hand out.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use super::{AppId, Approvals, Change, KeyChange, ModuleName, ModulePart, Proposal, Request, RequestId};
use crate::crypto::PublicKey;
use crate::limits::MAX_LISTED_KEYS;
use crate::{Epoch, Height, Millis, Name, SYSTEM, Version, codec};

/// Each comment names the type of the encoded result.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum SystemOp {
    /// `Fate`
    Lookup(RequestId),
    /// [`Rights`], as they are from the next block on.
    Grant(PublicKey, Vec<Permit>),
    /// [`Rights`], as they are from the next block on.
    Revoke(PublicKey, Vec<Permit>),
    /// `Vec<(PublicKey, Rights)>`: a page of the keys after this one, in order.
    Keys(Option<PublicKey>),
    /// `Governance`
    Governance,
    /// What the change gives: the next epoch's number, [`Rights`], or an application's result.
    Enact(Proposal, Approvals),
    /// From a member that may have forgotten its votes, with a nonce that it drew afterwards. It gives nothing.
    Rejoin {
        nonce: [u8; 16],
        /// That of its last rejoin, so that a request which was held back cannot displace a later one.
        after: Option<[u8; 16]>,
    },
    /// It gives nothing. Replicas take a snapshot after its block.
    Checkpoint,
    /// From a voter whose wall clock has leapt: how far the cluster time should be ahead of the date. It gives nothing.
    ClockOffset(i64),
    /// From a voter: whether its disk is nearly full. It gives nothing.
    DiskLow(bool),
    /// [`Allowance`]
    Allowance(PublicKey),
    /// In MiB an hour, from the next block on. `None` is no limit. It gives nothing.
    SetAllowance(PublicKey, Option<u32>),
    /// From a learner that has caught up in this epoch, and that the admins have named to replace a member. It gives nothing.
    TakeOver(Epoch),
    /// Names a client. It gives nothing.
    SetName(PublicKey, Name),
    /// `Names`: those that these clients have.
    Names(#[borsh(deserialize_with = "codec::at_most::<MAX_LISTED_KEYS, _, _>")] Vec<PublicKey>),
    /// From a voter, so that there is a block in which timers can fire. It gives nothing.
    Tick,
    /// `Party`: the caller's.
    Party,
    /// `Party`: the caller's, as it is afterwards.
    ChangeKeys(KeyChange),
    /// `Vec<RawEvent>`: a page of the caller's events in this application, from this number on.
    Events { application: AppId, from: u64 },
    /// `Vec<Records>`: a page of the caller's records in the log, from this number on.
    Records(u64),
    /// `Option<u64>`: the number of the first record that this request of the caller's appended, in this block.
    FirstRecord(RequestId, Height),
    /// From any admin. It gives nothing.
    Upload(ModulePart),
    /// `Vec<Module>`: all that have been deployed, in order of name.
    Modules,
}

/// Something that an application has told a party.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct RawEvent {
    /// Each party's events in an application are numbered from 1, with no gap.
    pub number: u64,
    /// The block in which it happened.
    pub height: u64,
    /// Of that block, in milliseconds since the Unix epoch.
    pub time: Millis,
    /// As the application encoded it.
    pub data: Vec<u8>,
}

impl RawEvent {
    #[doc(hidden)]
    pub fn new(number: u64, (height, time, data): (u64, Millis, Vec<u8>)) -> Self {
        Self { number, height, time, data }
    }
}

/// Where some of a party's records in the log are: those of one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Records {
    /// The number of the first. Each party's records are numbered from 1, with no gap.
    pub first: u64,
    /// How many there are.
    pub count: u64,
    /// The request that holds them.
    pub request: RequestId,
    /// The block that holds that.
    pub height: u64,
}

impl Records {
    #[doc(hidden)]
    pub fn new(first: u64, count: u64, request: RequestId, height: u64) -> Self {
        Self { first, count, request, height }
    }
}

/// What a key may make each replica keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Allowance {
    /// It may use this much at once, and gets it back evenly over an hour. `None` is no limit.
    pub mib_per_hour: Option<u32>,
    /// What it has used, and has yet to get back.
    pub used_bytes: u64,
}

impl Allowance {
    #[doc(hidden)]
    pub fn new(mib_per_hour: Option<u32>, used_bytes: u64) -> Self {
        Self { mib_per_hour, used_bytes }
    }
}

impl SystemOp {
    /// Bytes that a later version gives a meaning have none under an earlier one.
    pub fn decode(bytes: &[u8], version: Version) -> Option<Self> {
        codec::decode(bytes).ok().filter(|operation| match operation {
            Self::ClockOffset(_) | Self::DiskLow(_) | Self::Allowance(_) | Self::SetAllowance(..) => version >= 2,
            Self::Enact(Proposal { change: Change::Retire, .. }, _) => false,
            Self::Enact(proposal, _) => version >= proposal.version(),
            Self::TakeOver(_) | Self::SetName(..) | Self::Names(_) => version >= 2,
            Self::Tick | Self::Party | Self::ChangeKeys(_) => version >= 2,
            Self::Events { .. } | Self::Records(_) | Self::FirstRecord(..) => version >= 2,
            Self::Upload(_) | Self::Modules => version >= 2,
            Self::Grant(_, permits) | Self::Revoke(_, permits) => version >= Permit::version(permits),
            _ => true,
        })
    }

    pub fn all_in(request: &Request) -> impl Iterator<Item = Self> {
        request.operations().of(SYSTEM).filter_map(|(_, bytes)| codec::decode(bytes).ok())
    }
}

/// One thing that a key may do. `None` stands for every application.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub enum Permit {
    /// Revoking it revokes writing too.
    Read(Option<AppId>),
    /// Granting it grants reading too, since a write's result tells of the state. In the ledger, that is only of the
    /// key's own accounts.
    Write(Option<AppId>),
    /// To read blocks, which show every key's operations and results, in every application.
    Blocks,
    /// As `Read`, for a module that has been deployed.
    ReadModule(ModuleName),
    /// As `Write`, for the same.
    WriteModule(ModuleName),
}

impl Permit {
    /// The first that has all of these.
    #[doc(hidden)]
    pub fn version(permits: &[Self]) -> Version {
        if permits.iter().any(|permit| matches!(permit, Self::ReadModule(_) | Self::WriteModule(_))) { 2 } else { 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Level {
    None,
    Read,
    /// In the ledger, this reads only the key's own accounts.
    Write,
    /// To write to the ledger, and to read all of it.
    Audit,
    /// To read only the key's own accounts in the ledger.
    Own,
    /// As `Write`, for a founding client that has lost the right to read all of the ledger.
    Pay,
}

impl Level {
    /// The variants' order is part of the formats.
    fn rank(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Own => 1,
            Self::Read => 2,
            Self::Write => 3,
            Self::Pay => 4,
            Self::Audit => 5,
        }
    }
}

impl Ord for Level {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Level {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// What one key may do.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Rights {
    #[doc(hidden)]
    pub blocks: bool,
    #[doc(hidden)]
    pub usual: Level,
    /// Only those that differ from `usual`.
    #[doc(hidden)]
    pub exceptions: BTreeMap<AppId, Level>,
}

impl Rights {
    #[doc(hidden)]
    pub const NONE: &Self = &Self { blocks: false, usual: Level::None, exceptions: BTreeMap::new() };
    #[doc(hidden)]
    pub const ALL: &Self = &Self { blocks: true, usual: Level::Write, exceptions: BTreeMap::new() };

    /// Whether the key may do this. Ask about a module by its id: a name gives false.
    pub fn allow(&self, permit: Permit) -> bool {
        let level = |app: Option<AppId>| match app {
            Some(app) => self.level(app),
            None => self.exceptions.values().copied().fold(self.usual, Level::min),
        };
        match permit {
            Permit::Read(app) => level(app) > Level::None,
            Permit::Write(app) => level(app) >= Level::Write,
            Permit::Blocks => self.blocks,
            Permit::ReadModule(_) | Permit::WriteModule(_) => false,
        }
    }

    #[doc(hidden)]
    pub fn level(&self, app: AppId) -> Level {
        self.exceptions.get(&app).copied().unwrap_or(self.usual)
    }

    #[doc(hidden)]
    pub fn grant(&mut self, permit: Permit) {
        match permit {
            Permit::Read(app) => self.adjust(app, |level| level.max(Level::Read)),
            Permit::Write(app) => self.adjust(app, |_| Level::Write),
            Permit::Blocks => self.blocks = true,
            Permit::ReadModule(_) | Permit::WriteModule(_) => unreachable!("the executor puts ids for names"),
        }
    }

    #[doc(hidden)]
    pub fn revoke(&mut self, permit: Permit) {
        match permit {
            Permit::Read(app) => self.adjust(app, |_| Level::None),
            Permit::Write(app) => self.adjust(app, |level| level.min(Level::Read)),
            Permit::Blocks => self.blocks = false,
            Permit::ReadModule(_) | Permit::WriteModule(_) => unreachable!("the executor puts ids for names"),
        }
    }

    #[doc(hidden)]
    pub fn adjust(&mut self, app: Option<AppId>, change: impl Fn(Level) -> Level) {
        match app {
            Some(app) => drop(self.exceptions.insert(app, change(self.level(app)))),
            None => self.exceptions.values_mut().chain([&mut self.usual]).for_each(|level| *level = change(*level)),
        }
        self.exceptions.retain(|_, level| *level != self.usual);
    }
}
