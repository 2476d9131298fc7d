//! What an honest voter may do, as steps with guards. It shares no code with the real cores, not even a threshold.
//!
//! `tests/exhaustive` takes these steps in every order, and finds that they never fork. The simulator finds that the
//! real cores take no others. Timers and resending are left out, since they only choose among the allowed steps.
//!
//! A message stays sent, so it may arrive late, twice or never. A liar counts as having sent every message.

mod epoch;
pub mod paxos;
pub mod pbft;
mod rules;

use std::fmt::Debug;
use std::hash::Hash;

pub use epoch::Epoch;
pub use rules::Rules;

/// A voter's place among the voters.
pub type Id = usize;
pub type Slot = u64;
/// Or a ballot.
pub type View = u64;
/// Stands for a batch.
pub type Value = u64;
/// The empty batch, which fills a gap.
pub const NULL: Value = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vote {
    pub slot: Slot,
    pub view: View,
    pub value: Value,
}

/// The error is the guard that does not hold.
pub type Guarded<T = ()> = Result<T, &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Guarded {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// One honest voter's state in one epoch.
pub trait Voter: Clone + Debug + Eq + Hash {
    type Step: Clone + Debug + PartialEq;
    type Message: Clone + Debug + Ord + Hash;

    fn new(me: Id, rules: &Rules) -> Self;

    /// Returns what it sends, once the new state is on its disk. A step that is refused changes nothing.
    fn take(&mut self, step: &Self::Step, epoch: &Epoch<Self>) -> Guarded<Vec<Self::Message>>;

    /// Forgets what is not kept on disk.
    fn restart(&mut self) {}

    /// The vote that this message is, if a quorum of it decides a slot.
    fn deciding(message: &Self::Message) -> Option<Vote>;
}
