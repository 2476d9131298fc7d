//! Says what each operation of a verified receipt proves. Only one class, `Payment`, means that money moved.

use pyo3::prelude::*;
use quorate_app::kv;
use quorate_app::ledger::{self, Account, Details, Op, Ref, Standing, Status, Transfer};
use quorate_types::codec::decode;
use quorate_types::crypto::PublicKey;
use quorate_types::message::OpResult;
use quorate_types::proof::{Applied, Receipt};

use crate::results::{Bytes, Object, Proved, ToPython, build};

#[expect(clippy::large_enum_variant, reason = "none is stored")]
enum Fact {
    Refusal {
        code: String,
        reason: String,
    },
    /// Only a lookup by ref tells the sender and the assets.
    Transfer {
        transfer: Transfer,
        standing: Standing,
        shown: Option<(PublicKey, Vec<String>)>,
    },
    Settlement {
        reference: Option<Ref>,
        id: Option<String>,
        standing: Standing,
    },
    Balance {
        name: String,
        account: Account,
    },
    KeyValue {
        key: Vec<u8>,
        value: Option<Vec<u8>>,
    },
    Other(OpResult),
}

impl Fact {
    fn of(applied: &Applied<'_>) -> Self {
        let value = match applied.result {
            OpResult::Rejected(why) => return Self::Refusal { code: why.code().into(), reason: why.reason().into() },
            OpResult::Done => Some(&[][..]),
            OpResult::Value(bytes) => Some(&bytes[..]),
            _ => None,
        };
        let decoded = value.and_then(|value| match applied.application {
            ledger::ID => Self::in_ledger(decode(applied.operation).ok()?, value),
            kv::ID => Self::in_kv(decode(applied.operation).ok()?, value),
            _ => None,
        });
        decoded.unwrap_or_else(|| Self::Other(applied.result.clone()))
    }

    fn in_ledger(operation: Op, value: &[u8]) -> Option<Self> {
        let settlement = |reference, id| Some(Self::Settlement { reference, id, standing: decode(value).ok()? });
        match operation {
            // A reversal is sent without its legs.
            Op::Transfer(transfer) if transfer.legs.is_empty() => settlement(None, Some(transfer.id)),
            Op::Transfer(transfer) => Some(Self::Transfer { transfer, standing: decode(value).ok()?, shown: None }),
            Op::Find { .. } => {
                decode(value).ok().map(|(transfer, standing)| Self::Transfer { transfer, standing, shown: None })
            }
            Op::Show(_) => {
                let Details { sender, transfer, standing, assets, .. } = decode(value).ok()?;
                Some(Self::Transfer { transfer, standing, shown: Some((sender, assets)) })
            }
            Op::Post { id } | Op::Void { id } => settlement(None, Some(id)),
            Op::Settle { transfer, .. } => settlement(Some(transfer), None),
            Op::Account { name } => Some(Self::Balance { name, account: decode(value).ok()? }),
            _ => None,
        }
    }

    fn in_kv(operation: kv::Op, result: &[u8]) -> Option<Self> {
        let (key, value) = match operation {
            kv::Op::Put { key, value } => (key, Some(value)),
            kv::Op::Get { key } => (key, decode(result).ok()?),
            kv::Op::Delete { key } => (key, None),
            kv::Op::Add { key, .. } => (key, Some(decode::<i64>(result).ok()?.to_string().into())),
            kv::Op::Cas { key, value, .. } if decode(result).ok()? => (key, Some(value)),
            kv::Op::Cas { .. } | kv::Op::Scan { .. } => return None,
        };
        Some(Self::KeyValue { key, value })
    }
}

impl ToPython for Applied<'_> {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        let operation = || Bytes(self.operation.into());
        match Fact::of(&self) {
            Fact::Refusal { code, reason } => build!(py, Refusal(code, reason, self.application, operation())),
            Fact::Transfer { transfer, standing, shown } => {
                let Standing { status, height, time, part, .. } = standing;
                let (sender, assets) = shown.unzip();
                let reference = sender.map(|sender| Ref::of(&sender, &transfer.id));
                if status != Status::Posted {
                    return build!(py, Unpaid(status, transfer, reference));
                }
                let Transfer { id, mut legs, memo, metadata, .. } = transfer;
                legs.iter_mut().for_each(|leg| leg.amount = part.unwrap_or(leg.amount));
                build!(py, Payment(id, legs, memo, metadata, height, time, reference, sender, assets))
            }
            Fact::Settlement { reference, id, standing } => {
                build!(py, Settlement(standing.status, standing.part, reference, id))
            }
            Fact::Balance { name, account } => build!(py, Balance(name, Proved(account, None))),
            Fact::KeyValue { key, value } => build!(py, KeyValue(Bytes(key), value.map(Bytes))),
            Fact::Other(result) => build!(py, OtherOperation(self.application, operation(), result)),
        }
    }
}

impl ToPython for Receipt {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        let (client, operations) = (*self.inclusion.request.client(), Vec::from_iter(self.operations()));
        build!(py, Receipt(self.request().to_string(), client, self.height(), operations, self.to_json()))
    }
}
