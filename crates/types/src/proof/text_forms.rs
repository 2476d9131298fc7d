//! Headers, signatures and epoch change proofs, as receipts, evidence and cluster files all write them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::crypto::{Certificate, Digest, PublicKey, Signature};
use crate::document::hexadecimal;
use crate::membership::{Charter, Extension, Mode, Rules};
use crate::message::{EpochChangeProof, Header};
use crate::{Address, Addresses, Epoch, Height, Name, Names, ReplicaId, Timestamp, Versions};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Hex32(#[serde(with = "hexadecimal")] pub [u8; 32]);

/// A table from keys to names.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NamesFile(BTreeMap<Hex32, Name>);

impl NamesFile {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<&Names> for NamesFile {
    fn from(names: &Names) -> Self {
        Self(names.iter().map(|(key, name)| (Hex32(key.0), name.clone())).collect())
    }
}

impl From<NamesFile> for Names {
    fn from(file: NamesFile) -> Self {
        file.0.into_iter().map(|(key, name)| (PublicKey(key.0), name)).collect()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HeaderFile {
    epoch: Epoch,
    height: Height,
    time: Timestamp,
    batch: Hex32,
    requests: u32,
    results: Hex32,
    history: Hex32,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<Hex32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra: Option<Hex32>,
}

impl From<&Header> for HeaderFile {
    fn from(&Header { epoch, height, time, batch, requests, results, history, next, extra }: &Header) -> Self {
        let [batch, results, history] = [batch, results, history].map(|digest| Hex32(digest.0));
        let [next, extra] = [next, extra].map(|digest| Some(Hex32(digest?.0)));
        Self { epoch, height, time, batch, requests, results, history, next, extra }
    }
}

impl From<HeaderFile> for Header {
    fn from(HeaderFile { epoch, height, time, batch, requests, results, history, next, extra }: HeaderFile) -> Self {
        let [batch, results, history] = [batch, results, history].map(|hex| Digest(hex.0));
        let [next, extra] = [next, extra].map(|hex| Some(Digest(hex?.0)));
        Self { epoch, height, time, batch, requests, results, history, next, extra }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignatureFile {
    replica: ReplicaId,
    #[serde(with = "hexadecimal")]
    signature: [u8; 64],
}

pub fn signatures_of(certificate: &Certificate<Header>) -> Vec<SignatureFile> {
    certificate
        .signatures
        .iter()
        .map(|(&replica, signature)| SignatureFile { replica, signature: signature.0 })
        .collect()
}

pub fn signatures_from(list: Vec<SignatureFile>) -> Result<BTreeMap<ReplicaId, Signature>, &'static str> {
    let signatures: BTreeMap<_, _> = list.iter().map(|each| (each.replica, Signature(each.signature))).collect();
    if signatures.len() == list.len() { Ok(signatures) } else { Err("it names one signer twice") }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EpochChangeFile {
    number: u64,
    mode: Mode,
    admins: Vec<Hex32>,
    threshold: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra: Option<Hex32>,
    versions: Versions,
    /// What `extra` is the digest of.
    #[serde(skip_serializing_if = "Option::is_none")]
    extension: Option<ExtensionFile>,
    replicas: Vec<MemberFile>,
    header: HeaderFile,
    signatures: Vec<SignatureFile>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct MemberFile {
    id: ReplicaId,
    key: Hex32,
    learner: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    peers: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    clients: Option<Address>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ExtensionFile {
    /// Each learner, and the member that it replaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replaces: Vec<(ReplicaId, ReplicaId)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rules: Option<Rules>,
    #[serde(default, skip_serializing_if = "NamesFile::is_empty")]
    names: NamesFile,
}

impl From<&EpochChangeProof> for EpochChangeFile {
    fn from(EpochChangeProof { closing, next }: &EpochChangeProof) -> Self {
        let member = |(&id, key): (&ReplicaId, &PublicKey)| {
            let (peers, clients) = next.addresses.get(&id).cloned().map(|both| (both.peers, both.clients)).unzip();
            MemberFile { id, key: Hex32(key.0), learner: next.learners.contains_key(&id), peers, clients }
        };
        let (abridged, Extension { rules, names, replaces, .. }) = (next.abridged(), &next.extension);
        Self {
            number: next.number,
            mode: next.mode,
            admins: next.admins.iter().map(|key| Hex32(key.0)).collect(),
            threshold: next.threshold,
            versions: next.versions.clone(),
            extra: abridged.extension.extra.map(|digest| Hex32(digest.0)),
            extension: (abridged != *next).then(|| ExtensionFile {
                replaces: replaces.clone().into_iter().collect(),
                rules: *rules,
                names: names.into(),
            }),
            replicas: next.voters.iter().chain(&next.learners).map(member).collect(),
            header: (&closing.body).into(),
            signatures: signatures_of(closing),
        }
    }
}

impl TryFrom<EpochChangeFile> for EpochChangeProof {
    type Error = &'static str;

    fn try_from(file: EpochChangeFile) -> Result<Self, Self::Error> {
        let EpochChangeFile { number, mode, threshold, versions, .. } = file;
        let admins: BTreeSet<_> = file.admins.iter().map(|key| PublicKey(key.0)).collect();
        if admins.len() < file.admins.len() {
            return Err("a change names one admin twice");
        }
        let ((voters, learners, addresses), extra) = (Default::default(), file.extra.map(|hex| Digest(hex.0)));
        let whole = |ExtensionFile { replaces, rules, names }| Extension {
            extra: None,
            rules,
            names: names.into(),
            replaces: replaces.into_iter().collect(),
        };
        let extension = file.extension.map_or(Extension { extra, ..Extension::default() }, whole);
        let mut next = Charter { number, mode, voters, learners, addresses, admins, threshold, versions, extension };
        for MemberFile { id, key, learner, peers, clients } in file.replicas {
            if next.key(id).is_some() || peers.is_some() != clients.is_some() {
                return Err("a change names one replica twice, or gives it only one address");
            }
            if learner { &mut next.learners } else { &mut next.voters }.insert(id, PublicKey(key.0));
            next.addresses.extend(peers.zip(clients).map(|(peers, clients)| (id, Addresses { peers, clients })));
        }
        if next.abridged().extension.extra != extra {
            return Err("a change's extension is not the one that it names");
        }
        let (body, signatures) = (Header::from(file.header), signatures_from(file.signatures)?);
        Ok(Self { closing: Certificate { epoch: body.epoch, body, signatures }, next })
    }
}
