//! Lost, damaged and full disks, and a lost quorum.

use std::fs;
use std::path::PathBuf;

use quorate::config::NodeConfig;
use quorate::store::{StateStore, VoteStore};
use quorate_app::{kv, state_key};
use quorate_types::membership::Mode;
use quorate_types::{Duty, Epoch, ReplicaId};

use crate::ceremony::{genesis, make_cards, node_init, vacant};
use crate::lab::{Lab, contents, edit, eventually, offline};
use crate::load::Load;

fn set_aside(lab: &Lab, id: ReplicaId) -> Vec<PathBuf> {
    let entries = lab.data(id).read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.to_string_lossy().contains("/old-")).collect()
}

#[tokio::test]
async fn a_replica_that_lost_its_disk_rejoins_under_load_and_is_then_needed_for_every_quorum() {
    for mode in [Mode::Pbft, Mode::Paxos] {
        let mut lab = Lab::surviving(1, mode).started();
        let mut load = Load::on(&lab);
        load.progresses().await;
        lab.serves_as(2, Duty::Voter).await;
        offline(&["rejoin", &lab.node_file(2)]).await.fails(2, &["running replica"]);
        lab.kill(2);
        fs::remove_dir_all(lab.layout.node(2).join("data")).unwrap();
        lab.run_once(2, &[]).await.fails(1, &["may not be mounted", "quorate rejoin"]);
        offline(&["rejoin", &lab.node_file(2)]).await.text();
        lab.start(2);
        lab.serves_as(2, Duty::Voter).await;
        lab.kill(1);
        load.progresses().await;
        load.verify(&lab).await;
        assert_eq!(lab.statuses().await[&2].epoch, Epoch(1));
    }
}

#[tokio::test]
async fn a_wiped_or_restored_voter_cannot_help_to_overwrite_what_it_had_stored() {
    for (mode, restored) in [(Mode::Paxos, false), (Mode::Paxos, true), (Mode::Pbft, true)] {
        let mut lab = Lab::surviving(1, mode).started();
        lab.cli(&["backup", "save", &lab.file("old")]).await.text();
        lab.kill(1);
        lab.cli(&["kv", "put", "k", "kept"]).await.text();
        [0, 2].into_iter().for_each(|id| lab.kill(id));
        let (node, backup) = (lab.node_file(2), lab.file("old"));
        offline(&if restored { vec!["backup", "restore", &backup, &node] } else { vec!["rejoin", &node] }).await.text();
        assert!(set_aside(&lab, 2)[0].join("votes").exists());
        [1, 2].into_iter().for_each(|id| lab.start(id));
        lab.cli(&["kv", "put", "other", "v", "--timeout", "3s"]).await.fails(3, &["unknown"]);
        lab.start(0);
        lab.serves_as(2, Duty::Voter).await;
        lab.kill(0);
        assert_eq!(lab.cli(&["kv", "get", "k"]).await.text(), "kept\n");
    }
}

fn restart_with_n(lab: &mut Lab, id: u16, value: &[u8], flags: &[&str]) {
    // After a kill it would run its last blocks again, and so mend the value.
    lab.replicas.stop(id, rustix::process::Signal::TERM).unwrap();
    let config = NodeConfig::load(&lab.layout.node_file(id)).unwrap();
    let (votes, _) = VoteStore::open(&config.data, config.owner()).unwrap();
    let state = StateStore::open(&config.data, config.owner()).unwrap();
    state.disk(&votes).unwrap().corrupt(&state_key(kv::ID, b"n"), value);
    drop((state, votes));
    lab.replicas.start(id, flags).unwrap();
}

#[tokio::test]
async fn replicas_whose_results_all_differ_halt_and_say_so() {
    let mut lab = Lab::running(4);
    lab.client().add("n", 5).await.unwrap();
    for id in 1..4 {
        lab.level().await;
        restart_with_n(&mut lab, id, format!("{id}").as_bytes(), &["--no-scrub"]);
    }
    let client = lab.client();
    let call = tokio::spawn(async move { client.add("n", 1).await });
    let (id, ending) = eventually("one stops", async || lab.replicas.reap().pop()).await;
    assert!(ending.code() == Some(2) && lab.log(id).contains("at height") && !call.is_finished(), "{}", lab.log(id));
}

#[tokio::test]
async fn a_changed_value_that_is_used_before_the_scrub_finds_it_stops_the_replica_and_rejoin_mends_it() {
    let mut lab = Lab::running(4);
    let client = lab.client();
    client.add("n", 5).await.unwrap();
    lab.level().await;
    restart_with_n(&mut lab, 3, b"6", &["--no-scrub"]);
    lab.level().await;
    lab.cli(&["backup", "verify", "--replica", "2"]).await.text();
    lab.cli(&["backup", "verify", "--replica", "3"]).await.fails(1, &["not the certified one"]);
    assert_eq!(client.add("n", 1).await, Ok(6));
    let (id, ending) = eventually("it stops", async || lab.replicas.reap().pop()).await;
    assert!((id, ending.code()) == (3, Some(2)) && lab.log(3).contains("state at height"));

    offline(&["rejoin", &lab.node_file(3)]).await.text();
    lab.start(3);
    lab.serves_as(3, Duty::Voter).await;
    lab.cli(&["backup", "verify", "--replica", "3"]).await.text();
}

