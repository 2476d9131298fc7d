//! Counts the rare branches, to show that a set of seeds reached them.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use quorate_app::ledger::{Op, Standing, Status, Step};
use quorate_replica::Block;
use quorate_types::membership::{Charter, Mode};
use quorate_types::message::{Batch, OpResult, Outcome, SystemOp};
use quorate_types::{Event, Grievance, Resignation, codec};

use crate::check::ledger_operations;

const IN_PBFT: &[&str] = &[
    "complaint: silence",
    "complaint: request waiting",
    "complaint: slow primary",
    "complaint: no NEW-VIEW",
    "complaint: bad NEW-VIEW",
    "complaint: hand-over",
    "complaint: rubbish",
    "costly key in a block",
    "seed with 13 voters and 4 liars",
    "restart in mid view change",
    "mistimed proposal refused",
    "snapshot rejected",
    "backfill rejected",
    "double signer accused",
    "forged message dropped",
    "proposal rebuilt from shards",
    "spoilt shards rejected",
];

const IN_PAXOS: &[&str] = &[
    "leader missed",
    "ballot raised",
    "ballot outbid",
    "candidate held off by a lease",
    "resignation: hand-over",
    "resignation: no majority",
    "resignation: stalled",
    "resignation: wrong clock",
];

const IN_BOTH: &[&str] = &[
    "read answered without ordering",
    "read answered ahead of blocks",
    "view entered",
    "undecided slot carried over",
    "gap filled with a null batch",
    "messages resent",
    "batch fetched by digest",
    "checkpoint stable",
    "blocks fetched",
    "snapshot installed",
    "catch-up source timed out",
    "block run by a learner",
    "stale message dropped",
    "busy reply",
    "turned away: allowance",
    "turned away: disk alarm",
    "refused: disk alarm",
    "repeated request not run",
    "expired request not run",
    "request too old to know",
    "request dated too far ahead",
    "operation denied",
    "ledger: overdraft refused",
    "ledger: id reused",
    "ledger: hold expired",
    "ledger: hold closed twice",
    "ledger: not the settler",
    "ledger: paid back too much",
    "ledger: over the cap",
    "ledger: account frozen",
    "ledger: offer settled",
    "ledger: posted in part",
    "ledger: reversed",
    "block made for a timer",
    "crash lost unsynced votes",
    "crash lost unsynced state",
    "stopped on a failed sync",
    "epoch: learner added",
    "epoch: learner promoted",
    "epoch: member removed",
    "epoch: member replaced",
    "epoch: rules changed",
    "epoch: key rotated",
    "epoch: mode switched",
    "slot decided beyond an epoch's end",
    "blocks proved by a later epoch",
    "voter rejoined",
    "rejoin refused as too soon",
    "copied store noticed",
    "forgotten votes proved by an echo",
    "old blocks backfilled",
    "damaged block found",
    "damaged state repaired",
    "clock leap reported",
    "seed with a disk rolled back, rebuilt or rotten",
];

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Marks(pub BTreeMap<&'static str, u64>);

impl Marks {
    pub fn of(mode: Mode) -> Self {
        let own = match mode {
            Mode::Pbft => IN_PBFT,
            Mode::Paxos => IN_PAXOS,
        };
        Self(own.iter().chain(IN_BOTH).map(|&name| (name, 0)).collect())
    }

    pub fn count(&mut self, name: &str) {
        self.count_if(true, name);
    }

    pub fn count_once(&mut self, name: &str) {
        self.count_if(self.0.get(name) == Some(&0), name);
    }

    pub fn count_if(&mut self, happened: bool, name: &str) {
        match happened.then(|| self.0.get_mut(name)) {
            Some(Some(count)) => *count += 1,
            Some(None) => assert!(IN_PBFT.contains(&name) || IN_PAXOS.contains(&name), "every mark is listed"),
            None => {}
        }
    }

    pub fn count_event(&mut self, event: Event) {
        self.count(match event {
            Event::Complained { grievance: Grievance::Silence, .. } => "complaint: silence",
            Event::Complained { grievance: Grievance::RequestWaiting, .. } => "complaint: request waiting",
            Event::Complained { grievance: Grievance::Slow, .. } => "complaint: slow primary",
            Event::Complained { grievance: Grievance::NoNewView, .. } => "complaint: no NEW-VIEW",
            Event::Complained { grievance: Grievance::BadNewView, .. } => "complaint: bad NEW-VIEW",
            Event::Complained { grievance: Grievance::HandOver, .. } => "complaint: hand-over",
            Event::Complained { grievance: Grievance::Rubbish, .. } => "complaint: rubbish",
            // It takes more blocks in a second than a seed has.
            Event::Complained { grievance: Grievance::Costly, .. } | Event::DiskReported { .. } => return,
            Event::AllowanceSpent => "turned away: allowance",
            Event::DiskFull => "turned away: disk alarm",
            Event::Leaderless { .. } => "leader missed",
            Event::Campaigning { .. } => "ballot raised",
            Event::Outbid { .. } => "ballot outbid",
            Event::LeaseHonoured { .. } => "candidate held off by a lease",
            Event::Resigned { why: Resignation::HandOver, .. } => "resignation: hand-over",
            Event::Resigned { why: Resignation::NoMajority, .. } => "resignation: no majority",
            Event::Resigned { why: Resignation::Stalled, .. } => "resignation: stalled",
            Event::Resigned { why: Resignation::WrongClock, .. } => "resignation: wrong clock",
            Event::ViewEntered { .. } => "view entered",
            Event::SlotCarried { .. } => "undecided slot carried over",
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
            Event::HistoryFetched { .. } => "blocks proved by a later epoch",
            Event::StoreCopied => "copied store noticed",
            Event::VotesForgotten { .. } => "forgotten votes proved by an echo",
            Event::Backfilled { .. } => "old blocks backfilled",
            Event::BackfillRejected { .. } => "backfill rejected",
            Event::BlockDamaged { .. } => "damaged block found",
            Event::StateRepaired => "damaged state repaired",
            Event::ClockReported { .. } => "clock leap reported",
            Event::StoreConfirmed | Event::StateDamaged | Event::ScrubFinished | Event::ClusterRetired => return,
            Event::ViewChangeStarted { .. }
            | Event::SnapshotStarted { .. }
            | Event::EpochEntered { .. }
            | Event::EpochLearnt { .. }
            | Event::AskedToRejoin => return,
        });
    }

    pub fn count_change(&mut self, before: &Charter, after: &Charter) {
        let size = |charter: &Charter| charter.voters.len() + charter.learners.len();
        self.count(match size(after).cmp(&size(before)) {
            _ if after == before => return,
            Ordering::Greater => "epoch: learner added",
            _ if before.extension.replaces.keys().any(|id| after.voters.contains_key(id)) => "epoch: member replaced",
            _ if after.extension.rules != before.extension.rules => "epoch: rules changed",
            Ordering::Less => "epoch: member removed",
            _ if after.mode != before.mode => "epoch: mode switched",
            _ if after.voters.len() > before.voters.len() => "epoch: learner promoted",
            _ => "epoch: key rotated",
        });
    }

    pub fn count_requests(&mut self, batch: &Batch, block: &Block) {
        for (request, (_, outcome)) in batch.requests().iter().zip(&block.outcomes) {
            self.count_if(SystemOp::all_in(request).any(|it| matches!(it, SystemOp::Tick)), "block made for a timer");
            for (operation, result) in ledger_operations(request, outcome) {
                let OpResult::Value(bytes) = result else { continue };
                let Ok(Standing { status: Status::Posted, part, .. }) = codec::decode(bytes) else { continue };
                self.count_if(matches!(operation, Op::Settle { step: Step::Accept, .. }), "ledger: offer settled");
                self.count_if(matches!(operation, Op::Transfer(it) if it.reverses.is_some()), "ledger: reversed");
                self.count_if(part.is_some(), "ledger: posted in part");
            }
        }
    }

    pub fn count_block(&mut self, block: &Block) {
        self.count_if(block.costs.costly_keys().count() > 0, "costly key in a block");
        for result in block.outcomes.iter().flat_map(|(_, outcome)| outcome.results()) {
            let OpResult::Rejected(why) = result else { continue };
            self.count(match why.code() {
                "permission_denied" => "operation denied",
                "disk_full" => "refused: disk alarm",
                "too_soon" => "rejoin refused as too soon",
                "overdraft" => "ledger: overdraft refused",
                "id_reused" => "ledger: id reused",
                "hold_expired" => "ledger: hold expired",
                "hold_closed" => "ledger: hold closed twice",
                "not_settler" => "ledger: not the settler",
                "over_reversed" => "ledger: paid back too much",
                "over_cap" => "ledger: over the cap",
                "account_frozen" => "ledger: account frozen",
                _ => continue,
            });
        }
        for (_, outcome) in &block.outcomes {
            self.count(match outcome {
                Outcome::Ran { height, .. } if *height == block.header.body.height => continue,
                Outcome::Ran { .. } => "repeated request not run",
                Outcome::Expired => "expired request not run",
                Outcome::TooOld => "request too old to know",
                Outcome::TooEarly => "request dated too far ahead",
            });
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, count)| *self.0.entry(name).or_default() += count);
    }
}
