//! One checker for each property. They see every message, write and block, and share no logic with
//! the replica beyond its types.

mod agreement;
mod ballots;
mod bounds;
mod conservation;
mod linearizability;
mod progress;
mod requests;
mod signatures;
mod write_ahead;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

pub use progress::{serve, settle};

use super::disk::MemoryDisk;
use crate::app::kv::Op;
use crate::consensus::Record;
use crate::crypto::{Invalid, Membership, Verifier};
use crate::message::{Batch, Outcome, Request, RequestId};
use crate::proof::Receipt;
use crate::replica::{Block, Disk, Divergence, Footprint, PeerMessage, Seat};
use crate::types::{Event, ReplicaId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    Agreement,
    Authenticity,
    AtMostOnce,
    Durability,
    Linearizability,
    Conservation,
    Receipts,
    NoDoubleVote,
    WriteAhead,
    ValidMessages,
    NoFalseAccusation,
    BoundedQueues,
    Progress,
    NoPanic,
}

impl Property {
    pub fn name(self) -> &'static str {
        match self {
            Self::Agreement => "agreement",
            Self::Authenticity => "authenticity",
            Self::AtMostOnce => "at_most_once",
            Self::Durability => "durability",
            Self::Linearizability => "linearizability",
            Self::Conservation => "conservation",
            Self::Receipts => "receipts",
            Self::NoDoubleVote => "no_double_vote",
            Self::WriteAhead => "write_ahead",
            Self::ValidMessages => "valid_messages",
            Self::NoFalseAccusation => "no_false_accusation",
            Self::BoundedQueues => "bounded_queues",
            Self::Progress => "progress",
            Self::NoPanic => "no_panic",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub property: Property,
    pub detail: String,
    /// The members that have signed two conflicting statements.
    pub culprits: Vec<ReplicaId>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is violated: {}.", self.property.name(), self.detail)?;
        if !self.culprits.is_empty() {
            write!(f, " Their own signatures convict replicas {:?}.", self.culprits)?;
        }
        Ok(())
    }
}

/// What a checker says is wrong.
type Finding = Result<(), String>;

pub struct Checkers {
    /// The first one.
    pub violation: Option<Violation>,
    members: Arc<Membership>,
    honest: BTreeSet<ReplicaId>,
    agreement: agreement::Agreement,
    ballots: ballots::Ballots,
    conservation: conservation::Conservation,
    requests: requests::Requests,
    reads: BTreeSet<RequestId>,
    history: linearizability::History,
    signatures: signatures::Signatures,
    write_ahead: write_ahead::WriteAhead,
}

impl Checkers {
    pub fn new(members: Arc<Membership>, honest: BTreeSet<ReplicaId>) -> Self {
        let (agreement, ballots, conservation, requests, reads, history, signatures, write_ahead) = Default::default();
        Self {
            violation: None,
            members,
            honest,
            agreement,
            ballots,
            conservation,
            requests,
            reads,
            history,
            signatures,
            write_ahead,
        }
    }

    /// For a script that speaks with this replica's key.
    #[cfg(feature = "internals")]
    pub fn distrust(&mut self, replica: ReplicaId) {
        self.honest.remove(&replica);
    }

    fn judge(&mut self, property: Property, finding: Finding) {
        if let (Err(detail), None) = (finding, &self.violation) {
            self.violation = Some(Violation { property, detail, culprits: self.signatures.double_signers() });
        }
    }

    pub fn sent(&mut self, sender: ReplicaId, message: &PeerMessage, flaw: Option<&Invalid>, disk: &MemoryDisk) {
        if flaw.is_none() {
            let signed = self.signatures.observe(message, &self.honest);
            self.judge(Property::NoDoubleVote, signed);
            let committed = self.agreement.observe(message, self.members.faults().quorum());
            self.judge(Property::Agreement, committed);
        }
        if self.honest.contains(&sender) {
            let valid = flaw.map_or(Ok(()), |flaw| Err(format!("replica {sender} sent a message in which {flaw}")));
            self.judge(Property::ValidMessages, valid);
            self.judge(Property::WriteAhead, self.write_ahead.check(sender, message, disk.synced_height()));
            if let Some(message) = message.as_paxos() {
                let once = self.ballots.proposed_once(sender, message);
                self.judge(Property::NoDoubleVote, once);
                self.judge(Property::WriteAhead, self.ballots.written_ahead(sender, message));
            }
        }
    }

