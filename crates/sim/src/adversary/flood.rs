//! Sends well-signed messages for views, slots and heights that lie ahead, near and far.

use quorate_consensus::pbft::{Complaint, Message, Status, ViewChange};
use quorate_replica::{Fetch, Input, PeerMessage};
use quorate_types::message::{Checkpoint, Commit, Prepare, Vote};
use rand::Rng;

use super::{Adversary, Rogue};

pub struct Flood;

impl Adversary for Flood {
    fn hear(&mut self, input: &Input, rogue: &mut Rogue) -> bool {
        if matches!(input, Input::Tick) {
            (0..rogue.zeal).for_each(|_| send_one(rogue));
        }
        true
    }
}

fn send_one(rogue: &mut Rogue) {
    let status = rogue.replica.status();
    let mut ahead_of = |now: u64| match rogue.rng.random_range(0..4) {
        0 => u64::MAX - rogue.rng.random_range(0..2),
        1 => now + rogue.rng.random_range(0..1_000_000),
        _ => now + rogue.rng.random_range(0..8),
    };
    let (view, slot) = (ahead_of(status.leadership.view), ahead_of(status.height));
    let (to, digest) = (rogue.others(), rogue.any_digest());
    let vote = Vote { view, slot, digest };
    let message = match rogue.rng.random_range(0..9) {
        0 => Message::Prepare(rogue.sign(Prepare(vote))),
        1 | 2 => Message::Commit(rogue.sign(Commit(vote))),
        3 => Message::Complaints(vec![rogue.sign(Complaint { view })]),
        4 => Message::ViewChange(rogue.sign(ViewChange { view, stable: None, prepared: Vec::new() })),
        5 => Message::Status(Status { view, active: true, delivered: slot, probe: Some(slot), ..Status::default() }),
        6 => {
            return rogue.send(
                to,
                PeerMessage::Fetch(Fetch::Blocks { from: slot, anchor: Some(view).filter(|view| view % 2 == 1) }),
            );
        }
        7 => return rogue.send(to, PeerMessage::Fetch(Fetch::Offer)),
        _ => {
            let checkpoint = Checkpoint { height: slot, header: digest, state: digest, entries: view, bytes: view };
            return rogue.send(to, PeerMessage::Checkpoint(rogue.sign(checkpoint)));
        }
    };
    rogue.send_pbft(to, message);
}
