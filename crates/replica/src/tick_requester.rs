//! Decides when this voter asks for a block in which timers can fire. Any other block does as well.
//!
//! The leader asks at once. A backup asks only if the leader is late, and then times it, so no primary can hold a timer
//! back. One whose clock is ahead would ask in vain, and so waits twice as long each time.

use quorate_types::{TICKS_PER_TIMEOUT, Ticks, Timestamp};

const MAX_PAUSE: Ticks = 600 * TICKS_PER_TIMEOUT;

#[derive(Default)]
pub struct TickRequester {
    /// The time that a block is due for, as it was last seen, and whether this voter led.
    wanted: Option<(Timestamp, bool)>,
    waited: Ticks,
    patience: Ticks,
}

impl TickRequester {
    /// `due` is a time that this voter's clock has reached. `fired_some` says that the last block had reached it too.
    pub fn tick(&mut self, due: Option<Timestamp>, fired_some: bool, leads: bool) -> bool {
        let (wanted, least) = (due.map(|due| (due, leads)), if leads { 0 } else { 2 * TICKS_PER_TIMEOUT });
        if std::mem::replace(&mut self.wanted, wanted) != wanted {
            (self.waited, self.patience) = (0, least);
        }
        self.waited += 1;
        if wanted.is_none() || self.waited <= self.patience {
            return false;
        }
        let longer = (2 * self.patience).clamp(TICKS_PER_TIMEOUT, MAX_PAUSE);
        (self.waited, self.patience) = (0, if fired_some { least } else { longer });
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asks(leads: bool, fired_some: bool) -> Vec<Ticks> {
        let mut requester = TickRequester::default();
        (0..100).filter(|_| requester.tick(Some(Timestamp(5)), fired_some, leads)).take(3).collect()
    }

    #[test]
    fn a_leader_asks_at_once_and_a_backup_later_and_both_less_often_while_nothing_comes_of_it() {
        assert_eq!([asks(true, false), asks(false, false)], [vec![0, 11, 32], vec![20, 61]]);
        assert_eq!(asks(true, true), [0, 1, 2]);
        assert!(!TickRequester::default().tick(None, true, true));
    }
}
