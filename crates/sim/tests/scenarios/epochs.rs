//! The boundary between two epochs.

use quorate_client::config::Cluster;
use quorate_consensus::pbft::Message;
use quorate_consensus::{CertifiedBatch, Proof};
use quorate_replica::{Disk, PeerMessage};
use quorate_sim::stage::{MOMENT, Stage, T, pruning, serves_as, under_paxos, with_spares};
use quorate_sim::{Amendment, Fault, Hosts, Plan, Traffic};
use quorate_types::crypto::{Certificate, Signer, Verifier};
use quorate_types::membership::{Lease, Mode};
use quorate_types::message::{
    Change, Checkpoint, Commit, EpochChangeProof, EpochChanges, Header, Offer, Outcome, Vote,
};
use quorate_types::proof::EpochChain;
use quorate_types::testing::key;
use quorate_types::{Duty, Epoch, Event, Height, Timestamp, View};

fn with_a_learner_added(plan: Plan) -> Stage {
    let mut stage = Stage::planned(with_spares(plan, 1));
    stage.write(2);
    stage.amend(Amendment::AddLearner);
    let added = stage.world.hosts.len() - 1;
    stage.within(10 * T, |world| serves_as(world, added, Duty::Learner));
    stage
}

fn header(stage: &Stage, host: usize, height: u64) -> Header {
    stage.world.hosts[host].disk.header(Height(height)).unwrap().unwrap().0
}

#[test]
fn a_member_is_replaced_while_another_is_down_and_the_primary_dies_at_the_boundary() {
    let mut stage = with_a_learner_added(Plan::calm(4));
    stage.amend(Amendment::Promote);
    stage.within(5 * T, |world| serves_as(world, 4, Duty::Voter));
    stage.world.crash(2);
    stage.world.begin(0, Fault::CrashAfterSending { host: 0, traffic: Traffic::Commit });
    stage.amend(Amendment::Remove { host: 3 });
    assert!(stage.world.hosts[0].status().is_none());

    // Replicas 1 and 4 need a third, and the one that was removed is none.
    let (end, write) = (stage.world.members.start(), stage.submit());
    stage.run(3 * T);
    assert_eq!((stage.status(1).height, stage.status(3).duty), (end, Duty::Retired));
    stage.world.start(2);
    assert!(matches!(stage.outcome(write, 15 * T), Outcome::Ran { .. }));
    assert_eq!((header(&stage, 2, end.0).epoch, header(&stage, 2, (end + 1).0).epoch), (Epoch(2), Epoch(3)));
    stage.world.end(0);
    stage.settle();
}

#[test]
fn a_removed_members_vote_verifies_in_no_later_epoch() {
    let mut stage = Stage::new(5);
    stage.amend(Amendment::Remove { host: 4 });
    let members = stage.world.members.clone();
    let vote = Commit(Vote { view: View::FIRST, slot: members.start() + 1, digest: members.cluster() });
    let verifies = |id: u16, under| {
        let commit = Message::Commit(Signer::new(under, id, key("replica", id.into())).sign(vote));
        Verifier::new([0; 32])
            .verify(&members, PeerMessage::Consensus(Epoch(1), quorate_consensus::Message::Pbft(commit)))
            .is_ok()
    };
    assert!(verifies(3, &members));
    assert!(!verifies(4, &members) && !verifies(3, stage.world.epoch_chain.first()));
}

#[test]
fn a_slot_decided_beyond_the_last_block_is_void_and_its_request_runs_once_in_the_next_epoch() {
    for plan in [Plan::calm(4), under_paxos(3)] {
        let mut stage = Stage::planned(plan);
        stage.write(1);
        (0..3).for_each(|host| stage.world.begin(host, Fault::StuckWorker { host }));
        stage.world.enact(stage.world.change_for(Amendment::SwitchMode).unwrap());
        stage.run(MOMENT);
        let write = stage.submit();
        stage.within(T / 2, |world| world.checkers.decided_beyond(Epoch::FIRST, Height(2)));
        (0..3).for_each(|fault| stage.world.end(fault));
        let Outcome::Ran { height, .. } = stage.outcome(write, 5 * T) else { panic!("it did not run") };
        assert_eq!((stage.world.members.start(), header(&stage, 0, height.0).epoch), (Height(2), Epoch(1)));
        stage.settle();
    }
}

