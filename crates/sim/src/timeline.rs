//! What is due to happen, in order of virtual time.

use std::collections::{BTreeMap, VecDeque};

use quorate_replica::{Input, ReadJob};
use quorate_types::crypto::PublicKey;
use quorate_types::message::ToClient;
use quorate_types::{Millis, ReplicaId};

use crate::fault::{Episode, HostId};

/// What happens to a host is tagged with its life, so that nothing reaches across a crash.
pub enum SimEvent {
    Tick { host: HostId, life: u64 },
    Arrival { host: HostId, life: u64, input: Input },
    WriteDone { host: HostId, life: u64 },
    JobDone { host: HostId, life: u64 },
    ReadDone { host: HostId, life: u64, job: ReadJob },
    Answer { user: usize, from: (ReplicaId, PublicKey), message: ToClient },
    UserTick { user: usize },
    Begin(Episode),
    End(usize),
}

/// Events at one time keep the order in which they were scheduled. No queue is empty.
#[derive(Default)]
pub struct Timeline(BTreeMap<Millis, VecDeque<Box<SimEvent>>>);

impl Timeline {
    pub fn schedule(&mut self, at: Millis, event: SimEvent) {
        self.0.entry(at).or_default().push_back(Box::new(event));
    }

    /// The next event, if it is due by then.
    pub fn peek(&self, by: Millis) -> Option<&SimEvent> {
        Some(self.0.first_key_value().filter(|(at, _)| **at <= by)?.1.front()?)
    }

    pub fn pop(&mut self, by: Millis) -> Option<(Millis, SimEvent)> {
        let mut next = self.0.first_entry().filter(|next| *next.key() <= by)?;
        let (at, event) = (*next.key(), next.get_mut().pop_front()?);
        if next.get().is_empty() {
            next.remove();
        }
        Some((at, *event))
    }
}
