//! An operation of a built-in application, and what it gave, as JSON.

use std::collections::BTreeMap;

use borsh::BorshDeserialize;
use quorate_app::ledger::{self, NewAccount, Op, Ref, Step};
use quorate_app::{kv, log, modules};
use quorate_types::message::OpResult;
use quorate_types::proof::Applied;
use serde::Serialize;
use utoipa::ToSchema;

use super::ledger::{Account, Details, Found, Standing, StateOfAccount, Transfer, state_name};
use super::words::decode;
use super::{Bytes, Integer};

/// What was asked. Its last field, if that may be null, is what it gave, and is null if it was refused.
#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Decoded {
    Put {
        key: Bytes,
        value: Bytes,
    },
    Get {
        key: Bytes,
        value: Option<Bytes>,
    },
    Delete {
        key: Bytes,
        deleted: Option<bool>,
    },
    Add {
        key: Bytes,
        amount: Integer,
        value: Option<Integer>,
    },
    CompareAndSet {
        key: Bytes,
        expect: Option<Bytes>,
        value: Bytes,
        swapped: Option<bool>,
    },
    Append {
        record: Bytes,
    },
    OpenAccount {
        name: String,
        asset: String,
        owner: Option<String>,
        overdraft: bool,
        metadata: BTreeMap<String, String>,
    },
    SetAccountState {
        name: String,
        #[schema(value_type = StateOfAccount)]
        state: &'static str,
    },
    RegisterAsset {
        name: String,
        scale: u8,
        issuer: String,
        cap: Option<Integer>,
    },
    ReservePrefix {
        prefix: String,
        party: Option<String>,
    },
    SetRule {
        asset: String,
        rule: Option<String>,
    },
    Call {
        module: String,
        operation: Bytes,
        output: Option<Bytes>,
    },
    /// A payment, a hold, an offer or a reversal. Money has moved only if its standing is `posted`.
    Transfer {
        transfer: Transfer,
        standing: Option<Standing>,
    },
    Accept(Settled),
    Post(Settled),
    Void(Settled),
    Balance {
        name: String,
        account: Option<Account>,
    },
    FindTransfer {
        id: String,
        found: Option<Found>,
    },
    ShowTransfer {
        #[serde(rename = "ref")]
        reference: String,
        details: Option<Details>,
    },
}

/// It names the hold or the offer by either its sender's `id` or its `ref`.
#[derive(Serialize, ToSchema)]
pub struct Settled {
    id: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    /// Only if part of a hold was to be posted.
    amount: Option<Integer>,
    standing: Option<Standing>,
}

fn given<T: BorshDeserialize>(result: &OpResult) -> Option<T> {
    if let OpResult::Value(bytes) = result { decode(bytes) } else { None }
}

/// Where the transfer that an operation makes, settles or reads stands, if it is one of those and was not refused.
pub fn standing_of(applied: &Applied<'_>) -> Option<ledger::Standing> {
    match decode(applied.operation).filter(|_| applied.application == ledger::ID)? {
        Op::Transfer(_) | Op::Post { .. } | Op::Void { .. } | Op::Settle { .. } => given(applied.result),
        Op::Find { .. } => given::<(ledger::Transfer, _)>(applied.result).map(|(_, standing)| standing),
        Op::Show(_) => given::<ledger::Details>(applied.result).map(|details| details.standing),
        _ => None,
    }
}

impl Decoded {
    /// `None` for pages of a list, the cluster's own operations, and other applications'.
    pub fn of(&Applied { application, operation, result, .. }: &Applied<'_>) -> Option<Self> {
        match application {
            kv::ID => Self::of_kv(decode(operation)?, result),
            log::ID => Some(Self::Append { record: operation.to_vec().into() }),
            ledger::ID => Self::of_ledger(decode(operation)?, result),
            modules::ID => {
                let (name, operation) = modules::split_address(operation)?;
                let output = match result {
                    OpResult::Done => Some(Vec::new().into()),
                    OpResult::Value(bytes) => Some(bytes.clone().into()),
                    _ => None,
                };
                Some(Self::Call { module: name.to_string(), operation: operation.to_vec().into(), output })
            }
            _ => None,
        }
    }

    fn of_kv(op: kv::Op, result: &OpResult) -> Option<Self> {
        Some(match op {
            kv::Op::Put { key, value } => Self::Put { key: key.into(), value: value.into() },
            kv::Op::Get { key } => {
                Self::Get { key: key.into(), value: given::<Option<Vec<u8>>>(result).flatten().map(Into::into) }
            }
            kv::Op::Delete { key } => Self::Delete { key: key.into(), deleted: given(result) },
            kv::Op::Add { key, amount } => {
                Self::Add { key: key.into(), amount: amount.into(), value: given::<i64>(result).map(Into::into) }
            }
            kv::Op::Cas { key, expected, value } => Self::CompareAndSet {
                key: key.into(),
                expect: expected.map(Into::into),
                value: value.into(),
                swapped: given(result),
            },
            kv::Op::Scan { .. } => return None,
        })
    }

    fn of_ledger(op: Op, result: &OpResult) -> Option<Self> {
        let standing = |reference| given(result).map(|standing| Standing::new(reference, standing));
        let settled = |id, reference: Option<Ref>, amount: Option<i128>| Settled {
            id,
            reference: reference.map(|it| it.to_string()),
            amount: amount.map(Into::into),
            standing: standing(reference),
        };
        Some(match op {
            Op::Open(NewAccount { name, asset, owner, overdraft, metadata, .. }) => {
                Self::OpenAccount { name, asset, owner: owner.map(|key| key.to_string()), overdraft, metadata }
            }
            Op::SetState { name, state } => Self::SetAccountState { name, state: state_name(state) },
            Op::Register { name, registration: it } => Self::RegisterAsset {
                name,
                scale: it.scale,
                issuer: it.issuer.to_string(),
                cap: it.cap.map(Into::into),
            },
            Op::Reserve { prefix, party } => Self::ReservePrefix { prefix, party: party.map(|key| key.to_string()) },
            Op::SetRule { asset, rule } => Self::SetRule { asset, rule: rule.map(|name| name.to_string()) },
            Op::Transfer(transfer) => Self::Transfer { transfer: transfer.into(), standing: standing(None) },
            Op::Post { id } => Self::Post(settled(Some(id), None, None)),
            Op::Void { id } => Self::Void(settled(Some(id), None, None)),
            Op::Settle { transfer, step: Step::Accept } => Self::Accept(settled(None, Some(transfer), None)),
            Op::Settle { transfer, step: Step::Post(amount) } => Self::Post(settled(None, Some(transfer), amount)),
            Op::Settle { transfer, step: Step::Void } => Self::Void(settled(None, Some(transfer), None)),
            Op::Account { name } => Self::Balance { name, account: given::<ledger::Account>(result).map(Into::into) },
            Op::Find { id } => Self::FindTransfer { id, found: given(result).map(|found| Found::new(None, found)) },
            Op::Show(reference) => Self::ShowTransfer {
                reference: reference.to_string(),
                details: given::<ledger::Details>(result).map(Into::into),
            },
            _ => return None,
        })
    }
}
