//! The cluster page. It is made here, where all text is escaped, and its script only fetches it again.

mod panel;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;
use axum::{Form, Router};
use maud::{DOCTYPE, Markup, html};
use serde::Deserialize;

use super::{Gateway, Shared};

/// Whether the page shows what operations did.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Outline,
    Contents,
}

pub fn routes(detail: Detail) -> Router<Shared> {
    let panel = async move |State(gateway): State<Shared>| Html(panel::render(&gateway, detail).await.into_string());
    Router::new()
        .route("/", get(move |gateway| show(gateway, detail)).post(move |gateway, form| check(gateway, detail, form)))
        .route("/panel", get(panel))
        .route("/page.css", get(([(CONTENT_TYPE, "text/css")], include_str!("page.css"))))
        .route("/page.js", get(([(CONTENT_TYPE, "text/javascript")], include_str!("page.js"))))
}

#[derive(Deserialize)]
struct Pasted {
    receipt: String,
}

async fn show(State(gateway): State<Shared>, detail: Detail) -> Html<String> {
    page(&gateway, detail, "", html! {}).await
}

async fn check(State(gateway): State<Shared>, detail: Detail, Form(Pasted { receipt }): Form<Pasted>) -> Html<String> {
    let verdict = match gateway.verify(&receipt) {
        Ok(verdict) => html! { pre #verdict .good role="status" { (verdict) } },
        Err(problem) => html! { pre #verdict .bad role="alert" { "Not verified: " (problem.error) } },
    };
    page(&gateway, detail, &receipt, verdict).await
}

async fn page(gateway: &Gateway, detail: Detail, pasted: &str, verdict: Markup) -> Html<String> {
    let (panel, cluster) = (panel::render(gateway, detail).await, gateway.archive.cluster());
    let members = cluster.members();
    let name = format!("{:.16}", members.cluster());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Quorate " (name) }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="page.css";
                script type="module" src="page.js" {}
            }
            body {
                header {
                    h1 { "Quorate cluster " code { (name) } }
                    p { (members) ". " a href="openapi.json" { "API description" } }
                }
                p #stale .bad role="alert" hidden { "The gateway does not answer, so this is out of date." }
                main #panel { (panel) }
                section #receipts {
                    h2 { label for="receipt" { "Check a receipt" } }
                    (verdict)
                    form method="post" action="#receipts" {
                        textarea #receipt name="receipt" rows="6" required spellcheck="false" placeholder="Paste its JSON" { (pasted) }
                        button { "Check" }
                    }
                }
            }
        }
    };
    Html(page.into_string())
}
