//! What a replica reports about itself. The daemon logs these; tests count them.

use std::fmt;

use super::{Height, ReplicaId, View};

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
    /// A new view took over a batch that had prepared, and was not yet decided here.
    SlotCarried {
        slot: Height,
    },
    /// A new view filled a slot in which nothing had prepared.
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
    Accused {
        culprit: ReplicaId,
    },
    /// A genuine message that was a repeat, or outside the window.
    Stale,
    Busy,
}

/// Why a replica wants another primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grievance {
    Silence,
    RequestWaiting,
    NoNewView,
    BadNewView,
    HandOver,
}

impl fmt::Display for Grievance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Silence => "the primary is silent",
            Self::RequestWaiting => "a request has waited too long",
            Self::NoNewView => "the primary has not opened it",
            Self::BadNewView => "its NEW-VIEW does not follow from its VIEW-CHANGEs",
            Self::HandOver => "the primary is handing over",
        })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Complained { view, grievance } => write!(f, "complaining about view {view}: {grievance}"),
            Self::ViewChangeStarted { view } => write!(f, "changing to view {view}"),
            Self::ViewEntered { view, primary } => write!(f, "entered view {view}, led by replica {primary}"),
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
            Self::Accused { culprit } => write!(f, "replica {culprit} signed twice: see `quorate evidence`"),
            Self::Stale => f.write_str("dropped a stale message"),
            Self::Busy => f.write_str("turned a request away: too many are waiting"),
        }
    }
}
