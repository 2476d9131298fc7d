//! Accounts, assets and events.

use std::collections::BTreeMap;

use axum::extract::{Path, Query};
use quorate_app::ledger::{self, AccountState};
use quorate_client::Operation;
use quorate_types::message::Rejection;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Routes;
use super::body::Body;
use super::call::{Answer, Caller, Nothing, Once, Proof, Ran};
use super::problem::Problem;
use crate::render::ledger::{
    Account, AccountPage, Asset, Date, Event, Payee, Statement, StatementPage, moment, parse_cursor, parse_date, period,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(open_account, accounts))
        .routes(routes!(account))
        .routes(routes!(payee))
        .routes(routes!(history))
        .routes(routes!(statement))
        .routes(routes!(set_account_state))
        .routes(routes!(asset))
        .routes(routes!(events))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAccount {
    name: String,
    asset: String,
    /// A public key of the only party that may spend from it. It defaults to the gateway's.
    owner: Option<String>,
    /// It may go below zero, which issues money. Only an admin, or a registered asset's issuer, opens such an account.
    #[serde(default)]
    overdraft: bool,
    /// At most 16 names and values, of 1,024 bytes in all.
    #[serde(default)]
    metadata: BTreeMap<String, String>,
}

impl NewAccount {
    pub fn operation(self) -> Result<Operation<()>, Problem> {
        let Self { name, asset, owner, overdraft, metadata } = self;
        let owner = owner.map(|key| key.parse()).transpose();
        let owner = owner.map_err(|error| Problem::bad_request(format!("owner: {error}")))?;
        let account = ledger::NewAccount::new(name, asset).with_owner(owner);
        Ok(Operation::open_account(account.with_overdraft(overdraft).with_metadata(metadata)))
    }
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
    caller.run(body.operation()?).await
}

/// Read an account
#[utoipa::path(get, path = "/v1/accounts/{name}", tag = "ledger", params(Proof), responses((status = OK, body = Ran<Account>)))]
async fn account(caller: Caller, Path(name): Path<String>) -> Answer<Account> {
    caller.run(Operation::account(name)).await
}

/// Check any account's asset, owner and state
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

#[derive(Deserialize, IntoParams)]
struct Listing {
    #[serde(default)]
    prefix: String,
    /// The previous page's `next`.
    #[serde(default)]
    from: String,
    #[param(minimum = 1, maximum = 1000, default = 100, nullable = false)]
    limit: Option<u32>,
    /// Give the balances at the end of this day in UTC, or at this instant.
    #[param(nullable = false, example = "2026-12-31")]
    at: Option<String>,
    /// Give them at the end of this block. Pages with the same height make up a trial balance.
    #[param(nullable = false)]
    height: Option<u64>,
}

fn date(text: Option<String>) -> Result<Option<Date>, Rejection> {
    text.as_deref().map(parse_date).transpose()
}

/// List this party's accounts, or as an auditor everybody's
#[utoipa::path(get, path = "/v1/accounts", tag = "ledger", params(Listing, Proof), responses((status = OK, body = Ran<AccountPage>)))]
async fn accounts(caller: Caller, Query(list): Query<Listing>) -> Answer<AccountPage> {
    let at = moment(list.height, date(list.at)?);
    if let Some(height) = list.height {
        caller.gateway.client.require_block(height).await.map_err(|error| caller.gateway.read_failed(error))?;
    }
    caller.run(Operation::accounts(list.prefix, list.from, at, list.limit.unwrap_or(100))).await
}

#[derive(Deserialize, IntoParams)]
struct Dates {
    /// The first day in UTC, or instant.
    #[param(nullable = false, example = "2026-12-01")]
    since: Option<String>,
    /// The last.
    #[param(nullable = false, example = "2026-12-31")]
    until: Option<String>,
}

/// List an account's entries between two dates, oldest first
#[utoipa::path(get, path = "/v1/accounts/{name}/statement", tag = "ledger", params(Dates, Page, Proof), responses((status = OK, body = Ran<StatementPage>)))]
async fn statement(
    caller: Caller,
    Path(name): Path<String>,
    Query(dates): Query<Dates>,
    Query(page): Query<Page>,
) -> Answer<StatementPage> {
    let (period, from) =
        (period(date(dates.since)?, date(dates.until)?, None)?, page.from.as_deref().map(parse_cursor));
    caller.run(Operation::statement(name, period, from.transpose()?, page.limit.unwrap_or(100))).await
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum State {
    Open,
    Frozen,
    Closed,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewState {
    #[schema(inline)]
    state: State,
}

/// Close an empty account of this party's, or as its asset's issuer freeze one or lift that
#[utoipa::path(
    put,
    path = "/v1/accounts/{name}/state",
    tag = "ledger",
    params(Proof, Once),
    request_body = NewState,
    responses((status = OK, body = Ran<Nothing>))
)]
async fn set_account_state(caller: Caller, Path(name): Path<String>, Body(body): Body<NewState>) -> Answer<Nothing> {
    let state = match body.state {
        State::Open => AccountState::Open,
        State::Frozen => AccountState::Frozen,
        State::Closed => AccountState::Closed,
    };
    caller.run(Operation::set_account_state(name, state)).await
}

/// Read an asset's scale, issuer and cap
#[utoipa::path(get, path = "/v1/assets/{name}", tag = "ledger", params(Proof), responses((status = OK, body = Ran<Asset>)))]
async fn asset(caller: Caller, Path(name): Path<String>) -> Answer<Asset> {
    caller.run(Operation::asset(name)).await
}

#[derive(Deserialize, IntoParams)]
struct Numbers {
    /// The number of the first.
    #[param(minimum = 1, default = 1, nullable = false)]
    from: Option<u64>,
    #[param(minimum = 1, maximum = 1000, default = 100, nullable = false)]
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct Events {
    events: Vec<Event>,
    /// The `from` to ask with next. There is nothing newer for now if `events` is empty.
    next: u64,
}

/// List this party's events in order, with no gap
#[utoipa::path(get, path = "/v1/events", tag = "ledger", params(Numbers, Proof), responses((status = OK, body = Ran<Events>)))]
async fn events(caller: Caller, Query(page): Query<Numbers>) -> Answer<Events> {
    let from = page.from.unwrap_or(1);
    let view = |events: Vec<ledger::Event>| {
        let next = events.last().map_or(from, |last| last.number + 1);
        Ok(Events { events: events.into_iter().map(Into::into).collect(), next })
    };
    caller.run_as(Operation::events(None, from, page.limit.unwrap_or(100)), view).await
}
