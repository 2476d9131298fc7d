//! What a block cost, and how much of that was for nothing. It is in no header: replicas use it to judge their clients
//! and their primary.

use std::collections::BTreeMap;

use quorate_types::crypto::PublicKey;
use quorate_types::limits::{KIB, MAX_BLOCK_RESULT_BYTES, MAX_BLOCK_WORK_BYTES, MIB};

/// What any operation may read and write without being costly, beyond twice its own size.
const ORDINARY_WORK: usize = 16 * KIB;
/// A key is costly in a block in which its operations together pass that by this much.
const COSTLY_WORK: usize = 4 * MIB;
/// A result is hashed, stored and sent, so a byte of it costs what the block's budgets say.
const RESULT_WEIGHT: usize = MAX_BLOCK_WORK_BYTES / MAX_BLOCK_RESULT_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worth {
    Useful,
    /// It was a repeat, was out of date, was beyond its key's allowance, was barred by the disk alarm, or was a member's own.
    Wasted,
    /// Its key is unknown. No leader that has run the block before would take it.
    Unknown,
}

#[derive(Debug, Default)]
pub struct Costs {
    /// For each request, with the bytes that replicas keep because of it.
    pub requests: Vec<(Worth, u64)>,
    /// Costly keys together have taken room that was reserved for others.
    pub overrun: bool,
    extra_work: BTreeMap<PublicKey, usize>,
}

impl Costs {
    pub(super) fn worked(&mut self, key: &PublicKey, operation: &[u8], work: usize, result: usize) {
        let work = work.max(RESULT_WEIGHT * result.saturating_sub(ORDINARY_WORK));
        if let Some(extra) = work.checked_sub(ORDINARY_WORK + 2 * operation.len()) {
            *self.extra_work.entry(*key).or_default() += extra;
        }
    }

    pub(super) fn extra_work(&self) -> usize {
        self.extra_work.values().sum()
    }

    pub fn extra_work_by_key(&self) -> impl Iterator<Item = (PublicKey, usize)> {
        self.extra_work.iter().map(|(key, extra)| (*key, *extra))
    }

    pub fn costly_keys(&self) -> impl Iterator<Item = PublicKey> {
        self.extra_work_by_key().filter(|(_, extra)| *extra >= COSTLY_WORK).map(|(key, _)| key)
    }
}
