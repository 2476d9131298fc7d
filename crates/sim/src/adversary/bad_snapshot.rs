//! Claims to hold everything, and then serves it damaged, in dribs, or not at all.

use quorate_replica::{Action, PeerMessage};
use quorate_types::message::{Batch, Chunk};
use quorate_types::{Height, HeightSet};
use rand::Rng;

use super::{Adversary, FaultyReplica};

pub struct BadSnapshot;

impl Adversary for BadSnapshot {
    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        let Action::Send(to, mut message) = action else { return faulty.actions.push(action) };
        let trick = faulty.rng.random_range(0..8);
        match &mut message {
            PeerMessage::Progress(claim) => {
                (claim.first_block, claim.executed) = (Height::ZERO, claim.executed + 1_000_000_000)
            }
            PeerMessage::Blocks(_) | PeerMessage::Chunk(_) if trick == 0 => return,
            PeerMessage::Blocks(blocks) if trick < 4 => blocks.truncate(1),
            PeerMessage::Blocks(blocks) => blocks.iter_mut().for_each(|block| block.batch = Batch::null()),
            PeerMessage::HistoryProof(history_proof) => history_proof.blocks.iter_mut().for_each(|(header, batch)| {
                *batch = Batch::null();
                header.batch = if trick < 4 { header.batch } else { batch.digest() };
            }),
            PeerMessage::EpochChanges(page) => page.epoch_changes.iter_mut().for_each(|step| {
                step.next.voters.retain(|&id, _| id == faulty.config.id);
                step.closing.body.next = if trick < 4 { step.closing.body.next } else { Some(step.next.digest()) };
            }),
            PeerMessage::Holdings { height, missing } => (*height, *missing) = (Height::MAX, HeightSet::default()),
            PeerMessage::History { .. } if trick == 0 => return,
            PeerMessage::History { part: Some(part), .. } => {
                let place = faulty.rng.random_range(0..part.bytes.len());
                part.bytes[place] ^= 1;
            }
            PeerMessage::Body(_, batch) => *batch = Batch::null(),
            PeerMessage::Offer(offer) if trick == 0 => offer.certificate.body.entries = 1 << 32,
            PeerMessage::Chunk(chunk) => spoil(chunk, trick),
            _ => {}
        }
        faulty.send(to, message);
    }
}

fn spoil(chunk: &mut Chunk, trick: u32) {
    match trick {
        1 => chunk.entries.reverse(),
        2 => chunk.entries.truncate(1),
        // Nothing but the digest at the very end gives this away.
        _ => chunk.entries.iter_mut().filter_map(|(_, value)| value.last_mut()).take(1).for_each(|byte| *byte ^= 1),
    }
}
