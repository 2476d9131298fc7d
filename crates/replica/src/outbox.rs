//! Gathers the actions of one turn, in order.

use quorate_types::message::{Dropped, ToClient};
use quorate_types::{Event, ReplicaId};

use crate::{Action, ConnectionId, Divergence, Job, PeerMessage};

#[derive(Default)]
pub struct Outbox {
    actions: Vec<Action>,
    halted: bool,
    pub dropped: Dropped,
}

impl Outbox {
    pub fn take(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    pub fn push(&mut self, action: Action) {
        self.actions.push(action);
    }

    pub fn send(&mut self, to: ReplicaId, message: PeerMessage) {
        self.push(Action::Send(vec![to], message));
    }

    pub fn send_to_all(&mut self, to: impl IntoIterator<Item = ReplicaId>, message: PeerMessage) {
        self.push(Action::Send(to.into_iter().collect(), message));
    }

    pub fn reply(&mut self, connection: ConnectionId, message: ToClient) {
        self.push(Action::Reply(connection, message));
    }

    pub fn wasted(&mut self, connection: ConnectionId, work: usize) {
        self.push(Action::Wasted(connection, work));
    }

    pub fn run(&mut self, job: Job) {
        self.push(Action::Run(job));
    }

    pub fn note(&mut self, event: Event) {
        self.dropped.stale += u64::from(event == Event::Stale);
        self.push(Action::Note(event));
    }

    pub fn halt(&mut self, why: Divergence) {
        if !std::mem::replace(&mut self.halted, true) {
            self.push(Action::Halt(why));
        }
    }

    pub fn is_halted(&self) -> bool {
        self.halted
    }
}
