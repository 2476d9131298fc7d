//! Requests, batches, blocks and replies: what clients and both consensus modes have in common.

mod batch;
mod block;
mod client;
mod request;

pub use batch::{Batch, BatchBuilder};
pub use block::{Checkpoint, Fate, Header, OpResult, Outcome};
pub use client::{Answer, Dropped, Leadership, Refusal, ReplicaStatus, Replies, ToClient, ToReplica};
pub use request::{AppId, Operations, Request, RequestId, SystemOp, TooLarge};
