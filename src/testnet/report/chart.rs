//! Draws a run's measures against time, with its faults shaded and its view changes marked.

use maud::{Markup, html};

use super::{Run, Sample};

const WIDTH: f64 = 1000.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = 28.0;
const TOP: f64 = 8.0;
const AXIS: f64 = 22.0;
const LANE: f64 = 18.0;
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
    tidy(LEFT + (WIDTH - LEFT - RIGHT) * (seconds / run.seconds).min(1.0))
}

fn frame(run: &Run, label: &str, bottom: f64, content: Markup) -> Markup {
    html! {
        svg viewBox=(format!("0 0 {WIDTH} {}", bottom + AXIS)) role="img" aria-label=(label) {
            @for (number, episode) in (1usize..).zip(&run.events) {
                @let (from, until) = (x(run, episode.at_s), x(run, episode.until_s.unwrap_or(run.seconds)));
                rect.fault x=(from) y=(TOP) width=(tidy(until - from).max(3.0)) height=(bottom - TOP) {
                    title { (episode.what) }
                }
                @if run.events.len() <= MAX_NUMBERED {
                    @let below = run.events[..number - 1].iter().filter(|it| from - x(run, it.at_s) < LANE).count();
                    text.number x=(from + 5.0) y=(TOP + 12.0 * (below + 1) as f64) { (number) }
                }
            }
            @for seconds in multiples(step(run.seconds, 12.0), run.seconds) {
                text x=(x(run, seconds)) y=(bottom + 15.0) text-anchor="middle" { (seconds) " s" }
            }
            (content)
            @for term in run.leaders.iter().skip(1) {
                line.change x1=(x(run, term.from_s)) x2=(x(run, term.from_s)) y1=(TOP) y2=(bottom) {
                    title { "epoch " (term.epoch) ", view " (term.view) ": replica " (term.leader) " leads" }
                }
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
            line.grid x1=(LEFT) x2=(WIDTH - RIGHT) y1=(y(value)) y2=(y(value)) {}
            text x=(LEFT - 6.0) y=(y(value) + 4.0) text-anchor="end" { (value) }
        }
        @for (number, (_, value)) in series.iter().enumerate() {
            path class=(format!("series-{number}")) d=(path(*value)) {}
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
            text x=(LEFT - 6.0) y=(top(id) + 13.0) text-anchor="end" { "replica " (id) }
        }
        @for (term, end) in run.leaders.iter().zip(ends) {
            @let from = x(run, term.from_s);
            rect.term.liar[run.faulty.contains(&term.leader)] x=(from) y=(top(term.leader) + 3.0)
                width=(tidy(x(run, end) - from).max(1.0)) height=(LANE - 6.0) {
                title { "epoch " (term.epoch) ", view " (term.view) }
            }
        }
    };
    html! { h3 { "Who led" } (frame(run, "Who led", top(lanes), content)) }
}
