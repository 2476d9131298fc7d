//! Turns a decided batch into a block and a set of state changes.
//!
//! The result depends only on the batch and the state before it. A request runs at most once and
//! never after its expiry, and nothing that a client signs can make a block fail.

mod access;
mod allowances;
mod amendments;
mod approvals;
mod budget;
mod clock;
mod costs;
mod disk_alarm;
mod executed_requests;
mod governance;
mod key_table;
mod log_numbers;
mod modules;
mod names;
mod operations;
mod overlay;
mod parties;
pub mod required_signers;
pub mod testing;
#[cfg(test)]
mod tests;
mod timers;
mod tip;
mod uploads;

use std::sync::Arc;

pub use access::AccessControl;
pub use amendments::{amended, taken_over};
use budget::{BlockBudget, Room};
pub use costs::{Costs, Worth};
use executed_requests::RequestTable;
pub use governance::check_approvals;
pub use key_table::{Change, Key, Value, scan_over};
pub use modules::calls_a_module;
use overlay::Overlay;
use parties::Parties;
use quorate_app::modules::{OUT_OF_FUEL, Programs};
use quorate_app::{Applications, Visitor};
use quorate_types::crypto::PublicKey;
use quorate_types::crypto::merkle::Tree;
use quorate_types::limits::{
    MAX_BLOCK_RESULT_BYTES, MAX_BLOCK_WORK_BYTES, MAX_READ_FUEL, MAX_READ_WORK_BYTES, REQUEST_KEPT_BYTES,
};
use quorate_types::membership::Membership;
use quorate_types::message::{Batch, Fate, Header, OpResult, Outcome, Rejection, Request, RequestId};
use quorate_types::{Height, Rulebook, Timestamp, Versions, codec};
pub use tip::{ChainTip, Tip, sum_after};

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// A read, write or sync failed. The replica must stop.
    #[error("{0}")]
    Failed(String),
    /// What is stored is not what was written. Peers can make up for it.
    #[error("{0}")]
    Damaged(String),
}

pub trait StateReader {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;
    fn scan(&self, from: &[u8], visit: Visitor<'_>) -> Result<(), StoreError>;
}

pub struct Executed {
    /// Each key once. One that was not read may be set to what it had.
    pub changes: Vec<Change>,
    /// One for each request of the batch, in its order.
    pub outcomes: Vec<(RequestId, Outcome)>,
    pub tree: Tree,
    /// The requests that got their results in this block, and not in an earlier one.
    pub answered: Vec<RequestId>,
    pub costs: Costs,
}

#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// `None` if it must be ordered to be answered.
    pub outcome: Option<Outcome>,
    /// What its modules have spent, beyond what is ordinary.
    pub extra_fuel: usize,
}

fn must_be_ordered() -> Rejection {
    Rejection::invalid("a request that writes must be ordered")
}

/// It is cheap to clone.
#[derive(Clone)]
pub struct Executor {
    first: Arc<Membership>,
    applications: Applications,
    known_versions: Versions,
    requests: RequestTable,
    access: Arc<AccessControl>,
    tip: ChainTip,
    programs: Programs,
    /// How many the last block made, which is the best guess for the next.
    last_changes: usize,
}

/// The block being made.
struct BlockContext<'a> {
    state: Overlay<'a>,
    height: Height,
    /// The cluster time.
    time: Timestamp,
    date: Timestamp,
    /// The cluster time at which this cluster took over from another, if it did.
    founded: Option<Timestamp>,
    /// With this block's changes.
    parties: Parties,
    /// One that the current operation has written.
    changed_party: Option<PublicKey>,
    /// Whether a timer or a migration was due, and no voter's request has been credited with that yet.
    was_due: bool,
    added_keys: usize,
    added_allowances: usize,
    changed_modules: bool,
    /// False for a read that no block holds.
    is_ordered: bool,
    costs: Costs,
    answered: Vec<RequestId>,
}

