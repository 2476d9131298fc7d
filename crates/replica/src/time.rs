//! Tells peers and clients the cluster time, and has the cluster order what this replica's clock has seen.

use quorate_types::message::{SystemOp, ToClient};
use quorate_types::{Event, Millis, Now, TICKS_PER_TIMEOUT};

use crate::clock::ChainTime;
use crate::{Action, PeerMessage, Replica};

/// Clients count on from the last time that they were told, and are told again once that is this far out.
const TOLERANCE: Millis = 1000;
/// A full queue may have dropped what a client was told.
const RETELL_PERIOD: Millis = 15_000;

impl Replica {
    /// Returns the time as the core is to see it.
    pub(super) fn read_clock(&mut self, now: Now) -> Now {
        let chain = ChainTime { time: self.roster.time_of(&self.head), offset: self.roster.clock_offset() };
        self.health.time = now.wall;
        self.clock.advance(now, chain, self.roster.members());
        self.clock.now()
    }

    pub(super) fn tick_time(&mut self, now: Now) {
        self.clock.tick(&self.members);
        let time = self.clock.request_time();
        let (told, at) = self.time_told;
        let since = now.steady.saturating_sub(at);
        if time.abs_diff(told.saturating_add(since)) > TOLERANCE || since >= RETELL_PERIOD {
            self.time_told = (time, now.steady);
            self.actions.extend(self.replies.connections().map(|to| Action::Reply(to, ToClient::Time(time))));
        }
        if !self.ticks.is_multiple_of(TICKS_PER_TIMEOUT) || !self.is_voter() || !self.keeps_pace() {
            return;
        }
        self.clock.reading().into_iter().for_each(|reading| self.send_to_peers(PeerMessage::Clock(reading)));
        if let Some(offset) = self.clock.offset_to_report(&self.members) {
            self.note(Event::ClockReported { offset });
            self.order_own(&SystemOp::ClockOffset(offset), u128::from(self.ticks).to_le_bytes());
        }
    }
}
