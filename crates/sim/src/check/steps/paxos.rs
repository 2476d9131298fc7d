//! An acceptor's records are the model's steps. A leader keeps none, so its steps are what it sends.

use std::collections::BTreeMap;

use quorate_consensus::paxos::synod::Proposal;
use quorate_consensus::paxos::{Message, PaxosRecord, Promises};
use quorate_consensus::{Message as Either, Record};
use quorate_model::paxos::{self as model, Replica, Step};
use quorate_model::{Guarded, Vote};
use quorate_replica::CoreStep;
use quorate_types::crypto::Digest;
use quorate_types::{Height, Millis, View};

use super::{Stepper, Translation, value};

/// The replica's clock and the checker's are rounded apart.
const ROUNDING: Millis = 2;

#[derive(Default)]
pub struct Paxos {
    /// When the lease that it last granted runs out, by a clock that goes on through restarts.
    lease_ends: Millis,
    /// For each ballot, the round of the first read that arrived when a later ballot had won.
    rivalled: BTreeMap<View, u64>,
}

impl Translation for Paxos {
    type Voter = Replica;

    fn follow(&mut self, voter: &mut Stepper<'_, Replica>, step: &CoreStep, now: Millis) -> Guarded {
        if now + ROUNDING >= self.lease_ends {
            voter.take(Step::Lapse)?;
        }
        match step {
            CoreStep::Persist(Record::Paxos(PaxosRecord::Promised(ballot))) => {
                voter.take(Step::Promise { ballot: ballot.0, decided: voter.state.stable })
            }
            CoreStep::Persist(Record::Paxos(PaxosRecord::Accepted(slot, proposal))) => {
                voter.take(Step::Accept(vote(*slot, *proposal)))
            }
            CoreStep::Persist(Record::Stable(stable)) => voter.take(Step::Stabilize(stable.body.height.0)),
            CoreStep::Send(Either::Paxos(message)) => self.sends(voter, message, now),
            CoreStep::Read(index) => {
                voter.state.read(index.height.0, voter.epoch)?;
                let unrivalled = voter.state.is_unrivalled(voter.epoch);
                if unrivalled.is_err() && index.round > 0 {
                    self.rivalled.entry(index.view).or_insert(index.round);
                }
                if index.round == 0 { unrivalled } else { Ok(()) }
            }
            CoreStep::Confirmed(index) => match self.rivalled.get(&index.view) {
                Some(&first) if index.round >= first => Err("a later ballot had a majority when it arrived"),
                _ => Ok(()),
            },
            CoreStep::Persist(_) | CoreStep::Send(_) => Err("Paxos has no such step"),
        }
    }
}

impl Paxos {
    fn sends(&mut self, voter: &mut Stepper<'_, Replica>, message: &Message, now: Millis) -> Guarded {
        match *message {
            Message::Prepare(ballot) | Message::Promise(Promises { ballot, .. })
                if ballot.0 != voter.state.promised =>
            {
                Err("it has no record of that promise")
            }
            Message::Promise(Promises { ballot, decided, ref accepted, .. }) => {
                let (ballot, decided) = (ballot.0, decided.0);
                let accepted = accepted.iter().map(|&(slot, proposal)| vote(slot, proposal)).collect();
                voter.take(Step::Promise { ballot, decided })?;
                voter.has_sent(model::Message::Promise(model::Promise { ballot, decided, accepted }))
            }
            Message::Accept { ballot, slot, ref batch } => {
                voter.take(Step::Propose(vote(slot, Proposal { ballot, value: batch.digest() })))
            }
            Message::Accepted(slot, proposal) => voter.has_sent(model::Message::Accepted(vote(slot, proposal))),
            Message::Decided(slot, batch) => voter.take(Step::Announce(slot.0, value(batch))),
            Message::Grant { ballot, .. } => {
                self.lease_ends = now + voter.members.rules().lease.length;
                voter.take(Step::Grant(ballot.0))
            }
            Message::Resigned { .. } => voter.take(Step::Resign),
            Message::Probe { .. }
            | Message::Support { .. }
            | Message::Prepare(_)
            | Message::Refused { .. }
            | Message::Heartbeat(..) => Ok(()),
        }
    }
}

fn vote(slot: Height, proposal: Proposal<Digest>) -> Vote {
    Vote { slot: slot.0, view: proposal.ballot.0, value: value(proposal.value) }
}
