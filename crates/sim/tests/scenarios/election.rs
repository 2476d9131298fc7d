//! Paxos settles on one leader that can commit.

use quorate_replica::Disk;
use quorate_sim::stage::{MOMENT, Stage, T, leads, under_paxos, with_interval};
use quorate_sim::world::START_TIME;
use quorate_sim::{Fault, HostId, Hosts, Plan, Traffic};
use quorate_types::message::Outcome;
use quorate_types::{Event, Height, Resignation, View};

fn ballots(stage: &Stage, host: HostId) -> Vec<View> {
    let raised = |event: &Event| if let Event::Campaigning { ballot } = event { Some(*ballot) } else { None };
    stage.world.hosts[host].events.iter().filter_map(raised).collect()
}

fn resigned(stage: &Stage, host: HostId, wanted: Resignation) -> bool {
    stage.noted(host, |event| matches!(event, Event::Resigned { why, .. } if *why == wanted))
}

#[test]
fn a_dead_leader_is_replaced_within_a_timeout_and_does_not_disturb_when_it_returns() {
    for seed in 0..20 {
        let mut stage = Stage::planned(Plan { seed, ..under_paxos(3) });
        stage.write(1);
        stage.world.crash(0);
        let id = stage.submit();
        stage.outcome(id, T);
        let leader = stage.leader_among(&[1, 2], 0);
        stage.world.start(0);
        stage.run(3 * T);
        assert!(leads(&stage.world, leader) && ballots(&stage, 0) == [View(3)]);
    }
}

#[test]
fn two_proposers_outbid_each_other_until_the_back_off_gives_one_time_to_finish() {
    let mut duels = 0;
    for seed in 0..10 {
        let mut stage = Stage::planned(Plan { seed, ..under_paxos(3) });
        stage.run(3 * T);
        // Promises take far longer than a voter first waits, and go on doing so.
        stage.world.begin(0, Fault::Lag { from: Hosts::ALL, traffic: Traffic::NewView, by: 5 * T });
        stage.world.crash(0);
        let (mut raised_at, mut highest) = (Vec::new(), View(3));
        stage.within(60 * T, |world| {
            let view =
                [1, 2].map(|host| world.hosts[host].status().unwrap().leadership.view).into_iter().max().unwrap();
            if view > highest {
                highest = view;
                raised_at.push(world.now);
            }
            leads(world, 1) || leads(world, 2)
        });
        let gaps: Vec<_> = raised_at.array_windows().map(|[a, b]| b - a).collect();
        assert!(gaps.len() >= 2 && gaps[gaps.len() - 1] > 2 * gaps[0], "{gaps:?}");
        let (first, second) = (ballots(&stage, 1), ballots(&stage, 2));
        let outbids = |a: &[View], b: &[View]| a.iter().any(|high| b.iter().any(|low| low < high));
        duels += usize::from(outbids(&first, &second) && outbids(&second, &first));

        stage.write(3);
        stage.run(30 * T);
        assert_eq!((ballots(&stage, 1), ballots(&stage, 2)), (first, second));
    }
    assert!(duels >= 5, "{duels}");
}

#[test]
fn a_follower_cut_off_from_the_leader_alone_raises_no_ballot_and_keeps_up() {
    let mut stage = Stage::planned(under_paxos(3));
    stage.block(|from, to, _| from + to == 2);
    stage.world.users[0].quota = 60;
    stage.run(30 * T);
    assert!(leads(&stage.world, 0) && ballots(&stage, 0) == [View(3)]);
    assert!(ballots(&stage, 1).is_empty() && ballots(&stage, 2).is_empty());
    assert_eq!(stage.status(2).head, stage.status(0).head);
}

#[test]
fn the_only_voter_that_reaches_a_majority_takes_over_though_it_is_behind() {
    let mut stage = Stage::planned(with_interval(under_paxos(5), 2));
    stage.isolate(4);
    stage.write(20);
    stage.block(|from, to, _| from != 4 && to != 4);
    let id = stage.submit();
    assert!(matches!(stage.outcome(id, 3 * T), Outcome::Ran { height: Height(21..), .. }));
    assert!(leads(&stage.world, 4) && resigned(&stage, 0, Resignation::NoMajority));
}

#[test]
fn a_leader_that_is_heard_but_hears_nothing_gives_way() {
    let mut stage = Stage::planned(under_paxos(3));
    stage.block(|_, to, _| to == 0);
    stage.leader_among(&[1, 2], 2 * T);
    stage.write(1);
}

