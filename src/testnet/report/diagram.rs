//! Draws the votes around a violation: a lane for each replica, and a row for each vote, with time running down.

use maud::{Markup, html};

use super::Run;

const HEADING: usize = 22;
const ROW: usize = 34;
const COLOURS: usize = 4;

pub fn diagram(run: &Run) -> Markup {
    let ends = run.messages.iter().flat_map(|message| message.to.iter().chain([&message.from]));
    let lanes = ends.map(|id| id + 1).fold(run.replicas, u16::max);
    let x = |id: u16| format!("{:.1}%", 100.0 * (f64::from(id) + 0.5) / f64::from(lanes));
    let mut batches = Vec::new();
    for batch in run.messages.iter().filter_map(|message| message.batch.as_ref()) {
        batches.extend((!batches.contains(&batch)).then_some(batch));
    }
    let colour = |batch: Option<&String>| {
        batches.iter().position(|known| Some(*known) == batch).map(|place| format!("series-{}", place % COLOURS))
    };
    let height = HEADING + ROW * run.messages.len() + 8;
    html! {
        h3 { "The votes around the violation" }
        p.note { "Time runs down. A dot is the sender, and each arrow a replica that it sent to. Colours tell batches apart." }
        svg.votes height=(height) role="img" aria-label="The votes around the violation" {
            @for id in 0..lanes {
                text.liar[run.faulty.contains(&id)] x=(x(id)) y="12" text-anchor="middle" {
                    @if lanes <= 5 { "replica " } (id)
                }
                line.grid x1=(x(id)) x2=(x(id)) y1=(HEADING - 4) y2=(height) {}
            }
            @for (row, message) in run.messages.iter().enumerate() {
                @let y = HEADING + ROW * row + 24;
                g class=[colour(message.batch.as_ref())] {
                    text x="0" y=(y - 9) {
                        (format!("{:.3} s  ", message.at_s)) (message.what)
                        @if let Some(batch) = &message.batch { (format!(", batch {batch:.6}")) }
                    }
                    @for &to in &message.to {
                        line x1=(x(message.from)) x2=(x(to)) y1=(y) y2=(y) {}
                        svg x=(x(to)) y=(y) { polygon points=(if to < message.from { "0,0 8,-4 8,4" } else { "0,0 -8,-4 -8,4" }) {} }
                    }
                    circle cx=(x(message.from)) cy=(y) r="4" {}
                }
            }
        }
    }
}
