//! Turns a decided batch into a block and a set of state changes.
//!
//! The result depends only on the batch and the state before it. A request runs at most once and
//! never after its expiry, and nothing that a client signs can make a block fail.

mod overlay;
mod requests;

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use overlay::Overlay;
use requests::RequestTable;

use crate::app::{self, Applications, Context, Rejection, Visitor};
use crate::crypto::Membership;
use crate::crypto::lattice::StateSum;
use crate::crypto::merkle::{self, Frontier, Tree};
use crate::message::{AppId, Batch, Checkpoint, Fate, Header, OpResult, Outcome, Request, RequestId, SystemOp};
use crate::types::limits::{MAX_BLOCK_RESULT_BYTES, MAX_REQUEST_RESULT_BYTES, SMALL_RESULT_BYTES};
use crate::types::{Height, Millis, codec};

/// A read, write or sync failed. The replica must stop.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

pub trait StateReader {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;
    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError>;
}

/// A key, and its new value if it still has one.
pub type Change = (Vec<u8>, Option<Vec<u8>>);

/// Where execution stands. It is stored in the same write as the state that it describes.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Tip {
    pub header: Header,
    /// The edge of the tree whose root is `header.history`.
    pub history: Frontier,
    pub sum: StateSum,
}

impl Tip {
    pub fn genesis(members: &Membership) -> Self {
        Self { header: Header::genesis(members.cluster()), history: Frontier::default(), sum: StateSum::default() }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            height: self.header.height,
            header: self.header.digest(),
            state: self.sum.digest(),
            entries: self.sum.entries(),
            bytes: self.sum.bytes(),
        }
    }
}

pub struct Executed {
    pub changes: Vec<Change>,
    /// One for each request of the batch, in its order.
    pub outcomes: Vec<(RequestId, Outcome)>,
    pub tree: Tree,
}

pub struct Executor {
    members: Arc<Membership>,
    applications: Applications,
    requests: RequestTable,
    tip: Tip,
}

/// The block being made.
struct Draft<'a> {
    state: Overlay<'a>,
    height: Height,
    time: Millis,
    result_room: usize,
}

impl Executor {
    pub fn new(members: Arc<Membership>, applications: Applications, tip: Tip) -> Self {
        Self { requests: RequestTable::new(members.rules()), members, applications, tip }
    }

    pub fn tip(&self) -> &Tip {
        &self.tip
    }

    /// Continues from an installed snapshot.
    pub fn jump_to(&mut self, tip: Tip) {
        (self.requests, self.tip) = (RequestTable::new(self.members.rules()), tip);
    }

    /// The caller must store the changes with the new tip before the next call.
    pub fn execute(&mut self, stored: &dyn StateReader, batch: &Batch) -> Result<Executed, StoreError> {
        let previous = self.tip.header;
        let (height, time) = (previous.height + 1, previous.time.max(batch.time()));
        let mut draft = Draft { state: Overlay::new(stored), height, time, result_room: MAX_BLOCK_RESULT_BYTES };
        self.requests.forget_old(&mut draft.state, time, batch.requests().len());
        let outcomes: Vec<_> = batch.requests().iter().map(|r| (r.id(), self.judge(&mut draft, r))).collect();
        let changes = draft.state.finish(&mut self.tip.sum)?;

        let tree = Tree::new(outcomes.iter().map(|(id, outcome)| outcome.leaf(*id)).collect());
        self.tip.history.push(merkle::leaf(&previous.digest()));
        self.tip.header = Header {
            epoch: self.members.epoch(),
            height,
            time,
            batch: batch.digest(),
            requests: outcomes.len() as u32,
            results: tree.root(),
            history: self.tip.history.root(),
        };
        Ok(Executed { changes, outcomes, tree })
    }

    /// Runs a request on the state as it is, and keeps no trace of it.
    pub fn read(&self, stored: &dyn StateReader, request: &Request) -> Result<Outcome, StoreError> {
        let Header { height, time, .. } = self.tip.header;
        let mut draft = Draft { state: Overlay::new(stored), height, time, result_room: MAX_BLOCK_RESULT_BYTES };
        let mut results = self.run_request(&mut draft, request);
        if !draft.state.finish(&mut StateSum::default())?.is_empty() {
            results.fill(OpResult::Rejected("a request that writes must be ordered".into()));
        }
        Ok(Outcome::Ran { height, results })
    }

    fn judge(&mut self, draft: &mut Draft<'_>, request: &Request) -> Outcome {
        let id = request.id();
        match self.requests.fate(&mut draft.state, id, draft.time) {
            Fate::Ran { height, results } => Outcome::Ran { height, results },
            Fate::TooOld => Outcome::TooOld,
            Fate::NeverRuns => Outcome::Expired,
            Fate::MayStillRun if id.expiry - draft.time > self.members.rules().max_lifetime => Outcome::TooEarly,
            Fate::MayStillRun if !self.members.admits_client(request.client()) => Outcome::Denied,
            Fate::MayStillRun => {
                let results = self.run_request(draft, request);
                self.requests.remember(&mut draft.state, id, draft.height, &results);
                Outcome::Ran { height: draft.height, results }
            }
        }
    }

    fn run_request(&self, draft: &mut Draft<'_>, request: &Request) -> Vec<OpResult> {
        let mut results = Vec::with_capacity(request.operations().count());
        let mut room = MAX_REQUEST_RESULT_BYTES;
        for (app, operation) in request.operations().iter() {
            draft.state.keep_operation();
            let result = match self.run_operation(draft, request, app, operation) {
                Ok(bytes) if bytes.is_empty() => OpResult::Done,
                Ok(bytes) if bytes.len() <= MAX_REQUEST_RESULT_BYTES => OpResult::Value(bytes),
                Ok(_) => {
                    OpResult::Rejected(format!("the result exceeds the limit of {MAX_REQUEST_RESULT_BYTES} bytes"))
                }
                Err(rejection) => OpResult::Rejected(rejection.to_string()),
            };
            let cost = if result.size() > SMALL_RESULT_BYTES { result.size() } else { 0 };
            let fits = cost <= room.min(draft.result_room);
            if !fits || matches!(result, OpResult::Rejected(_)) {
                draft.state.undo_operation();
            }
            if !fits {
                break;
            }
            (room, draft.result_room) = (room - cost, draft.result_room - cost);
            results.push(result);
        }
        // Those after one that did not fit are left too, so that the order within a request holds.
        results.resize(request.operations().count(), OpResult::NoRoom);
        results
    }

    fn run_operation(
        &self,
        draft: &mut Draft<'_>,
        request: &Request,
        app: AppId,
        operation: &[u8],
    ) -> Result<Vec<u8>, Rejection> {
        let Draft { state, height, time, .. } = draft;
        if app == app::SYSTEM {
            let SystemOp::Lookup(id) =
                codec::decode(operation).map_err(|_| Rejection::new("not a system operation"))?;
            return Ok(codec::encode(&self.requests.fate(state, id, *time)));
        }
        let unknown = || Rejection::new(format_args!("this cluster has no application {app}"));
        let mut context = Context { app, caller: request.client(), height: *height, time: *time, state };
        self.applications.get(app).ok_or_else(unknown)?.execute(operation, &mut context)
    }
}
