//! The durability gate: a message leaves only when every record before it is synced.

use std::collections::VecDeque;

use quorate_consensus::{Message, Record, To};
use quorate_types::codec;
use quorate_types::limits::{MAX_GATED_BYTES, MAX_GATED_MESSAGES};

#[derive(Default)]
pub struct Gate {
    unwritten: Vec<Record>,
    unwritten_bytes: usize,
    /// Each with the number of the write that it waits for.
    held: VecDeque<(u64, To, Message)>,
    writes_started: u64,
    writes_synced: u64,
}

impl Gate {
    pub fn persist(&mut self, record: Record) {
        self.unwritten_bytes += codec::encoded_len(&record);
        self.unwritten.push(record);
    }

    pub fn send(&mut self, to: To, message: Message) {
        self.held.push_back((self.writes_started + u64::from(!self.unwritten.is_empty()), to, message));
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// Records gather while a write is under way, so a slow disk makes larger writes and not more.
    pub fn start_write(&mut self) -> Option<Vec<Record>> {
        if self.unwritten.is_empty() || self.writes_started > self.writes_synced {
            return None;
        }
        self.writes_started += 1;
        self.unwritten_bytes = 0;
        Some(std::mem::take(&mut self.unwritten))
    }

    pub fn synced(&mut self) {
        self.writes_synced = self.writes_started;
    }

    pub fn release(&mut self) -> Option<(To, Message)> {
        let (_, to, message) = self.held.pop_front_if(|(write, ..)| *write <= self.writes_synced)?;
        Some((to, message))
    }

    /// At the end of an epoch.
    pub fn drop_held(&mut self) {
        self.held.clear();
    }

    /// The number of the write that is under way, if one is.
    pub fn writing(&self) -> Option<u64> {
        (self.writes_started > self.writes_synced).then_some(self.writes_started)
    }

    /// The disk has stalled, and the core must be given nothing more until it moves.
    pub fn is_congested(&self) -> bool {
        self.unwritten_bytes >= MAX_GATED_BYTES || self.held.len() >= MAX_GATED_MESSAGES
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }
}

#[cfg(test)]
mod tests;
