//! Says of each property, and of each thing that the scenario expects, whether the run bore it out.

use std::collections::BTreeSet;
use std::time::Duration;

use quorate_sim::check::Property;

use super::recording_clients::Log;
use super::report::{Run, Sample, Status, Usage, Verdict};
use super::scenario::Expect;

/// With what each means, and whether it can be judged only of a run that has settled.
const PROPERTIES: [(Property, &str, bool); 13] = [
    (Property::Agreement, "Honest replicas ran the same blocks.", false),
    (Property::Authenticity, "Only signed requests ran.", false),
    (Property::AtMostOnce, "No request ran twice.", false),
    (Property::Durability, "What a client was told is in every honest replica's state.", true),
    (Property::Linearizability, "One order explains every result that the probes got.", true),
    (Property::Conservation, "Money was neither made nor lost.", true),
    (Property::Receipts, "Every receipt verifies against the first cluster file.", false),
    (Property::Repair, "Every honest replica holds a sound state, and all the blocks that it is to retain.", true),
    (Property::NoDoubleVote, "No honest replica contradicted a vote, or voted in a view that it had left.", false),
    (Property::WriteAhead, "No power cut, not even one at the end, took a vote that had been sent.", false),
    (Property::NoFalseAccusation, "No honest replica is accused of signing twice.", false),
    (Property::NoPanic, "No honest replica stopped unasked.", false),
    (
        Property::Progress,
        "Operations finished, and after healing every probe was answered and every replica caught up.",
        false,
    ),
];

/// The last third of a level run peaks within a quarter of the middle third, or within this much.
const SLACK: Usage = Usage { memory_mib: 32, open_files: 16, disk_mib: 64 };

pub fn of_properties(log: &Log, settled: bool, votes_seen: bool) -> Vec<Verdict> {
    let verdict = |(property, meaning, needs_settling): (Property, &str, bool)| {
        let (status, detail) = match log.findings.get(&property) {
            Some(finding) => (Status::Violated, finding.clone()),
            None if (needs_settling || property == Property::Progress) && !settled => {
                (Status::Unchecked, "The run did not settle.".into())
            }
            None if matches!(property, Property::NoDoubleVote | Property::WriteAhead) && !votes_seen => {
                (Status::Unchecked, "The honest replicas did not show their votes. 0.1.0 cannot.".into())
            }
            None => (Status::Held, meaning.into()),
        };
        Verdict { property: property.name(), status, detail }
    };
    PROPERTIES.map(verdict).into()
}

pub fn of_expectations(expect: &Expect, run: &Run) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    let mut judge = |property, holds, detail: String| {
        verdicts.push(Verdict { property, status: if holds { Status::Held } else { Status::Violated }, detail });
    };
    let (memory, limit) = (run.peak_memory_mib, expect.max_memory_mib);
    judge("max_memory_mib", memory <= limit, format!("Honest replicas peaked at {memory} MiB; the limit is {limit}."));
    if let Some(limit) = expect.max_disk_mib {
        let disk = run.timeline.iter().map(|sample| sample.usage.disk_mib).max().unwrap_or(0);
        judge(
            "max_disk_mib",
            disk <= limit,
            format!("An honest replica's data peaked at {disk} MiB; the limit is {limit}."),
        );
    }
    let changes = run.view_changes;
    if let Some(least) = expect.min_view_changes {
        judge("min_view_changes", changes >= least, format!("View changes: {changes}; at least {least} expected."));
    }
    if let Some(most) = expect.max_view_changes {
        judge("max_view_changes", changes <= most, format!("View changes: {changes}; at most {most} expected."));
    }
    let waits = [
        ("max_pause", expect.max_pause, run.load.longest_gap_ms, "The longest time with no reply was"),
        ("max_wait", expect.max_wait, run.longest_wait_ms, "The longest that a probe waited was"),
    ];
    for (property, limit, millis, what) in waits {
        if let Some(limit) = limit {
            let holds = Duration::from_secs_f64(millis / 1000.0) <= limit;
            judge(property, holds, format!("{what} {millis:.0} ms; the limit is {limit:?}."));
        }
    }
    if let Some(expected) = expect.accused.as_ref().map(|ids| BTreeSet::from_iter(ids.iter().copied())) {
        let accused = BTreeSet::from_iter(run.evidence.iter().map(|charge| charge.culprit));
        judge("accused", accused == expected, format!("The evidence convicts {accused:?}; {expected:?} expected."));
    }
    if expect.level {
        let (holds, detail) = levelness(&run.timeline);
        judge("level", holds, detail);
    }
    verdicts
}

type Measure = (&'static str, fn(&Usage) -> u64);

pub fn levelness(timeline: &[Sample]) -> (bool, String) {
    let (middle, last) = timeline[timeline.len() / 3..].split_at(timeline.len() / 3);
    let measures: [Measure; 3] =
        [("memory MiB", |it| it.memory_mib), ("open files", |it| it.open_files), ("disk MiB", |it| it.disk_mib)];
    let compared = measures.map(|(name, measure)| {
        let [before, after] = [middle, last].map(|part| part.iter().map(|it| measure(&it.usage)).max().unwrap_or(0));
        (after <= before + measure(&SLACK).max(before / 4), format!("{name} {before} then {after}"))
    });
    let holds = compared.iter().all(|(level, _)| *level);
    (holds, format!("Peaks in the middle and last thirds: {}.", compared.map(|(_, words)| words).join(", ")))
}
