//! Withholds and spoils the shards of proposals. As primary it lists the digests of spoilt ones, so that backups rebuild
//! different bytes. As a backup it also proposes for the same slot, in a view of its own.

use quorate_consensus::pbft::Message;
use quorate_replica::dispersal::{Manifest, Shard};
use quorate_replica::{Action, PeerMessage};
use quorate_types::limits::MAX_VOTERS;
use quorate_types::message::{BatchBuilder, PrePrepare, Vote};
use quorate_types::{ReplicaId, Timestamp, View};
use rand::Rng;

use super::{Adversary, FaultyReplica};

pub struct BadShard;

fn spoil(bytes: &mut [u8], faulty: &mut FaultyReplica) {
    bytes[faulty.rng.random_range(0..bytes.len())] ^= 1;
}

fn propose_too(to: &[ReplicaId], shard: &Shard, faulty: &mut FaultyReplica) {
    let me = faulty.replica.signer().id();
    let view = (shard.view.0..).map(View).take(MAX_VOTERS).find(|&view| faulty.members().primary(view) == me);
    let (Some(view), batch) = (view, BatchBuilder::default().build(me, Timestamp::ZERO)) else { return };
    let proposal = faulty.sign(PrePrepare(Vote { view, slot: shard.slot, digest: batch.digest() }));
    faulty.send_pbft(to.into(), Message::PrePrepare(proposal, batch));
}

fn as_backup(to: &[ReplicaId], mut shard: Shard, faulty: &mut FaultyReplica) {
    propose_too(to, &shard, faulty);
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
