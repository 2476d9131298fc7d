//! Turns what a stranger sent into [`Verified`] values.
//!
//! A type checks its own shape and lists every signature inside it, however deeply nested. The
//! verifier then checks the whole list at once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;

use super::zip215::{self, Equation, Key};
use super::{Digest, PublicKey, Signature, Statement};
use crate::membership::Membership;
use crate::{Epoch, ReplicaId};

const MAX_CACHED_KEYS: usize = 4096;
/// A smaller batch costs more for each signature.
const LEAST_PIECE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("a signature does not verify")]
    Signature,
    #[error("the signer is not a voter")]
    UnknownSigner,
    #[error("it belongs to another cluster")]
    OtherCluster,
    #[error("it belongs to another epoch")]
    OtherEpoch,
    #[error("it belongs to the other mode")]
    OtherMode,
    #[error("a certificate has too few signers")]
    TooFewSigners,
    #[error("{0}")]
    Shape(&'static str),
}

impl Invalid {
    pub fn unless(holds: bool, otherwise: &'static str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::Shape(otherwise)) }
    }
}

pub trait Verifiable {
    /// Checks everything but signatures, and adds those to `claims`.
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid>;
}

/// "This key signed this digest."
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    pub key: PublicKey,
    pub digest: Digest,
    pub signature: Signature,
}

impl Hash for Claim {
    /// Not even its signer can make two true claims that share these.
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        [&self.digest.0[..16], &self.signature.0[48..]].into_iter().for_each(|part| hasher.write(part));
    }
}

impl Claim {
    pub fn holds(&self) -> bool {
        let equation = Key::admit(&self.key.0).and_then(|key| Equation::new(key, &self.digest.0, &self.signature.0));
        equation.is_some_and(|equation| equation.holds())
    }
}

pub struct Claims<'a> {
    members: &'a Membership,
    list: Vec<Claim>,
}

impl<'a> Claims<'a> {
    pub fn members(&self) -> &'a Membership {
        self.members
    }

    pub fn push(&mut self, claim: Claim) {
        self.list.push(claim);
    }

    pub(super) fn by_members(
        &mut self,
        epoch: Epoch,
        body: &impl Statement,
        signatures: impl IntoIterator<Item = (ReplicaId, Signature)>,
    ) -> Result<(), Invalid> {
        if epoch != self.members.epoch() {
            return Err(Invalid::OtherEpoch);
        }
        let digest = body.signing_digest(self.members.cluster(), epoch);
        for (signer, signature) in signatures {
            let key = self.members.voter_key(signer).ok_or(Invalid::UnknownSigner)?;
            self.list.push(Claim { key, digest, signature });
        }
        Ok(())
    }
}

/// A value whose shape and signatures are sound.
#[derive(Clone, Debug)]
pub struct Verified<T>(T);

impl<T> Verified<T> {
    /// For what this replica has just made itself, from parts that it had verified.
    pub fn own(value: T) -> Self {
        Self(value)
    }

    /// Splits off a part that the whole's `claims` covered. Any other whole comes back as the error.
    pub fn part<P>(self, take: impl FnOnce(T) -> Result<P, T>) -> Result<Verified<P>, T> {
        take(self.0).map(Verified)
    }

    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Verified<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// What a verifier's owner may lend it: a memory of true signatures, and threads. It changes no verdict.
pub trait Helper: Send {
    fn knows(&self, claim: &Claim) -> bool;
    fn learn(&mut self, true_claims: &[Claim]);

    /// Whether every piece below `count` holds.
    fn all(&self, count: usize, holds: &(dyn Fn(usize) -> bool + Sync)) -> bool {
        (0..count).all(holds)
    }
}

/// Its memory has no bound, so it is for tests.
impl Helper for HashSet<Claim> {
    fn knows(&self, claim: &Claim) -> bool {
        self.contains(claim)
    }

    fn learn(&mut self, true_claims: &[Claim]) {
        self.extend(true_claims);
    }
}

struct Unaided;

impl Helper for Unaided {
    fn knows(&self, _: &Claim) -> bool {
        false
    }

