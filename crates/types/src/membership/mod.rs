//! Who belongs to a cluster in one epoch.

mod charter;
mod genesis;
mod message_size;

use std::fmt;
use std::sync::Arc;

pub use charter::{Charter, CharterError, Extension};
pub use genesis::{ClientPolicy, ClusterTag, Genesis, Lease, Mode, Origin, Rules, RulesError};

use crate::crypto::{Digest, Domain, PublicKey};
use crate::{Epoch, FaultModel, Height, ReplicaId, Version, View};

#[derive(Clone, Debug)]
pub struct Membership {
    cluster: Digest,
    genesis: Arc<Genesis>,
    epoch: Epoch,
    start: Height,
    charter: Arc<Charter>,
    faults: FaultModel,
}

impl Membership {
    /// Of epoch 0.
    pub fn new(genesis: Genesis) -> Result<Self, CharterError> {
        let charter = Charter::first(&genesis);
        charter.check(&genesis, None)?;
        genesis.rules.check()?;
        Ok(Self {
            cluster: Digest::of(Domain::Genesis, &genesis),
            epoch: Epoch::FIRST,
            start: genesis.origin.map_or(Height::ZERO, |origin| origin.height),
            faults: charter.mode.faults(charter.voters.len()),
            charter: Arc::new(charter),
            genesis: Arc::new(genesis),
        })
    }

    /// Of a later epoch of the same cluster.
    pub fn later(&self, epoch: Epoch, start: Height, charter: Charter) -> Result<Self, CharterError> {
        charter.check(&self.genesis, Some(&self.charter))?;
        let faults = charter.mode.faults(charter.voters.len());
        Ok(Self { epoch, start, faults, charter: Arc::new(charter), ..self.clone() })
    }

    /// The same keys, to check headers that they signed in a later epoch under the same charter.
    pub fn signing_in(&self, epoch: Epoch) -> Self {
        Self { epoch, ..self.clone() }
    }

    pub fn cluster(&self) -> Digest {
        self.cluster
    }

    pub fn tag(&self) -> ClusterTag {
        ClusterTag { id: self.cluster, mode: self.genesis.mode }
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// The last block before this epoch.
    pub fn start(&self) -> Height {
        self.start
    }

    /// Whether this block is one that the cluster took over from another.
    pub fn inherited(&self, height: Height) -> bool {
        self.genesis.origin.is_some_and(|origin| height <= origin.height)
    }

    pub fn charter(&self) -> &Charter {
        &self.charter
    }

    /// Of Quorate's own rules.
    pub fn version(&self) -> Version {
        self.charter.versions.own()
    }

    pub fn mode(&self) -> Mode {
        self.charter.mode
    }

    pub fn faults(&self) -> FaultModel {
        self.faults
    }

    pub fn genesis(&self) -> &Genesis {
        &self.genesis
    }

    /// How many slots above its stable checkpoint a replica votes on.
    pub fn window(&self) -> u64 {
        3 * self.rules().checkpoint_interval
    }

    pub fn rules(&self) -> &Rules {
        self.charter.extension.rules.as_ref().unwrap_or(&self.genesis.rules)
    }

    /// In ascending order.
    pub fn voters(&self) -> impl Iterator<Item = ReplicaId> + Clone + '_ {
        self.charter.voters.keys().copied()
    }

    /// The voters but one.
    pub fn others(&self, me: ReplicaId) -> impl Iterator<Item = ReplicaId> + Clone + '_ {
        self.voters().filter(move |&id| id != me)
    }

    pub fn is_voter(&self, id: ReplicaId) -> bool {
        self.charter.voters.contains_key(&id)
    }

    /// The voters, and then the learners.
    pub fn all(&self) -> impl Iterator<Item = (ReplicaId, PublicKey)> + '_ {
        self.charter.voters.iter().chain(&self.charter.learners).map(|(&id, &key)| (id, key))
    }

    pub fn voter_key(&self, id: ReplicaId) -> Option<PublicKey> {
        self.charter.voters.get(&id).copied()
    }

    pub fn id_of(&self, key: &PublicKey) -> Option<ReplicaId> {
        self.all().find(|(_, member)| member == key).map(|(id, _)| id)
    }

    /// Voter number v mod N.
    pub fn primary(&self, view: View) -> ReplicaId {
        self.voters().nth((view.0 % self.faults.voters() as u64) as usize).expect("the index is below the count")
    }

    /// A liar can end an epoch by rejoining. So each rejoin moves the first primary on, or a few could keep the lead.
    pub fn first_view(&self) -> View {
        let rotates = self.version() >= 2 && self.mode() == Mode::Pbft;
        if rotates { View(self.epoch().0.saturating_sub(self.charter().number)) } else { View::FIRST }
    }

    /// Whether the genesis gives this key every right.
    pub fn admits_client(&self, key: &PublicKey) -> bool {
        match &self.genesis.clients {
            ClientPolicy::Anyone => true,
            ClientPolicy::Listed(keys) => keys.contains(key),
        }
    }
}

impl fmt::Display for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {}", self.charter.mode, self.faults)?;
        match self.charter.learners.len() {
            0 => Ok(()),
            1 => write!(f, "; 1 learner"),
            learners => write!(f, "; {learners} learners"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::genesis;

    #[test]
    fn a_key_of_small_order_is_refused_in_a_genesis_and_in_a_later_charter() {
        let (unsound, first) = (PublicKey([0; 32]), Membership::new(genesis(4)).unwrap());
        let founded = Membership::new(Genesis { voters: [(0, unsound)].into(), ..genesis(1) });
        assert!(matches!(founded, Err(CharterError::UnsoundKey(0))));
        let later = |change: &dyn Fn(&mut Charter)| {
            let mut charter = first.charter().clone();
            change(&mut charter);
            first.later(Epoch(1), Height(1), charter)
        };
        assert!(later(&|_| {}).is_ok());
        assert!(matches!(later(&|it| _ = it.voters.insert(2, unsound)), Err(CharterError::UnsoundKey(2))));
        assert!(matches!(later(&|it| _ = it.admins.insert(unsound)), Err(CharterError::UnsoundAdmin(_))));
    }
}
