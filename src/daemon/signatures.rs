//! What the threads that verify share: the signatures that any of them has lately found true, and a pool for large batches.

use std::sync::Arc;

use quick_cache::sync::Cache;
use quorate_client::entropy::random_bytes;
use quorate_types::crypto::{Claim, Helper, Verifier};
use rayon::prelude::*;

/// Several full batches: a request that reaches a backup from its client comes again in a proposal.
const REMEMBERED: usize = 16_384;

#[derive(Clone)]
pub struct SignatureCache(Arc<Cache<Claim, ()>>);

impl SignatureCache {
    pub fn new() -> Self {
        Self(Arc::new(Cache::new(REMEMBERED)))
    }

    /// The other half of the cores is left for QUIC, execution and compaction.
    pub fn most_pieces() -> usize {
        (rayon::current_num_threads() / 2).max(1)
    }

    pub fn verifier(&self) -> Verifier {
        let mut verifier = Verifier::new(random_bytes()).helped_by(self.clone());
        verifier.most_pieces = Self::most_pieces();
        verifier
    }
}

impl Helper for SignatureCache {
    fn knows(&self, claim: &Claim) -> bool {
        self.0.contains_key(claim)
    }

    fn learn(&mut self, true_claims: &[Claim]) {
        true_claims.iter().for_each(|claim| self.0.insert(*claim, ()));
    }

    fn all(&self, count: usize, holds: &(dyn Fn(usize) -> bool + Sync)) -> bool {
        (0..count).into_par_iter().all(holds)
    }
}
