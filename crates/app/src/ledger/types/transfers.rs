//! Transfers. A hold, an offer and a reversal are each a kind of transfer.

use std::fmt;
use std::str::FromStr;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::Millis;
use quorate_types::crypto::{Digest, Domain, PublicKey};

use super::{Amount, Metadata};
use crate::Rejection;

/// Names a transfer to all of its parties. Its text form is 64 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct Ref(pub(crate) [u8; 32]);

impl Ref {
    /// Of the transfer that this party makes with this id.
    pub fn of(party: &PublicKey, id: &str) -> Self {
        Self(Digest::of_short(Domain::Transfer, &(party, id)).0)
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Digest(self.0).fmt(f)
    }
}

impl FromStr for Ref {
    type Err = Rejection;

    fn from_str(text: &str) -> Result<Self, Rejection> {
        hex::FromHex::from_hex(text.trim()).map(Self).map_err(|_| Rejection::invalid("a ref is 64 hexadecimal digits"))
    }
}

/// One movement within a transfer.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Leg {
    /// An account of the sender's, or in an offer anybody's.
    pub from: String,
    /// Another account of the same asset.
    pub to: String,
    /// Above zero, in the asset's smallest unit.
    pub amount: Amount,
}

/// Legs that move in order, all or none. It has at most one of `hold`, `offer` and `reverses`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// The sender's own. Each party has its own ids.
    pub id: String,
    /// From 1 to 64. A reversal is sent with none.
    pub legs: Vec<Leg>,
    /// Up to 512 bytes.
    pub memo: String,
    /// Only reserve the amounts, for this many milliseconds of block time, until they are posted or voided.
    pub hold: Option<Millis>,
    /// For a hold: the account whose owner alone may post or void it. `None` leaves that to the sender.
    pub settler: Option<String>,
    /// Move the legs once the owner of each paying account has accepted, within this many milliseconds.
    pub offer: Option<Millis>,
    /// Pay back what the sender was paid in another transfer.
    pub reverses: Option<Reversal>,
    /// All of its parties see it.
    pub metadata: Metadata,
}

impl Transfer {
    /// It has no leg yet.
    pub fn new(id: impl Into<String>) -> Self {
        let (legs, memo, hold, settler, offer, reverses, metadata) = Default::default();
        Self { id: id.into(), legs, memo, hold, settler, offer, reverses, metadata }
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

    /// Sets [`Self::settler`].
    #[must_use]
    pub fn with_settler(self, settler: Option<String>) -> Self {
        Self { settler, ..self }
    }

    /// Sets [`Self::offer`].
    #[must_use]
    pub fn with_offer(self, offer: Option<Millis>) -> Self {
        Self { offer, ..self }
    }

    /// Sets [`Self::reverses`].
    #[must_use]
    pub fn reversing(self, reversal: Reversal) -> Self {
        Self { reverses: Some(reversal), ..self }
    }

    /// Sets [`Self::metadata`].
    #[must_use]
    pub fn with_metadata(self, metadata: Metadata) -> Self {
        Self { metadata, ..self }
    }

    /// Adds a leg.
    #[must_use]
    pub fn leg(mut self, from: impl Into<String>, to: impl Into<String>, amount: impl Into<Amount>) -> Self {
        self.legs.push(Leg { from: from.into(), to: to.into(), amount: amount.into() });
        self
    }
}

/// What to pay back. All the reversals of a leg together never exceed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Reversal {
    /// A posted transfer that paid the sender.
    pub of: Ref,
    /// Counted from 1, among the legs that the sender is shown. `None` is every leg that paid the sender.
    pub leg: Option<u32>,
    /// Of a single leg. `None` is all that has not been paid back.
    pub amount: Option<Amount>,
}

impl Reversal {
    /// With every field.
    pub fn new(of: Ref, leg: Option<u32>, amount: Option<Amount>) -> Self {
        Self { of, leg, amount }
    }
}

/// What a party does about a hold or an offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub enum Step {
    /// Agrees to an offer, and reserves this party's legs.
    Accept,
    /// Pays a hold. With an amount, it pays that much of a single leg, and frees the rest.
    Post(Option<Amount>),
    /// Frees a hold, or calls an offer off.
    Void,
}

/// Where a transfer stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub enum Status {
    /// The money has moved.
    Posted,
    /// The money is reserved.
    Held,
    /// The hold was freed, or the offer was called off.
    Voided,
    /// The hold or the offer ran out.
    Expired,
    /// Some owner has yet to accept the offer.
    Offered,
}

/// A transfer's status, and the block that gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Standing {
    /// Money has moved only if this is [`Status::Posted`].
    pub status: Status,
    /// Of that block.
    pub height: u64,
    /// Of that block, in milliseconds since the Unix epoch.
    pub time: Millis,
    /// What was paid of a hold that was posted in part.
    pub part: Option<Amount>,
}

/// A transfer as one of its parties may see it.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Details {
    /// The party that made it.
    pub sender: PublicKey,
    /// A party that is only paid sees only the legs that pay it.
    pub transfer: Transfer,
    /// As it stands now.
    pub standing: Standing,
    /// The asset of each of those legs.
    pub assets: Vec<String>,
    /// What has been paid back of each.
    pub reversed: Vec<Amount>,
    /// Of an open hold or offer, in milliseconds since the Unix epoch.
    pub expiry: Option<Millis>,
    /// The owners of those legs who have yet to accept an open offer.
    pub awaiting: Vec<PublicKey>,
}
