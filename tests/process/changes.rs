//! Changing a cluster while it serves.

use std::fs;
use std::process::Command;

use quorate::config::SignedProposal;
use quorate::{Client, Cluster};
use quorate_types::membership::Mode;
use quorate_types::{Duty, ReplicaId};
use rustix::process::Signal;

use crate::lab::{Lab, PATIENCE, Ran, edit, eventually, offline, succeed};
use crate::load::Load;

/// As its operator and the admin would.
async fn add_learner(lab: &mut Lab) -> ReplicaId {
    let id = lab.size;
    let [key, card] = ["pem", "card"].map(|kind| lab.file(&format!("member-{id}.{kind}")));
    offline(&["keygen", &key, "--peers", &lab.peer_address(id)]).await.text();
    let added = lab.as_admin(&["add-learner", &card, "--json"]).await.json();
    assert_eq!(added["id"], id, "{added}");
    let (folder, fingerprint) = (lab.layout.node(id), added["fingerprint"].as_str().unwrap());
    let cluster = lab.layout.cluster_file();
    let files = ["--cluster", cluster.to_str().unwrap(), "--key", &key, "--fingerprint", fingerprint];
    offline(&[&["node", "init", folder.to_str().unwrap()], &files[..]].concat()).await.text();
    lab.size += 1;
    lab.start(id);
    lab.serves_as(id, Duty::Learner).await;
    id
}

#[tokio::test]
async fn every_member_is_replaced_under_load_and_the_first_cluster_file_follows() {
    let mut lab = Lab::with_room(4, 4, |_| {}).started();
    let [first_file, first, last, chain] =
        ["first.toml", "first.json", "last.json", "chain"].map(|name| lab.file(name));
    fs::copy(lab.layout.cluster_file(), &first_file).unwrap();
    let put = lab.cli(&["kv", "put", "k", "old", "--receipt", &first, "--json"]).await.json();
    let (mut load, mut stream) = (Load::on(&lab), lab.archive().follow(1));
    for old in 0..4 {
        let new = add_learner(&mut lab).await;
        lab.as_admin(&["promote", &new.to_string()]).await.text();
        load.progresses().await;
        if old == 3 {
            // Of the members that this file knows, only one is left.
            assert_eq!(lab.cli(&["kv", "get", "k", "--cluster", &first_file]).await.text(), "old\n");
        }
        assert!(lab.as_admin(&["remove", &old.to_string()]).await.text().contains("can now be stopped"));
        assert!(lab.replicas.stop(old, Signal::TERM).unwrap().success());
        load.progresses().await;
    }
    load.verify(&lab).await;
    let put_last = lab.cli(&["kv", "put", "k", "new", "--receipt", &last, "--json"]).await.json();
    for height in 1..=put_last["height"].as_u64().unwrap() {
        assert_eq!(stream.next().await.unwrap().height(), height);
    }
    let status = lab.cli(&["status", "--json"]).await.json();
    assert!(status["epoch"] == 12 && status["replicas"][0]["id"] == 4 && status["spare_faults"] == 1, "{status}");

    lab.cli(&["export", &chain]).await.text();
    lab.cli(&["verify", &first, "--cluster", &first_file]).await.fails(1, &["epoch 0", "before epoch 11"]);
    let unused_copy = lab.file("copy.toml");
    fs::copy(&first_file, &unused_copy).unwrap();
    for (command, file) in [("verify", &first), ("verify", &last), ("audit", &chain)] {
        lab.cli(&[command, file, "--cluster", &unused_copy]).await.text();
    }
    lab.cli(&["verify", &last]).await.text();
    lab.cli(&["verify", &first]).await.fails(1, &["epoch 0", "before epoch 12"]);
    lab.cli(&["request", put["request"].as_str().unwrap(), "--receipt", &first]).await.text();
    assert_eq!(lab.cli(&["verify", &first, "--json"]).await.json()["height"], put["height"]);
}

#[tokio::test]
async fn four_nodes_switch_from_paxos_to_pbft_and_back_under_load() {
    let mut lab = Lab::prepared(4, |spec| spec.mode = Mode::Paxos).started();
    let mut load = Load::on(&lab);
    for (mode, trust) in [("pbft", "at most 1 of its 4"), ("paxos", "no replica lying")] {
        load.progresses().await;
        lab.as_admin(&["set-mode", mode]).await.text();
        lab.kill(1);
        load.progresses().await;
        lab.start(1);
        assert_eq!(lab.cli(&["status", "--json"]).await.json()["mode"], mode);
        lab.cli(&["kv", "put", "k", mode, "--receipt", &lab.file("receipt")]).await.text();
        assert!(lab.cli(&["verify", &lab.file("receipt")]).await.text().contains(trust));
        lab.level().await;
    }
    load.verify(&lab).await;
}

