//! Finds whatever a piece of text names, among what the gateway's key may see.

use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use quorate_app::ledger::{Moment, Ref};
use quorate_client::{Error, Operation, OperationId};
use serde::Deserialize;

use super::account::{self, PAGE_ROWS};
use super::layout::{Page, text};
use super::links::url;
use crate::gateway::{Gateway, Shared};

#[derive(Deserialize)]
pub struct Search {
    q: String,
}

/// Only a refusal means that there is no such thing. An outage must not pass for that.
async fn find<T>(gateway: &Gateway, operation: Operation<T>) -> Result<Option<T>, Error> {
    match gateway.client.run(operation).await {
        Err(Error::Rejected(_)) => Ok(None),
        found => Ok(Some(found?.result)),
    }
}

pub async fn search(State(gateway): State<Shared>, Query(Search { q }): Query<Search>) -> Result<Response, Page> {
    let (q, gateway) = (q.trim(), &*gateway);
    let by_ref = async {
        let Ok(reference) = q.parse::<Ref>() else { return Ok(None) };
        find(gateway, Operation::transfer_by_ref(reference)).await
    };
    let block = async {
        let Ok(height @ 1..) = q.parse::<u64>() else { return Ok(false) };
        Ok(height <= gateway.archive.height().await?)
    };
    let (account, payee, own, by_ref, block, listed) = tokio::try_join!(
        find(gateway, Operation::account(q)),
        find(gateway, Operation::payee(q)),
        find(gateway, Operation::find_transfer(q)),
        by_ref,
        block,
        find(gateway, Operation::accounts(q, "", Moment::NOW, PAGE_ROWS))
    )
    .map_err(|error| gateway.error_page(error))?;
    let candidates = [
        (account.is_some() || payee.is_some(), "Account", "account", "name"),
        (own.is_some(), "Transfer", "transfer", "id"),
        (by_ref.is_some(), "Transfer", "transfer", "ref"),
        (q.parse::<OperationId>().is_ok(), "Request", "request", "id"),
        (block, "Block", "block", "height"),
    ];
    let target = |(found, kind, page, name): (bool, _, _, _)| found.then(|| (kind, url(page, &[(name, &q)])));
    let found = Vec::from_iter(candidates.into_iter().filter_map(target));
    let listed = listed.filter(|page| page.accounts.iter().any(|account| account.name != q));
    if let ([(_, only)], None) = (&found[..], &listed) {
        return Ok(Redirect::to(only).into_response());
    }
    let body = html! {
        h1 { "Search for " (text(q)) }
        ul #found { @for (kind, target) in &found { li { a href=(target) { (kind) " " (text(q)) } } } }
        @if let Some(page) = &listed {
            h2 { "Accounts that start with it" }
            (account::table(gateway, page, q, false).await)
        } @else if found.is_empty() {
            p #nothing .plain {
                "Nothing that this key may see goes by that. Give an account's name or the start of one, a transfer's ref, "
                "the id of one of this party's transfers, a request's id, or a block's height."
            }
        }
    };
    Ok(Page::new("Search", body).into_response())
}
