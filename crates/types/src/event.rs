//! What a replica reports about itself. The daemon logs these; tests count them.

use std::fmt;

use crate::{Epoch, Height, ReplicaId, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Complained {
        view: View,
        grievance: Grievance,
    },
    ViewChangeStarted {
        view: View,
    },
    ViewEntered {
        view: View,
        primary: ReplicaId,
    },
    Leaderless {
        ballot: View,
    },
    Campaigning {
        ballot: View,
    },
    Outbid {
        ballot: View,
    },
    Resigned {
        ballot: View,
        why: Resignation,
    },
    LeaseHonoured {
        candidate: ReplicaId,
    },
    /// A new view took over a batch that may have been decided, and was not yet decided here.
    SlotCarried {
        slot: Height,
    },
    /// A new view filled a slot in which nothing can have been decided.
    GapFilled {
        slot: Height,
    },
    ProposalMistimed {
        slot: Height,
    },
    Resent {
        to: ReplicaId,
    },
    BodyRecovered {
        slot: Height,
    },
    Stable {
        height: Height,
    },
    BlocksFetched {
        source: ReplicaId,
        height: Height,
    },
    SnapshotStarted {
        source: ReplicaId,
        height: Height,
    },
    SnapshotInstalled {
        height: Height,
    },
    SnapshotRejected {
        source: ReplicaId,
    },
    SourceTimedOut {
        source: ReplicaId,
    },
    EpochEntered {
        epoch: Epoch,
        duty: Duty,
    },
    /// It has learnt of an epoch that its state may not have reached.
    EpochLearnt {
        epoch: Epoch,
    },
    HistoryFetched {
        source: ReplicaId,
        height: Height,
    },
    AskedToRejoin,
    /// Its vote store is not the file that it last wrote to.
    StoreCopied,
    /// A peer holds a stamp that its vote store does not.
    VotesForgotten {
        witness: ReplicaId,
    },
    /// Enough peers have echoed its stamp, so it votes.
    StoreConfirmed,
    Backfilled {
        source: ReplicaId,
        first: Height,
        last: Height,
    },
    BackfillRejected {
        source: ReplicaId,
    },
    BlockDamaged {
        height: Height,
    },
    StateDamaged,
    StateRepaired,
    ScrubFinished,
    /// It has asked the cluster to keep its time this far ahead of the date.
    ClockReported {
        offset: i64,
    },
    ClusterRetired,
    Accused {
        culprit: ReplicaId,
    },
    /// A genuine message that was a repeat, or outside the window.
    Stale,
    Busy,
    AllowanceSpent,
    DiskFull,
    DiskReported {
        low: bool,
    },
}

/// What a replica does in its epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, borsh::BorshSerialize, borsh::BorshDeserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Duty {
    Voter,
    Learner,
    /// It may have forgotten votes, and casts none until the cluster has ended the epochs that held them.
    Rejoining,
    /// Its state is from an epoch that is over.
    Behind,
    /// It has been removed, its key has been replaced, or the whole cluster is retired.
    Retired,
}

impl fmt::Display for Duty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Voter => "voter",
            Self::Learner => "learner",
            Self::Rejoining => "rejoining",
            Self::Behind => "behind",
            Self::Retired => "retired",
        })
    }
}

/// Why a replica wants another primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grievance {
    Silence,
    RequestWaiting,
    Slow,
    NoNewView,
    BadNewView,
    Rubbish,
    Costly,
    HandOver,
}

impl fmt::Display for Grievance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Silence => "the primary is silent",
            Self::RequestWaiting => "a request has waited too long",
            Self::Slow => "the primary is far slower than the network",
            Self::NoNewView => "the primary has not opened it",
            Self::BadNewView => "its NEW-VIEW does not follow from its VIEW-CHANGEs",
            Self::Rubbish => "the primary orders requests that cannot run",
            Self::Costly => "the primary lets one key's costly operations hold up the others",
            Self::HandOver => "the primary is handing over",
        })
    }
}

/// Why a Paxos leader gives up its ballot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, borsh::BorshSerialize, borsh::BorshDeserialize)]
pub enum Resignation {
    HandOver,
    NoMajority,
    Stalled,
    WrongClock,
}

impl fmt::Display for Resignation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HandOver => "this replica is handing over",
            Self::NoMajority => "no majority answers",
            Self::Stalled => "work is waiting and none gets done",
            Self::WrongClock => "this machine's clock is far from the majority's",
        })
    }
}

