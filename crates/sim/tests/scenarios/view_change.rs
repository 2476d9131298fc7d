//! When the view changes, and what the new one must keep.

use quorate_consensus::pbft::{self, Message, NewView, ViewChange};
use quorate_replica::{Disk, PeerMessage};
use quorate_sim::adversary::Kind;
use quorate_sim::stage::{MOMENT, Stage, T, pbft as wrapped, with_interval, with_liar};
use quorate_sim::{Fault, HostId, Hosts, Plan, Traffic};
use quorate_types::crypto::{Digest, Signed};
use quorate_types::limits::MAX_VIEW;
use quorate_types::message::{Batch, Outcome, PrePrepare, Vote};
use quorate_types::{Event, Grievance, Height, View};

use crate::certificates::Keys;

fn vote(view: u64, slot: u64, batch: u8) -> Vote {
    Vote { view: View(view), slot: Height(slot), digest: Digest([batch; 32]) }
}

fn view_change_of(stage: &Stage, host: HostId) -> Signed<ViewChange> {
    stage
        .sent_by(host, |message| if let Message::ViewChange(own) = message { Some(own.clone()) } else { None })
        .pop()
        .unwrap()
}

#[test]
fn the_plan_starts_at_the_highest_checkpoint_takes_the_latest_certificate_and_fills_gaps() {
    let keys = Keys::four();
    let mut changes = [
        keys.view_change(0, View(3), Height::ZERO, &[vote(0, 2, 1), vote(0, 5, 2), vote(2, 7, 5)]),
        keys.view_change(1, View(3), Height(4), &[vote(1, 5, 3)]),
        keys.view_change(2, View(3), Height(2), &[vote(0, 4, 9), vote(1, 7, 4)]),
    ];
    for _ in 0..3 {
        let plan = pbft::NewViewSelection::of(&keys.0, View(3), &changes);
        assert_eq!(
            plan.votes,
            [vote(3, 5, 3), Vote { view: View(3), slot: Height(6), digest: Batch::null().digest() }, vote(3, 7, 5)]
        );
        assert_eq!((plan.end(), plan.stable.unwrap().body.height), (Height(7), Height(4)));
        changes.rotate_left(1);
    }
    let all_below = pbft::NewViewSelection::of(
        &keys.0,
        View(3),
        &[keys.view_change(0, View(3), Height::ZERO, &[vote(0, 2, 1)]), keys.view_change(1, View(3), Height(4), &[])],
    );
    assert_eq!((all_below.end(), all_below.votes), (Height(4), vec![]));
}

#[test]
fn the_view_changes_at_every_size_from_two_to_ten() {
    for replicas in 2..=10 {
        let mut stage = Stage::new(replicas);
        stage.write(1);
        stage.complain(&Vec::from_iter(0..stage.world.members.faults().weak_quorum()), View::FIRST);
        stage.write(1);
        stage.settle();
        assert!((0..replicas).all(|host| stage.view(host) == Some(View(1))), "with {replicas} replicas");
    }
}

#[test]
fn three_dead_primaries_in_a_row_cost_one_timeout() {
    let mut stage = Stage::new(10);
    stage.write(1);
    (0..3).for_each(|host| stage.world.crash(host));
    let id = stage.submit();
    stage.outcome(id, 3 * T / 2);
    assert_eq!(stage.view(5), Some(View(3)));
}

#[test]
fn a_new_primary_that_talks_but_never_opens_its_view_is_passed_over() {
    let mut stage = Stage::new(4);
    stage.block(|from, _, traffic| from == 1 && traffic == Traffic::NewView);
    stage.complain(&[2, 3], View::FIRST);
    stage.write(1);
    let complaint = Event::Complained { view: View(1), grievance: Grievance::NoNewView };
    assert!([0, 2, 3].into_iter().any(|host| stage.noted(host, |event| *event == complaint)));
    assert_eq!(stage.view(3), Some(View(2)));
}

#[test]
fn a_primary_that_shuts_down_hands_over_at_once() {
    let mut stage = Stage::new(4);
    stage.write(1);
    stage.world.begin(0, Fault::StopLeader);
    stage.run(MOMENT);
    assert!((1..4).all(|host| stage.view(host) == Some(View(1))));
}

