//! What every page has around it, and the parts that several share.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use quorate_app::ledger::{Amount, Metadata};
use quorate_client::{Error, Operation};
use quorate_types::text::printable;

use super::Detail;
use crate::gateway::Gateway;
use crate::gateway::problem::Problem;

pub struct Page {
    status: StatusCode,
    detail: Detail,
    title: String,
    body: Markup,
}

/// An error is a page too.
pub type Shown = Result<Page, Page>;

impl Page {
    pub fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { status: StatusCode::OK, detail: Detail::Contents, title: title.into(), body }
    }

    pub fn with_detail(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }
}

impl From<Problem> for Page {
    fn from(Problem { status, error, .. }: Problem) -> Self {
        let heading = if status == StatusCode::NOT_FOUND { "Not found" } else { "This cannot be shown" };
        Self { status, ..Self::new(heading, html! { h1 { (heading) } p .warn role="alert" { (text(&error)) } }) }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (printable(self.title.as_bytes())) " · Quorate" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href="page.css";
                }
                body {
                    nav {
                        a href="./" { "Cluster" }
                        @if self.detail == Detail::Contents {
                            a href="accounts" { "Accounts" }
                            a href="blocks" { "Blocks" }
                        } @else {
                            a href="/" { "Sign in to explore" }
                        }
                        a href="openapi.json" { "API" }
                        @if self.detail == Detail::Contents {
                            form action="search" role="search" {
                                input type="search" name="q" required aria-label="Search" placeholder="Account, transfer, request or block";
                                button { "Find" }
                            }
                        }
                    }
                    main { (self.body) }
                }
            }
        };
        (self.status, fragment(page)).into_response()
    }
}

pub fn fragment(markup: Markup) -> Html<String> {
    Html(markup.into_string())
}

impl Gateway {
    pub(super) fn error_page(&self, error: Error) -> Page {
        match error.needs_upgrade() {
            true => Problem::of("invalid", "this needs version 2 of the rules: quorate admin upgrade").into(),
            false => self.read_failed(error).into(),
        }
    }

    pub(super) async fn read<T>(&self, operation: Operation<T>) -> Result<T, Page> {
        self.client.run(operation).await.map(|reply| reply.result).map_err(|error| self.error_page(error))
    }

    pub(super) async fn unit(&self, asset: &str) -> Unit {
        let registration = self.read(Operation::asset(asset)).await.ok().and_then(|asset| asset.registration);
        Unit { asset: asset.into(), scale: registration.map_or(0, |it| it.scale.into()) }
    }
}

/// A user's text, which can neither hide nor reorder what is around it.
pub fn text(text: &str) -> Markup {
    html! { bdi { (printable(text.as_bytes())) } }
}

pub fn date(unix: u64) -> Markup {
    let instant = crate::render::time(unix);
    html! { time datetime=(instant) { (instant[..10]) " " (instant[11..19]) } }
}

pub fn metadata(metadata: &Metadata) -> Markup {
    html! { @for (name, value) in metadata { dt .given { (text(name)) } dd { (text(value)) } } }
}

/// An asset, with how many of its digits come after the point.
pub struct Unit {
    pub asset: String,
    scale: usize,
}

impl Unit {
    pub fn number(&self, amount: Amount) -> String {
        let digits = format!("{:0>width$}", amount.unsigned_abs(), width = self.scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - self.scale);
        format!("{}{whole}{}{fraction}", if amount < 0 { "-" } else { "" }, if self.scale > 0 { "." } else { "" })
    }

    pub fn amount(&self, amount: Amount) -> Markup {
        html! { span .amount { (self.number(amount)) } " " (text(&self.asset)) }
    }
}
