//! Stores no votes, and now and then starts afresh with only its executed state.

use std::collections::BTreeMap;

use rand::Rng;

use super::{Adversary, Rogue};
use crate::consensus::Record;
use crate::crypto::PublicKey;
use crate::message::Header;
use crate::replica::{Action, ConnectionId, Done, Input, Node, Replica, Stored};
use crate::types::Now;

pub struct Amnesia {
    head: Header,
    /// Jobs and writes that the old replica began. The new one would not expect their results.
    unfinished: usize,
    connections: BTreeMap<ConnectionId, PublicKey>,
}

impl Amnesia {
    pub fn new(head: Header) -> Self {
        Self { head, unfinished: 0, connections: BTreeMap::new() }
    }
}

impl Adversary for Amnesia {
    fn hear(&mut self, input: &Input, rogue: &mut Rogue) -> bool {
        match input {
            Input::Done(Done::Executed(block, _)) => self.head = block.header.body,
            Input::Done(Done::Installed(Some((header, _)))) => self.head = *header,
            Input::Connected(connection, key) => drop(self.connections.insert(*connection, *key)),
            Input::Disconnected(connection) => drop(self.connections.remove(connection)),
            Input::Tick if self.unfinished == 0 && rogue.rng.random_ratio(1, 15) => {
                let stored = Stored {
                    records: vec![Record::Lineage(rogue.replica.outlook().lineage.steps().cloned().collect())],
                    head: self.head,
                    nonce: [0; 16],
                    missing: rogue.replica.missing_blocks().clone(),
                    roster: rogue.replica.roster().clone(),
                    known_versions: rogue.replica.known_versions().clone(),
                };
                rogue.replica = Replica::new(rogue.seat.clone(), stored);
                self.connections.iter().for_each(|(&connection, &key)| {
                    rogue.replica.handle(Input::Connected(connection, key), Now::default())
                });
            }
            _ => {}
        }
        self.unfinished -= usize::from(matches!(input, Input::Done(_) | Input::Synced));
        true
    }

    fn act(&mut self, action: Action, rogue: &mut Rogue) {
        self.unfinished += usize::from(matches!(action, Action::Run(_) | Action::Persist(_)));
        rogue.actions.push(if let Action::Persist(_) = action { Action::Persist(Vec::new()) } else { action });
    }
}
