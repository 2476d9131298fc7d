//! The list of accounts, and one account with its history.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::{Query, State};
use futures_util::future::join_all;
use maud::{Markup, html};
use quorate_app::ledger::{AccountPage, Amount, Entry, Leg, MAX_PAGE_ENTRIES, Moment};
use quorate_client::{Error, Operation};
use quorate_types::crypto::PublicKey;
use serde::Deserialize;

use super::chart;
use super::layout::{Page, Shown, Unit, date, metadata, text};
use super::links::{self, pager, url};
use crate::gateway::problem::Problem;
use crate::gateway::{Gateway, Shared};
use crate::render::ledger::{parse_cursor, state_name};

pub const PAGE_ROWS: u32 = 25;

#[derive(Deserialize)]
pub struct Listing {
    #[serde(default)]
    prefix: String,
    #[serde(default)]
    from: String,
}

pub async fn list(State(gateway): State<Shared>, Query(Listing { prefix, from }): Query<Listing>) -> Shown {
    let page = gateway.read(Operation::accounts(&prefix, &from, Moment::NOW, PAGE_ROWS)).await?;
    let heading = if page.of_all_parties { "Accounts" } else { "This party's accounts" };
    Ok(Page::new(heading, html! { h1 { (heading) } (table(&gateway, &page, &prefix, !from.is_empty()).await) }))
}

pub async fn table(gateway: &Gateway, page: &AccountPage, prefix: &str, is_later: bool) -> Markup {
    let assets = BTreeSet::from_iter(page.accounts.iter().map(|account| account.asset.as_str()));
    let units = join_all(assets.iter().map(|asset| gateway.unit(asset))).await;
    let units = BTreeMap::from_iter(assets.into_iter().zip(units));
    let from = |name: &str| url("accounts", &[("prefix", &prefix), ("from", &name)]);
    html! {
        @if page.accounts.is_empty() { p { "There is none." } } @else {
            .wide { table #accounts {
                tr { th { "Name" } th .extra { "State" } th .number { "Balance" } }
                @for account in &page.accounts { tr {
                    td .words { (links::account(&account.name)) }
                    td .extra { (state_name(account.state)) }
                    td .number { (units[account.asset.as_str()].amount(account.balance)) }
                } }
            } }
        }
        (pager([("First", is_later.then(|| from(""))), ("Next", page.next.as_deref().map(from))]))
    }
}

#[derive(Deserialize)]
pub struct Which {
    name: String,
    from: Option<String>,
}

pub async fn show(State(gateway): State<Shared>, Query(Which { name, from }): Query<Which>) -> Shown {
    let from = from.as_deref().map(parse_cursor).transpose().map_err(Problem::from)?;
    let (account, payee, listed) = tokio::join!(
        gateway.client.run(Operation::account(&name)),
        gateway.read(Operation::payee(&name)),
        gateway.read(Operation::accounts(&name, &name, Moment::NOW, 1))
    );
    let heading = html! { h1 { "Account " (text(&name)) } };
    let account = match (account, &payee) {
        (Ok(reply), _) => reply.result,
        (Err(Error::Rejected(_)), Ok(payee)) => {
            let facts = html! { dl {
                dt { "Asset" } dd { (text(&payee.asset)) }
                dt { "Owner" } dd { code { (payee.owner) } }
                dt { "State" } dd { (state_name(payee.state)) }
            } };
            let note =
                html! { p .plain { "It is another party's, so this key may not see its balance or its history." } };
            return Ok(Page::new(name, html! { (heading) (facts) (note) }));
        }
        (Err(error), _) => return Err(gateway.error_page(error)),
    };
    let (unit, own, page, latest) = tokio::join!(
        gateway.unit(&account.asset),
        gateway.party(),
        gateway.read(Operation::history(&name, from, PAGE_ROWS)),
        gateway.read(Operation::history(&name, None, MAX_PAGE_ENTRIES))
    );
    let (page, latest, listed) = (page?, latest?, listed.unwrap_or_default().accounts);
    let newest = from.map(|_| url("account", &[("name", &name)]));
    let older = page.next.map(|next| url("account", &[("name", &name), ("from", &hex::encode(next))]) + "#history");
    let body = html! {
        (heading)
        dl {
            dt { "Balance" } dd #balance { strong { (unit.amount(account.balance)) } }
            dt { "Of that, held" } dd { (unit.amount(account.held)) }
            dt { "Owner" } dd { code { (account.owner) } @if own == Some(&account.owner) { " (this party)" } }
            @if let Ok(payee) = payee { dt { "State" } dd { (state_name(payee.state)) } }
            @if account.overdraft { dt { "Overdraft" } dd { "It may go below zero." } }
            @for it in listed.iter().filter(|it| it.name == name) { (metadata(&it.metadata)) }
        }
        (chart::balance(&latest, &unit))
        h2 #history { "History" }
        @if page.entries.is_empty() { p { "Nothing has been posted to it." } } @else {
            .wide { table #entries {
                tr {
                    th .extra { "Time (UTC)" } th .number .extra { "Block" } th { "Transfer" }
                    th .number { "Change" } th .number { "Balance" }
                }
                @for entry in &page.entries { (row(entry, &name, &unit, own)) }
            } }
        }
        (pager([("Newest", newest), ("Older", older)]))
    };
    Ok(Page::new(name, body))
}

fn row(
    Entry { sender, transfer, posted, balance, .. }: &Entry,
    name: &str,
    unit: &Unit,
    own: Option<&PublicKey>,
) -> Markup {
    let signed = |leg: &Leg| if leg.to == name { leg.amount } else { -leg.amount };
    let change = transfer.legs.iter().map(signed).fold(0, Amount::wrapping_add);
    let others = BTreeSet::from_iter(
        transfer.legs.iter().map(|it| if it.to == name { ("from", &it.from) } else { ("to", &it.to) }),
    );
    html! { tr {
        td .extra { (date(posted.time)) }
        td .number .extra { (links::block(posted.height)) }
        td .words {
            (links::transfer(own, sender, &transfer.id))
            @for (way, other) in others { " " (way) " " (links::account(other)) }
            @if !transfer.memo.is_empty() { br; small { (text(&transfer.memo)) } }
        }
        td .number { span .amount { @if change > 0 { "+" } (unit.number(change)) } }
        td .number { span .amount { (unit.number(*balance)) } }
    } }
}
