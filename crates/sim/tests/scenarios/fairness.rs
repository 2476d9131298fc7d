//! A slow primary is replaced and an honest one is not, and no client key crowds out the others.

use quorate_app::log;
use quorate_replica::Disk;
use quorate_sim::adversary::Kind;
use quorate_sim::stage::{MOMENT, Stage, T, with_liar};
use quorate_sim::world::START_TIME;
use quorate_sim::{Fault, Hosts, Plan, Traffic};
use quorate_types::limits::KIB;
use quorate_types::message::{Operations, Outcome, Request, ToReplica};
use quorate_types::{Event, Grievance, Height, View};

fn is_slow(event: &Event) -> bool {
    matches!(event, Event::Complained { grievance: Grievance::Slow, .. })
}

/// From client 1, which waits for no answer.
fn flood(stage: &mut Stage, to: &[u16], count: u64, bytes: usize) {
    for number in 0..count {
        let (cluster, expiry) =
            (stage.world.members.cluster(), START_TIME + 100_000 + stage.world.now * count + number);
        let operations = Operations::one(log::ID, &vec![0; bytes]).unwrap();
        let request = Request::sign(cluster, &stage.world.users[1].key, [0; 16], expiry, operations);
        stage.world.send_as_user(1, to, &ToReplica::Submit(request));
    }
}

#[test]
fn a_primary_that_delays_each_proposal_inside_the_timeout_is_replaced_within_five_timeouts() {
    let mut stage = Stage::planned(with_liar(4, 0, Kind::Slow));
    stage.world.users.iter_mut().for_each(|user| user.quota = 1000);
    stage.within(5 * T, |world| world.hosts[2].status().unwrap().leadership.view == View(1));
    assert!((1..4).any(|host| stage.noted(host, is_slow)));
}

#[test]
fn so_is_one_that_takes_under_half_of_it_with_a_client_that_has_got_used_to_that() {
    let mut stage = Stage::new(4);
    stage.world.begin(0, Fault::Lag { from: Hosts::of([0]), traffic: Traffic::Proposal, by: 4 * T / 10 });
    stage.write(20);
    assert_eq!(stage.view(2), Some(View(1)));
}

#[test]
fn slow_links_and_slow_disks_depose_nobody() {
    for (latency, disk_latency) in [(60, 1), (200, 1), (1, 100), (100, 50)] {
        let mut stage = Stage::planned(Plan { latency, disk_latency, ..Plan::calm(4) });
        stage.world.users.iter_mut().for_each(|user| user.quota = 1000);
        stage.run(60 * T);
        assert!(stage.status(0).height > Height(30) && (0..4).all(|host| !stage.noted(host, is_slow)));
        assert_eq!(stage.view(1), Some(View(0)), "with {latency} and {disk_latency} ms");
    }
}

#[test]
fn on_a_slow_network_a_primary_that_is_unheard_for_a_timeout_is_not_yet_silent() {
    let mut stage = Stage::planned(Plan { latency: 400, ..Plan::calm(4) });
    stage.world.users[1].quota = 1000;
    stage.run(10 * T);
    stage.block(|from, _, _| from == 0);
    stage.run(T);
    stage.heal();
    stage.run(T);
    let is_silence = |event: &Event| matches!(event, Event::Complained { grievance: Grievance::Silence, .. });
    assert!((1..4).all(|host| !stage.noted(host, is_silence)));
    stage.block(|from, _, _| from == 0);
    stage.run(6 * T);
    assert!(stage.view(1) > Some(View::FIRST));
}

#[test]
fn a_liar_that_hides_a_slow_link_deposes_only_a_few_honest_primaries() {
    let mut stage = Stage::new(4);
    stage.corrupt(3);
    stage.block(|from, _, traffic| from == 3 && matches!(traffic, Traffic::Prepare | Traffic::Commit));
    let kinds = [Traffic::Proposal, Traffic::Prepare, Traffic::Commit, Traffic::Heartbeat].into_iter().enumerate();
    kinds
        .for_each(|(number, traffic)| stage.world.begin(number, Fault::Lag { from: Hosts::of([2]), traffic, by: 400 }));
    stage.world.users.iter_mut().for_each(|user| user.quota = 100_000);
    let mut views = Vec::new();
    for _ in 0..120 {
        views.push(stage.status(0).leadership.view);
        stage.complain(&[3], views[views.len() - 1]);
        stage.run(T);
    }
    assert!(views[119] > View::FIRST && views[119] == views[80], "{views:?}");
}

