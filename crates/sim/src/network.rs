//! Puts messages through the real codec and verifier, and keeps a digest of them all.

use borsh::{BorshDeserialize, BorshSerialize};
use quorate_replica::PeerMessage;
use quorate_types::crypto::{Digest, Invalid, Verifiable, Verified, Verifier};
use quorate_types::membership::Membership;
use quorate_types::{Millis, codec};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::fault::HostId;
use crate::signature_cache::SignatureCache;

/// Says whether a message from one host to another gets through.
pub type Filter = Box<dyn FnMut(HostId, HostId, &PeerMessage) -> bool>;

pub struct Network {
    /// For scripted scenarios. It sees every message between replicas.
    pub filter: Option<Filter>,
    /// Whether honest hosts' signatures are checked in batches. A script may have one send a false signature.
    pub defers_checks: bool,
    pub(super) signatures: SignatureCache,
    verifier: Verifier,
    history: blake3::Hasher,
    seed: u64,
}

impl Network {
    pub(super) fn new(seed: u64) -> Self {
        let signatures = SignatureCache::default();
        let verifier = signatures.verifier();
        Self { filter: None, defers_checks: false, signatures, verifier, history: blake3::Hasher::new(), seed }
    }

    pub(super) fn verifier(&mut self) -> &mut Verifier {
        &mut self.verifier
    }

    /// Returns the message's bytes, and dice that depend on nothing else that has happened.
    ///
    /// So taking one fault out of a schedule changes little else, which is what lets it shrink.
    pub(super) fn launch(
        &mut self,
        now: Millis,
        from: HostId,
        to: impl BorshSerialize,
        message: &impl BorshSerialize,
    ) -> (Vec<u8>, ChaCha8Rng) {
        let bytes = codec::encode(message);
        let stamp = codec::encode(&(self.seed, now, from as u64, to));
        let digest = blake3::Hasher::new().update(&stamp).update(&bytes).finalize();
        self.history.update(digest.as_bytes());
        (bytes, ChaCha8Rng::from_seed(digest.into()))
    }

    pub(super) fn receive<T: BorshDeserialize + Verifiable>(
        &mut self,
        bytes: &[u8],
        members: Option<&Membership>,
        trusted: Option<HostId>,
    ) -> Result<Verified<T>, Invalid> {
        let message = codec::decode(bytes).map_err(|_| Invalid::Shape("it does not decode"))?;
        self.signatures.trusting(trusted, || self.verifier.verify(members.ok_or(Invalid::OtherEpoch)?, message))
    }

    /// Covers every message sent so far, with its sender and time.
    pub fn digest(&self) -> Digest {
        Digest(self.history.finalize().into())
    }
}
