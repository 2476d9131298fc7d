//! Whom a replica talks to and believes just now. Its driver connects and verifies by this.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_types::ReplicaId;
use quorate_types::crypto::PublicKey;
use quorate_types::membership::Membership;
use quorate_types::proof::EpochChain;

use crate::PeerMessage;

pub struct PeerSet {
    /// Of the epoch that the replica is in.
    pub members: Arc<Membership>,
    /// It may reach further, while the replica's state is behind.
    pub epoch_chain: EpochChain,
    pub peers: BTreeMap<ReplicaId, PublicKey>,
}

impl PeerSet {
    /// Members that have just left may still need the last blocks, or be the only ones to have them.
    pub(super) fn new(
        me: ReplicaId,
        members: Arc<Membership>,
        epoch_chain: EpochChain,
        left: Option<&Membership>,
    ) -> Self {
        let open = left.into_iter().chain([&*members]).filter(|members| !epoch_chain.is_over(members.epoch()));
        let peers =
            open.chain([&**epoch_chain.newest()]).flat_map(Membership::all).filter(|&(id, _)| id != me).collect();
        Self { members, epoch_chain, peers }
    }

    /// What to verify a message against. `None` if it is from an epoch that is of no use to this replica.
    pub fn members_for(&self, message: &PeerMessage) -> Option<&Arc<Membership>> {
        match (message.epoch(), message) {
            (None, _) => Some(&self.members),
            (Some(epoch), _) if self.epoch_chain.is_over(epoch) => None,
            (Some(epoch), _) if epoch == self.members.epoch() => Some(&self.members),
            // An earlier epoch's keys may have leaked since, or have been trusted not to lie.
            (Some(epoch), _) if epoch < self.members.epoch() => None,
            (Some(epoch), PeerMessage::Offer(_)) => self.epoch_chain.epochs().rfind(|members| members.epoch() == epoch),
            (Some(_), _) => None,
        }
    }
}
