//! Each built-in operation, with the type of its result.

mod etcd;
mod ledger;
mod modules;

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_app::kv::{self, Page};
use quorate_app::{SYSTEM, log};
use quorate_types::codec;
use quorate_types::crypto::PublicKey;
use quorate_types::message::{
    Allowance, AppId, Fate, Governance, KeyChange, Party, Permit, RawEvent, Records, RequestId, Rights, SystemOp,
};

/// Something for a [`Client`](super::Client) to run, which gives a `T`.
#[derive(Clone, Debug)]
pub struct Operation<T> {
    pub(crate) application: AppId,
    pub(crate) bytes: Vec<u8>,
    pub(crate) access: Access,
    pub(crate) idempotency_key: Option<Vec<u8>>,
    pub(crate) alone: bool,
    pub(crate) decode: fn(Vec<u8>) -> Option<T>,
    /// Whether a later block time could change this result. If so, version 1 must read it again in a new block.
    pub(crate) may_lapse: Option<fn(&T) -> bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Write,
    /// It changes nothing, so it may be run again.
    Read,
    /// The same, by [`ReadRule::Settled`](crate::session::ReadRule).
    SettledRead,
    /// The same, by [`ReadRule::Counter`](crate::session::ReadRule).
    CounterRead,
    /// A read that needs a new block's time.
    OrderedRead,
}

fn typed<T: BorshDeserialize>(application: AppId, access: Access, op: impl BorshSerialize) -> Operation<T> {
    let decode = |result: Vec<u8>| codec::decode(&result).ok();
    Operation {
        application,
        bytes: codec::encode(&op),
        access,
        idempotency_key: None,
        alone: false,
        decode,
        may_lapse: None,
    }
}

impl<T> Operation<T> {
    /// Of this client key's operations with one idempotency key, only the first runs, and the rest get its
    /// result. That holds across processes, for at least the cluster's `id_retention`.
    #[must_use]
    pub fn with_idempotency_key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }

    /// Gives it a request of its own, so that a receipt which is fetched later shows nothing else. A read is then ordered.
    #[must_use]
    pub fn alone(self) -> Self {
        Self { alone: true, ..self }
    }

    #[doc(hidden)]
    pub fn without_result(self) -> Operation<()> {
        let Self { application, bytes, access, idempotency_key, alone, .. } = self;
        Operation { application, bytes, access, idempotency_key, alone, decode: |_| Some(()), may_lapse: None }
    }

    #[doc(hidden)]
    pub fn only_reads(&self) -> bool {
        self.access != Access::Write
    }
}

impl Operation<Vec<u8>> {
    /// For any application. It gives the bytes that the application returns.
    pub fn custom(application: AppId, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            application,
            bytes: bytes.into(),
            access: Access::Write,
            idempotency_key: None,
            alone: false,
            decode: Some,
            may_lapse: None,
        }
    }

    /// The same, for one that changes nothing. It needs no block, and is refused if it writes.
    pub fn custom_read(application: AppId, bytes: impl Into<Vec<u8>>) -> Self {
        Self { access: Access::Read, ..Self::custom(application, bytes) }
    }
}

impl Operation<Vec<RawEvent>> {
    /// A page of what an application has told this party, from this number on. There are more until it gives none.
    pub fn raw_events(application: AppId, from: u64) -> Self {
        typed(SYSTEM, Access::Read, SystemOp::Events { application, from })
    }
}

impl Operation<Vec<Records>> {
    /// Where this party's records in the log are, from the one with this number on. There are more until it gives none.
    pub fn records(from: u64) -> Self {
        typed(SYSTEM, Access::Read, SystemOp::Records(from))
    }
}

impl Operation<Option<u64>> {
    pub(crate) fn first_record(request: RequestId, height: quorate_types::Height) -> Self {
        typed(SYSTEM, Access::Read, SystemOp::FirstRecord(request, height))
    }
}

impl Operation<Party> {
    /// Reads the party that this key acts for.
    pub fn party() -> Self {
        typed(SYSTEM, Access::Read, SystemOp::Party)
    }

    /// Changes this party's keys or threshold, and gives it as it then is. Doing the same again changes nothing.
    pub fn change_keys(change: KeyChange) -> Self {
        typed(SYSTEM, Access::Write, SystemOp::ChangeKeys(change))
    }
}

impl Operation<()> {
    #[doc(hidden)]
    pub fn governance() -> Operation<Governance> {
        typed(SYSTEM, Access::OrderedRead, SystemOp::Governance)
    }

