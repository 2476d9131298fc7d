//! What a client believes, and what a faulty one can do.

use quorate_app::kv::Op;
use quorate_client::session::{Output, Session};
use quorate_sim::adversary::Kind;
use quorate_sim::stage::{MOMENT, Stage, T, pruning, with_liar};
use quorate_sim::world::START_TIME;
use quorate_sim::{Fault, Hosts, Plan, Role, Traffic};
use quorate_types::crypto::merkle::Tree;
use quorate_types::crypto::{Certificate, Verifier};
use quorate_types::membership::{Charter, Mode};
use quorate_types::message::{
    Answer, EpochChangeProof, Header, Leadership, OpResult, Operations, Outcome, Refusal, Replies, Request, ToClient,
    ToReplica,
};
use quorate_types::proof::EpochChain;
use quorate_types::testing::key;
use quorate_types::{Event, Height, View, codec};

fn sum_in(outcome: &Outcome) -> i64 {
    let Outcome::Ran { results, .. } = outcome else { panic!("{outcome:?}") };
    let OpResult::Value(sum) = &results[1] else { panic!("{results:?}") };
    codec::decode(sum).unwrap()
}

#[test]
fn a_client_given_f_matching_lies_first_returns_the_true_result() {
    for (replicas, liars) in [(4, 1), (7, 2), (10, 3)] {
        let mut plan = Plan::calm(replicas);
        plan.roles[..liars].fill(Role::Byzantine(Kind::Lie));
        let mut stage = Stage::planned(plan);
        for sum in 1..=3 {
            let id = stage.submit();
            assert_eq!(sum_in(&stage.outcome(id, T)), sum);
        }
    }
}

#[test]
fn a_reply_counts_only_with_its_own_signature_and_a_path_to_the_signed_root() {
    let mut stage = Stage::new(4);
    stage.block(|_, _, traffic| traffic == Traffic::Proposal);
    let id = stage.submit();
    let lie = Outcome::Expired;
    let results = Tree::new(vec![lie.leaf(id)]).root();
    let header = Header { requests: 1, results, ..Header::genesis(stage.world.members.cluster()) };
    let answers = vec![Answer { id, outcome: lie, index: 0, path: vec![] }];
    let own = Replies { header: stage.sign(3, header), answers };
    let mut misattributed = own.clone();
    misattributed.header.signer = 2;
    let mut unproven = Replies { header: stage.sign(2, header), ..own.clone() };
    unproven.answers[0].outcome = Outcome::TooOld;
    for (from, replies) in [(3, own.clone()), (2, own), (2, misattributed), (2, unproven)] {
        stage.world.reply(from, 0, ToClient::Replies(replies));
    }
    stage.run(MOMENT);
    stage.heal();
    assert_eq!(sum_in(&stage.outcome(id, T)), 1);
}

#[test]
fn a_reply_from_an_epochs_last_block_counts_after_the_news_of_the_next_and_no_other_old_one_does() {
    let stage = Stage::new(4);
    let members = stage.world.members.clone();
    let request =
        Request::sign(members.cluster(), &key("client", 0), [0; 16], START_TIME, Operations::one(2, b"").unwrap());
    let (id, next) = (request.id(), Charter { number: 1, mode: Mode::Paxos, ..members.charter().clone() });
    let header_with = |outcome: &Outcome| {
        let results = Tree::new(vec![outcome.leaf(id)]).root();
        Header {
            height: Height(1),
            requests: 1,
            results,
            next: Some(next.digest()),
            ..Header::genesis(members.cluster())
        }
    };
    let (truth, lie) = (Outcome::TooEarly, Outcome::Expired);
    let (body, mut epoch_chain) = (header_with(&truth), EpochChain::new(members.clone()));
    let mut session = Session::new(epoch_chain.clone(), Verifier::new([0; 32]));
    session.submit(request, 0);
    let signatures = [0u16, 1].map(|id| (id, stage.sign(usize::from(id), body).signature)).into();
    let closing = Certificate { epoch: members.epoch(), body, signatures };
    epoch_chain.extend([&EpochChangeProof { closing, next: next.clone() }]).unwrap();
    session.follow(epoch_chain);

    for (from, header, outcome) in
        [(2, header_with(&lie), &lie), (3, header_with(&lie), &lie), (2, body, &lie), (3, body, &truth)]
    {
        let answers = vec![Answer { id, outcome: outcome.clone(), index: 0, path: vec![] }];
        session.receive(from, ToClient::Replies(Replies { header: stage.sign(usize::from(from), header), answers }), 0);
        let finished = session.take_outputs().into_iter().any(|output| matches!(output, Output::Finished(..)));
        assert_eq!(finished, *outcome == truth);
    }
}

