//! Requests, batches, blocks and replies: what clients and both consensus modes have in common.

mod batch;
mod block;
mod client;
mod epoch_change;
mod evidence;
mod governance;
mod module;
mod party;
mod query;
mod rejection;
mod request;
mod retirement;
mod snapshot;
mod status;
mod system;
mod vote;

pub use batch::{Batch, BatchBuilder};
pub use block::{Checkpoint, Fate, Header, OpResult, Outcome};
pub use client::{Answer, Leadership, Refusal, Replies, ToClient, ToReplica};
pub use epoch_change::{EpochChangeProof, EpochChanges};
pub use evidence::Evidence;
pub use governance::{Approvals, Change, Governance, Proposal, Rejoin};
pub use module::{Module, ModuleName, ModulePart};
pub use party::{Consent, KeyChange, Party};
pub use query::{Query, QueryChunk, QueryError, QueryRequest};
pub use rejection::Rejection;
pub use request::{Content, Operations, Request, RequestId, RequestIdError, TooLarge};
pub use retirement::Retirement;
pub use snapshot::{Chunk, Download, ENTRY_FRAMING, Offer, StateEntry};
pub use status::{Dropped, Hindrance, ReplicaReport, ReplicaStatus};
pub use system::{Allowance, Level, Permit, RawEvent, Records, Rights, SystemOp};
pub use vote::{Commit, PrePrepare, Prepare, Vote};

pub use crate::{AppId, SYSTEM};
