//! What a replica has the cluster order about itself: a rejoin, a take-over, a leap of its clock, a disk that
//! is nearly full, and a block for timers.
//!
//! It waits until it has caught up, since the state says whether each is still needed.

use quorate_types::message::{Operations, Request, SYSTEM, SystemOp};
use quorate_types::{Event, Nonce, TICKS_PER_TIMEOUT, Ticks, codec};

use super::Replica;
use crate::PeerMessage;

/// When in each view timeout it asks to rejoin: soon after start-up, and yet after the links are up.
const REJOIN_PHASE: Ticks = 3;

impl Replica {
    pub(super) fn ask_to_rejoin(&mut self) {
        let after = self.last_rejoin().map(|last| last.nonce);
        if self.ticks % TICKS_PER_TIMEOUT == REJOIN_PHASE
            && self.keeps_pace()
            && let Some(nonce) = self.durability.nonce_to_rejoin_with(self.epochs.duty(), self.hears_a_quorum())
            && after != Some(nonce)
        {
            self.order(&SystemOp::Rejoin { nonce, after }, nonce);
            self.outbox.note(Event::AskedToRejoin);
        }
    }

    pub(super) fn ask_to_take_over(&mut self) {
        if self.ticks % TICKS_PER_TIMEOUT == REJOIN_PHASE
            && self.epochs.members().charter().extension.replaces.contains_key(&self.epochs.id())
            && self.keeps_pace()
            && self.could_vote()
        {
            self.order(&SystemOp::TakeOver(self.epochs.members().epoch()), u128::from(self.ticks).to_le_bytes());
        }
    }

    pub(super) fn report_clock(&mut self) {
        if !self.ticks.is_multiple_of(TICKS_PER_TIMEOUT) || !self.epochs.is_voter() || !self.keeps_pace() {
            return;
        }
        if let Some(reading) = self.clock.reading() {
            self.outbox.send_to_all(self.epochs.peers(), PeerMessage::Clock(reading));
        }
        if let Some(offset) = self.clock.offset_to_report(self.epochs.members()) {
            self.outbox.note(Event::ClockReported { offset });
            self.order(&SystemOp::ClockOffset(offset), u128::from(self.ticks).to_le_bytes());
        }
    }

    pub(super) fn report_disk(&mut self) {
        let access = self.apply_queue.access();
        if access.members().version() >= 2
            && self.may_vote()
            && self.keeps_pace()
            && let Some(low) = self.disk_reporter.report(access.disk_is_low(self.epochs.id()), self.ticks)
        {
            self.outbox.note(Event::DiskReported { low });
            self.order(&SystemOp::DiskLow(low), u128::from(self.ticks).to_le_bytes());
        }
    }

    pub(super) fn ask_for_tick(&mut self) {
        if !self.may_vote() || !self.keeps_pace() || self.apply_queue.len() > 0 {
            return;
        }
        let (access, head, leads) =
            (self.apply_queue.access(), self.apply_queue.head(), self.leadership.leader == self.epochs.id());
        let due = access.next_block_due(head).filter(|&due| due <= self.clock.request_time());
        let fired_some = due.is_some_and(|due| due <= access.time_of(head));
        // A leader's next block comes anyway, if anything waits.
        if (leads && self.scheduler.size().0 > 0) || !self.tick_requester.tick(due, fired_some, leads) {
            return;
        }
        let nonce = u128::from(self.ticks).to_le_bytes();
        if leads {
            self.scheduler.add_own(self.sign(&SystemOp::Tick, nonce), self.ticks)
        } else {
            self.order(&SystemOp::Tick, nonce)
        }
    }

    fn sign(&self, operation: &SystemOp, nonce: Nonce) -> Request {
        let members = self.epochs.members();
        let operations = Operations::one(SYSTEM, &codec::encode(operation)).expect("it is small");
        let expiry = self.clock.request_time().saturating_add(members.rules().usual_lifetime());
        Request::sign(members.cluster(), self.epochs.key(), nonce, expiry, operations)
    }

    fn order(&mut self, operation: &SystemOp, nonce: Nonce) {
        let (me, request) = (self.epochs.id(), self.sign(operation, nonce));
        self.outbox.send_to_all(self.epochs.members().others(me), PeerMessage::Forward(request.clone()));
        self.scheduler.on_members_request(&context!(self), me, request);
    }
}
