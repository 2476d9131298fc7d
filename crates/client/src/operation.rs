//! Each built-in operation, with the type of its result.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_app::kv::{self, Page};
use quorate_app::ledger::{self, Account, Cursor, NewAccount, Standing, Statement, Status, Transfer};
use quorate_app::{SYSTEM, log};
use quorate_types::codec;
use quorate_types::crypto::PublicKey;
use quorate_types::message::{Allowance, AppId, Fate, Governance, Permit, RequestId, Rights, SystemOp};

/// Something for a [`Client`](super::Client) to run, which gives a `T`.
#[derive(Clone, Debug)]
pub struct Operation<T> {
    pub(super) application: AppId,
    pub(super) bytes: Vec<u8>,
    pub(super) access: Access,
    pub(super) idempotency_key: Option<Vec<u8>>,
    pub(super) decode: fn(Vec<u8>) -> Option<T>,
    /// Whether a later block time could change this result. If so, it is read again in a new block.
    pub(super) may_lapse: Option<fn(&T) -> bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Write,
    /// It changes nothing, so it may be run again.
    Read,
    /// A read that needs a new block's time.
    OrderedRead,
}

fn typed<T: BorshDeserialize>(application: AppId, access: Access, op: impl BorshSerialize) -> Operation<T> {
    let decode = |result: Vec<u8>| codec::decode(&result).ok();
    Operation { application, bytes: codec::encode(&op), access, idempotency_key: None, decode, may_lapse: None }
}

impl<T> Operation<T> {
    /// Of this client key's operations with one idempotency key, only the first runs, and the rest get its
    /// result. That holds across processes, for at least the cluster's `id_retention`.
    #[must_use]
    pub fn with_idempotency_key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }

    #[doc(hidden)]
    pub fn without_result(self) -> Operation<()> {
        let Self { application, bytes, access, idempotency_key, .. } = self;
        Operation { application, bytes, access, idempotency_key, decode: |_| Some(()), may_lapse: None }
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
            decode: Some,
            may_lapse: None,
        }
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

    /// Opens a ledger account. Its name must be new.
    pub fn open_account(account: NewAccount) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::Open(account))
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

impl Operation<Standing> {
    /// Moves or reserves money. Repeating it, at any later time, gives the first result and moves nothing.
    pub fn transfer(transfer: Transfer) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::Transfer(transfer))
    }

    /// Moves what one of this key's holds has reserved.
    pub fn post_hold(id: impl Into<String>) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::Post { id: id.into() })
    }

    /// Frees what one of this key's holds has reserved.
    pub fn void_hold(id: impl Into<String>) -> Self {
        typed(ledger::ID, Access::Write, ledger::Op::Void { id: id.into() })
    }
}

impl Operation<Account> {
    /// Reads a ledger account, with its balance.
    pub fn account(name: impl Into<String>) -> Self {
        Self {
            may_lapse: Some(|account| account.held > 0),
            ..typed(ledger::ID, Access::Read, ledger::Op::Account { name: name.into() })
        }
    }
}

impl Operation<(Transfer, Standing)> {
    /// Looks up one of this key's own transfers.
    pub fn find_transfer(id: impl Into<String>) -> Self {
        let find = typed(ledger::ID, Access::Read, ledger::Op::Find { id: id.into() });
        Self { may_lapse: Some(|(_, standing)| standing.status == Status::Held), ..find }
    }
}

impl Operation<ledger::Payee> {
    /// Reads the asset and the owner of any account, even one whose balance this key may not see.
    pub fn payee(name: impl Into<String>) -> Self {
        typed(ledger::ID, Access::Read, ledger::Op::Payee { name: name.into() })
    }
}

impl Operation<Statement> {
    /// Up to `limit` transfers, newest first, from a page's `next` on. The limit is at most 1,000.
    pub fn history(account: impl Into<String>, from: Option<Cursor>, limit: u32) -> Self {
        typed(ledger::ID, Access::Read, ledger::Op::History { name: account.into(), from, limit })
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
