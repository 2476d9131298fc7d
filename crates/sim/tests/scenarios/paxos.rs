//! Multi-Paxos: its cost, its recovery of old slots, and power cuts.

use quorate_consensus::paxos::synod::Proposal;
use quorate_consensus::paxos::{Message, Promises};
use quorate_consensus::{CertifiedBatch, Proof, pbft};
use quorate_replica::PeerMessage;
use quorate_sim::stage::{MOMENT, Stage, T, pruning, under_paxos, with_interval};
use quorate_sim::{Fault, Hosts, Plan, Traffic};
use quorate_types::limits::MAX_VOTERS;
use quorate_types::membership::Mode;
use quorate_types::message::{Batch, Outcome};
use quorate_types::{Epoch, Event, Height, Resignation, Timestamp, View};

#[test]
fn any_two_majorities_meet_and_one_survives_every_tolerated_crash() {
    for voters in 1..=MAX_VOTERS {
        let faults = Mode::Paxos.faults(voters);
        assert!(2 * faults.quorum() > voters && faults.quorum() + faults.tolerated() == voters);
        assert_eq!((faults.weak_quorum(), faults.warning().is_some()), (1, voters == 1 || voters % 2 == 0));
    }
}

#[test]
fn a_write_takes_one_round_trip_to_each_follower_and_no_phase_1() {
    for voters in [3, 5] {
        let mut stage = Stage::planned(under_paxos(voters));
        // The leader's word to the followers is not needed for the answer.
        stage.block(|_, _, traffic| traffic == Traffic::Commit);
        let before = stage.paxos_sent().len();
        stage.write(10);
        let sent = stage.paxos_sent().split_off(before);
        let count = |wanted: fn(&Message) -> bool| sent.iter().filter(|(_, message)| wanted(message)).count();
        let each = 10 * (voters - 1);
        assert_eq!(count(|message| matches!(message, Message::Accept { .. })), each);
        assert_eq!(count(|message| matches!(message, Message::Accepted(..))), each);
        assert_eq!((count(|message| matches!(message, Message::Decided(..))), sent.len()), (each, 3 * each));
    }
}

#[test]
fn an_acceptor_that_missed_the_prepare_still_refuses_an_older_ballot_even_after_a_restart() {
    for restart in [false, true] {
        let mut plan = under_paxos(3);
        // The script sends none.
        plan.settings.ignores_echoes = true;
        let mut stage = Stage::planned(plan);
        [0, 1].into_iter().for_each(|host| stage.take_over(host));
        let (x, y) = (stage.fresh_batch(0), stage.fresh_batch(1));
        stage.say_paxos(1, &[2], Message::Accept { ballot: View(100), slot: Height(1), batch: y.clone() });
        stage.run(MOMENT);
        if restart {
            stage.restart(2);
        }
        stage.say_paxos(0, &[2], Message::Accept { ballot: View(3), slot: Height(1), batch: x });
        stage.run(T);
        stage.say_paxos(0, &[2], Message::Prepare(View(102)));
        stage.run(MOMENT);
        let sent = stage.paxos_sent();
        assert!(sent.iter().any(|sent| matches!(sent, (2, Message::Refused { promised: View(100) }))));
        let recovered = [(Height(1), Proposal { ballot: View(100), value: y.digest() })];
        assert!(
            sent.iter().any(|sent| matches!(sent, (2, Message::Promise(promise)) if promise.accepted == recovered))
        );
    }
}

#[test]
fn a_candidate_that_restarts_never_uses_its_ballot_again() {
    let mut stage = Stage::planned(under_paxos(3));
    stage.block(|from, _, traffic| traffic == Traffic::ViewChange || (from != 0 && traffic == Traffic::Proposal));
    let mut ballots = Vec::new();
    for _ in 0..3 {
        stage.world.begin(0, Fault::CrashAfterSending { host: 0, traffic: Traffic::ViewChange });
        stage.restart(0);
        stage.within(20 * T, |world| world.hosts[0].status().is_none());
        let prepare = |sent| if let (0, Message::Prepare(ballot)) = sent { Some(ballot) } else { None };
        ballots.extend(stage.paxos_sent().into_iter().filter_map(prepare).next_back());
        stage.world.end(0);
    }
    assert!(ballots.len() == 3 && ballots.is_sorted_by(|a, b| a < b), "{ballots:?}");
}

