//! Keeps this replica's copy whole: paces the scrub and the backfill, and sees that a damaged state is replaced.

use std::ops::RangeInclusive;

use quorate_types::limits::MAX_REPORTED_GAPS;
use quorate_types::message::{Lack, Part};
use quorate_types::{Event, Height, HeightSet, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use crate::backfill::{Backfill, Step};
use crate::job::{Condition, StateCondition};
use crate::{Action, Job, PeerMessage, Replica};

/// Between two passes of the scrub: this, and nine times as long as the last one took, up to a limit.
const LEAST_SCRUB_REST: Ticks = 10 * TICKS_PER_TIMEOUT;
const MOST_SCRUB_REST: Ticks = 86_400 * TICKS_PER_TIMEOUT;
/// Between two runs of old blocks, under heavy load.
const BUSY_BACKFILL_REST: Ticks = 4;
/// With no snapshot for this long, a replica that has the whole chain runs it again.
const REPLAY_AFTER: Ticks = 30 * TICKS_PER_TIMEOUT;

#[derive(Default)]
pub struct Repair {
    condition: Condition,
    backfill: Backfill,
    /// The head when the last run of old blocks was stored.
    head_at_last_run: Height,
    scrubbing: bool,
    /// When the current pass began, or the next one will.
    scrub_from: Ticks,
    without_snapshot: Ticks,
    replaying: bool,
}

impl Repair {
    pub fn new(missing: HeightSet) -> Self {
        Self {
            condition: Condition { missing, ..Condition::default() },
            scrub_from: TICKS_PER_TIMEOUT,
            ..Self::default()
        }
    }

    pub fn missing(&self) -> &HeightSet {
        &self.condition.missing
    }

    pub fn state_is_damaged(&self) -> bool {
        self.condition.state != StateCondition::Sound
    }

    /// Whether the worker would run no block.
    pub fn blocks_execution(&self) -> bool {
        self.condition.state == StateCondition::Unusable || self.replaying
    }

    pub fn is_replaying(&self) -> bool {
        self.replaying
    }

    pub fn installation_ended(&mut self) {
        (self.replaying, self.without_snapshot) = (false, 0);
    }

    /// The missing blocks between these, highest first.
    fn gaps(condition: &Condition, (lowest, head): (Height, Height)) -> impl Iterator<Item = RangeInclusive<Height>> {
        let clipped = move |gap: RangeInclusive<Height>| lowest.max(*gap.start())..=head.min(*gap.end());
        condition.missing.ranges().rev().map(clipped).filter(|gap| !gap.is_empty())
    }
}

impl Replica {
    fn wanted_blocks(&self) -> (Height, Height) {
        let head = self.head.height;
        (self.settings.retain_blocks.map_or(1, |kept| (head + 1).saturating_sub(kept)), head)
    }

    pub(super) fn on_condition(&mut self, condition: Condition) {
        let before = std::mem::replace(&mut self.repair.condition, condition).state;
        let after = self.repair.condition.state;
        for height in std::mem::take(&mut self.repair.condition.newly_damaged) {
            self.note(Event::BlockDamaged { height });
        }
        if (before == StateCondition::Sound) != (after == StateCondition::Sound) {
            self.note(if after == StateCondition::Sound { Event::StateRepaired } else { Event::StateDamaged });
        }
        if before != after && after == StateCondition::Unusable {
            self.core.hand_over();
        }
    }

    pub(super) fn on_scrubbed(&mut self, finished: bool) {
        self.repair.scrubbing = false;
        if finished {
            let rest = LEAST_SCRUB_REST + 9 * (self.ticks - self.repair.scrub_from);
            self.repair.scrub_from = self.ticks + rest.min(MOST_SCRUB_REST);
            self.note(Event::ScrubFinished);
        }
    }

    pub(super) fn tick_repair(&mut self) {
        self.repair.backfill.tick();
        if self.ticks.is_multiple_of(TICKS_PER_TIMEOUT) {
            self.send_to_peers(self.holdings());
        }
        self.start_backfill();
        if self.settings.scrubs
            && self.ticks >= self.repair.scrub_from
            && !std::mem::replace(&mut self.repair.scrubbing, true)
        {
            self.actions.push(Action::Run(Job::Scrub));
        }

        // Every peer's state may be damaged too, or there may be no peer.
        let waits = self.repair.state_is_damaged() && !self.is_downloading() && !self.repair.replaying;
        self.repair.without_snapshot += Ticks::from(waits);
        let overdue = self.repair.without_snapshot >= REPLAY_AFTER || self.outlook.peers.is_empty();
        if waits && overdue && self.repair.missing().is_empty() && self.epochs.lineage.first().start() == 0 {
            (self.repair.replaying, self.transfer) = (true, None);
            self.actions.push(Action::Run(Job::Replay));
        }
    }

    pub(super) fn holdings(&self) -> PeerMessage {
        PeerMessage::Holdings { height: self.head.height, missing: self.repair.missing().coarsened(MAX_REPORTED_GAPS) }
    }

    pub(super) fn on_holdings(&mut self, from: ReplicaId, height: Height, missing: HeightSet) {
        self.repair.backfill.heard(from, height, missing);
    }

    fn start_backfill(&mut self) {
        let wanted = self.wanted_blocks();
        let step = self.repair.backfill.start(Repair::gaps(&self.repair.condition, wanted));
        self.take_backfill_step(step);
    }

    pub(super) fn on_history(&mut self, from: ReplicaId, asked: (Height, u32), part: Option<Part>) {
        let step = self.repair.backfill.received(from, asked, part);
        self.take_backfill_step(step);
    }

    fn take_backfill_step(&mut self, step: Option<Step>) {
        match step {
            Some(Step::Ask(source, fetch)) => self.send(source, PeerMessage::Fetch(fetch)),
            Some(Step::Store(last, run)) => self.actions.push(Action::Run(Job::Backfill { last, run })),
            None => {}
        }
    }

    /// With `None`, the run did not verify. An idle cluster is not made to wait.
    pub(super) fn on_backfilled(&mut self, stored: Option<RangeInclusive<Height>>) {
        let idle = std::mem::replace(&mut self.repair.head_at_last_run, self.head.height) == self.head.height;
        let rest = if self.rations.is_busy() { BUSY_BACKFILL_REST } else { Ticks::from(!idle) };
        let Some(source) = self.repair.backfill.finish(stored.is_some(), rest) else { return };
        match stored.map(RangeInclusive::into_inner) {
            Some((first, last)) if first <= last => self.note(Event::Backfilled { source, first, last }),
            Some(_) => {}
            None => self.note(Event::BackfillRejected { source }),
        }
        self.start_backfill();
    }

    /// A client must not be told that a block is gone while it is on its way.
    pub(super) fn unless_backfilling(&self, lack: Lack) -> Lack {
        let gaps = Repair::gaps(&self.repair.condition, self.wanted_blocks());
        let coming = match lack {
            Lack::Pruned { first_kept } => {
                self.repair.backfill.can_fill(gaps.filter(|gap| gap.end() + 1 == first_kept))
            }
            Lack::NotFound => self.repair.backfill.can_fill(gaps),
            Lack::Denied | Lack::Later => false,
        };
        if coming { Lack::Later } else { lack }
    }
}