    #[doc(hidden)]
    pub fn checkpoint() -> Self {
        typed(SYSTEM, Access::OrderedRead, SystemOp::Checkpoint)
    }

    /// For an admin who needs no other's approval. `None` is no limit. The key starts afresh, from the next block on.
    pub fn set_allowance(key: PublicKey, mib_per_hour: Option<u32>) -> Self {
        typed(SYSTEM, Access::Write, SystemOp::SetAllowance(key, mib_per_hour))
    }

    #[doc(hidden)]
    pub fn set_name(key: PublicKey, name: quorate_types::Name) -> Operation<()> {
        typed(SYSTEM, Access::Write, SystemOp::SetName(key, name))
    }

    #[doc(hidden)]
    pub fn names(keys: Vec<PublicKey>) -> Operation<quorate_types::Names> {
        typed(SYSTEM, Access::Read, SystemOp::Names(keys))
    }

    /// Sets a key.
    pub fn put(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        typed(kv::ID, Access::Write, kv::Op::Put { key: key.into(), value: value.into() })
    }

    /// Adds a record to the log.
    pub fn append(record: impl Into<Vec<u8>>) -> Self {
        Self { bytes: record.into(), ..typed(log::ID, Access::Write, ()) }
    }
}

impl Operation<Option<Vec<u8>>> {
    /// Reads a key. It sees every write that finished before it began.
    pub fn get(key: impl Into<Vec<u8>>) -> Self {
        typed(kv::ID, Access::Read, kv::Op::Get { key: key.into() })
    }
}

impl Operation<bool> {
    /// It gives whether the key existed.
    pub fn delete(key: impl Into<Vec<u8>>) -> Self {
        typed(kv::ID, Access::Write, kv::Op::Delete { key: key.into() })
    }

    /// Sets a key only if it holds `expected`, or is absent if that is `None`. It gives whether it did.
    pub fn compare_and_set(key: impl Into<Vec<u8>>, expected: Option<&[u8]>, value: impl Into<Vec<u8>>) -> Self {
        typed(
            kv::ID,
            Access::Write,
            kv::Op::Cas { key: key.into(), expected: expected.map(Vec::from), value: value.into() },
        )
    }
}

impl Operation<i64> {
    /// Adds to a decimal integer, which starts at 0, and gives the sum.
    pub fn add(key: impl Into<Vec<u8>>, amount: i64) -> Self {
        typed(kv::ID, Access::Write, kv::Op::Add { key: key.into(), amount })
    }
}

impl Operation<Page> {
    /// Lists up to `limit` keys that start with `prefix`, from `from` on. The limit is at most 10,000.
    pub fn scan(prefix: impl Into<Vec<u8>>, from: impl Into<Vec<u8>>, limit: u32) -> Self {
        typed(kv::ID, Access::Read, kv::Op::Scan { prefix: prefix.into(), from: from.into(), limit })
    }
}

impl Operation<Fate> {
    /// Finds out what became of a request, such as one that timed out.
    pub fn lookup(id: RequestId) -> Self {
        typed(SYSTEM, Access::OrderedRead, SystemOp::Lookup(id))
    }
}

impl Operation<Rights> {
    /// Adds to a key's rights, for an admin who needs no other's approval. It holds from the next block on.
    pub fn grant(key: PublicKey, permits: impl Into<Vec<Permit>>) -> Self {
        typed(SYSTEM, Access::Write, SystemOp::Grant(key, permits.into()))
    }

    /// Takes from a key's rights, for an admin who needs no other's approval. It holds from the next block on.
    pub fn revoke(key: PublicKey, permits: impl Into<Vec<Permit>>) -> Self {
        typed(SYSTEM, Access::Write, SystemOp::Revoke(key, permits.into()))
    }
}

impl Operation<Allowance> {
    /// Reads what a key may make the replicas keep, and what it has used of that. Only admins may ask about others.
    pub fn allowance(key: PublicKey) -> Self {
        typed(SYSTEM, Access::Read, SystemOp::Allowance(key))
    }
}

impl Operation<Vec<(PublicKey, Rights)>> {
    /// For admins: up to 1,000 of the keys that the genesis or an admin has named, in order.
    pub fn keys(after: Option<PublicKey>) -> Self {
        typed(SYSTEM, Access::Read, SystemOp::Keys(after))
    }
}