#[test]
fn a_new_view_that_replaces_drops_or_mislabels_a_decided_batch_is_rejected() {
    let forgeries: [fn(&mut Vec<Vote>); 5] = [
        |votes| votes[1].digest = Digest([9; 32]),
        |votes| votes[1].digest = Batch::null().digest(),
        |votes| votes.truncate(1),
        |votes| votes[1].view = View::FIRST,
        |votes| votes.push(vote(1, 3, 9)),
    ];
    for forge in forgeries {
        let mut stage = Stage::new(4);
        stage.take_over(1);
        stage.world.crash(0);
        let x = stage.fresh_batch(0);
        let keys = Keys::four();
        let decided = Vote { view: View::FIRST, slot: Height(2), digest: x.digest() };
        // Replica 0 proposes slot 2 and never slot 1. Only replica 2 sees a quorum of COMMITs.
        stage.corrupt(0);
        stage.block(|_, to, traffic| traffic == Traffic::Commit && to != 2);
        stage.propose(0, &[2, 3], (View::FIRST, Height(2)), &x);
        stage.commit(0, &[2], decided);
        stage.run(MOMENT);
        stage.world.start(0);
        stage.complain(&[2, 3], View::FIRST);
        stage.run(MOMENT);

        let view_changes = [0, 2, 3].map(|host| view_change_of(&stage, host)).to_vec();
        let mut votes = pbft::NewViewSelection::of(&stage.world.members, View(1), &view_changes).votes;
        forge(&mut votes);
        let proposals = votes.into_iter().map(|vote| keys.sign(1, PrePrepare(vote))).collect();
        stage.heal();
        stage.say(1, &[0, 2, 3], Message::NewView(keys.sign(1, NewView { view: View(1), view_changes, proposals })));
        stage.run(T / 2);
        for host in [2, 3] {
            assert!(
                stage.noted(host, |event| *event
                    == Event::Complained { view: View(1), grievance: Grievance::BadNewView })
            );
            assert!(stage.prepares_by(host).iter().all(|vote| vote.view != View(1)));
            assert_eq!(stage.view(host), Some(View(2)));
            assert_eq!(
                (stage.executed(host, Height(1)), stage.executed(host, Height(2))),
                (Some(Batch::null().digest()), Some(x.digest()))
            );
        }
    }
}

#[test]
fn a_new_primary_cannot_propose_into_a_slot_that_its_new_view_settled() {
    let mut stage = Stage::planned(with_interval(Plan::calm(4), 2));
    stage.block(|_, to, traffic| to == 3 && traffic == Traffic::Checkpoint);
    stage.write(3);
    stage.complain(&[2, 3], View::FIRST);
    stage.run(MOMENT);
    stage.take_over(1);
    let y = stage.fresh_batch(1);
    for slot in 1..=3 {
        stage.propose(1, &[0, 2, 3], (View(1), Height(slot)), &y);
    }
    stage.run(MOMENT);
    assert!([0, 2, 3].iter().all(|&host| stage.prepares_by(host).iter().all(|vote| vote.digest != y.digest())));
}

#[test]
fn one_forged_view_change_does_not_spoil_the_good_ones() {
    let keys = Keys::four();
    let mut false_certificate = keys.view_change(3, View(1), Height::ZERO, &[vote(0, 1, 9)]).body;
    let own = keys.sign(3, quorate_types::message::Prepare(vote(0, 1, 9))).signature;
    false_certificate.prepared[0].prepares.signatures.values_mut().for_each(|signature| *signature = own);
    let false_checkpoint = ViewChange {
        view: View(1),
        stable: Some(keys.certificate([3], keys.stable(Height(64)).body)),
        prepared: vec![],
    };
    let beyond_window = keys.view_change(3, View(1), Height::ZERO, &[vote(0, 1000, 9)]).body;
    for forged in [false_certificate, false_checkpoint, beyond_window] {
        let mut stage = Stage::new(4);
        stage.take_over(3);
        stage.block(|_, _, traffic| traffic == Traffic::Commit);
        stage.submit();
        stage.run(MOMENT);
        let x = stage.commits_by(2)[0].digest;
        stage.say(3, &[1], Message::ViewChange(keys.sign(3, forged)));
        stage.heal();
        stage.complain(&[2, 3], View::FIRST);
        stage.run(MOMENT);
        assert_eq!(
            (stage.status(1).dropped.forged, stage.view(2), stage.executed(2, Height(1))),
            (1, Some(View(1)), Some(x))
        );
    }
}

#[test]
fn replicas_that_prepared_different_batches_all_follow_the_later_one() {
    let mut stage = Stage::new(4);
    stage.block(|_, to, traffic| traffic == Traffic::Prepare && to != 3);
    stage.submit();
    stage.run(MOMENT);
    stage.block(|from, to, traffic| from == 3 || to == 3 || (traffic == Traffic::Prepare && to != 2));
    stage.complain(&[1, 2], View::FIRST);
    stage.run(2 * MOMENT);
    let (x, y) = (stage.commits_by(3)[0], stage.commits_by(2)[0]);
    assert!((x.view, y.view) == (View::FIRST, View(1)) && x.slot == y.slot && x.digest != y.digest);

    stage.world.crash(0);
    stage.heal();
    stage.complain(&[1, 2], View(1));
    stage.run(T);
    assert!(stage.prepares_by(3).contains(&Vote { view: View(2), ..y }));
    assert_eq!(stage.executed(3, Height(1)), Some(y.digest));
}

