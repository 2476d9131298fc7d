//! The record of requests that have run. It is replicated state, so it survives restarts and snapshots.

use crate::app::{self, State};
use crate::crypto::{Digest, Domain, Rules};
use crate::message::{Fate, OpResult, RequestId};
use crate::types::limits::{REMEMBERED_RESULT_BYTES, SMALL_RESULT_BYTES};
use crate::types::{Height, Millis, codec};

/// Within the system's keys.
const TABLE: u8 = 0;
const MIN_FORGOTTEN_PER_BLOCK: usize = 256;

pub struct RequestTable {
    retention: Millis,
    /// No key of the table is below this. It saves work and changes no result.
    floor: Vec<u8>,
}

fn key(suffix: &[u8]) -> Vec<u8> {
    app::state_key(app::SYSTEM, &[&[TABLE], suffix].concat())
}

impl RequestTable {
    pub fn new(rules: &Rules) -> Self {
        Self { retention: rules.id_retention, floor: key(&[]) }
    }

    pub fn fate(&self, state: &mut dyn State, id: RequestId, time: Millis) -> Fate {
        match state.get(&key(&id.to_bytes())) {
            // Only a damaged store fails to decode. The request must still not run again.
            Some(stored) => {
                codec::decode(&stored).map_or(Fate::TooOld, |(height, results)| Fate::Ran { height, results })
            }
            None if id.expiry < time.saturating_sub(self.retention) => Fate::TooOld,
            None if id.expiry < time => Fate::NeverRuns,
            None => Fate::MayStillRun,
        }
    }

    pub fn remember(&mut self, state: &mut dyn State, id: RequestId, height: Height, results: &[OpResult]) {
        let mut room = REMEMBERED_RESULT_BYTES;
        let shrink = |result: &OpResult| match result.size() {
            size if size <= SMALL_RESULT_BYTES => result.clone(),
            size if size <= room => {
                room -= size;
                result.clone()
            }
            _ => OpResult::Forgotten(Digest::of(Domain::Result, result)),
        };
        let key = key(&id.to_bytes());
        if key < self.floor {
            self.floor.clone_from(&key);
        }
        state.set(key, Some(codec::encode(&(height, results.iter().map(shrink).collect::<Vec<_>>()))));
    }

    /// Deletes the oldest ids past their retention: a bounded number, but more than the block can add.
    pub fn forget_old(&mut self, state: &mut dyn State, time: Millis, requests: usize) {
        let cutoff = key(&time.saturating_sub(self.retention).to_be_bytes());
        if self.floor >= cutoff {
            return;
        }
        let limit = MIN_FORGOTTEN_PER_BLOCK + 2 * requests;
        let (mut old, mut first_kept) = (Vec::new(), None);
        state.scan(&self.floor, &mut |key, _| {
            if *key < *cutoff && old.len() < limit {
                old.push(key.to_vec());
            } else {
                first_kept = Some(key.to_vec());
            }
            first_kept.is_none()
        });
        self.floor = first_kept.unwrap_or(cutoff);
        old.into_iter().for_each(|key| state.set(key, None));
    }
}
