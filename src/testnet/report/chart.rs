//! Draws a run's measures against time, with its faults shaded and its view changes marked.
//!
//! Widths are in percent and heights in pixels, so that text keeps its size on any screen.

use maud::{Markup, html};

use super::{Run, Sample};

const TOP: f64 = 8.0;
const AXIS: f64 = 22.0;
const LANE: f64 = 18.0;
/// In percent. The numbers of faults that begin closer than this are stacked.
const NUMBER_WIDTH: f64 = 5.0;
/// More faults than this are shaded, and not numbered.
const MAX_NUMBERED: usize = 40;

pub type Series = (&'static str, fn(&Sample) -> Option<f64>);

/// 1, 2 or 5 times a power of ten, such that `count` of them reach `most`.
fn step(most: f64, count: f64) -> f64 {
    let least = (most / count).max(0.001);
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].map(|factor| factor * power).into_iter().find(|&step| step >= least).unwrap_or(10.0 * power)
}

fn multiples(step: f64, most: f64) -> impl Iterator<Item = f64> {
    (0..=(most / step + 1e-9) as u32).map(move |count| (f64::from(count) * step * 1000.0).round() / 1000.0)
}

fn tidy(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}

fn x(run: &Run, seconds: f64) -> f64 {
    tidy(100.0 * (seconds / run.seconds).min(1.0))
}

fn percent(share: f64) -> String {
    format!("{}%", tidy(share))
}

fn frame(run: &Run, label: &str, bottom: f64, content: Markup) -> Markup {
    html! {
        svg.chart height=(bottom + AXIS) role="img" aria-label=(label) {
            @for (number, episode) in (1usize..).zip(&run.events) {
                @let (from, until) = (x(run, episode.at_s), x(run, episode.until_s.unwrap_or(run.seconds)));
                rect.fault x=(percent(from)) y=(TOP) width=(percent((until - from).max(0.5))) height=(bottom - TOP) {
                    title { (episode.what) }
                }
                @if run.events.len() <= MAX_NUMBERED {
                    @let close = run.events[..number - 1].iter().filter(|it| from - x(run, it.at_s) < NUMBER_WIDTH);
                    text.number x=(percent(from)) dx="4" y=(TOP + 12.0 * (close.count() + 1) as f64) { (number) }
                }
            }
            @for seconds in multiples(step(run.seconds, 6.0), run.seconds) {
                text x=(percent(x(run, seconds))) y=(bottom + 15.0) text-anchor="middle" { (seconds) " s" }
            }
            (content)
            @for term in run.leaders.iter().skip(1) {
                @let at = percent(x(run, term.from_s));
                line.change x1=(at) x2=(at) y1=(TOP) y2=(bottom) {
                    title { "epoch " (term.epoch) ", view " (term.view) ": replica " (term.leader) " leads" }
                }
            }
            @if let Some(fork) = &run.fork {
                @let at = x(run, fork.at_s);
                @let (side, gap) = if at < 50.0 { ("start", 4) } else { ("end", -4) };
                line.fork x1=(percent(at)) x2=(percent(at)) y1=(TOP) y2=(bottom) {}
                text.fork x=(percent(at)) dx=(gap) y=(bottom - 4.0) text-anchor=(side) { "fork" }
            }
        }
    }
}

pub fn lines(run: &Run, title: &str, height: f64, series: &[Series]) -> Markup {
    let most = series.iter().flat_map(|(_, value)| run.timeline.iter().filter_map(value)).fold(1.0, f64::max);
    let step = step(most, 4.0);
    let top = (most / step).ceil() * step;
    let y = |value: f64| tidy(TOP + height * (1.0 - value / top));
    // A gap in the data is a gap in the line.
    let path = |value: fn(&Sample) -> Option<f64>| {
        let stretches = run.timeline.split(|sample| value(sample).is_none()).filter(|part| !part.is_empty());
        let point = |sample: &Sample| format!("{},{}", x(run, sample.at_s), y(value(sample).unwrap_or(0.0)));
        String::from_iter(stretches.map(|part| format!("M{}h0", Vec::from_iter(part.iter().map(point)).join(" "))))
    };
    let content = html! {
        @for value in multiples(step, top) {
            line.grid x1="0" x2="100%" y1=(y(value)) y2=(y(value)) {}
            text x="-6" y=(y(value) + 4.0) text-anchor="end" { (value) }
        }
        svg viewBox=(format!("0 0 100 {}", TOP + height)) height=(TOP + height) preserveAspectRatio="none" {
            @for (number, (_, value)) in series.iter().enumerate() {
                path class=(format!("series-{number}")) d=(path(*value)) {}
            }
        }
    };
    html! {
        h3 {
            (title)
            @for (number, (name, _)) in series.iter().enumerate().filter(|_| series.len() > 1) {
                " " small class=(format!("series-{number}")) { "— " (name) }
            }
        }
        (frame(run, title, TOP + height, content))
    }
}

pub fn leaders(run: &Run) -> Markup {
    let lanes = run.leaders.iter().map(|term| term.leader + 1).fold(run.replicas, u16::max);
    let top = |id: u16| TOP + LANE * f64::from(id);
    let ends = run.leaders.iter().skip(1).map(|term| term.from_s).chain([run.seconds]);
    let content = html! {
        @for id in 0..lanes {
            text x="-6" y=(top(id) + 13.0) text-anchor="end" { "replica " (id) }
        }
        @for (term, end) in run.leaders.iter().zip(ends) {
            @let from = x(run, term.from_s);
            rect.term.liar[run.faulty.contains(&term.leader)] x=(percent(from)) y=(top(term.leader) + 3.0)
                width=(percent((x(run, end) - from).max(0.3))) height=(LANE - 6.0) {
                title { "epoch " (term.epoch) ", view " (term.view) }
            }
        }
    };
    html! { h3 { "Who led" } (frame(run, "Who led", top(lanes), content)) }
}