#[test]
fn commit_complaint_catch_up_and_new_view_in_any_order_execute_a_slot_once() {
    let orders = (0..256).map(|n| [n & 3, n >> 2 & 3, n >> 4 & 3, n >> 6]);
    for order in orders.filter(|order| (0..4).all(|event| order.contains(&event))) {
        let mut stage = Stage::new(4);
        stage.block(|from, to, traffic| {
            to == 2 && !(traffic == Traffic::Heartbeat || traffic == Traffic::Commit && from != 3)
        });
        stage.write(1);
        stage.complain(&[1, 3], View::FIRST);
        // Long enough for replica 2 to ask for the block.
        stage.run(4 * T / 10);
        let block = stage.world.hosts[1].disk.block(Height(1)).unwrap().unwrap();
        let new_view = stage.all_sent().into_iter().find(|message| Traffic::of(message) == Traffic::NewView).unwrap();
        stage.heal();
        for event in order {
            match event {
                0 => stage.say(
                    3,
                    &[2],
                    Message::Commit(stage.sign(3, quorate_types::message::Commit(stage.commits_by(3)[0]))),
                ),
                1 => stage.complain(&[1, 3], View::FIRST),
                2 => [0, 1, 3]
                    .iter()
                    .for_each(|&from| stage.world.send(from, &[2], &PeerMessage::Blocks(vec![block.clone()]))),
                _ => stage.world.send(1, &[2], &new_view),
            }
        }
        stage.run(MOMENT);
        assert_eq!(
            (stage.status(2).height, stage.executed(2, Height(1)), stage.view(2)),
            (Height(1), Some(block.batch.digest()), Some(View(1)))
        );
    }
}

#[test]
fn one_replica_asking_for_a_huge_view_moves_nobody() {
    let mut stage = Stage::new(4);
    stage.corrupt(3);
    for view in [0, 1000, MAX_VIEW.0 - 1, u64::MAX].map(View) {
        stage.complain(&[3], view);
        let change = ViewChange { view: View(view.0.saturating_add(1)), stable: None, prepared: vec![] };
        stage.world.send(3, &[0, 1, 2], &wrapped(Message::ViewChange(stage.sign(3, change))));
        stage.write(1);
    }
    assert_eq!(stage.view(1), Some(View(0)));
    stage.complain(&[2], View::FIRST);
    stage.write(1);
    assert!((0..3).all(|host| stage.view(host) == Some(View(1))));
}

#[test]
fn a_request_finishes_after_any_kind_of_message_was_lost_with_nothing_more_sent() {
    let mut stage = Stage::new(4);
    stage.block(|from, to, _| from != 0 && to != 0);
    stage.submit();
    stage.world.begin(0, Fault::Cut { from: Hosts::of([4]), to: Hosts::ALL, traffic: None });
    stage.run(3 * T);
    stage.heal();
    stage.within(T, |world| world.hosts.iter().all(|host| host.status().unwrap().height == Height(1)));

    for lost in [Traffic::Complaint, Traffic::ViewChange, Traffic::NewView] {
        let mut stage = Stage::new(4);
        stage.world.crash(0);
        stage.block(move |_, _, traffic| traffic == lost);
        let id = stage.submit();
        stage.run(T);
        stage.heal();
        stage.outcome(id, T);
        assert_eq!(stage.view(3), Some(View(1)), "after losing {lost:?}");
    }
}

#[test]
fn any_replica_relays_the_new_view_to_one_that_missed_it() {
    let mut stage = Stage::new(4);
    stage.block(|from, to, traffic| (from, to, traffic) == (1, 3, Traffic::NewView));
    stage.complain(&[1, 2], View::FIRST);
    stage.run(T / 2);
    assert_eq!(stage.view(3), Some(View(1)));
}

#[test]
fn a_replica_that_was_cut_off_with_a_request_waiting_still_votes() {
    for deaf_only_to_primary in [false, true] {
        let mut stage = Stage::new(4);
        stage.block(move |from, to, _| to == 3 && (from == 0 || !deaf_only_to_primary));
        let request = stage.increment(0);
        stage.world.send_as_user(0, &[3], &quorate_types::message::ToReplica::Submit(request));
        stage.run(5 * T);
        stage.heal();
        stage.run(T);
        stage.world.crash(2);
        stage.write(2);
        assert_eq!(stage.view(3), Some(View(0)));
    }
}