#[tokio::test]
async fn a_key_is_rotated_and_a_member_moves_while_another_is_away_with_its_old_file() {
    let mut lab = Lab::with_room(4, 1, |_| {});
    let (first_file, key) = (lab.file("first.toml"), lab.file("next.pem"));
    fs::copy(lab.layout.cluster_file(), &first_file).unwrap();
    edit(&lab.layout.node_file(0), |text| text.replace("../cluster.toml", &first_file));
    lab.start_all();
    let mut load = Load::on(&lab);
    lab.level().await;
    offline(&["keygen", &key]).await.text();
    assert!(lab.as_admin(&["rotate-key", "3", &lab.file("next.card")]).await.text().contains("Now restart replica 3"));
    lab.kill(3);
    lab.replicas.start(3, &["--key", &key]).unwrap();
    lab.serves_as(3, Duty::Voter).await;

    lab.kill(0);
    let moved = lab.as_admin(&["set-address", "2", "--peers", &lab.peer_address(4), "--force"]).await;
    assert!(moved.text().contains("Now restart replica 2"));
    lab.kill(2);
    lab.start(2);
    load.progresses().await;
    lab.start(0);
    lab.serves_as(0, Duty::Voter).await;
    lab.kill(1);
    load.progresses().await;
    let newcomer = Client::new(&Cluster::load(&first_file).unwrap(), lab.key()).with_timeout(PATIENCE);
    assert_eq!(newcomer.add("n", 1).await, Ok(1));
    load.verify(&lab).await;
}

#[tokio::test]
async fn a_change_that_leaves_no_live_quorum_is_refused_even_if_it_is_forced() {
    let mut lab = Lab::surviving(1, Mode::Paxos).started();
    lab.level().await;
    lab.kill(2);
    lab.as_admin(&["remove", "1", "--force"]).await.fails(1, &["2 voters", "[2]"]);
    lab.as_admin(&["set-address", "1", "--peers", "127.0.0.1:9"]).await.fails(1, &["no live quorum", "--force"]);
    assert_eq!(lab.cli(&["status", "--json"]).await.json()["epoch"], 0);
    lab.as_admin(&["remove", "2"]).await.text();
}

#[tokio::test]
async fn nobody_who_is_absent_becomes_a_voter_or_the_admin() {
    let mut lab = Lab::prepared(4, |spec| spec.learners = 1);
    (0..4).for_each(|id| lab.start(id));
    lab.level().await;
    lab.as_admin(&["promote", "4", "--force"]).await.fails(1, &["learner 4 has not shown"]);
    offline(&["keygen", &lab.file("next.pem")]).await.text();
    lab.as_admin(&["set-admins", &lab.file("next.card"), "--force"])
        .await
        .fails(1, &["0 of the new admins", "admin approve"]);
    lab.start(4);
    lab.serves_as(4, Duty::Learner).await;
    lab.as_admin(&["promote", "4"]).await.text();
}

#[tokio::test]
async fn a_move_to_a_wrong_address_can_be_undone() {
    let lab = Lab::with_room(1, 1, |_| {}).started();
    lab.level().await;
    for place in [1, 0] {
        lab.as_admin(&["set-address", "0", "--peers", &lab.peer_address(place), "--force"]).await.text();
    }
    assert_eq!(lab.cli(&["status", "--json"]).await.json()["epoch"], 2);
}

/// The admin and these new keys approve it.
async fn enact_with(lab: &Lab, change: &[&str], new_keys: &[&str], flags: &[&str]) -> Ran {
    let file = lab.file("with-new-keys.toml");
    lab.as_admin(&[&["propose", &file], change].concat()).await.text();
    lab.as_admin(&["approve", &file]).await.text();
    for key in new_keys {
        assert!(lab.cli(&["admin", "approve", &file, "--key", key]).await.text().contains("a new key"));
    }
    lab.as_admin(&[&["submit", &file], flags].concat()).await
}

#[tokio::test]
async fn a_client_that_has_seen_a_key_retired_never_trusts_it_again() {
    for folder_is_writable in [true, false] {
        let mut lab = Lab::prepared(1, |_| {}).started();
        let [first, key, old_node] = ["first.toml", "next.pem", "old-node"].map(|name| lab.file(name));
        fs::copy(lab.layout.cluster_file(), &first).unwrap();
        if !folder_is_writable {
            // Root may write anywhere, but not over a folder.
            let cluster = lab.cli(&["status", "--json"]).await.json()["cluster"].as_str().unwrap().to_owned();
            fs::create_dir(format!("{first}.{cluster:.16}.learnt")).unwrap();
        }
        let get =
            async |lab: &Lab, timeout| lab.cli(&["kv", "get", "k", "--cluster", &first, "--timeout", timeout]).await;
        lab.cli(&["kv", "put", "k", "true"]).await.text();
        lab.stop(0);
        succeed(Command::new("cp").arg("-r").arg(lab.layout.node(0)).arg(&old_node));
        lab.start(0);
        offline(&["keygen", &key]).await.text();
        enact_with(&lab, &["rotate-key", "0", &lab.file("next.card")], &[&key], &["--force"]).await.text();
        // It learns of the change from the old key, which can no longer answer.
        get(&lab, "90s").await.fails(2, &["not the one in the cluster file"]);
        lab.stop(0);
        lab.replicas.start(0, &["--key", &key]).unwrap();
        assert_eq!(get(&lab, "90s").await.text(), "true\n");

        // Whoever has the retired key runs the cluster as it was.
        lab.stop(0);
        fs::remove_dir_all(lab.layout.node(0)).unwrap();
        fs::rename(&old_node, lab.layout.node(0)).unwrap();
        edit(&lab.layout.node_file(0), |text| text.replace("../cluster.toml", &first));
        lab.start(0);
        let [strangers, forged] = ["strangers.toml", "forged.json"].map(|name| lab.file(name));
        fs::copy(&first, &strangers).unwrap();
        lab.cli(&["kv", "put", "k", "false", "--cluster", &strangers, "--receipt", &forged]).await.text();
        lab.cli(&["verify", &forged, "--cluster", &first]).await.fails(1, &["before epoch 1"]);
        get(&lab, "90s").await.fails(2, &["not the one in the cluster file"]);
    }
}

