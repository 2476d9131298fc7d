//! A transfer as it is stored for good, and what each party may see of it.
//!
//! Keys: `t` and a ref.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::crypto::{Digest, PublicKey};
use quorate_types::{Millis, codec};

use super::history::HistoryLink;
use super::v1::transfers::StoredTransfer;
use super::{Amount, Leg, Ref, Standing, Status, Transfer, accounts, load};
use crate::{Context, Rejection};

/// What an id has been used for. The first two are as version 1 stored them.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum Stored {
    RefusedUnderVersion1,
    MadeUnderVersion1(StoredTransfer),
    Made(Record),
    Refused { contents: Digest, height: u64, why: Rejection },
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Record {
    pub sender: PublicKey,
    /// A reversal has the legs that it came to.
    pub transfer: Transfer,
    pub standing: Standing,
    /// While it is an open hold or offer.
    pub pending: Option<Pending>,
    /// Once it is posted: one for each account that it touches, in order of name.
    pub links: Vec<HistoryLink>,
    /// One for each leg, once any has been paid back.
    pub reversed: Vec<Amount>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Pending {
    /// In cluster time.
    pub expiry: Millis,
    /// The parties whose legs are reserved. Version 1 kept that with each account, and so has none here.
    pub reserved: BTreeSet<PublicKey>,
}

fn key(transfer: Ref) -> [u8; 33] {
    let mut key = [b't'; 33];
    key[1..].copy_from_slice(&transfer.0);
    key
}

impl Stored {
    pub fn load(context: &mut Context<'_>, transfer: Ref) -> Result<Option<Self>, Rejection> {
        load(context, &key(transfer))
    }

    pub fn store(&self, context: &mut Context<'_>, transfer: Ref) -> Result<(), Rejection> {
        context.put(&key(transfer), codec::encode(self))
    }

    pub fn into_record(self) -> Option<Record> {
        match self {
            Self::Made(record) => Some(record),
            Self::MadeUnderVersion1(StoredTransfer { sender, transfer, made, closed, links }) => {
                let expiry = transfer.hold.filter(|_| closed.is_none()).map(|length| made.time.saturating_add(length));
                let links = links.iter().map(|old| HistoryLink { balance: old.balance.into(), previous: old.previous });
                let pending = expiry.map(|expiry| Pending { expiry, reserved: BTreeSet::new() });
                let (standing, links) = (closed.unwrap_or(made), links.collect());
                Some(Record { sender, transfer, standing, pending, links, reversed: Vec::new() })
            }
            Self::RefusedUnderVersion1 | Self::Refused { .. } => None,
        }
    }
}

/// Who each of a transfer's legs is between.
pub struct Sides {
    /// The asset, the payer and the payee.
    pub legs: Vec<(String, PublicKey, PublicKey)>,
    pub settler: Option<PublicKey>,
}

impl Record {
    pub fn load(context: &mut Context<'_>, transfer: Ref) -> Result<Option<Self>, Rejection> {
        Ok(Stored::load(context, transfer)?.and_then(Stored::into_record))
    }

    pub fn store(self, context: &mut Context<'_>, transfer: Ref) -> Result<Standing, Rejection> {
        let standing = self.standing;
        Stored::Made(self).store(context, transfer).map(|()| standing)
    }

    /// Its timer may be late, and a hold that lapsed under version 1 has none.
    pub fn standing_now(&self, context: &Context<'_>) -> Standing {
        let lapsed = self.pending.as_ref().is_some_and(|pending| pending.expiry <= context.time());
        if lapsed { Standing { status: Status::Expired, ..self.standing } } else { self.standing }
    }

    /// With the amounts that were paid.
    pub fn paid_legs(&self) -> Vec<Leg> {
        let paid = |leg: &Leg| Leg { amount: self.standing.part.unwrap_or(leg.amount), ..leg.clone() };
        self.transfer.legs.iter().map(paid).collect()
    }

    pub fn sides(&self, context: &mut Context<'_>) -> Result<Sides, Rejection> {
        let mut legs = Vec::new();
        for Leg { from, to, .. } in &self.transfer.legs {
            let source = accounts::read(context, from)?;
            legs.push((source.asset, source.owner, accounts::read(context, to)?.owner));
        }
        let settler = self.transfer.settler.as_ref().map(|name| accounts::read(context, name)).transpose()?;
        Ok(Sides { legs, settler: settler.map(|row| row.owner) })
    }

    /// The places of the legs that this party may see. Whoever made it, pays in it or settles it sees all.
    pub fn legs_shown_to(&self, sides: &Sides, party: &PublicKey) -> Vec<usize> {
        let takes_part = *party == self.sender || sides.settler == Some(*party);
        let sees_all = takes_part || sides.legs.iter().any(|(_, payer, _)| payer == party);
        (0..sides.legs.len()).filter(|&place| sees_all || sides.legs[place].2 == *party).collect()
    }
}

/// The same whether there is no such transfer, or the caller has no part in it.
pub fn unknown(transfer: Ref) -> Rejection {
    Rejection::new("unknown_transfer", format_args!("this party has a part in no transfer with the ref {transfer}"))
}
