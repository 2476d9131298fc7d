//! Jobs that take one command or one proposal, and the names that go with them.

use quorate_types::Duty;
use quorate_types::membership::Mode;

use crate::lab::{Lab, eventually};
use crate::load::Load;

#[tokio::test]
async fn one_proposal_replaces_a_dead_member_and_its_successor_needs_only_the_first_cluster_file() {
    let mut lab = Lab::with_room(4, 1, |_| {}).started();
    let mut load = Load::on(&lab);
    load.progresses().await;
    lab.kill(1);
    let keygen = format!("quorate keygen new.pem --name 'Nørth Bank' --peers {}", lab.peer_address(4));
    lab.shell(&format!("cp $QUORATE_CLUSTER first.toml; {keygen}")).await.text();
    lab.as_admin(&["set-name", "1", "Old Bank"]).await.text();
    let file = lab.file("proposal");
    let shown = lab.as_admin(&["propose", &file, "replace", "1", &lab.file("new.card")]).await;
    assert!(["replace replica 1 (\"Old Bank\")", "\"Nørth Bank\""].iter().all(|words| shown.text().contains(words)));
    lab.as_admin(&["approve", &file]).await.text();
    lab.as_admin(&["submit", &file]).await.text();
    lab.reports(4, "whom it replaces", |its| its["replaces"] == 1 && its["learner"] == true).await;

    lab.shell("quorate node init cluster/node-4 --cluster first.toml --key new.pem").await.text();
    lab.size += 1;
    lab.start(4);
    lab.serves_as(4, Duty::Voter).await;
    let status = lab.cli(&["status", "--cluster", &lab.file("first.toml")]).await;
    assert!(status.text().contains("(\"Nørth Bank\")") && !status.text().contains("Old Bank"), "{}", status.text());
    lab.logs(0, "connected to replica 4 (\"Nørth Bank\")").await;
    let series = "quorate_peer_up{name=\"Nørth Bank\",peer=\"4\"} 1";
    eventually("the metrics have its name", async || lab.metrics(0).contains(series).then_some(())).await;
    lab.kill(0);
    load.progresses().await;
    load.verify(&lab).await;
}

#[tokio::test]
async fn admins_and_clients_have_names() {
    let lab = Lab::running(1);
    lab.level().await;
    lab.shell("quorate keygen shop.pem --name 'The Shop'; quorate keygen till.pem").await.text();
    lab.shell("quorate keygen bad.pem --name $'a\\e[2J'").await.fails(2, &["may not hold"]);
    let admin = quorate::load_key(lab.layout.admin_key()).unwrap().public().to_string();
    for change in [
        &["grant", &lab.file("shop.card"), "--read", "kv"][..],
        &["grant", &lab.file("till.card"), "--read", "kv"],
        &["set-name", &lab.file("till.card"), "Till 1"],
        &["set-name", &admin, "Ann"],
    ] {
        lab.as_admin(change).await.text();
    }
    let keys = lab.as_admin(&["keys", "--json"]).await.json();
    let mut names = Vec::from_iter(keys["keys"].as_array().unwrap().iter().filter_map(|key| key["name"].as_str()));
    names.sort_unstable();
    assert_eq!(names, ["Ann", "The Shop", "Till 1"]);
    lab.as_admin(&["propose", &lab.file("proposal"), "set-mode", "paxos"]).await.text();
    assert!(lab.as_admin(&["approve", &lab.file("proposal")]).await.text().contains(&format!("{admin} (\"Ann\")")));
}

#[tokio::test]
async fn the_lead_is_handed_over_for_its_own_operator_or_a_sole_admin() {
    for mode in [Mode::Pbft, Mode::Paxos] {
        let lab = Lab::surviving(1, mode).started();
        let mut load = Load::on(&lab);
        load.progresses().await;
        lab.cli(&["admin", "hand-over"]).await.fails(1, &["only the leader's own key"]);
        let first = lab.leader().await;
        let patience = std::time::Duration::from_secs(1);
        assert_eq!(quorate_client::survey::hand_over(&lab.cluster(), &lab.key(), first, patience).await, None);
        let handed = lab.as_admin(&["hand-over", "--json"]).await.json();
        assert!(handed["from"].is_u64() && handed["from"] != handed["leader"], "{handed}");
        let own =
            format!("quorate admin hand-over --json --timeout 90s --key cluster/node-{}/key.pem", handed["leader"]);
        assert_ne!(lab.shell(&own).await.json()["leader"], handed["leader"]);
        load.progresses().await;
        load.verify(&lab).await;
    }
}

#[tokio::test]
async fn rules_change_under_load_within_their_limits() {
    let mut lab = Lab::running(4);
    let mut load = Load::on(&lab);
    load.progresses().await;
    for (flag, value, cause) in [
        ("--clock-bound", "1ms", "below 5 s"),
        ("--clock-bound", "12h", "max_lifetime must be"),
        ("--rejoin-period", "1s", "from 10s"),
        ("--checkpoint-interval", "0", "from 1 to 1024"),
        ("--checkpoint-interval", "8", "like that already"),
    ] {
        lab.as_admin(&["set-rules", flag, value]).await.fails(1, &[cause]);
    }
    lab.as_admin(&["set-rules", "--checkpoint-interval", "7", "--clock-bound", "1m"]).await.text();
    assert!(lab.cli(&["fingerprint"]).await.text().contains("checkpoint_interval 7, clock_bound 1m"));
    lab.kill(2);
    load.progresses().await;
    lab.start(2);
    lab.reports(2, "the new interval", |its| {
        its["stable_checkpoint"].as_u64().is_some_and(|at| at % 7 == 0 && at % 8 != 0)
    })
    .await;
    load.verify(&lab).await;
}

#[tokio::test]
async fn a_receipt_from_before_a_change_says_what_it_rests_on_and_is_renewed() {
    let mut lab = Lab::prepared(1, |spec| spec.learners = 1).started();
    let [receipt, export, stranger] = ["receipt", "export", "stranger.pem"].map(|name| lab.file(name));
    lab.cli(&["kv", "put", "k", "v", "--receipt", &receipt]).await.text();
    lab.cli(&["export", &export]).await.text();
    lab.shell("quorate keygen stranger.pem").await.text();
    lab.as_admin(&["grant", &lab.file("stranger.card"), "--read", "log"]).await.text();
    lab.serves_as(1, Duty::Learner).await;
    lab.as_admin(&["promote", "1"]).await.text();
    assert!(lab.cli(&["verify", &receipt]).await.text().contains("by enough keys that still vote"));

    lab.as_admin(&["remove", "0"]).await.text();
    lab.stop(0);
    lab.cli(&["verify", &receipt])
        .await
        .fails(1, &["sound under the keys of epoch 0", "could have made this", "--renew"]);
    assert!(lab.cli(&["verify", &receipt, "--trust-retired-keys"]).await.text().contains("has retired those keys"));
    lab.cli(&["audit", &export]).await.fails(1, &["--trust-retired-keys"]);
    lab.cli(&["audit", &export, "--trust-retired-keys"]).await.text();

    lab.shell("sed 's/\"time\": 1/\"time\": 2/' receipt >forged; cp forged before").await.text();
    lab.cli(&["verify", &lab.file("forged"), "--renew"]).await.fails(1, &["does not hold its block"]);
    lab.shell("cmp forged before").await.text();
    lab.cli(&["verify", &receipt, "--renew", "--key", &stranger]).await.text();
    let verdict = lab.cli(&["verify", &receipt, "--json"]).await.json();
    assert!(verdict["epoch"] == 2 && verdict["signers"][0]["replica"] == 1, "{verdict}");
}
