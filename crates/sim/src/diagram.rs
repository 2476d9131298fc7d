//! Draws a trace as one HTML page: a lane for each host, with time running down.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use maud::Render;
use quorate_types::Millis;

use crate::fault::Traffic;
use crate::trace::Item;
use crate::{Run, World};

const MAX_ITEMS: usize = 40_000;
const MARGIN: usize = 70;
const LANE: usize = 230;
const CLIENT_LANE: usize = 90;
const ROW: usize = 7;
const TEXT_ROW: usize = 15;

const COLOURS: [(Traffic, &str); 10] = [
    (Traffic::Request, "#999"),
    (Traffic::Proposal, "#0072b2"),
    (Traffic::Prepare, "#56b4e9"),
    (Traffic::Commit, "#009e73"),
    (Traffic::Reply, "#bbb"),
    (Traffic::Complaint, "#e69f00"),
    (Traffic::ViewChange, "#d55e00"),
    (Traffic::NewView, "#a0006e"),
    (Traffic::Checkpoint, "#cc79a7"),
    (Traffic::CatchUp, "#6b5b00"),
];

const STYLE: &str = "body{font:14px system-ui,sans-serif;margin:0;color:#111;background:#fff;width:max-content}\
main{padding:0 16px;max-width:90vw}header{position:sticky;top:0;background:#fff;border-bottom:1px solid #999}\
header p{margin:0;padding:6px 16px}label{margin-right:12px;white-space:nowrap}svg{display:block;font-size:11px}\
line{stroke:currentColor}line:hover{stroke-width:4}.lost{stroke-dasharray:3 3}.lane{stroke:#444}\
.fault{color:#b00020}text{fill:currentColor;paint-order:stroke;stroke:#fff;stroke-width:3px}.time{color:#666}";

pub fn page(run: &Run) -> String {
    let mut html = String::new();
    write_page(&mut html, run).expect("a string takes any text");
    html
}

fn write_page(html: &mut String, Run { world, violation }: &Run) -> fmt::Result {
    let (plan, all) = (&world.plan, world.trace.0.as_deref().unwrap_or_default());
    let items = &all[all.len().saturating_sub(MAX_ITEMS)..];
    write!(html, "<!doctype html><html lang=en><meta charset=utf-8><title>Seed {}</title><style>{STYLE}", plan.seed)?;
    for (traffic, colour) in COLOURS {
        write!(
            html,
            ".{traffic:?}{{color:{colour}}}body:has(#{traffic:?}:not(:checked)) line.{traffic:?}{{display:none}}"
        )?;
    }
    let verdict = violation.as_ref().map_or("Every property held.".into(), ToString::to_string);
    write!(html, "</style><main><h1>Seed {}</h1><p><b>{}</b></p><ul>", plan.seed, verdict.render().0)?;
    plan.episodes.iter().try_for_each(|episode| write!(html, "<li>{}", episode.to_string().render().0))?;
    write!(html, "</ul><p>Time runs down, and quiet stretches are left out. A dashed line is a lost message. ")?;
    write!(
        html,
        "Point at a line to read it. Shown: the last {} of {} items.</p></main><header><p>",
        items.len(),
        all.len()
    )?;
    for (traffic, colour) in COLOURS {
        let swatch = format!("<span style='color:{colour}'>■</span>");
        write!(
            html,
            "<label><input type=checkbox id={traffic:?} checked>{swatch} {}</label>",
            traffic.name(plan.mode)
        )?;
    }
    let lanes = lanes(world);
    let width = lanes.last().map_or(0, |(x, _)| x + CLIENT_LANE);
    write!(html, "</p><svg width={width} height=20>")?;
    lanes.iter().try_for_each(|(x, name)| write!(html, "<text x={} y=14 font-weight=bold>{name}</text>", x - 20))?;
    html.push_str("</svg></header>");
    write_diagram(html, items, &lanes, width)
}

fn lanes(world: &World) -> Vec<(usize, String)> {
    let kind = |id| if world.epoch_chain.first().is_voter(id) { "replica" } else { "learner" };
    let replicas = world.hosts.iter().enumerate();
    let replicas =
        replicas.map(|(at, host)| (MARGIN + at * LANE, format!("{} {} ({})", kind(host.id()), host.id(), host.role)));
    let first = MARGIN + world.hosts.len() * LANE;
    replicas.chain((0..world.users.len()).map(|user| (first + user * CLIENT_LANE, format!("client {user}")))).collect()
}

fn write_diagram(
    html: &mut String,
    items: &[(Millis, Item, String)],
    lanes: &[(usize, String)],
    width: usize,
) -> fmt::Result {
    // Each moment gets a row, tall enough for the notes in its fullest lane.
    let mut notes: BTreeMap<Millis, BTreeMap<Option<usize>, Vec<&str>>> = BTreeMap::new();
    let mut moments = BTreeSet::new();
    for (at, item, text) in items {
        moments.insert(*at);
        match item {
            Item::Message { arrival, .. } => moments.extend(*arrival),
            Item::Note { host } => notes.entry(*at).or_default().entry(Some(*host)).or_default().push(text),
            Item::Fault => notes.entry(*at).or_default().entry(None).or_default().push(text),
        }
    }
    let (mut rows, mut height, mut labels, mut labelled) = (BTreeMap::new(), TEXT_ROW, String::new(), 0);
    for at in moments {
        rows.insert(at, height);
        if height >= labelled + 3 * TEXT_ROW {
            labelled = height;
            write!(labels, "<text class=time x=2 y={}>{at} ms</text>", height + 4)?;
        }
        for (lane, texts) in notes.get(&at).into_iter().flatten() {
            let (x, class) = lane.map_or((MARGIN, "fault"), |lane| (lanes[lane].0, "note"));
            if lane.is_none() {
                write!(labels, "<line class=fault x1=0 x2={width} y1={height} y2={height} />")?;
            }
            for text in texts {
                height += TEXT_ROW;
                write!(labels, "<text class={class} x={} y={}>{}</text>", x + 4, height - 3, text.render().0)?;
            }
        }
        height += ROW;
    }
    write!(html, "<svg width={width} height={height}>")?;
    lanes.iter().try_for_each(|(x, _)| write!(html, "<line class=lane x1={x} x2={x} y1=0 y2={height} />"))?;
    for (at, item, text) in items {
        let Item::Message { from, to, traffic, arrival } = item else { continue };
        let (x1, y1, far) = (lanes[*from].0, rows[at], lanes[*to].0);
        let (x2, y2, lost) = arrival.map_or(((x1 + 3 * far) / 4, y1 + ROW, " lost"), |at| (far, rows[&at], ""));
        let title = format!("{at} ms, {} to {}: {}", lanes[*from].1, lanes[*to].1, text.render().0);
        write!(html, "<line class='{traffic:?}{lost}' x1={x1} y1={y1} x2={x2} y2={y2}><title>{title}</title></line>")?;
    }
    write!(html, "{labels}</svg></html>")
}
