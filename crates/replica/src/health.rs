//! Times the replica's own work, to tell what holds it up.

use quorate_types::{Event, Height, TICKS_PER_TIMEOUT, Ticks};

#[derive(Default)]
pub struct Health {
    write: Wait,
    block: Wait,
    /// When it last refused a proposal for its time, in this view.
    mistimed: Option<Ticks>,
    /// The catch-up goal at the last two half timeouts, the later first.
    goals: [Option<Height>; 2],
}

/// For how many ticks one piece of work has been the one under way.
#[derive(Default)]
struct Wait(Option<(u64, Ticks)>);

impl Wait {
    fn tick(&mut self, current: Option<u64>) {
        self.0 = current.map(|work| (work, self.0.filter(|(same, _)| *same == work).map_or(0, |(_, age)| age + 1)));
    }

    fn is_long(&self) -> bool {
        self.0.is_some_and(|(_, age)| age >= TICKS_PER_TIMEOUT)
    }
}

impl Health {
    /// With the numbers of the write and the block that are under way.
    pub fn tick(&mut self, write: Option<u64>, block: Option<Height>, goal: Height, now: Ticks) {
        self.write.tick(write);
        self.block.tick(block.map(|height| height.0));
        if now.is_multiple_of(TICKS_PER_TIMEOUT / 2) {
            self.goals = [Some(goal), self.goals[0]];
        }
    }

    pub fn observe(&mut self, event: Event, now: Ticks) {
        match event {
            Event::ProposalMistimed { .. } => self.mistimed = Some(now),
            Event::ViewEntered { .. } => self.mistimed = None,
            _ => {}
        }
    }

    /// The catch-up goal of about one view timeout ago.
    pub fn earlier_goal(&self) -> Option<Height> {
        self.goals[1]
    }

    pub fn syncs_slowly(&self) -> bool {
        self.write.is_long()
    }

    pub fn executes_slowly(&self) -> bool {
        self.block.is_long()
    }

    pub fn doubts_a_clock(&self, now: Ticks) -> bool {
        self.mistimed.is_some_and(|at| now < at + 10 * TICKS_PER_TIMEOUT)
    }
}
