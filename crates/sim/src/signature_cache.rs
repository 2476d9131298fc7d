//! Checks each signature of a run once, since its verdict is the same wherever it is reached.
//!
//! A false signature from an honest host fails the run anyway. So those may pass at first, and be checked in batches,
//! at a quarter of the cost.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};

use quorate_types::crypto::{Claim, Claims, Helper, Invalid, Verifiable, Verifier};
use quorate_types::membership::Membership;

use crate::fault::HostId;

const BATCH: usize = 512;

#[derive(Clone, Default)]
pub struct SignatureCache(Arc<Mutex<Cache>>);

#[derive(Default)]
struct Cache {
    known: HashSet<Claim>,
    trusted: Option<HostId>,
    /// Each with the host that sent it.
    unchecked: Vec<(HostId, Claim)>,
}

struct Unchecked<'a>(&'a [(HostId, Claim)]);

impl Verifiable for Unchecked<'_> {
    fn claims(&self, claims: &mut Claims) -> Result<(), Invalid> {
        self.0.iter().for_each(|&(_, claim)| claims.push(claim));
        Ok(())
    }
}

impl Helper for SignatureCache {
    fn knows(&self, claim: &Claim) -> bool {
        let cache = &mut *self.lock();
        let Some(host) = cache.trusted else { return cache.known.contains(claim) };
        cache.unchecked.extend(cache.known.insert(*claim).then_some((host, *claim)));
        true
    }

    fn learn(&mut self, true_claims: &[Claim]) {
        self.lock().known.extend(true_claims);
    }
}

impl SignatureCache {
    fn lock(&self) -> MutexGuard<'_, Cache> {
        self.0.lock().expect("nothing panics while it is held")
    }

    pub fn verifier(&self) -> Verifier {
        Verifier::new([0; 32]).helped_by(self.clone())
    }

    /// With a host, the signatures that are met meanwhile are that one's, and are checked later.
    pub fn trusting<T>(&self, host: Option<HostId>, verify: impl FnOnce() -> T) -> T {
        self.lock().trusted = host;
        let verdict = verify();
        self.lock().trusted = None;
        verdict
    }

    pub fn has_a_batch(&self) -> bool {
        self.lock().unchecked.len() >= BATCH
    }

    /// Checks what has been put off, and returns a host that has sent a false signature.
    pub fn forger(&self, members: &Membership) -> Option<HostId> {
        let unchecked = std::mem::take(&mut self.lock().unchecked);
        Verifier::new([1; 32]).verify(members, Unchecked(&unchecked)).err()?;
        unchecked.iter().find(|(_, claim)| !claim.holds()).map(|&(host, _)| host)
    }
}
