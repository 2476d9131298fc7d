//! How admins change a cluster: a proposal, and the approvals that it gathers offline.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};

use borsh::de::EnumExt;
use borsh::{BorshDeserialize, BorshSerialize};

use super::{AppId, ModuleName, Permit, Rejection};
use crate::crypto::{Claim, Digest, Domain, PublicKey, SecretKey, Signature};
use crate::membership::{Charter, Membership, Mode, Rules};
use crate::{Addresses, Epoch, Height, Names, ReplicaId, Timestamp, Version, Versions, codec};

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Change {
    AddLearner {
        id: ReplicaId,
        key: PublicKey,
        addresses: Addresses,
    },
    Promote(ReplicaId),
    Remove(ReplicaId),
    RotateKey(ReplicaId, PublicKey),
    SetAddresses(ReplicaId, Addresses),
    SetAdmins {
        admins: BTreeSet<PublicKey>,
        threshold: u16,
    },
    SetMode(Mode),
    Grant(PublicKey, Vec<Permit>),
    Revoke(PublicKey, Vec<Permit>),
    /// An application's operation, run with the admins' authority and as nobody's key.
    Run(AppId, Vec<u8>),
    /// Raises the versions to at least these. A replica whose program lacks one then stops.
    Upgrade(Versions),
    /// Ends the cluster. It is never ordered: see [`Retirement`](super::Retirement).
    Retire,
    /// In MiB an hour. `None` is no limit.
    SetAllowance(PublicKey, Option<u32>),
    /// Adds a learner, which takes the old member's place by itself once it has caught up.
    Replace {
        old: ReplicaId,
        id: ReplicaId,
        key: PublicKey,
        addresses: Addresses,
    },
    SetRules(Rules),
    /// Nothing but the proposal's names, for members and admins.
    NameMembers,
    /// The same, for any other keys.
    NameClients,
    /// Gives the party that has or had `old` a new key in its place, or in place of all of its keys.
    ReplaceKey {
        old: PublicKey,
        new: PublicKey,
        alone: bool,
    },
    /// Makes the upload with this SHA-256 the module's code, and runs its `on_deploy` with the argument.
    Deploy {
        name: ModuleName,
        digest: Digest,
        argument: Vec<u8>,
    },
    /// Drops the module's code, and keeps its state.
    Disable(ModuleName),
}

impl Change {
    pub fn ends_the_epoch(&self) -> bool {
        !matches!(
            self,
            Self::Grant(..)
                | Self::Revoke(..)
                | Self::Run(..)
                | Self::SetAllowance(..)
                | Self::NameClients
                | Self::ReplaceKey { .. }
                | Self::Deploy { .. }
                | Self::Disable(_)
        )
    }

    /// The first that has it.
    fn version(&self) -> Version {
        match self {
            Self::SetAllowance(..)
            | Self::Replace { .. }
            | Self::SetRules(_)
            | Self::NameMembers
            | Self::NameClients
            | Self::ReplaceKey { .. }
            | Self::Deploy { .. }
            | Self::Disable(_) => 2,
            Self::Grant(_, permits) | Self::Revoke(_, permits) => Permit::version(permits),
            _ => 1,
        }
    }
}

/// It can be enacted only while the cluster's serial is this one, and so only once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proposal {
    pub cluster: Digest,
    pub serial: u64,
    /// The last date at which it can be enacted. Version 1 has none.
    pub expiry: Option<Timestamp>,
    /// They go in the charter if the change ends the epoch, and are clients' otherwise. Version 1 has none.
    pub names: Names,
    pub change: Change,
}

/// These come where version 1 has the change's tag, so a proposal with no expiry or names keeps its encoding.
const EXPIRY_TAG: u8 = u8::MAX;
const NAMES_TAG: u8 = u8::MAX - 1;

impl BorshSerialize for Proposal {
    fn serialize<W: Write>(&self, writer: &mut W) -> io::Result<()> {
        (self.cluster, self.serial).serialize(writer)?;
        self.expiry.iter().try_for_each(|expiry| (EXPIRY_TAG, expiry).serialize(writer))?;
        if !self.names.is_empty() {
            (NAMES_TAG, &self.names).serialize(writer)?;
        }
        self.change.serialize(writer)
    }
}

