//! Pages of entries, accounts and events.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::Millis;
use quorate_types::crypto::PublicKey;

use super::{AccountState, Amount, Metadata, Standing, Transfer};

/// A place in an account's history.
pub type Cursor = [u8; 32];

/// A place in an account's statement.
pub type Position = [u8; 16];

/// The end of the last block that is at or before both a height and a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Moment {
    pub(crate) height: u64,
    pub(crate) time: Millis,
}

impl Moment {
    /// Before the first block.
    pub const START: Self = Self { height: 0, time: Millis::MAX };
    /// After the last.
    pub const NOW: Self = Self { height: u64::MAX, time: Millis::MAX };

    /// This moment, or the end of that block if that is earlier.
    #[must_use]
    pub fn by_height(self, height: u64) -> Self {
        Self { height: self.height.min(height), ..self }
    }

    /// This moment, or that date if it is earlier. It is in milliseconds since the Unix epoch.
    #[must_use]
    pub fn by_time(self, time: Millis) -> Self {
        Self { time: self.time.min(time), ..self }
    }

    /// The height that bounds it, if any.
    pub fn height(self) -> Option<u64> {
        Some(self.height).filter(|&height| height != u64::MAX)
    }

    /// The date that bounds it, if any.
    pub fn time(self) -> Option<Millis> {
        Some(self.time).filter(|&time| time != Millis::MAX)
    }
}

/// The blocks between two moments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Period {
    /// It starts after this.
    pub after: Moment,
    /// It ends with this.
    pub until: Moment,
}

/// A page of an account's posted transfers, newest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statement {
    /// Newest first. Each has its id, legs, memo and hold, and nothing else of its transfer.
    pub entries: Vec<Entry>,
    /// Where the next page starts, if there is one.
    pub next: Option<Cursor>,
}

/// A page of the transfers that were posted to an account in a period, oldest first.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct StatementPage {
    /// What the account holds.
    pub asset: String,
    /// Its balance when the period began.
    pub opening: Amount,
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// Where the next page starts, if there is one.
    pub next: Option<Position>,
}

/// One transfer in an account's history.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Entry {
    /// The party that made it.
    pub sender: PublicKey,
    /// With only the legs that touch this account, and the amounts that were paid.
    pub transfer: Transfer,
    /// The block in which the money moved.
    pub posted: Standing,
    /// The account's, afterwards.
    pub balance: Amount,
}

/// A page of the accounts that the caller may see, in order of name.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct AccountPage {
    /// Those that had been opened by the moment that was asked for.
    pub accounts: Vec<ListedAccount>,
    /// The name at which the next page starts, if there is one.
    pub next: Option<String>,
    /// Whether the caller sees every party's accounts, and not only its own.
    pub of_all_parties: bool,
}

/// One account in a list.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct ListedAccount {
    /// Unique in the cluster.
    pub name: String,
    /// What it holds.
    pub asset: String,
    /// The only party that may spend from it.
    pub owner: PublicKey,
    /// Whether it may go below zero.
    pub overdraft: bool,
    /// At the moment that was asked for.
    pub balance: Amount,
    /// As it is now.
    pub state: AccountState,
    /// As it was opened with.
    pub metadata: Metadata,
}

/// Something that concerns a party.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Event {
    /// Each party's events are numbered from 1, with no gap.
    pub number: u64,
    /// The block in which it happened.
    pub height: u64,
    /// Of that block, in milliseconds since the Unix epoch.
    pub time: Millis,
    /// What happened.
    pub kind: EventKind,
    /// The account that it happened to, if it is of that kind.
    pub account: Option<String>,
    /// Otherwise the transfer's sender, and the legs that the party may see. Once posted, they have the amounts paid.
    pub transfer: Option<(PublicKey, Transfer)>,
    /// The party that accepted.
    pub by: Option<PublicKey>,
}

/// What an [`Event`] tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub enum EventKind {
    /// An account was opened for the party.
    Opened,
    /// The party has an account from before there were events. Its statement has what came earlier.
    CarriedOver,
    /// Its account was frozen.
    Frozen,
    /// That was lifted.
    Unfrozen,
    /// Its account was closed.
    Closed,
    /// Money has moved.
    Posted,
    /// A hold was made.
    Held,
    /// An offer was made.
    Offered,
    /// An owner has accepted an offer.
    Accepted,
    /// A hold was freed, or an offer called off.
    Voided,
    /// A hold or an offer ran out.
    Expired,
}