#[tokio::test]
async fn a_member_is_not_told_to_take_its_new_key_while_no_other_has_heard_of_it() {
    let mut lab = Lab::prepared(1, |spec| spec.learners = 1);
    lab.start(0);
    lab.level().await;
    offline(&["keygen", &lab.file("next.pem")]).await.text();
    let rotate = ["rotate-key", "0", &lab.file("next.card")];
    lab.as_admin(&[&rotate[..], &["--force"]].concat()).await.fails(1, &["replicas [0] have not"]);
    let rotated = enact_with(&lab, &rotate, &[&lab.file("next.pem")], &["--force", "--timeout", "5s"]).await;
    assert!(rotated.text().contains("Keep replica 0 running"));
}

#[tokio::test]
async fn a_proposal_needs_the_threshold_is_shown_in_words_and_goes_stale() {
    let lab = Lab::running(1);
    let [a, b, c] = ["a", "b", "c"].map(|name| lab.file(&format!("{name}.pem")));
    for key in [&a, &b, &c] {
        offline(&["keygen", key]).await.text();
    }
    let cards = ["a.card", "b.card", "c.card"].map(|name| lab.file(name));
    lab.level().await;
    enact_with(&lab, &["set-admins", &cards[0], &cards[1], &cards[2]], &[&a, &c], &[]).await.text();
    let by = async |key: &str, arguments: &[&str]| lab.cli(&[&["admin", "--key", key], arguments].concat()).await;
    by(&a, &["set-mode", "paxos"]).await.fails(1, &["too few approvals"]);
    by(&a, &["revoke", &lab.key().public().to_string()]).await.fails(1, &["approvals"]);

    let [mint, copy, switch] = ["mint", "copy", "switch"].map(|name| lab.file(name));
    let owner = lab.key().public().to_string();
    by(&a, &["propose", &mint, "open-overdraft", "mint", "--asset", "EUR", "--owner", &owner]).await.text();
    by(&a, &["propose", &switch, "set-mode", "paxos"]).await.text();
    by(&a, &["propose", &switch, "remove", "0"]).await.fails(2, &["never overwritten"]);
    assert!(by(&a, &["show", &switch]).await.text().contains("switch the cluster to paxos"));
    let brief = lab.file("brief");
    assert!(by(&a, &["propose", &brief, "set-mode", "paxos", "--for", "1s"]).await.text().contains("It expires at"));
    let mut signed_proposal = SignedProposal::load(brief.as_ref()).unwrap();
    let expired = async || Some(by(&a, &["approve", &brief]).await).filter(|ran| ran.code != Some(0));
    eventually("it expires", expired).await.fails(1, &["not within the next 30 days"]);
    signed_proposal.approvals =
        [&a, &b].map(|key| signed_proposal.proposal.approve(&quorate::load_key(key).unwrap())).into();
    fs::write(&brief, signed_proposal.to_toml()).unwrap();
    by(&a, &["submit", &brief]).await.fails(1, &["has expired"]);
    fs::copy(&mint, &copy).unwrap();
    for (key, file) in [(&a, &mint), (&b, &copy), (&b, &switch), (&c, &switch)] {
        by(key, &["approve", file]).await.text();
    }
    lab.as_admin(&["approve", &mint]).await.fails(1, &["not an admin's"]);
    by(&a, &["submit", &mint]).await.fails(1, &["too few approvals"]);
    by(&a, &["submit", &mint, &switch]).await.fails(2, &["not the same proposal"]);
    Lab::prepared(1, |_| {}).as_admin(&["approve", &mint]).await.fails(1, &["another cluster"]);
    by(&c, &["submit", &mint, &copy]).await.text();
    assert_eq!(lab.cli(&["ledger", "balance", "mint"]).await.text(), "0\n");
    by(&c, &["submit", &switch]).await.fails(1, &["stale"]);
    edit(switch.as_ref(), |text| text.replace("serial = 1", "serial = 2"));
    by(&c, &["submit", &switch]).await.fails(2, &["another proposal"]);
    assert_eq!(lab.cli(&["status", "--json"]).await.json()["mode"], "pbft");
}
