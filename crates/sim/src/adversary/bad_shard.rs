//! Withholds and spoils the shards of proposals. As primary it lists the digests of spoilt ones, so that backups rebuild
//! different bytes.

use quorate_replica::dispersal::{Manifest, Shard};
use quorate_replica::{Action, PeerMessage};
use quorate_types::ReplicaId;
use rand::Rng;

use super::{Adversary, FaultyReplica};

pub struct BadShard;

fn spoil(bytes: &mut [u8], faulty: &mut FaultyReplica) {
    bytes[faulty.rng.random_range(0..bytes.len())] ^= 1;
}

fn as_backup(to: &[ReplicaId], mut shard: Shard, faulty: &mut FaultyReplica) {
    let (spared, deceived) = faulty.split(to);
    if faulty.rng.random() {
        faulty.send(spared, PeerMessage::Shard(shard.clone()));
    }
    match faulty.rng.random_range(0..4) {
        0 => shard.bytes.clear(),
        1 => shard.slot += 1,
        _ => spoil(&mut shard.bytes, faulty),
    }
    // As if it were the primary.
    let digests = vec![Manifest::digest_of(&shard.bytes); faulty.others().len()];
    shard.manifest = faulty.rng.random_ratio(1, 4).then_some(Manifest { length: 1, digests });
    faulty.send(deceived, PeerMessage::Shard(shard));
}

fn as_primary(mut shards: Vec<(ReplicaId, Shard)>, faulty: &mut FaultyReplica) {
    let place = faulty.rng.random_range(0..shards.len());
    spoil(&mut shards[place].1.bytes, faulty);
    let (digest, tells_all, withholds) =
        (Manifest::digest_of(&shards[place].1.bytes), faulty.rng.random(), faulty.rng.random());
    for (backup, mut shard) in shards {
        if let Some(manifest) = shard.manifest.as_mut().filter(|_| tells_all || faulty.rng.random()) {
            manifest.digests[place] = digest;
        }
        if !(withholds && faulty.rng.random()) {
            faulty.send(vec![backup], PeerMessage::Shard(shard));
        }
    }
}

impl Adversary for BadShard {
    fn act(&mut self, action: Action, faulty: &mut FaultyReplica) {
        match action {
            Action::Send(to, PeerMessage::Shard(shard)) => as_backup(&to, shard, faulty),
            Action::Send(ref to, ref message) if let Some(shards) = faulty.replica.shards_for(to, message) => {
                as_primary(shards, faulty)
            }
            other => faulty.actions.push(other),
        }
    }
}
