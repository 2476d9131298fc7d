//! Reads that are not ordered cost nothing, and are never stale.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use quorate_consensus::Reads;
use quorate_consensus::paxos::Message;
use quorate_sim::stage::{MOMENT, Stage, T, leads, under_paxos};
use quorate_sim::{Fault, Hosts, Plan, Traffic};
use quorate_types::limits::MAX_READS;
use quorate_types::membership::Lease;
use quorate_types::message::{OpResult, Outcome, RequestId, ToReplica};
use quorate_types::{Event, Height, Millis, Timestamp, codec};

/// The host of client 1, among three replicas.
const READER: usize = 4;

fn planned(reads: Reads, length: Millis) -> Plan {
    let mut plan = under_paxos(3);
    (plan.settings.tuning.reads, plan.rules.lease) = (reads, Lease { length, margin: length / 10 });
    plan
}

fn read(stage: &mut Stage) -> RequestId {
    stage.world.read(1, b"n".to_vec())
}

#[track_caller]
fn count_in(outcome: Outcome) -> Option<String> {
    let Outcome::Ran { results, .. } = outcome else { panic!("{outcome:?}") };
    let [OpResult::Value(value)] = &results[..] else { panic!("{results:?}") };
    codec::decode(value).unwrap()
}

fn answered(stage: &Stage, id: RequestId) -> bool {
    stage.world.users[1].requests[&id].is_some()
}

fn strand_reader_with_replica_0(stage: &mut Stage) {
    stage.world.begin(9, Fault::Partition { side: Hosts::of([0, READER]) });
}

/// Every message between replicas in one second, heartbeats too.
fn messages_with(reads: Reads, count: usize) -> usize {
    let mut stage = Stage::planned(planned(reads, 500));
    stage.write(1);
    stage.run(3 * T);
    let (messages, end) = (Rc::new(Cell::new(0)), stage.world.now + T);
    let counter = messages.clone();
    stage.allow(move |_, _, _| counter.replace(counter.get() + 1) < usize::MAX);
    for _ in 0..count {
        let id = read(&mut stage);
        assert_eq!(count_in(stage.outcome(id, MOMENT)).as_deref(), Some("1"));
    }
    stage.run(end - stage.world.now);
    assert_eq!(stage.status(0).height, Height(1));
    messages.get()
}

#[test]
fn a_lease_read_sends_no_message_to_a_peer_and_a_quorum_read_takes_one_round_trip() {
    let idle = messages_with(Reads::Lease, 0);
    assert_eq!(messages_with(Reads::Lease, 40), idle);
    assert_eq!(messages_with(Reads::Quorum, 40), idle + 40 * 2 * 2);
}

#[test]
fn a_restarted_voter_waits_out_a_whole_lease() {
    let mut stage = Stage::planned(planned(Reads::Lease, 10 * T));
    stage.block(|from, to, _| from + to == 2);
    stage.run(11 * T);
    stage.restart(1);
    strand_reader_with_replica_0(&mut stage);
    let write = stage.submit();
    for _ in 0..8 {
        let id = read(&mut stage);
        stage.run(T / 10);
        assert_eq!(count_in(stage.outcome(id, 0)), None);
    }
    stage.run(9 * T);
    assert!(!leads(&stage.world, 1) && !leads(&stage.world, 2));
    stage.outcome(write, T);
}

#[test]
fn a_leader_that_wakes_from_a_pause_has_lost_its_lease_before_its_first_tick() {
    let mut stage = Stage::planned(planned(Reads::Lease, 500));
    strand_reader_with_replica_0(&mut stage);
    stage.world.begin(0, Fault::Pause { host: 0 });
    stage.write(1);
    let id = read(&mut stage);
    stage.world.end(0);
    stage.run(5 * T);
    assert!(!answered(&stage, id));
    stage.world.end(9);
    assert_eq!(count_in(stage.outcome(id, 2 * T)).as_deref(), Some("1"));
}

/// Keeps the grants that replica 0 would have had, with their senders.
fn hold_grants(stage: &mut Stage) -> Rc<RefCell<Vec<(usize, Message)>>> {
    let held = Rc::new(RefCell::new(Vec::new()));
    let keeper = held.clone();
    stage.allow(move |from, to, message| {
        let grant = message.as_paxos().filter(|message| to == 0 && matches!(message, Message::Grant { .. }));
        keeper.borrow_mut().extend(grant.map(|grant| (from, grant.clone())));
        grant.is_none()
    });
    held
}

