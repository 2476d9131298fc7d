//! What admins can change: the mode, the members, who the admins are, the versions that run, and some rules.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Genesis, Mode, Rules, RulesError};
use crate::crypto::{Digest, Domain, PublicKey, zip215};
use crate::limits::{MAX_ADMINS, MAX_APPLICATIONS, MAX_CHANGES, MAX_LEARNERS, MAX_VOTERS};
use crate::{Address, Addresses, Names, ReplicaId, SYSTEM, Versions, codec};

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
    pub extension: Extension,
}

/// What version 1 leaves empty. Its clients see only a digest of this, which they hash and ignore.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extension {
    /// For a later version to commit to more, in a charter that this one's clients still follow.
    pub extra: Option<Digest>,
    /// In place of the genesis's.
    pub rules: Option<Rules>,
    /// Of members and admins.
    pub names: Names,
    /// Learners that take another member's place once they have caught up, and that member.
    pub replaces: BTreeMap<ReplicaId, ReplicaId>,
}

/// It comes where version 1 has the tag of `extra`, so a charter with nothing else keeps its encoding.
const EXTENSION_TAG: u8 = 2;

impl Extension {
    fn fits_version_1(&self) -> bool {
        self.rules.is_none() && self.names.is_empty() && self.replaces.is_empty()
    }
}

impl BorshSerialize for Extension {
    fn serialize<W: Write>(&self, writer: &mut W) -> io::Result<()> {
        match self.fits_version_1() {
            true => self.extra.serialize(writer),
            false => (EXTENSION_TAG, &self.extra, &self.rules, &self.names, &self.replaces).serialize(writer),
        }
    }
}

impl BorshDeserialize for Extension {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        match u8::deserialize_reader(reader)? {
            EXTENSION_TAG => {
                let (extra, rules, names, replaces) = BorshDeserialize::deserialize_reader(reader)?;
                let extension = Some(Self { extra, rules, names, replaces });
                extension.filter(|it| !it.fits_version_1()).ok_or_else(|| codec::refuse("an extension is empty"))
            }
            tag => Ok(Self { extra: Option::deserialize_reader(&mut [tag].chain(reader))?, ..Self::default() }),
        }
    }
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
    #[error("names, replacements and changes of the rules need version 2: quorate admin upgrade")]
    Extension,
    #[error("the key {0:.16} is given a name, and is neither a member's nor an admin's")]
    NamedStranger(PublicKey),
    #[error("replica {0} has a part in another replacement already")]
    Replacement(ReplicaId),
    #[error("the versions must give application 0, and at most {MAX_APPLICATIONS} others, each from version 1 up")]
    Versions,
    #[error(transparent)]
    Rules(#[from] RulesError),
}

impl Charter {
    pub fn first(genesis: &Genesis) -> Self {
        let Genesis { mode, voters, learners, admins, threshold, versions, .. } = genesis.clone();
        let (addresses, extension) = Default::default();
        Self { number: 0, mode, voters, learners, addresses, admins, threshold, versions, extension }
    }

    pub fn digest(&self) -> Digest {
        Digest::of(Domain::Charter, &self.abridged())
    }

    /// With a digest in place of its extension. That is enough to verify signatures, and version 1 can read it.
    pub fn abridged(&self) -> Self {
        let extra = Some(Digest::of(Domain::Extension, &self.extension)).filter(|_| !self.extension.fits_version_1());
        Self { extension: Extension { extra: extra.or(self.extension.extra), ..Extension::default() }, ..self.clone() }
    }

    /// Whether it hides what this version needs to take part.
    pub fn is_abridged(&self) -> bool {
        self.versions.own() == 2 && self.extension.extra.is_some()
    }

    pub fn key(&self, id: ReplicaId) -> Option<PublicKey> {
        self.voters.get(&id).or(self.learners.get(&id)).copied()
    }

    /// Whether it is a member's or an admin's.
    pub fn has_key(&self, key: &PublicKey) -> bool {
        self.admins.contains(key) || self.voters.values().chain(self.learners.values()).any(|its| its == key)
    }

    /// A key costs as much to check as a signature, so those of a charter that has passed are not checked again.
    pub(super) fn check(&self, genesis: &Genesis, passed: Option<&Self>) -> Result<(), CharterError> {
        let is_sound =
            |key: &PublicKey| passed.is_some_and(|it| it.has_key(key)) || zip215::Key::admit(&key.0).is_some();
        let Versions(versions) = &self.versions;
        if !versions.contains_key(&SYSTEM)
            || versions.len() > 1 + MAX_APPLICATIONS
            || versions.values().any(|&v| v == 0)
        {
            return Err(CharterError::Versions);
        }
        if self.versions.own() < 2 && self.number > MAX_CHANGES {
            return Err(CharterError::Changes);
        }
        self.check_extension(genesis)?;
        self.check_members(is_sound)?;
        self.check_admins(is_sound)?;
        let founding = |id| genesis.voters.contains_key(id) || genesis.learners.contains_key(id);
        let mut members = self.voters.keys().chain(self.learners.keys());
        let unplaced = members.find(|id| !founding(id) && !self.addresses.contains_key(id));
        if let Some(&id) = unplaced.or(self.addresses.keys().find(|&&id| self.key(id).is_none())) {
            return Err(CharterError::Homeless(id));
        }
        Addresses::repeated(self.addresses.values())
            .map_or(Ok(()), |twice| Err(CharterError::SharedAddress(twice.clone())))
    }

    fn check_extension(&self, genesis: &Genesis) -> Result<(), CharterError> {
        let Extension { rules, names, replaces, .. } = &self.extension;
        if self.versions.own() < 2 && !self.extension.fits_version_1() {
            return Err(CharterError::Extension);
        }
        if let Some(&stranger) = names.keys().find(|key| !self.has_key(key)) {
            return Err(CharterError::NamedStranger(stranger));
        }
        let mut taking_part = BTreeSet::new();
        for (&new, &old) in replaces {
            let sound = self.learners.contains_key(&new) && self.key(old).is_some();
            if !(sound && taking_part.insert(new) && taking_part.insert(old)) {
                return Err(CharterError::Replacement(old));
            }
        }
        Ok(rules.iter().try_for_each(|rules| rules.check_in_place_of(&genesis.rules))?)
    }

    fn check_members(&self, is_sound: impl Fn(&PublicKey) -> bool) -> Result<(), CharterError> {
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
            if !is_sound(key) {
                return Err(CharterError::UnsoundKey(id));
            }
            if let Some(first) = owners.insert(key, id) {
                return Err(CharterError::SharedKey(first, id));
            }
            if self.admins.contains(key) {
                return Err(CharterError::AdminKey(id));
            }
        }
        Ok(())
    }

    fn check_admins(&self, is_sound: impl Fn(&PublicKey) -> bool) -> Result<(), CharterError> {
        let (admins, threshold) = (self.admins.len(), self.threshold);
        if admins > MAX_ADMINS {
            return Err(CharterError::Admins(admins));
        }
        // A cluster may be founded with no admin, and then never changes.
        if !(1..=admins.max(usize::from(self.number == 0))).contains(&threshold.into()) {
            return Err(CharterError::Threshold { threshold, admins });
        }
        let unsound = self.admins.iter().find(|key| !is_sound(key));
        unsound.map_or(Ok(()), |&key| Err(CharterError::UnsoundAdmin(key)))
    }
}
