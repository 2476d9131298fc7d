//! Reads that PBFT answers without ordering.

use quorate_app::kv::{self, Op};
use quorate_sim::stage::{MOMENT, Stage, T, pruning, under_paxos};
use quorate_sim::{Amendment, Fault, Hosts, Plan, Traffic};
use quorate_types::message::{OpResult, Outcome, RequestId, SystemOp, ToClient, ToReplica};
use quorate_types::{Epoch, Event, Height, codec};

fn read(stage: &mut Stage) -> RequestId {
    stage.world.read(1, b"n".to_vec())
}

fn holding(count: &str) -> Vec<OpResult> {
    vec![OpResult::Value(codec::encode(&Some(count.as_bytes())))]
}

fn claim(stage: &mut Stage, host: usize, id: RequestId, epoch: u64, count: &str) {
    stage.world.reply(
        host,
        1,
        ToClient::Read(id, Epoch(epoch), Outcome::Ran { height: Height(1 << 40), results: holding(count) }),
    );
}

#[test]
fn a_read_makes_no_block_at_any_size_with_f_voters_down() {
    for replicas in 1..=7 {
        let mut stage = Stage::new(replicas);
        stage.write(2);
        (0..stage.world.members.faults().tolerated()).for_each(|down| stage.world.crash(replicas - 1 - down));
        let id = read(&mut stage);
        assert_eq!(stage.outcome(id, MOMENT), Outcome::Ran { height: Height(2), results: holding("2") });
        assert_eq!(stage.status(0).height, Height(2));
    }
}

#[test]
fn a_quorum_of_a_liar_and_two_voters_that_lag_never_gives_the_old_value() {
    let mut stage = Stage::new(4);
    stage.write(1);
    stage.run(MOMENT);
    stage.block(|_, to, traffic| to >= 2 && matches!(traffic, Traffic::Commit | Traffic::CatchUp));
    stage.write(1);
    stage.corrupt(0);
    let id = read(&mut stage);
    claim(&mut stage, 0, id, 0, "1");
    stage.run(MOMENT);
    assert!(stage.status(2).height == Height(1) && stage.world.users[1].requests[&id].is_none());
    stage.heal();
    assert_eq!(stage.outcome(id, T).results(), holding("2"));
    stage.settle();
}

#[test]
fn a_voter_that_restarts_still_waits_for_what_it_had_prepared() {
    let mut stage = Stage::new(4);
    stage.write(1);
    stage.run(MOMENT);
    stage.block(|_, to, traffic| to >= 2 && matches!(traffic, Traffic::Commit | Traffic::CatchUp));
    stage.write(1);
    (2..4).for_each(|host| stage.restart(host));
    stage.take_over(0);
    let id = read(&mut stage);
    claim(&mut stage, 0, id, 0, "1");
    stage.run(2 * MOMENT);
    assert!(stage.world.users[1].requests[&id].is_none());
}

#[test]
fn one_voters_word_counts_once_and_cannot_inflate_the_height() {
    let mut stage = Stage::new(4);
    stage.write(1);
    stage.run(MOMENT);
    let id = read(&mut stage);
    (0..3).for_each(|_| claim(&mut stage, 3, id, 0, "666"));
    assert_eq!(stage.outcome(id, MOMENT).results(), holding("1"));
    let id = read(&mut stage);
    claim(&mut stage, 3, id, 0, "1");
    assert_eq!(stage.outcome(id, MOMENT), Outcome::Ran { height: Height(1), results: holding("1") });
}

#[test]
fn answers_that_cannot_make_a_quorum_are_ordered_at_once() {
    let mut stage = Stage::new(4);
    stage.write(1);
    stage.run(MOMENT);
    let id = read(&mut stage);
    (2..4).for_each(|host| claim(&mut stage, host, id, 0, "0"));
    assert_eq!(stage.outcome(id, MOMENT), Outcome::Ran { height: Height(2), results: holding("1") });
}

