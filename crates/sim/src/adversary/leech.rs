//! Keeps asking for blocks and snapshots that it already has.

use quorate_replica::{Fetch, Input, PeerMessage};
use quorate_types::Height;
use quorate_types::limits::MAX_CHUNK_BYTES;
use rand::Rng;

use super::{Adversary, FaultyReplica};

pub struct Leech;

impl Adversary for Leech {
    fn hear(&mut self, input: &Input, faulty: &mut FaultyReplica) -> bool {
        let asks = match input {
            Input::Tick => faulty.zeal.isqrt(),
            // Each answer makes room for another request.
            Input::Peer(_, message) => usize::from(faulty.zeal > super::GENTLE && message.is_bulk()),
            _ => 0,
        };
        for _ in 0..asks {
            let status = faulty.replica.status();
            let fetch = match faulty.rng.random_range(0..4) {
                0 => Fetch::Offer,
                1 => Fetch::Chunk { height: status.stable_checkpoint, from: Vec::new(), bytes: MAX_CHUNK_BYTES as u32 },
                _ => Fetch::Blocks { from: status.height.saturating_sub(50).max(Height(1)), anchor: None },
            };
            faulty.send(faulty.others(), PeerMessage::Fetch(fetch));
        }
        true
    }
}
