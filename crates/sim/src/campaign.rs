//! Runs many seeds on many threads. The summary does not depend on how many.

use std::collections::BTreeSet;
use std::ops::Range;

use quorate_types::crypto::Digest;
use quorate_types::membership::Mode;
use quorate_types::{Epoch, Event, View};
use rayon::prelude::*;

use crate::check::Violation;
use crate::marks::Marks;
use crate::{Choices, Plan, Run, run};

/// Seeds are taken in rounds, so that progress can be shown and a failure can end the campaign.
const ROUND: usize = 100;

#[derive(Default)]
pub struct Summary {
    pub runs: usize,
    pub violations: Vec<(u64, Violation)>,
    pub marks: Marks,
    checkpoints: Vec<usize>,
    views: Vec<u64>,
    epochs: Vec<Epoch>,
    digests: blake3::Hasher,
}

impl Summary {
    /// Covers every message of every run.
    pub fn trace_digest(&self) -> Digest {
        Digest(self.digests.finalize().into())
    }

    pub fn median_checkpoints(&self) -> usize {
        median(self.checkpoints.clone())
    }

    pub fn median_epoch_changes(&self) -> Epoch {
        median(self.epochs.clone())
    }

    pub fn median_view_changes(&self) -> u64 {
        median(self.views.clone())
    }
}

fn median<T: Ord + Copy + Default>(mut values: Vec<T>) -> T {
    values.sort_unstable();
    values.get(values.len() / 2).copied().unwrap_or_default()
}

fn views_entered<'a>(events: impl Iterator<Item = &'a Event>) -> impl Iterator<Item = (Epoch, View)> {
    let mut current = Epoch::FIRST;
    events.filter_map(move |event| match *event {
        Event::EpochEntered { epoch, .. } => {
            current = epoch;
            None
        }
        Event::ViewEntered { view, .. } => Some((current, view)),
        _ => None,
    })
}

/// `carry_on` is called after each round, and ends the campaign by returning false.
pub fn campaign(seeds: Range<u64>, choices: &Choices, mut carry_on: impl FnMut(&Summary) -> bool) -> Summary {
    let mut summary = Summary::default();
    for first in seeds.clone().step_by(ROUND) {
        let one = |seed| {
            let Run { world, violation } = run(Plan::draw(seed, choices), false);
            let events = || world.honest_hosts().map(|host| host.events.iter());
            let checkpoints = events().map(|events| events.filter(|e| matches!(e, Event::Stable { .. })).count()).max();
            let views: BTreeSet<_> = events().flat_map(views_entered).collect();
            // Under PBFT, view 0 is never entered. Under Paxos, an epoch's first election changes nothing.
            let elected = world.checkers.epochs().filter(|members| members.mode() == Mode::Paxos).count();
            let view = views.len().saturating_sub(elected) as u64;
            (
                seed,
                violation,
                world.network.digest(),
                checkpoints.unwrap_or(0),
                view,
                world.members.epoch(),
                world.marks.clone(),
            )
        };
        let round: Vec<_> =
            (first..seeds.end.min(first.saturating_add(ROUND as u64))).into_par_iter().map(one).collect();
        for (seed, violation, digest, checkpoints, view, epochs, marks) in round {
            summary.runs += 1;
            summary.violations.extend(violation.map(|violation| (seed, violation)));
            summary.digests.update(&digest.0);
            summary.checkpoints.push(checkpoints);
            summary.views.push(view);
            summary.epochs.push(epochs);
            summary.marks.add(&marks);
        }
        if !carry_on(&summary) {
            break;
        }
    }
    summary
}
