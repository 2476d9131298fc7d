//! Answers each read at once with what the same read gave last time, so that it agrees with a voter that lags.

use std::collections::BTreeMap;

use quorate_replica::{Action, Done, Input};
use quorate_types::crypto::{Digest, Domain};
use quorate_types::message::{Outcome, Request, ToClient, ToReplica};

use super::{Adversary, FaultyReplica};

const MAX_REMEMBERED: usize = 64;

#[derive(Default)]
pub struct StaleRead {
    /// For each read: its latest outcome, and the last one that differed.
    outcomes: BTreeMap<Digest, [Outcome; 2]>,
}

fn subject(request: &Request) -> Digest {
    Digest::of(Domain::Operations, request.operations())
}

impl Adversary for StaleRead {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        match input {
            Input::Done(Done::Read { request, outcome: Some(outcome), .. }) => {
                let known = self.outcomes.entry(subject(request)).or_insert([outcome.clone(), outcome.clone()]);
                if known[0].results() != outcome.results() {
                    known[1] = std::mem::replace(&mut known[0], outcome.clone());
                }
                if self.outcomes.len() > MAX_REMEMBERED {
                    self.outcomes.pop_first();
                }
            }
            Input::Client(connection, message)
                if let ToReplica::Read(request) = &**message
                    && let Some([_, older]) = self.outcomes.get(&subject(request)) =>
            {
                let lie = ToClient::Read(request.id(), faulty.members().epoch(), older.clone());
                faulty.actions.push(Action::Reply(*connection, lie));
            }
            _ => {}
        }
        true
    }
}
