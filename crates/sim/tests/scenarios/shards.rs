//! Large proposals, which reach the backups as shards.

use std::cell::Cell;
use std::rc::Rc;

use quorate_replica::PeerMessage;
use quorate_replica::dispersal::{Manifest, Shard};
use quorate_sim::adversary::Kind;
use quorate_sim::stage::{MOMENT, Stage, T, with_liar};
use quorate_sim::{Plan, Role};
use quorate_types::limits::KIB;
use quorate_types::{Epoch, Event, Height, Millis, View, codec};

const LARGE: usize = 60 * KIB;

fn append(stage: &mut Stage, bytes: usize, within: Millis) {
    let request = stage.world.sign_counted(0, &[(quorate_app::log::ID, vec![7; bytes])], 120_000);
    stage.world.submit(0, request.clone());
    stage.outcome(request.id(), within);
}

fn started(plan: Plan) -> Stage {
    let mut stage = Stage::planned(plan);
    stage.write(1);
    stage.run(MOMENT);
    stage
}

/// To a voter that no test here makes faulty.
fn resent(stage: &Stage) -> bool {
    stage.noted(0, |event| matches!(event, Event::Resent { to: 4.. }))
}

/// The first byte of each different shard that a backup has passed on.
fn relayed(stage: &Stage) -> Vec<u8> {
    let relayed = stage.all_sent().into_iter().filter_map(|message| match message {
        PeerMessage::Shard(Shard { manifest: None, bytes, .. }) => Some(bytes[0]),
        _ => None,
    });
    Vec::from_iter(std::collections::BTreeSet::from_iter(relayed))
}

#[test]
fn a_primary_sends_a_large_batch_once_and_a_half_where_there_are_enough_voters() {
    for (voters, bytes, copies) in [(10, LARGE, 1.5), (7, LARGE, 1.5), (4, LARGE, 3.0), (10, LARGE / 2, 9.0)] {
        let (mut stage, sent) = (started(Plan::calm(voters)), Rc::new(Cell::new(0)));
        let counted = sent.clone();
        stage.allow(move |from, _, message| {
            counted.set(counted.get() + if from == 0 { codec::encoded_len(message) } else { 0 });
            true
        });
        append(&mut stage, bytes, MOMENT);
        let ratio = sent.get() as f64 / bytes as f64;
        assert!((copies..copies * 1.1).contains(&ratio), "{ratio} with {voters} voters");
    }
}

#[test]
fn f_backups_that_are_down_or_spoil_their_shards_delay_nothing() {
    for lying in [false, true] {
        let mut plan = Plan::calm(10);
        plan.roles[1..=3].fill(if lying { Role::Byzantine(Kind::BadShard) } else { Role::Honest });
        let mut stage = started(plan);
        (1..=3).filter(|_| !lying).for_each(|host| stage.world.crash(host));
        (0..10).for_each(|_| append(&mut stage, LARGE, MOMENT));
        assert!(!resent(&stage));
    }
}

#[test]
fn a_proposal_is_sent_whole_once_its_shards_have_failed_to_arrive() {
    let mut stage = started(Plan::calm(7));
    stage.allow(|from, _, message| from == 0 || !matches!(message, PeerMessage::Shard(_)));
    append(&mut stage, LARGE, T);
    assert!(resent(&stage) && stage.view(1) == Some(View(0)));
}

#[test]
fn a_primary_whose_shards_rebuild_nothing_forks_nothing_and_stops_nothing() {
    for seed in 0..4 {
        let mut stage = started(Plan { seed, ..with_liar(7, 0, Kind::BadShard) });
        (0..3).for_each(|_| append(&mut stage, LARGE, 5 * T));
        stage.settle();
    }
}

#[test]
fn a_backup_passes_on_one_shard_for_a_slot_and_only_the_primarys() {
    let mut stage = started(Plan::calm(7));
    [0, 1].into_iter().for_each(|host| stage.take_over(host));
    let shard = |view, slot, byte| {
        let bytes = vec![byte; 64];
        let manifest = Some(Manifest { length: 256, digests: vec![Manifest::digest_of(&bytes); 6] });
        PeerMessage::Shard(Shard { epoch: Epoch::FIRST, view: View(view), slot: Height(slot), manifest, bytes })
    };
    for (from, view, slot, byte) in
        [(1, 0, 2, 1), (1, 1, 2, 2), (0, 7, 2, 3), (0, 0, 9999, 4), (0, 0, 2, 5), (0, 0, 2, 6)]
    {
        stage.world.send(from, &[2], &shard(view, slot, byte));
        stage.run(5);
    }
    assert_eq!(relayed(&stage), [5]);
}

#[test]
fn a_backup_stops_passing_on_shards_that_come_to_nothing() {
    let mut stage = started(Plan::calm(7));
    stage.take_over(0);
    let bytes = vec![1; 512 * KIB];
    let manifest = Some(Manifest { length: 2048 * KIB as u32, digests: vec![Manifest::digest_of(&bytes); 6] });
    let shard = Shard { epoch: Epoch::FIRST, view: View(0), slot: Height(0), manifest, bytes };
    (2..22)
        .for_each(|slot| stage.world.send(0, &[2], &PeerMessage::Shard(Shard { slot: Height(slot), ..shard.clone() })));
    stage.run(5);
    let is_relayed = |message: &PeerMessage| matches!(message, PeerMessage::Shard(Shard { manifest: None, .. }));
    assert_eq!(stage.all_sent().into_iter().filter(is_relayed).count(), 16 * 5);
}

#[test]
fn a_backup_passes_on_no_shard_for_a_slot_that_it_has_delivered() {
    let mut stage = started(Plan::calm(7));
    stage.take_over(0);
    for slot in [1, 2] {
        let bytes = vec![slot; 64];
        let manifest = Some(Manifest { length: 256, digests: vec![Manifest::digest_of(&bytes); 6] });
        let shard = Shard { epoch: Epoch::FIRST, view: View(0), slot: Height(slot.into()), manifest, bytes };
        stage.world.send(0, &[2], &PeerMessage::Shard(shard));
    }
    stage.run(5);
    assert_eq!(relayed(&stage), [2]);
}
