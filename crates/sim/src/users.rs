//! A simulated client: the real [`Session`], and what it has asked and been told.

use std::collections::BTreeMap;

use quorate_client::session::Session;
use quorate_types::crypto::{PublicKey, SecretKey, Verifier};
use quorate_types::message::{Outcome, QueryChunk, QueryError, Refusal, RequestId};
use quorate_types::proof::{EpochChain, Receipt};
use quorate_types::testing::key;
use quorate_types::{Millis, ReplicaId};

pub struct User {
    pub key: SecretKey,
    /// Every request that it has made, and the outcome that it accepted.
    pub requests: BTreeMap<RequestId, Option<Result<Outcome, Refusal>>>,
    pub receipts: BTreeMap<RequestId, Receipt>,
    /// The answers to a script's queries.
    pub parts: Vec<Result<QueryChunk, QueryError>>,
    /// How many more requests it makes by itself, one at a time.
    pub quota: usize,
    pub short_lived: bool,
    pub(crate) session: Session,
    unanswered: usize,
}

impl User {
    pub(super) fn new(epoch_chain: &EpochChain, number: usize, verifier: Verifier) -> Self {
        let session = Session::new(epoch_chain.clone(), verifier);
        Self {
            key: key("client", number),
            requests: BTreeMap::new(),
            receipts: BTreeMap::new(),
            parts: Vec::new(),
            quota: 0,
            short_lived: false,
            session,
            unanswered: 0,
        }
    }

    pub fn epoch_chain(&self) -> &EpochChain {
        self.session.epoch_chain()
    }

    /// Whether a handshake with that replica would succeed.
    pub(crate) fn knows(&self, (id, key): (ReplicaId, PublicKey)) -> bool {
        self.session.members().charter().key(id) == Some(key)
    }

    pub(crate) fn begin(&mut self, id: RequestId) {
        self.requests.insert(id, None);
        self.unanswered += 1;
    }

    pub(crate) fn finish(&mut self, id: RequestId, outcome: Result<Outcome, Refusal>) {
        self.requests.insert(id, Some(outcome));
        self.unanswered -= 1;
    }

    pub(crate) fn is_ready(&self, now: Millis) -> bool {
        self.quota > 0 && self.unanswered == 0 && self.session.may_submit(now)
    }

    pub fn is_finished(&self) -> bool {
        self.quota == 0 && self.unanswered == 0
    }
}
