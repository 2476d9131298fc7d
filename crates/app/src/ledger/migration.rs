//! Brings the state of version 1 over, a bounded step at a time, while the ledger serves.
//!
//! An account is carried over when a write first touches it, or when the sweep reaches it. The sweep also indexes its
//! history. Transfers stay as they were stored until they change. So do the `h` entries of open holds, since version 1
//! frees an expired hold's accounts one by one.
//!
//! Keys: `m`, where the sweep has got to.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_types::{Millis, codec};

use super::accounts::{self, ACCOUNTS, Row, StoredRow};
use super::assets::AssetRow;
use super::history::{self, FIRST_SERIAL, Latest};
use super::v1::book::{Hold, hold_key, holds_prefix};
use super::{Amount, EventKind, Ref, damaged, dates, load, names_under, v1};
use crate::{Context, Rejection};

const SWEEP: &[u8] = b"m";
const STEP_BYTES: usize = 1024 * 1024;
/// What an account, one of its holds or one of its entries counts for, beyond what is read.
const ITEM_BYTES: usize = 256;
/// It leaves most of a busy cluster's time to its clients.
const PAUSE: Millis = 100;

#[derive(Default, BorshSerialize, BorshDeserialize)]
struct Sweep {
    account: String,
    /// The next of its entries and that one's serial, once it has been begun.
    entry: Option<(Ref, u64)>,
}

pub fn require_done(context: &mut Context<'_>) -> Result<(), Rejection> {
    let busy = |_| Err(Rejection::new("migrating", "the ledger is still indexing what version 1 stored"));
    context.get(SWEEP).map_or(Ok(()), busy)
}

/// Without the holds that have expired. Returns it with all of its holds. It writes nothing.
pub fn converted(context: &mut Context<'_>, name: &str, old: v1::book::Row) -> (Row, Vec<Hold>) {
    let (mut row, mut holds) = (Row::new(old.account, 0), Vec::new());
    row.latest = old.latest.map(|it| Latest { transfer: Ref(it), serial: FIRST_SERIAL, height: context.height() });
    let (prefix, now) = (holds_prefix(name), context.time());
    if old.holds > 0 {
        context.scan(&prefix, |key, value| {
            let parts = key.strip_prefix(&prefix[..]).and_then(<[u8]>::split_first_chunk);
            let hold = parts.and_then(|(expiry, transfer)| {
                Some(Hold { expiry: Millis::from_be_bytes(*expiry), transfer: transfer.try_into().ok()? })
            });
            let Some((hold, amount)) = hold.zip(codec::decode::<i64>(value).ok()) else { return false };
            if hold.expiry <= now {
                row.held -= Amount::from(amount)
            } else {
                row.holds += 1
            }
            holds.push(hold);
            true
        });
    }
    (row, holds)
}

pub fn carry_over(context: &mut Context<'_>, name: &str, old: v1::book::Row) -> Result<Row, Rejection> {
    let (row, holds) = converted(context, name, old);
    for hold in holds {
        context.set_timer(hold.expiry, &hold.transfer)?;
        if hold.expiry <= context.time() {
            context.delete(&hold_key(name, hold));
        }
    }
    let mut asset = AssetRow::load(context, &row.asset)?.unwrap_or_default();
    asset.issued += row.issued();
    asset.enter(context, &row.asset)?;
    row.enter(context, name, EventKind::CarriedOver).map(|()| row)
}

/// Whether a hold of version 1 still reserved something of this account. It no longer does.
pub fn take_hold(context: &mut Context<'_>, name: &str, expiry: Millis, transfer: Ref) -> bool {
    let key = hold_key(name, Hold { transfer: transfer.0, expiry });
    context.get(&key).map(|_| context.delete(&key)).is_some()
}

pub fn step(context: &mut Context<'_>) -> Result<(), Rejection> {
    let (mut sweep, mut bytes) = (load::<Sweep>(context, SWEEP)?.unwrap_or_default(), 0);
    while bytes < STEP_BYTES {
        bytes += ITEM_BYTES;
        if let Some((transfer, serial)) = sweep.entry {
            let found = history::entry(context, &sweep.account, transfer, &mut bytes)?;
            let (entry, previous) = found.ok_or_else(|| damaged(context))?;
            if serial <= FIRST_SERIAL {
                history::index(context, &sweep.account, (entry.posted.height, serial), transfer)?;
                dates::note_old_block(context, entry.posted.height, entry.posted.time)?;
            }
            sweep.entry = previous.map(|previous| (previous, serial - 1));
            continue;
        }
        let Some(account) = names_under(context, ACCOUNTS, &(sweep.account + "\0"), 1).pop() else {
            context.delete(SWEEP);
            return Ok(());
        };
        let row = match accounts::stored(context, &account)? {
            StoredRow::Current(row) => row,
            StoredRow::Version1(old) => {
                bytes += ITEM_BYTES * (1 + old.holds as usize);
                carry_over(context, &account, old)?
            }
        };
        let latest = row.latest.filter(|_| row.opened == 0);
        sweep = Sweep { account, entry: latest.map(|latest| (latest.transfer, latest.serial)) };
    }
    context.put(SWEEP, codec::encode(&sweep))?;
    context.set_timer(context.time().saturating_add(PAUSE), SWEEP)
}