impl Event {
    /// The member that it is about.
    pub fn subject(self) -> Option<ReplicaId> {
        match self {
            Self::ViewEntered { primary: id, .. }
            | Self::LeaseHonoured { candidate: id }
            | Self::Resent { to: id }
            | Self::BlocksFetched { source: id, .. }
            | Self::SnapshotStarted { source: id, .. }
            | Self::SnapshotRejected { source: id }
            | Self::SourceTimedOut { source: id }
            | Self::HistoryFetched { source: id, .. }
            | Self::VotesForgotten { witness: id }
            | Self::Backfilled { source: id, .. }
            | Self::BackfillRejected { source: id }
            | Self::Accused { culprit: id } => Some(id),
            _ => None,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Complained { view, grievance } => write!(f, "complaining about view {view}: {grievance}"),
            Self::ViewChangeStarted { view } => write!(f, "changing to view {view}"),
            Self::ViewEntered { view, primary } => write!(f, "entered view {view}, led by replica {primary}"),
            Self::Leaderless { ballot } => write!(f, "nobody leads in view {ballot}; asking the voters for support"),
            Self::Campaigning { ballot } => write!(f, "standing for view {ballot}"),
            Self::Outbid { ballot } => write!(f, "giving up view {ballot}: a voter has promised a later one"),
            Self::Resigned { ballot, why } => write!(f, "giving up view {ballot}: {why}"),
            Self::LeaseHonoured { candidate } => write!(f, "replica {candidate} must wait until a lease has run out"),
            Self::SlotCarried { slot } => write!(f, "carried slot {slot} into the new view"),
            Self::GapFilled { slot } => write!(f, "filled slot {slot} with an empty batch"),
            Self::ProposalMistimed { slot } => write!(f, "refused slot {slot}: its time is far from this clock"),
            Self::Resent { to } => write!(f, "resent what replica {to} lacks"),
            Self::BodyRecovered { slot } => write!(f, "recovered the batch of slot {slot}"),
            Self::Stable { height } => write!(f, "checkpoint {height} is stable"),
            Self::BlocksFetched { source, height } => write!(f, "fetched blocks up to {height} from replica {source}"),
            Self::SnapshotStarted { source, height } => write!(f, "fetching snapshot {height} from replica {source}"),
            Self::SnapshotInstalled { height } => write!(f, "installed snapshot {height}"),
            Self::SnapshotRejected { source } => write!(f, "replica {source} sent a snapshot that does not verify"),
            Self::SourceTimedOut { source } => write!(f, "replica {source} did not serve catch-up in time"),
            Self::EpochEntered { epoch, duty: Duty::Retired } => {
                write!(f, "this key is no member's in epoch {epoch}: stop this replica, or restart it with its new key")
            }
            Self::EpochEntered { epoch, duty } => write!(f, "entered epoch {epoch} ({duty})"),
            Self::EpochLearnt { epoch } => write!(f, "the cluster has reached epoch {epoch}"),
            Self::HistoryFetched { source, height } => {
                write!(f, "fetched blocks of past epochs up to {height} from replica {source}")
            }
            Self::AskedToRejoin => f.write_str("asked the cluster to let this replica rejoin"),
            Self::StoreCopied => f.write_str("the data folder has been copied or moved, so it may lack votes"),
            Self::VotesForgotten { witness } => {
                write!(f, "replica {witness} has seen votes that this data folder lacks, so this replica rejoins")
            }
            Self::StoreConfirmed => f.write_str("the other voters know of no vote that this replica has forgotten"),
            Self::Backfilled { source, first, last } => {
                write!(f, "filled in blocks {first} to {last} from replica {source}")
            }
            Self::BackfillRejected { source } => write!(f, "replica {source} sent old blocks that do not verify"),
            Self::BlockDamaged { height } => write!(f, "block {height} is damaged, and will be fetched from a peer"),
            Self::StateDamaged => f.write_str("the state is damaged, and will be fetched from a peer"),
            Self::StateRepaired => f.write_str("the state is repaired"),
            Self::ScrubFinished => f.write_str("the scrub has read the whole state and every block"),
            Self::ClockReported { offset } => {
                write!(f, "the clocks have leapt; asking the cluster to keep its time {offset} ms ahead of the date")
            }
            Self::ClusterRetired => f.write_str("the admins have retired this cluster, so this replica votes no more"),
            Self::Accused { culprit } => write!(f, "replica {culprit} signed twice: see `quorate evidence`"),
            Self::Stale => f.write_str("dropped a stale message"),
            Self::AllowanceSpent => f.write_str("turned a request away: its key has used up its allowance"),
            Self::DiskFull => f.write_str("turned a request away: the disk alarm is on"),
            Self::DiskReported { low: true } => f.write_str("telling the cluster that this disk is nearly full"),
            Self::DiskReported { low: false } => f.write_str("telling the cluster that this disk has room again"),
            Self::Busy => f.write_str("turned a request away: too many are waiting"),
        }
    }
}
