//! The ledger's values as JSON.

use std::collections::BTreeMap;

use quorate_app::ledger::{self, AccountState, EventKind, Ref, Status};
use quorate_types::Millis;
use serde::Serialize;
use utoipa::ToSchema;

use crate::render::Integer;

/// Gives each variant one name, for both the JSON and its schema.
macro_rules! names {
    ($function:ident($type:ident) as $schema:ident { $($variant:ident => $name:literal),* $(,)? }) => {
        pub fn $function(value: $type) -> &'static str {
            match value {
                $($type::$variant => $name,)*
                _ => "unknown",
            }
        }

        #[derive(ToSchema)]
        #[expect(dead_code, reason = "it is only a schema")]
        pub enum $schema {
            $(#[schema(rename = $name)] $variant),*
        }
    };
}

names!(status_name(Status) as TransferStatus {
    Posted => "posted", Held => "held", Voided => "voided", Expired => "expired", Offered => "offered",
});
names!(state_name(AccountState) as StateOfAccount { Open => "open", Frozen => "frozen", Closed => "closed" });
names!(kind_name(EventKind) as KindOfEvent {
    Opened => "opened", CarriedOver => "carried_over", Frozen => "frozen", Unfrozen => "unfrozen", Closed => "closed",
    Posted => "posted", Held => "held", Offered => "offered", Accepted => "accepted", Voided => "voided",
    Expired => "expired",
});

#[derive(Serialize, ToSchema)]
pub struct Account {
    asset: String,
    /// The only party that may spend from it.
    owner: String,
    overdraft: bool,
    balance: Integer,
    /// How much of the balance open holds and accepted offers reserve.
    held: Integer,
}