#[test]
fn a_full_window_changes_view_by_digest_even_if_the_new_primary_lacks_the_batches() {
    let mut plan = with_interval(Plan::calm(7), 4);
    plan.settings.tuning.pipeline = 8;
    let mut stage = Stage::planned(plan);
    stage.block(|_, to, traffic| {
        traffic == Traffic::Commit || (to == 1 && matches!(traffic, Traffic::Proposal | Traffic::CatchUp))
    });
    for _ in 0..8 {
        stage.submit();
        stage.run(5);
    }
    stage.run(MOMENT);
    stage.world.crash(0);
    stage.complain(&[1, 2, 3], View::FIRST);
    stage.heal();
    stage.run(T);
    assert_eq!(view_change_of(&stage, 2).body.prepared.len(), 8);
    assert!(stage.noted(1, |event| matches!(event, Event::BodyRecovered { .. })));
    assert!(stage.view(1) == Some(View(1)) && stage.status(1).height >= Height(8));
}

#[test]
fn replicas_at_three_different_checkpoints_all_start_from_the_highest() {
    let mut stage = Stage::planned(with_interval(Plan::calm(4), 2));
    stage.block(|_, to, traffic| traffic == Traffic::Checkpoint && to == 3);
    stage.write(2);
    stage.run(MOMENT);
    stage.block(|_, to, traffic| traffic == Traffic::Checkpoint && to >= 2);
    stage.write(2);
    stage.run(MOMENT);
    assert_eq!([1, 2, 3].map(|host| stage.status(host).stable_checkpoint), [4, 2, 0].map(Height));
    stage.world.crash(0);
    stage.write(1);
    assert_eq!([1, 2, 3].map(|host| stage.status(host).stable_checkpoint), [Height(4); 3]);
}

#[test]
fn recovery_takes_no_longer_after_a_long_outage() {
    let mut stage = Stage::new(4);
    stage.block(|_, _, _| true);
    let id = stage.submit();
    stage.run(100 * T);
    stage.world.crash(0);
    stage.heal();
    assert!(matches!(stage.outcome(id, 2 * T), Outcome::Ran { .. }));
}

#[test]
fn the_timeout_grows_to_fit_a_slow_network_and_shrinks_again() {
    let mut stage = Stage::new(4);
    stage.world.begin(0, Fault::Delay { up_to: 4 * T });
    for _ in 0..5 {
        let id = stage.submit();
        stage.outcome(id, 90 * T);
    }
    stage.world.end(0);
    stage.run(70 * T);
    (0..20).for_each(|_| stage.write(1));
    assert!(stage.view(0).unwrap() > View::FIRST);
    stage.world.begin(1, Fault::CrashLeader);
    let id = stage.submit();
    stage.outcome(id, 2 * T);
}

#[test]
fn a_primary_that_censors_one_client_is_replaced_while_it_serves_the_rest() {
    let mut stage = Stage::planned(with_liar(4, 0, Kind::Censor));
    let censored = stage.submit();
    stage.run(MOMENT);
    stage.world.users[1].quota = 1000;
    stage.outcome(censored, 2 * T);
    assert!(stage.view(2) == Some(View(1)) && stage.status(2).height > Height(3));
}

#[test]
fn a_primary_cannot_censor_by_keeping_the_backups_busy() {
    let mut stage = Stage::planned(with_interval(Plan::calm(4), 128));
    stage.corrupt(0);
    stage.block(|_, to, traffic| to == 0 && traffic != Traffic::Heartbeat);
    stage.world.begin(0, Fault::Cut { from: Hosts::of([4]), to: Hosts::of([0]), traffic: None });
    (1..4).for_each(|host| stage.world.begin(host, Fault::SlowDisk { host, up_to: 100 }));
    let mut slot = Height::ZERO;
    let mut keep_busy = |stage: &mut Stage| {
        while slot < stage.status(1).height + 100 {
            slot += 1;
            let vote = stage.propose(0, &[1, 2, 3], (View::FIRST, slot), &stage.batch_of(0, &[]));
            stage.commit(0, &[1, 2, 3], vote);
        }
        stage.run(T / 10);
    };
    (0..5).for_each(|_| keep_busy(&mut stage));
    stage.submit();
    (0..60).for_each(|_| keep_busy(&mut stage));
    assert!(stage.status(1).leadership.view > View::FIRST);
}

#[test]
fn a_primary_cannot_reset_the_timer_by_breaking_the_quorum_for_a_moment() {
    let mut stage = Stage::planned(with_liar(4, 0, Kind::Censor));
    let censored = stage.submit();
    for _ in 0..5 {
        stage.block(|_, _, traffic| traffic == Traffic::Heartbeat || traffic == Traffic::Request);
        stage.run(45 * T / 100);
        stage.heal();
        stage.run(25 * T / 100);
    }
    assert!(stage.world.users[0].requests[&censored].is_some());
}
