//! No acknowledged write is lost, and none runs twice, whoever dies, in either mode.

use quorate_types::Height;
use quorate_types::membership::Mode;
use rustix::process::Signal;

use crate::lab::{Lab, edit, eventually};
use crate::load::Load;

macro_rules! in_both_modes {
    ($($test:ident,)*) => {
        in_both_modes!(pbft, Pbft, $($test)*);
        in_both_modes!(paxos, Paxos, $($test)*);
    };
    ($module:ident, $mode:ident, $($test:ident)*) => {
        mod $module {
            $(
                #[tokio::test]
                async fn $test() {
                    super::$test(super::Mode::$mode).await;
                }
            )*
        }
    };
}

in_both_modes! {
    the_primary_is_killed_under_load,
    two_primaries_in_a_row_are_killed,
    every_replica_is_killed_at_once_three_times,
    a_replica_returns_by_blocks_and_is_then_needed_for_every_quorum,
    a_replica_returns_by_snapshot_after_pruning_twice_and_keeps_it_across_a_restart,
    a_replica_whose_state_store_was_moved_away_is_refilled,
    sigterm_hands_over_and_stops_cleanly_and_a_frozen_replica_thaws,
    a_learner_follows_through_a_freeze_and_a_restart_and_makes_up_no_quorum,
}

async fn the_primary_is_killed_under_load(mode: Mode) {
    let mut lab = Lab::surviving(1, mode).started();
    let mut load = Load::on(&lab);
    load.progresses().await;
    let primary = lab.leader().await;
    lab.kill(primary);
    load.progresses().await;
    assert_ne!(lab.leader().await, primary);
    lab.start(primary);
    load.progresses().await;
    load.verify(&lab).await;
}

async fn two_primaries_in_a_row_are_killed(mode: Mode) {
    for wait_between in [true, false] {
        let mut lab = Lab::surviving(2, mode).started();
        let mut load = Load::on(&lab);
        load.progresses().await;
        let first = lab.leader().await;
        lab.kill(first);
        if wait_between {
            load.progresses().await;
        }
        let second = if wait_between { lab.leader().await } else { (first + 1) % lab.size };
        lab.kill(second);
        load.progresses().await;
        load.verify(&lab).await;
    }
}

async fn every_replica_is_killed_at_once_three_times(mode: Mode) {
    let mut lab = Lab::surviving(1, mode).started();
    let mut load = Load::on(&lab);
    for _ in 0..3 {
        load.progresses().await;
        (0..lab.size).for_each(|id| lab.replicas.signal(id, Signal::KILL).unwrap());
        (0..lab.size).for_each(|id| lab.kill(id));
        lab.start_all();
    }
    load.progresses().await;
    load.verify(&lab).await;
}

async fn a_replica_returns_by_blocks_and_is_then_needed_for_every_quorum(mode: Mode) {
    let mut lab = Lab::surviving(1, mode).started();
    let mut load = Load::on(&lab);
    load.progresses().await;
    lab.kill(2);
    load.progresses().await;
    load.progresses().await;
    lab.start(2);
    lab.kill(1);
    load.progresses().await;
    load.verify(&lab).await;
    assert!(lab.log(2).contains("fetched blocks") && lab.statuses().await[&2].first_block == Height(1));
}

async fn a_replica_returns_by_snapshot_after_pruning_twice_and_keeps_it_across_a_restart(mode: Mode) {
    let mut lab = Lab::surviving(1, mode);
    (0..lab.size).for_each(|id| edit(&lab.layout.node_file(id), |text| text + "retain_blocks = 2\n"));
    lab.start_all();
    let (mut load, client) = (Load::on(&lab), lab.client());
    for round in 1..=2u8 {
        load.progresses().await;
        lab.kill(2);
        // More than one chunk, and in the second round a key that the old state has and the new must not.
        client.run(quorate::Operation::delete([0, round - 1])).await.unwrap();
        let mut missed = 0;
        for key in 0..3 {
            missed = client.put([key, round], vec![round; 700_000]).await.unwrap();
        }
        let last_running = usize::from(lab.size) - 2;
        let pruned =
            async || lab.statuses().await.into_values().filter(|s| s.first_block > Height(missed)).nth(last_running);
        eventually("the blocks are pruned", pruned).await;
        lab.start(2);
        let installed = async || (lab.log(2).matches("installed snapshot").count() >= round.into()).then_some(());
        eventually("it installs a snapshot", installed).await;
    }
    lab.kill(2);
    lab.start(2);
    lab.kill(1);
    load.progresses().await;
    assert_eq!((client.get([0, 1]).await, client.get([2, 2]).await), (Ok(None), Ok(Some(vec![2; 700_000]))));
    load.verify(&lab).await;
}

