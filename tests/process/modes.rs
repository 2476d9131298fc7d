//! What users meet only with Paxos, or when the two modes are mixed up.

use std::fs;

use futures_util::future::join_all;
use quorate_types::membership::Mode;
use rustix::process::Signal;

use crate::lab::{Lab, edit, eventually, finish, quorate};

#[tokio::test]
async fn init_makes_three_voters_by_default_and_warns_of_an_even_number() {
    let folder = tempfile::tempdir().unwrap();
    let init = async |name: &str, more: &[&str]| {
        let mut command = quorate(&["init", "--json", "--mode", "paxos"]);
        command.arg(folder.path().join(name)).args(more);
        finish(command).await
    };
    let odd = init("odd", &["--learners", "1"]).await;
    let made = odd.json();
    assert!(made["mode"] == "paxos" && made["voters"] == 3 && made["learners"] == 1 && made["tolerated_faults"] == 1);
    assert!(odd.stderr.is_empty() && folder.path().join("odd/node-3/node.toml").exists());
    init("even", &["--replicas", "4"]).await.fails(0, &["warning", "4 voters tolerate no more faults than 3"]);
}

#[tokio::test]
async fn a_node_or_a_client_whose_file_gives_the_other_mode_is_refused_by_name() {
    let mut lab = Lab::running(4);
    lab.level().await;
    lab.kill(3);
    edit(&lab.layout.cluster_file(), |text| text.replace("pbft", "paxos"));
    lab.run_once(3, &[]).await.fails(2, &["votes", "in pbft mode", "mode = \"paxos\""]);
    lab.cli(&["kv", "get", "k"]).await.fails(2, &["another mode"]);
}

#[tokio::test]
async fn reads_see_each_write_and_make_no_block_with_leases_or_with_quorums() {
    for reads in ["lease", "quorum"] {
        let lab = Lab::surviving(1, Mode::Paxos);
        (0..3).for_each(|id| edit(&lab.layout.node_file(id), |text| format!("{text}reads = '{reads}'\n")));
        let lab = lab.started();
        let (writer, reader) = (lab.client(), lab.client());
        for count in 1..=50 {
            writer.add("n", 1).await.unwrap();
            assert_eq!(reader.get("n").await, Ok(Some(count.to_string().into_bytes())));
        }
        writer.put("big", vec![7; 1_000_000]).await.unwrap();
        for value in join_all((0..12).map(|_| reader.get("big"))).await {
            assert_eq!(value, Ok(Some(vec![7; 1_000_000])));
        }
        // A read that meets a slow moment is ordered, so one run without a block is what can be asked for.
        eventually("twenty reads make no block", async || {
            let before = lab.level().await.height;
            for _ in 0..20 {
                assert_eq!(reader.run(quorate::Operation::scan("n", "", 5)).await.unwrap().result.entries.len(), 1);
            }
            (lab.level().await.height == before).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn a_deposed_leader_with_no_majority_gives_exit_3_and_never_its_old_value() {
    let mut lab = Lab::surviving(1, Mode::Paxos).started();
    lab.cli(&["kv", "put", "k", "old"]).await.text();
    let deposed = lab.leader().await;
    lab.replicas.signal(deposed, Signal::STOP).unwrap();
    lab.cli(&["kv", "put", "k", "new"]).await.text();
    (0..3).filter(|&id| id != deposed).for_each(|id| lab.kill(id));
    lab.replicas.signal(deposed, Signal::CONT).unwrap();
    lab.cli(&["kv", "get", "k", "--timeout", "2s"]).await.fails(3, &["no quorum"]);
    lab.cli(&["kv", "put", "other", "v", "--timeout", "1s"]).await.fails(3, &["unknown"]);
    lab.start((deposed + 1) % 3);
    assert_eq!(lab.cli(&["kv", "get", "k"]).await.text(), "new\n");
}

#[tokio::test]
async fn a_voter_with_a_damaged_log_stays_out_and_its_write_survives_on_the_other() {
    let mut lab = Lab::surviving(1, Mode::Paxos);
    (0..2).for_each(|id| lab.start(id));
    lab.cli(&["kv", "put", "k", "kept"]).await.text();
    (0..2).for_each(|id| lab.kill(id));
    let mut bytes = fs::read(lab.vote_log(1)).unwrap();
    bytes[10] ^= 1;
    fs::write(lab.vote_log(1), bytes).unwrap();
    (1..3).for_each(|id| lab.start(id));
    lab.logs(1, "and this replica rejoins").await;
    lab.cli(&["kv", "get", "k", "--timeout", "1s"]).await.fails(3, &["no quorum"]);
    lab.start(0);
    assert_eq!(lab.cli(&["kv", "get", "k"]).await.text(), "kept\n");
}
