//! Refuses a cluster whose largest message could not be sent.

use super::{Membership, Mode};
use crate::limits::{MAX_PEER_FRAME_BYTES, MIB};

impl Membership {
    /// An upper bound on the encoded length of a well-formed NEW-VIEW.
    pub fn largest_new_view(&self) -> usize {
        const SIGNATURE: usize = 2 + 64;
        const STATEMENT: usize = 128;
        let (voters, quorum, slots) = (self.faults().voters(), self.faults().quorum(), self.window() as usize);
        let prepared = 2 * STATEMENT + (quorum - 1) * SIGNATURE;
        let view_change = 2 * STATEMENT + voters * SIGNATURE + slots * prepared;
        STATEMENT + quorum * view_change + slots * STATEMENT
    }

    pub fn check_limits(&self) -> Result<(), String> {
        if self.mode() == Mode::Paxos || self.largest_new_view() <= MAX_PEER_FRAME_BYTES {
            return Ok(());
        }
        Err(format!(
            "with {} replicas and a checkpoint_interval of {}, a NEW-VIEW could exceed the frame limit of {} MiB: \
             that takes fewer voters, or a genesis with a lower interval",
            self.faults().voters(),
            self.rules().checkpoint_interval,
            MAX_PEER_FRAME_BYTES / MIB,
        ))
    }
}
