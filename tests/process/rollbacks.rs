//! Data folders that are rebuilt, copied back or moved, and vote logs that are torn or damaged.

use std::fs;
use std::path::Path;
use std::process::Command;

use quorate::config::NodeConfig;
use quorate::store::VoteStore;
use quorate_consensus::Record;
use quorate_types::membership::Mode;
use quorate_types::message::{BatchBuilder, Operations, Request};
use quorate_types::{Duty, Epoch, Height, Timestamp};
use rustix::process::Signal;

use crate::lab::{Lab, offline, succeed};

const PAGE: usize = 4096;

fn copy(from: &Path, to: &Path) {
    succeed(Command::new("cp").args(["-aT"]).args([from, to]));
}

async fn all_vote(lab: &Lab) {
    for id in 0..lab.size {
        lab.serves_as(id, Duty::Voter).await;
    }
}

async fn waits_because(lab: &Lab, id: u16, why: &str) {
    let waits = |its: &serde_json::Value| {
        its["voting"] == false && its["hindrance"].as_str().is_some_and(|it| it.contains(why))
    };
    lab.reports(id, why, waits).await;
}

#[derive(Clone, Copy, PartialEq)]
enum Mishap {
    Rebuilt,
    CopiedBack,
    /// Over the files that are there, which keep their inodes.
    CopiedOver,
    CopiedWhileRunning,
    /// With no start between the copy and its return.
    CopiedOverWhileRunning,
}

/// Replica 2 misses a write, 1 forgets it, and 0, which has it, is away.
async fn a_write_survives(mode: Mode, mishap: Mishap) {
    let mut lab = Lab::surviving(1, mode).started();
    lab.cli(&["kv", "put", "k", "old"]).await.text();
    all_vote(&lab).await;
    lab.level().await;
    lab.stop(2);
    if matches!(mishap, Mishap::CopiedWhileRunning | Mishap::CopiedOverWhileRunning) {
        lab.replicas.signal(1, Signal::STOP).unwrap();
        copy(&lab.data(1), &lab.scratch("copy"));
        lab.replicas.signal(1, Signal::CONT).unwrap();
    } else {
        lab.stop(1);
        copy(&lab.data(1), &lab.scratch("copy"));
        lab.start(1);
    }
    lab.cli(&["kv", "put", "k", "kept"]).await.text();
    lab.kill(0);
    if mishap == Mishap::CopiedOverWhileRunning {
        lab.stop(1)
    } else {
        lab.kill(1)
    }
    if !matches!(mishap, Mishap::CopiedOver | Mishap::CopiedOverWhileRunning) {
        fs::remove_dir_all(lab.data(1)).unwrap();
    }
    if mishap == Mishap::Rebuilt {
        let (folder, cluster) = (lab.layout.node(1), lab.layout.cluster_file());
        fs::remove_file(lab.layout.node_file(1)).unwrap();
        let [folder, cluster, key] =
            [&folder, &cluster, &folder.join("key.pem")].map(|path| path.display().to_string());
        offline(&["node", "init", &folder, "--cluster", &cluster, "--key", &key]).await.text();
    } else {
        copy(&lab.scratch("copy"), &lab.data(1));
    }

    [1, 2].into_iter().for_each(|id| lab.start(id));
    // Under PBFT, replica 3 is a witness.
    waits_because(
        &lab,
        1,
        if mishap == Mishap::Rebuilt || mode == Mode::Pbft { "forgotten votes" } else { "is a copy" },
    )
    .await;
    lab.cli(&["kv", "get", "k", "--timeout", "3s"]).await.fails(3, &[]);
    lab.kill(1);
    [0, 1].into_iter().for_each(|id| lab.start(id));
    all_vote(&lab).await;
    lab.kill(0);
    assert_eq!(lab.cli(&["kv", "get", "k"]).await.text(), "kept\n");
    assert_eq!(lab.statuses().await[&1].epoch, Epoch(1));
}

#[tokio::test]
async fn a_rebuilt_founder_casts_no_vote_until_it_has_rejoined_by_itself() {
    for mode in [Mode::Paxos, Mode::Pbft] {
        a_write_survives(mode, Mishap::Rebuilt).await;
    }
}

#[tokio::test]
async fn an_older_copy_casts_no_vote_until_it_has_rejoined_by_itself() {
    a_write_survives(Mode::Paxos, Mishap::CopiedBack).await;
    a_write_survives(Mode::Paxos, Mishap::CopiedOver).await;
    a_write_survives(Mode::Paxos, Mishap::CopiedWhileRunning).await;
    a_write_survives(Mode::Paxos, Mishap::CopiedOverWhileRunning).await;
    a_write_survives(Mode::Pbft, Mishap::CopiedBack).await;
}

fn move_to_another_disk(lab: &mut Lab, id: u16) {
    lab.stop(id);
    let moved = lab.scratch("moved");
    copy(&lab.data(id), &moved);
    fs::remove_dir_all(lab.data(id)).and_then(|()| fs::rename(moved, lab.data(id))).unwrap();
}