impl<'a> BlockContext<'a> {
    fn new(stored: &'a dyn StateReader, height: Height, time: Timestamp, access: &AccessControl) -> Self {
        let (state, date) = (Overlay::new(stored), access.date_at(time));
        Self {
            state,
            height,
            time,
            date,
            founded: None,
            parties: access.parties().clone(),
            changed_party: None,
            was_due: false,
            added_keys: 0,
            added_allowances: 0,
            changed_modules: false,
            is_ordered: true,
            costs: Costs::default(),
            answered: Vec::new(),
        }
    }
}

impl Executor {
    /// At the genesis.
    pub fn new(members: Arc<Membership>, applications: Applications) -> Self {
        let (access, tip) = (Arc::new(AccessControl::genesis(members.clone())), ChainTip::genesis(&members));
        let requests = RequestTable::new(members.rules());
        Self {
            first: members,
            known_versions: applications.versions(),
            applications,
            requests,
            access,
            tip,
            programs: Programs::new(),
            last_changes: 0,
        }
    }

    pub fn tip(&self) -> &ChainTip {
        &self.tip
    }

    /// At the genesis again.
    pub fn reset(&mut self) {
        *self = Self::new(self.first.clone(), self.applications.clone());
    }

    /// Whether the next block is one of the cluster that this one carries on for.
    pub fn lacks_origin(&self) -> bool {
        self.tip.header.height < self.first.start()
    }

    /// Of the next block's epoch.
    pub fn members(&self) -> &Arc<Membership> {
        self.access.members()
    }

    /// The members and rights that the next block is judged by.
    pub fn access(&self) -> &Arc<AccessControl> {
        &self.access
    }

    pub fn known_versions(&self) -> &Versions {
        &self.known_versions
    }

    /// What the next block needs, and this program lacks.
    pub fn unknown_version(&self) -> Option<Rulebook> {
        self.members().charter().versions.beyond(&self.known_versions).next()
    }

    /// Continues from a stored state.
    pub fn jump_to(&mut self, tip: ChainTip, stored: &dyn StateReader) -> Result<(), StoreError> {
        self.access = AccessControl::load(self.first.clone(), stored)?;
        let mut state = Overlay::new(stored);
        self.programs = self.programs_for(&mut state);
        state.finish()?;
        (self.requests, self.tip) = (RequestTable::new(self.first.rules()), tip);
        Ok(())
    }

    /// The caller must store the changes before the next call.
    pub fn execute(&mut self, stored: &dyn StateReader, batch: &Batch) -> Result<Executed, StoreError> {
        if let Some(unknown) = self.unknown_version() {
            return Err(StoreError::Failed(format!("it holds blocks of {unknown}, which this program lacks")));
        }
        let previous = self.tip.header;
        let (height, time) = (previous.height + 1, self.access.time_of(&previous).max(batch.time()));
        let mut context = BlockContext::new(stored, height, time, &self.access);
        context.state.reserve(self.last_changes);
        context.founded = self.founding_time(&mut context);
        self.requests.forget_old(&mut context.state, time, batch.requests().len());
        context.was_due = self.run_what_is_due(&mut context);
        let mut budget = BlockBudget::new(&self.access, batch.requests());
        let outcomes = Vec::from_iter(
            batch.requests().iter().map(|r| (r.id(), self.execute_request(&mut context, &mut budget, r))),
        );
        context.costs.overrun = budget.is_overrun();
        let programs = context.changed_modules.then(|| self.programs_for(&mut context.state));
        let changes = context.state.finish()?;
        self.last_changes = changes.len();
        programs.into_iter().for_each(|programs| self.programs = programs);
        let epoch = self.members().epoch();
        AccessControl::follow(&mut self.access, &changes)?;

        let tree = Tree::new(outcomes.iter().map(|(id, outcome)| outcome.leaf(*id)).collect());
        self.tip.history.push(previous.leaf());
        self.tip.header = Header {
            epoch,
            height,
            time: self.access.date_at(time),
            batch: batch.digest(),
            requests: outcomes.len() as u32,
            results: tree.root(),
            history: self.tip.history.root(),
            next: (self.members().epoch() > epoch).then(|| self.members().charter().digest()),
            extra: None,
        };
        Ok(Executed { changes, outcomes, tree, answered: context.answered, costs: context.costs })
    }

