//! An honest replica sends a vote only after the record behind it has reached its disk.
//!
//! A crash at just the wrong moment would show the same bug, but only in a rare run.

use std::collections::BTreeSet;

use quorate_consensus::Record;
use quorate_consensus::pbft::{self, Message};
use quorate_replica::PeerMessage;
use quorate_types::message::Vote;
use quorate_types::{Height, ReplicaId, View};

use super::Finding;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fact {
    Accepted(Vote),
    Prepared(Vote),
    ViewChange(View),
    NewView(View),
}

#[derive(Default)]
pub struct WriteAhead {
    durable: BTreeSet<(ReplicaId, Fact)>,
}

impl WriteAhead {
    pub fn stored(&mut self, replica: ReplicaId, records: &[Record]) {
        for record in records {
            let Record::Pbft(record) = record else { continue };
            let facts = match record {
                pbft::PbftRecord::Accepted(proposal) => vec![Fact::Accepted(proposal.body.0)],
                pbft::PbftRecord::Prepared(prepared) => vec![Fact::Prepared(prepared.vote())],
                pbft::PbftRecord::ViewChange { own, .. } => vec![Fact::ViewChange(own.body.view)],
                pbft::PbftRecord::NewView(new) => {
                    let carried = new.body.proposals.iter().map(|proposal| Fact::Accepted(proposal.body.0));
                    carried.chain([Fact::NewView(new.body.view)]).collect()
                }
            };
            self.durable.extend(facts.into_iter().map(|fact| (replica, fact)));
        }
    }

    pub fn check(&self, replica: ReplicaId, message: &PeerMessage, synced: Height) -> Finding {
        let needed = match (message, message.as_pbft()) {
            (PeerMessage::Checkpoint(vote), _) if vote.body.height > synced => {
                return Err(format!("replica {replica} sent CHECKPOINT {} with {synced} synced", vote.body.height));
            }
            (PeerMessage::EpochEnd(vote), _) if vote.body.height > synced => {
                return Err(format!("replica {replica} ended an epoch at {} with {synced} synced", vote.body.height));
            }
            (_, Some(Message::PrePrepare(proposal, _))) => Fact::Accepted(proposal.body.0),
            (_, Some(Message::Prepare(prepare))) => Fact::Accepted(prepare.body.0),
            (_, Some(Message::Commit(commit))) => Fact::Prepared(commit.body.0),
            (_, Some(Message::ViewChange(change))) => Fact::ViewChange(change.body.view),
            (_, Some(Message::NewView(new))) => Fact::NewView(new.body.view),
            _ => return Ok(()),
        };
        match self.durable.contains(&(replica, needed)) {
            true => Ok(()),
            false => Err(format!("replica {replica} spoke before {needed:?} was on its disk")),
        }
    }
}
