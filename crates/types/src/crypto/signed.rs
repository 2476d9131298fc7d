//! Statements that members sign, alone and together.
//!
//! A signature covers the statement's kind, the cluster, the epoch and every field. The signer's
//! id picks the key, and no two members share one, so it needs no place in the signed bytes.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Claims, Digest, Domain, Invalid, SecretKey, Signature, Verifiable};
use crate::membership::Membership;
use crate::{Epoch, ReplicaId};

pub trait Statement: BorshSerialize {
    const KIND: Domain;

    /// The bytes that ed25519 signs.
    fn signing_digest(&self, cluster: Digest, epoch: Epoch) -> Digest {
        Digest::of(Self::KIND, &(cluster, epoch, self))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Signed<T> {
    pub epoch: Epoch,
    pub signer: ReplicaId,
    pub body: T,
    pub signature: Signature,
}

impl<T: Statement> Verifiable for Signed<T> {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        claims.by_members(self.epoch, &self.body, [(self.signer, self.signature)])
    }
}

/// One statement with several members' signatures.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Certificate<T> {
    pub epoch: Epoch,
    pub body: T,
    /// A map, so that no signer can appear twice. The decoder refuses repeated keys.
    pub signatures: BTreeMap<ReplicaId, Signature>,
}

impl<T: Statement + Clone + PartialEq> Certificate<T> {
    /// Takes exactly `needed` of the votes that say `body`, if there are that many.
    pub fn gather<'a>(
        epoch: Epoch,
        body: &T,
        votes: impl IntoIterator<Item = &'a Signed<T>>,
        needed: usize,
    ) -> Option<Self>
    where
        T: 'a,
    {
        let mut signatures = BTreeMap::new();
        for vote in votes {
            if signatures.len() < needed && vote.epoch == epoch && vote.body == *body {
                signatures.insert(vote.signer, vote.signature);
            }
        }
        (signatures.len() == needed).then(|| Self { epoch, body: body.clone(), signatures })
    }

    /// Every signature must verify, even those beyond the number needed.
    pub fn claims(&self, needed: usize, claims: &mut Claims) -> Result<(), Invalid> {
        if self.signatures.len() < needed {
            return Err(Invalid::TooFewSigners);
        }
        claims.by_members(self.epoch, &self.body, self.signatures.iter().map(|(&id, &signature)| (id, signature)))
    }

    pub fn votes(&self) -> impl Iterator<Item = Signed<T>> + '_ {
        let signed = |(&signer, &signature)| Signed { epoch: self.epoch, signer, body: self.body.clone(), signature };
        self.signatures.iter().map(signed)
    }
}

/// A member's key, bound to one cluster and epoch.
#[derive(Clone, Debug)]
pub struct Signer {
    id: ReplicaId,
    key: SecretKey,
    cluster: Digest,
    epoch: Epoch,
}

impl Signer {
    /// What it signs verifies only if the key is that voter's in this epoch.
    pub fn new(members: &Membership, id: ReplicaId, key: SecretKey) -> Self {
        Self { id, key, cluster: members.cluster(), epoch: members.epoch() }
    }

    pub fn id(&self) -> ReplicaId {
        self.id
    }

    pub fn sign<T: Statement>(&self, body: T) -> Signed<T> {
        let signature = self.key.sign(&body.signing_digest(self.cluster, self.epoch));
        Signed { epoch: self.epoch, signer: self.id, body, signature }
    }
}
