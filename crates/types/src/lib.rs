//! What every other crate shares: ids, cryptography, membership, messages and proofs. It does no I/O.

mod address;
pub mod codec;
pub mod crypto;
pub mod document;
mod event;
mod fault_model;
mod heights;
pub mod limits;
pub mod membership;
pub mod message;
mod name;
mod numbers;
pub mod proof;
pub mod testing;
pub mod text;
mod token_bucket;
mod versions;

pub use address::{Address, Addresses};
pub use event::{Duty, Event, Grievance, Resignation};
pub use fault_model::FaultModel;
pub use heights::HeightSet;
pub use name::{Name, Names};
pub use numbers::{Epoch, Height, Timestamp, View};
pub use token_bucket::{Quota, Usage};
pub use versions::{Rulebook, Versions};

/// Says which application an operation is for.
pub type AppId = u16;
/// The application id of the cluster's own operations, state and rules.
pub const SYSTEM: AppId = 0;
/// Of the rules by which an application runs its operations. The first is 1.
pub type Version = u32;
/// Of the messages on a link. The first is 1.
pub type WireVersion = u16;
/// Random, so that nobody can have used it before.
pub type Nonce = [u8; 16];
/// A member's number in the cluster file.
pub type ReplicaId = u16;
/// A length of time in milliseconds, or a reading of a steady clock.
pub type Millis = u64;
/// Timers count ticks rather than read a clock, so a clock that jumps cannot fire them.
pub type Ticks = u64;

/// One reading of a machine's two clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// It may jump.
    pub wall: Timestamp,
    /// Since the machine started, time asleep included. It never jumps.
    pub steady: Millis,
}

/// The number of ticks in one view timeout.
pub const TICKS_PER_TIMEOUT: Ticks = 10;

/// Replicas whose clocks agree tick together, so an idle one wakes once for all its peers' heartbeats.
/// Whatever the clock does, this is within half a tick of a whole one.
pub fn until_next_tick(tick: Millis, wall: Timestamp) -> Millis {
    tick + tick / 2 - (wall.0 + tick / 2) % tick
}
