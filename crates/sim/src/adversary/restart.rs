//! Lets an adversary replace its replica with one that has other vote records, and the same state.

use std::collections::BTreeMap;

use quorate_consensus::Record;
use quorate_replica::{Action, ConnectionId, Done, Input, Node, RecoveredState, Replica};
use quorate_types::Now;
use quorate_types::crypto::PublicKey;
use quorate_types::message::Header;

use super::FaultyReplica;

pub struct Restart {
    head: Header,
    /// Jobs and writes that the old replica began. The new one would not expect their results.
    unfinished: usize,
    connections: BTreeMap<ConnectionId, PublicKey>,
}

impl Restart {
    pub fn new(head: Header) -> Self {
        Self { head, unfinished: 0, connections: BTreeMap::new() }
    }

    pub fn hear(&mut self, input: &Input) {
        match input {
            Input::Done(Done::Executed(block, _)) => self.head = block.header.body,
            Input::Done(Done::Installed(Some((header, _)))) => self.head = *header,
            Input::Connected(connection, key) => drop(self.connections.insert(*connection, *key)),
            Input::Disconnected(connection) => drop(self.connections.remove(connection)),
            _ => {}
        }
        self.unfinished -= usize::from(matches!(input, Input::Done(_) | Input::Synced));
    }

    pub fn act(&mut self, action: &Action) {
        self.unfinished += usize::from(matches!(action, Action::Run(_) | Action::Read(_) | Action::Persist(_)));
    }

    pub fn is_possible(&self) -> bool {
        self.unfinished == 0
    }

    pub fn with(&self, record: Option<Record>, faulty: &mut FaultyReplica) {
        let epoch_chain = Record::EpochChain(faulty.replica.peer_set().epoch_chain.epoch_changes().cloned().collect());
        let stored = RecoveredState {
            records: [epoch_chain].into_iter().chain(record).collect(),
            head: self.head,
            nonce: [0; 16],
            missing: faulty.replica.missing_blocks().clone(),
            access: faulty.replica.access().clone(),
            known_versions: faulty.replica.known_versions().clone(),
        };
        faulty.replica = Replica::new(faulty.config.clone(), stored);
        for (&connection, &key) in &self.connections {
            faulty.replica.handle(Input::Connected(connection, key), Now::default());
        }
    }
}