#[test]
fn a_backup_that_claims_to_lead_does_not_slow_a_client() {
    let mut stage = Stage::new(4);
    for view in [0, 3] {
        stage.world.reply(3, 0, ToClient::Leader(Leadership { view: View(view), leader: 3, active: true }));
        stage.run(MOMENT);
        let id = stage.submit();
        stage.outcome(id, MOMENT);
    }
}

#[test]
fn a_request_resent_after_checkpoints_restarts_and_a_snapshot_gets_its_first_result() {
    let mut stage = Stage::planned(pruning(Plan::calm(4)));
    stage.world.crash(3);
    let request = stage.increment(0);
    stage.world.submit(0, request.clone());
    let first = stage.outcome(request.id(), T);
    stage.write(6);
    stage.run(2 * T);
    (0..3).for_each(|host| stage.restart(host));
    // A crash may undo the last pruning.
    stage.run(3 * T);
    stage.world.start(3);
    stage.settle();
    assert!(stage.noted(3, |event| matches!(event, Event::SnapshotInstalled { .. })));

    // The rebuilt replica's answer is now one of the only two that arrive.
    stage.world.begin(0, Fault::Cut { from: Hosts::of([0, 1]), to: Hosts::ALL, traffic: Some(Traffic::Reply) });
    stage.world.submit(0, request.clone());
    assert_eq!(stage.outcome(request.id(), T), first);
    let next = stage.submit();
    assert_eq!(sum_in(&stage.outcome(next, T)), 8);
}

#[test]
fn a_request_twice_in_one_batch_and_again_after_its_expiry_runs_once() {
    let mut stage = Stage::new(4);
    stage.take_over(0);
    let [ran, late] = [(); 2].map(|()| stage.world.sign(0, &Op::Add { key: b"n".to_vec(), amount: 1 }, 200));
    stage.propose(0, &[1, 2, 3], (View::FIRST, Height(1)), &stage.batch_of(0, &[ran.clone(), ran.clone()]));
    stage.run(300);
    stage.propose(0, &[1, 2, 3], (View::FIRST, Height(2)), &stage.batch_of(0, &[ran.clone(), late.clone()]));
    stage.run(MOMENT);
    stage.world.submit(0, ran.clone());
    stage.world.submit(0, late.clone());
    assert!(matches!(stage.outcome(ran.id(), T), Outcome::Ran { height: Height(1), .. }));
    assert_eq!(stage.outcome(late.id(), T), Outcome::Expired);
    let next = stage.submit();
    assert_eq!(sum_in(&stage.outcome(next, 2 * T)), 2);
}

#[test]
fn a_client_finishes_when_the_primary_hides_its_proposals_from_one_replica_and_never_replies() {
    let mut stage = Stage::new(4);
    stage.block(|from, to, traffic| (from, to, traffic) == (0, 3, Traffic::Proposal));
    stage.world.begin(0, Fault::Cut { from: Hosts::of([0, 1]), to: Hosts::ALL, traffic: Some(Traffic::Reply) });
    stage.write(3);
    assert_eq!(stage.status(3).height, Height(3));
}

#[test]
fn no_faulty_client_deposes_an_honest_primary() {
    let mut stage = Stage::planned(Plan { faulty_client: true, ..Plan::calm(4) });
    let only_to_backups = stage.increment(1);
    stage.world.send_as_user(1, &[1, 2, 3], &ToReplica::Submit(only_to_backups.clone()));
    stage.run(T);
    assert!(stage.status(0).height >= Height(1));

    // The backups forget that it ran, and are then sent it again.
    (1..4).for_each(|host| {
        stage.run(2 * T);
        stage.restart(host);
    });
    stage.world.send_as_user(1, &[1, 2, 3], &ToReplica::Submit(only_to_backups));
    stage.world.users[2].quota = 100;
    stage.run(40 * T);
    stage.write(1);
    assert!((0..4).all(|host| stage.view(host) == Some(View::FIRST)));
}

#[test]
fn overload_gets_busy_replies_and_then_every_request_runs_in_the_same_view() {
    let mut plan = Plan::calm(4);
    plan.settings.pool_requests = 8;
    let mut stage = Stage::planned(plan);
    for _ in 0..80 {
        stage.submit();
    }
    stage.settle();
    assert!(stage.noted(0, |event| *event == Event::Busy));
    assert_eq!(stage.view(1), Some(View(0)));
}

#[test]
fn a_key_that_the_genesis_does_not_list_is_refused_and_costs_no_slot() {
    let mut stage = Stage::planned(with_liar(4, 3, Kind::Lie));
    let cluster = stage.world.members.cluster();
    let request = Request::sign(cluster, &key("stranger", 0), [0; 16], START_TIME + 9000, Operations::default());
    stage.world.submit(0, request.clone());
    assert_eq!(stage.answer(request.id(), 2 * T), Err(Refusal::UnknownKey));
    assert_eq!(stage.status(0).height, Height::ZERO);
}