#[test]
fn a_read_finishes_when_the_primary_starves_one_voter_and_never_answers() {
    let mut stage = Stage::new(4);
    stage.block(|from, to, _| (from, to) == (0, 3));
    stage.world.begin(0, Fault::Cut { from: Hosts::of([0]), to: Hosts::ALL, traffic: Some(Traffic::Reply) });
    stage.write(1);
    let id = read(&mut stage);
    assert_eq!(stage.outcome(id, 2 * T).results(), holding("1"));
}

#[test]
fn a_client_that_still_believes_in_paxos_takes_no_single_word_from_a_later_epoch() {
    let mut stage = Stage::planned(under_paxos(4));
    stage.write(1);
    stage.world.begin(0, Fault::Partition { side: Hosts::of([4 + 1]) });
    stage.amend(Amendment::SwitchMode);
    stage.write(1);
    stage.world.end(0);
    let id = read(&mut stage);
    claim(&mut stage, 3, id, 1, "1");
    assert_eq!(stage.outcome(id, 2 * T).results(), holding("2"));
}

#[test]
fn a_read_behind_the_install_of_a_paxos_snapshot_does_not_pass_for_a_paxos_leaders_word() {
    let mut stage = Stage::planned(pruning(Plan { disk_latency: 10, ..Plan::calm(4) }));
    stage.isolate(3);
    stage.write(4);
    stage.amend(Amendment::SwitchMode);
    stage.write(6);
    stage.run(3 * T);
    stage.heal();
    stage.within(5 * T, |world| world.hosts[3].events.iter().any(|it| matches!(it, Event::SnapshotStarted { .. })));
    stage.world.trace.0 = Some(Vec::new());
    let request = stage.world.sign(1, &Op::Get { key: b"n".to_vec() }, 9000);
    let installed = (0..T).find_map(|_| {
        stage.world.send_as_user(1, &[3], &ToReplica::Read(request.clone()));
        stage.run(1);
        let height = |event: &Event| if let Event::SnapshotInstalled { height } = event { Some(*height) } else { None };
        stage.world.hosts[3].events.iter().find_map(height)
    });
    stage.run(MOMENT);
    let was_sent = |epoch| {
        let reply = format!("reply in epoch {epoch}, from block {}", installed.unwrap());
        stage.world.trace.0.iter().flatten().any(|(_, _, text)| *text == reply)
    };
    assert_eq!([0, 1].map(was_sent), [true, false]);
}

#[test]
fn a_read_that_would_write_changes_nothing() {
    let mut stage = Stage::planned(Plan::calm(4));
    let request = stage.world.sign(1, &Op::Delete { key: b"n".to_vec() }, 9000);
    stage.world.send_as_user(1, &[0, 1, 2, 3], &ToReplica::Read(request));
    stage.run(T);
    assert!((0..4).all(|host| stage.status(host).height == Height::ZERO));
}

#[test]
fn a_read_waits_only_for_blocks_that_could_change_its_answer() {
    let add = |key: &str| (kv::ID, codec::encode(&Op::Add { key: key.into(), amount: 1 }));
    for (operation, waits, count) in [
        (add("other"), false, "1"),
        ((quorate_app::log::ID, Vec::new()), false, "1"),
        (add("n"), true, "2"),
        ((quorate_app::SYSTEM, codec::encode(&SystemOp::Governance)), true, "1"),
    ] {
        let mut stage = Stage::new(4);
        stage.write(1);
        stage.run(MOMENT);
        (2..4).for_each(|host| stage.world.begin(host, Fault::StuckWorker { host }));
        let write = stage.world.sign_counted(0, &[operation], 120_000);
        stage.world.submit(0, write.clone());
        stage.outcome(write.id(), MOMENT);
        let id = read(&mut stage);
        stage.run(MOMENT);
        assert_eq!(stage.world.users[1].requests[&id].is_none(), waits);
        (2..4).for_each(|number| stage.world.end(number));
        assert_eq!(stage.outcome(id, T), Outcome::Ran { height: Height(2), results: holding(count) });
    }
}
