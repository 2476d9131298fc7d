//! Resends what a stuck peer lacks. Links lose messages whenever they reconnect.

use quorate_types::{Event, Height, ReplicaId, TICKS_PER_TIMEOUT, Ticks};

use super::log::Slot;
use super::{Message, Pbft, Status};
use crate::To;

/// What is younger than this is probably still on its way.
const RESEND_DELAY: Ticks = 2;
const SLOTS_IN_STATUS: u64 = u64::BITS as u64;
const MAX_RESENT_BATCHES: usize = 4;

/// A peer's last status, and when to act on it.
pub struct Lag {
    status: Status,
    since: Ticks,
    wait: Ticks,
    backoff: Ticks,
}

impl Pbft {
    fn resend_delay(&self) -> Ticks {
        RESEND_DELAY.max(self.failure_detector.crossing() / 2)
    }

    fn slots_after(&self, delivered: Height) -> impl Iterator<Item = (u64, Height, &Slot)> {
        let slots = self.log.range(delivered.saturating_add(1)..=delivered.saturating_add(SLOTS_IN_STATUS));
        let slots = slots.filter(move |(height, _)| **height > delivered);
        slots.map(move |(&height, slot)| (1 << (height - delivered - 1), height, slot))
    }

    pub(super) fn status(&self) -> Status {
        let mut status =
            Status { view: self.view, active: self.active, delivered: self.watermarks.delivered, ..Status::default() };
        for (bit, _, slot) in self.slots_after(self.watermarks.delivered) {
            status.accepted |= if slot.accepted.is_some() { bit } else { 0 };
            status.decided |= if slot.decided.is_some() { bit } else { 0 };
        }
        status
    }

    pub(super) fn on_status(&mut self, from: ReplicaId, status: Status) {
        // One for each tick, so that no peer can fill the durability gate.
        if let Some(sent) = status.probe.filter(|_| self.echoed.insert(from)) {
            self.send(To::One(from), Message::Echo(sent));
        }
        let position = |status: &Status| (status.view, status.active, status.delivered);
        match self.lags.get_mut(&from) {
            Some(lag) if position(&lag.status) == position(&status) => lag.status = status,
            _ => drop(
                self.lags.insert(from, Lag { status, since: self.ticks, wait: RESEND_DELAY, backoff: RESEND_DELAY }),
            ),
        }
    }

    pub(super) fn retransmit(&mut self) {
        self.echoed.clear();
        let resend_delay = self.resend_delay();
        self.lags.retain(|&peer, _| self.failure_detector.in_touch(peer));
        // As of now: an outage makes the network look slow only until it ends.
        let due = self.lags.iter().filter(|(_, lag)| lag.since + lag.wait.max(resend_delay) <= self.ticks);
        let resends: Vec<_> = due.map(|(&peer, lag)| (peer, self.lacked_by(peer, lag.status))).collect();
        for (peer, messages) in resends {
            let lag = self.lags.get_mut(&peer).expect("it was just listed");
            if messages.is_empty() {
                lag.backoff = RESEND_DELAY;
                continue;
            }
            (lag.since, lag.wait) = (self.ticks, lag.backoff);
            lag.backoff = (lag.backoff * 2).min(TICKS_PER_TIMEOUT / 2);
            self.note(Event::Resent { to: peer });
            messages.into_iter().for_each(|message| self.send(To::One(peer), message));
        }
    }

    fn lacked_by(&self, peer: ReplicaId, status: Status) -> Vec<Message> {
        let mut messages = self.view_messages_for(peer, status);
        let votes_with_us = self.active && status.active && status.view == self.view;
        let mut batches = 0;
        for (bit, height, slot) in self.slots_after(status.delivered) {
            if status.decided & bit != 0 || self.ticks < slot.opened + self.resend_delay() {
                continue;
            }
            if let Some(commits) = &slot.decided {
                messages.push(Message::Decided(commits.clone()));
            } else if let Some(proposal) = slot.accepted.as_ref().filter(|_| votes_with_us) {
                if self.is_primary()
                    && status.accepted & bit == 0
                    && batches < MAX_RESENT_BATCHES
                    && height > self.last_reproposed
                    && let Some(batch) = self.bodies.get(height, proposal.body.0.digest)
                {
                    batches += 1;
                    messages.push(Message::PrePrepare(proposal.clone(), batch));
                }
                messages.extend(slot.prepares.of(self.signer.id()).cloned().map(Message::Prepare));
                messages.extend(slot.commits.of(self.signer.id()).cloned().map(Message::Commit));
            }
        }
        messages
    }

    fn view_messages_for(&self, peer: ReplicaId, status: Status) -> Vec<Message> {
        let mut messages = Vec::new();
        if (status.view, status.active) < (self.view, true) {
            if let Some(new_view) = &self.new_view {
                messages.push(Message::NewView(new_view.clone()));
            } else if status.view < self.view {
                messages.extend(self.complaint_certificate().map(Message::Complaints));
            }
            let own = self.own_view_change.as_ref().filter(|_| peer == self.primary());
            messages.extend(own.cloned().map(Message::ViewChange));
        }
        let complaint = self.own_complaint().filter(|_| status.view <= self.view);
        messages.extend(complaint.map(|complaint| Message::Complaints(vec![complaint.clone()])));
        messages
    }
}
