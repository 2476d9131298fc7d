//! What admins can change: the mode, the members, who the admins are, and the versions that run.

use std::collections::{BTreeMap, BTreeSet};

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Genesis, Mode, RulesError};
use crate::crypto::{Digest, Domain, PublicKey, zip215};
use crate::limits::{MAX_ADMINS, MAX_APPLICATIONS, MAX_CHANGES, MAX_LEARNERS, MAX_VOTERS};
use crate::{Address, Addresses, ReplicaId, SYSTEM, Versions};

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Charter {
    /// How many came before it.
    pub number: u64,
    pub mode: Mode,
    pub voters: BTreeMap<ReplicaId, PublicKey>,
    pub learners: BTreeMap<ReplicaId, PublicKey>,
    /// Those that admins have set. A founding member that has none here is where the cluster file says.
    pub addresses: BTreeMap<ReplicaId, Addresses>,
    pub admins: BTreeSet<PublicKey>,
    pub threshold: u16,
    pub versions: Versions,
    /// For a later version to commit to more, in a charter that this one's clients still follow. Version 1 has none.
    pub extra: Option<Digest>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CharterError {
    #[error("a cluster has from 1 to {MAX_VOTERS} voting replicas, not {0}")]
    Size(usize),
    #[error("a cluster has at most {MAX_LEARNERS} learners, not {0}")]
    Learners(usize),
    #[error("a cluster has at most {MAX_ADMINS} admins, not {0}")]
    Admins(usize),
    #[error("the threshold is from 1 to the number of admins, which is {admins}, and not {threshold}")]
    Threshold { threshold: u16, admins: usize },
    #[error("two replicas have the id {0}")]
    SharedId(ReplicaId),
    #[error("replicas {0} and {1} have the same key")]
    SharedKey(ReplicaId, ReplicaId),
    #[error("the key of replica {0} is also an admin's; an admin's key belongs on no server")]
    AdminKey(ReplicaId),
    #[error("the key of replica {0} is not a sound ed25519 key")]
    UnsoundKey(ReplicaId),
    #[error("the admin's key {0:.16} is not a sound ed25519 key")]
    UnsoundAdmin(PublicKey),
    #[error("the address {0} is given twice")]
    SharedAddress(Address),
    #[error("replica {0} needs both an address and a key")]
    Homeless(ReplicaId),
    #[error("a cluster can be changed at most {MAX_CHANGES} times")]
    Changes,
    #[error("the versions must give application 0, and at most {MAX_APPLICATIONS} others, each from version 1 up")]
    Versions,
    #[error(transparent)]
    Rules(#[from] RulesError),
}

impl Charter {
    pub fn first(genesis: &Genesis) -> Self {
        let Genesis { mode, voters, learners, admins, threshold, versions, .. } = genesis.clone();
        Self { number: 0, mode, voters, learners, addresses: BTreeMap::new(), admins, threshold, versions, extra: None }
    }

    pub fn digest(&self) -> Digest {
        Digest::of(Domain::Charter, self)
    }

    pub fn key(&self, id: ReplicaId) -> Option<PublicKey> {
        self.voters.get(&id).or(self.learners.get(&id)).copied()
    }

    pub(super) fn check(&self, genesis: &Genesis) -> Result<(), CharterError> {
        if self.number > MAX_CHANGES {
            return Err(CharterError::Changes);
        }
        let Versions(versions) = &self.versions;
        if !versions.contains_key(&SYSTEM)
            || versions.len() > 1 + MAX_APPLICATIONS
            || versions.values().any(|&v| v == 0)
        {
            return Err(CharterError::Versions);
        }
        self.check_members()?;
        self.check_admins()?;
        let founding = |id| genesis.voters.contains_key(id) || genesis.learners.contains_key(id);
        let mut members = self.voters.keys().chain(self.learners.keys());
        let unplaced = members.find(|id| !founding(id) && !self.addresses.contains_key(id));
        if let Some(&id) = unplaced.or(self.addresses.keys().find(|&&id| self.key(id).is_none())) {
            return Err(CharterError::Homeless(id));
        }
        Addresses::repeated(self.addresses.values())
            .map_or(Ok(()), |twice| Err(CharterError::SharedAddress(twice.clone())))
    }

    fn check_members(&self) -> Result<(), CharterError> {
        if !(1..=MAX_VOTERS).contains(&self.voters.len()) {
            return Err(CharterError::Size(self.voters.len()));
        }
        if self.learners.len() > MAX_LEARNERS {
            return Err(CharterError::Learners(self.learners.len()));
        }
        if let Some(&id) = self.learners.keys().find(|id| self.voters.contains_key(id)) {
            return Err(CharterError::SharedId(id));
        }
        let mut owners = BTreeMap::new();
        for (&id, key) in self.voters.iter().chain(&self.learners) {
            zip215::Key::admit(&key.0).ok_or(CharterError::UnsoundKey(id))?;
            if let Some(first) = owners.insert(key, id) {
                return Err(CharterError::SharedKey(first, id));
            }
            if self.admins.contains(key) {
                return Err(CharterError::AdminKey(id));
            }
        }
        Ok(())
    }

    fn check_admins(&self) -> Result<(), CharterError> {
        let (admins, threshold) = (self.admins.len(), self.threshold);
        if admins > MAX_ADMINS {
            return Err(CharterError::Admins(admins));
        }
        // A cluster may be founded with no admin, and then never changes.
        if !(1..=admins.max(usize::from(self.number == 0))).contains(&threshold.into()) {
            return Err(CharterError::Threshold { threshold, admins });
        }
        let unsound = self.admins.iter().find(|key| zip215::Key::admit(&key.0).is_none());
        unsound.map_or(Ok(()), |&key| Err(CharterError::UnsoundAdmin(key)))
    }
}
