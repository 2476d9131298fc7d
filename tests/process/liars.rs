//! `run --byzantine`, and the evidence that it leaves.

use crate::lab::{Lab, edit, eventually};

pub fn with_liar(liar: u16, kind: &str) -> Lab {
    let mut lab = Lab::prepared(4, |spec| spec.testnet = true);
    for id in 0..4 {
        lab.replicas.start(id, &["--byzantine", kind][..if id == liar { 2 } else { 0 }]).unwrap();
    }
    lab
}

#[tokio::test]
async fn byzantine_is_refused_outside_a_testnet_and_for_an_unknown_kind() {
    let lab = Lab::prepared(4, |_| {});
    lab.run_once(0, &["--byzantine", "silent"]).await.fails(2, &["--testnet"]);
    lab.run_once(0, &["--byzantine", "sulk"]).await.fails(2, &["equivocate", "collude"]);
}

#[tokio::test]
async fn a_client_gets_true_results_past_a_primary_that_lies_equivocates_or_censors() {
    for kind in ["lie", "equivocate", "censor"] {
        let lab = with_liar(0, kind);
        let client = lab.client();
        for sum in 1..=10 {
            assert_eq!(client.add("n", 1).await, Ok(sum), "with {kind}");
        }
    }
}

#[tokio::test]
async fn a_double_voter_leaves_evidence_that_survives_a_restart_and_verifies_offline() {
    let mut lab = with_liar(2, "double-vote");
    let (client, file) = (lab.client(), lab.scratch("evidence.json"));
    eventually("it is accused", async || {
        client.add("n", 1).await.unwrap();
        lab.log(1).contains("replica 2 signed twice").then_some(())
    })
    .await;
    // With the liar gone, a write needs a vote from replica 1, which is synced after its evidence.
    lab.kill(2);
    client.add("n", 1).await.unwrap();
    lab.replicas.shut_down();
    [0, 1, 3].into_iter().for_each(|id| lab.start(id));
    let listed = lab.cli(&["evidence", "--json", "--export", file.to_str().unwrap()]).await.json();
    let proofs = listed["evidence"].as_array().unwrap();
    assert!(!proofs.is_empty() && proofs.iter().all(|proof| proof["culprit"] == 2));
    lab.replicas.shut_down();

    let verify = ["verify", file.to_str().unwrap()];
    assert!(lab.cli(&verify).await.text().contains("replica 2 signed two different"));
    Lab::prepared(4, |_| {}).cli(&verify).await.fails(1, &["another cluster"]);
    edit(&file, |text| {
        let mut document: serde_json::Value = serde_json::from_str(&text).unwrap();
        let proof = document["proofs"][0].as_str().unwrap();
        document["proofs"][0] = format!("{}{}", &proof[..proof.len() - 64], "0".repeat(64)).into();
        document.to_string()
    });
    lab.cli(&verify).await.fails(1, &["does not verify"]);
    edit(&file, |_| "{}".into());
    lab.cli(&verify).await.fails(1, &["malformed"]);
}