#[test]
fn a_new_leader_keeps_what_was_accepted_fetches_its_batch_and_fills_the_gap() {
    let mut stage = Stage::planned(under_paxos(3));
    stage.take_over(0);
    let x = stage.fresh_batch(0);
    stage.say_paxos(0, &[2], Message::Accept { ballot: View(3), slot: Height(2), batch: x.clone() });
    stage.say_paxos(0, &[1, 2], Message::Resigned { ballot: View(3), why: Resignation::HandOver, successor: Some(1) });
    stage.within(T, |world| world.hosts[2].status().unwrap().height == Height(2));
    assert_eq!(
        (stage.executed(1, Height(1)), stage.executed(1, Height(2))),
        (Some(Batch::null().digest()), Some(x.digest()))
    );
    assert!(stage.noted(1, |event| *event == Event::BodyRecovered { slot: Height(2) }));
}

#[test]
fn a_leader_that_cannot_get_a_recovered_batch_gives_way_and_the_slot_is_filled() {
    let mut stage = Stage::planned(under_paxos(5));
    stage.block(|from, to, traffic| {
        traffic == Traffic::CatchUp || (from == 0 && traffic == Traffic::Proposal && to != 4)
    });
    stage.submit();
    stage.run(MOMENT);
    [0, 2, 3].into_iter().for_each(|host| stage.world.crash(host));
    stage.block(|from, _, traffic| traffic == Traffic::CatchUp || (from == 4 && traffic == Traffic::ViewChange));
    stage.world.start(2);
    let leader = stage.leader_among(&[1, 2], 20 * T);
    assert!(stage.noted(leader, |event| *event == Event::SlotCarried { slot: Height(1) }));
    stage.world.crash(4);
    stage.world.start(3);
    stage.within(30 * T, |world| world.users[0].is_finished());
}

#[test]
fn every_voter_losing_power_at_any_moment_loses_no_acknowledged_write() {
    for (voters, delay) in [1, 3].into_iter().flat_map(|voters| (0..16).map(move |delay| (voters, delay))) {
        let mut stage = Stage::planned(with_interval(Plan { seed: delay, ..under_paxos(voters) }, 2));
        stage.write(3);
        stage.submit();
        stage.run(delay / 2);
        if delay % 2 == 1 {
            stage.world.begin(1, Fault::HandOver);
            stage.run(delay / 2);
        }
        stage.world.begin(0, Fault::Crash { hosts: Hosts::ALL });
        stage.world.end(0);
        stage.write(1);
        stage.settle();
    }
}

#[test]
fn a_lone_voter_whose_sync_fails_acknowledges_nothing() {
    let mut stage = Stage::planned(under_paxos(1));
    stage.world.begin(0, Fault::FailedSync { host: 0, votes: true });
    let id = stage.submit();
    stage.run(T);
    assert!(stage.world.hosts[0].status().is_none() && stage.world.users[0].requests[&id].is_none());
    stage.world.end(0);
    assert!(matches!(stage.outcome(id, T), Outcome::Ran { .. }));
}

#[test]
fn checkpoints_free_the_votes_and_a_voter_returns_by_snapshot() {
    let mut stage = Stage::planned(pruning(under_paxos(3)));
    stage.world.crash(2);
    stage.write(21);
    stage.run(T / 2);
    // The starts, the stamps, the promise, the stable certificate, and slot 21.
    assert_eq!(stage.world.hosts[1].disk.records().len(), 5);
    stage.run(3 * T);
    stage.world.start(2);
    stage.world.crash(1);
    stage.write(10);
    assert!(stage.noted(2, |event| matches!(event, Event::SnapshotInstalled { .. })));
}

#[test]
fn neither_mode_takes_the_others_messages_or_proofs() {
    let mut stage = Stage::new(4);
    stage.take_over(0);
    let batch = stage.fresh_batch(0);
    stage.say_paxos(0, &[1], Message::Decided(Height(1), batch.digest()));
    stage.world.send(
        0,
        &[1],
        &PeerMessage::Blocks(vec![CertifiedBatch { slot: Height(1), batch, proof: Proof::Paxos(Epoch::FIRST) }]),
    );
    stage.run(MOMENT);
    assert_eq!(stage.status(1).dropped.forged, 2);

    let mut stage = Stage::planned(under_paxos(3));
    stage.take_over(0);
    stage.say(0, &[1], pbft::Message::Status(Default::default()));
    let far = vec![(Height::MAX, Proposal { ballot: View(3), value: Default::default() })];
    stage.say_paxos(
        0,
        &[1],
        Message::Promise(Promises { ballot: View(4), decided: Height::ZERO, accepted: far, clock: Timestamp::ZERO }),
    );
    stage.say_paxos(0, &[1], Message::Prepare(View::MAX));
    stage.run(MOMENT);
    assert_eq!(stage.status(1).dropped.forged, 3);
}
