//! The record of requests that have run. It is replicated state, so it survives restarts and snapshots.

use borsh::BorshDeserialize;
use quorate_app::State;
use quorate_types::crypto::{Digest, Domain, PublicKey};
use quorate_types::limits::{MIN_FORGOTTEN_PER_BLOCK, REMEMBERED_RESULT_BYTES, SMALL_RESULT_BYTES};
use quorate_types::membership::Rules;
use quorate_types::message::{Fate, OpResult, Rejection, Request, RequestId};
use quorate_types::{Height, Millis, Timestamp, codec};

use super::overlay::Overlay;

/// Within the system's keys.
const TABLE: u8 = 0;
/// For each idempotency key, the digest of its operations and the request that first had it.
const IDEMPOTENCY_KEYS: u8 = 1;

#[derive(Clone)]
pub struct RequestTable {
    retention: Millis,
    /// No key of the table is below this. It saves work and changes no result.
    floor: Vec<u8>,
}

fn key(suffix: &[u8]) -> Vec<u8> {
    quorate_app::state_key(quorate_app::SYSTEM, &[&[TABLE], suffix].concat())
}

fn idempotency_key(digest: Digest) -> Vec<u8> {
    quorate_app::state_key(quorate_app::SYSTEM, &[&[IDEMPOTENCY_KEYS], &digest.0[..]].concat())
}

/// Whether a key is in one of these two tables.
pub fn holds(key: &[u8]) -> bool {
    matches!(key.strip_prefix(&quorate_app::SYSTEM.to_be_bytes()), Some([TABLE | IDEMPOTENCY_KEYS, ..]))
}

/// The idempotency key that is forgotten with it, its client, its height, and its results.
type StoredRequest = (Option<Digest>, PublicKey, Height, Vec<OpResult>);

impl RequestTable {
    pub fn new(rules: &Rules) -> Self {
        Self { retention: rules.id_retention, floor: key(&[]) }
    }

    pub fn fate(&self, state: &mut Overlay<'_>, id: RequestId, time: Timestamp) -> Fate {
        match state.load::<StoredRequest>(&key(&id.to_bytes())) {
            Some((_, _, height, results)) => Fate::Ran { height, results },
            None if id.expiry < time.saturating_sub(self.retention) => Fate::TooOld,
            None if id.expiry < time => Fate::NeverRuns,
            None => Fate::MayStillRun,
        }
    }

    /// Who signed it, if it is remembered to have run.
    pub fn client(&self, state: &mut Overlay<'_>, id: RequestId) -> Option<PublicKey> {
        state.load::<StoredRequest>(&key(&id.to_bytes())).map(|(_, client, ..)| client)
    }

    /// The outcome of a request whose idempotency key is taken: the first one's, if their operations are the same.
    pub fn earlier_with_its_key(
        &self,
        state: &mut Overlay<'_>,
        request: &Request,
        height: Height,
    ) -> Option<(Height, Vec<OpResult>)> {
        let (digest, operations) = request.idempotency()?;
        let (claimed_for, id) = state.load::<(Digest, RequestId)>(&idempotency_key(digest))?;
        let first = (claimed_for == operations).then(|| self.fate(state, id, Timestamp::ZERO));
        if let Some(Fate::Ran { height, results }) = first {
            return Some((height, results));
        }
        let conflict =
            Rejection::new("idempotency_key_reused", "this idempotency key is taken by a request with other contents");
        Some((height, vec![OpResult::Rejected(conflict); request.operations().count()]))
    }

    pub fn remember(
        &mut self,
        state: &mut Overlay<'_>,
        request: &Request,
        claims_key: bool,
        height: Height,
        results: &[OpResult],
    ) {
        let claim = request.idempotency().filter(|_| claims_key && OpResult::took_the_key(results));
        if let Some((digest, operations)) = claim {
            state.set(&idempotency_key(digest), Some(codec::encode(&(operations, request.id()))));
        }
        let mut room = REMEMBERED_RESULT_BYTES;
        let shrink = |result: &OpResult| match result.size() {
            size if size <= SMALL_RESULT_BYTES => result.clone(),
            size if size <= room => {
                room -= size;
                result.clone()
            }
            _ if let OpResult::Rejected(why) = result => OpResult::Rejected(why.cut_to(SMALL_RESULT_BYTES)),
            _ => OpResult::Forgotten(Digest::of(Domain::Result, result).0),
        };
        let key = key(&request.id().to_bytes());
        if key < self.floor {
            self.floor.clone_from(&key);
        }
        let entry: StoredRequest =
            (claim.map(|(digest, _)| digest), *request.client(), height, results.iter().map(shrink).collect());
        state.set(&key, Some(codec::encode(&entry)));
    }

    /// Deletes the oldest ids past their retention: a bounded number, but more than the block can add.
    pub fn forget_old(&mut self, state: &mut Overlay<'_>, time: Timestamp, requests: usize) {
        let cutoff = key(&time.saturating_sub(self.retention).to_be_bytes());
        if self.floor >= cutoff {
            return;
        }
        let limit = MIN_FORGOTTEN_PER_BLOCK + 2 * requests;
        let (mut old, mut first_kept) = (Vec::new(), None);
        state.scan(&self.floor, &mut |key, mut entry| {
            if *key < *cutoff && old.len() < limit {
                old.push((key.to_vec(), Option::<Digest>::deserialize(&mut entry).ok().flatten()));
            } else {
                first_kept = Some(key.to_vec());
            }
            first_kept.is_none()
        });
        self.floor = first_kept.unwrap_or(cutoff);
        for (key, claimed) in old {
            claimed.map(idempotency_key).into_iter().chain([key]).for_each(|key| state.set(&key, None));
        }
    }
}
