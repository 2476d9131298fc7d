//! Hands decided batches to the worker, in order and no faster than it runs them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use quorate_consensus::CertifiedBatch;
use quorate_types::limits::{MAX_BACKLOG_BLOCKS, MAX_BACKLOG_BYTES};
use quorate_types::message::{Batch, Permit, Request, RequestId, SystemOp};

use crate::execution::Roster;
use crate::{Action, Block, Job, Replica};

/// The batches that the worker has yet to finish.
#[derive(Default)]
pub struct Backlog {
    /// Each with whether its requests had come from their clients.
    batches: VecDeque<(CertifiedBatch, Vec<bool>)>,
    requests: BTreeSet<RequestId>,
    bytes: usize,
    /// The last of them may end the epoch.
    sealed: bool,
}

impl Backlog {
    pub fn holds(&self, id: RequestId) -> bool {
        self.requests.contains(&id)
    }

    pub fn len(&self) -> usize {
        self.batches.len()
    }

    pub fn is_full(&self) -> bool {
        self.batches.len() >= MAX_BACKLOG_BLOCKS || self.bytes >= MAX_BACKLOG_BYTES
    }

    fn push(&mut self, decided: CertifiedBatch, from_client: Vec<bool>) {
        self.requests.extend(decided.batch.requests().iter().map(Request::id));
        self.bytes += decided.batch.size();
        self.batches.push_back((decided, from_client));
    }

    fn pop(&mut self) -> (Batch, Vec<bool>) {
        let (CertifiedBatch { batch, .. }, from_client) =
            self.batches.pop_front().expect("the worker finishes only what it was given");
        self.bytes -= batch.size();
        self.sealed &= !self.batches.is_empty();
        for request in batch.requests() {
            self.requests.remove(&request.id());
        }
        (batch, from_client)
    }
}

impl Replica {
    pub(super) fn deliver(&mut self) {
        while !self.is_stalled_locally()
            && let Some(decided) = self.core.next_decided().or_else(|| self.next_fetched())
        {
            self.delivered = decided.slot;
            let from_client = self.pool.decided(&decided.batch);
            self.rations.chain_grew(decided.batch.size());
            let batch = decided.batch.clone();
            self.backlog.push(decided.clone(), from_client);
            self.actions.push(Action::Run(Job::Execute(decided)));
            self.checkpoint_if_due();
            batch.requests().iter().for_each(|request| self.foresee(request));
        }
    }

    /// The admins and members are those of the whole epoch, so this misses no block that ends it.
    fn foresee(&mut self, request: &Request) {
        let client = request.client();
        for operation in SystemOp::all_in(request) {
            match operation {
                SystemOp::Enact(..) => self.backlog.sealed |= self.roster.is_admin(client),
                SystemOp::Rejoin { .. } => self.backlog.sealed |= self.roster.members().id_of(client).is_some(),
                SystemOp::Checkpoint if self.roster.rights(client).allow(Permit::Blocks) => self.checkpoint_if_level(),
                _ => {}
            }
        }
    }

    fn next_fetched(&mut self) -> Option<CertifiedBatch> {
        let fetched = &mut self.catch_up.fetched;
        while fetched.pop_front_if(|block| block.slot <= self.delivered).is_some() {}
        let block = fetched.pop_front()?;
        // Slots beyond an epoch's last block were decided too, and are void.
        let void = |epoch| epoch != self.members.epoch() || self.epochs.lineage.is_over(epoch);
        if block.proof.epoch().is_some_and(void) {
            fetched.clear();
            return None;
        }
        self.core.skip_to(block.slot);
        Some(block)
    }

    pub(super) fn is_stalled_locally(&self) -> bool {
        self.backlog.is_full() || self.transfer_stalls() || self.repair.blocks_execution() || self.may_be_closing()
    }

    pub(super) fn may_be_closing(&self) -> bool {
        self.backlog.sealed || self.is_closing()
    }

    /// Once the state has been replaced. The worker ran none of the backlog, since that met damage.
    pub(super) fn resume_backlog(&mut self) {
        while self.backlog.batches.front().is_some_and(|(decided, _)| decided.slot <= self.head.height) {
            self.pool.executed(&self.backlog.pop().0);
        }
        self.actions.extend(self.backlog.batches.iter().map(|(decided, _)| Action::Run(Job::Execute(decided.clone()))));
    }

    pub(super) fn on_executed(&mut self, block: Arc<Block>, roster: Arc<Roster>) {
        let (before, (batch, from_client)) = (std::mem::replace(&mut self.roster, roster), self.backlog.pop());
        self.pool.executed(&batch);
        self.head = block.header.body;
        self.weigh_block(&block, (&batch, &from_client), &before);
        self.replies.executed(block);
        self.follow_epochs();
    }
}
