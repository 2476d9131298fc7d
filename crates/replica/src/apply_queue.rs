//! Hands decided batches to the worker, in order and no faster than it runs them, and knows how far it has got.

use std::cell::OnceCell;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use quorate_consensus::CertifiedBatch;
use quorate_types::limits::{MAX_BACKLOG_BLOCKS, MAX_BACKLOG_BYTES};
use quorate_types::message::{Batch, Header, Permit, Rejoin, Request, RequestId, SystemOp};
use quorate_types::{Epoch, Height, ReplicaId};

use crate::Job;
use crate::execution::AccessControl;
use crate::key_set::KeySet;
use crate::outbox::Outbox;

pub struct ApplyQueue {
    /// The last slot handed to the worker.
    delivered: Height,
    /// The last block that the worker finished, and the rights after it.
    head: Header,
    access: Arc<AccessControl>,
    pending: VecDeque<Pending>,
    requests: BTreeSet<RequestId>,
    bytes: usize,
    last_may_end_epoch: bool,
}

/// A batch that the worker has yet to finish.
pub struct Pending {
    pub decided: CertifiedBatch,
    /// Whether each request had come from its client.
    pub from_client: Vec<bool>,
    /// Once a read has asked.
    written: OnceCell<KeySet>,
}

impl Pending {
    pub fn new(decided: CertifiedBatch, from_client: Vec<bool>) -> Self {
        Self { decided, from_client, written: OnceCell::new() }
    }
}

impl ApplyQueue {
    pub fn new(head: Header, access: Arc<AccessControl>) -> Self {
        let (pending, requests) = Default::default();
        Self { delivered: head.height, head, access, pending, requests, bytes: 0, last_may_end_epoch: false }
    }

    pub fn delivered(&self) -> Height {
        self.delivered
    }

    pub fn head(&self) -> &Header {
        &self.head
    }

    pub fn access(&self) -> &Arc<AccessControl> {
        &self.access
    }

    pub fn last_rejoin(&self, member: ReplicaId) -> Option<Rejoin> {
        self.access.governance().rejoins.get(&member).copied()
    }

    pub fn holds(&self, id: RequestId) -> bool {
        self.requests.contains(&id)
    }

    /// The block after which a read gets the answer that it would get after `index`, which has been delivered.
    pub fn last_to_affect(&self, read: &Request, index: Height) -> Height {
        let (keys, earlier) = (OnceCell::new(), self.pending.iter().rev().filter(|it| it.decided.slot <= index));
        let affects = |Pending { decided, written, .. }: &&Pending| {
            let written = || written.get_or_init(|| KeySet::written_by(&decided.batch));
            keys.get_or_init(|| KeySet::read_by(read)).may_be_in(written)
        };
        earlier.into_iter().find(affects).map_or(self.head.height, |pending| pending.decided.slot)
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }

    pub fn is_full(&self) -> bool {
        self.pending.len() >= MAX_BACKLOG_BLOCKS || self.bytes >= MAX_BACKLOG_BYTES
    }

    /// Whether the block that ends this epoch has run.
    pub fn has_ended(&self, epoch: Epoch) -> bool {
        self.access.members().epoch() > epoch
    }

    /// Whether it has run, or may be among those that are pending.
    pub fn may_end_epoch(&self, epoch: Epoch) -> bool {
        self.last_may_end_epoch || self.has_ended(epoch)
    }

    /// Returns whether a client asks for a checkpoint in this batch.
    pub fn push(&mut self, pending: Pending, outbox: &mut Outbox) -> bool {
        let batch = &pending.decided.batch;
        let mut asks_for_checkpoint = false;
        // The admins and members are those of the whole epoch, so this misses no block that ends it.
        for request in batch.requests() {
            let (access, client) = (&self.access, request.client());
            for operation in SystemOp::all_in(request) {
                match operation {
                    SystemOp::Enact(..) => self.last_may_end_epoch |= access.is_admin(client),
                    SystemOp::Rejoin { .. } | SystemOp::TakeOver(_) => {
                        self.last_may_end_epoch |= access.members().id_of(client).is_some()
                    }
                    SystemOp::Checkpoint => asks_for_checkpoint |= access.rights(client).allow(Permit::Blocks),
                    _ => {}
                }
            }
        }
        self.delivered = pending.decided.slot;
        self.requests.extend(batch.requests().iter().map(Request::id));
        self.bytes += batch.size();
        outbox.run(Job::Execute(pending.decided.clone()));
        self.pending.push_back(pending);
        asks_for_checkpoint
    }

    /// Returns what has run, and the rights before it.
    pub fn executed(&mut self, head: Header, access: Arc<AccessControl>) -> (Pending, Arc<AccessControl>) {
        self.head = head;
        (self.pop(), std::mem::replace(&mut self.access, access))
    }

    /// The state has been replaced. Returns the pending batches that it covers, and hands over the others again,
    /// since the worker met damage and ran none.
    pub fn installed(&mut self, head: Header, access: Arc<AccessControl>, outbox: &mut Outbox) -> Vec<Batch> {
        (self.head, self.access, self.delivered) = (head, access, self.delivered.max(head.height));
        let mut covered = Vec::new();
        while self.pending.front().is_some_and(|pending| pending.decided.slot <= head.height) {
            covered.push(self.pop().decided.batch);
        }
        self.pending.iter().for_each(|pending| outbox.run(Job::Execute(pending.decided.clone())));
        covered
    }

    fn pop(&mut self) -> Pending {
        let done = self.pending.pop_front().expect("the worker finishes only what it was given");
        self.bytes -= done.decided.batch.size();
        self.last_may_end_epoch &= !self.pending.is_empty();
        for request in done.decided.batch.requests() {
            self.requests.remove(&request.id());
        }
        done
    }
}
