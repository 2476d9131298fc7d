//! Accounts and assets.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::crypto::PublicKey;
use quorate_types::message::ModuleName;

use super::{Amount, Metadata};

/// An account to open.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewAccount {
    /// Unique in the cluster, and from 1 to 128 bytes.
    pub name: String,
    /// What it holds. Money moves only between accounts of one asset.
    pub asset: String,
    /// A key of the only party that may spend from it. `None` is the party that opens it.
    pub owner: Option<PublicKey>,
    /// It may go below zero, which issues money. Only an admin, or a registered asset's issuer, opens such an account.
    pub overdraft: bool,
    /// Only its owner and auditors see it.
    pub metadata: Metadata,
}

impl NewAccount {
    /// It belongs to the party that opens it, and has no overdraft.
    pub fn new(name: impl Into<String>, asset: impl Into<String>) -> Self {
        Self { name: name.into(), asset: asset.into(), owner: None, overdraft: false, metadata: Metadata::new() }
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

    /// Sets [`Self::metadata`].
    #[must_use]
    pub fn with_metadata(self, metadata: Metadata) -> Self {
        Self { metadata, ..self }
    }
}

/// An account as it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// What it holds.
    pub asset: String,
    /// The only party that may spend from it.
    pub owner: PublicKey,
    /// Whether it may go below zero.
    pub overdraft: bool,
    /// In the asset's smallest unit, with what is held.
    pub balance: Amount,
    /// How much of the balance open holds and accepted offers reserve.
    pub held: Amount,
}

/// Whether money may move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub enum AccountState {
    /// It may.
    Open,
    /// None moves in or out until whoever froze the account lifts that.
    Frozen,
    /// None ever will. The name stays taken.
    Closed,
}

/// What anyone who may pay an account can check first.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Payee {
    /// What it holds.
    pub asset: String,
    /// The only party that may spend from it.
    pub owner: PublicKey,
    /// Only an open one can be paid.
    pub state: AccountState,
    /// Of its asset, if that is registered.
    pub scale: Option<u8>,
}

/// What the admins have laid down for an asset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Registration {
    /// A whole unit is 10 to this power of the smallest. It is at most 38, and never changes.
    pub scale: u8,
    /// The only party that may issue it. It may also freeze accounts that hold it.
    pub issuer: PublicKey,
    /// The most that may be issued at once.
    pub cap: Option<Amount>,
}

impl Registration {
    /// The issuer is named by any of its keys.
    pub fn new(scale: u8, issuer: PublicKey, cap: Option<Amount>) -> Self {
        Self { scale, issuer, cap }
    }
}

/// An asset as it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Asset {
    /// If it is registered.
    pub registration: Option<Registration>,
    /// How far below zero its accounts are, counting what they hold. Only its issuer and auditors see that.
    pub issued: Option<Amount>,
    /// The module that must approve each of its transfers.
    pub rule: Option<ModuleName>,
}
