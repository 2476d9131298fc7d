//! Gaps in the chain, flipped bits, and the space and descriptors that a long chain takes.

use std::fs;
use std::path::Path;

use quorate_types::Duty;
use quorate_types::membership::Mode;
use serde_json::json;
use walkdir::WalkDir;

use crate::lab::{Lab, edit, eventually, offline};

/// It starts with the name, and does not compress.
fn marked(name: &str, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().update(name.as_bytes()).finalize_xof().fill(&mut bytes);
    [name.as_bytes(), &bytes].concat()
}

/// Flips a bit of that value in each of a stopped replica's tables and batch files that has it.
fn flip(lab: &Lab, id: u16, name: &str) {
    let (wanted, mut flipped) = (marked(name, 16), 0);
    for file in WalkDir::new(lab.data(id).join("state")).into_iter().flatten().filter(|it| it.file_type().is_file()) {
        let mut bytes = fs::read(file.path()).unwrap();
        if let Some(place) = bytes.windows(wanted.len()).position(|window| window == wanted) {
            assert!(file.path().extension().is_none_or(|it| it != "log"), "it is still in the log");
            bytes[place + wanted.len()] ^= 1;
            fs::write(file.path(), bytes).unwrap();
            flipped += 1;
        }
    }
    assert!(flipped > 0, "no file holds {name}");
}

/// A start moves the log into tables.
async fn stop_with_all_in_tables(lab: &mut Lab, id: u16) {
    lab.stop(id);
    lab.run_once(id, &[]).await.text();
}

async fn audit_passes(lab: &Lab, name: &str) {
    lab.cli(&["export", &lab.file(name)]).await.text();
    assert_eq!(lab.cli(&["audit", &lab.file(name), "--json"]).await.json()["replayed"], true);
}

/// Every block is in the backup, so that replica alone can read them all.
async fn holds_the_whole_chain(lab: &mut Lab, id: u16) {
    lab.reports(id, "no gap", |its| its["gaps"] == json!([])).await;
    lab.stop(id);
    let file = lab.file(&format!("{id}.backup"));
    let saved = offline(&["backup", "save", &file, "--node", &lab.node_file(id), "--json"]).await.json();
    assert_eq!(saved["blocks"], json!([[1, saved["height"]]]), "{saved}");
    fs::remove_file(file).unwrap();
    lab.start(id);
}

#[tokio::test]
async fn history_is_filled_in_behind_a_snapshot_on_each_voter_in_turn() {
    for mode in [Mode::Pbft, Mode::Paxos] {
        let mut lab = Lab::surviving(1, mode).started();
        let client = lab.client();
        let first = client.prove(quorate::Operation::append(marked("first", 200_000))).await.unwrap().receipt;
        for number in 0..300 {
            client.append(format!("record {number}")).await.unwrap();
        }
        lab.cli(&["backup", "save", &lab.file("state"), "--state-only"]).await.text();
        for id in 0..lab.size {
            lab.kill(id);
            offline(&["backup", "restore", &lab.file("state"), &lab.node_file(id)]).await.text();
            lab.start(id);
            lab.serves_as(id, Duty::Voter).await;
            lab.reports(id, "no gap", |its| its["gaps"] == json!([])).await;
        }
        audit_passes(&lab, "export").await;
        assert_eq!(lab.archive().receipt(first.request()).await.unwrap().height(), first.height());
        assert_eq!(lab.cli(&["status", "--json"]).await.json()["whole_chain"], lab.size);
        let whole = format!("quorate_whole_chains {}\n", lab.size);
        eventually("the metric says so", async || lab.metrics(0).contains(&whole).then_some(())).await;

        // Alone, it can only say what it lacks.
        (0..lab.size).for_each(|id| lab.kill(id));
        let height = lab.cli(&["backup", "verify", &lab.file("state"), "--json"]).await.json()["height"].take();
        offline(&["backup", "restore", &lab.file("state"), &lab.node_file(0)]).await.text();
        lab.start(0);
        lab.reports(0, "its gap", |its| its["gaps"] == json!([[1, height]])).await;
        let words = String::from_utf8(lab.cli(&["status", "--timeout", "2s"]).await.stdout).unwrap();
        assert!(
            words.contains(&format!("Replica 0 lacks blocks 1 to {height}.\nThe whole chain is held by 0")),
            "{words}"
        );
        assert!(lab.metrics(0).contains(&format!("quorate_missing_blocks {height}\n")));
    }
}

#[tokio::test]
async fn damaged_blocks_on_two_replicas_stop_no_export_and_are_mended() {
    let mut lab = Lab::running(4);
    // In a table, in a blob file and in a file of its own.
    let records = [("small", 100), ("medium", 5000), ("large", 200_000)];
    for (name, size) in records {
        lab.client().append(marked(name, size)).await.unwrap();
    }
    lab.level().await;
    for (id, name) in [(0, "small"), (1, "medium"), (2, "large")] {
        stop_with_all_in_tables(&mut lab, id).await;
        flip(&lab, id, name);
    }
    (0..3).for_each(|id| lab.start(id));
    for round in 0..4 {
        audit_passes(&lab, &format!("export {round}")).await;
    }
    for id in 0..3 {
        lab.logs(id, "is damaged, and will be fetched").await;
        holds_the_whole_chain(&mut lab, id).await;
    }

    // Each start adds a table, until a compaction meets the damaged one.
    while !lab.data(0).join("state/FROZEN-blocks").exists() {
        assert!(lab.client().add("starts", 1).await.unwrap() < 50);
        lab.level().await;
        lab.stop(0);
        lab.start(0);
    }
    lab.client().append("after").await.unwrap();
    lab.level().await;
    holds_the_whole_chain(&mut lab, 0).await;
    assert!(lab.replicas.reap().is_empty());
}