#[test]
fn a_leader_whose_disk_stalls_is_replaced_while_its_network_works() {
    let mut stage = Stage::planned(under_paxos(3));
    stage.world.begin(0, Fault::SlowDisk { host: 0, up_to: 1_000_000 });
    let id = stage.submit();
    stage.outcome(id, 3 * T / 2);
    let leader = stage.leader_among(&[1, 2], 0);
    stage.write(100);
    assert!(leads(&stage.world, leader));
}

#[test]
fn a_leader_that_shuts_down_hands_over_without_waiting_for_its_lease() {
    let mut plan = under_paxos(3);
    (plan.rules.lease.length, plan.rules.lease.margin) = (10 * T, T);
    let mut stage = Stage::planned(plan);
    stage.write(1);
    stage.world.begin(0, Fault::HandOver);
    stage.leader_among(&[1, 2], MOMENT);
    stage.world.crash(0);
    let id = stage.submit();
    stage.outcome(id, MOMENT);
}

#[test]
fn a_leader_ignores_a_leap_ahead_and_resigns_after_one_back_so_block_time_stays_true() {
    for offset in [1_000_000_000, -1_000_000_000] {
        let mut stage = Stage::planned(under_paxos(3));
        stage.write(1);
        stage.world.begin(0, Fault::Clock { host: 0, offset });
        stage.write(2);
        assert_eq!(resigned(&stage, 0, Resignation::WrongClock), offset < 0);
        stage.settle();
        assert!(stage.world.hosts[1].disk.tip().unwrap().unwrap().header.time <= START_TIME + stage.world.now);
    }
}

#[test]
fn writes_resume_within_a_timeout_however_long_the_majority_was_away() {
    let mut stage = Stage::planned(under_paxos(3));
    stage.run(3 * T);
    stage.block(|_, _, _| true);
    let id = stage.submit();
    stage.run(60 * T);
    stage.heal();
    stage.outcome(id, T);
}

#[test]
fn voters_with_wrong_clocks_do_not_keep_handing_over_to_each_other() {
    let mut stage = Stage::planned(under_paxos(5));
    for host in [1, 2] {
        stage.world.begin(host, Fault::Clock { host, offset: -1_000_000 });
    }
    stage.world.begin(0, Fault::HandOver);
    stage.leader_among(&[1], MOMENT);
    let id = stage.submit();
    stage.outcome(id, 3 * T);
    assert!(leads(&stage.world, 3));
}

#[test]
fn an_outage_caused_by_a_wrong_clock_does_not_lengthen_the_recovery() {
    let mut stage = Stage::planned(under_paxos(3));
    stage.world.crash(2);
    stage.world.begin(0, Fault::Clock { host: 1, offset: 1_000_000 });
    stage.run(T);
    let id = stage.submit();
    stage.run(50 * T);
    stage.world.start(2);
    stage.outcome(id, 3 * T);
}

#[test]
fn a_leader_that_cannot_propose_gives_way_even_if_clients_reach_only_its_followers() {
    let mut stage = Stage::planned(under_paxos(3));
    stage.world.begin(0, Fault::Clock { host: 0, offset: 1_000_000 });
    stage.world.begin(1, Fault::Cut { from: Hosts::of([3]), to: Hosts::of([0]), traffic: None });
    let id = stage.submit();
    stage.outcome(id, 3 * T);
}

#[test]
fn a_leader_that_commits_but_cannot_execute_gives_way() {
    let mut stage = Stage::planned(under_paxos(3));
    stage.world.begin(0, Fault::StuckWorker { host: 0 });
    stage.submit();
    stage.leader_among(&[1, 2], 3 * T / 2);
    assert!(resigned(&stage, 0, Resignation::Stalled));
}

#[test]
fn a_slow_link_carries_each_batch_once_and_a_lost_one_is_sent_again() {
    let resent = |stage: &Stage| stage.noted(0, |event| matches!(event, Event::Resent { .. }));
    let mut stage = Stage::planned(under_paxos(3));
    for (number, traffic) in [Traffic::Proposal, Traffic::Heartbeat].into_iter().enumerate() {
        stage.world.begin(number, Fault::Lag { from: Hosts::of([0]), traffic, by: 45 * T / 100 });
    }
    stage.write(3);
    assert!(!resent(&stage));

    let mut stage = Stage::planned(under_paxos(3));
    stage.block(|_, _, traffic| traffic == Traffic::Proposal);
    let id = stage.submit();
    stage.run(MOMENT);
    stage.heal();
    stage.outcome(id, T / 2);
    assert!(resent(&stage));
}
