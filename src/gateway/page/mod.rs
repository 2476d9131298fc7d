//! The cluster's page and the explorer. They are made here, where all text is escaped.

mod account;
mod blocks;
mod chart;
mod layout;
mod links;
mod panel;
mod search;
mod transfer;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Gateway, Shared};
use crate::render::chain::Proved;
use layout::Page;

/// Another site may link to these, since showing one makes no block.
pub const LINKABLE: [&str; 4] = ["/", "/account", "/transfer", "/block"];

/// Whether the page shows what operations did.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Outline,
    Contents,
}

pub fn routes(detail: Detail) -> Router<Shared> {
    let panel = async move |State(gateway): State<Shared>| layout::fragment(panel::render(&gateway, detail).await);
    let status = Router::new()
        .route("/", get(move |gateway| show(gateway, detail)).post(move |gateway, form| check(gateway, detail, form)))
        .route("/panel", get(panel))
        .route("/page.css", get(([(CONTENT_TYPE, "text/css")], include_str!("page.css"))))
        .route("/page.js", get(([(CONTENT_TYPE, "text/javascript")], include_str!("page.js"))));
    if detail == Detail::Outline {
        return status;
    }
    status
        .route("/search", get(search::search))
        .route("/accounts", get(account::list))
        .route("/account", get(account::show))
        .route("/transfer", get(transfer::show))
        .route("/receipt", get(transfer::receipt))
        .route("/blocks", get(blocks::list))
        .route("/block", get(blocks::show))
        .route("/request", get(blocks::request))
}

#[derive(Deserialize)]
struct Pasted {
    receipt: String,
}

async fn show(State(gateway): State<Shared>, detail: Detail) -> Page {
    page(&gateway, detail, "", html! {}).await
}

async fn check(State(gateway): State<Shared>, detail: Detail, Form(Pasted { receipt }): Form<Pasted>) -> Page {
    let verdict = match gateway.verify(&receipt) {
        Ok(verdict) => match verdict.outcome {
            Proved::Paid => html! { pre #verdict .good role="status" { (verdict) } },
            // Only a payment is green.
            Proved::Ran => html! { pre #verdict .plain role="status" { (verdict) } },
            Proved::NotPaid | Proved::PartlyRefused => html! { pre #verdict .warn role="alert" { (verdict) } },
            Proved::Refused => html! { pre #verdict .bad role="alert" { (verdict) } },
        },
        Err(problem) => html! { pre #verdict .bad role="alert" { "Not verified: " (problem.error) } },
    };
    page(&gateway, detail, &receipt, verdict).await
}

async fn page(gateway: &Gateway, detail: Detail, pasted: &str, verdict: Markup) -> Page {
    let body = html! {
        p #stale .bad role="alert" hidden { "The gateway does not answer, so this is out of date." }
        p #locked .bad role="alert" hidden {
            "The gateway's token has changed, so this is out of date. "
            a href="/" { "Sign in with the new token" } ", or open the link that it now prints."
        }
        #panel { (panel::render(gateway, detail).await) }
        section #receipts {
            h2 { label for="receipt" { "Check a receipt" } }
            (verdict)
            form method="post" action="#receipts" autocomplete="off" {
                textarea #receipt name="receipt" rows="6" required spellcheck="false" placeholder="Paste its JSON" { (pasted) }
                button { "Check" }
            }
        }
        script type="module" src="page.js" {}
    };
    Page::new(format!("{:.16}", gateway.archive.cluster().members().cluster()), body).with_detail(detail)
}
