//! Opens, freezes, closes and lists accounts.
//!
//! Keys: `a` an account, `d` its metadata, `o` its place among its owner's.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::codec;
use quorate_types::crypto::PublicKey;

use super::assets::AssetRow;
use super::history::{self, Latest};
use super::{
    Account, AccountPage, AccountState, Amount, EventKind, ListedAccount, MAX_NAME_BYTES, MAX_PAGE_READ_BYTES, Moment,
    NewAccount, Payee, assets, check_limit, check_metadata, check_name, damaged, dates, events, load, migration, names,
    names_under, v1,
};
use crate::{Context, Rejection};

pub const ACCOUNTS: &[u8] = b"a";
/// A row of version 1 starts with the length of its asset, which is never 0.
const ROW_TAG: u8 = 0;

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Row {
    pub asset: String,
    pub owner: PublicKey,
    pub overdraft: bool,
    pub balance: Amount,
    pub held: Amount,
    /// How many holds and offers that is for.
    pub holds: u32,
    /// How many open holds with a settler would pay it. Closing it would take those from their settlers.
    pub incoming: u32,
    pub state: AccountState,
    pub frozen_by_admins: bool,
    /// It is 0 if version 1 opened it.
    pub opened: u64,
    pub latest: Option<Latest>,
}

pub enum StoredRow {
    Current(Row),
    Version1(v1::book::Row),
}

fn key(name: &str) -> Vec<u8> {
    [ACCOUNTS, name.as_bytes()].concat()
}

fn metadata_key(name: &str) -> Vec<u8> {
    [b"d", name.as_bytes()].concat()
}

fn owner_prefix(owner: &PublicKey) -> Vec<u8> {
    [b"o", &owner.0[..]].concat()
}

fn decode_row(bytes: &[u8]) -> Option<StoredRow> {
    match bytes.split_first()? {
        (&ROW_TAG, row) => codec::decode(row).ok().map(StoredRow::Current),
        _ => codec::decode(bytes).ok().map(StoredRow::Version1),
    }
}

/// For a checker that reads the state itself: the account in an entry whose key starts with `a`.
pub fn stored_account(value: &[u8]) -> Option<Account> {
    Some(match decode_row(value)? {
        StoredRow::Current(row) => row.account(),
        StoredRow::Version1(row) => row.account,
    })
}

impl Row {
    pub fn new(Account { asset, owner, overdraft, balance, held }: Account, opened: u64) -> Self {
        let (state, frozen_by_admins) = (AccountState::Open, false);
        Self {
            asset,
            owner,
            overdraft,
            balance,
            held,
            holds: 0,
            incoming: 0,
            state,
            frozen_by_admins,
            opened,
            latest: None,
        }
    }

    pub fn account(self) -> Account {
        let Self { asset, owner, overdraft, balance, held, .. } = self;
        Account { asset, owner, overdraft, balance, held }
    }

    /// How far below zero it would be if all that it holds were paid.
    pub fn issued(&self) -> u128 {
        if self.held > self.balance { self.held.abs_diff(self.balance) } else { 0 }
    }

    pub fn require_open(&self, name: &str) -> Result<(), Rejection> {
        match self.state {
            AccountState::Open => Ok(()),
            AccountState::Frozen => Err(Rejection::new("account_frozen", format_args!("account \"{name}\" is frozen"))),
            AccountState::Closed => Err(Rejection::new("account_closed", format_args!("account \"{name}\" is closed"))),
        }
    }

    pub fn store(&self, context: &mut Context<'_>, name: &str) -> Result<(), Rejection> {
        context.put(&key(name), codec::encode(&(ROW_TAG, self)))
    }

    /// Stores it for the first time in this form, and tells its owner.
    pub fn enter(&self, context: &mut Context<'_>, name: &str, kind: EventKind) -> Result<(), Rejection> {
        context.put(&[&owner_prefix(&self.owner), name.as_bytes()].concat(), Vec::new())?;
        events::about_account(context, &self.owner, kind, name)?;
        self.store(context, name)
    }
}

pub fn stored(context: &mut Context<'_>, name: &str) -> Result<StoredRow, Rejection> {
    check_name("an account's name", name)?;
    let unknown = || Rejection::new("unknown_account", format_args!("there is no account \"{name}\""));
    let mut row =
        context.read(&[ACCOUNTS, name.as_bytes()], decode_row).ok_or_else(unknown)?.ok_or_else(|| damaged(context))?;
    // Anybody can open an account for a key, which may then join a party.
    let (StoredRow::Current(Row { owner, .. })
    | StoredRow::Version1(v1::book::Row { account: Account { owner, .. }, .. })) = &mut row;
    *owner = context.party_of(owner);
    Ok(row)
}

/// It writes nothing.
pub fn read(context: &mut Context<'_>, name: &str) -> Result<Row, Rejection> {
    Ok(match stored(context, name)? {
        StoredRow::Current(row) => row,
        StoredRow::Version1(old) => migration::converted(context, name, old).0,
    })
}

pub fn read_for_update(context: &mut Context<'_>, name: &str) -> Result<Row, Rejection> {
    match stored(context, name)? {
        StoredRow::Current(row) => Ok(row),
        StoredRow::Version1(old) => migration::carry_over(context, name, old),
    }
}

pub fn visible(context: &mut Context<'_>, name: &str) -> Result<Row, Rejection> {
    let row = read(context, name)?;
    if row.owner != *context.caller() && !context.caller_is_auditor() {
        let why = format_args!("account \"{name}\" is another party's, and this key may not read the whole ledger");
        return Err(Rejection::denied(why));
    }
    Ok(row)
}