#[tokio::test]
async fn a_changed_value_with_a_sound_checksum_is_found_by_the_scrub_and_mended() {
    let mut lab = Lab::running(4);
    let client = lab.client();
    client.add("n", 5).await.unwrap();
    lab.level().await;
    restart_with_n(&mut lab, 3, b"6", &[]);
    lab.logs(3, "the state is repaired").await;
    lab.cli(&["backup", "verify", "--replica", "3"]).await.text();
    lab.kill(2);
    assert_eq!(client.add("n", 1).await, Ok(6));
    lab.level().await;
}

#[tokio::test]
async fn a_replica_stops_before_its_disk_fills_and_starts_once_there_is_room() {
    let mut lab = Lab::running(1);
    assert_eq!(lab.client().add("n", 1).await, Ok(1));
    lab.kill(0);
    edit(&lab.layout.node_file(0), |text| text + "min_free_mib = 4000000000\n");
    lab.run_once(0, &[]).await.fails(1, &["before the disk fills", "min_free_mib"]);
    edit(&lab.layout.node_file(0), |text| text.replace("4000000000", "1"));
    lab.start(0);
    assert_eq!(lab.client().add("n", 1).await, Ok(2));
}

#[tokio::test]
async fn a_store_from_a_newer_version_is_refused_untouched() {
    let lab = Lab::prepared(4, |_| {});
    let data = lab.layout.node(0).join("data");
    fs::write(data.join("FORMAT"), "3\n").unwrap();
    let before = contents(&data);
    lab.run_once(0, &[]).await.fails(2, &["format 3"]);
    offline(&["rejoin", &lab.node_file(0)]).await.fails(2, &["format 3"]);
    assert!(contents(&data) == before && set_aside(&lab, 0).is_empty());
    fs::write(data.join("FORMAT"), b"\xff").unwrap();
    lab.run_once(0, &[]).await.fails(2, &["FORMAT is damaged"]);
}

#[tokio::test]
async fn a_new_genesis_carries_on_from_a_backup_and_says_what_is_given_up() {
    let mut old = Lab::running(4);
    let (backup, old_file) = (old.file("backup"), old.layout.cluster_file());
    old.cli(&["kv", "put", "k", "kept"]).await.text();
    let height = old.cli(&["backup", "save", &backup, "--json"]).await.json()["height"].as_u64().unwrap();
    old.cli(&["kv", "put", "k", "lost"]).await.text();
    old.cli(&["backup", "save", &old.file("later")]).await.text();
    old.replicas.shut_down();

    let mut lab = vacant(4);
    let origin = ["--from-backup", &backup, "--old-cluster", old_file.to_str().unwrap()];
    genesis(&lab, &make_cards(&lab).await, &origin).await.fails(0, &["given up", "Every write after that block"]);
    node_init(&lab, 0, &[]).await.fails(2, &["--from-backup"]);
    lab.cli(&["backup", "verify", &old.file("later")]).await.fails(1, &[&format!("another, at height {height}")]);
    assert!(lab.cli(&["backup", "verify", &backup]).await.text().contains("rests on the cluster file"));
    for id in 0..4 {
        node_init(&lab, id, &origin[..2]).await.text();
    }
    lab.start_all();
    assert_eq!(lab.cli(&["kv", "get", "k", "--receipt", &lab.file("receipt")]).await.text(), "kept\n");
    assert!(lab.cli(&["verify", &lab.file("receipt"), "--json"]).await.json()["height"].as_u64().unwrap() > height);
    lab.kill(3);
    offline(&["rejoin", &lab.node_file(3)]).await.text();
    lab.start(3);
    lab.serves_as(3, Duty::Voter).await;
}

#[tokio::test]
async fn a_data_folder_that_a_rejoin_has_superseded_stops_and_casts_no_vote() {
    let mut lab = Lab::surviving(1, Mode::Paxos).started();
    lab.level().await;
    lab.kill(2);
    offline(&["rejoin", &lab.node_file(2)]).await.text();
    lab.start(2);
    lab.serves_as(2, Duty::Voter).await;
    lab.kill(2);
    let data = lab.layout.node(2).join("data");
    fs::rename(&set_aside(&lab, 2)[0], lab.scratch("old")).unwrap();
    fs::remove_dir_all(&data).and_then(|()| fs::rename(lab.scratch("old"), &data)).unwrap();
    for _ in 0..2 {
        lab.start(2);
        assert_eq!(eventually("it stops", async || lab.replicas.reap().pop()).await.1.code(), Some(2));
    }
    assert_eq!(lab.log(2).matches("with another data folder").count(), 2);
    assert_eq!(lab.log(2).matches("entered epoch 1 (voter)").count(), 1);
}

#[tokio::test]
async fn a_backup_that_retired_keys_signed_is_restored_only_on_the_operators_word() {
    let mut lab = Lab::prepared(4, |spec| spec.mode = Mode::Paxos).started();
    let (backup, node) = (lab.file("backup"), lab.node_file(3));
    lab.cli(&["backup", "save", &backup]).await.text();
    lab.level().await;
    lab.as_admin(&["set-mode", "pbft"]).await.text();
    lab.kill(3);
    offline(&["backup", "restore", &backup, &node]).await.fails(1, &["retired", "--trust-retired-keys"]);
    assert!(set_aside(&lab, 3).is_empty());
    offline(&["backup", "restore", &backup, &node, "--trust-retired-keys"]).await.text();
    lab.start(3);
    lab.serves_as(3, Duty::Voter).await;
}