    fn learn(&mut self, _: &[Claim]) {}
}

pub struct Verifier {
    /// Admitting a key costs as much as checking a signature.
    keys: HashMap<PublicKey, Key>,
    weights: ChaCha20Rng,
    helper: Box<dyn Helper>,
    /// How many of the helper's threads one batch may use.
    pub most_pieces: usize,
    checked: u64,
}

impl Verifier {
    /// Whoever knows the seed can forge a batch, so it must be secret and random.
    pub fn new(seed: [u8; 32]) -> Self {
        let (keys, weights) = (HashMap::new(), ChaCha20Rng::from_seed(seed));
        Self { keys, weights, helper: Box::new(Unaided), most_pieces: 1, checked: 0 }
    }

    pub fn helped_by(self, helper: impl Helper + 'static) -> Self {
        Self { helper: Box::new(helper), ..self }
    }

    pub fn verify<T: Verifiable>(&mut self, members: &Membership, value: T) -> Result<Verified<T>, Invalid> {
        let claims = claims_of(members, &value)?;
        if self.all_true(claims) { Ok(Verified(value)) } else { Err(Invalid::Signature) }
    }

    /// Checks values from several senders as one batch. If that fails, each sender's are checked as one.
    ///
    /// No honest sender passes on a false signature, so one that does loses all of its values.
    pub fn verify_all<S: Copy + Ord, T: Verifiable>(
        &mut self,
        members: &Membership,
        values: Vec<(S, T)>,
    ) -> Vec<(S, Result<Verified<T>, Invalid>)> {
        let mut by_sender: BTreeMap<S, Vec<Claim>> = BTreeMap::new();
        let mut list = |(sender, value): (S, T)| {
            let shaped = claims_of(members, &value).map(|claims| by_sender.entry(sender).or_default().extend(claims));
            (sender, shaped.map(|()| value))
        };
        let values = Vec::from_iter(values.into_iter().map(&mut list));
        if by_sender.len() > 1 && self.all_true(by_sender.values().flatten().copied().collect()) {
            by_sender.clear();
        }
        by_sender.retain(|_, claims| !self.all_true(std::mem::take(claims)));
        let judge = |sender, value| if by_sender.contains_key(&sender) { Err(Invalid::Signature) } else { Ok(value) };
        let verdict = |(sender, shaped): (S, Result<T, _>)| (sender, shaped.and_then(|it| judge(sender, Verified(it))));
        values.into_iter().map(verdict).collect()
    }

    /// How many signatures it has checked.
    pub fn checked(&self) -> u64 {
        self.checked
    }

    fn all_true(&mut self, mut claims: Vec<Claim>) -> bool {
        // The VIEW-CHANGEs inside one NEW-VIEW mostly hold the same signatures.
        claims.sort_unstable();
        claims.dedup();
        claims.retain(|claim| !self.helper.knows(claim));
        self.checked += claims.len() as u64;
        let Some(keys) = claims.iter().map(|claim| self.key(claim.key)).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let (pieces, seed) = ((claims.len() / LEAST_PIECE).clamp(1, self.most_pieces), self.weights.random());
        let holds = |piece| {
            let mut weights = ChaCha20Rng::from_seed(seed);
            weights.set_stream(piece as u64);
            let places = piece * claims.len() / pieces..(piece + 1) * claims.len() / pieces;
            let equation = |at: usize| Equation::new(keys[at], &claims[at].digest.0, &claims[at].signature.0);
            places.map(equation).collect::<Option<Vec<_>>>().is_some_and(|all| zip215::all_hold(&all, &mut weights))
        };
        let all_hold = if pieces == 1 { holds(0) } else { self.helper.all(pieces, &holds) };
        if all_hold {
            self.helper.learn(&claims);
        }
        all_hold
    }

    fn key(&mut self, public: PublicKey) -> Option<Key> {
        if let Some(key) = self.keys.get(&public) {
            return Some(*key);
        }
        let key = Key::admit(&public.0)?;
        if self.keys.len() >= MAX_CACHED_KEYS {
            self.keys.clear();
        }
        self.keys.insert(public, key);
        Some(key)
    }
}

/// For rare values, in code that has no secret randomness to check a batch with.
pub fn verify_singly<T: Verifiable>(members: &Membership, value: T) -> Result<Verified<T>, Invalid> {
    if claims_of(members, &value)?.iter().all(Claim::holds) { Ok(Verified(value)) } else { Err(Invalid::Signature) }
}

fn claims_of(members: &Membership, value: &impl Verifiable) -> Result<Vec<Claim>, Invalid> {
    let mut claims = Claims { members, list: Vec::new() };
    value.claims(&mut claims)?;
    Ok(claims.list)
}