#[tokio::test]
async fn moved_folders_vote_once_every_voter_confirms_them_or_the_operator_vouches() {
    let mut lab = Lab::surviving(1, Mode::Paxos).started();
    assert_eq!(lab.client().add("n", 1).await, Ok(1));
    all_vote(&lab).await;
    (0..3).for_each(|id| move_to_another_disk(&mut lab, id));
    lab.start_all();
    all_vote(&lab).await;

    lab.stop(0);
    move_to_another_disk(&mut lab, 1);
    lab.start(1);
    waits_because(&lab, 1, "quorate vouch").await;
    offline(&["vouch", &lab.node_file(1)]).await.fails(2, &["running replica"]);
    lab.stop(1);
    for vouched in [true, false] {
        assert_eq!(offline(&["vouch", &lab.node_file(1), "--json"]).await.json()["vouched"], vouched);
    }
    lab.start(1);
    assert_eq!(lab.client().add("n", 1).await, Ok(2));
}

#[tokio::test]
async fn a_witness_that_has_lost_its_own_store_does_not_clear_a_copy() {
    let mut lab = Lab::surviving(1, Mode::Paxos).started();
    assert_eq!(lab.client().add("n", 1).await, Ok(1));
    all_vote(&lab).await;
    lab.stop(0);
    offline(&["rejoin", &lab.node_file(0)]).await.text();
    move_to_another_disk(&mut lab, 1);
    [0, 1].into_iter().for_each(|id| lab.start(id));
    waits_because(&lab, 1, "quorate vouch").await;
    lab.cli(&["kv", "add", "n", "0", "--timeout", "3s"]).await.fails(3, &[]);
    waits_because(&lab, 1, "quorate vouch").await;
}

/// Writes a record of several pages as if the power had failed during its sync. Returns where it starts in the log.
fn leave_unsynced(lab: &Lab, id: u16, records: u64) -> usize {
    let (config, synced) = (NodeConfig::load(&lab.layout.node_file(id)).unwrap(), lab.data(id).join("votes/SYNCED"));
    let ((votes, _), before) = (VoteStore::open(&config.data, config.owner()).unwrap(), fs::read(&synced).unwrap());
    let (start, mut batch) = (lab.vote_log(id).metadata().unwrap().len(), BatchBuilder::default());
    let record = Operations::one(2, &[7; 100_000]).unwrap();
    assert!(batch.add(&Request::sign(config.owner().cluster.id, &lab.key(), [0; 16], Timestamp(1), record)));
    let batch = batch.build(0, Timestamp::ZERO);
    (0..records).for_each(|slot| {
        votes.writer().write(&[Record::Body { slot: Height(1000 + slot), batch: batch.clone() }]).unwrap()
    });
    fs::write(synced, before).unwrap();
    start as usize
}

fn zero_page(log: &Path, holding: impl FnOnce(usize) -> usize) {
    let mut bytes = fs::read(log).unwrap();
    let start = holding(bytes.len()) / PAGE * PAGE;
    bytes[start..].iter_mut().take(PAGE).for_each(|byte| *byte = 0);
    fs::write(log, bytes).unwrap();
}

#[tokio::test]
async fn a_write_that_a_power_cut_tore_is_dropped_on_every_replica_at_once() {
    let mut lab = Lab::running(4);
    assert_eq!(lab.client().add("n", 1).await, Ok(1));
    let places: [fn(usize, usize) -> usize; 4] =
        [|start, _| start + PAGE, |_, _| 32_768, |_, end| end / 2, |_, end| end - 1];
    for (id, place) in (0..).zip(places) {
        lab.kill(id);
        let start = leave_unsynced(&lab, id, 1);
        zero_page(&lab.vote_log(id), |end| place(start, end));
    }
    lab.start_all();
    assert_eq!(lab.client().add("n", 1).await, Ok(2));
    all_vote(&lab).await;
    assert_eq!(lab.level().await.epoch, Epoch::FIRST);
}

#[tokio::test]
async fn damage_to_a_synced_vote_is_no_torn_write_and_that_replica_rejoins_by_itself() {
    let mut lab = Lab::running(4);
    assert_eq!(lab.client().add("n", 1).await, Ok(1));
    // Known from the file `SYNCED`, from the write that follows, and from the table that holds it.
    for (id, later_writes) in [(1, Some(0)), (2, Some(1)), (3, None)] {
        all_vote(&lab).await;
        lab.kill(id);
        if let Some(0) = later_writes {
            zero_page(&lab.vote_log(id), |end| end - 1);
        } else if leave_unsynced(&lab, id, 2) > 0 && later_writes.is_some() {
            zero_page(&lab.vote_log(id), |_| 2 * PAGE);
        } else {
            let files = lab.data(id).join("votes").read_dir().unwrap().map(|file| file.unwrap().path());
            zero_page(&files.filter(|path| path.extension().is_some_and(|it| it == "sst")).max().unwrap(), |_| 0);
        }
        lab.start(id);
        lab.logs(id, "and this replica rejoins").await;
        lab.reports(id, "a new epoch", |its| its["epoch"] == id && its["voting"] == true).await;
    }
    lab.kill(0);
    assert_eq!(lab.client().add("n", 1).await, Ok(2));
}
