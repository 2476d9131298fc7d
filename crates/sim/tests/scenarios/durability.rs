//! Power cuts, which lose whatever was not synced.

use quorate_sim::stage::{MOMENT, Stage, T, with_interval};
use quorate_sim::{Fault, Hosts, Plan, Traffic};
use quorate_types::{Height, View};

#[test]
fn a_replica_that_crashes_after_voting_repeats_its_vote_and_never_signs_another() {
    for traffic in [Traffic::Prepare, Traffic::Commit] {
        let mut stage = Stage::new(4);
        stage.take_over(0);
        let (x, y) = (stage.fresh_batch(0), stage.fresh_batch(0));
        stage.world.begin(0, Fault::CrashAfterSending { host: 1, traffic });
        let vote = stage.propose(0, &[1, 2], (View::FIRST, Height(1)), &x);
        stage.run(MOMENT);
        let before = stage.prepares_by(1).len();
        stage.world.end(0);
        stage.propose(0, &[1, 3], (View::FIRST, Height(1)), &y);
        stage.run(MOMENT);
        assert!(stage.prepares_by(1).len() > before && stage.prepares_by(1).iter().all(|sent| *sent == vote));
        stage.write(1);
        stage.settle();
    }
}

#[test]
fn a_restarted_primary_never_uses_a_slot_twice() {
    let mut stage = Stage::new(4);
    stage.world.begin(0, Fault::CrashAfterSending { host: 0, traffic: Traffic::Proposal });
    stage.submit();
    stage.run(MOMENT);
    stage.isolate(0);
    stage.world.end(0);
    stage.submit();
    stage.run(MOMENT);
    stage.heal();
    stage.settle();
    assert_eq!(stage.view(1), Some(View(0)));
}

#[test]
fn every_replica_losing_power_at_any_moment_of_a_write_or_a_view_change_loses_nothing() {
    let mut caught_changing = 0;
    for (seed, delay) in (0..3).flat_map(|seed| (0..14).map(move |delay| (seed, delay))) {
        let mut stage = Stage::planned(with_interval(Plan { seed, ..Plan::calm(4) }, 2));
        stage.write(3);
        stage.submit();
        stage.run(seed * 3);
        stage.complain(&[2, 3], View::FIRST);
        stage.run(delay);
        stage.world.begin(0, Fault::Crash { hosts: Hosts::ALL });
        stage.world.end(0);
        caught_changing += (0..4).filter(|&host| stage.view(host).is_none()).count();
        stage.write(1);
        stage.settle();
    }
    assert!(caught_changing > 0);
}

#[test]
fn a_replica_that_restarts_in_mid_change_does_not_go_back_to_the_old_view() {
    let mut stage = Stage::new(4);
    stage.corrupt(0);
    stage.block(|_, to, traffic| traffic == Traffic::Complaint && to != 3);
    stage.complain(&[1, 2], View::FIRST);
    stage.run(MOMENT);
    stage.restart(3);
    stage.write(1);
    assert_eq!((stage.view(3), stage.prepares_by(3)), (None, vec![]));
    stage.heal();
    stage.run(T);
    assert!((0..4).all(|host| stage.view(host) == Some(View(1))));
}

#[test]
fn a_failed_sync_sends_nothing_that_waited_for_it() {
    let mut stage = Stage::new(4);
    stage.world.begin(0, Fault::FailedSync { host: 1, votes: true });
    stage.write(2);
    assert!(stage.world.hosts[1].status().is_none() && stage.prepares_by(1).is_empty());
    stage.world.end(0);
    stage.settle();
}

#[test]
fn a_primary_whose_disk_stalls_is_replaced() {
    let mut stage = Stage::new(4);
    stage.world.begin(0, Fault::SlowDisk { host: 0, up_to: 1_000_000 });
    let id = stage.submit();
    stage.outcome(id, 3 * T / 2);
    assert_eq!(stage.view(2), Some(View(1)));
}

#[test]
fn state_and_its_height_survive_two_hundred_power_cuts_together() {
    let mut stage = Stage::planned(with_interval(Plan::calm(4), 8));
    stage.world.users.iter_mut().for_each(|user| user.quota = 40);
    for cut in 0..200 {
        stage.run(37 + cut as u64 % 50);
        stage.restart(cut * 7 % 4);
    }
    stage.settle();
    assert!(stage.world.marks.0["crash lost unsynced state"] > 10);
}