/// Lets only the held grants through to replica 0, and only its answers through to the reader.
fn release(stage: &mut Stage, held: &RefCell<Vec<(usize, Message)>>) {
    stage
        .allow(|from, to, message| from != 0 && (to != 0 || matches!(message.as_paxos(), Some(Message::Grant { .. }))));
    stage.world.begin(8, Fault::Cut { from: Hosts::of([READER]), to: Hosts::of([1, 2]), traffic: None });
    stage.world.end(9);
    assert!(!held.borrow().is_empty());
    held.take().into_iter().for_each(|(from, grant)| stage.say_paxos(from, &[0], grant));
    stage.run(T / 2);
}

#[test]
fn a_leader_that_has_handed_over_cannot_revive_its_lease_with_old_grants() {
    let mut stage = Stage::planned(planned(Reads::Lease, 10 * T));
    let held = hold_grants(&mut stage);
    stage.run(T / 5);
    stage.block(|_, to, _| to == 0);
    stage.world.begin(0, Fault::HandOver);
    stage.run(3);
    strand_reader_with_replica_0(&mut stage);
    stage.write(1);
    let id = read(&mut stage);
    release(&mut stage, &held);
    assert!(!answered(&stage, id));
}

#[test]
fn grants_from_before_a_read_began_do_not_confirm_it() {
    let mut stage = Stage::planned(planned(Reads::Quorum, 500));
    let held = hold_grants(&mut stage);
    let early = read(&mut stage);
    stage.run(MOMENT);
    stage.world.begin(0, Fault::Pause { host: 0 });
    strand_reader_with_replica_0(&mut stage);
    stage.write(1);
    stage.world.end(0);
    let late = read(&mut stage);
    stage.run(MOMENT);
    release(&mut stage, &held);
    assert!(answered(&stage, early) && !answered(&stage, late));
}

#[test]
fn a_new_leader_runs_every_recovered_slot_before_it_reads() {
    let mut stage = Stage::planned(planned(Reads::Lease, 500));
    stage.block(|_, _, traffic| matches!(traffic, Traffic::Commit | Traffic::CatchUp));
    stage.write(1);
    stage.world.crash(0);
    stage.block(|_, _, traffic| traffic == Traffic::Prepare);
    let leader = stage.leader_among(&[1, 2], T);
    stage.run(MOMENT);
    let id = read(&mut stage);
    stage.run(MOMENT);
    assert!(stage.status(leader).height == Height::ZERO && !answered(&stage, id));
    stage.heal();
    assert_eq!(count_in(stage.outcome(id, T)).as_deref(), Some("1"));
}

#[test]
fn a_write_sent_as_a_read_changes_nothing() {
    let mut stage = Stage::planned(under_paxos(3));
    let write = stage.increment(0);
    stage.world.send_as_user(0, &[0], &ToReplica::Read(write));
    stage.run(MOMENT);
    let id = read(&mut stage);
    assert_eq!((count_in(stage.outcome(id, MOMENT)), stage.status(0).height), (None, Height::ZERO));
}

#[test]
fn reads_that_cannot_be_confirmed_are_bounded() {
    let mut stage = Stage::planned(planned(Reads::Quorum, 500));
    stage.isolate(0);
    let request = ToReplica::Read(stage.increment(0));
    (0..=MAX_READS).for_each(|_| stage.world.send_as_user(0, &[0], &request));
    stage.run(T / 5);
    assert!(stage.noted(0, |event| *event == Event::Busy));
}

#[test]
fn a_tick_is_within_half_of_its_length_whatever_the_clock_says_and_lands_on_a_whole_one() {
    for (tick, wall) in [10, 15, 100].into_iter().flat_map(|tick| (0..300).map(move |wall| (tick, wall))) {
        let wait = quorate_types::until_next_tick(tick, Timestamp(wall));
        assert!((wall + wait).is_multiple_of(tick) && (tick..=3 * tick).contains(&(2 * wait)), "{tick} {wall}");
    }
}
