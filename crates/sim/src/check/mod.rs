//! One checker for each property. They see every message, write and block, and share no logic with
//! the replica beyond its types.

mod agreement;
mod ballots;
mod bounds;
mod cast_vote;
mod conservation;
mod double_votes;
mod etcd;
mod linearizability;
mod privacy;
mod progress;
mod requests;
mod steps;
mod time;
mod write_ahead;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

pub use agreement::Agreement;
pub use cast_vote::{CastVote, Phase};
pub use conservation::{Conservation, ledger_operations};
pub use double_votes::DoubleVotes;
pub use linearizability::{History, any_op};
pub use privacy::AUDITING;
pub use progress::{serve, settle};
use quorate_app::kv::Op;
use quorate_consensus::{CertifiedBatch, Record, Standing};
use quorate_replica::{CoreStep, Disk, Divergence, Footprint, PeerMessage, ReplicaConfig};
use quorate_types::crypto::{Invalid, Verifier};
use quorate_types::membership::Membership;
use quorate_types::message::{Batch, Header, Outcome, Request, RequestId, ToClient};
use quorate_types::proof::{EpochChain, Receipt};
use quorate_types::{Epoch, Event, Height, Millis, ReplicaId, Timestamp};
pub use requests::Requests;

use crate::disk::MemoryDisk;
use crate::fault::HostId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Property {
    Agreement,
    Authenticity,
    AtMostOnce,
    Durability,
    Linearizability,
    Watches,
    Conservation,
    Privacy,
    Receipts,
    NoDoubleVote,
    WriteAhead,
    Model,
    ValidMessages,
    NoFalseAccusation,
    BoundedQueues,
    Progress,
    Repair,
    Time,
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
            Self::Watches => "watches",
            Self::Conservation => "conservation",
            Self::Privacy => "privacy",
            Self::Receipts => "receipts",
            Self::NoDoubleVote => "no_double_vote",
            Self::WriteAhead => "write_ahead",
            Self::Model => "model",
            Self::ValidMessages => "valid_messages",
            Self::NoFalseAccusation => "no_false_accusation",
            Self::BoundedQueues => "bounded_queues",
            Self::Progress => "progress",
            Self::Repair => "repair",
            Self::Time => "time",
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
pub type Finding = Result<(), String>;

pub struct Checkers {
    /// The first one.
    pub violation: Option<Violation>,
    honest: BTreeSet<ReplicaId>,
    epochs: BTreeMap<Epoch, InEpoch>,
    /// The epoch whose votes each replica's store holds.
    voting_in: BTreeMap<ReplicaId, Epoch>,
    /// What a third party with the first cluster file has learnt from receipts.
    epoch_chain: EpochChain,
    agreement: Agreement,
    conservation: Conservation,
    privacy: privacy::Privacy,
    requests: Requests,
    reads: BTreeSet<RequestId>,
    history: History,
    etcd: etcd::Etcd,
    time: time::Time,
    double_votes: DoubleVotes,
    steps: steps::Steps,
    answers: steps::Answers,
}

/// Views and slots start afresh in each epoch. A lost disk changes nothing here: what was signed stays signed.
struct InEpoch {
    members: Arc<Membership>,
    commits: agreement::Commits,
    ballots: ballots::Ballots,
    write_ahead: write_ahead::WriteAhead,
}

impl Checkers {
    pub fn new(members: Arc<Membership>, honest: BTreeSet<ReplicaId>) -> Self {
        let (epochs, voting_in, agreement, conservation, requests, reads, history) = Default::default();
        let epoch_chain = EpochChain::new(members.clone());
        let mut checkers = Self {
            violation: None,
            honest,
            epochs,
            voting_in,
            epoch_chain,
            agreement,
            conservation,
            privacy: privacy::Privacy::default(),
            requests,
            reads,
            history,
            etcd: etcd::Etcd::default(),
            time: time::Time::default(),
            double_votes: DoubleVotes::default(),
            steps: steps::Steps::default(),
            answers: steps::Answers::default(),
        };
        checkers.began(members);
        checkers
    }

    pub fn began(&mut self, members: Arc<Membership>) {
        if !self.epochs.contains_key(&members.epoch()) {
            self.steps.began(&members, &self.honest);
            let (commits, ballots, write_ahead) = Default::default();
            self.epochs.insert(members.epoch(), InEpoch { members, commits, ballots, write_ahead });
        }
    }

    pub fn epochs(&self) -> impl DoubleEndedIterator<Item = &Membership> {
        self.epochs.values().map(|epoch| &*epoch.members)
    }

    pub fn members_of(&self, epoch: Epoch) -> Option<&Membership> {
        Some(&self.epochs.get(&epoch)?.members)
    }

    pub fn decided_beyond(&self, epoch: Epoch, height: Height) -> bool {
        self.epochs.get(&epoch).is_some_and(|its| its.commits.highest().max(its.ballots.highest()) > Some(height))
    }

    /// For a script that speaks with this replica's key.
    pub fn distrust(&mut self, replica: ReplicaId) {
        self.honest.remove(&replica);
        self.steps.distrust(replica);
    }

    fn judge(&mut self, property: Property, finding: Finding) {
        if let (Err(detail), None) = (finding, &self.violation) {
            self.violation = Some(Violation { property, detail, culprits: self.double_votes.double_signers() });
        }
    }

    pub fn sent(&mut self, sender: ReplicaId, message: &PeerMessage, flaw: Option<&Invalid>, disk: &MemoryDisk) {
        let (honest, mut findings) = (self.honest.contains(&sender), Vec::new());
        if let Some(flaw) = flaw.filter(|_| honest) {
            findings.push((Property::ValidMessages, Err(format!("replica {sender} sent a message in which {flaw}"))));
        }
        if let Some(epoch) = message.epoch().filter(|_| flaw.is_none()).and_then(|epoch| self.epochs.get_mut(&epoch)) {
            for vote in CastVote::all_in(sender, message) {
                let once = self.double_votes.observe(vote);
                findings.extend(self.honest.contains(&vote.voter).then_some((Property::NoDoubleVote, once)));
            }
            findings.push((Property::Agreement, epoch.commits.observe(message, epoch.members.faults().quorum())));
            if honest {
                findings.push((Property::WriteAhead, epoch.write_ahead.check(sender, message, disk.synced_height())));
            }
            if let (PeerMessage::Checkpoint(vote), true) = (message, honest) {
                findings.push((Property::Model, self.steps.checkpointed(sender, vote.epoch, vote.body.height)));
            }
            if let Some(message) = message.as_paxos().filter(|_| honest) {
                findings.push((Property::WriteAhead, epoch.ballots.written_ahead(sender, message)));
            }
        }
        findings.into_iter().for_each(|(property, finding)| self.judge(property, finding));
    }

    /// No backup can make an honest primary's shards give anything but its proposal.
    pub fn joined(&mut self, primary: ReplicaId, flaw: Option<&Invalid>) {
        if let Some(flaw) = flaw.filter(|_| self.honest.contains(&primary)) {
            self.judge(
                Property::ValidMessages,
                Err(format!("replica {primary}'s shards gave a message in which {flaw}")),
            );
        }
    }

    pub fn forged(&mut self, host: HostId) {
        self.judge(Property::ValidMessages, Err(format!("host {host} has lately sent a false signature")));
    }

    /// `now` is by that replica's steady clock, as if it never restarted.
    pub fn stepped(&mut self, replica: ReplicaId, epoch: Epoch, step: CoreStep, now: Millis) {
        if self.honest.contains(&replica) {
            let allowed = self.steps.stepped(replica, epoch, step, now);
            self.judge(Property::Model, allowed);
        }
    }

    pub fn write_began(&mut self, replica: ReplicaId) {
        self.steps.write_began(replica);
    }

    pub fn crashed(&mut self, replica: ReplicaId) {
        self.steps.crashed(replica);
    }

    /// As the worker takes it up.
    pub fn delivered(&mut self, replica: ReplicaId, decided: &CertifiedBatch) {
        if self.honest.contains(&replica) {
            self.judge(Property::Model, self.steps.delivered(replica, decided));
        }
    }

    /// Just before [`Self::executed`].
    pub fn ran_slot(&mut self, replica: ReplicaId, header: &Header) {
        if self.honest.contains(&replica) {
            let allowed = self.steps.executed(replica, header);
            self.judge(Property::Model, allowed);
        }
    }

    pub fn answered(&mut self, from: ReplicaId, message: &ToClient) {
        self.answers.heard(from, message, |height| self.epochs.values().any(|epoch| epoch.members.start() == height));
    }

    /// Just before [`Self::returned`], with the members that the client knows.
    pub fn believed(&mut self, id: RequestId, outcome: &Outcome, members: &Membership) {
        let allowed = self.answers.believed(id, outcome, members);
        self.judge(Property::Model, allowed);
    }

    pub fn stored(&mut self, replica: ReplicaId, records: &[Record]) {
        let allowed = self.steps.write_landed(replica);
        self.judge(Property::Model, allowed);
        for record in records {
            let voting_in = self.voting_in.entry(replica).or_default();
            if let Record::Standing(Standing::Voting(epoch)) = record {
                *voting_in = *epoch;
            }
            let Some(epoch) = self.epochs.get_mut(voting_in) else { continue };
            epoch.write_ahead.stored(replica, std::slice::from_ref(record));
            if let Err((property, detail)) = epoch.ballots.stored(replica, record, epoch.members.faults().quorum()) {
                self.judge(property, Err(detail));
            }
        }
    }

    pub fn executed(&mut self, replica: ReplicaId, batch: &Batch, header: &Header, outcomes: &[(RequestId, Outcome)]) {
        if self.honest.contains(&replica) {
            let agreed = self.agreement.executed(replica, header);
            self.judge(Property::Agreement, agreed);
            let signed = self.requests.check_signatures(batch);
            self.judge(Property::Authenticity, signed);
            let once = self.requests.check_once(outcomes);
            self.judge(Property::AtMostOnce, once);
            let conserved = self.conservation.executed(header.height, batch, outcomes);
            self.judge(Property::Conservation, conserved);
            let private = self.privacy.executed(header.height, batch, outcomes);
            self.judge(Property::Privacy, private);
            let modelled = self.etcd.executed(header.height, batch, outcomes);
            self.judge(Property::Linearizability, modelled);
        }
    }

    pub fn leapt(&mut self) {
        self.time.leapt = true;
    }

    pub fn restarted(&mut self) {
        self.time.restarted();
    }

    /// `now` is the true time.
    pub fn timed(&mut self, replica: ReplicaId, batch: &Batch, now: Timestamp) {
        if self.honest.contains(&replica) {
            self.judge(Property::Time, self.time.executed(replica, batch.time(), now));
        }
    }

    pub fn checkpointed(&mut self, replica: ReplicaId, disk: &MemoryDisk) {
        if let Ok(Some(tip)) = disk.tip()
            && self.honest.contains(&replica)
            && !disk.state_is_rotten()
        {
            self.judge(Property::Conservation, self.conservation.check(replica, tip.header.height, disk));
        }
    }

    /// As a third party would check it: from its JSON.
    pub fn given(&mut self, receipt: &Receipt, verifier: &mut Verifier) {
        let checked = Receipt::parse(&receipt.to_json()).and_then(|receipt| receipt.check(&self.epoch_chain, verifier));
        let checked = checked.map(|epoch_chain| self.epoch_chain = epoch_chain);
        self.judge(
            Property::Receipts,
            checked.map_err(|flaw| format!("{:?} has a receipt, but {flaw}", receipt.request())),
        );
    }

    pub fn halted(&mut self, replica: ReplicaId, why: Divergence) {
        if self.honest.contains(&replica) && !matches!(why, Divergence::Outdated(_)) {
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

    /// With the window of the epoch that the replica is in.
    pub fn measured(&mut self, config: &ReplicaConfig, footprint: (Footprint, u64)) {
        self.judge(Property::BoundedQueues, bounds::check(config, footprint));
    }

    /// `counter` is the key to which the request adds 1 before anything else.
    pub fn called(&mut self, id: RequestId, counter: Vec<u8>) {
        self.requests.called(id, counter);
    }

    pub fn called_kv(&mut self, id: RequestId, op: Op) {
        self.history.called(id, op);
    }

    /// A read that no block need hold.
    pub fn called_read(&mut self, id: RequestId, op: Op, by_one_voter: bool) {
        self.reads.insert(id);
        if by_one_voter { self.history.called(id, op) } else { self.history.called_at_quorum(id, op) }
    }

    pub fn called_etcd(&mut self, id: RequestId, operation: quorate_app::etcd::Op) {
        if operation.only_reads() {
            self.reads.insert(id);
            // Some need fewer voters, by rules that the model leaves out.
            self.answers.exempt(id);
        }
        self.etcd.called(id, operation);
    }

    pub fn returned(&mut self, id: RequestId, outcome: &Outcome) {
        let fresh = self.history.returned(id, outcome);
        if !self.reads.contains(&id) {
            let truthful = self.requests.acknowledged(id, outcome);
            self.judge(Property::Durability, truthful);
        }
        self.judge(Property::Linearizability, fresh);
        let (property, finding) = self.etcd.returned(id, outcome);
        self.judge(property, finding);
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
