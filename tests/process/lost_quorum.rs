//! What a cluster keeps when it is recovered from a backup or from a survivor's folder, and how the old one is ended.

use std::fs;

use quorate::{Error, Operation};
use quorate_types::Duty;
use quorate_types::membership::Mode;
use serde_json::{Value, json};

use crate::ceremony::{genesis, make_cards, node_init, vacant};
use crate::lab::{Lab, contents, edit, eventually, offline};

/// Founds and starts a cluster. `from` is `--from-backup FILE`, with any earlier files.
async fn recovered(old: &Lab, from: &[&str], trust: &[&str]) -> Lab {
    let (mut lab, old_file) = (vacant(4), old.layout.cluster_file());
    let origin = [from, trust, &["--old-cluster", old_file.to_str().unwrap()]].concat();
    genesis(&lab, &make_cards(&lab).await, &origin).await.fails(0, &["given up", "admin retire"]);
    for id in 0..4 {
        node_init(&lab, id, from).await.text();
    }
    lab.start_all();
    lab
}

async fn append(lab: &Lab, record: &str) -> String {
    lab.client().run(Operation::append(record)).await.unwrap().request.to_string()
}

async fn replays(lab: &Lab) -> Value {
    lab.cli(&["export", &lab.file("export")]).await.text();
    lab.cli(&["audit", &lab.file("export"), "--json"]).await.json()["replayed"].take()
}

#[tokio::test]
async fn a_recovered_cluster_keeps_the_chain_and_says_nothing_false_of_what_it_dropped() {
    let mut old = Lab::surviving(1, Mode::Paxos).started();
    let [monday, tuesday, dropped_receipt] = ["monday", "tuesday", "dropped.json"].map(|name| old.file(name));
    let first = append(&old, "first record").await;
    let height = old.cli(&["backup", "save", &monday, "--json"]).await.json()["height"].as_u64().unwrap();
    old.level().await;
    old.as_admin(&["set-mode", "pbft"]).await.text();
    append(&old, "second record").await;
    let saved = old.cli(&["backup", "save", &tuesday, "--extends", &monday, "--json"]).await.json();
    assert_eq!(saved["blocks"], json!([[height + 1, saved["height"]]]));
    assert!(old.cli(&["backup", "verify", &tuesday, "--extends", &monday]).await.text().contains("every block"));
    old.cli(&["backup", "verify", &monday, "--extends", &tuesday]).await.fails(1, &["does not extend"]);
    let dropped = append(&old, "dropped").await;
    old.cli(&["request", &dropped, "--receipt", &dropped_receipt]).await.text();
    old.replicas.shut_down();

    let mut lab = recovered(&old, &["--from-backup", &tuesday, "--extends", &monday], &[]).await;
    append(&lab, "new record").await;
    let block = lab.archive().follow(1).next().await.unwrap();
    assert_eq!(block.operations().next().unwrap().operation, b"first record");
    assert_eq!(lab.cli(&["request", &first, "--receipt", &lab.file("receipt"), "--json"]).await.json()["fate"], "ran");
    let verdict = lab.cli(&["verify", &lab.file("receipt")]).await;
    assert!(verdict.text().contains("first record") && verdict.text().contains("a forerunner of"));
    assert_eq!(lab.cli(&["request", &dropped, "--json"]).await.json()["fate"], "unknown");
    lab.cli(&["verify", &dropped_receipt]).await.fails(1, &["lacks that write"]);
    assert_eq!(replays(&lab).await, true);

    // And across a second recovery.
    lab.cli(&["backup", "save", &lab.file("backup")]).await.text();
    lab.replicas.shut_down();
    let third = recovered(&lab, &["--from-backup", &lab.file("backup")], &[]).await;
    append(&third, "third cluster").await;
    assert_eq!(replays(&third).await, true);
    third.cli(&["request", &first, "--receipt", &third.file("receipt")]).await.text();
}

