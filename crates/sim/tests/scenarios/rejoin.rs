//! A replica that has lost its votes, or has gone back to a backup.

use quorate_consensus::pbft::Message;
use quorate_sim::stage::{MOMENT, Stage, T, pruning, serves_as, under_paxos};
use quorate_sim::{Plan, Traffic};
use quorate_types::message::{Hindrance, Outcome};
use quorate_types::{Duty, Epoch, Event, Height, View};

#[test]
fn a_wiped_acceptor_makes_no_majority_that_could_replace_what_it_had_accepted() {
    for restored in [false, true] {
        let mut stage = Stage::planned(under_paxos(3));
        stage.leader_among(&[0], 5 * T);
        stage.world.crash(1);
        stage.write(1);
        let kept = stage.executed(0, Height(1));
        stage.world.crash(0);
        stage.world.wipe(2, restored);
        [1, 2].into_iter().for_each(|host| stage.world.start(host));
        let write = stage.submit();
        stage.run(10 * T);
        assert!(stage.world.users[0].requests[&write].is_none());
        assert_eq!((stage.status(2).duty, stage.status(2).hindrance), (Duty::Rejoining, Some(Hindrance::NoQuorum)));
        stage.world.start(0);
        stage.settle();
        assert_eq!((stage.executed(1, Height(1)), stage.world.members.epoch()), (kept, Epoch(1)));
    }
}

#[test]
fn a_wiped_backup_does_not_vote_for_a_rival_of_what_it_had_voted_for() {
    let mut stage = Stage::new(4);
    stage.take_over(0);
    let (x, y) = (stage.fresh_batch(0), stage.fresh_batch(0));
    let vote = stage.propose(0, &[1, 2], (View::FIRST, Height(1)), &x);
    stage.commit(0, &[1], vote);
    stage.block(|from, to, _| from != 0 && (from == 3 || to == 3));
    stage.run(MOMENT);
    assert_eq!(stage.executed(1, Height(1)), Some(x.digest()));

    stage.world.wipe(2, false);
    stage.isolate(1);
    stage.world.start(2);
    let rival = stage.propose(0, &[2, 3], (View::FIRST, Height(1)), &y);
    stage.commit(0, &[2, 3], rival);
    stage.run(3 * T);
    assert!(!stage.prepares_by(2).contains(&rival) && stage.executed(3, Height(1)).is_none());
}

#[test]
fn a_rejoined_voter_casts_no_vote_in_the_old_epoch_and_is_then_needed_for_every_quorum() {
    for (plan, restored) in [(Plan::calm(4), false), (pruning(Plan::calm(4)), true), (pruning(under_paxos(3)), false)] {
        let mut stage = Stage::planned(plan);
        stage.write(5);
        stage.run(3 * T);
        stage.world.wipe(2, restored);
        stage.allow(|from, _, message| {
            assert!(from != 2 || message.epoch() != Some(Epoch::FIRST) || Traffic::of(message) == Traffic::Checkpoint);
            true
        });
        stage.world.start(2);
        stage.within(15 * T, |world| serves_as(world, 2, Duty::Voter));
        assert_eq!(stage.world.members.epoch(), Epoch(1));
        stage.world.crash(1);
        stage.write(2);
    }
}

#[test]
fn an_earlier_rejoin_does_not_count_for_a_later_loss_and_the_second_must_wait() {
    let mut plan = Plan::calm(4);
    plan.rules.rejoin_period = 20 * T;
    let mut stage = Stage::planned(plan);
    for (epoch, limit) in [(1, 5 * T), (2, 25 * T)] {
        stage.world.wipe(3, true);
        stage.world.start(3);
        stage.within(limit, |world| serves_as(world, 3, Duty::Voter));
        assert_eq!(stage.status(3).epoch, Epoch(epoch));
    }
    assert!(stage.world.now > 20 * T && stage.world.governance.serial == 0);
}

#[test]
fn a_primary_that_ignores_a_rejoin_is_replaced() {
    let mut stage = Stage::new(4);
    stage.world.wipe(3, false);
    stage.block(|_, to, traffic| to == 0 && traffic == Traffic::Request);
    stage.world.start(3);
    stage.within(10 * T, |world| serves_as(world, 3, Duty::Voter));
    assert!(stage.noted(1, |event| matches!(event, Event::ViewEntered { view: View(1), .. })));
    assert!(stage.sent_by(3, |message| matches!(message, Message::Complaints(_)).then_some(())).is_empty());
    stage.heal();
    let write = stage.submit();
    assert!(matches!(stage.outcome(write, 5 * T), Outcome::Ran { .. }));
}
