//! Sends well-signed messages for views, slots and heights that lie ahead, near and far.

use quorate_consensus::pbft::{Complaint, Message, Status, ViewChange};
use quorate_replica::{Fetch, Input, PeerMessage};
use quorate_types::message::{Checkpoint, Commit, Prepare, Vote};
use quorate_types::{Height, View};
use rand::Rng;

use super::{Adversary, FaultyReplica};

pub struct Flood;

impl Adversary for Flood {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        if matches!(input, Input::Tick) {
            (0..faulty.zeal).for_each(|_| send_one(faulty));
        }
        true
    }
}

fn send_one(faulty: &mut FaultyReplica) {
    let status = faulty.replica.status();
    let mut ahead_of = |now: u64| match faulty.rng.random_range(0..4) {
        0 => u64::MAX - faulty.rng.random_range(0..2),
        1 => now + faulty.rng.random_range(0..1_000_000),
        _ => now + faulty.rng.random_range(0..8),
    };
    let (view, slot) = (View(ahead_of(status.leadership.view.0)), Height(ahead_of(status.height.0)));
    let (to, digest) = (faulty.others(), faulty.any_digest());
    let vote = Vote { view, slot, digest };
    let message = match faulty.rng.random_range(0..9) {
        0 => Message::Prepare(faulty.sign(Prepare(vote))),
        1 | 2 => Message::Commit(faulty.sign(Commit(vote))),
        3 => Message::Complaints(vec![faulty.sign(Complaint { view })]),
        4 => Message::ViewChange(faulty.sign(ViewChange { view, stable: None, prepared: Vec::new() })),
        5 => Message::Status(Status { view, active: true, delivered: slot, probe: Some(slot.0), ..Status::default() }),
        6 => {
            return faulty.send(
                to,
                PeerMessage::Fetch(Fetch::Blocks {
                    from: slot,
                    anchor: Some(view.0).filter(|view| view % 2 == 1).map(Height),
                }),
            );
        }
        7 => return faulty.send(to, PeerMessage::Fetch(Fetch::Offer)),
        _ => {
            let checkpoint = Checkpoint { height: slot, header: digest, state: digest, entries: view.0, bytes: view.0 };
            return faulty.send(to, PeerMessage::Checkpoint(faulty.sign(checkpoint)));
        }
    };
    faulty.send_pbft(to, message);
}
