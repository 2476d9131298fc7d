//! Many writes in one call. They run in order, and each has its own result.

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use quorate_app::ledger::{self, Ref};
use quorate_client::{Error, Operation};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::body::{self, Fields};
use super::call::{Answer, Done, Nothing, Once, Ran};
use super::ledger::NewAccount;
use super::log::{Appended, Record};
use super::problem::Problem;
use super::transfers::NewTransfer;
use super::{Gateway, Routes, Shared};
use crate::render::Bytes;
use crate::render::ledger::Standing;

const MAX_ITEMS: usize = 10_000;

pub fn routes() -> Routes {
    let ledger = Routes::new().routes(routes!(batch_transfers)).routes(routes!(batch_accounts));
    ledger.routes(routes!(batch_kv)).routes(routes!(batch_log))
}

type Items = Result<Json<Vec<Box<RawValue>>>, JsonRejection>;

#[derive(Serialize, ToSchema)]
struct Batch<T> {
    /// One for each item, in their order.
    #[schema(inline)]
    results: Vec<Item<T>>,
}

/// What the item's own route would have answered, and with which HTTP status.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum Item<T> {
    Ran {
        status: u16,
        #[serde(flatten)]
        #[schema(inline)]
        answer: Ran<T>,
    },
    Failed {
        status: u16,
        #[serde(flatten)]
        problem: Problem,
    },
}

fn batch<T>(answers: impl IntoIterator<Item = Answer<T>>) -> Json<Batch<T>> {
    let item = |answer| match answer {
        Ok(Json(answer)) => Item::Ran { status: 200, answer },
        Err(problem @ Problem { status, .. }) => Item::Failed { status: status.as_u16(), problem },
    };
    Json(Batch { results: answers.into_iter().map(item).collect() })
}

impl Gateway {
    /// `prepare` gives an item's operation, and whatever its answer will need.
    async fn run_items<I: DeserializeOwned, T, Kept>(
        &self,
        (once, items): (Once, Items),
        prepare: impl Fn(I) -> Result<(Operation<T>, Kept), Problem>,
    ) -> Result<Vec<Result<(Done<T>, Kept), Problem>>, Problem> {
        let Json(items) = items.map_err(body::refuse)?;
        if items.len() > MAX_ITEMS {
            return Err(Problem::of(
                "too_large",
                format!("a batch has at most {MAX_ITEMS} items, not {}", items.len()),
            ));
        }
        let mut operations = Vec::with_capacity(items.len());
        let prepared = Vec::from_iter(items.into_iter().map(|item| {
            let Json(Fields(item)) = Json::from_bytes(item.get().as_bytes()).map_err(body::refuse)?;
            let (operation, kept) = prepare(item)?;
            operations.push(operation);
            Ok::<_, Problem>(kept)
        }));
        let mut ran =
            self.client.run_in_order_once(operations, once.key.as_deref().map(str::as_bytes)).await.into_iter();
        let failure = |error, id| match error {
            Error::NotSent => {
                Problem::of("not_run", "it was not sent, as the cluster did not take it or an earlier item")
            }
            error => self.failed(error, id),
        };
        let mut finish = |kept| {
            let tracked = ran.next().expect("each operation has a result");
            Ok((Done::of(tracked, failure)?, kept))
        };
        Ok(prepared.into_iter().map(|kept| finish(kept?)).collect())
    }

    async fn run_plain_items<I: DeserializeOwned>(
        &self,
        sent: (Once, Items),
        prepare: impl Fn(I) -> Result<Operation<()>, Problem>,
    ) -> Result<Json<Batch<Nothing>>, Problem> {
        let all = self.run_items(sent, |item| Ok((prepare(item)?, ()))).await?;
        Ok(batch(all.into_iter().map(|done| done?.0.answer(|()| Ok(Nothing {})))))
    }
}

/// Make up to 10,000 transfers, holds or offers, in order
#[utoipa::path(post, path = "/v1/batch/transfers", tag = "ledger", params(Once), request_body = Vec<NewTransfer>, responses((status = OK, body = Batch<Standing>)))]
async fn batch_transfers(
    State(gateway): State<Shared>,
    once: Once,
    items: Items,
) -> Result<Json<Batch<Standing>>, Problem> {
    let prepare = |item: NewTransfer| {
        let transfer = ledger::Transfer::try_from(item)?;
        let id = transfer.id.clone();
        Ok((Operation::transfer(transfer), id))
    };
    let all = gateway.run_items((once, items), prepare).await?;
    let party = if all.iter().any(Result::is_ok) { gateway.party().await } else { None };
    let answer =
        |(done, id): (Done<_>, String)| done.answer(|it| Ok(Standing::new(party.map(|party| Ref::of(party, &id)), it)));
    Ok(batch(all.into_iter().map(|done| answer(done?))))
}

/// Open up to 10,000 accounts, in order
#[utoipa::path(post, path = "/v1/batch/accounts", tag = "ledger", params(Once), request_body = Vec<NewAccount>, responses((status = OK, body = Batch<Nothing>)))]
async fn batch_accounts(
    State(gateway): State<Shared>,
    once: Once,
    items: Items,
) -> Result<Json<Batch<Nothing>>, Problem> {
    gateway.run_plain_items((once, items), NewAccount::operation).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewEntry {
    key: Bytes,
    value: Bytes,
}

/// Set up to 10,000 keys, in order
#[utoipa::path(post, path = "/v1/batch/kv", tag = "kv", params(Once), request_body = Vec<NewEntry>, responses((status = OK, body = Batch<Nothing>)))]
async fn batch_kv(State(gateway): State<Shared>, once: Once, items: Items) -> Result<Json<Batch<Nothing>>, Problem> {
    gateway.run_plain_items((once, items), |NewEntry { key, value }| Ok(Operation::put(key, value))).await
}

/// Order up to 10,000 records
#[utoipa::path(post, path = "/v1/batch/log", tag = "log", params(Once), request_body = Vec<Record>, responses((status = OK, body = Batch<Appended>)))]
async fn batch_log(State(gateway): State<Shared>, once: Once, items: Items) -> Result<Json<Batch<Appended>>, Problem> {
    let all = gateway.run_items((once, items), |item: Record| Ok((Operation::append(item.record), ()))).await?;
    let mut answers = Vec::with_capacity(all.len());
    let mut last: Option<(_, Option<u64>)> = None;
    for done in all {
        answers.push(match done {
            Ok((done, ())) => {
                // A request's records are numbered in a row, so one read serves them all.
                let number = match last {
                    Some((request, number)) if request == done.reply.request => number.map(|it| it + 1),
                    _ => gateway.number_of(&done).await,
                };
                last = Some((done.reply.request, number));
                done.answer(|()| Ok(Appended { number }))
            }
            Err(problem) => Err(problem),
        });
    }
    Ok(batch(answers))
}