impl From<ledger::Account> for Account {
    fn from(ledger::Account { asset, owner, overdraft, balance, held, .. }: ledger::Account) -> Self {
        Self { asset, owner: owner.to_string(), overdraft, balance: balance.into(), held: held.into() }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Payee {
    asset: String,
    /// The only party that may spend from it.
    owner: String,
    #[schema(value_type = StateOfAccount)]
    state: &'static str,
    /// Of its asset, if that is registered.
    scale: Option<u8>,
}

impl From<ledger::Payee> for Payee {
    fn from(ledger::Payee { asset, owner, state, scale, .. }: ledger::Payee) -> Self {
        Self { asset, owner: owner.to_string(), state: state_name(state), scale }
    }
}

#[derive(Serialize, ToSchema)]
pub struct ListedAccount {
    name: String,
    asset: String,
    owner: String,
    overdraft: bool,
    /// At the moment that was asked for.
    balance: Integer,
    /// As it is now.
    #[schema(value_type = StateOfAccount)]
    state: &'static str,
    metadata: BTreeMap<String, String>,
}

impl From<ledger::ListedAccount> for ListedAccount {
    fn from(account: ledger::ListedAccount) -> Self {
        let ledger::ListedAccount { name, asset, owner, overdraft, balance, state, metadata, .. } = account;
        let (owner, balance, state) = (owner.to_string(), balance.into(), state_name(state));
        Self { name, asset, owner, overdraft, balance, state, metadata }
    }
}

#[derive(Serialize, ToSchema)]
pub struct AccountPage {
    accounts: Vec<ListedAccount>,
    /// The name at which the next page starts, if there is one.
    next: Option<String>,
    /// If not, it has only this party's.
    of_all_parties: bool,
}

impl From<ledger::AccountPage> for AccountPage {
    fn from(ledger::AccountPage { accounts, next, of_all_parties, .. }: ledger::AccountPage) -> Self {
        Self { accounts: accounts.into_iter().map(Into::into).collect(), next, of_all_parties }
    }
}

/// The first three are null unless it is registered.
#[derive(Serialize, ToSchema)]
pub struct Asset {
    scale: Option<u8>,
    issuer: Option<String>,
    cap: Option<Integer>,
    /// Only for its issuer and auditors.
    issued: Option<Integer>,
    /// The module that must approve each of its transfers.
    rule: Option<String>,
}

impl From<ledger::Asset> for Asset {
    fn from(ledger::Asset { registration: it, issued, rule, .. }: ledger::Asset) -> Self {
        let (issuer, cap) = (it.map(|it| it.issuer.to_string()), it.and_then(|it| it.cap).map(Into::into));
        Self {
            scale: it.map(|it| it.scale),
            issuer,
            cap,
            issued: issued.map(Into::into),
            rule: rule.map(|name| name.to_string()),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Leg {
    from: String,
    to: String,
    amount: Integer,
}

#[derive(Serialize, ToSchema)]
pub struct Transfer {
    id: String,
    legs: Vec<Leg>,
    memo: String,
    /// Only for a hold: its length in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    hold_ms: Option<Millis>,
    /// Only for a hold that names the account whose owner settles it.
    #[serde(skip_serializing_if = "Option::is_none")]
    settler: Option<String>,
    /// Only for an offer: its length in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    offer_ms: Option<Millis>,
    /// Only for a reversal: the ref of what it pays back.
    #[serde(skip_serializing_if = "Option::is_none")]
    reverses: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
}

impl From<ledger::Transfer> for Transfer {
    fn from(transfer: ledger::Transfer) -> Self {
        let ledger::Transfer { id, legs, memo, hold, settler, offer, reverses, metadata, .. } = transfer;
        let leg = |ledger::Leg { from, to, amount, .. }| Leg { from, to, amount: amount.into() };
        let (legs, reverses) = (legs.into_iter().map(leg).collect(), reverses.map(|it| it.of.to_string()));
        Self { id, legs, memo, hold_ms: hold, settler, offer_ms: offer, reverses, metadata }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Standing {
    /// It names the transfer to all of its parties. It is null in a block or a receipt, which names the key and not
    /// its party, and if the cluster stopped answering just then.
    #[serde(rename = "ref")]
    reference: Option<String>,
    #[schema(value_type = TransferStatus)]
    status: &'static str,
    /// The block that gave it this status.
    height: u64,
    time: Millis,
    /// Only for a hold that was posted in part: what was paid.
    #[serde(skip_serializing_if = "Option::is_none")]
    posted_amount: Option<Integer>,
}

impl Standing {
    pub fn new(reference: Option<Ref>, ledger::Standing { status, height, time, part, .. }: ledger::Standing) -> Self {
        let (reference, posted_amount) = (reference.map(|it| it.to_string()), part.map(Into::into));
        Self { reference, status: status_name(status), height, time, posted_amount }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Found {
    transfer: Transfer,
    #[serde(flatten)]
    standing: Standing,
}

impl Found {
    pub fn new(reference: Option<Ref>, (transfer, standing): (ledger::Transfer, ledger::Standing)) -> Self {
        Self { transfer: transfer.into(), standing: Standing::new(reference, standing) }
    }
}

/// A transfer as one of its parties may see it.
#[derive(Serialize, ToSchema)]
pub struct Details {
    sender: String,
    #[serde(flatten)]
    found: Found,
    /// The asset of each leg.
    assets: Vec<String>,
    /// What has been paid back of each leg.
    reversed: Vec<Integer>,
    /// Of an open hold or offer.
    expiry: Option<Millis>,
    /// The parties that have yet to accept an open offer.
    awaiting: Vec<String>,
}

impl From<ledger::Details> for Details {
    fn from(details: ledger::Details) -> Self {
        let ledger::Details { sender, transfer, standing, assets, reversed, expiry, awaiting, .. } = details;
        Self {
            sender: sender.to_string(),
            found: Found::new(Some(Ref::of(&sender, &transfer.id)), (transfer, standing)),
            assets,
            reversed: reversed.into_iter().map(Into::into).collect(),
            expiry,
            awaiting: awaiting.iter().map(ToString::to_string).collect(),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Entry {
    #[serde(rename = "ref")]
    reference: String,
    sender: String,
    /// With only the legs that touch this account, and the amounts that were paid.
    transfer: Transfer,
    height: u64,
    time: Millis,
    /// Afterwards.
    balance: Integer,
}

impl From<ledger::Entry> for Entry {
    fn from(ledger::Entry { sender, transfer, posted, balance, .. }: ledger::Entry) -> Self {
        let (reference, sender) = (Ref::of(&sender, &transfer.id).to_string(), sender.to_string());
        let (height, time) = (posted.height, posted.time);
        Self { reference, sender, transfer: transfer.into(), height, time, balance: balance.into() }
    }
}

/// A page of an account's posted transfers, newest first.
#[derive(Serialize, ToSchema)]
pub struct Statement {
    entries: Vec<Entry>,
    /// Where the next page starts, if there is one.
    next: Option<String>,
}

impl From<ledger::Statement> for Statement {
    fn from(ledger::Statement { entries, next, .. }: ledger::Statement) -> Self {
        Self { entries: entries.into_iter().map(Into::into).collect(), next: next.map(hex::encode) }
    }
}

/// A page of the transfers that were posted to an account in a period, oldest first.
#[derive(Serialize, ToSchema)]
pub struct StatementPage {
    asset: String,
    /// The balance when the period began.
    opening: Integer,
    entries: Vec<Entry>,
    /// Where the next page starts, if there is one.
    next: Option<String>,
}

impl From<ledger::StatementPage> for StatementPage {
    fn from(ledger::StatementPage { asset, opening, entries, next, .. }: ledger::StatementPage) -> Self {
        let entries = entries.into_iter().map(Into::into).collect();
        Self { asset, opening: opening.into(), entries, next: next.map(hex::encode) }
    }
}

/// It has either `account`, or `ref`, `sender` and `transfer`.
#[derive(Serialize, ToSchema)]
pub struct Event {
    /// Each party's events are numbered from 1, with no gap.
    number: u64,
    height: u64,
    time: Millis,
    #[schema(value_type = KindOfEvent)]
    kind: &'static str,
    account: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    sender: Option<String>,
    transfer: Option<Transfer>,
    /// The party that accepted.
    by: Option<String>,
}

impl From<ledger::Event> for Event {
    fn from(ledger::Event { number, height, time, kind, account, transfer, by, .. }: ledger::Event) -> Self {
        let reference = transfer.as_ref().map(|(sender, transfer)| Ref::of(sender, &transfer.id).to_string());
        let (sender, transfer) = transfer.map(|(sender, transfer)| (sender.to_string(), transfer.into())).unzip();
        let (kind, by) = (kind_name(kind), by.map(|party| party.to_string()));
        Self { number, height, time, kind, account, reference, sender, transfer, by }
    }
}