    /// Runs a request on the state as it is, and keeps no trace of it.
    pub fn read(&self, stored: &dyn StateReader, request: &Request) -> Result<Reading, StoreError> {
        let head = &self.tip.header;
        let mut context = BlockContext::new(stored, head.height, self.access.time_of(head), &self.access);
        context.founded = self.tracks_founding().then_some(context.time);
        context.is_ordered = false;
        let calls_a_module = calls_a_module(request);
        let work = match self.members().version() {
            ..2 => MAX_BLOCK_WORK_BYTES,
            _ if calls_a_module => MAX_READ_FUEL,
            _ => MAX_READ_WORK_BYTES,
        };
        let (mut results, _) = self.run_request(&mut context, request, Room { work, results: MAX_BLOCK_RESULT_BYTES });
        let asks_the_ledger =
            self.members().version() >= 2 && request.operations().iter().all(|(app, _)| app == quorate_app::ledger::ID);
        let has = |code| results.iter().any(|it| matches!(it, OpResult::Rejected(why) if why.code() == code));
        let (needs_more, met_a_rule) =
            (calls_a_module && has(OUT_OF_FUEL), !calls_a_module && asks_the_ledger && has("rule_refused"));
        if context.state.changes_anything()? || met_a_rule {
            results.fill(OpResult::Rejected(must_be_ordered()));
        }
        let outcome = (!needs_more).then_some(Outcome::Ran { height: head.height, results });
        Ok(Reading { outcome, extra_fuel: if calls_a_module { context.costs.extra_work() } else { 0 } })
    }

    fn execute_request(
        &mut self,
        context: &mut BlockContext<'_>,
        budget: &mut BlockBudget,
        request: &Request,
    ) -> Outcome {
        let (id, key, written) = (request.id(), request.client(), context.state.written_bytes());
        let share = self.access.share_of(key);
        let (mut spent, mut worth, mut payer) = (Room::default(), Worth::Wasted, None);
        let outcome = match self.requests.fate(&mut context.state, id, context.time) {
            Fate::Ran { height, results } => Outcome::Ran { height, results },
            Fate::NeverRuns => Outcome::Expired,
            Fate::MayStillRun if id.expiry - context.time > self.first.rules().max_lifetime => Outcome::TooEarly,
            Fate::MayStillRun => {
                // A key pays only for a first run, or a primary could drain it by ordering its old requests.
                payer = self.access.limit_for(request);
                let may_run = payer.is_none_or(|limit| limit.quota().left(context.usage_of(limit), context.time) > 0);
                let earlier = self.requests.earlier_with_its_key(&mut context.state, request, context.height);
                let claims_key = earlier.is_none();
                let (height, results) = earlier.unwrap_or_else(|| {
                    let room = if may_run { budget.room_for(&share) } else { Room::default() };
                    let results;
                    (results, spent) = self.run_request(context, request, room);
                    if self.members().version() >= 2 {
                        context.number_records(request, &results);
                    }
                    (context.height, results)
                });
                self.requests.remember(&mut context.state, request, claims_key, height, &results);
                context.answered.push(id);
                let brought_the_block = self.access.is_members_own(request) && std::mem::take(&mut context.was_due);
                if brought_the_block || (may_run && self.access.knows(key) && self.access.takes(request)) {
                    worth = Worth::Useful;
                }
                Outcome::Ran { height, results }
            }
            _ => Outcome::TooOld,
        };
        budget.spend(&share, spent);
        let stored = context.state.written_bytes() - written;
        let kept = (REQUEST_KEPT_BYTES + request.size() + codec::encoded_len(&outcome) + stored) as u64;
        payer.into_iter().for_each(|limit| context.charge(limit, kept));
        let known = self.access.knows(key) || self.access.is_members_own(request);
        context.costs.requests.push((if known { worth } else { Worth::Unknown }, kept));
        outcome
    }
}
