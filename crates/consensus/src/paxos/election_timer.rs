//! How long a voter waits for a leader, and a leader for progress. Safety rests on nothing here.
//!
//! Each ballot that soon gives way to another doubles the wait, and a random part keeps rivals apart.
//! So a duel ends as soon as one proposer has time to finish. An outage raises no ballot, and adds nothing.

use quorate_types::crypto::Digest;
use quorate_types::{ReplicaId, TICKS_PER_TIMEOUT, Ticks, codec};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::synod::Ballot;

const MAX_DOUBLINGS: u32 = 5;

pub struct ElectionTimer {
    /// Recent ballots, less one for each calm stretch since.
    ballots: u32,
    waited: Ticks,
    calm: Ticks,
    jitter: Ticks,
    dice: ChaCha8Rng,
}

impl ElectionTimer {
    pub fn new(cluster: Digest, me: ReplicaId, promised: Ballot) -> Self {
        let dice = ChaCha8Rng::from_seed(blake3::hash(&codec::encode(&(cluster, me, promised))).into());
        let mut election_timer = Self { ballots: 0, waited: 0, calm: 0, jitter: 0, dice };
        election_timer.restart();
        election_timer
    }

    fn timeout(&self) -> Ticks {
        TICKS_PER_TIMEOUT << self.ballots.saturating_sub(1)
    }

    pub fn restart(&mut self) {
        (self.waited, self.jitter) = (0, self.dice.random_range(0..=self.timeout() / 5));
    }

    pub fn new_ballot(&mut self) {
        (self.ballots, self.calm) = ((self.ballots + 1).min(MAX_DOUBLINGS + 1), 0);
        self.restart();
    }

    /// It ended for a reason that a longer wait would not mend.
    pub fn excuse_ballot(&mut self) {
        self.ballots = self.ballots.saturating_sub(1);
    }

    pub fn tick(&mut self, led: bool) {
        self.waited += 1;
        self.calm = if led && self.waited <= self.timeout() / 4 { self.calm + 1 } else { 0 };
        if self.calm >= self.timeout() {
            (self.ballots, self.calm) = (self.ballots.saturating_sub(1), 0);
        }
    }

    /// Sooner than anyone's runs out, so that the first to probe finds support.
    pub fn is_wearing_thin(&self) -> bool {
        self.waited > self.timeout() * 3 / 10
    }

    pub fn has_run_out(&self) -> bool {
        self.waited > self.timeout() / 2 + self.jitter
    }

    pub fn has_run_out_as_leader(&self) -> bool {
        self.waited > self.timeout()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn after(ballots: usize) -> ElectionTimer {
        let mut timer = ElectionTimer::new(Digest::default(), 0, Ballot::FIRST);
        (0..ballots).for_each(|_| timer.new_ballot());
        timer
    }

    /// Over many restarts.
    fn ticks_until(mut timer: ElectionTimer, holds: fn(&ElectionTimer) -> bool) -> Vec<Ticks> {
        let wait = |_| {
            timer.restart();
            (1..999).find(|_| {
                timer.tick(false);
                holds(&timer)
            })
        };
        BTreeSet::from_iter((0..50).filter_map(wait)).into_iter().collect()
    }

    #[test]
    fn a_voter_supports_a_rival_before_it_stands_itself_and_a_leader_waits_longest() {
        assert_eq!(ticks_until(after(2), ElectionTimer::is_wearing_thin), [7]);
        assert_eq!(ticks_until(after(2), ElectionTimer::has_run_out), [11, 12, 13, 14, 15]);
        assert_eq!(ticks_until(after(2), ElectionTimer::has_run_out_as_leader), [21]);
    }

    #[test]
    fn each_ballot_after_the_first_doubles_the_wait_unless_it_is_excused() {
        assert_eq!([0, 1, 2, 6, 7].map(|ballots| after(ballots).timeout()), [10, 10, 20, 320, 320]);
        let mut timer = after(3);
        timer.excuse_ballot();
        assert_eq!(timer.timeout(), 20);
    }

    #[test]
    fn a_whole_timeout_under_a_prompt_leader_halves_it() {
        let timeout = |ticks, heard_every, led| {
            let mut timer = after(3);
            for tick in 1..=ticks {
                timer.tick(led);
                if tick % heard_every == 0 {
                    timer.restart();
                }
            }
            timer.timeout()
        };
        assert_eq!(
            [timeout(39, 10, true), timeout(40, 10, true), timeout(99, 11, true), timeout(99, 1, false)],
            [40, 20, 40, 40]
        );
    }
}
