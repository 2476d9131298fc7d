//! What can go wrong in a simulated world, apart from lying.

use std::fmt;

use crate::consensus::pbft::Message;
use crate::replica::PeerMessage;
use crate::types::Millis;

/// A machine's number. Replica I runs on host I; twins and then clients come after.
pub type HostId = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Hosts(pub u128);

impl Hosts {
    pub const ALL: Self = Self(u128::MAX);

    pub fn of(hosts: impl IntoIterator<Item = HostId>) -> Self {
        Self(hosts.into_iter().fold(0, |set, host| set | 1 << host))
    }

    pub fn has(self, host: HostId) -> bool {
        self.0 >> host & 1 == 1
    }
}

impl fmt::Debug for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::ALL {
            return f.write_str("all");
        }
        f.debug_set().entries((0..u128::BITS as HostId).filter(|&host| self.has(host))).finish()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Traffic {
    Request,
    Proposal,
    Prepare,
    Commit,
    Reply,
    Complaint,
    ViewChange,
    NewView,
    Checkpoint,
    CatchUp,
    Heartbeat,
}

impl Traffic {
    pub fn of(message: &PeerMessage) -> Self {
        match (message, message.as_pbft()) {
            (_, Some(Message::Proposal(..))) => Self::Proposal,
            (_, Some(Message::Prepare(_))) => Self::Prepare,
            (_, Some(Message::Commit(_) | Message::Decided(_))) => Self::Commit,
            (_, Some(Message::Complaints(_))) => Self::Complaint,
            (_, Some(Message::ViewChange(_))) => Self::ViewChange,
            (_, Some(Message::NewView(_))) => Self::NewView,
            (_, Some(Message::Status(_))) | (PeerMessage::Progress(_), _) => Self::Heartbeat,
            (PeerMessage::Forward(_), _) => Self::Request,
            (PeerMessage::Checkpoint(_) | PeerMessage::Stable(_), _) => Self::Checkpoint,
            _ => Self::CatchUp,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Loss {
        percent: u32,
    },
    Duplication {
        percent: u32,
    },
    /// Each message takes up to this much longer, which also reorders them.
    Delay {
        up_to: Millis,
    },
    /// Nothing crosses between these hosts and the rest.
    Partition {
        side: Hosts,
    },
    /// One way only. With no `traffic`, everything is lost.
    Cut {
        from: Hosts,
        to: Hosts,
        traffic: Option<Traffic>,
    },
    /// They lose power, and start again when the fault ends.
    Crash {
        hosts: Hosts,
    },
    /// It loses power the moment that it has sent this.
    CrashAfterSending {
        host: HostId,
        traffic: Traffic,
    },
    /// Whoever leads when the fault begins.
    CrashLeader,
    IsolateLeader,
    /// As on SIGTERM, with a hand-over.
    StopLeader,
    /// It hands over, and carries on as a backup.
    HandOver,
    /// The next sync fails, in the vote store or else the state store.
    FailedSync {
        host: HostId,
        votes: bool,
    },
    SlowDisk {
        host: HostId,
        up_to: Millis,
    },
    /// The clock jumps when the fault begins, and back when it ends.
    Clock {
        host: HostId,
        offset: i64,
    },
    /// Its clients lose their connections, and make new ones.
    Reconnect {
        host: HostId,
    },
    Pause {
        host: HostId,
    },
}

impl Fault {
    pub fn blocks(self, sender: HostId, receiver: HostId, kind: Traffic) -> bool {
        match self {
            Self::Partition { side } => side.has(sender) != side.has(receiver),
            Self::Cut { from, to, traffic } => {
                from.has(sender) && to.has(receiver) && traffic.is_none_or(|t| t == kind)
            }
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Episode {
    /// Its place in the seed's full schedule, which shrinking keeps.
    pub number: usize,
    pub from: Millis,
    pub until: Millis,
    pub fault: Fault,
}

impl fmt::Display for Episode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "fault {}, {} to {} ms: {:?}", self.number, self.from, self.until, self.fault)
    }
}
