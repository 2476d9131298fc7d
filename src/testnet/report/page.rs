//! The report as one page, with no script and nothing to fetch.

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use maud::{DOCTYPE, Markup, PreEscaped, html};
use quorate_types::{Millis, ReplicaId};

use super::diagram::diagram;
use super::{Fork, Hardware, Report, Run, Status, chart};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

fn outcome(passed: bool) -> Markup {
    html! { @if passed { span.held { "passed" } } @else { span.violated { "failed" } } }
}

fn listed(ids: &BTreeSet<ReplicaId>) -> String {
    let numbers = Vec::from_iter(ids.iter().map(ReplicaId::to_string)).join(", ");
    match ids.len() {
        0 => "none".into(),
        1 => format!("replica {numbers}"),
        _ => format!("replicas {numbers}"),
    }
}

pub fn page(report: &Report) -> String {
    let Hardware { cpu, cores, memory_mib, kernel } = &report.hardware;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            link rel="icon" href="data:,";
            title { (report.scenario) " · Quorate testnet" }
            style { (PreEscaped(include_str!("style.css"))) }
            h1 { (report.scenario) ": " (outcome(report.passed)) }
            p { (report.description) }
            (summary(&report.runs))
            @for run in &report.runs { (section(run)) }
            h2 { "Settings and hardware" }
            pre { (report.settings) }
            p {
                "Quorate " (report.version) " on " (kernel) ". Every process and the load shared " (cores.unwrap_or(0))
                " cores of " (cpu.as_deref().unwrap_or("an unknown CPU")) ", with " (memory_mib.unwrap_or(0)) " MiB."
            }
        }
    };
    page.into_string()
}

/// The setting's name, and its value.
fn swept(run: &Run) -> Option<(&str, &str)> {
    run.setting.as_ref()?.split_once(" = ")
}

/// A column for each run, since a phone has room for few columns.
fn summary(runs: &[Run]) -> Markup {
    let row = |name, cell: &dyn Fn(&Run) -> String| {
        html! { tr { th { (name) } @for run in runs { td { (cell(run)) } } } }
    };
    let share = |run: &Run| format!("{:.0}%", 100.0 * run.load.ops_per_s / runs[0].load.ops_per_s.max(1.0));
    html! {
        .scrolls tabindex="0" {
            table.figures {
                (row("Mode", &|run| run.mode.to_string()))
                @if let Some((name, _)) = runs.first().and_then(swept) {
                    tr {
                        th { @for part in name.split_inclusive('.') { (part) wbr; } }
                        @for (_, value) in runs.iter().filter_map(swept) { th { (value) } }
                    }
                }
                tr { th { "Verdict" } @for run in runs { td { (outcome(run.passed)) } } }
                (row("Replicas", &|run| run.replicas.to_string()))
                (row("Faulty", &|run| listed(&run.faulty)))
                (row("Operations a second", &|run| run.load.ops_per_s.to_string()))
                @if runs.len() > 1 { (row("Of the first run's", &share)) }
                (row("Latency, p50", &|run| format!("{:.1} ms", run.load.p50_ms)))
                (row("Latency, p99", &|run| format!("{:.1} ms", run.load.p99_ms)))
                (row("Longest pause", &|run| format!("{:.1} ms", run.load.longest_gap_ms)))
                (row("Errors", &|run| run.load.errors.to_string()))
                (row("View changes", &|run| run.view_changes.to_string()))
                (row("Memory", &|run| format!("{} MiB", run.peak_memory_mib)))
            }
        }
    }
}

fn section(run: &Run) -> Markup {
    html! {
        h2 { (run.name()) ": " (outcome(run.passed)) }
        @if run.stopped_early {
            p.violated { (format!("This run stopped early, after {:.1} s, at its first violation.", run.seconds)) }
        }
        @for verdict in run.verdicts.iter().filter(|verdict| verdict.status == Status::Violated) {
            p.violated { (verdict.property) ": " (verdict.detail) }
        }
        @if let Some(found) = &run.fork { (fork(found)) }
        (chart::lines(run, "Operations a second", 130.0, &[("", |it| Some(it.load.ops_per_s))]))
        (chart::lines(run, "Latency, ms", 110.0, &[("p50", |it| it.load.p50_ms), ("p99", |it| it.load.p99_ms)]))
        (chart::leaders(run))
        p.note { "Faults are shaded. A dashed line is a new view or epoch, and a red bar a faulty leader." }
        @if !run.messages.is_empty() { (diagram(run)) }
        details open[run.events.len() <= 20] {
            summary { "Faults: " (run.events.len()) }
            ol {
                @for episode in &run.events {
                    li {
                        (format!("{:.1} s", episode.at_s))
                        @match episode.until_s {
                            Some(until) if until > episode.at_s => (format!(" to {until:.1} s")),
                            Some(_) => {}
                            None => " to the end",
                        }
                        ": " (episode.what)
                    }
                }
            }
        }
        h3 { "Properties" }
        dl {
            @for verdict in &run.verdicts {
                dt { (verdict.property) ": " span class=(verdict.status) { (verdict.status) } }
                dd { (verdict.detail) }
            }
        }
        p.note { "The probes' history has " (run.probe_operations) " operations." }
        h3 { "Evidence" }
        @if run.evidence.is_empty() { p { "No honest replica holds proof of double signing." } }
        ul { @for charge in &run.evidence { li { (charge) } } }
        (resources(run))
    }
}

fn date(time: Millis) -> String {
    let date = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(time));
    date.to_string().trim_end_matches('Z').replace('T', " ")
}

fn fork(fork: &Fork) -> Markup {
    let row = |name, cell: &dyn Fn(&super::ForkSide) -> String| {
        html! { tr { th { (name) } @for block in &fork.blocks { td { (cell(block)) } } } }
    };
    html! {
        h3 { "The fork at height " (fork.height) }
        table.fork {
            (row("Run by", &|block| format!("replica {}", block.replica)))
            (row("Header", &|block| block.header.clone()))
            (row("Batch", &|block| block.batch.clone()))
            (row("Time, UTC", &|block| date(block.time)))
            (row("Requests", &|block| block.requests.to_string()))
            (row("View", &|block| block.view.map_or("no certificate".into(), |view| view.to_string())))
            (row("Signed by", &|block| listed(&block.signers)))
            tr { th { "Signed both" } td.violated colspan="2" { (listed(&fork.signed_both)) } }
        }
    }
}

fn resources(run: &Run) -> Markup {
    let memory_and_disk: [chart::Series; 2] =
        [("memory", |it| Some(it.usage.memory_mib as f64)), ("disk", |it| Some(it.usage.disk_mib as f64))];
    html! {
        (chart::lines(run, "The most that an honest replica uses, MiB", 90.0, &memory_and_disk))
        (chart::lines(run, "The most files that one has open", 60.0, &[("", |it| Some(it.usage.open_files as f64))]))
        table {
            tr { @for heading in ["Process", "Peak memory", "CPU, of one core", "Log"] { th { (heading) } } }
            @for process in &run.processes {
                tr {
                    td { (process.name) @if process.faulty { " (faulty)" } }
                    td { (process.peak_memory_mib) " MiB" }
                    td { (process.cpu_percent) "%" }
                    td { @if let Some(bytes) = process.log_bytes { (bytes.div_ceil(1024)) " KiB" } }
                }
            }
        }
    }
}
