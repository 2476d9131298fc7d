//! The real stores: against a map, and across kills with no peer to make up for them.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use quorate::Operation;
use quorate::store::{NewDataDir, Owner, StateStore, VoteStore};
use quorate_consensus::{CertifiedBatch, Proof, Record};
use quorate_replica::Disk;
use quorate_replica::execution::{Executed, StateReader, StoreError, Tip};
use quorate_sim::Plan;
use quorate_sim::world::genesis;
use quorate_types::crypto::lthash::EntryHash;
use quorate_types::crypto::merkle::Tree;
use quorate_types::membership::Membership;
use quorate_types::message::{BatchBuilder, Operations, Request};
use quorate_types::testing::key;
use quorate_types::{Height, Timestamp};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use walkdir::WalkDir;

use crate::lab::{Lab, edit, eventually};

const KEYS: u8 = 4;

fn open(folder: &Path) -> (Membership, VoteStore, StateStore) {
    let members = Membership::new(genesis(&Plan::calm(1))).unwrap();
    let (folder, owner) = (&folder.join("data"), Owner { cluster: members.tag(), id: 0 });
    NewDataDir::begin(folder, owner, &[]).unwrap().finish().unwrap();
    (members, VoteStore::open(folder, owner).unwrap().0, StateStore::open(folder, owner).unwrap())
}

fn batch_files(store: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(store.join("batches")).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

/// Some are too large for the store to keep a copy in memory, and some make it skip its log.
fn value(rng: &mut ChaCha8Rng) -> Option<Vec<u8>> {
    let sizes = [None, Some(0), Some(8), Some(512), Some(513)];
    let size = if rng.random_ratio(1, 50) { Some(5 << 20) } else { sizes[rng.random_range(0..5)] };
    size.map(|size| vec![rng.random(); size])
}

#[test]
fn a_read_sees_the_latest_block_or_snapshot_and_never_an_older_copy() {
    let scratch = tempfile::tempdir().unwrap();
    let (members, votes, state) = open(scratch.path());
    let (mut disk, tip) = (state.disk(&votes).unwrap(), Tip::genesis(&members));
    let (mut expected, mut rng) = (BTreeMap::new(), ChaCha8Rng::seed_from_u64(0));
    let present = |entries: &BTreeMap<Vec<u8>, Option<Vec<u8>>>| {
        Vec::from_iter(entries.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))))
    };
    let (mut pin, mut pinned) = (disk.pin(), Vec::new());
    for step in 1..300 {
        match rng.random_range(0..10) {
            0 => {
                expected = (0..KEYS).map(|key| (vec![key], value(&mut rng))).collect();
                disk.stage(&present(&expected)).unwrap();
                disk.install(Some(&tip)).and_then(|()| disk.clear_staging()).unwrap();
            }
            1 | 2 => {
                disk.sync().unwrap();
                (pin, pinned) = (disk.pin(), present(&expected));
            }
            _ => {
                let (key, value) = (vec![rng.random_range(0..KEYS)], value(&mut rng));
                expected.insert(key.clone(), value.clone());
                disk.apply(vec![(key.into(), value)], &tip).unwrap();
            }
        }
        assert!(expected.iter().all(|(key, value)| disk.get(key).unwrap() == *value), "after step {step}");
        // Enough of them, at times, for several threads.
        let large = expected.values().flatten().any(|value| value.len() > 1000);
        let asked = || expected.iter().cycle().take(if large { KEYS.into() } else { 600 });
        let entry_hashes = disk.entry_hashes(&Vec::from_iter(asked().map(|(key, _)| key[..].into()))).unwrap();
        let due = asked().map(|(key, value)| value.as_ref().map(|value| EntryHash::of(key, value)));
        assert!(entry_hashes.into_iter().eq(due), "after step {step}");
        let mut scanned = Vec::new();
        let mut collect = |key: &[u8], value: &[u8]| {
            scanned.push((key.to_vec(), value.to_vec()));
            true
        };
        disk.scan(&[], &mut collect).and_then(|()| disk.scan_pinned(&pin, &[], &mut collect)).unwrap();
        assert!(scanned == [present(&expected), pinned.clone()].concat(), "after step {step}");
    }
}

