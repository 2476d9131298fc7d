//! `log follow`, and the follower behind it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use quorate::{Error, Operation};
use quorate_types::membership::Mode;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::lab::{Lab, edit, eventually, quorate};
use crate::liars::with_liar;

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_has_no_gap_or_repeat_while_each_replica_is_lost_in_turn() {
    for mode in [Mode::Pbft, Mode::Paxos] {
        let mut lab = Lab::surviving(1, mode).started();
        let (client, mut records) = (lab.client(), vec!["first".to_owned()]);
        client.append("first").await.unwrap();
        let mut follow = quorate(&["log", "follow", "--json", "--timeout", "90s"]);
        follow.env("QUORATE_CLUSTER", lab.layout.cluster_file()).env("QUORATE_KEY", lab.layout.client_key());
        let mut follow = follow.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(follow.stdout.take().unwrap()).lines();
        let (mut height, mut seen) = (0, Vec::new());
        for lost in 0..lab.size {
            lab.kill(lost);
            for number in 0..3 {
                records.push(format!("{lost}.{number}"));
                client.append(records.last().unwrap().clone()).await.unwrap();
            }
            while seen.len() < records.len() {
                let block: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
                height += 1;
                assert_eq!(block["height"], height);
                seen.extend(
                    block["operations"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|each| each["record"].as_str().unwrap().to_owned()),
                );
            }
            lab.start(lost);
            lab.level().await;
        }
        kill_process(Pid::from_child(&follow), Signal::INT).unwrap();
        assert!(follow.wait().unwrap().success());
        assert_eq!(seen, records);
    }
}

#[tokio::test]
async fn a_liar_neither_alters_nor_stalls_a_stream_even_of_blocks_larger_than_a_frame() {
    let lab = with_liar(0, "lie");
    let (client, mut follower) = (lab.client(), lab.archive().follow(1));
    client.put("big", vec![7; 1_000_000]).await.unwrap();
    futures_util::future::try_join_all((0..12).map(|_| client.prove(Operation::get("big")))).await.unwrap();
    let (last, mut values) = (client.append("end").await.unwrap(), 0);
    for height in 1..=last {
        let block = follower.next().await.unwrap();
        assert_eq!(block.height(), height);
        values += block
            .operations()
            .filter(|each| matches!(each.result, quorate::OpResult::Value(value) if value[5..] == [7; 1_000_000]))
            .count();
    }
    assert!(values >= 12);
}

#[tokio::test]
async fn a_pruned_height_is_an_error_that_names_the_first_one_kept() {
    let lab = Lab::prepared(4, |_| {});
    (0..4).for_each(|id| edit(&lab.layout.node_file(id), |text| text + "retain_blocks = 4\n"));
    let lab = lab.started();
    let client = lab.client();
    let early = client.run(Operation::append("early")).await.unwrap();
    while client.append("more").await.unwrap() < 24 {}
    let first = eventually("every replica has pruned as far as it will", async || {
        let statuses = Vec::from_iter(lab.statuses().await.into_values());
        let settled = statuses.len() == 4
            && statuses.iter().all(|its| its.first_block + 4 >= statuses[0].height && its.head == statuses[0].head);
        settled.then(|| statuses[0].first_block).filter(|first| statuses.iter().all(|its| its.first_block == *first))
    })
    .await;
    let (named, file) = (format!("the first one kept is {first}"), lab.file("chain"));
    lab.cli(&["log", "follow"]).await.fails(1, &[&named]);
    lab.cli(&["export", &file]).await.fails(1, &[&named]);
    assert_eq!(lab.archive().receipt(early.request).await.err(), Some(Error::Pruned { first_kept: first.0 }));
    assert_eq!(lab.archive().follow(first.0).next().await.unwrap().height(), first.0);
    lab.cli(&["export", &file, "--from", &first.to_string()]).await.text();
    assert!(lab.cli(&["audit", &file]).await.text().contains("NOT replayed"));
}
