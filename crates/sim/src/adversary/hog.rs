//! A primary that opens each block with small operations that each read a large value, under a client's key.

use quorate_app::kv::{self, Op};
use quorate_replica::{Done, Input};
use quorate_types::codec;
use quorate_types::crypto::SecretKey;
use quorate_types::limits::{KIB, MAX_BLOCK_WORK_BYTES, MAX_VALUE_BYTES};
use quorate_types::message::{Batch, Operations, Request};
use rand::Rng;

use super::{Adversary, FaultyReplica, GENTLE, Scheme, packed};

const KEY: &[u8] = b"hog";
const LARGE_VALUE_BYTES: usize = MAX_VALUE_BYTES - KIB / 8;
/// Enough to use up a block's budget.
pub const ALL_READS: usize = MAX_BLOCK_WORK_BYTES / MAX_VALUE_BYTES;
/// Enough to count as costly.
const FEW_READS: usize = 5;

/// A test's cluster lists this as a client.
pub fn accomplice(replica: &SecretKey) -> SecretKey {
    SecretKey::from_seed(replica.derive("accomplice"))
}

/// It does not compress.
pub fn put_large_value(rng: &mut impl Rng) -> Operations {
    let mut value = vec![0; LARGE_VALUE_BYTES];
    rng.fill_bytes(&mut value);
    Operations::one(kv::ID, &codec::encode(&Op::Put { key: KEY.into(), value })).expect("it fits")
}

pub fn get_large_value() -> Operations {
    Operations::one(kv::ID, &codec::encode(&Op::Get { key: KEY.into() })).expect("it fits")
}

/// Each fails, so that it writes nothing and its result is small.
pub fn compare_large_value(times: usize) -> Operations {
    let compare = codec::encode(&Op::Cas { key: KEY.into(), expected: Some(Vec::new()), value: Vec::new() });
    let mut operations = Operations::default();
    (0..times).for_each(|_| operations.push(kv::ID, &compare).expect("they fit"));
    operations
}

#[derive(Default)]
pub struct Hog {
    batches: usize,
    has_value: bool,
}

impl Adversary for Hog {
    fn hear(&mut self, input: &Input, _: &mut FaultyReplica) -> bool {
        self.has_value |=
            matches!(input, Input::Done(Done::Executed(block, _)) if block.costs.costly_keys().count() > 0);
        true
    }

    fn propose(&mut self, batch: Batch, scheme: &mut Scheme<'_>) -> Batch {
        let operations = match !self.has_value && self.batches.is_multiple_of(16) {
            true => put_large_value(scheme.rng),
            false => compare_large_value(if scheme.zeal > GENTLE { ALL_READS } else { FEW_READS }),
        };
        self.batches += 1;
        let (key, expiry) = (accomplice(&scheme.config.key), batch.time() + 10_000);
        let first =
            Request::sign(scheme.config.epoch_chain.first().cluster(), &key, scheme.rng.random(), expiry, operations);
        packed(&batch, [&first].into_iter().chain(batch.requests()))
    }
}
