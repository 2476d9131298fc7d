//! The links between the explorer's pages.

use std::fmt::Display;

use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use quorate_app::ledger::Ref;
use quorate_client::OperationId;
use quorate_types::crypto::PublicKey;

use super::layout::text;

pub fn url(page: &str, parameters: &[(&str, &dyn Display)]) -> String {
    let pair = |(name, value): &(&str, &dyn Display)| {
        format!("{name}={}", utf8_percent_encode(&value.to_string(), NON_ALPHANUMERIC))
    };
    format!("{page}?{}", Vec::from_iter(parameters.iter().map(pair)).join("&"))
}

pub fn account(name: &str) -> Markup {
    html! { a href=(url("account", &[("name", &name)])) { (text(name)) } }
}

pub fn block(height: u64) -> Markup {
    html! { a href=(url("block", &[("height", &height)])) { (height) } }
}

pub fn request(id: OperationId) -> Markup {
    html! { a href=(url("request", &[("id", &id)])) { "request" } }
}

pub fn reference(reference: Ref) -> Markup {
    html! { a href=(url("transfer", &[("ref", &reference)])) { code { (format!("{reference:.16}")) } } }
}

/// This party's own goes by its id, which version 1 of the rules can look up too.
pub fn transfer(own: Option<&PublicKey>, sender: &PublicKey, id: &str) -> Markup {
    let target = match own == Some(sender) {
        true => url("transfer", &[("id", &id)]),
        false => url("transfer", &[("ref", &Ref::of(sender, id))]),
    };
    html! { a href=(target) { (text(id)) } }
}

pub fn pager(links: [(&str, Option<String>); 2]) -> Markup {
    html! { p .pager { @for (label, target) in links { @if let Some(target) = target { a href=(target) { (label) } } } } }
}
