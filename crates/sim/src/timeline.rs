//! What is due to happen, in order of virtual time.

use std::collections::BTreeMap;

use quorate_replica::Input;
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
    Answer { user: usize, from: (ReplicaId, PublicKey), message: ToClient },
    UserTick { user: usize },
    Begin(Episode),
    End(usize),
}

#[derive(Default)]
pub struct Timeline {
    /// Events at one time keep the order in which they were scheduled.
    queue: BTreeMap<(Millis, u64), SimEvent>,
    scheduled: u64,
}

impl Timeline {
    pub fn schedule(&mut self, at: Millis, event: SimEvent) {
        self.scheduled += 1;
        self.queue.insert((at, self.scheduled), event);
    }

    /// The next event, if it is due by then.
    pub fn peek(&self, by: Millis) -> Option<&SimEvent> {
        self.queue.first_key_value().filter(|((at, _), _)| *at <= by).map(|(_, event)| event)
    }

    pub fn pop(&mut self, by: Millis) -> Option<(Millis, SimEvent)> {
        let ((at, _), event) = self.queue.first_entry().filter(|next| next.key().0 <= by)?.remove_entry();
        Some((at, event))
    }
}
