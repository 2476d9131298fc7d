//! Has the cluster order this voter's word on whether its disk is nearly full.

use quorate_types::message::SystemOp;
use quorate_types::{Event, TICKS_PER_TIMEOUT, Ticks};

use crate::Replica;

#[derive(Default)]
pub struct Space {
    /// `None` until the driver has said.
    pub low: Option<bool>,
    next_report: Ticks,
}

impl Replica {
    /// It says so again whenever the state has it wrong, since a leader may order an old report late.
    pub(super) fn tick_space(&mut self) {
        let may_report = self.roster.members().version() >= 2 && self.may_vote() && self.keeps_pace();
        let news = self.space.low.filter(|&low| low != self.roster.disk_is_low(self.id()));
        if let Some(low) = news.filter(|_| may_report && self.ticks >= self.space.next_report) {
            self.space.next_report = self.ticks + TICKS_PER_TIMEOUT;
            self.note(Event::DiskReported { low });
            self.order_own(&SystemOp::DiskLow(low), u128::from(self.ticks).to_le_bytes());
        }
    }
}
