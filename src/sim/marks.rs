//! Counts the rare branches, to show that a set of seeds reached them.

use std::collections::BTreeMap;

use crate::message::Outcome;
use crate::replica::Block;
use crate::types::{Event, Grievance};

const NAMES: &[&str] = &[
    "complaint: silence",
    "complaint: request waiting",
    "complaint: no NEW-VIEW",
    "complaint: bad NEW-VIEW",
    "complaint: hand-over",
    "view entered",
    "restart in mid view change",
    "prepared slot carried over",
    "gap filled with a null batch",
    "mistimed proposal refused",
    "messages resent",
    "batch fetched by digest",
    "checkpoint stable",
    "blocks fetched",
    "snapshot installed",
    "snapshot rejected",
    "catch-up source timed out",
    "double signer accused",
    "stale message dropped",
    "forged message dropped",
    "busy reply",
    "repeated request not run",
    "expired request not run",
    "request too old to know",
    "request dated too far ahead",
    "unknown key denied",
    "crash lost unsynced votes",
    "crash lost unsynced state",
    "stopped on a failed sync",
];

#[derive(Clone, Debug, serde::Serialize)]
pub struct Marks(pub BTreeMap<&'static str, u64>);

impl Default for Marks {
    fn default() -> Self {
        Self(NAMES.iter().map(|&name| (name, 0)).collect())
    }
}

impl Marks {
    pub fn count(&mut self, name: &str) {
        self.count_if(true, name);
    }

    pub fn count_if(&mut self, happened: bool, name: &str) {
        if happened {
            *self.0.get_mut(name).expect("every mark is listed") += 1;
        }
    }

    pub fn count_event(&mut self, event: Event) {
        self.count(match event {
            Event::Complained { grievance: Grievance::Silence, .. } => "complaint: silence",
            Event::Complained { grievance: Grievance::RequestWaiting, .. } => "complaint: request waiting",
            Event::Complained { grievance: Grievance::NoNewView, .. } => "complaint: no NEW-VIEW",
            Event::Complained { grievance: Grievance::BadNewView, .. } => "complaint: bad NEW-VIEW",
            Event::Complained { grievance: Grievance::HandOver, .. } => "complaint: hand-over",
            Event::ViewEntered { .. } => "view entered",
            Event::SlotCarried { .. } => "prepared slot carried over",
            Event::GapFilled { .. } => "gap filled with a null batch",
            Event::ProposalMistimed { .. } => "mistimed proposal refused",
            Event::Resent { .. } => "messages resent",
            Event::BodyRecovered { .. } => "batch fetched by digest",
            Event::Stable { .. } => "checkpoint stable",
            Event::BlocksFetched { .. } => "blocks fetched",
            Event::SnapshotInstalled { .. } => "snapshot installed",
            Event::SnapshotRejected { .. } => "snapshot rejected",
            Event::SourceTimedOut { .. } => "catch-up source timed out",
            Event::Accused { .. } => "double signer accused",
            Event::Stale => "stale message dropped",
            Event::Busy => "busy reply",
            Event::ViewChangeStarted { .. } | Event::SnapshotStarted { .. } => return,
        });
    }

    pub fn count_block(&mut self, block: &Block) {
        for (_, outcome) in &block.outcomes {
            self.count(match outcome {
                Outcome::Ran { height, .. } if *height == block.header.body.height => continue,
                Outcome::Ran { .. } => "repeated request not run",
                Outcome::Expired => "expired request not run",
                Outcome::TooOld => "request too old to know",
                Outcome::TooEarly => "request dated too far ahead",
                Outcome::Denied => "unknown key denied",
            });
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.0.values_mut().zip(other.0.values()).for_each(|(sum, count)| *sum += count);
    }
}
