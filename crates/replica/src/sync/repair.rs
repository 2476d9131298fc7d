//! Keeps this replica's copy whole: paces the scrub and the backfill, and sees that a damaged state is replaced.

use std::ops::RangeInclusive;

use quorate_types::limits::MAX_REPORTED_GAPS;
use quorate_types::message::{QueryChunk, QueryError};
use quorate_types::{Event, Height, HeightSet, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use super::backfill::{Backfill, Next};
use crate::context::ReplicaContext;
use crate::worker::StateCondition;
use crate::{Condition, Job, PeerMessage};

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

    pub fn on_condition(&mut self, cx: &mut ReplicaContext, condition: Condition) {
        let before = std::mem::replace(&mut self.condition, condition).state;
        let after = self.condition.state;
        for height in std::mem::take(&mut self.condition.newly_damaged) {
            cx.outbox.note(Event::BlockDamaged { height });
        }
        if (before == StateCondition::Sound) != (after == StateCondition::Sound) {
            cx.outbox.note(if after == StateCondition::Sound { Event::StateRepaired } else { Event::StateDamaged });
        }
        if before != after && after == StateCondition::Unusable {
            cx.core.hand_over();
        }
    }

    pub fn on_scrubbed(&mut self, cx: &mut ReplicaContext, finished: bool) {
        self.scrubbing = false;
        if finished {
            let rest = LEAST_SCRUB_REST + 9 * (cx.ticks - self.scrub_from);
            self.scrub_from = cx.ticks + rest.min(MOST_SCRUB_REST);
            cx.outbox.note(Event::ScrubFinished);
        }
    }

    pub fn tick(&mut self, cx: &mut ReplicaContext) {
        self.backfill.tick();
        if cx.ticks.is_multiple_of(TICKS_PER_TIMEOUT) {
            cx.outbox.send_to_all(cx.epochs.peers(), self.holdings(cx));
        }
        self.start_backfill(cx);
        if cx.settings.scrubs && cx.ticks >= self.scrub_from && !std::mem::replace(&mut self.scrubbing, true) {
            cx.outbox.run(Job::Scrub);
        }
    }

    /// At each tick with no snapshot on its way. Every peer's state may be damaged too, or there may be no peer.
    pub fn replay_if_due(&mut self, cx: &mut ReplicaContext) -> bool {
        let waits = self.state_is_damaged() && !self.replaying;
        self.without_snapshot += Ticks::from(waits);
        let overdue = self.without_snapshot >= REPLAY_AFTER || cx.epochs.peers().next().is_none();
        let due = waits && overdue && self.missing().is_empty() && cx.epochs.chain().first().start() == Height::ZERO;
        if due {
            self.replaying = true;
            cx.outbox.run(Job::Replay);
        }
        due
    }

    pub fn holdings(&self, cx: &ReplicaContext) -> PeerMessage {
        PeerMessage::Holdings {
            height: cx.apply_queue.head().height,
            missing: self.missing().coarsened(MAX_REPORTED_GAPS),
        }
    }

    pub fn on_holdings(&mut self, from: ReplicaId, height: Height, missing: HeightSet) {
        self.backfill.heard(from, height, missing);
    }

    fn start_backfill(&mut self, cx: &mut ReplicaContext) {
        let next = self.backfill.start(gaps(&self.condition.missing, wanted_blocks(cx)));
        carry_out(cx, next);
    }

    pub fn on_history(
        &mut self,
        cx: &mut ReplicaContext,
        from: ReplicaId,
        asked: (Height, u32),
        chunk: Option<QueryChunk>,
    ) {
        carry_out(cx, self.backfill.received(from, asked, chunk));
    }

    /// With `None`, the run did not verify. An idle cluster is not made to wait.
    pub fn on_backfilled(&mut self, cx: &mut ReplicaContext, stored: Option<RangeInclusive<Height>>) {
        let head = cx.apply_queue.head().height;
        let idle = std::mem::replace(&mut self.head_at_last_run, head) == head;
        let rest = if cx.fetch_limiter.is_busy() { BUSY_BACKFILL_REST } else { Ticks::from(!idle) };
        let Some(source) = self.backfill.finish(stored.is_some(), rest) else { return };
        match stored.map(RangeInclusive::into_inner) {
            Some((first, last)) if first <= last => cx.outbox.note(Event::Backfilled { source, first, last }),
            Some(_) => {}
            None => cx.outbox.note(Event::BackfillRejected { source }),
        }
        self.start_backfill(cx);
    }

    /// A client must not be told that a block is gone while it is on its way.
    pub fn unless_backfilling(&self, cx: &ReplicaContext, error: QueryError) -> QueryError {
        let gaps = gaps(&self.condition.missing, wanted_blocks(cx));
        let coming = match error {
            QueryError::Pruned { first_kept } => {
                self.backfill.can_fill(gaps.filter(|gap| *gap.end() + 1 == first_kept))
            }
            QueryError::NotFound => self.backfill.can_fill(gaps),
            QueryError::Denied | QueryError::Later => false,
        };
        if coming { QueryError::Later } else { error }
    }
}

/// The lowest and the highest.
fn wanted_blocks(cx: &ReplicaContext) -> (Height, Height) {
    let head = cx.apply_queue.head().height;
    (cx.settings.retain_blocks.map_or(Height(1), |kept| (head + 1).saturating_sub(kept)), head)
}

/// The missing blocks between these, highest first.
fn gaps(missing: &HeightSet, (lowest, head): (Height, Height)) -> impl Iterator<Item = RangeInclusive<Height>> {
    let clipped = move |gap: RangeInclusive<Height>| lowest.max(*gap.start())..=head.min(*gap.end());
    missing.ranges().rev().map(clipped).filter(|gap| !gap.is_empty())
}

fn carry_out(cx: &mut ReplicaContext, next: Option<Next>) {
    match next {
        Some(Next::Ask(source, fetch)) => cx.outbox.send(source, PeerMessage::Fetch(fetch)),
        Some(Next::Store(last, run)) => cx.outbox.run(Job::Backfill { last, run }),
        None => {}
    }
}
