//! Stalls while it leads. When another gets work done, it ends the epoch with a rejoin, in the hope of leading the next.

use quorate_consensus::{Record, Standing};
use quorate_replica::{Action, Done, Input};
use quorate_types::{Duty, Epoch, TICKS_PER_TIMEOUT, Ticks};
use rand::Rng;

use super::restart::Restart;
use super::{Adversary, FaultyReplica};

/// No cluster lets a voter rejoin more often.
const REST: Ticks = 10 * TICKS_PER_TIMEOUT;

pub struct Usurp {
    restart: Restart,
    ticks: Ticks,
    rests_until: Ticks,
    /// When it saw the first block of its epoch.
    working_since: Option<(Epoch, Ticks)>,
}

impl Usurp {
    pub fn new(restart: Restart) -> Self {
        Self { restart, ticks: 0, rests_until: 0, working_since: None }
    }
}

impl Adversary for Usurp {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        let (epoch, status) = (faulty.members().epoch(), faulty.replica.status());
        self.ticks += Ticks::from(matches!(input, Input::Tick));
        self.working_since = self.working_since.filter(|(its, _)| *its == epoch);
        if matches!(input, Input::Done(Done::Executed(..))) {
            self.working_since.get_or_insert((epoch, self.ticks));
        }
        // They take turns, so that each rejoin ends an epoch of its own.
        let turn = Ticks::from(faulty.config.id) * TICKS_PER_TIMEOUT / 2;
        let due = self.working_since.is_some_and(|(_, since)| self.ticks >= self.rests_until.max(since + turn));
        if due && status.duty == Duty::Voter && self.restart.is_possible() {
            self.rests_until = self.ticks + REST;
            self.restart.with(Some(Record::Standing(Standing::Rejoining(faulty.rng.random()))), faulty);
        }
        self.restart.hear(input);
        true
    }

    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        self.restart.act(&action);
        if !matches!(&action, Action::Send(_, message) if message.is_proposal()) {
            faulty.actions.push(action);
        }
    }
}