pub fn payee(context: &mut Context<'_>, name: &str) -> Result<Payee, Rejection> {
    let Row { asset, owner, state, .. } = read(context, name)?;
    Ok(Payee { scale: assets::registration(context, &asset)?.map(|it| it.scale), asset, owner, state })
}

/// Returns its owner.
fn require_openable(context: &mut Context<'_>, account: &NewAccount) -> Result<PublicKey, Rejection> {
    let NewAccount { name, asset, owner, overdraft, metadata } = account;
    check_name("an account's name", name)?;
    check_name("an asset's name", asset)?;
    check_metadata(metadata)?;
    let owner = owner.map_or(*context.caller(), |key| context.party_of(&key));
    if *overdraft {
        assets::require_right_to_issue(context, asset, &owner)?;
    }
    if context.get(&key(name)).is_some() {
        return Err(Rejection::new("account_exists", format_args!("account \"{name}\" exists already")));
    }
    names::require_free(context, name, &owner)?;
    assets::require_distinct(context, asset).map(|()| owner)
}

/// Whether it has been opened already. Of another party's, only the asset and the owner are compared.
pub fn check_open(context: &mut Context<'_>, account: &NewAccount) -> Result<bool, Rejection> {
    let owner = account.owner.map_or(*context.caller(), |key| context.party_of(&key));
    let sees_it = owner == *context.caller() || context.caller_is_auditor();
    let is_same =
        |row: Row| row.asset == account.asset && row.owner == owner && (!sees_it || row.overdraft == account.overdraft);
    if read(context, &account.name).is_ok_and(is_same) {
        Ok(true)
    } else {
        require_openable(context, account).map(|_| false)
    }
}

pub fn open(context: &mut Context<'_>, account: NewAccount) -> Result<(), Rejection> {
    let owner = require_openable(context, &account)?;
    let NewAccount { name, asset, overdraft, metadata, .. } = account;
    if AssetRow::load(context, &asset)?.is_none() {
        AssetRow::default().enter(context, &asset)?;
    }
    if !metadata.is_empty() {
        context.put(&metadata_key(&name), codec::encode(&metadata))?;
    }
    dates::note_block(context)?;
    let row = Row::new(Account { asset, owner, overdraft, balance: 0, held: 0 }, context.height());
    row.enter(context, &name, EventKind::Opened)
}

/// Doing the same again changes nothing.
pub fn set_state(context: &mut Context<'_>, name: &str, state: AccountState) -> Result<(), Rejection> {
    let (mut row, admin) = (read_for_update(context, name)?, context.caller_is_admin());
    let issues = assets::registration(context, &row.asset)?.is_some_and(|it| it.issuer == *context.caller());
    let kind = match state {
        AccountState::Closed if row.owner != *context.caller() => {
            return Err(Rejection::new("not_owner", format_args!("only its owner may close account \"{name}\"")));
        }
        AccountState::Closed => EventKind::Closed,
        _ if !admin && !issues => {
            return Err(Rejection::denied(
                "only the admins, or its asset's issuer, may freeze an account or lift that",
            ));
        }
        AccountState::Open if row.frozen_by_admins && !admin => {
            return Err(Rejection::denied(format_args!("the admins froze account \"{name}\", so only they lift that")));
        }
        AccountState::Open => EventKind::Unfrozen,
        AccountState::Frozen => EventKind::Frozen,
    };
    if row.state != state {
        if row.state == AccountState::Closed || state == AccountState::Closed {
            row.require_open(name)?;
        }
        if state == AccountState::Closed && (row.balance, row.held) != (0, 0) {
            let why = format_args!("account \"{name}\" has {}, with {} held, and must have 0", row.balance, row.held);
            return Err(Rejection::new("account_not_empty", why));
        }
        if state == AccountState::Closed && row.incoming > 0 {
            let why = format_args!("account \"{name}\" is the payee of a hold that its settler may still post");
            return Err(Rejection::new("account_not_empty", why));
        }
        events::about_account(context, &row.owner, kind, name)?;
    }
    let next = (state, state == AccountState::Frozen && (admin || row.frozen_by_admins));
    if (row.state, row.frozen_by_admins) == next {
        return Ok(());
    }
    (row.state, row.frozen_by_admins) = next;
    row.store(context, name)
}

pub fn list(
    context: &mut Context<'_>,
    prefix: &str,
    from: &str,
    at: Moment,
    limit: u32,
) -> Result<AccountPage, Rejection> {
    let limit = check_limit(limit)?;
    if prefix.len().max(from.len()) > MAX_NAME_BYTES {
        return Err(Rejection::invalid(format_args!("an account's name is at most {MAX_NAME_BYTES} bytes")));
    }
    migration::require_done(context)?;
    let (height, of_all_parties) = (dates::height_at(context, at)?, context.caller_is_auditor());
    let index = if of_all_parties { ACCOUNTS.to_vec() } else { owner_prefix(context.caller()) };
    let (mut page, mut bytes) = (AccountPage { of_all_parties, ..AccountPage::default() }, 0);
    let names = names_under(context, &index, prefix.max(from), limit + 1);
    for (place, name) in names.into_iter().take_while(|name| name.starts_with(prefix)).enumerate() {
        if place == limit || bytes >= MAX_PAGE_READ_BYTES {
            page.next = Some(name);
            break;
        }
        let row = read(context, &name)?;
        if row.opened <= height {
            let balance = history::balance_at(context, &name, &row, height, &mut bytes)?;
            let metadata = load(context, &metadata_key(&name))?.unwrap_or_default();
            let Row { asset, owner, overdraft, state, .. } = row;
            let account = ListedAccount { name, asset, owner, overdraft, balance, state, metadata };
            bytes += codec::encoded_len(&account);
            page.accounts.push(account);
        }
    }
    Ok(page)
}
