//! What can go wrong in a simulated world, apart from lying.

use std::fmt;

use quorate_consensus::paxos;
use quorate_consensus::pbft::Message;
use quorate_replica::PeerMessage;
use quorate_types::Millis;
use quorate_types::membership::Mode;

/// A machine's number. Replica I runs on host I; twins and then clients come after.
pub type HostId = usize;

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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

/// Named as in PBFT. Each Paxos message counts as the one that does the like job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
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
    Stamp,
}

impl Traffic {
    pub fn name(self, mode: Mode) -> String {
        match (mode, self) {
            (Mode::Paxos, Self::Proposal) => "Accept".into(),
            (Mode::Paxos, Self::Prepare) => "Accepted".into(),
            (Mode::Paxos, Self::Commit) => "Decided".into(),
            (Mode::Paxos, Self::Complaint) => "Probe".into(),
            (Mode::Paxos, Self::ViewChange) => "Prepare".into(),
            (Mode::Paxos, Self::NewView) => "Promise".into(),
            _ => format!("{self:?}"),
        }
    }

    fn of_paxos(message: &paxos::Message) -> Self {
        use paxos::Message as Paxos;
        match message {
            Paxos::Accept { .. } => Self::Proposal,
            Paxos::Accepted(..) => Self::Prepare,
            Paxos::Decided(..) => Self::Commit,
            Paxos::Probe { .. } | Paxos::Support { .. } | Paxos::Resigned { .. } => Self::Complaint,
            Paxos::Prepare(_) => Self::ViewChange,
            Paxos::Promise(_) | Paxos::Refused { .. } => Self::NewView,
            Paxos::Heartbeat(..) | Paxos::Grant { .. } => Self::Heartbeat,
        }
    }

    pub fn of(message: &PeerMessage) -> Self {
        match (message, message.as_pbft()) {
            (_, Some(Message::PrePrepare(..))) | (PeerMessage::Shard(_), _) => Self::Proposal,
            (_, Some(Message::Prepare(_))) => Self::Prepare,
            (_, Some(Message::Commit(_) | Message::Decided(_))) => Self::Commit,
            (_, Some(Message::Complaints(_))) => Self::Complaint,
            (_, Some(Message::ViewChange(_))) => Self::ViewChange,
            (_, Some(Message::NewView(_))) => Self::NewView,
            (_, Some(Message::Status(_) | Message::Echo(_))) | (PeerMessage::Progress(_), _) => Self::Heartbeat,
            (PeerMessage::Stamp(_) | PeerMessage::Announce { .. } | PeerMessage::StampEcho { .. }, _) => Self::Stamp,
            (PeerMessage::Holdings { .. } | PeerMessage::Clock(_), _) => Self::Heartbeat,
            (PeerMessage::Forward(_), _) => Self::Request,
            (PeerMessage::Checkpoint(_) | PeerMessage::Stable(_) | PeerMessage::EpochEnd(_), _) => Self::Checkpoint,
            _ => message.as_paxos().map_or(Self::CatchUp, Self::of_paxos),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
    /// These clients stay on its side.
    IsolateLeader {
        with: Hosts,
    },
    /// Whatever it sends of this kind is held up, and may arrive when others have moved on.
    Lag {
        from: Hosts,
        traffic: Traffic,
        by: Millis,
    },
    CrashFollowers,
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
    /// Their disks are nearly full.
    LowDisk {
        hosts: Hosts,
    },
    /// Execution hangs, while votes are still stored.
    StuckWorker {
        host: HostId,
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
    /// It loses its disk, and comes back by `rejoin`, or from a backup.
    Wipe {
        host: HostId,
        restored: bool,
    },
    /// Its disk is copied when the fault begins, and the copy is put back when it ends.
    Rollback {
        host: HostId,
        copy: CopyOf,
        /// Otherwise it is stopped for the copy, and started again.
        running: bool,
    },
    /// Some blocks, or an entry of the state, can no longer be read.
    Rot {
        host: HostId,
        state: bool,
    },
    /// Nobody serves it the blocks that it catches up with, so it needs a snapshot.
    WithheldBlocks {
        host: HostId,
    },
    /// Every replica's clock leaps when the fault begins, and back when it ends.
    Leap {
        offset: i64,
    },
    /// An admin makes this change, once the one before is done, unless it would leave too many faulty members.
    Change(Amendment),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum CopyOf {
    /// The store can tell that it is a copy.
    Files,
    Volume,
    /// The folder is made again, as for a founding.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Amendment {
    AddLearner,
    Promote,
    Remove {
        host: HostId,
    },
    RotateKey {
        host: HostId,
    },
    SwitchMode,
    /// By the next spare host.
    Replace {
        host: HostId,
    },
    SetRules {
        checkpoint_interval: u64,
        lease: Millis,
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

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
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
