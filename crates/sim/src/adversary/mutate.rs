//! Moves a vote by one view or one slot, or gives it an earlier digest, and signs it again.
//!
//! Such near misses get past the checks that random bytes never reach. It lies in its echoes and about its clock too.

use quorate_consensus::pbft::{Complaint, Message, ViewChange};
use quorate_consensus::stamp::Memory;
use quorate_replica::{Action, ClockReading, PeerMessage};
use quorate_types::crypto::Digest;
use quorate_types::message::{Commit, PrePrepare, Prepare, Vote};
use quorate_types::{Height, Timestamp, View};
use rand::Rng;

use super::{Adversary, FaultyReplica, pbft_sent};

#[derive(Default)]
pub struct Mutate {
    earlier: Digest,
}

impl Adversary for Mutate {
    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        match action {
            Action::Send(to, PeerMessage::StampEcho { mut stamp, .. }) if faulty.rng.random() => {
                stamp.position.writes += 1000;
                return faulty.send(to, PeerMessage::StampEcho { stamp, memory: Memory::Sound });
            }
            Action::Send(to, PeerMessage::History { last, skip, part: Some(mut part) }) => {
                part.bytes.iter_mut().take(8).for_each(|byte| *byte ^= 1);
                return faulty.send(to, PeerMessage::History { last, skip, part: Some(part) });
            }
            Action::Send(to, PeerMessage::Clock(_)) => {
                let reading =
                    ClockReading { counted: Timestamp(faulty.rng.random()), wanted_offset: Some(faulty.rng.random()) };
                return faulty.send(to, PeerMessage::Clock(reading));
            }
            _ => {}
        }
        let Some((to, real)) = pbft_sent(&action).filter(|_| faulty.rng.random()) else {
            return faulty.actions.push(action);
        };
        let changed = match real.clone() {
            Message::PrePrepare(proposal, batch) => {
                let vote = self.change(proposal.body.0, faulty);
                Message::PrePrepare(faulty.sign(PrePrepare(vote)), batch)
            }
            Message::Prepare(prepare) => self.recast(prepare.body.0, faulty),
            Message::Commit(commit) => self.recast(commit.body.0, faulty),
            Message::Decided(mut commits) => {
                commits.body.0 = self.change(commits.body.0, faulty);
                Message::Decided(commits)
            }
            Message::Complaints(complaints) => {
                let view = View(nudge(complaints.first().map_or(0, |complaint| complaint.body.view.0), faulty));
                Message::Complaints(vec![faulty.sign(Complaint { view })])
            }
            Message::ViewChange(change) => {
                let view = View(nudge(change.body.view.0, faulty));
                Message::ViewChange(faulty.sign(ViewChange { view, ..change.body }))
            }
            Message::NewView(mut new_view) => {
                new_view.body.view_changes.pop();
                Message::NewView(faulty.sign(new_view.body))
            }
            Message::Status(mut status) => {
                (status.view, status.delivered) =
                    (View(nudge(status.view.0, faulty)), Height(nudge(status.delivered.0, faulty)));
                Message::Status(status)
            }
            Message::Echo(_) => Message::Echo(if faulty.rng.random() { 0 } else { u64::MAX }),
        };
        let (spared, deceived) = faulty.split(to);
        faulty.send_pbft(spared, real.clone());
        faulty.send_pbft(deceived, changed);
    }
}

impl Mutate {
    fn change(&mut self, mut vote: Vote, faulty: &mut FaultyReplica) -> Vote {
        let earlier = std::mem::replace(&mut self.earlier, vote.digest);
        match faulty.rng.random_range(0..3) {
            0 => vote.view = View(nudge(vote.view.0, faulty)),
            1 => vote.slot = Height(nudge(vote.slot.0, faulty)),
            _ => vote.digest = earlier,
        }
        vote
    }

    fn recast(&mut self, vote: Vote, faulty: &mut FaultyReplica) -> Message {
        let vote = self.change(vote, faulty);
        if faulty.rng.random() {
            Message::Prepare(faulty.sign(Prepare(vote)))
        } else {
            Message::Commit(faulty.sign(Commit(vote)))
        }
    }
}

fn nudge(number: u64, faulty: &mut FaultyReplica) -> u64 {
    if faulty.rng.random() { number.saturating_add(1) } else { number.saturating_sub(1) }
}