/// A compaction may meet the damaged file at any moment. The replica then starts again, and may never log the repair.
async fn state_is_repaired(lab: &Lab, id: u16) {
    lab.logs(id, "the state is damaged").await;
    let verify = async || {
        let ran = lab.cli(&["backup", "verify", "--replica", &id.to_string(), "--timeout", "5s"]).await;
        (ran.code == Some(0)).then_some(())
    };
    eventually("its whole state verifies", verify).await;
}

async fn fill_state(lab: &Lab) {
    let client = lab.client();
    for number in 0..20 {
        client.put(format!("key {number}"), marked(&format!("value {number}"), 3000)).await.unwrap();
    }
    lab.level().await;
}

#[tokio::test]
async fn the_scrub_finds_a_damaged_state_unasked_and_peers_mend_it() {
    let mut lab = Lab::surviving(1, Mode::Pbft).started();
    fill_state(&lab).await;
    for (id, name) in [(0, "value 7"), (1, "value 12")] {
        stop_with_all_in_tables(&mut lab, id).await;
        flip(&lab, id, name);
    }
    (0..2).for_each(|id| lab.start(id));
    for id in 0..2 {
        state_is_repaired(&lab, id).await;
        let counted =
            |text: &String| ["state", "files"].iter().any(|it| text.contains(&format!("{{in=\"{it}\"}} 1\n")));
        eventually("the damage is counted", async || Some(lab.metrics(id)).filter(counted)).await;
    }
    for id in 0..2 {
        holds_the_whole_chain(&mut lab, id).await;
    }
}

#[tokio::test]
async fn no_paxos_client_gets_a_damaged_value_or_a_missing_key() {
    let mut lab = Lab::surviving(1, Mode::Paxos).started();
    fill_state(&lab).await;
    let leader = lab.leader().await;
    (0..3).filter(|&id| id != leader).for_each(|id| lab.stop(id));
    stop_with_all_in_tables(&mut lab, leader).await;
    flip(&lab, leader, "value 7");
    lab.start_all();
    let (client, value) = (lab.client(), marked("value 7", 3000));
    assert_eq!(client.get("key 7").await, Ok(Some(value.clone())));
    client.run(quorate::Operation::compare_and_set("key 7", Some(&value), "swapped")).await.unwrap();
    assert_eq!(client.get("key 7").await, Ok(Some("swapped".into())));
    state_is_repaired(&lab, leader).await;
    lab.level().await;
}

#[tokio::test]
async fn a_lone_replica_mends_its_state_by_running_its_chain_again() {
    let mut lab = Lab::running(1);
    let client = lab.client();
    // The total is in no block.
    (client.add("key 75", 123_456_789_000).await.and(client.add("key 75", 123).await)).unwrap();
    fill_state(&lab).await;
    stop_with_all_in_tables(&mut lab, 0).await;
    let tables = lab.data(0).join("state").read_dir().unwrap().map(|file| file.unwrap().path());
    let holds = |path: &Path| fs::read(path).ok()?.windows(12).position(|window| window == b"123456789123");
    let (table, place) = tables.filter_map(|path| Some((path.clone(), holds(&path)?))).next().unwrap();
    let mut bytes = fs::read(&table).unwrap();
    bytes[place] ^= 1;
    fs::write(table, bytes).unwrap();
    lab.start(0);
    assert_eq!(lab.client().add("key 75", 1).await, Ok(123_456_789_124));
    state_is_repaired(&lab, 0).await;
}

#[tokio::test]
async fn a_state_store_that_does_not_open_is_set_aside_and_filled_again() {
    let mut lab = Lab::surviving(1, Mode::Paxos).started();
    fill_state(&lab).await;
    lab.stop(1);
    fs::write(lab.data(1).join("state/CURRENT"), "MANIFEST-9").unwrap();
    lab.start(1);
    lab.logs(1, "state.damaged-").await;
    lab.level().await;
    holds_the_whole_chain(&mut lab, 1).await;
}

fn mebibytes_in(folder: &Path) -> u64 {
    WalkDir::new(folder).into_iter().flatten().filter_map(|file| file.metadata().ok()).map(|it| it.len()).sum::<u64>()
        >> 20
}

#[tokio::test]
async fn pruning_gives_the_space_back_on_an_idle_cluster() {
    let mut lab = Lab::running(1);
    let (client, record) = (lab.client(), marked("record", 100_000));
    for _ in 0..2240 {
        client.append(record.clone()).await.unwrap();
    }
    lab.stop(0);
    assert!(mebibytes_in(&lab.data(0)) > 200);
    edit(&lab.layout.node_file(0), |text| text + "retain_blocks = 10\n");
    lab.start(0);
    eventually("the space comes back", async || (mebibytes_in(&lab.data(0)) < 40).then_some(())).await;
    lab.cli(&["export", &lab.file("kept"), "--from", "2231"]).await.text();
}

#[tokio::test]
async fn a_chain_may_have_more_files_than_a_replica_may_open() {
    const LIMIT: usize = 72;
    let mut lab = Lab::prepared(1, |_| {});
    lab.start_after(&format!("ulimit -n {LIMIT}"));
    // Each start leaves the last one's record in a blob file.
    for number in 0..LIMIT {
        lab.start(0);
        lab.logs(0, &format!("starts at height {number};")).await;
        lab.client().append(marked("record", 2000)).await.unwrap();
        lab.stop(0);
    }
    lab.start(0);
    assert!(lab.data(0).join("state").read_dir().unwrap().count() > LIMIT);
    audit_passes(&lab, "export").await;
    assert!(!lab.log(0).contains("damaged"));
}
