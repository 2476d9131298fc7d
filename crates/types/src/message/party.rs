//! A party: whoever owns accounts, ids, rights and an allowance. Its keys act for it, and can be replaced.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::crypto::{Claim, Digest, Domain, PublicKey, SecretKey, Signature};

/// Whoever owns accounts, ids and rights. A key that has joined no party is one by itself.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Party {
    /// Its first key, which names it for good.
    pub id: PublicKey,
    /// Those that act for it now.
    pub keys: BTreeSet<PublicKey>,
    /// How many of them must send the same write before it runs.
    pub threshold: u16,
    /// Those that it has had. None can be used again.
    pub retired: BTreeSet<PublicKey>,
    /// Those of them that the admins retired.
    #[doc(hidden)]
    pub replaced: BTreeSet<PublicKey>,
}

impl Party {
    #[doc(hidden)]
    pub fn of(key: PublicKey) -> Self {
        Self { id: key, keys: [key].into(), threshold: 1, retired: BTreeSet::new(), replaced: BTreeSet::new() }
    }
}

/// A key's signed word that it may join a party. Without it, a party could capture a stranger's new key.
///
/// Its text form is 192 hexadecimal digits, and is no secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Consent {
    key: PublicKey,
    signature: Signature,
}

impl Consent {
    #[doc(hidden)]
    pub fn sign(cluster: Digest, party: &PublicKey, key: &SecretKey) -> Result<Self, String> {
        Ok(Self { key: key.public(), signature: key.try_sign(&consent_digest(cluster, party).0)? })
    }

    /// The key that has consented.
    pub fn key(&self) -> PublicKey {
        self.key
    }
}

fn consent_digest(cluster: Digest, party: &PublicKey) -> Digest {
    Digest::of(Domain::Consent, &(cluster, party))
}

impl fmt::Display for Consent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.key, hex::encode(self.signature.0))
    }
}

impl FromStr for Consent {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let decoded = hex::decode(text.trim()).ok().and_then(|bytes| crate::codec::decode(&bytes).ok());
        decoded.map(|(key, signature)| Self { key, signature }).ok_or("a consent is 192 hexadecimal digits")
    }
}

/// What a party changes about its own keys, all at once.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct KeyChange {
    #[doc(hidden)]
    pub added: BTreeMap<PublicKey, Signature>,
    #[doc(hidden)]
    pub removed: BTreeSet<PublicKey>,
    #[doc(hidden)]
    pub threshold: Option<u16>,
}

impl KeyChange {
    /// Adds the key that has consented. It must be new to the cluster.
    #[must_use]
    pub fn with_key(mut self, consent: Consent) -> Self {
        self.added.insert(consent.key, consent.signature);
        self
    }

    /// Retires a key for good.
    #[must_use]
    pub fn without_key(mut self, key: PublicKey) -> Self {
        self.removed.insert(key);
        self
    }

    /// Sets [`Party::threshold`].
    #[must_use]
    pub fn with_threshold(self, threshold: u16) -> Self {
        Self { threshold: Some(threshold), ..self }
    }

    /// The first key that has not consented to join this party.
    #[doc(hidden)]
    pub fn unwilling(&self, cluster: Digest, party: &PublicKey) -> Option<PublicKey> {
        let digest = consent_digest(cluster, party);
        self.added.iter().find(|&(&key, &signature)| !Claim { key, digest, signature }.holds()).map(|(&key, _)| key)
    }
}
