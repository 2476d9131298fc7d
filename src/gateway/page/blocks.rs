//! Blocks, and the requests in them.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::{Query, State};
use maud::{Markup, html};
use quorate_app::ledger::{self, Op};
use quorate_client::{Archive, Error, Operation, OperationId};
use quorate_types::codec;
use quorate_types::crypto::PublicKey;
use quorate_types::message::{OpResult, Party};
use quorate_types::proof::{Applied, Block};
use serde::Deserialize;

use super::Detail;
use super::account::PAGE_ROWS;
use super::layout::{Page, Shown, date};
use super::links::{self, pager, url};
use crate::gateway::problem::Problem;
use crate::gateway::{Gateway, Shared};
use crate::render::describe;
use crate::render::request::Fate;

const OPERATIONS_ON_A_PAGE: usize = 50;
const CHARACTERS_IN_A_LIST: usize = 140;
const CHARACTERS_IN_FULL: usize = 2000;

fn shortened(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// One row of a list of blocks.
pub struct Summary {
    height: u64,
    time: u64,
    operations: usize,
    first: String,
}

impl From<Block> for Summary {
    fn from(block: Block) -> Self {
        let first = block.operations().next().map_or("Nothing new ran.".into(), |operation| {
            let (asked, outcome) = describe(&operation);
            [asked, outcome].map(|words| shortened(&words, CHARACTERS_IN_A_LIST)).join(": ")
        });
        Self { height: block.height(), time: block.time(), operations: block.operations().count(), first }
    }
}

/// Up to `count` of those that are kept, up to block `last`, oldest first.
pub async fn up_to(archive: &Archive, last: u64, count: u64) -> Result<Vec<Summary>, Error> {
    let head = archive.head().await?;
    let last = last.min(head.body.height.0);
    let from = async |first: u64| {
        let (mut follower, mut blocks) = (archive.follow(first), Vec::new());
        while first + (blocks.len() as u64) <= last {
            let fetched = archive.in_time(follower.fetch(&head)).await?.0.blocks;
            blocks.extend(fetched.into_iter().take_while(|block| block.height() <= last).map(Summary::from));
        }
        Ok(blocks)
    };
    match from(last.saturating_sub(count) + 1).await {
        Err(Error::Pruned { first_kept }) if first_kept <= last => from(first_kept).await,
        other => other,
    }
}

pub fn table(blocks: &[Summary], detail: Detail) -> Markup {
    html! {
        @if blocks.is_empty() { p { "There is no block yet." } } @else {
            .wide { table #blocks {
                tr { th .number { "Height" } th .extra { "Time (UTC)" } th .number .extra { "Operations" } th { "First operation" } }
                @for block in blocks.iter().rev() { tr {
                    td .number { @if detail == Detail::Contents { (links::block(block.height)) } @else { (block.height) } }
                    td .extra { (date(block.time)) }
                    td .number .extra { (block.operations) }
                    td .words { @if detail == Detail::Contents { (block.first) } @else { "Shown only with the token." } }
                } }
            } }
        }
    }
}

#[derive(Deserialize)]
pub struct Listing {
    last: Option<u64>,
}

pub async fn list(State(gateway): State<Shared>, Query(Listing { last }): Query<Listing>) -> Shown {
    let blocks = up_to(&gateway.archive, last.unwrap_or(u64::MAX), PAGE_ROWS.into()).await;
    let blocks = blocks.map_err(|error| gateway.error_page(error))?;
    let older = blocks.first().filter(|it| it.height > 1).map(|it| url("blocks", &[("last", &(it.height - 1))]));
    let pager = pager([("Newest", last.map(|_| "blocks".into())), ("Older", older)]);
    Ok(Page::new("Blocks", html! { h1 { "Blocks" } (table(&blocks, Detail::Contents)) (pager) }))
}

#[derive(Deserialize)]
pub struct Place {
    height: u64,
    #[serde(default)]
    from: usize,
}

pub async fn show(State(gateway): State<Shared>, Query(Place { height, from }): Query<Place>) -> Shown {
    let (block, own, head) = tokio::join!(gateway.block(height), own_party(&gateway), gateway.archive.head());
    let is_last = head.is_ok_and(|head| head.body.height.0 <= height);
    let block = block.map_err(|error| gateway.error_page(error))?;
    let mut counts = BTreeMap::<_, u32>::new();
    let mut place_of = |request| *counts.entry(request).and_modify(|count| *count += 1).or_insert(1) - 1;
    let all = Vec::from_iter(block.operations().map(|each| (place_of(each.request), each)));
    let id = |index, request| OperationId { request, index: (counts[&request] > 1).then_some(index) };
    let at = |height: u64, from: usize| url("block", &[("height", &height), ("from", &from)]);
    let next = Some(from.saturating_add(OPERATIONS_ON_A_PAGE)).filter(|&next| next < all.len());
    let previous = (from > 0).then(|| from.saturating_sub(OPERATIONS_ON_A_PAGE));
    let body = html! {
        h1 { "Block " (height) }
        dl {
            dt { "Time" } dd { (date(block.time())) " UTC" }
            dt { "Digest" } dd { code { (block.header.digest()) } }
            dt { "Operations" } dd { (all.len()) }
        }
        (pager([("Previous block", (height > 1).then(|| at(height - 1, 0))), ("Next block", (!is_last).then(|| at(height + 1, 0)))]))
        ol #operations start=(from.saturating_add(1)) {
            @for (index, each) in all.iter().skip(from).take(OPERATIONS_ON_A_PAGE) {
                (operation(each, own.as_ref(), links::request(id(*index, each.request))))
            }
        }
        (pager([("Earlier operations", previous.map(|it| at(height, it))), ("Later operations", next.map(|it| at(height, it)))]))
    };
    Ok(Page::new(format!("Block {height}"), body))
}

