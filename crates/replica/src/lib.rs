//! One whole node, with no socket, file or clock. The daemon and the simulator both drive it.
//!
//! Start at `replica/mod.rs`, which has the event loop. Each other module is a part that owns its state. The loop lends
//! a part a `ReplicaContext`, through which it reads where the replica stands and queues its actions.

mod apply_queue;
mod checkpoints;
mod clients;
mod clock;
mod config;
mod context;
mod disk_reporter;
pub mod dispersal;
mod durability;
mod epochs;
pub mod execution;
mod fairness;
mod health;
mod interface;
mod key_set;
mod outbox;
mod peer_message;
mod replica;
mod retention;
mod sync;
mod tick_requester;
mod worker;

pub use clients::{Block, FRAME_WORK};
pub use clock::{ChainTime, ClockReading, ClusterClock};
pub use config::{RecoveredState, ReplicaConfig, Settings};
pub use epochs::PeerSet;
pub use interface::{Action, ConnectionId, CoreStep, Divergence, Input, Node};
pub use peer_message::{Fetch, PeerMessage, Progress};
pub use replica::{Footprint, Replica};
pub use worker::{
    BlockFailure, ChunkJob, Condition, Disk, Done, Job, ReadJob, Snapshot, StoredBlocks, Worker, recover,
};
