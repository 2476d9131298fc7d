//! The real state store, against a map.

use std::collections::BTreeMap;

use quorate::internals::consensus::{CertifiedBatch, Proof};
use quorate::internals::crypto::Membership;
use quorate::internals::crypto::merkle::Tree;
use quorate::internals::execution::{Executed, StateReader, Tip};
use quorate::internals::message::Batch;
use quorate::internals::replica::Disk;
use quorate::internals::sim::Plan;
use quorate::internals::sim::world::genesis;
use quorate::internals::store::{NewFolder, Owner, StateStore, VoteStore};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const KEYS: u8 = 4;

/// Some are too large for the store to keep a copy in memory.
fn value(rng: &mut ChaCha8Rng) -> Option<Vec<u8>> {
    [None, Some(0), Some(8), Some(512), Some(513)][rng.random_range(0..5)].map(|size| vec![rng.random(); size])
}

#[test]
fn a_read_sees_the_latest_block_or_snapshot_and_never_an_older_copy() {
    let (members, scratch) = (Membership::new(genesis(&Plan::calm(1))).unwrap(), tempfile::tempdir().unwrap());
    let (folder, owner) = (&scratch.path().join("data"), Owner { cluster: members.tag(), id: 0 });
    NewFolder::begin(folder, owner, &[]).unwrap().finish().unwrap();
    let (votes, state) = (VoteStore::open(folder, owner).unwrap().0, StateStore::open(folder, owner).unwrap());
    let (mut disk, tip) = (state.disk(&votes).unwrap(), Tip::genesis(&members));
    let (mut expected, mut rng) = (BTreeMap::new(), ChaCha8Rng::seed_from_u64(0));
    for slot in 1..300 {
        if rng.random_ratio(1, 10) {
            expected = (0..KEYS).map(|key| (vec![key], value(&mut rng))).collect();
            let entries = expected.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
            disk.stage(&Vec::from_iter(entries)).unwrap();
            disk.install(&tip).unwrap();
        } else {
            let changes = vec![(vec![rng.random_range(0..KEYS)], value(&mut rng))];
            expected.extend(changes.clone());
            let executed = Executed { changes, outcomes: vec![], tree: Tree::new(vec![]), answered: vec![] };
            disk.commit(&CertifiedBatch { slot, batch: Batch::null(), proof: Proof::History }, &executed, &tip)
                .unwrap();
        }
        for (key, value) in &expected {
            assert_eq!(&disk.get(key).unwrap(), value, "key {key:?} after step {slot}");
        }
    }
}
