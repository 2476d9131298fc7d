//! Moves a vote by one view or one slot, or gives it an earlier digest, and signs it again.
//!
//! Such near misses get past the checks that random bytes never reach. It lies in its echoes and about its clock too.

use quorate_consensus::pbft::{Complaint, Message, ViewChange};
use quorate_consensus::stamp::Memory;
use quorate_replica::{Action, ClockReading, PeerMessage};
use quorate_types::crypto::Digest;
use quorate_types::message::{Commit, PrePrepare, Prepare, Vote};
use rand::Rng;

use super::{Adversary, Rogue, pbft_sent};

#[derive(Default)]
pub struct Mutate {
    earlier: Digest,
}

impl Adversary for Mutate {
    fn act(&mut self, action: Action, rogue: &mut Rogue) {
        match action {
            Action::Send(to, PeerMessage::Echo { mut stamp, .. }) if rogue.rng.random() => {
                stamp.position.writes += 1000;
                return rogue.send(to, PeerMessage::Echo { stamp, memory: Memory::Sound });
            }
            Action::Send(to, PeerMessage::History { last, skip, part: Some(mut part) }) => {
                part.bytes.iter_mut().take(8).for_each(|byte| *byte ^= 1);
                return rogue.send(to, PeerMessage::History { last, skip, part: Some(part) });
            }
            Action::Send(to, PeerMessage::Clock(_)) => {
                let reading = ClockReading { counted: rogue.rng.random(), wanted_offset: Some(rogue.rng.random()) };
                return rogue.send(to, PeerMessage::Clock(reading));
            }
            _ => {}
        }
        let Some((to, real)) = pbft_sent(&action).filter(|_| rogue.rng.random()) else {
            return rogue.actions.push(action);
        };
        let changed = match real.clone() {
            Message::Proposal(proposal, batch) => {
                let vote = self.change(proposal.body.0, rogue);
                Message::Proposal(rogue.sign(PrePrepare(vote)), batch)
            }
            Message::Prepare(prepare) => self.recast(prepare.body.0, rogue),
            Message::Commit(commit) => self.recast(commit.body.0, rogue),
            Message::Decided(mut commits) => {
                commits.body.0 = self.change(commits.body.0, rogue);
                Message::Decided(commits)
            }
            Message::Complaints(complaints) => {
                let view = nudge(complaints.first().map_or(0, |complaint| complaint.body.view), rogue);
                Message::Complaints(vec![rogue.sign(Complaint { view })])
            }
            Message::ViewChange(change) => {
                let view = nudge(change.body.view, rogue);
                Message::ViewChange(rogue.sign(ViewChange { view, ..change.body }))
            }
            Message::NewView(mut new_view) => {
                new_view.body.view_changes.pop();
                Message::NewView(rogue.sign(new_view.body))
            }
            Message::Status(mut status) => {
                (status.view, status.delivered) = (nudge(status.view, rogue), nudge(status.delivered, rogue));
                Message::Status(status)
            }
            Message::Echo(_) => Message::Echo(if rogue.rng.random() { 0 } else { u64::MAX }),
        };
        let (spared, deceived) = rogue.split(to);
        rogue.send_pbft(spared, real.clone());
        rogue.send_pbft(deceived, changed);
    }
}

impl Mutate {
    fn change(&mut self, mut vote: Vote, rogue: &mut Rogue) -> Vote {
        let earlier = std::mem::replace(&mut self.earlier, vote.digest);
        match rogue.rng.random_range(0..3) {
            0 => vote.view = nudge(vote.view, rogue),
            1 => vote.slot = nudge(vote.slot, rogue),
            _ => vote.digest = earlier,
        }
        vote
    }

    fn recast(&mut self, vote: Vote, rogue: &mut Rogue) -> Message {
        let vote = self.change(vote, rogue);
        if rogue.rng.random() {
            Message::Prepare(rogue.sign(Prepare(vote)))
        } else {
            Message::Commit(rogue.sign(Commit(vote)))
        }
    }
}

fn nudge(number: u64, rogue: &mut Rogue) -> u64 {
    if rogue.rng.random() { number.saturating_add(1) } else { number.saturating_sub(1) }
}
