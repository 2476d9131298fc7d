//! Paxos's votes are unsigned, so these checks read the disks: what is promised and accepted there is what counts.

use std::collections::{BTreeMap, BTreeSet};

use quorate_consensus::Record;
use quorate_consensus::paxos::synod::{Ballot, Proposal};
use quorate_consensus::paxos::{self, Message, Promises};
use quorate_types::crypto::Digest;
use quorate_types::{Height, ReplicaId};

use super::{Finding, Property};

#[derive(Default)]
pub struct Ballots {
    promised: BTreeMap<ReplicaId, Ballot>,
    /// The highest that each has promised or accepted.
    highest: BTreeMap<ReplicaId, Ballot>,
    acceptors: BTreeMap<(Height, Proposal<Digest>), BTreeSet<ReplicaId>>,
    chosen: BTreeMap<Height, Proposal<Digest>>,
}

impl Ballots {
    pub fn highest(&self) -> Option<Height> {
        self.chosen.keys().next_back().copied()
    }

    pub fn stored(&mut self, replica: ReplicaId, record: &Record, majority: usize) -> Result<(), (Property, String)> {
        let (ballot, accepted) = match *record {
            Record::Paxos(paxos::PaxosRecord::Promised(ballot)) => (ballot, None),
            Record::Paxos(paxos::PaxosRecord::Accepted(slot, proposal)) => (proposal.ballot, Some((slot, proposal))),
            _ => return Ok(()),
        };
        if let Some(later) = self.highest.insert(replica, ballot).filter(|&earlier| earlier > ballot) {
            let detail = format!("replica {replica} went back to ballot {ballot} after it had voted in {later}");
            return Err((Property::NoDoubleVote, detail));
        }
        let Some((slot, proposal)) = accepted else {
            self.promised.insert(replica, ballot);
            return Ok(());
        };
        let acceptors = self.acceptors.entry((slot, proposal)).or_default();
        acceptors.insert(replica);
        if acceptors.len() < majority {
            return Ok(());
        }
        match *self.chosen.entry(slot).or_insert(proposal) {
            first if first.value == proposal.value => Ok(()),
            first => Err((Property::Agreement, format!("slot {slot} chose both {first:?} and {proposal:?}"))),
        }
    }

    pub fn written_ahead(&self, replica: ReplicaId, message: &Message) -> Finding {
        let durable = match *message {
            Message::Prepare(ballot) | Message::Promise(Promises { ballot, .. }) | Message::Grant { ballot, .. } => {
                self.promised.get(&replica).is_some_and(|&promised| promised >= ballot)
            }
            Message::Accepted(slot, proposal) => {
                self.acceptors.get(&(slot, proposal)).is_some_and(|acceptors| acceptors.contains(&replica))
            }
            Message::Decided(slot, digest) => self.chosen.get(&slot).is_some_and(|chosen| chosen.value == digest),
            _ => true,
        };
        if durable { Ok(()) } else { Err(format!("replica {replica} sent {message:?} before it was on disk")) }
    }
}
