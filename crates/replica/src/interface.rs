//! What passes between a replica and whatever drives it: the daemon or the simulator.

use quorate_consensus::{Message, ReadIndex, Record};
use quorate_types::crypto::{PublicKey, Verified};
use quorate_types::message::{Checkpoint, ToClient, ToReplica};
use quorate_types::{Epoch, Event, Height, Now, ReplicaId, Rulebook};

use crate::dispersal::Shards;
use crate::{Condition, Done, Job, PeerMessage, ReadJob, Replica};

/// The driver's number for a client connection. It is never used twice.
pub type ConnectionId = u64;

/// A replica, honest or not.
pub trait Node: Send {
    fn handle(&mut self, input: Input, now: Now);
    /// Ends a run of inputs. Their votes share one sync, and their requests one batch.
    fn finish_turn(&mut self, now: Now) -> Vec<Action>;
    /// The honest replica inside.
    fn replica(&self) -> &Replica;
}

#[derive(Clone, Debug)]
pub enum Input {
    Tick,
    Peer(ReplicaId, Verified<PeerMessage>),
    Client(ConnectionId, Verified<ToReplica>),
    /// With the key that its handshake proved.
    Connected(ConnectionId, PublicKey),
    Disconnected(ConnectionId),
    /// The last [`Action::Persist`] is durable.
    Synced,
    /// Jobs finish in the order in which they were given. Reads keep no order with them.
    Done(Done),
    /// The state that this describes is synced, and kept as a snapshot. Later blocks may have run meanwhile.
    Checkpointed(Checkpoint),
    Condition(Condition),
    /// Whether the disk is nearly full.
    DiskLow(bool),
    /// A frame that did not decode.
    Malformed,
    /// A frame that did not verify.
    Forged,
    /// A frame from an epoch that the replica is not in.
    Stale,
    Shutdown,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Send [`Replica::shards_for`] it instead, if there are any.
    Send(Vec<ReplicaId>, PeerMessage),
    /// Join these, and take the bytes as a frame from that peer.
    Join(ReplicaId, Shards),
    Reply(ConnectionId, ToClient),
    /// Write these to the vote store, all or none, and sync. There is one at a time.
    Persist(Vec<Record>),
    Run(Job),
    Read(ReadJob),
    Note(Event),
    /// This connection caused work for nothing, worth this many bytes. Its key should be slowed if that goes on.
    Wasted(ConnectionId, usize),
    /// The replica does nothing more.
    Halt(Divergence),
    /// Only with [`Settings::reports_steps`](crate::Settings::reports_steps). It needs no carrying out.
    Step(Epoch, Box<CoreStep>),
}

/// What a voter's core has just asked for, before the durability gate has had its say.
#[derive(Clone, Debug)]
pub enum CoreStep {
    Persist(Record),
    Send(Message),
    Read(ReadIndex),
    /// That read may now run.
    Confirmed(ReadIndex),
}

/// This replica's stores or program cannot be squared with the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Divergence {
    #[error(
        "this replica's state at height {0} differs from the one that a quorum signed. To repair it: quorate rejoin NODE.toml"
    )]
    FromQuorum(Height),
    #[error("no quorum can agree on the state at height {0}: an application is not deterministic, or versions differ")]
    NoQuorum(Height),
    #[error(
        "this replica has since rejoined with another data folder, so these votes are out of date. If no other host runs it: quorate rejoin NODE.toml"
    )]
    Superseded,
    #[error("the cluster runs {0}, which this program lacks. Install one that has it, and start that on the same data")]
    Outdated(Rulebook),
}
