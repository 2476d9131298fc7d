//! Watches a node's inputs and actions, and turns them into log lines and metrics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quorate_consensus::Record;
use quorate_replica::{Action, Done, Input, Replica};
use quorate_types::{Duty, Event, Height, Name, View};

use super::metrics::{MemberNames, Metrics, Reading, cause_in};

/// A complaint that led to nothing for this long is not why the view changes.
const CAUSE_LIFETIME: Duration = Duration::from_secs(60);

pub struct Telemetry {
    metrics: Arc<Metrics>,
    pub handing_over: bool,
    pub names: Arc<MemberNames>,
    scrubbed: Instant,
    /// A primary with a wrong clock would fill the log, so only the first in each view is a warning.
    warned_of_clock: bool,
    /// The last view entered in this epoch, and this replica's latest reason for wanting another.
    view: Option<View>,
    cause: Option<(&'static str, Instant)>,
    /// When each slot that has yet to run was first accepted.
    accepted: BTreeMap<Height, Instant>,
}

impl Telemetry {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            metrics,
            handing_over: false,
            names: Arc::default(),
            scrubbed: Instant::now(),
            warned_of_clock: false,
            view: None,
            cause: None,
            accepted: BTreeMap::new(),
        }
    }

    pub fn read(&mut self, replica: &Replica) {
        let reading = Reading::of(replica, self.names.clone(), self.scrubbed);
        let leadership = reading.status.leadership;
        self.view = self.view.or(leadership.active.then_some(leadership.view));
        self.accepted = self.accepted.split_off(&(reading.status.height + 1));
        self.metrics.publish(reading);
    }

    pub fn input(&mut self, input: &Input) {
        let Input::Done(Done::Executed(block, _)) = input else { return };
        if let Some(accepted) = self.accepted.remove(&block.header.body.height) {
            self.metrics.commit.observe(accepted.elapsed().as_secs_f64());
        }
        let operations: usize = block.outcomes.iter().map(|(_, outcome)| outcome.results().len()).sum();
        self.metrics.executed.with_label_values(&["requests"]).inc_by(block.outcomes.len() as u64);
        self.metrics.executed.with_label_values(&["operations"]).inc_by(operations as u64);
    }

    pub fn action(&mut self, action: &Action) {
        match action {
            Action::Persist(records) => records.iter().for_each(|record| {
                if let Record::Body { slot, .. } = record {
                    self.accepted.entry(*slot).or_insert_with(Instant::now);
                }
            }),
            Action::Note(event) => {
                self.count(*event);
                self.log(*event);
            }
            _ => {}
        }
    }

    pub fn overflowed(&self, towards: &str) {
        self.metrics.overflows.with_label_values(&[towards]).inc();
    }

    fn count(&mut self, event: Event) {
        let fresh = |(_, since): &(_, Instant)| since.elapsed() < CAUSE_LIFETIME;
        self.cause = cause_in(event).map(|cause| (cause, Instant::now())).or(self.cause.filter(fresh));
        self.handing_over |= cause_in(event) == Some("hand_over");
        match event {
            Event::ViewEntered { view, .. } => {
                let cause = self.cause.take().map_or("followed", |(cause, _)| cause);
                if self.view.replace(view).is_some_and(|before| before != view) {
                    self.metrics.view_changes.with_label_values(&[cause]).inc();
                }
                (self.handing_over, self.warned_of_clock) = (false, false);
            }
            Event::EpochEntered { .. } => (self.view, self.cause, self.handing_over) = (None, None, false),
            Event::SnapshotInstalled { .. } => self.metrics.snapshots.with_label_values(&["installed"]).inc(),
            Event::SnapshotRejected { .. } => self.metrics.snapshots.with_label_values(&["rejected"]).inc(),
            Event::BlockDamaged { .. } => self.metrics.damage.with_label_values(&["block"]).inc(),
            Event::StateDamaged => self.metrics.damage.with_label_values(&["state"]).inc(),
            Event::VotesForgotten { .. } => self.metrics.damage.with_label_values(&["votes"]).inc(),
            Event::Backfilled { first, last, .. } => self.metrics.backfilled.inc_by(last + 1 - first),
            Event::ScrubFinished => {
                self.metrics.scrubs.inc();
                self.scrubbed = Instant::now();
            }
            Event::Busy => self.metrics.busy.with_label_values(&["busy"]).inc(),
            Event::AllowanceSpent => self.metrics.busy.with_label_values(&["allowance"]).inc(),
            Event::DiskFull => self.metrics.busy.with_label_values(&["disk_full"]).inc(),
            _ => {}
        }
    }

    fn log(&mut self, event: Event) {
        let name = event.subject().and_then(|id| self.names.get(&id)?.as_ref()).map(Name::as_str);
        match event {
            _ if cause_in(event) == Some("hand_over") => tracing::info!(name, "{event}"),
            Event::ProposalMistimed { .. } if !self.warned_of_clock => {
                self.warned_of_clock = true;
                tracing::warn!(name, "{event}");
            }
            Event::Complained { .. }
            | Event::Leaderless { .. }
            | Event::Resigned { .. }
            | Event::SnapshotRejected { .. }
            | Event::EpochEntered { duty: Duty::Retired, .. }
            | Event::StoreCopied
            | Event::VotesForgotten { .. }
            | Event::BackfillRejected { .. }
            | Event::BlockDamaged { .. }
            | Event::StateDamaged
            | Event::ClockReported { .. }
            | Event::ClusterRetired
            | Event::DiskReported { low: true }
            | Event::Accused { .. } => tracing::warn!(name, "{event}"),
            Event::ViewEntered { .. }
            | Event::ViewChangeStarted { .. }
            | Event::Campaigning { .. }
            | Event::Outbid { .. }
            | Event::EpochEntered { .. }
            | Event::SnapshotStarted { .. }
            | Event::SnapshotInstalled { .. }
            | Event::StateRepaired
            | Event::DiskReported { low: false }
            | Event::SourceTimedOut { .. } => tracing::info!(name, "{event}"),
            Event::Stale | Event::Busy | Event::AllowanceSpent | Event::DiskFull => tracing::trace!(name, "{event}"),
            _ => tracing::debug!(name, "{event}"),
        }
    }
}
