//! Signs checkpoints of a false state, and passes its own signature off as a stable certificate.

use quorate_replica::{Action, PeerMessage};
use quorate_types::crypto::{Certificate, Digest};
use quorate_types::message::Checkpoint;
use rand::Rng;

use super::{Adversary, Rogue};

pub struct FalseCheckpoint;

impl Adversary for FalseCheckpoint {
    fn act(&mut self, action: Action, rogue: &mut Rogue) {
        let Action::Send(to, PeerMessage::Checkpoint(honest)) = &action else { return rogue.actions.push(action) };
        // The same lie on every such replica, so that their votes add up.
        let lie = rogue.sign(Checkpoint { state: Digest::default(), ..honest.body });
        rogue.send(to.clone(), PeerMessage::Checkpoint(lie.clone()));
        match rogue.rng.random_range(0..3) {
            0 => rogue.actions.push(action),
            1 => {
                let signatures = rogue.members().voters().map(|id| (id, lie.signature)).collect();
                let forged = Certificate { epoch: lie.epoch, body: lie.body, signatures };
                rogue.send(to.clone(), PeerMessage::Stable(forged));
            }
            _ => {
                let ahead = rogue.sign(Checkpoint { height: lie.body.height + 1000, ..lie.body });
                rogue.send(to.clone(), PeerMessage::Checkpoint(ahead));
            }
        }
    }
}