#[tokio::test]
async fn a_survivors_folder_gives_back_every_write_even_those_that_it_had_only_voted_for() {
    for (mode, loses_power) in [(Mode::Pbft, false), (Mode::Pbft, true), (Mode::Paxos, true)] {
        let mut old =
            Lab::prepared(mode.fewest_voters() as u16, |it| (it.mode, it.rules.checkpoint_interval) = (mode, 64));
        // Or an idle replica would soon have a certified checkpoint.
        (0..old.size).for_each(|id| edit(&old.layout.node_file(id), |text| text + "view_timeout = \"20s\"\n"));
        // With no spare, the survivor has voted for every write.
        (0..old.size - 1).rev().for_each(|id| old.start(id));
        let (client, backup) = (old.client(), old.file("backup"));
        for total in 1..=10 {
            assert_eq!(client.add("n", 1).await, Ok(total));
        }
        let save = ["backup", "save", &backup, "--node", &old.node_file(1)];
        offline(&save).await.fails(2, &["running replica"]);
        old.level().await;
        (0..old.size - 1).for_each(|id| old.kill(id));
        if loses_power {
            let files = old.data(1).join("state").read_dir().unwrap().map(|file| file.unwrap().path());
            let log = files.filter(|path| path.extension().is_some_and(|it| it == "log")).max().unwrap();
            fs::File::options().write(true).open(&log).unwrap().set_len(log.metadata().unwrap().len() / 2).unwrap();
        }

        let (before, said) = (contents(&old.data(1)), offline(&save).await);
        assert!(contents(&old.data(1)) == before);
        let proof = if mode == Mode::Pbft { "running them all gives that state" } else { "Enough voters signed" };
        assert!(said.text().contains(proof) && said.text().contains("had voted for") == loses_power, "{}", said.text());
        if loses_power {
            offline(&["backup", "restore", &backup, &old.node_file(0)]).await.fails(1, &["may have decided otherwise"]);
        }
        let lab = recovered(&old, &["--from-backup", &backup], &[]).await;
        assert_eq!(lab.client().add("n", 1).await, Ok(11));
        assert_eq!(replays(&lab).await, true);
    }
}

#[tokio::test]
async fn a_state_that_only_one_replica_vouches_for_needs_the_operators_word() {
    let mut old = Lab::running(4);
    old.client().add("n", 1).await.unwrap();
    old.level().await;
    old.replicas.shut_down();
    fs::remove_dir_all(old.data(0).join("votes")).unwrap();
    let (backup, node) = (old.file("backup"), old.node_file(0));
    assert_eq!(
        offline(&["backup", "save", &backup, "--node", &node, "--state-only", "--json"]).await.json()["proved"],
        false
    );
    offline(&["backup", "restore", &backup, &node]).await.fails(1, &["not lying", "--trust-replica"]);
    let lab = recovered(&old, &["--from-backup", &backup], &["--trust-replica"]).await;
    assert_eq!(lab.client().add("n", 1).await, Ok(2));
}

#[tokio::test]
async fn a_retirement_needs_no_quorum_and_is_kept_and_passed_on() {
    let mut lab = Lab::running(4);
    let (file, proposal) = (lab.layout.cluster_file(), lab.file("retire.toml"));
    let unaware = fs::read_to_string(&file).unwrap();
    lab.client().add("n", 1).await.unwrap();
    lab.serves_as(0, Duty::Voter).await;
    (1..4).for_each(|id| lab.kill(id));
    lab.cli(&["admin", "retire", "--timeout", "2s"]).await.fails(1, &["not an admin"]);
    lab.as_admin(&["propose", &proposal, "retire"]).await.text();
    lab.as_admin(&["submit", &proposal, "--timeout", "2s"]).await.fails(1, &["too few approvals"]);
    lab.as_admin(&["approve", &proposal]).await.text();
    assert_eq!(lab.as_admin(&["submit", &proposal, "--timeout", "3s", "--json"]).await.json()["told"], json!([0]));
    assert_eq!(lab.client().add("n", 1).await, Err(Error::Retired));

    lab.stop(0);
    let aware = fs::read_to_string(&file).unwrap();
    fs::write(&file, &unaware).unwrap();
    lab.start_all();
    for id in 0..4 {
        lab.logs(id, "have retired this cluster").await;
    }
    assert_eq!(fs::read_to_string(&file).unwrap(), unaware);
    lab.cli(&["kv", "add", "n", "1"]).await.fails(1, &["retired"]);
    eventually("none votes", async || lab.statuses().await.values().all(|it| it.duty == Duty::Retired).then_some(()))
        .await;
    lab.replicas.shut_down();
    lab.cli(&["kv", "get", "n"]).await.fails(1, &["retired"]);
    fs::write(&file, aware.replacen("signature = \"", "signature = \"00", 1)).unwrap();
    lab.cli(&["kv", "get", "n"]).await.fails(2, &["cluster.toml"]);
}
