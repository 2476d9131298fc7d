//! Signs checkpoints of a false state, and passes its own signature off as a stable certificate.

use quorate_replica::{Action, PeerMessage};
use quorate_types::crypto::{Certificate, Digest};
use quorate_types::message::Checkpoint;
use rand::Rng;

use super::{Adversary, FaultyReplica};

pub struct FalseCheckpoint;

impl Adversary for FalseCheckpoint {
    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        let Action::Send(to, PeerMessage::Checkpoint(honest)) = &action else { return faulty.actions.push(action) };
        // The same lie on every such replica, so that their votes add up.
        let lie = faulty.sign(Checkpoint { state: Digest::default(), ..honest.body });
        faulty.send(to.clone(), PeerMessage::Checkpoint(lie.clone()));
        match faulty.rng.random_range(0..3) {
            0 => faulty.actions.push(action),
            1 => {
                let signatures = faulty.members().voters().map(|id| (id, lie.signature)).collect();
                let forged = Certificate { epoch: lie.epoch, body: lie.body, signatures };
                faulty.send(to.clone(), PeerMessage::Stable(forged));
            }
            _ => {
                let ahead = faulty.sign(Checkpoint { height: lie.body.height + 1000, ..lie.body });
                faulty.send(to.clone(), PeerMessage::Checkpoint(ahead));
            }
        }
    }
}
