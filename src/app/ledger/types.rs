//! What a client sends to the ledger, and what it gets back.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::crypto::PublicKey;
use crate::types::{Height, Millis};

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
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct NewAccount {
    pub name: String,
    pub asset: String,
    /// The only key that may spend from it. `None` is the key that opens it.
    pub owner: Option<PublicKey>,
    /// It may go below zero, which issues money. Only an admin opens such an account.
    pub overdraft: bool,
}

impl NewAccount {
    pub fn new(name: impl Into<String>, asset: impl Into<String>) -> Self {
        Self { name: name.into(), asset: asset.into(), owner: None, overdraft: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Account {
    pub asset: String,
    pub owner: PublicKey,
    pub overdraft: bool,
    pub balance: Amount,
    /// How much of the balance open holds reserve.
    pub held: Amount,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Leg {
    pub from: String,
    pub to: String,
    pub amount: Amount,
}

/// Legs that move in order, all or none.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Transfer {
    /// The sender's own. Each key has its own ids.
    pub id: String,
    pub legs: Vec<Leg>,
    pub memo: String,
    /// Only reserve the amounts, for this many milliseconds of block time, until they are posted or voided.
    pub hold: Option<Millis>,
}

impl Transfer {
    /// It has no leg yet.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), legs: Vec::new(), memo: String::new(), hold: None }
    }

    #[must_use]
    pub fn leg(mut self, from: impl Into<String>, to: impl Into<String>, amount: Amount) -> Self {
        self.legs.push(Leg { from: from.into(), to: to.into(), amount });
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub enum Status {
    Posted,
    Held,
    Voided,
    Expired,
}

/// A transfer's status, and the block that gave it. An expired hold has the block that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Standing {
    pub status: Status,
    pub height: Height,
    pub time: Millis,
}

/// A place in an account's history.
pub type Cursor = [u8; 32];

/// A page of an account's posted transfers, newest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Statement {
    pub entries: Vec<Entry>,
    pub next: Option<Cursor>,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Entry {
    pub sender: PublicKey,
    /// With only the legs that touch this account.
    pub transfer: Transfer,
    pub posted: Standing,
    /// Afterwards.
    pub balance: Amount,
}
