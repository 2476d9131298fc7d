//! Runs a chain again from block 1, through every recovery that the cluster file names.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use quorate_app::Applications;
use quorate_client::config::Cluster;
use quorate_replica::execution::{Executor, StoreError, sum_after};
use quorate_types::Height;
use quorate_types::crypto::lthash::StateSum;
use quorate_types::membership::Membership;
use quorate_types::message::Checkpoint;
use quorate_types::proof::Block;

use super::AuditError;
use crate::store::Scratch;

pub struct Rerun {
    executor: Executor,
    state: Scratch,
    sum: StateSum,
    applications: Applications,
    /// The founding members of each cluster that has yet to take over.
    successors: VecDeque<Arc<Membership>>,
}

impl Rerun {
    /// The state goes in `scratch`, an empty folder. `None` if the cluster file does not reach back to block 1.
    pub fn new(cluster: &Cluster, applications: Applications, scratch: &Path) -> Result<Option<Self>, StoreError> {
        let mut successors = VecDeque::from(cluster.succession());
        let Some(first) = successors.pop_front().filter(|first| first.start() == Height::ZERO) else { return Ok(None) };
        let (executor, state) = (Executor::new(first, applications.clone()), Scratch::create(scratch)?);
        Ok(Some(Self { executor, state, sum: StateSum::default(), applications, successors }))
    }

    pub fn checkpoint(&self) -> Checkpoint {
        self.executor.tip().with(self.sum.clone()).checkpoint()
    }

    /// For the next block. Returns how it differs from what running it gives, if it does.
    pub fn run(&mut self, block: &Block) -> Result<Option<String>, AuditError> {
        if let Some(unknown) = self.executor.unknown_version() {
            return Err(AuditError::Outdated(block.header.height, unknown));
        }
        let cluster = self.executor.members().cluster();
        if block.batch.requests().iter().any(|request| request.cluster() != cluster) {
            return Ok(Some("it holds a request for another cluster".into()));
        }
        let executed = self.executor.execute(&self.state, &block.batch)?;
        self.sum = sum_after(std::mem::take(&mut self.sum), &executed.changes, &self.state)?;
        self.state.apply(&executed.changes)?;
        let mut outcomes = executed.outcomes.iter().zip(&block.outcomes);
        if let Some(((request, _), _)) = outcomes.find(|((_, replayed), recorded)| replayed != *recorded) {
            return Ok(Some(format!("replay gives request {request} another result")));
        }
        if self.executor.tip().header != block.header {
            return Ok(Some("replay gives another header".into()));
        }
        while let Some(next) = self.successors.pop_front_if(|next| next.start() == block.header.height) {
            if next.genesis().origin != Some(self.checkpoint().as_origin(self.executor.members().cluster())) {
                return Ok(Some("replay gives another state than the one that the cluster was recovered from".into()));
            }
            let tip = self.executor.tip().clone();
            self.executor = Executor::new(next, self.applications.clone());
            self.executor.jump_to(tip, &self.state)?;
        }
        Ok(None)
    }
}