#[test]
fn a_void_slot_is_not_taken_from_a_peer_even_with_its_certificate() {
    let mut stage = Stage::new(4);
    stage.world.crash(3);
    stage.amend(Amendment::RotateKey { host: 2 });
    stage.write(1);
    let (last, batch) = (stage.world.hosts[0].disk.block(Height(1)).unwrap().unwrap(), stage.fresh_batch(0));
    let body = Commit(Vote { view: View::FIRST, slot: Height(2), digest: batch.digest() });
    let sign = |id: u16| Signer::new(stage.world.epoch_chain.first(), id, key("replica", id.into())).sign(body);
    let proof = Proof::Pbft(Certificate::gather(Epoch::FIRST, &body, &[0, 1, 2].map(sign), 3).unwrap());
    let blocks = PeerMessage::Blocks(vec![last, CertifiedBatch { slot: Height(2), batch: batch.clone(), proof }]);
    stage.corrupt(0);
    stage.allow(|from, to, message| {
        to != 3 || (from == 0 && matches!(message, PeerMessage::Progress(_) | PeerMessage::Blocks(_)))
    });
    stage.world.start(3);
    for _ in 0..T / 2 {
        stage.world.send(0, &[3], &blocks);
        stage.run(1);
    }
    assert_eq!(stage.status(3).height, Height(1));
    stage.heal();
    stage.settle();
    assert_ne!(stage.executed(3, Height(2)), Some(batch.digest()));
}

#[test]
fn the_only_replica_to_run_the_last_block_dies_and_the_others_decide_it_again() {
    for plan in [Plan::calm(4), under_paxos(3)] {
        let mut stage = Stage::planned(plan);
        stage.write(1);
        stage.block(|_, to, traffic| to != 0 && matches!(traffic, Traffic::Commit | Traffic::Heartbeat));
        stage.world.enact(stage.world.change_for(Amendment::RotateKey { host: 0 }).unwrap());
        stage.within(T, |world| world.members.epoch() == Epoch(1));
        stage.world.crash(0);
        assert_eq!(stage.status(1).height, Height(1));
        stage.heal();
        stage.within(15 * T, |world| serves_as(world, 1, Duty::Voter));
        assert_eq!(header(&stage, 1, 2), header(&stage, 0, 2));
        stage.world.start(0);
        stage.settle();
    }
}

#[test]
fn a_leader_whose_epoch_has_ended_elsewhere_serves_no_read_under_its_lease() {
    let mut plan = under_paxos(3);
    plan.rules.lease = Lease { length: 20 * T, margin: 2 * T };
    let mut stage = Stage::planned(plan);
    stage.leader_among(&[0], 30 * T);
    stage.write(1);
    stage.world.begin(0, Fault::StuckWorker { host: 0 });
    let reader = Hosts::of([4]);
    stage.world.begin(1, Fault::Cut { from: Hosts::of([1, 2]), to: reader, traffic: None });
    stage.world.enact(Change::Remove(0));
    stage.within(T, |world| world.members.epoch() == Epoch(1));
    stage.world.begin(2, Fault::Partition { side: Hosts::of([0, 4]) });
    let write = stage.submit();
    stage.outcome(write, 40 * T);
    let read = stage.world.read(1, b"n".to_vec());
    stage.run(MOMENT);
    stage.world.end(0);
    stage.run(T);
    assert!(stage.world.users[1].requests[&read].is_none());
    (1..3).for_each(|fault| stage.world.end(fault));
    stage.settle();
}

#[test]
fn a_replica_that_missed_several_epochs_follows_by_blocks_or_by_snapshot() {
    for prunes in [false, true] {
        let plan = with_spares(Plan::calm(4), 1);
        let mut stage = Stage::planned(if prunes { pruning(plan) } else { plan });
        stage.world.crash(3);
        for amendment in [Amendment::AddLearner, Amendment::SwitchMode, Amendment::Promote, Amendment::SwitchMode] {
            stage.write(2);
            stage.amend(amendment);
            stage.within(15 * T, |world| serves_as(world, 4, Duty::Learner) || serves_as(world, 4, Duty::Voter));
        }
        stage.write(2);
        stage.run(3 * T);
        stage.world.start(3);
        stage.settle();
        assert_eq!((stage.status(3).epoch, stage.world.members.mode()), (Epoch(4), Mode::Pbft));
        assert_eq!(stage.noted(3, |event| matches!(event, Event::SnapshotInstalled { .. })), prunes);
        assert_eq!(stage.noted(3, |event| matches!(event, Event::HistoryFetched { .. })), !prunes);
    }
}

/// An epoch change proof from the first epoch to one in which replica 0 is alone.
fn coup(stage: &Stage, signers: &[usize]) -> EpochChangeProof {
    let first = stage.world.epoch_chain.first();
    let mut next = first.charter().clone();
    next.voters.retain(|&id, _| id == 0);
    next.number = 1;
    let body = Header { height: Height(1), next: Some(next.digest()), ..Header::genesis(first.cluster()) };
    let votes = Vec::from_iter(signers.iter().map(|&host| stage.sign(host, body)));
    EpochChangeProof { closing: Certificate::gather(Epoch::FIRST, &body, &votes, signers.len()).unwrap(), next }
}