#[test]
fn a_large_batch_is_written_once_and_damage_to_its_file_is_named() {
    let scratch = tempfile::tempdir().unwrap();
    let (members, votes, state) = open(scratch.path());
    let mut disk = state.disk(&votes).unwrap();
    let (mut builder, record) = (BatchBuilder::default(), Operations::one(2, &[7; 200_000]).unwrap());
    assert!(builder.add(&Request::sign(members.cluster(), &key("client", 0), [0; 16], Timestamp(1), record)));
    let batch = builder.build(0, Timestamp::ZERO);
    votes.writer().write(&[Record::Body { slot: Height(1), batch: batch.clone() }]).unwrap();
    assert!(
        disk.body(Height(1), batch.digest()).unwrap().is_some()
            && disk.body(Height(2), batch.digest()).unwrap().is_none()
    );
    for slot in [1, 2] {
        let executed = Executed {
            costs: Default::default(),
            changes: vec![],
            outcomes: vec![],
            tree: Tree::new(vec![]),
            answered: vec![],
        };
        let block = CertifiedBatch { slot: Height(slot), batch: batch.clone(), proof: Proof::History };
        disk.add_block(&block, &executed, &Tip::genesis(&members)).unwrap();
        assert_eq!(disk.block(Height(slot)).unwrap().unwrap().batch.digest(), batch.digest());
    }

    let [voted_for, fetched] = &batch_files(&scratch.path().join("data/state"))[..] else { panic!() };
    assert_eq!([voted_for, fetched].map(|file| file.metadata().unwrap().nlink()), [2, 1]);
    let is_damage = |error| matches!(error, StoreError::Damaged(_));
    let mut bytes = std::fs::read(voted_for).unwrap();
    bytes[1000] ^= 1;
    std::fs::write(voted_for, bytes).and_then(|()| std::fs::remove_file(fetched)).unwrap();
    assert!(disk.block(Height(1)).is_err_and(is_damage) && disk.block(Height(2)).is_err_and(is_damage));
    assert!(disk.body(Height(1), batch.digest()).unwrap().is_none());
    drop(disk);
    drop(votes);
    // The vote names the digest, so none is forgotten.
    VoteStore::open(&scratch.path().join("data"), Owner { cluster: members.tag(), id: 0 }).unwrap();
}

#[tokio::test]
async fn a_lone_replica_that_is_killed_while_its_state_lags_has_kept_the_blocks_to_run_again() {
    /// More than RocksDB keeps in memory.
    const MEGABYTES: u8 = 45;
    let mut lab = Lab::prepared(1, |_| {});
    edit(&lab.layout.node_file(0), |text| text + "retain_blocks = 1\n");
    lab.start(0);
    for round in 1..=2 {
        let (client, first_block) = (lab.client(), lab.level().await.first_block);
        for number in 0..MEGABYTES {
            client.put([round, number], vec![number; 1_000_000]).await.unwrap();
        }
        assert_eq!(client.add("rounds", 1).await, Ok(round.into()));
        eventually("it prunes", async || (lab.level().await.first_block > first_block + 16).then_some(())).await;
        lab.kill(0);
        lab.start(0);
        let gets = (0..MEGABYTES).map(|number| Operation::get([round, number])).collect();
        for (number, reply) in (0..).zip(lab.client().run_all(gets).await) {
            assert!(reply.unwrap().result == Some(vec![number; 1_000_000]), "value {number} of round {round}");
        }
    }
    lab.cli(&["backup", "verify", "--replica", "0"]).await.text();
    let files = |store| batch_files(&lab.layout.node(0).join("data").join(store)).len();
    eventually("the files are freed", async || {
        (files("votes") == 0 && files("state") < MEGABYTES.into()).then_some(())
    })
    .await;
}
