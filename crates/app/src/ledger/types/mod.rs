//! What a client sends to the ledger, and what it gets back.

mod accounts;
mod encoding;
mod reports;
mod transfers;

use std::collections::BTreeMap;

pub use accounts::*;
use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::crypto::PublicKey;
use quorate_types::message::ModuleName;
pub use reports::*;
pub use transfers::*;

/// A whole number of an asset's smallest unit.
pub type Amount = i128;

/// Names and values of your own: at most 16, of 1,024 bytes in all.
pub type Metadata = BTreeMap<String, String>;

/// Each comment names the type of the encoded result. Those after `History` are from version 2 on.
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
    /// [`Payee`]
    Payee { name: String },
    /// [`Details`]
    Show(Ref),
    /// [`AccountPage`]
    Accounts { prefix: String, from: String, at: Moment, limit: u32 },
    /// [`StatementPage`]
    Statement { name: String, period: Period, from: Option<Position>, limit: u32 },
    /// `Vec<Event>`
    Events { party: Option<PublicKey>, from: u64, limit: u32 },
    /// [`Asset`]
    Asset { name: String },
    /// `bool`: whether just this account exists already. It is refused if `Open` would be, for any other cause.
    CheckOpen(NewAccount),
    /// [`Standing`]
    Settle { transfer: Ref, step: Step },
    /// `()`
    SetState { name: String, state: AccountState },
    /// `()`
    Register { name: String, registration: Registration },
    /// `Vec<String>`: some of the accounts under it that are other parties' already.
    Reserve { prefix: String, party: Option<PublicKey> },
    /// `()`
    SetRule { asset: String, rule: Option<ModuleName> },
}

impl Op {
    /// By its tag alone: all but the reads, the settling of a hold or an offer, and a change of a state or a rule.
    pub fn adds_data(encoded: &[u8]) -> bool {
        !matches!(encoded.first(), Some(2..=15 | 18))
    }

    pub(crate) fn only_reads(&self) -> bool {
        match self {
            Self::Open(_) | Self::Transfer(_) | Self::Post { .. } | Self::Void { .. } | Self::Settle { .. } => false,
            Self::SetState { .. } | Self::Register { .. } | Self::Reserve { .. } | Self::SetRule { .. } => false,
            Self::Account { .. } | Self::Find { .. } | Self::History { .. } | Self::Payee { .. } | Self::Show(_) => {
                true
            }
            Self::Accounts { .. } | Self::Statement { .. } | Self::Events { .. } | Self::Asset { .. } => true,
            Self::CheckOpen(_) => true,
        }
    }

    pub(crate) fn is_of_version_1(&self) -> bool {
        match self {
            Self::Open(account) => account.is_short(),
            Self::Transfer(transfer) => transfer.is_short(),
            Self::Post { .. } | Self::Void { .. } | Self::Account { .. } | Self::Find { .. } | Self::History { .. } => {
                true
            }
            _ => false,
        }
    }
}
