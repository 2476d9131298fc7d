//! No table that others can fill grows past its limit.

use quorate_replica::{Footprint, ReplicaConfig};
use quorate_types::limits::{
    MAX_GATED_MESSAGES, MAX_HELD_BATCH_BYTES, MAX_POOL_BYTES, MAX_QUERIES, MAX_READS, MAX_WAITERS,
};

use super::Finding;

const KINDS_OF_EVIDENCE: usize = 4;

pub fn check(
    ReplicaConfig { epoch_chain, id: replica, settings, .. }: &ReplicaConfig,
    (footprint, window): (Footprint, u64),
) -> Finding {
    let (members, window) = (epoch_chain.first(), window as usize);
    let tables = [
        ("slots", footprint.slots, 2 * window),
        ("bytes of batches", footprint.batch_bytes, MAX_HELD_BATCH_BYTES),
        ("requests", footprint.pool_requests, settings.pool_requests),
        ("bytes of requests", footprint.pool_bytes, MAX_POOL_BYTES),
        // The input that fills the gate may itself add a vote for every slot.
        ("messages behind the gate", footprint.gated_messages, MAX_GATED_MESSAGES + 2 * window),
        ("waiting clients", footprint.waiters, MAX_WAITERS),
        ("reads", footprint.reads, MAX_READS),
        ("queries", footprint.queries, MAX_QUERIES),
        ("proofs of double signing", footprint.evidence, KINDS_OF_EVIDENCE * members.faults().voters()),
    ];
    match tables.into_iter().find(|(_, size, limit)| size > limit) {
        Some((what, size, limit)) => Err(format!("replica {replica} holds {size} {what}, and the limit is {limit}")),
        None => Ok(()),
    }
}
