//! Quorums and the normal case.

use quorate_consensus::pbft::Message;
use quorate_sim::adversary::Kind;
use quorate_sim::stage::{MOMENT, Stage, T, with_interval, with_liar};
use quorate_sim::world::START_TIME;
use quorate_sim::{Fault, Hosts, Plan, Role, Traffic};
use quorate_types::crypto::Digest;
use quorate_types::limits::MAX_VOTERS;
use quorate_types::message::{BatchBuilder, Commit, PrePrepare, Prepare, Vote};
use quorate_types::{Event, FaultModel, Height, View};

#[test]
fn at_every_size_two_quorums_share_an_honest_member_and_the_honest_make_one() {
    for voters in 1..=MAX_VOTERS {
        let model = FaultModel::byzantine(voters);
        let (liars, quorum) = (model.tolerated(), model.quorum());
        assert!(3 * liars < voters && voters <= 3 * (liars + 1), "f is the most that {voters} allows");
        assert!(2 * quorum - voters > liars, "quorums of {voters} overlap in an honest member");
        assert!(2 * (quorum - 1) <= voters + liars, "no smaller quorum of {voters} would");
        assert!(quorum <= voters - liars, "the honest members of {voters} are a quorum");
        assert_eq!(model.weak_quorum(), liars + 1);
    }
}

#[test]
fn a_cluster_of_any_size_orders_writes() {
    for replicas in [1, 2, 3, 4, 5, 6, 13, 31] {
        let mut stage = Stage::planned(with_interval(Plan::calm(replicas), 2));
        stage.write(3);
        stage.settle();
        assert_eq!((stage.status(replicas - 1).height, stage.status(0).stable_checkpoint), (Height(3), Height(2)));
    }
}

#[test]
fn five_replicas_split_two_and_two_commit_neither_batch() {
    let mut stage = Stage::new(5);
    stage.take_over(0);
    for side in [[1, 2], [3, 4]] {
        let batch = stage.fresh_batch(0);
        let vote = stage.propose(0, &side, (View::FIRST, Height(1)), &batch);
        stage.commit(0, &side, vote);
    }
    stage.run(MOMENT);
    assert!((1..5).all(|host| !stage.prepares_by(host).is_empty() && stage.commits_by(host).is_empty()));
    stage.write(1);
    stage.settle();
}

#[test]
fn one_member_voting_three_times_counts_once() {
    let mut stage = Stage::new(7);
    stage.take_over(6);
    stage.block(|from, to, traffic| to == 1 && from != 6 && matches!(traffic, Traffic::Prepare | Traffic::Commit));
    stage.write(1);
    let vote = stage.prepares_by(1)[0];
    for _ in 0..5 {
        stage.prepare(6, &[1], vote);
        stage.commit(6, &[1], vote);
    }
    stage.run(MOMENT);
    assert!(stage.commits_by(1).is_empty() && stage.status(1).height == Height::ZERO);
    assert_eq!(stage.status(1).dropped.stale, 8);
    stage.heal();
    stage.settle();
}

#[test]
fn a_relayed_vote_counts_for_its_signer_and_not_its_sender() {
    let mut stage = Stage::new(4);
    stage.take_over(3);
    stage.block(|from, _, traffic| from == 2 && traffic == Traffic::Prepare);
    stage.submit();
    stage.run(MOMENT);
    let own = stage.sign(1, Prepare(stage.prepares_by(1)[0]));
    stage.say(3, &[0, 1], Message::Prepare(own));
    stage.run(MOMENT);
    assert!(stage.commits_by(0).is_empty() && stage.commits_by(1).is_empty());
    stage.heal();
    stage.settle();
}

#[test]
fn a_batch_proposed_at_another_slot_to_one_replica_never_runs_there() {
    let mut stage = Stage::new(4);
    stage.take_over(0);
    let (x, y) = (stage.fresh_batch(0), stage.fresh_batch(0));
    let first = stage.propose(0, &[1, 2], (View::FIRST, Height(1)), &x);
    let misplaced = stage.propose(0, &[3], (View::FIRST, Height(2)), &x);
    let second = stage.propose(0, &[1, 2, 3], (View::FIRST, Height(2)), &y);
    [first, second].into_iter().for_each(|vote| stage.commit(0, &[1, 2, 3], vote));
    stage.commit(0, &[3], misplaced);
    stage.run(T);
    assert_eq!((stage.executed(3, Height(1)), stage.executed(3, Height(2))), (Some(x.digest()), Some(y.digest())));
    assert!(stage.noted(3, |event| *event == Event::Accused { culprit: 0 }));
}

#[test]
fn a_vote_for_a_neighbouring_view_slot_or_digest_does_not_count() {
    let near_misses: [fn(Vote) -> Vote; 5] = [
        |vote| Vote { view: vote.view.next(), ..vote },
        |vote| Vote { view: vote.view.previous(), ..vote },
        |vote| Vote { slot: vote.slot + 1, ..vote },
        |vote| Vote { slot: vote.slot - 1, ..vote },
        |vote| Vote { digest: Digest::default(), ..vote },
    ];
    for (number, change) in near_misses.into_iter().chain([(|vote| vote) as fn(Vote) -> Vote]).enumerate() {
        let mut stage = Stage::new(4);
        stage.complain(&[2, 3], View::FIRST);
        stage.write(1);
        stage.take_over(3);
        stage.world.crash(0);
        stage.submit();
        stage.run(MOMENT);
        let vote = change(*stage.prepares_by(2).last().unwrap());
        stage.prepare(3, &[1, 2], vote);
        stage.commit(3, &[1, 2], vote);
        stage.run(MOMENT);
        assert_eq!(stage.status(2).height, Height(if number < near_misses.len() { 1 } else { 2 }), "{vote:?}");
    }
}

