//! Only signed requests run, each at most once, and what a client was told stays true.

use std::collections::{BTreeMap, BTreeSet};

use ed25519_dalek::{Verifier, VerifyingKey};
use quorate_app::kv;
use quorate_replica::execution::StateReader;
use quorate_types::crypto::{Digest, Domain, Signature};
use quorate_types::limits::SMALL_RESULT_BYTES;
use quorate_types::message::{Batch, OpResult, Outcome, Request, RequestId};
use quorate_types::{ReplicaId, codec};

use super::Finding;

#[derive(Default)]
pub struct Requests {
    /// The key in which the application counts each request's runs.
    counters: BTreeMap<RequestId, Vec<u8>>,
    checked: BTreeSet<(RequestId, Signature)>,
    executed: Vec<Request>,
    ran: BTreeMap<RequestId, Outcome>,
    /// Whether each client was told that its request ran, or that it never would.
    told: BTreeMap<RequestId, bool>,
}

impl Requests {
    pub fn called(&mut self, id: RequestId, counter: Vec<u8>) {
        self.counters.insert(id, counter);
    }

    pub fn executed(&self) -> &[Request] {
        &self.executed
    }

    pub fn outcome(&self, id: RequestId) -> Option<&Outcome> {
        self.ran.get(&id)
    }

    /// With ed25519-dalek's verifier, and not the replica's.
    pub fn check_signatures(&mut self, batch: &Batch) -> Finding {
        for request in
            batch.requests().iter().filter(|request| self.checked.insert((request.id(), request.signature())))
        {
            let verify = |key: VerifyingKey| key.verify(&request.id().digest.0, &request.signature().0.into());
            VerifyingKey::from_bytes(&request.client().0)
                .and_then(verify)
                .map_err(|_| format!("{request:?} is forged"))?;
            self.executed.push(request.clone());
        }
        Ok(())
    }

    pub fn check_once(&mut self, outcomes: &[(RequestId, Outcome)]) -> Finding {
        let first_run = OpResult::Value(codec::encode(&1i64));
        for (id, outcome) in outcomes {
            let Outcome::Ran { height, results } = outcome else { continue };
            if self.counters.contains_key(id) && results.first().is_none_or(|it| *it != first_run && has_run(it)) {
                return Err(format!("{id:?} had run before block {height}, by its own count"));
            }
            match self.ran.entry(*id).or_insert(outcome.clone()) {
                Outcome::Ran { height: first, .. } if first != height => {
                    return Err(format!("{id:?} ran in blocks {first} and {height}"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn acknowledged(&mut self, id: RequestId, outcome: &Outcome) -> Finding {
        match outcome {
            Outcome::Ran { .. } if !self.ran.get(&id).is_some_and(|first| recalls(outcome, first)) => {
                return Err(format!("a client accepted a result for {id:?} that no honest replica gave"));
            }
            Outcome::Ran { results, .. } => self.told.insert(id, results.first().is_some_and(has_run)),
            Outcome::Expired => self.told.insert(id, false),
            Outcome::TooOld | Outcome::TooEarly => None,
        };
        Ok(())
    }

    pub fn check_kept(&self, replica: ReplicaId, state: &dyn StateReader) -> Finding {
        for (id, &ran) in &self.told {
            let Some(counter) = self.counters.get(id) else { continue };
            let runs = state.get(&quorate_app::state_key(kv::ID, counter)).map_err(|error| error.to_string())?;
            if runs.as_deref() != ran.then_some(b"1") {
                let told = if ran { "ran once" } else { "never runs" };
                return Err(format!("a client was told that {id:?} {told}, and replica {replica}'s state disagrees"));
            }
        }
        Ok(())
    }
}

/// False if it was stopped before it reached its application.
pub fn has_run(result: &OpResult) -> bool {
    !matches!(result, OpResult::NoRoom) && !matches!(result, OpResult::Rejected(why) if why.code() == "disk_full")
}

/// The answer to a retry may have forgotten a large result, or cut a long refusal short.
fn recalls(told: &Outcome, first: &Outcome) -> bool {
    let same = |(told, first): (&OpResult, &OpResult)| match (told, first) {
        (OpResult::Forgotten(digest), OpResult::Value(_)) => *digest == Digest::of(Domain::Result, first).0,
        (OpResult::Rejected(cut), OpResult::Rejected(why)) if *cut == why.cut_to(SMALL_RESULT_BYTES) => true,
        _ => told == first,
    };
    let (Outcome::Ran { height, results }, Outcome::Ran { height: ran_at, results: given }) = (told, first) else {
        return false;
    };
    height == ran_at && results.len() == given.len() && results.iter().zip(given).all(same)
}