async fn a_replica_whose_state_store_was_moved_away_is_refilled(mode: Mode) {
    let mut lab = Lab::surviving(1, mode).started();
    let mut load = Load::on(&lab);
    load.progresses().await;
    lab.kill(1);
    std::fs::remove_dir_all(lab.layout.node(1).join("data/state")).unwrap();
    lab.start(1);
    load.verify(&lab).await;
}

async fn sigterm_hands_over_and_stops_cleanly_and_a_frozen_replica_thaws(mode: Mode) {
    let mut lab = Lab::surviving(1, mode).started();
    let mut load = Load::on(&lab);
    load.progresses().await;
    lab.replicas.signal(2, Signal::STOP).unwrap();
    load.progresses().await;
    lab.replicas.signal(2, Signal::CONT).unwrap();
    let primary = lab.leader().await;
    assert!(lab.replicas.stop(primary, Signal::TERM).unwrap().success());
    assert!(lab.log(primary).contains("handing over") && lab.log(primary).trim_end().ends_with("stopped"));
    load.progresses().await;
    load.verify(&lab).await;
}

async fn a_learner_follows_through_a_freeze_and_a_restart_and_makes_up_no_quorum(mode: Mode) {
    let learner = mode.fewest_voters() as u16;
    let mut lab = Lab::prepared(learner, |spec| (spec.mode, spec.learners) = (mode, 1)).started();
    let mut load = Load::on(&lab);
    load.progresses().await;
    lab.replicas.signal(learner, Signal::STOP).unwrap();
    load.progresses().await;
    lab.kill(learner);
    lab.start(learner);
    load.verify(&lab).await;
    let reported = async || {
        Some(lab.cli(&["status", "--json"]).await.json()["replicas"][usize::from(learner)].take())
            .filter(|status| status["reachable"] == true)
    };
    let status = eventually("the learner answers", reported).await;
    assert!(status["learner"] == true && status["voting"] == false && status["first_block"] == 1, "{status}");

    (0..2).for_each(|id| lab.kill(id));
    lab.cli(&["kv", "put", "k", "v", "--timeout", "1s"]).await.fails(3, &["unknown"]);
    lab.cli(&["status", "--timeout", "1s"]).await.fails(3, &["a quorum is"]);
}

#[tokio::test]
async fn a_view_change_completes_at_every_size_from_two_to_ten() {
    for size in 2..=10 {
        let mut lab = Lab::running(size);
        let client = lab.client();
        assert_eq!(client.add("n", 1).await, Ok(1));
        let before = lab.level().await.leadership;
        lab.replicas.stop(before.leader, Signal::TERM).unwrap();
        lab.start(before.leader);
        assert_eq!(client.add("n", 1).await, Ok(2), "{size} replicas");
        assert!(lab.level().await.leadership.view > before.view, "{size} replicas");
    }
}

#[tokio::test]
async fn an_operation_that_does_not_decode_is_refused_alike_and_stops_no_restart() {
    let mut lab = Lab::running(4);
    let refusal = lab.client().run(quorate::Operation::custom(1, [0xff])).await.unwrap_err();
    assert!(refusal.to_string().contains("not a kv operation"), "{refusal}");
    (0..4).for_each(|id| lab.kill(id));
    lab.start_all();
    assert_eq!(lab.client().add("n", 1).await, Ok(1));
    assert!(lab.level().await.height >= Height(2));
}
