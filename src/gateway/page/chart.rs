//! An account's balance over time.

use maud::{Markup, html};
use quorate_app::ledger::{Amount, Statement};

use super::layout::{Unit, date};

/// The drawing is stretched to the page, so its labels are ordinary text around it.
const SIZE: f64 = 1000.0;

pub fn balance(history: &Statement, unit: &Unit) -> Markup {
    let (Some(newest), Some(oldest)) = (history.entries.first(), history.entries.last()) else { return html! {} };
    let is_whole = history.next.is_none();
    let balances = || history.entries.iter().map(|entry| entry.balance).chain(is_whole.then_some(0));
    let (low, high) = (balances().min().unwrap_or(0), balances().max().unwrap_or(0));
    // A block's date goes back when wrong clocks are put right.
    let (start, end) = (oldest.posted.time, newest.posted.time.max(oldest.posted.time));
    let x = |time: u64| SIZE * (0.03 + 0.94 * (time.clamp(start, end) - start) as f64 / (end - start).max(1) as f64);
    let y = |balance: Amount| SIZE * high.abs_diff(balance) as f64 / high.abs_diff(low).max(1) as f64;
    let mut path = format!("M0 {:.0}", y(if is_whole { 0 } else { oldest.balance }));
    path.extend(history.entries.iter().rev().map(|it| format!("H{:.0}V{:.0}", x(it.posted.time), y(it.balance))));
    html! {
        h2 { "Balance over time" }
        figure #chart {
            .scale { span { (unit.number(high)) } span { (unit.number(low)) } }
            svg viewBox={ "0 0 " (SIZE) " " (SIZE) } preserveAspectRatio="none" role="img" aria-label="The balance after each entry" {
                path d={ (path) "H" (SIZE) } {}
            }
            .dates { (date(start)) (date(end)) }
        }
        @if !is_whole { p { "This shows the latest " (history.entries.len()) " entries." } }
    }
}
