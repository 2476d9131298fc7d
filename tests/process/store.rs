//! The real stores: against a map, and across kills with no peer to make up for them.

use std::collections::{BTreeMap, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use quorate::Operation;
use quorate::store::{NewDataDir, Owner, StateDisk, StateStore, VoteStore};
use quorate_app::{Applications, Visitor, kv};
use quorate_consensus::{CertifiedBatch, Proof, Record};
use quorate_replica::execution::{ChainTip, Change, Executed, Executor, StateReader, StoreError};
use quorate_replica::{Disk, Job, Snapshot, Worker};
use quorate_sim::world::genesis;
use quorate_sim::{Plan, World};
use quorate_types::crypto::lthash::{EntryHash, StateSum};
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

type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

/// Some are too large for the store to keep a copy in memory, and some make it flush in the background, to a table.
fn value(rng: &mut ChaCha8Rng) -> Option<Vec<u8>> {
    let sizes = [None, Some(0), Some(8), Some(512), Some(513)];
    let size = if rng.random_ratio(1, 50) { Some(5 << 20) } else { sizes[rng.random_range(0..5)] };
    size.map(|size| vec![rng.random(); size])
}

fn sum_of(entries: &Entries) -> StateSum {
    let mut sum = StateSum::default();
    entries.iter().for_each(|(key, value)| sum.add(EntryHash::of(key, value)));
    sum
}

fn scanned(scan: impl FnOnce(Visitor<'_>) -> Result<(), StoreError>) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut entries = Vec::new();
    let mut collect = |key: &[u8], value: &[u8]| {
        entries.push((key.to_vec(), value.to_vec()));
        true
    };
    scan(&mut collect).map(|()| entries).unwrap()
}

fn apply(disk: &mut impl Disk, executor: &Executor, expected: &mut Entries, changes: Vec<Change>) {
    for (key, value) in changes.clone() {
        match value {
            Some(value) => expected.insert(key.to_vec(), value),
            None => expected.remove(&key[..]),
        };
    }
    disk.apply(changes, executor).unwrap();
}

#[test]
fn a_read_sees_the_latest_block_and_a_checkpoint_the_block_at_which_it_began() {
    let scratch = tempfile::tempdir().unwrap();
    let (members, votes, state) = open(scratch.path());
    let (mut disk, executor) = (state.disk(&votes).unwrap(), Executor::new(members.into(), Applications::built_in()));
    let (mut expected, mut begun, mut rng) = (Entries::new(), VecDeque::new(), ChaCha8Rng::seed_from_u64(0));
    for step in 1..300 {
        match rng.random_range(0..20) {
            0 => {
                expected = (0..KEYS).filter_map(|key| Some((vec![key], value(&mut rng)?))).collect();
                disk.stage(&Vec::from_iter(expected.clone())).unwrap();
                disk.install(Some(&executor.tip().with(sum_of(&expected))))
                    .and_then(|()| disk.clear_staging())
                    .unwrap();
                begun.clear();
            }
            1 => disk.sync().unwrap(),
            2 => assert!(disk.tip().unwrap().is_none_or(|tip| tip.sum == sum_of(&expected)), "at step {step}"),
            3..7 => {
                disk.begin_checkpoint(executor.tip()).unwrap();
                begun.push_back(expected.clone());
            }
            _ => {
                let change = (vec![rng.random_range(0..KEYS)].into(), value(&mut rng));
                apply(&mut disk, &executor, &mut expected, vec![change]);
            }
        }
        assert!((0..KEYS).all(|key| disk.get(&[key]).unwrap().as_ref() == expected.get(&vec![key])), "at step {step}");
        let from = vec![rng.random_range(0..KEYS)];
        let due = expected.range(from.clone()..).map(|(key, value)| (key.clone(), value.clone()));
        assert!(due.eq(scanned(|visit| disk.scan(&from, visit))), "at step {step}");
        for Snapshot { pin, tip } in disk.take_checkpoints().unwrap() {
            let then = begun.pop_front().unwrap();
            assert!(tip.sum == sum_of(&then), "at step {step}");
            assert!(then.into_iter().eq(scanned(|visit| StateDisk::scan_pinned(&pin, &[], visit))), "at step {step}");
        }
        assert!(begun.len() <= 1);
    }
}

/// Enough keys are absent for the store to make its filter, and to make it again.
#[test]
fn no_key_is_lost_among_many_that_are_new_and_the_sum_survives_a_restart() {
    let scratch = tempfile::tempdir().unwrap();
    let (members, votes, state) = open(scratch.path());
    let executor = Executor::new(members.into(), Applications::built_in());
    let (mut expected, mut rng) = (Entries::new(), ChaCha8Rng::seed_from_u64(0));
    let any_key = |rng: &mut ChaCha8Rng| [&[1; 23][..], &rng.random::<u16>().to_be_bytes()].concat();
    for _ in 0..2 {
        let mut disk = state.disk(&votes).unwrap();
        for block in 1..=24 {
            let change = |rng: &mut _| (any_key(rng).into(), Some(vec![block; rng.random_range(0..999)]));
            let mut changes = Vec::from_iter((0..2000).map(|_| change(&mut rng)));
            changes.iter_mut().step_by(4).for_each(|(_, value)| *value = None);
            apply(&mut disk, &executor, &mut expected, changes);
            if block % 6 == 0 || block == 7 {
                disk.begin_checkpoint(executor.tip()).unwrap();
            }
            for key in (0..1000).map(|_| any_key(&mut rng)) {
                assert_eq!(disk.get(&key).unwrap().as_ref(), expected.get(&key));
            }
            let (from, mut next) = (any_key(&mut rng), Vec::new());
            disk.scan(&from, &mut |key, _| (next.push(key.to_vec()), next.len() < 50).1).unwrap();
            assert!(expected.range(from..).take(50).map(|(key, _)| key).eq(&next));
        }
        disk.sync().unwrap();
        assert!(disk.tip().unwrap().unwrap().sum == sum_of(&expected));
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
        disk.add_block(&block, &executed, &ChainTip::genesis(&members)).unwrap();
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

#[test]
fn blocks_that_a_damaged_log_has_lost_from_under_the_state_are_known_to_be_missing() {
    let scratch = tempfile::tempdir().unwrap();
    let ((members, _, state), config) = (open(scratch.path()), World::new(Plan::calm(1)).hosts[0].config.clone());
    let mut worker = Worker::new(&config, Applications::built_in(), state.disk(None).unwrap()).unwrap();
    // They are enough to be flushed to a table.
    for number in 1..=5 {
        let put = Operation::put([number], vec![number; 1_000_000]);
        let (mut builder, put) = (BatchBuilder::default(), Operations::one(kv::ID, put.encoded()).unwrap());
        assert!(builder.add(&Request::sign(members.cluster(), &key("client", 0), [0; 16], Timestamp(1), put)));
        let (slot, batch) = (Height(number.into()), builder.build(0, Timestamp::ZERO));
        worker.run(Job::Execute(CertifiedBatch { slot, batch, proof: Proof::History }), drop).unwrap();
    }
    worker.close().unwrap();
    drop(state);
    let data = scratch.path().join("data");
    let files = data.join("state").read_dir().unwrap().map(|file| file.unwrap().path());
    std::fs::write(files.filter(|file| file.extension().is_some_and(|it| it == "log")).max().unwrap(), []).unwrap();

    let state = StateStore::open(&data, Owner { cluster: members.tag(), id: 0 }).unwrap();
    let worker = Worker::new(&config, Applications::built_in(), state.disk(None).unwrap()).unwrap();
    let stored = worker.stored(Vec::new(), [0; 16]);
    assert_eq!((stored.head.height, stored.missing.range_of(Height(5))), (Height(5), Some(Height(1)..=Height(5))));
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

#[test]
fn a_checkpoint_falls_due_evenly_however_many_flushes_it_takes() {
    let pace = quorate::store::CheckpointPace::new(Height(32), 120);
    let due = |owed, blocks: u64| pace.due(owed, Height(32 + blocks), 16);
    assert_eq!([0, 4, 5, 10, 16, 99].map(|blocks| due(120, blocks)), [0, 0, 10, 60, 120, 120]);
    // A first flush, of 70, has ended.
    assert_eq!([5, 11, 12, 16].map(|blocks| due(50, blocks)), [0, 0, 10, 50]);
}
