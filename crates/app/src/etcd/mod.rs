//! etcd's data model: keys with a history of revisions, transactions, leases and compaction.
//!
//! A write gives only a few numbers. Whatever else its caller wants, such as the old values, it reads afterwards at that
//! point of the history. So every result fits in a reply, and in the record of requests that have run.
//!
//! | File | Has |
//! |---|---|
//! | `types` | what a front end sends and gets |
//! | `store` | the keys and their history |
//! | `reads`, `txn` | pages of keys and of changes; transactions |
//! | `leases`, `compaction`, `import` | each of those |
//! | `staging` | an operation that is too large for one request |

mod compaction;
mod import;
mod leases;
mod reads;
mod staging;
mod store;
mod txn;
mod types;

use quorate_types::codec::{self, encode};
use quorate_types::limits::{KIB, MIB};
use quorate_types::message::AppId;
use store::Store;
pub use types::*;

use crate::{Application, Context, Rejection};

pub const ID: AppId = 5;
/// etcd's default limit on a request.
pub const MAX_VALUE_BYTES: usize = 3 * MIB / 2;
pub const MAX_KEY_BYTES: usize = 4000;
/// That one transaction compares or changes, or that one lease has.
pub const MAX_KEYS_AT_ONCE: usize = 100_000;
pub const MAX_COMPARED_BYTES: usize = 64 * MIB;
/// Of one lease's keys, without their values.
pub const MAX_LEASED_BYTES: usize = 16 * MIB;
pub const MAX_RENEWALS: usize = 10_000;
/// In seconds, as etcd has them.
pub const MIN_TTL: i64 = 2;
pub const MAX_TTL: i64 = 9_000_000_000;
/// The first part of an operation that needs two, and of a value that needs two entries.
pub const PART_BYTES: usize = 1000 * KIB;

pub const COMPACTED: &str = "compacted";
pub const FUTURE_REVISION: &str = "future_revision";
pub const KEY_NOT_FOUND: &str = "key_not_found";
pub const LEASE_NOT_FOUND: &str = "lease_not_found";
pub const LEASE_EXISTS: &str = "lease_exists";
pub const TTL_TOO_LARGE: &str = "ttl_too_large";
pub const IMPORTING: &str = "importing";

pub struct Etcd;

fn decode(operation: &[u8]) -> Result<Op, Rejection> {
    codec::decode(operation).map_err(|_| Rejection::invalid("not an etcd operation"))
}

impl Application for Etcd {
    fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        let operation = match decode(operation)? {
            Op::Stage { id, first } => return staging::keep(context, id, first).map(|()| Vec::new()),
            Op::Staged { id, rest } => decode(&staging::take(context, id, &rest)?)?,
            whole => whole,
        };
        let mut store = Store::open(context)?;
        if !matches!(operation, Op::Import(..)) {
            store.require_whole()?;
        }
        let result = match operation {
            Op::Revision => encode(&store.revision()),
            Op::Status => encode(&store.status()),
            Op::Range(query) => encode(&store.range(&query)?),
            Op::Changes(query) => encode(&store.changes(&query)?),
            Op::Value(version) => encode(&store.value_if_kept(&version)?),
            Op::Txn(steps) => encode(&store.txn(steps)?),
            Op::TxnWithoutPut(steps) if !steps.iter().any(|step| matches!(step, Step::Put(_))) => {
                encode(&store.txn(steps)?)
            }
            Op::Compact(revision) => encode(&store.compact(revision)?),
            Op::Grant { lease, ttl } => encode(&(store.grant(lease, ttl)?, store.revision())),
            Op::Renew(leases) => encode(&(store.renew(&leases)?, store.revision())),
            Op::Revoke(lease) => encode(&store.revoke(lease).map(|()| store.revision())?),
            Op::Lease { lease, keys_from } => encode(&(store.lease(lease, keys_from)?, store.revision())),
            Op::Leases { from } => encode(&(store.leases(from), store.revision())),
            Op::Import(importer, step) => encode(&store.import(importer, step)?),
            Op::Stage { .. } | Op::Staged { .. } | Op::TxnWithoutPut(_) => {
                return Err(Rejection::invalid("not an etcd operation"));
            }
        };
        store.save().map(|()| result)
    }

    fn only_reads(&self, operation: &[u8], _: &Context<'_>) -> bool {
        decode(operation).is_ok_and(|operation| operation.only_reads())
    }

    fn on_timer(&self, key: &[u8], context: &mut Context<'_>) -> Result<(), Rejection> {
        let mut store = Store::open(context)?;
        match key {
            leases::TIMER => store.expire_leases()?,
            compaction::TIMER => store.sweep()?,
            staged => store.context.delete(staged),
        }
        store.save()
    }

    fn version(&self) -> quorate_types::Version {
        2
    }
}
