//! PBFT's records are the model's steps, and each vote that it sends must be one that a step has sent.

use quorate_consensus::pbft::{self, Message, PbftRecord};
use quorate_consensus::{Message as Either, Record};
use quorate_model::pbft::{self as model, Replica, Step};
use quorate_model::{Guarded, Vote};
use quorate_replica::CoreStep;
use quorate_types::Millis;
use quorate_types::crypto::Signed;
use quorate_types::membership::Membership;

use super::{Stepper, Translation, place, value};

#[derive(Default)]
pub struct Pbft;

impl Translation for Pbft {
    type Voter = Replica;

    fn follow(&mut self, voter: &mut Stepper<'_, Replica>, step: &CoreStep, _: Millis) -> Guarded {
        let members = voter.members;
        match step {
            CoreStep::Persist(Record::Pbft(record)) => voter.take(match record {
                PbftRecord::Accepted(proposal) => Step::Accept(vote(&proposal.body)),
                PbftRecord::Prepared(prepared) => Step::Commit(vote(&prepared.proposal.body)),
                PbftRecord::ViewChange { own, .. } => Step::ChangeView(own.body.view.0),
                PbftRecord::NewView(opened) => {
                    let change = |it: &Signed<_>| Ok((place(members, it.signer)?, view_change(&it.body, members)));
                    let changes = opened.body.view_changes.iter().map(change).collect::<Guarded<_>>()?;
                    Step::EnterView(new_view(&opened.body, members), changes)
                }
            }),
            CoreStep::Persist(Record::Stable(stable)) => voter.take(Step::Stabilize(stable.body.height.0)),
            CoreStep::Send(Either::Pbft(message)) => voter.has_sent(match message {
                Message::PrePrepare(proposal, _) => model::Message::PrePrepare(vote(&proposal.body)),
                Message::Prepare(prepare) => model::Message::Prepare(vote(&prepare.body)),
                Message::Commit(commit) => model::Message::Commit(vote(&commit.body)),
                Message::ViewChange(change) => model::Message::ViewChange(view_change(&change.body, members)),
                Message::NewView(opened) if place(members, opened.signer) == Ok(voter.me) => {
                    model::Message::NewView(new_view(&opened.body, members))
                }
                Message::NewView(_)
                | Message::Decided(_)
                | Message::Complaints(_)
                | Message::Status(_)
                | Message::Echo(_) => return Ok(()),
            }),
            CoreStep::Read(index) => voter.state.read(index.height.0),
            CoreStep::Confirmed(_) => Ok(()),
            CoreStep::Persist(_) | CoreStep::Send(_) => Err("PBFT has no such step"),
        }
    }
}

fn vote(real: &impl AsRef<quorate_types::message::Vote>) -> Vote {
    let real = real.as_ref();
    Vote { slot: real.slot.0, view: real.view.0, value: value(real.digest) }
}

fn view_change(real: &pbft::ViewChange, members: &Membership) -> model::ViewChange {
    model::ViewChange {
        view: real.view.0,
        stable: real.stable.as_ref().map_or(members.start(), |stable| stable.body.height).0,
        prepared: real.prepared.iter().map(|prepared| vote(&prepared.proposal.body)).collect(),
    }
}

fn new_view(real: &pbft::NewView, members: &Membership) -> model::NewView {
    model::NewView {
        view: real.view.0,
        stable: real.view_changes.iter().map(|change| view_change(&change.body, members).stable).max().unwrap_or(0),
        proposals: real.proposals.iter().map(|proposal| vote(&proposal.body)).collect(),
    }
}