    pub fn stored(&mut self, replica: ReplicaId, records: &[Record]) {
        self.write_ahead.stored(replica, records);
        for record in records {
            if let Err((property, detail)) = self.ballots.stored(replica, record, self.members.faults().quorum()) {
                self.judge(property, Err(detail));
            }
        }
    }

    pub fn executed(&mut self, replica: ReplicaId, batch: &Batch, block: &Block) {
        if self.honest.contains(&replica) {
            let agreed = self.agreement.executed(replica, &block.header.body);
            self.judge(Property::Agreement, agreed);
            let signed = self.requests.check_signatures(batch);
            self.judge(Property::Authenticity, signed);
            let once = self.requests.check_once(block);
            self.judge(Property::AtMostOnce, once);
            self.conservation.executed(block.header.body.height, batch, &block.outcomes);
        }
    }

    pub fn checkpointed(&mut self, replica: ReplicaId, disk: &MemoryDisk) {
        if let Ok(Some(tip)) = disk.tip()
            && self.honest.contains(&replica)
        {
            self.judge(Property::Conservation, self.conservation.check(replica, tip.header.height, disk));
        }
    }

    /// As a third party would check it: from its JSON.
    pub fn given(&mut self, receipt: &Receipt, verifier: &mut Verifier) {
        let checked = Receipt::parse(&receipt.to_json()).and_then(|receipt| receipt.check(&self.members, verifier));
        self.judge(
            Property::Receipts,
            checked.map_err(|flaw| format!("{:?} has a receipt, but {flaw}", receipt.request())),
        );
    }

    pub fn halted(&mut self, replica: ReplicaId, why: Divergence) {
        if self.honest.contains(&replica) {
            self.judge(Property::Agreement, Err(format!("replica {replica} halted: {why}")));
        }
    }

    pub fn noted(&mut self, replica: ReplicaId, event: Event) {
        if let Event::Accused { culprit } = event
            && self.honest.contains(&culprit)
        {
            self.judge(Property::NoFalseAccusation, Err(format!("replica {replica} accused replica {culprit}")));
        }
    }

    pub fn measured(&mut self, seat: &Seat, footprint: Footprint) {
        self.judge(Property::BoundedQueues, bounds::check(seat, footprint));
    }

    /// `counter` is the key to which the request adds 1 before anything else.
    pub fn called(&mut self, id: RequestId, counter: Vec<u8>) {
        self.requests.called(id, counter);
    }

    pub fn called_kv(&mut self, id: RequestId, op: Op) {
        self.history.called(id, op);
    }

    /// A read that no block need hold.
    pub fn called_read(&mut self, id: RequestId, op: Op) {
        self.reads.insert(id);
        self.history.called(id, op);
    }

    pub fn returned(&mut self, id: RequestId, outcome: &Outcome) {
        let fresh = self.history.returned(id, outcome);
        if !self.reads.contains(&id) {
            let truthful = self.requests.acknowledged(id, outcome);
            self.judge(Property::Durability, truthful);
        }
        self.judge(Property::Linearizability, fresh);
    }

    /// At the end of a run, with the disks of honest replicas that have caught up.
    pub fn finish<'a>(&mut self, disks: impl IntoIterator<Item = (ReplicaId, &'a MemoryDisk)>) {
        for (replica, disk) in disks {
            self.judge(Property::Durability, self.requests.check_kept(replica, disk));
            self.checkpointed(replica, disk);
        }
        let linearizable = self.history.check(|id| self.requests.outcome(id));
        self.judge(Property::Linearizability, linearizable);
    }

    pub fn executed_requests(&self) -> &[Request] {
        self.requests.executed()
    }
}