#[test]
fn a_step_needs_more_signers_than_may_lie_and_the_charter_that_they_named() {
    let mut stage = Stage::new(4);
    let follows = |epoch_change: &EpochChangeProof| {
        EpochChain::new(stage.world.epoch_chain.first().clone()).extend([epoch_change]).is_ok()
    };
    let (sound, alone) = (coup(&stage, &[0, 1]), coup(&stage, &[0]));
    let mut swapped = sound.clone();
    swapped.next.mode = Mode::Paxos;
    assert_eq!([&sound, &alone, &swapped].map(follows), [true, false, false]);

    stage.corrupt(0);
    stage.world.send(
        0,
        &[1, 2, 3],
        &PeerMessage::EpochChanges(EpochChanges { newest: Epoch(1), epoch_changes: vec![alone] }),
    );
    stage.write(1);
    assert_eq!((stage.status(1).epoch, stage.status(1).dropped.forged), (Epoch::FIRST, 1));
}

#[test]
fn a_file_that_pins_a_later_epoch_takes_no_word_of_the_retired_keys() {
    let mut stage = Stage::new(4);
    stage.write(1);
    let signers = &stage.world.users[0].receipts.values().next().unwrap().header_proof.anchor.signatures;
    stage.amend(Amendment::RotateKey { host: (*signers.keys().next().unwrap()).into() });
    let (first, pinned) =
        (EpochChain::new(stage.world.epoch_chain.first().clone()), stage.world.epoch_chain.clone().pin());
    let old = stage.world.users[0].receipts.values().next().unwrap();
    assert!(Cluster::without_addresses(first).verify_receipt(&old.to_json()).is_ok());
    assert!(Cluster::without_addresses(pinned.clone()).verify_receipt(&old.to_json()).is_err());
    let mut follower = pinned.clone();
    follower.extend([&coup(&stage, &[0, 1, 2, 3])]).unwrap();
    assert_eq!(follower.newest().charter(), pinned.newest().charter());
}

#[test]
fn one_paxos_key_certifies_no_snapshot_once_the_cluster_runs_pbft() {
    let mut stage = Stage::planned(under_paxos(4));
    stage.amend(Amendment::SwitchMode);
    stage.write(2);
    let (epoch_chain, [closing, later]) = (&stage.world.epoch_chain, [1, 3].map(|height| header(&stage, 0, height)));
    let backdated = [
        Header { epoch: Epoch::FIRST, ..later },
        Header { time: Timestamp(1), ..closing },
        Header { height: Height::ZERO, ..later },
    ];
    assert!(
        epoch_chain.may_certify(Epoch::FIRST, &closing)
            && epoch_chain.may_certify(Epoch(1), &closing)
            && epoch_chain.may_certify(Epoch(1), &later)
    );
    assert!(backdated.iter().all(|header| !epoch_chain.may_certify(Epoch::FIRST, header)));

    let tip = stage.world.hosts[0].disk.tip().unwrap().unwrap();
    let vote = stage.sign::<Checkpoint>(3, tip.checkpoint());
    let certificate = Certificate::gather(Epoch::FIRST, &vote.body, [&vote], 1).unwrap();
    let offer = Offer { certificate, header: tip.header, history: tip.history };
    stage.within(T, |world| serves_as(world, 1, Duty::Voter));
    assert!(stage.world.hosts[1].peer_set().unwrap().members_for(&PeerMessage::Offer(Box::new(offer))).is_none());
}

#[test]
fn the_fingerprint_covers_the_header_of_each_change_and_not_who_signed_it() {
    let stage = Stage::new(4);
    let fingerprint = |epoch_change: EpochChangeProof| {
        let mut epoch_chain = EpochChain::new(stage.world.epoch_chain.first().clone());
        epoch_chain.extend([&epoch_change]).map(|()| epoch_chain.fingerprint()).unwrap()
    };
    let (epoch_change, mut elsewhere) = (coup(&stage, &[0, 1]), coup(&stage, &[0, 1]));
    let body = Header { height: Height(2), ..epoch_change.closing.body };
    elsewhere.closing =
        Certificate::gather(Epoch::FIRST, &body, &[0, 1].map(|host| stage.sign(host, body)), 2).unwrap();
    assert_eq!(fingerprint(epoch_change.clone()), fingerprint(coup(&stage, &[2, 3])));
    assert_ne!(fingerprint(epoch_change), fingerprint(elsewhere));
}

#[test]
fn a_last_block_that_outlives_its_failed_sync_ends_the_epoch() {
    let outlived = |seed| {
        let mut stage = Stage::planned(Plan { seed, ..under_paxos(3) });
        stage.write(1);
        (0..3).for_each(|host| stage.world.begin(host, Fault::FailedSync { host, votes: false }));
        stage.world.enact(Change::SetMode(Mode::Pbft));
        stage.run(10 * MOMENT);
        assert_eq!(stage.world.members.epoch(), Epoch::FIRST);
        (0..3).for_each(|fault| stage.world.end(fault));
        let outlived = (0..3).any(|host| stage.executed(host, Height(2)).is_some());
        assert_eq!(stage.world.members.epoch(), Epoch(outlived.into()));
        stage.settle();
        outlived
    };
    assert!((0..8).filter(|&seed| outlived(seed)).count() > 0);
}