impl BorshDeserialize for Proposal {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        let (cluster, serial, mut tag) = <(Digest, u64, u8)>::deserialize_reader(reader)?;
        let (mut expiry, mut names) = (None, Names::new());
        if tag == EXPIRY_TAG {
            expiry = Some(Timestamp::deserialize_reader(reader)?);
            tag = u8::deserialize_reader(reader)?;
        }
        if tag == NAMES_TAG {
            (names, tag) = BorshDeserialize::deserialize_reader(reader)?;
            if names.is_empty() {
                return Err(codec::refuse("a list of names is empty"));
            }
        }
        Ok(Self { cluster, serial, expiry, names, change: Change::deserialize_variant(reader, tag)? })
    }
}

/// Signatures of a proposal. An admin's approves it, and any other key's shows that its holder is there.
pub type Approvals = BTreeMap<PublicKey, Signature>;

impl Proposal {
    /// With no expiry and no names.
    pub fn new(cluster: Digest, serial: u64, change: Change) -> Self {
        Self { cluster, serial, expiry: None, names: Names::new(), change }
    }

    /// The first that has it.
    pub fn version(&self) -> Version {
        if self.expiry.is_some() || !self.names.is_empty() { 2 } else { self.change.version() }
    }

    pub fn digest(&self) -> Digest {
        Digest::of(Domain::Proposal, self)
    }

    pub fn approve(&self, key: &SecretKey) -> (PublicKey, Signature) {
        (key.public(), key.sign(&self.digest()))
    }

    /// The keys in `needed` may have signed too. Signatures come last, since they cost most.
    pub fn check_approvals(
        &self,
        charter: &Charter,
        approvals: &Approvals,
        needed: &BTreeSet<PublicKey>,
    ) -> Result<(), Rejection> {
        let unapproved = |why: String| Err(Rejection::new("unapproved", why));
        if let Some(key) = approvals.keys().find(|key| !charter.admins.contains(key) && !needed.contains(key)) {
            return unapproved(format!("key {key:.16} has approved it, and is not an admin"));
        }
        let count = approvals.keys().filter(|key| charter.admins.contains(key)).count();
        if count < charter.threshold.into() {
            return unapproved(format!("it has too few approvals: {count}, and needs {}", charter.threshold));
        }
        let forged = self.false_approver(approvals);
        forged.map_or(Ok(()), |key| unapproved(format!("the approval of key {key:.16} is not for this proposal")))
    }

    /// The first key whose approval is not of this proposal.
    pub fn false_approver(&self, approvals: &Approvals) -> Option<PublicKey> {
        let digest = self.digest();
        approvals.iter().find(|&(&key, &signature)| !Claim { key, digest, signature }.holds()).map(|(&key, _)| key)
    }
}

/// The part of the replicated state that says who runs the cluster.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Governance {
    /// A state that was taken over from another cluster holds that one's, which no longer counts.
    pub cluster: Digest,
    pub epoch: Epoch,
    pub start: Height,
    pub charter: Charter,
    /// How many proposals and take-overs have been enacted. A rejoin leaves it alone, so no member can void an approval.
    pub serial: u64,
    /// No id is ever given to a second member.
    pub highest_id: ReplicaId,
    pub rejoins: BTreeMap<ReplicaId, Rejoin>,
}

/// A member's latest rejoin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Rejoin {
    pub nonce: [u8; 16],
    /// The first epoch that began after the nonce was drawn.
    pub votes_from: Epoch,
    /// The block time before which it cannot end another epoch.
    pub rests_until: Timestamp,
}

impl Governance {
    pub fn first(members: &Membership) -> Self {
        Self {
            cluster: members.cluster(),
            epoch: members.epoch(),
            start: members.start(),
            charter: members.charter().clone(),
            serial: 0,
            highest_id: members.all().map(|(id, _)| id).max().unwrap_or(0),
            rejoins: BTreeMap::new(),
        }
    }
}
