//! Members that follow and serve the blocks, and count for nothing.

use quorate_app::kv;
use quorate_consensus::{CertifiedBatch, Proof, paxos};
use quorate_replica::{Divergence, PeerMessage};
use quorate_sim::stage::{MOMENT, Stage, T, pruning, with_interval};
use quorate_sim::{Fault, Plan, Traffic};
use quorate_types::crypto::Certificate;
use quorate_types::crypto::merkle::Tree;
use quorate_types::membership::Mode;
use quorate_types::message::{Answer, Commit, Header, Outcome, Replies, ToClient, ToReplica, Vote};
use quorate_types::{Epoch, Event, Height, View};

const LEARNER: usize = 4;

/// Four voters and a learner, in each mode.
fn plans() -> [Plan; 2] {
    [Mode::Pbft, Mode::Paxos].map(|mode| with_interval(Plan { mode, learners: 1, ..Plan::calm(5) }, 2))
}

fn installed(event: &Event) -> bool {
    matches!(event, Event::SnapshotInstalled { .. })
}

#[test]
fn a_learner_runs_every_block_even_when_voters_prune_and_sends_no_vote() {
    for plan in plans() {
        let mut stage = Stage::planned(pruning(plan));
        stage.world.hosts[LEARNER].config.settings.retain_blocks = None;
        stage.restart(LEARNER);
        stage.block(|from, _, traffic| {
            assert!(from != LEARNER || matches!(traffic, Traffic::CatchUp | Traffic::Heartbeat), "{traffic:?}");
            false
        });
        stage.write(300);
        stage.settle();
        assert!((1..=300).all(|height| stage.executed(LEARNER, Height(height)).is_some()));
        assert!(stage.status(0).first_block > Height(100) && !stage.noted(LEARNER, installed));
    }
}

#[test]
fn a_learner_alone_brings_a_voter_back_by_blocks_or_by_snapshot() {
    for (plan, by_snapshot) in plans().into_iter().flat_map(|plan| [(plan.clone(), false), (pruning(plan), true)]) {
        let mut stage = Stage::planned(plan);
        stage.world.crash(3);
        stage.write(20);
        stage.run(4 * T);
        stage.block(|from, to, _| to == 3 && from != LEARNER);
        stage.world.start(3);
        stage.within(3 * T, |world| world.hosts[3].status().unwrap().height == Height(20));
        assert_eq!(stage.noted(3, installed), by_snapshot);
    }
}

#[test]
fn a_learner_makes_up_no_quorum_whatever_it_says() {
    for plan in plans() {
        let mut stage = Stage::planned(plan);
        stage.corrupt(LEARNER);
        [2, 3].into_iter().for_each(|host| stage.world.crash(host));
        stage.submit();
        stage.run(MOMENT);
        let paxos_vote = stage.paxos_sent().into_iter().find(|(_, sent)| matches!(sent, paxos::Message::Accepted(..)));
        match (stage.prepares_by(1).first(), paxos_vote) {
            (Some(&vote), _) => {
                stage.prepare(LEARNER, &[0, 1], vote);
                stage.commit(LEARNER, &[0, 1], vote);
            }
            (None, vote) => stage.say_paxos(LEARNER, &[0], vote.unwrap().1),
        }
        stage.run(3 * T);
        assert!(stage.status(0).height == Height::ZERO && stage.commits_by(0).is_empty());
    }
}

#[test]
fn a_learners_reply_never_counts_and_it_takes_no_requests() {
    for plan in plans() {
        let liars = if plan.mode == Mode::Pbft { vec![LEARNER, 3] } else { vec![LEARNER] };
        let mut stage = Stage::planned(plan);
        stage.block(|_, _, traffic| traffic == Traffic::Proposal);
        let (id, lie) = (stage.submit(), Outcome::Expired);
        let results = Tree::new(vec![lie.leaf(id)]).root();
        let header = Header { requests: 1, results, ..Header::genesis(stage.world.members.cluster()) };
        for (signer, relay) in liars.iter().flat_map(|&signer| [(signer, signer), (signer, 3)]) {
            let answers = vec![Answer { id, outcome: lie.clone(), index: 0, path: vec![] }];
            stage.world.reply(relay, 0, ToClient::Replies(Replies { header: stage.sign(signer, header), answers }));
        }
        let request = stage.increment(1);
        stage.world.send_as_user(1, &[LEARNER as u16], &ToReplica::Submit(request));
        stage.run(MOMENT);
        stage.heal();
        assert!(matches!(stage.outcome(id, T), Outcome::Ran { .. }));
        stage.run(2 * T);
        assert_eq!(stage.status(0).height, Height(1));
    }
}

#[test]
fn a_stalled_learner_delays_no_write_and_holds_back_no_pruning() {
    for plan in plans() {
        let time_writes = |stalled: bool| {
            let mut stage = Stage::planned(pruning(plan.clone()));
            if stalled {
                stage.world.begin(0, Fault::SlowDisk { host: LEARNER, up_to: 1_000_000 });
            }
            stage.write(100);
            let finished = stage.world.now;
            stage.run(3 * T);
            assert_eq!(stage.status(0).first_block, Height(101));
            finished
        };
        assert!(time_writes(true) <= time_writes(false));
    }
}

#[test]
fn a_learner_refuses_a_block_without_its_certificate_and_halts_if_its_state_differs() {
    let [mut stage, paxos] = plans().map(Stage::planned);
    stage.corrupt(3);
    let batch = stage.fresh_batch(0);
    let body = Commit(Vote { view: View::FIRST, slot: Height(1), digest: batch.digest() });
    let signatures = [2, 3, LEARNER].map(|host| (host as u16, stage.sign(host, body).signature)).into();
    let proof = Proof::Pbft(Certificate { epoch: Epoch::FIRST, body, signatures });
    stage.world.send(
        3,
        &[LEARNER as u16],
        &PeerMessage::Blocks(vec![CertifiedBatch { slot: Height(1), batch, proof }]),
    );
    stage.run(MOMENT);
    assert_eq!(stage.status(LEARNER).dropped.forged, 1);

    for mut stage in [stage, paxos] {
        stage.corrupt(LEARNER);
        stage.world.hosts[LEARNER].disk.corrupt(quorate_app::state_key(kv::ID, b"n"), b"99".to_vec());
        stage.write(2);
        stage.run(T);
        assert_eq!(stage.world.hosts[LEARNER].halted, Some(Divergence::FromQuorum(Height(2))));
    }
}
