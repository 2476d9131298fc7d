//! Requests, batches, blocks and replies: what clients and both consensus modes have in common.

mod batch;
mod block;
mod client;
mod query;
mod rejection;
mod request;
mod system;

pub use batch::{Batch, BatchBuilder};
pub use block::{Checkpoint, Fate, Header, OpResult, Outcome};
pub use client::{Answer, Dropped, Leadership, Refusal, ReplicaStatus, Replies, ToClient, ToReplica};
pub use query::{Ask, Lack, Part, Query};
pub use rejection::Rejection;
pub use request::{AppId, Content, Operations, Request, RequestId, TooLarge};
pub use system::{Level, Permit, Rights, SystemOp};
