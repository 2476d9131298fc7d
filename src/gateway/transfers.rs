//! Transfers, holds, offers and reversals. The party that made one names it by its id, and any party by its ref.

use std::collections::BTreeMap;

use axum::extract::Path;
use quorate_app::ledger::{self, Amount, Reversal, Step};
use quorate_client::Operation;
use quorate_types::Millis;
use quorate_types::message::Rejection;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use super::body::{Body, Fields};
use super::call::{Answer, Caller, Once, Proof, Ran};
use crate::render::Integer;
use crate::render::ledger::{Details, Found, Standing};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(transfer))
        .routes(routes!(find_transfer))
        .routes(routes!(post_hold))
        .routes(routes!(void_hold))
        .routes(routes!(transfer_by_ref))
        .routes(routes!(accept_offer))
        .routes(routes!(post_by_ref))
        .routes(routes!(void_by_ref))
        .routes(routes!(reverse))
}

async fn run_own(caller: Caller, id: &str, operation: Operation<ledger::Standing>) -> Answer<Standing> {
    let done = caller.ran(operation).await?;
    let reference = caller.gateway.own_ref(id).await;
    done.answer(|standing| Ok(Standing::new(reference, standing)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewLeg {
    from: String,
    to: String,
    amount: Integer,
}

/// Legs that move in order, all or none.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTransfer {
    /// Your own. Repeating it moves nothing, and says where the transfer stands.
    id: String,
    #[schema(value_type = Vec<NewLeg>, min_items = 1, max_items = 64)]
    legs: Vec<Fields<NewLeg>>,
    #[serde(default)]
    memo: String,
    /// Only reserve the amounts, for this many milliseconds.
    hold_ms: Option<Millis>,
    /// With `hold_ms`: the account whose owner alone may post or void it.
    settler: Option<String>,
    /// The legs may be other parties'. They move once each owner has accepted, within this many milliseconds.
    offer_ms: Option<Millis>,
    /// At most 16 names and values, of 1,024 bytes in all.
    #[serde(default)]
    metadata: BTreeMap<String, String>,
}

impl TryFrom<NewTransfer> for ledger::Transfer {
    type Error = Rejection;

    fn try_from(
        NewTransfer { id, legs, memo, hold_ms, settler, offer_ms, metadata }: NewTransfer,
    ) -> Result<Self, Rejection> {
        let add = |so_far: Self, Fields(NewLeg { from, to, amount })| Ok(so_far.leg(from, to, amount.get::<Amount>()?));
        let start = Self::new(id).with_memo(memo).with_metadata(metadata);
        legs.into_iter().try_fold(start.with_hold(hold_ms).with_settler(settler).with_offer(offer_ms), add)
    }
}

/// Move money, hold it, or make an offer
#[utoipa::path(
    post,
    path = "/v1/transfers",
    tag = "ledger",
    params(Proof, Once),
    request_body = NewTransfer,
    responses((status = OK, body = Ran<Standing>))
)]
async fn transfer(caller: Caller, Body(body): Body<NewTransfer>) -> Answer<Standing> {
    // A payment stays as it is, so a repeat can prove it later. A hold or an offer moves on.
    let caller = caller.sharing(body.hold_ms.is_none() && body.offer_ms.is_none());
    run_own(caller, &body.id.clone(), Operation::transfer(body.try_into()?)).await
}

/// Read one of this party's transfers
#[utoipa::path(get, path = "/v1/transfers/{id}", tag = "ledger", params(Proof), responses((status = OK, body = Ran<Found>)))]
async fn find_transfer(caller: Caller, Path(id): Path<String>) -> Answer<Found> {
    let done = caller.ran(Operation::find_transfer(&id)).await?;
    let reference = caller.gateway.own_ref(&id).await;
    done.answer(|found| Ok(Found::new(reference, found)))
}

/// Pay one of this party's holds in full
#[utoipa::path(post, path = "/v1/transfers/{id}/post", tag = "ledger", params(Proof, Once), responses((status = OK, body = Ran<Standing>)))]
async fn post_hold(caller: Caller, Path(id): Path<String>) -> Answer<Standing> {
    run_own(caller, &id, Operation::post_hold(&id)).await
}

/// Release one of this party's holds
#[utoipa::path(post, path = "/v1/transfers/{id}/void", tag = "ledger", params(Proof, Once), responses((status = OK, body = Ran<Standing>)))]
async fn void_hold(caller: Caller, Path(id): Path<String>) -> Answer<Standing> {
    run_own(caller, &id, Operation::void_hold(&id)).await
}

/// Read any transfer that this party has a part in
#[utoipa::path(get, path = "/v1/refs/{reference}", tag = "ledger", params(Proof), responses((status = OK, body = Ran<Details>)))]
async fn transfer_by_ref(caller: Caller, Path(reference): Path<String>) -> Answer<Details> {
    caller.run(Operation::transfer_by_ref(reference.parse()?)).await
}

async fn settle(caller: Caller, reference: &str, step: Step) -> Answer<Standing> {
    let reference = reference.parse()?;
    caller.run_as(Operation::settle(reference, step), |standing| Ok(Standing::new(Some(reference), standing))).await
}

/// Accept an offer
#[utoipa::path(post, path = "/v1/refs/{reference}/accept", tag = "ledger", params(Proof, Once), responses((status = OK, body = Ran<Standing>)))]
async fn accept_offer(caller: Caller, Path(reference): Path<String>) -> Answer<Standing> {
    settle(caller, &reference, Step::Accept).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Part {
    /// Pay only this much, and release the rest.
    amount: Option<Integer>,
}

/// Pay a hold that this party settles
#[utoipa::path(
    post,
    path = "/v1/refs/{reference}/post",
    tag = "ledger",
    params(Proof, Once),
    request_body = Part,
    responses((status = OK, body = Ran<Standing>))
)]
async fn post_by_ref(caller: Caller, Path(reference): Path<String>, Body(body): Body<Part>) -> Answer<Standing> {
    settle(caller, &reference, Step::Post(body.amount.map(|amount| amount.get()).transpose()?)).await
}

/// Release a hold that this party settles, or call off an offer
#[utoipa::path(post, path = "/v1/refs/{reference}/void", tag = "ledger", params(Proof, Once), responses((status = OK, body = Ran<Standing>)))]
async fn void_by_ref(caller: Caller, Path(reference): Path<String>) -> Answer<Standing> {
    settle(caller, &reference, Step::Void).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewReversal {
    /// Your own, as for any transfer.
    id: String,
    /// It defaults to all that is left.
    amount: Option<Integer>,
    /// Counted from 1. It defaults to each that paid this party.
    #[schema(minimum = 1, maximum = 64)]
    leg: Option<u32>,
    #[serde(default)]
    memo: String,
}

/// Pay back some or all of what a transfer paid this party
#[utoipa::path(
    post,
    path = "/v1/refs/{reference}/reverse",
    tag = "ledger",
    params(Proof, Once),
    request_body = NewReversal,
    responses((status = OK, body = Ran<Standing>))
)]
async fn reverse(
    caller: Caller,
    Path(reference): Path<String>,
    Body(NewReversal { id, amount, leg, memo }): Body<NewReversal>,
) -> Answer<Standing> {
    let reversal = Reversal::new(reference.parse()?, leg, amount.map(|amount| amount.get()).transpose()?);
    let transfer = ledger::Transfer::new(&id).with_memo(memo).reversing(reversal);
    run_own(caller, &id, Operation::transfer(transfer)).await
}
