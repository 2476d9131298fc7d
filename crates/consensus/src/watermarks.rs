//! The watermarks: which slots a core votes on, proposes in and remembers.

use std::collections::VecDeque;

use quorate_types::crypto::Certificate;
use quorate_types::membership::Membership;
use quorate_types::message::Checkpoint;
use quorate_types::{Event, Height};

use crate::{Effect, Record};

pub struct Watermarks {
    pub delivered: Height,
    stable: Option<Certificate<Checkpoint>>,
    /// The epoch has no slot at or below this.
    start: Height,
    span: u64,
    interval: u64,
}

impl Watermarks {
    pub fn restore(members: &Membership, delivered: Height, records: &[Record]) -> Self {
        let stable =
            records.iter().find_map(|record| if let Record::Stable(c) = record { Some(c.clone()) } else { None });
        Self {
            delivered,
            stable,
            start: members.start(),
            span: members.window(),
            interval: members.rules().checkpoint_interval,
        }
    }

    pub fn stable(&self) -> Option<&Certificate<Checkpoint>> {
        self.stable.as_ref()
    }

    pub fn low(&self) -> Height {
        self.stable.as_ref().map_or(self.start, |stable| stable.body.height)
    }

    /// Every slot up to this one is decided.
    pub fn known_decided(&self) -> Height {
        self.low().max(self.delivered)
    }

    /// PBFT §4.3, between h and H. It keeps a faulty leader from using up the slots, and bounds a VIEW-CHANGE.
    pub fn may_vote(&self, slot: Height) -> bool {
        slot > self.low() && slot - self.low() <= self.span
    }

    /// One interval less than the span, so that a voter which is a checkpoint behind still follows.
    pub fn may_propose(&self, slot: Height) -> bool {
        slot <= self.low() + self.span - self.interval
    }

    /// Undelivered slots outlive their checkpoint by a span, so that a slow replica needs no catch-up.
    pub fn floor(&self) -> Height {
        self.delivered.clamp(self.low().saturating_sub(self.span), self.low())
    }

    pub fn tracks(&self, slot: Height) -> bool {
        slot > self.floor() && slot <= self.low() + self.span
    }

    pub fn deliver_through(&mut self, height: Height) {
        self.delivered = self.delivered.max(height);
    }

    /// False if the checkpoint is no newer than the stable one.
    pub fn stabilize(&mut self, checkpoint: Certificate<Checkpoint>, effects: &mut VecDeque<Effect>) -> bool {
        let height = checkpoint.body.height;
        let newer = height > self.low() || (height == self.start && self.stable.is_none());
        if newer {
            effects
                .extend([Effect::Persist(Record::Stable(checkpoint.clone())), Effect::Note(Event::Stable { height })]);
            self.stable = Some(checkpoint);
        }
        newer
    }
}

#[cfg(test)]
mod tests {
    use quorate_types::membership::Mode;

    use super::*;
    use crate::testing::Script;

    /// The interval is 4, and the span 12.
    fn at(stable: u64, delivered: u64) -> Watermarks {
        let keys = Script::new(Mode::Pbft, 4, 0);
        Watermarks::restore(&keys.members, Height(delivered), &[Record::Stable(keys.checkpoint(stable))])
    }

    fn range(watermarks: &Watermarks, holds: fn(&Watermarks, Height) -> bool) -> (u64, u64) {
        let slots = Vec::from_iter((0..99).filter(|&slot| holds(watermarks, Height(slot))));
        (slots[0], slots[slots.len() - 1])
    }

    #[test]
    fn votes_and_proposals_count_from_the_checkpoint_and_memory_from_what_is_undelivered() {
        assert_eq!(
            [Watermarks::may_vote, Watermarks::may_propose].map(|it| range(&at(20, 0), it)),
            [(21, 32), (0, 28)]
        );
        assert_eq!(
            [0, 15, 25].map(|delivered| range(&at(20, delivered), Watermarks::tracks)),
            [(9, 32), (16, 32), (21, 32)]
        );
        assert_eq!([15, 25].map(|delivered| at(20, delivered).known_decided().0), [20, 25]);
    }

    #[test]
    fn an_epochs_start_becomes_stable_once_and_any_other_checkpoint_if_it_is_newer() {
        let mut voter = Script::new(Mode::Pbft, 4, 0);
        assert_eq!(
            [0, 0, 8, 4, 8, 0].map(|height| !voter.stabilize(height).is_empty()),
            [true, false, true, false, false, false]
        );
    }
}