async fn own_party(gateway: &Gateway) -> Option<Party> {
    gateway.read(Operation::party()).await.ok()
}

/// Each quotation is a user's text. Side by side, two that run from right to left would otherwise swap places.
fn isolating_quotes(words: &str) -> Markup {
    let mut is_escaped = false;
    let is_quote = |character| {
        let was_escaped = is_escaped;
        is_escaped = character == '\\' && !was_escaped;
        character == '"' && !was_escaped
    };
    html! {
        @for (place, piece) in words.split(is_quote).enumerate() {
            @if place > 0 { "\"" }
            @if place % 2 == 1 { bdi { (piece) } } @else { (piece) }
        }
    }
}

fn operation(applied: &Applied<'_>, own: Option<&Party>, more: Markup) -> Markup {
    let ((asked, outcome), refused) =
        (describe(applied), matches!(applied.result, OpResult::Rejected(_) | OpResult::NoRoom));
    html! { li {
        (isolating_quotes(&shortened(&asked, CHARACTERS_IN_FULL))) ": "
        strong .refused[refused] { (isolating_quotes(&shortened(&outcome, CHARACTERS_IN_FULL))) }
        .related { (more) @if applied.application == ledger::ID { (related(applied, own, refused)) } }
    } }
}

/// A block names keys and not parties, so another party's transfer is found only if its first key sent it.
fn related(applied: &Applied<'_>, own: Option<&Party>, refused: bool) -> Markup {
    let is_own = |party: &&Party| party.keys.iter().chain(&party.retired).any(|key| *key == applied.client);
    let sender: &PublicKey = own.filter(is_own).map_or(&applied.client, |party| &party.id);
    let by_id = |id: &str| links::transfer(own.map(|party| &party.id), sender, id);
    let (transfer, accounts) = match codec::decode(applied.operation) {
        Ok(Op::Transfer(made)) => {
            (Some(by_id(&made.id)), made.legs.into_iter().flat_map(|leg| [leg.from, leg.to]).collect())
        }
        Ok(Op::Post { id } | Op::Void { id } | Op::Find { id }) => (Some(by_id(&id)), BTreeSet::new()),
        Ok(Op::Settle { transfer, .. } | Op::Show(transfer)) => (Some(links::reference(transfer)), BTreeSet::new()),
        Ok(Op::Open(ledger::NewAccount { name, .. }) | Op::SetState { name, .. } | Op::Account { name }) => {
            (None, [name].into())
        }
        _ => (None, BTreeSet::new()),
    };
    html! {
        @if let Some(link) = transfer.filter(|_| !refused) { span { "transfer " (link) } }
        @for name in &accounts { span { "account " (links::account(name)) } }
    }
}

#[derive(Deserialize)]
pub struct Which {
    id: String,
}

pub async fn request(State(gateway): State<Shared>, Query(which): Query<Which>) -> Shown {
    let id: OperationId = which.id.parse().map_err(Problem::bad_request)?;
    let failed = |error| gateway.error_page(error);
    let (receipt, own) = tokio::join!(gateway.archive.receipt(id.request), own_party(&gateway));
    let body = match receipt {
        Ok(receipt) => html! {
            dl {
                dt { "Block" } dd { (links::block(receipt.height())) ", " (date(receipt.time())) " UTC" }
                dt { "Key" } dd { code { (receipt.inclusion.request.client()) } }
            }
            @let count = receipt.operations().count();
            ol #operations start=(id.index.unwrap_or(0).saturating_add(1)) {
                @for each in id.pick(receipt.operations()).map_err(failed)? { (operation(&each, own.as_ref(), html! {})) }
            }
            @if id.index.is_some() && count > 1 {
                p { "It is one of " (count) " operations in its " (links::request(id.request.into())) "." }
            }
            p { a href=(url("receipt", &[("request", &id)])) { "Download a receipt" } }
        },
        Err(_) => html! { pre .plain { (Fate::of(id, &gateway.client, &gateway.archive).await.map_err(failed)?) } },
    };
    Ok(Page::new("Request", html! { h1 { "Request" } p { code { (id) } } (body) }))
}