#[test]
fn copies_of_a_keys_requests_that_others_send_take_none_of_its_share() {
    let mut plan = Plan::calm(4);
    plan.settings.pool_requests = 8;
    let mut stage = Stage::planned(plan);
    for _ in 0..20 {
        let copy = ToReplica::Submit(stage.increment(0));
        stage.world.send_as_user(1, &[0, 1, 2, 3], &copy);
    }
    let id = stage.submit();
    assert!(matches!(stage.outcome(id, MOMENT), Outcome::Ran { height: Height(1), .. }));
}

#[test]
fn one_keys_reads_do_not_queue_in_front_of_anothers() {
    let mut stage = Stage::new(4);
    (0..500).for_each(|_| _ = stage.world.read(1, b"n".to_vec()));
    stage.run(2);
    let id = stage.world.read(0, b"n".to_vec());
    stage.outcome(id, MOMENT);
}

#[test]
fn a_client_that_writes_only_to_the_backups_does_not_make_the_primary_look_slow() {
    let mut stage = Stage::new(4);
    for _ in 0..100 {
        flood(&mut stage, &[1, 2, 3], 3, 1);
        stage.run(T / 10);
    }
    assert!(stage.status(0).height > Height(50) && (0..4).all(|host| !stage.noted(host, is_slow)));
}

#[test]
fn a_censored_client_is_served_while_another_keeps_the_backups_queues_long() {
    let mut stage = Stage::new(4);
    flood(&mut stage, &[1, 2, 3], 300, 1);
    stage.run(MOMENT);
    stage.world.begin(0, Fault::Cut { from: Hosts::of([4]), to: Hosts::of([0]), traffic: None });
    let id = stage.submit();
    stage.outcome(id, T);
}

#[test]
fn a_key_that_floods_neither_fills_the_pool_nor_goes_ahead_of_another() {
    let mut plan = Plan { disk_latency: 20, ..Plan::calm(4) };
    plan.settings.pool_requests = 200;
    let mut stage = Stage::planned(plan);
    flood(&mut stage, &[0], 400, 100 * KIB);
    stage.run(5);
    assert!(stage.noted(0, |event| *event == Event::Busy));
    let id = stage.submit();
    assert!(matches!(stage.outcome(id, T / 2), Outcome::Ran { height: Height(..=3), .. }));
}

#[test]
fn beside_another_key_one_that_floods_gets_small_shares_and_alone_it_fills_the_batches() {
    let largest_batch = |rival_requests| {
        let mut stage = Stage::planned(Plan { disk_latency: 10, ..Plan::calm(4) });
        let mut from = 0;
        for round in 0..12 {
            (0..rival_requests).for_each(|_| _ = stage.submit());
            flood(&mut stage, &[0], 10, 100 * KIB);
            stage.run(T / 20);
            from = if round == 5 { (stage.status(0).height + 3).0 } else { from };
        }
        let blocks =
            (from..=stage.status(0).height.0).map(|height| stage.world.hosts[0].disk.block(Height(height)).unwrap());
        blocks.flatten().map(|block| block.batch.size()).max().unwrap()
    };
    assert!(largest_batch(1) < 400 * KIB && largest_batch(0) > 900 * KIB);
}

#[test]
fn a_small_request_behind_a_large_batch_waits_for_company_but_no_longer_than_two_ticks() {
    let sizes = |disk_latency| {
        let mut stage = Stage::planned(Plan { disk_latency, ..Plan::calm(4) });
        stage.within(2 * T, |world| world.hosts.iter().all(|host| host.report().is_some_and(|it| it.votes)));
        stage.run(T);
        flood(&mut stage, &[0], 1, 100 * KIB);
        for pause in [5, 5, T / 4] {
            stage.run(pause);
            flood(&mut stage, &[0], 1, 0);
        }
        stage.run(4 * T);
        let blocks =
            (1..=stage.status(0).height.0).map(|height| stage.world.hosts[0].disk.block(Height(height)).unwrap());
        Vec::from_iter(blocks.flatten().map(|block| block.batch.requests().len()))
    };
    assert_eq!(sizes(20), [1, 2, 1]);
    assert_eq!(sizes(T / 4), [1, 2, 1], "the second batch left before the first had run, and before the last request");
}

#[test]
fn a_key_that_crowds_a_backup_is_turned_away_sooner_while_another_is_active() {
    for other_is_active in [false, true] {
        let mut stage = Stage::new(4);
        flood(&mut stage, &[1], 1, 8);
        stage.write(other_is_active.into());
        stage.run(T / 10);
        flood(&mut stage, &[1], 1800, 8 * KIB);
        stage.run(5);
        assert_eq!(stage.noted(1, |event| *event == Event::Busy), other_is_active);
    }
}
