//! Accounts, transfers and holds.

use axum::extract::{Path, Query};
use quorate_app::ledger;
use quorate_client::Operation;
use quorate_types::Millis;
use quorate_types::message::Rejection;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Routes;
use super::body::{Body, Fields};
use super::call::{Answer, Caller, Nothing, Once, Proof, Ran};
use super::problem::Problem;
use crate::render::Integer;
use crate::render::ledger::{Account, Found, Payee, Standing, Statement, parse_cursor};

pub fn routes() -> Routes {
    let accounts = Routes::new()
        .routes(routes!(open_account))
        .routes(routes!(account))
        .routes(routes!(payee))
        .routes(routes!(history));
    accounts
        .routes(routes!(transfer))
        .routes(routes!(find_transfer))
        .routes(routes!(post_hold))
        .routes(routes!(void_hold))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewAccount {
    name: String,
    asset: String,
    /// The only public key that may spend from it. It defaults to the gateway's.
    owner: Option<String>,
    /// It may go below zero, which issues money. Only an admin opens such an account.
    #[serde(default)]
    overdraft: bool,
}

/// Open an account
#[utoipa::path(
    post,
    path = "/v1/accounts",
    tag = "ledger",
    params(Proof, Once),
    request_body = NewAccount,
    responses((status = OK, body = Ran<Nothing>))
)]
async fn open_account(caller: Caller, Body(body): Body<NewAccount>) -> Answer<Nothing> {
    let NewAccount { name, asset, owner, overdraft } = body;
    let owner =
        owner.map(|key| key.parse()).transpose().map_err(|error| Problem::bad_request(format!("owner: {error}")))?;
    caller
        .run(Operation::open_account(ledger::NewAccount::new(name, asset).with_owner(owner).with_overdraft(overdraft)))
        .await
}

/// Read an account
#[utoipa::path(get, path = "/v1/accounts/{name}", tag = "ledger", params(Proof), responses((status = OK, body = Ran<Account>)))]
async fn account(caller: Caller, Path(name): Path<String>) -> Answer<Account> {
    caller.run(Operation::account(name)).await
}

/// Check any account's asset and owner
#[utoipa::path(get, path = "/v1/accounts/{name}/payee", tag = "ledger", params(Proof), responses((status = OK, body = Ran<Payee>)))]
async fn payee(caller: Caller, Path(name): Path<String>) -> Answer<Payee> {
    caller.run(Operation::payee(name)).await
}

#[derive(Deserialize, IntoParams)]
struct Page {
    /// The previous page's `next`.
    #[param(nullable = false)]
    from: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100, nullable = false)]
    limit: Option<u32>,
}

/// List an account's posted transfers, newest first
#[utoipa::path(get, path = "/v1/accounts/{name}/history", tag = "ledger", params(Page, Proof), responses((status = OK, body = Ran<Statement>)))]
async fn history(caller: Caller, Path(name): Path<String>, Query(page): Query<Page>) -> Answer<Statement> {
    let from = page.from.as_deref().map(parse_cursor).transpose()?;
    caller.run(Operation::history(name, from, page.limit.unwrap_or(100))).await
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
struct NewTransfer {
    /// Your own. Repeating it gives the first result, and moves nothing.
    id: String,
    #[schema(value_type = Vec<NewLeg>, min_items = 1, max_items = 64)]
    legs: Vec<Fields<NewLeg>>,
    #[serde(default)]
    memo: String,
    /// Only reserve the amounts, for this many milliseconds.
    hold_ms: Option<Millis>,
}

impl TryFrom<NewTransfer> for ledger::Transfer {
    type Error = Rejection;

    fn try_from(NewTransfer { id, legs, memo, hold_ms }: NewTransfer) -> Result<Self, Rejection> {
        let add = |so_far: Self, Fields(NewLeg { from, to, amount })| Ok(so_far.leg(from, to, amount.get()?));
        legs.into_iter().try_fold(Self::new(id).with_memo(memo).with_hold(hold_ms), add)
    }
}

/// Move money, or hold it
#[utoipa::path(
    post,
    path = "/v1/transfers",
    tag = "ledger",
    params(Proof, Once),
    request_body = NewTransfer,
    responses((status = OK, body = Ran<Standing>))
)]
async fn transfer(caller: Caller, Body(body): Body<NewTransfer>) -> Answer<Standing> {
    caller.run(Operation::transfer(body.try_into()?)).await
}

/// Read one of this key's transfers or holds
#[utoipa::path(get, path = "/v1/transfers/{id}", tag = "ledger", params(Proof), responses((status = OK, body = Ran<Found>)))]
async fn find_transfer(caller: Caller, Path(id): Path<String>) -> Answer<Found> {
    caller.run(Operation::find_transfer(id)).await
}

/// Pay a hold
#[utoipa::path(post, path = "/v1/transfers/{id}/post", tag = "ledger", params(Proof, Once), responses((status = OK, body = Ran<Standing>)))]
async fn post_hold(caller: Caller, Path(id): Path<String>) -> Answer<Standing> {
    caller.run(Operation::post_hold(id)).await
}

/// Release a hold
#[utoipa::path(post, path = "/v1/transfers/{id}/void", tag = "ledger", params(Proof, Once), responses((status = OK, body = Ran<Standing>)))]
async fn void_hold(caller: Caller, Path(id): Path<String>) -> Answer<Standing> {
    caller.run(Operation::void_hold(id)).await
}
