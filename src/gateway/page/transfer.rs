//! One transfer, and receipts to download.

use axum::extract::{Query, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use maud::{Markup, html};
use quorate_app::ledger::{Details, Ref, Standing, Status, Transfer};
use quorate_client::{Error, Operation, OperationId, Proven};
use quorate_types::proof::Receipt;
use serde::Deserialize;

use super::layout::{Page, Shown, Unit, date, metadata, text};
use super::links::{self, url};
use crate::gateway::problem::Problem;
use crate::gateway::{Gateway, Shared};

/// One of these names it. The id is this party's own.
#[derive(Deserialize)]
pub struct Which {
    #[serde(rename = "ref")]
    reference: Option<String>,
    id: Option<String>,
    request: Option<String>,
}

impl Which {
    async fn reference(&self, gateway: &Gateway) -> Result<Ref, Page> {
        match (&self.reference, &self.id) {
            (Some(reference), _) => Ok(reference.parse().map_err(Problem::from)?),
            (_, Some(id)) => Ok(Ref::of(&gateway.client.party_id().await.map_err(|it| gateway.error_page(it))?, id)),
            _ => Err(Problem::bad_request("give a transfer's ref or id").into()),
        }
    }
}

pub async fn show(State(gateway): State<Shared>, Query(which): Query<Which>) -> Shown {
    let reference = which.reference(&gateway).await?;
    let details = match (gateway.client.run(Operation::transfer_by_ref(reference)).await, &which.id) {
        (Ok(reply), _) => reply.result,
        (Err(error), Some(id)) if error.needs_upgrade() => {
            let (transfer, standing) = gateway.read(Operation::find_transfer(id)).await?;
            return Ok(page(&transfer, standing, reference, None, url("receipt", &[("id", id)])));
        }
        (Err(error), _) => return Err(gateway.error_page(error)),
    };
    let units = join_all(details.assets.iter().map(|asset| gateway.unit(asset))).await;
    let receipt = url("receipt", &[("ref", &reference)]);
    Ok(page(&details.transfer, details.standing, reference, Some((&details, &units)), receipt))
}

fn verdict(Standing { status, height, time, .. }: Standing) -> Markup {
    let (class, words) = match status {
        Status::Posted => ("good", "Posted: the money has moved."),
        Status::Held => ("warn", "Held: the money is reserved, and nothing has been paid."),
        Status::Offered => ("warn", "Offered: nothing has been paid."),
        Status::Voided => ("plain", "Voided: nothing was paid."),
        _ => ("plain", "Expired: nothing was paid."),
    };
    html! { p #standing class=(class) { strong { (words) } " Block " (links::block(height)) ", " (date(time)) " UTC." } }
}

/// Version 1 of the rules gives no details.
fn page(
    transfer: &Transfer,
    standing: Standing,
    reference: Ref,
    more: Option<(&Details, &[Unit])>,
    receipt: String,
) -> Page {
    let amount = |leg: usize, amount| more.map_or(html! { (amount) }, |(_, units)| units[leg].amount(amount));
    let body = html! {
        h1 { "Transfer " (text(&transfer.id)) }
        (verdict(standing))
        .wide { table #legs {
            tr { th { "From" } th { "To" } th .number { "Amount" } }
            @for (place, leg) in transfer.legs.iter().enumerate() { tr {
                td .name { (links::account(&leg.from)) }
                td .name { (links::account(&leg.to)) }
                td .number {
                    (amount(place, standing.part.unwrap_or(leg.amount)))
                    @if standing.part.is_some() { br; small { "of " (amount(place, leg.amount)) " held" } }
                    @if let Some(back) = more.map(|(details, _)| details.reversed[place]).filter(|&back| back > 0) {
                        br; small { (amount(place, back)) " paid back" }
                    }
                }
            } }
        } }
        dl {
            @if !transfer.memo.is_empty() { dt { "Memo" } dd { (text(&transfer.memo)) } }
            dt { "Ref" } dd { code { (reference) } }
            @if let Some(settler) = &transfer.settler { dt { "Settler" } dd { (links::account(settler)) } }
            @if let Some(reversal) = transfer.reverses { dt { "Pays back" } dd { (links::reference(reversal.of)) } }
            @if let Some((details, _)) = more {
                dt { "Sender" } dd { code { (details.sender) } }
                @if let Some(expiry) = details.expiry { dt { "Expires" } dd { (date(expiry)) " UTC" } }
                @for party in &details.awaiting { dt { "Waits for" } dd { code { (party) } } }
            }
            (metadata(&transfer.metadata))
        }
        p { a href=(receipt) { "Download a receipt" } }
    };
    Page::new(&transfer.id, body)
}

fn proof<T>(proven: Result<Proven<T>, Error>) -> Result<Receipt, Error> {
    proven.and_then(|Proven { result, receipt, .. }| result.map(|_| receipt))
}

/// A transfer's is of a read, so that its payee can have one too, and it shows only what this party may see.
pub async fn receipt(State(gateway): State<Shared>, Query(which): Query<Which>) -> Result<Response, Page> {
    let client = &gateway.client;
    let receipt = match (&which.request, &which.id) {
        (Some(id), _) => {
            client.receipt_of(&gateway.archive, id.parse::<OperationId>().map_err(Problem::bad_request)?).await
        }
        (_, Some(id)) => proof(client.prove(Operation::find_transfer(id)).await),
        _ => proof(client.prove(Operation::transfer_by_ref(which.reference(&gateway).await?)).await),
    };
    let receipt = receipt.map_err(|error| gateway.error_page(error))?;
    let name = format!("attachment; filename=\"receipt-{:.12}.json\"", receipt.request().digest);
    Ok(([(CONTENT_TYPE, "application/json"), (CONTENT_DISPOSITION, &name)], receipt.to_json() + "\n").into_response())
}