#[test]
fn a_backup_prepares_only_a_sound_timely_proposal_from_the_primary_within_its_window() {
    let mut stage = Stage::new(4);
    stage.take_over(0);
    stage.take_over(2);
    let (x, y, from_backup) = (stage.fresh_batch(0), stage.fresh_batch(0), stage.fresh_batch(2));
    let vote = Vote { view: View::FIRST, slot: Height(1), digest: x.digest() };
    stage.say(0, &[1], Message::PrePrepare(stage.sign(0, PrePrepare(vote)), y));
    stage.propose(2, &[1], (View::FIRST, Height(1)), &from_backup);
    stage.propose(2, &[1], (View(2), Height(1)), &from_backup);
    stage.propose(0, &[1], (View::FIRST, Height::ZERO), &x);
    stage.propose(0, &[1], (View::FIRST, Height(stage.world.members.window() + 1)), &x);
    for time in [START_TIME - 31_000, START_TIME + 31_000] {
        stage.propose(0, &[1], (View::FIRST, Height(1)), &BatchBuilder::default().build(0, time));
    }
    stage.run(MOMENT);
    assert_eq!((stage.prepares_by(1), stage.status(1).dropped.forged), (vec![], 2));
    stage.propose(0, &[1], (View::FIRST, Height(1)), &x);
    stage.run(MOMENT);
    assert_eq!(stage.prepares_by(1)[0], vote);
}

#[test]
fn a_wrong_vote_that_comes_first_stays_out_of_the_certificate() {
    let mut stage = Stage::new(4);
    stage.take_over(3);
    for slot in 1..=5 {
        let wrong = Vote { view: View::FIRST, slot: Height(slot), digest: Digest::default() };
        stage.prepare(3, &[0, 1, 2], wrong);
        stage.say(3, &[0, 1, 2], Message::Commit(stage.sign(3, Commit(wrong))));
    }
    stage.write(5);
    // These make the certificates travel, and each is verified on its way.
    stage.complain(&[0, 1], View::FIRST);
    stage.write(1);
    stage.settle();
    assert_eq!(stage.view(0), Some(View(1)));
}

#[test]
fn two_copies_of_the_primary_cause_no_fork_and_leave_evidence() {
    let mut plan = Plan::calm(4);
    plan.roles[0] = Role::Twins;
    let (twin, second_client) = (4, 6);
    let mut stage = Stage::planned(plan);
    stage.world.begin(0, Fault::Partition { side: Hosts::of([twin, 3, second_client]) });
    let other = stage.increment(1);
    stage.world.submit(1, other);
    stage.write(1);
    stage.world.begin(0, Fault::Partition { side: Hosts::of([0, 1]) });
    // The twin's proposal was delayed, not lost.
    let twins = stage.sent_by(twin, |message| matches!(message, Message::PrePrepare(..)).then(|| message.clone()));
    stage.say(twin, &[2], twins[0].clone());
    stage.run(2 * T);
    stage.world.end(0);
    stage.settle();
    assert!((1..4).any(|host| stage.noted(host, |event| *event == Event::Accused { culprit: 0 })));
    stage.restart(2);
    assert!(stage.world.hosts[2].disk.records().iter().any(|record| format!("{record:?}").starts_with("Evidence")));
}

#[test]
fn a_backup_that_is_a_checkpoint_behind_does_not_depose_the_primary() {
    let mut stage = Stage::planned(with_interval(Plan::calm(4), 2));
    stage.world.crash(3);
    stage.block(|from, to, traffic| traffic == Traffic::Checkpoint && from != 0 && to != 0);
    stage.write(5);
    stage.heal();
    stage.write(5);
    assert!((0..3).all(|host| stage.view(host) == Some(View::FIRST)));
}

#[test]
fn a_flood_of_future_messages_fills_no_table_and_displaces_nothing() {
    let mut stage = Stage::planned(with_interval(with_liar(4, 3, Kind::Flood), 2));
    for slot in 1..2000 {
        stage.commit(3, &[1], Vote { view: View(slot), slot: Height(slot), digest: Digest::default() });
    }
    for _ in 0..10 {
        stage.run(T / 2);
        let id = stage.submit();
        stage.outcome(id, MOMENT);
    }
    assert!(stage.status(1).dropped.stale > 1900 && stage.view(1) == Some(View::FIRST));
}

#[test]
fn an_idle_cluster_makes_no_block_and_keeps_its_primary() {
    let mut stage = Stage::new(4);
    stage.write(1);
    stage.run(60 * T);
    assert_eq!(
        (stage.status(2).height, stage.status(2).stable_checkpoint, stage.view(2)),
        (Height(1), Height(1), Some(View(0)))
    );
}
