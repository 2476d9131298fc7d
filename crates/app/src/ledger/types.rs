//! What a client sends to the ledger, and what it gets back.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::Millis;
use quorate_types::crypto::PublicKey;

/// A whole number of an asset's smallest unit.
pub type Amount = i64;

/// Each comment names the type of the encoded result.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Op {
    /// `()`
    Open(NewAccount),
    /// [`Standing`]
    Transfer(Transfer),
    /// [`Standing`]
    Post { id: String },
    /// [`Standing`]
    Void { id: String },
    /// [`Account`]
    Account { name: String },
    /// ([`Transfer`], [`Standing`])
    Find { id: String },
    /// [`Statement`]
    History { name: String, from: Option<Cursor>, limit: u32 },
    /// [`Payee`]. From version 2 on.
    Payee { name: String },
}

impl Op {
    /// By its tag alone: all but the reads, and the settling of a hold.
    pub fn adds_data(encoded: &[u8]) -> bool {
        !matches!(encoded.first(), Some(2..=7))
    }
}

/// What anyone who may pay an account can check first.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Payee {
    /// What it holds.
    pub asset: String,
    /// The only key that may spend from it.
    pub owner: PublicKey,
}

/// An account to open.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct NewAccount {
    /// Unique in the cluster, and from 1 to 128 bytes.
    pub name: String,
    /// What it holds. Money moves only between accounts of one asset.
    pub asset: String,
    /// The only key that may spend from it. `None` is the key that opens it.
    pub owner: Option<PublicKey>,
    /// It may go below zero, which issues money. Only an admin opens such an account.
    pub overdraft: bool,
}

impl NewAccount {
    /// It belongs to the key that opens it, and has no overdraft.
    pub fn new(name: impl Into<String>, asset: impl Into<String>) -> Self {
        Self { name: name.into(), asset: asset.into(), owner: None, overdraft: false }
    }

    /// Sets [`Self::owner`].
    #[must_use]
    pub fn with_owner(self, owner: Option<PublicKey>) -> Self {
        Self { owner, ..self }
    }

    /// Sets [`Self::overdraft`].
    #[must_use]
    pub fn with_overdraft(self, overdraft: bool) -> Self {
        Self { overdraft, ..self }
    }
}

/// An account as it stands.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Account {
    /// What it holds.
    pub asset: String,
    /// The only key that may spend from it.
    pub owner: PublicKey,
    /// Whether it may go below zero.
    pub overdraft: bool,
    /// In the asset's smallest unit, with what is held.
    pub balance: Amount,
    /// How much of the balance open holds reserve.
    pub held: Amount,
}

/// One movement within a transfer.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Leg {
    /// An account of the sender's.
    pub from: String,
    /// Another account of the same asset.
    pub to: String,
    /// Above zero, in the asset's smallest unit.
    pub amount: Amount,
}

/// Legs that move in order, all or none.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Transfer {
    /// The sender's own. Each key has its own ids.
    pub id: String,
    /// From 1 to 64.
    pub legs: Vec<Leg>,
    /// Up to 512 bytes.
    pub memo: String,
    /// Only reserve the amounts, for this many milliseconds of block time, until they are posted or voided.
    pub hold: Option<Millis>,
}

impl Transfer {
    /// It has no leg yet.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), legs: Vec::new(), memo: String::new(), hold: None }
    }

    /// Sets [`Self::memo`].
    #[must_use]
    pub fn with_memo(self, memo: impl Into<String>) -> Self {
        Self { memo: memo.into(), ..self }
    }

    /// Sets [`Self::hold`].
    #[must_use]
    pub fn with_hold(self, hold: Option<Millis>) -> Self {
        Self { hold, ..self }
    }

    /// Adds a leg.
    #[must_use]
    pub fn leg(mut self, from: impl Into<String>, to: impl Into<String>, amount: Amount) -> Self {
        self.legs.push(Leg { from: from.into(), to: to.into(), amount });
        self
    }
}

/// Where a transfer stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub enum Status {
    /// The money has moved.
    Posted,
    /// The money is reserved.
    Held,
    /// Its sender freed the hold.
    Voided,
    /// The hold ran out.
    Expired,
}

/// A transfer's status, and the block that gave it. An expired hold has the block that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Standing {
    /// Money has moved only if this is [`Status::Posted`].
    pub status: Status,
    /// Of that block.
    pub height: u64,
    /// Of that block, in milliseconds since the Unix epoch.
    pub time: Millis,
}

/// A place in an account's history.
pub type Cursor = [u8; 32];

/// A page of an account's posted transfers, newest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Statement {
    /// Newest first.
    pub entries: Vec<Entry>,
    /// Where the next page starts, if there is one.
    pub next: Option<Cursor>,
}

/// One transfer in an account's history.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Entry {
    /// The key that made it.
    pub sender: PublicKey,
    /// With only the legs that touch this account.
    pub transfer: Transfer,
    /// The block in which the money moved.
    pub posted: Standing,
    /// The account's, afterwards.
    pub balance: Amount,
}
