//! Keeps asking for blocks and snapshots that it already has.

use quorate_replica::{Fetch, Input, PeerMessage};
use quorate_types::limits::MAX_CHUNK_BYTES;
use rand::Rng;

use super::{Adversary, Rogue};

pub struct Leech;

impl Adversary for Leech {
    fn hear(&mut self, input: &Input, rogue: &mut Rogue) -> bool {
        let asks = match input {
            Input::Tick => rogue.zeal.isqrt(),
            // Each answer makes room for another request.
            Input::Peer(_, message) => usize::from(rogue.zeal > super::GENTLE && message.is_bulk()),
            _ => 0,
        };
        for _ in 0..asks {
            let status = rogue.replica.status();
            let fetch = match rogue.rng.random_range(0..4) {
                0 => Fetch::Offer,
                1 => Fetch::Chunk { height: status.stable_checkpoint, from: Vec::new(), bytes: MAX_CHUNK_BYTES as u32 },
                _ => Fetch::Blocks { from: status.height.saturating_sub(50).max(1), anchor: None },
            };
            rogue.send(rogue.others(), PeerMessage::Fetch(fetch));
        }
        true
    }
}
