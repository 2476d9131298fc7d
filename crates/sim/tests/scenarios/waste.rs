//! A primary that wastes its blocks is replaced, and no client can make an honest one look like that.

use quorate_app::{SYSTEM, kv, log};
use quorate_replica::execution::testing::public;
use quorate_replica::{Disk, PeerMessage};
use quorate_sim::adversary::Kind;
use quorate_sim::adversary::hog::{compare_large_value, get_large_value, put_large_value};
use quorate_sim::stage::{MOMENT, Stage, T, under_paxos, with_liar};
use quorate_sim::world::START_TIME;
use quorate_sim::{Fault, Hosts, Plan};
use quorate_types::limits::{KIB, MIB};
use quorate_types::message::{OpResult, Operations, Outcome, Permit, Refusal, Request, RequestId, SystemOp, ToReplica};
use quorate_types::{Event, Grievance, Height, Millis, View, codec};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

const ATTACKER: usize = 1;
const EVERYONE: [u16; 4] = [0, 1, 2, 3];

fn attackers(stage: &Stage, lifetime: i64, number: u64, operations: Operations) -> Request {
    let (expiry, nonce) =
        ((START_TIME + stage.world.now).saturating_add_signed(lifetime), u128::from(number).to_le_bytes());
    Request::sign(stage.world.members.cluster(), &stage.world.users[ATTACKER].key, nonce, expiry, operations)
}

/// It waits for no answer.
fn attack(stage: &mut Stage, to: &[u16], lifetime: i64, count: u64, operations: &Operations) {
    for number in 0..count {
        let request = attackers(stage, lifetime, number, operations.clone());
        stage.world.send_as_user(ATTACKER, to, &ToReplica::Submit(request));
    }
}

fn record(bytes: usize) -> Operations {
    Operations::one(log::ID, &vec![0; bytes]).unwrap()
}

fn store_large_value(stage: &mut Stage) {
    attack(stage, &[0], 60_000, 1, &put_large_value(&mut ChaCha8Rng::seed_from_u64(0)));
    stage.run(MOMENT);
}

fn as_admin(stage: &mut Stage, operation: &SystemOp) -> RequestId {
    let request = stage.world.sign_counted(0, &[(SYSTEM, codec::encode(operation))], 60_000);
    stage.world.submit(0, request.clone());
    request.id()
}

fn complaints(stage: &Stage) -> Vec<Grievance> {
    let events = stage.world.honest_hosts().flat_map(|host| &host.events);
    events
        .filter_map(|event| if let Event::Complained { grievance, .. } = event { Some(*grievance) } else { None })
        .collect()
}

/// With their results.
fn bytes_in_blocks(stage: &Stage) -> usize {
    let disk = &stage.world.hosts[2].disk;
    let size = |height| {
        disk.block(height).unwrap().unwrap().batch.size() + codec::encoded_len(&disk.outcomes(height).unwrap())
    };
    Height(1).through(stage.status(2).height).map(size).sum()
}

/// One after another, with `between` before each.
fn writes_in(stage: &mut Stage, duration: Millis, mut between: impl FnMut(&mut Stage)) -> usize {
    let (end, mut writes) = (stage.world.now + duration, 0);
    while stage.world.now < end {
        between(stage);
        stage.write(1);
        writes += 1;
    }
    writes
}

#[test]
fn a_primary_that_opens_each_block_with_costly_reads_starves_nobody_and_is_replaced() {
    let mut stage = Stage::planned(with_liar(4, 0, Kind::Hog));
    writes_in(&mut stage, 3 * T, |_| {});
    assert_eq!((complaints(&stage)[0], stage.view(2)), (Grievance::Costly, Some(View(1))));
}

#[test]
fn a_costly_client_gets_the_same_work_beside_others_in_blocks_of_any_size_and_deposes_nobody() {
    for (to, mib) in [(&EVERYONE[..], 5), (&[0], 5), (&[1, 2, 3], 5), (&EVERYONE, 3), (&EVERYONE, 40)] {
        let mut stage = Stage::new(4);
        store_large_value(&mut stage);
        writes_in(&mut stage, 5 * T, |stage| attack(stage, to, 60_000, 1, &compare_large_value(mib)));
        let disk = &stage.world.hosts[2].disk;
        let is_costly = |&height: &u64| {
            let block = disk.block(Height(height)).unwrap().unwrap();
            block.batch.requests().iter().any(|it| it.operations().count() == mib)
        };
        let costly = (1..=stage.status(2).height.0).filter(is_costly).count() * mib;
        assert!(
            (32..=200).contains(&costly) && complaints(&stage).is_empty(),
            "{mib}: {costly}, {:?}",
            complaints(&stage)
        );
    }
}

#[test]
fn a_client_with_large_results_gets_a_few_mib_a_second_beside_others() {
    let mut stage = Stage::new(4);
    store_large_value(&mut stage);
    writes_in(&mut stage, 3 * T, |stage| attack(stage, &EVERYONE, 60_000, 16, &get_large_value()));
    let mib = bytes_in_blocks(&stage) / MIB;
    assert!((8..=20).contains(&mib) && complaints(&stage).is_empty(), "{mib}, {:?}", complaints(&stage));
}

#[test]
fn a_primary_that_orders_made_up_keys_is_replaced_at_its_first_block() {
    let mut stage = Stage::planned(with_liar(4, 0, Kind::Rubbish));
    stage.write(1);
    stage.run(MOMENT);
    assert_eq!((complaints(&stage)[0], stage.view(2)), (Grievance::Rubbish, Some(View(1))));
}

#[test]
fn requests_that_were_in_flight_at_a_revocation_depose_nobody() {
    let mut plan = Plan::calm(4);
    plan.settings.tuning.pipeline = 32;
    let mut stage = Stage::planned(plan);
    stage.write(1);
    stage.world.begin(0, Fault::StuckWorker { host: 0 });
    as_admin(&mut stage, &SystemOp::Revoke(public(ATTACKER), vec![Permit::Read(None), Permit::Blocks]));
    for _ in 0..150 {
        stage.run(5);
        attack(&mut stage, &[0], 60_000, 1, &record(KIB));
    }
    stage.world.end(0);
    stage.write(1);
    let denied = |height| {
        stage.world.hosts[2].disk.outcomes(height).unwrap().unwrap()[0]
            .results()
            .iter()
            .any(|it| matches!(it, OpResult::Rejected(_)))
    };
    assert!((1..=stage.status(2).height.0).filter(|&height| denied(Height(height))).count() > 64);
    assert_eq!(complaints(&stage), []);
}

#[test]
fn a_primary_that_repeats_old_requests_is_replaced_once_it_has_wasted_its_quota() {
    let mut stage = Stage::planned(with_liar(4, 0, Kind::Repeat));
    attack(&mut stage, &[0], 60_000, 1, &record(600 * KIB));
    stage.write(170);
    assert_eq!((complaints(&stage)[0], stage.view(2)), (Grievance::Rubbish, Some(View(1))));
    assert!((256..265).contains(&(bytes_in_blocks(&stage) / MIB)));
    let request = stage.increment(ATTACKER);
    stage.world.submit(ATTACKER, request.clone());
    stage.outcome(request.id(), MOMENT);
}

#[test]
fn a_client_or_a_backup_that_sends_expired_requests_is_cut_off_and_deposes_nobody() {
    for (by_backup, most) in [(false, 34), (true, 100)] {
        let mut stage = Stage::new(4);
        stage.corrupt(3);
        for _ in 0..if by_backup { 500 } else { 80 } {
            let expired = attackers(&stage, -60_000, 0, record(if by_backup { 250 * KIB } else { MIB }));
            match by_backup {
                true => stage.world.send(3, &[0], &PeerMessage::Forward(expired)),
                false => stage.world.send_as_user(ATTACKER, &[0], &ToReplica::Submit(expired)),
            }
            stage.run(T / 10);
        }
        stage.write(1);
        assert!((most / 2..=most).contains(&(bytes_in_blocks(&stage) / MIB)), "{}", bytes_in_blocks(&stage));
        assert_eq!(complaints(&stage), []);
    }
}

#[test]
fn a_key_beyond_its_allowance_is_turned_away_unordered_until_that_refills_whatever_the_clocks_say() {
    for (plan, skew) in [(Plan::calm(4), 0), (Plan::calm(4), -20_000), (under_paxos(4), 0)] {
        let mut stage = Stage::planned(plan);
        stage.world.begin(0, Fault::Clock { host: 0, offset: skew });
        stage.write(1);
        store_large_value(&mut stage);
        let id = as_admin(&mut stage, &SystemOp::SetAllowance(public(ATTACKER), Some(16)));
        stage.outcome(id, T);
        // Beside another key at work, its large results would be slowed.
        stage.run(T + MOMENT);
        attack(&mut stage, &[0], 60_000, 1, &record(200 * KIB));
        for _ in 0..40 {
            attack(&mut stage, &EVERYONE, 60_000, 2, &get_large_value());
            stage.run(T / 50);
        }
        (1..4).for_each(|host| stage.restart(host));
        stage.write(1);
        let (height, bytes) = (stage.status(2).height, bytes_in_blocks(&stage));
        assert_eq!(bytes / MIB, 1 + 16);

        let request = stage.world.sign(ATTACKER, &kv::Op::Get { key: b"n".into() }, 600_000);
        stage.world.submit(ATTACKER, request.clone());
        stage.run(T);
        assert!(stage.status(2).height <= height + 1 && stage.noted(2, |event| *event == Event::AllowanceSpent));
        let before = complaints(&stage);
        let Outcome::Ran { results, .. } = stage.outcome(request.id(), 100 * T) else { panic!("it expired") };
        assert!(!results.contains(&OpResult::NoRoom) && complaints(&stage) == before);
    }
}

#[test]
fn one_low_disk_raises_no_alarm_and_two_turn_writes_away_until_there_is_room() {
    let mut stage = Stage::new(4);
    let write = |stage: &mut Stage| {
        stage.run(2 * T);
        let (height, request) = (stage.status(0).height, stage.increment(1));
        stage.world.submit(1, request.clone());
        stage.answer(request.id(), T).map(drop).map_err(|refusal| (refusal, stage.status(0).height - height))
    };
    stage.world.begin(0, Fault::LowDisk { hosts: Hosts::of([3]) });
    assert_eq!(write(&mut stage), Ok(()));
    stage.world.begin(1, Fault::LowDisk { hosts: Hosts::of([0]) });
    assert_eq!(write(&mut stage), Err((Refusal::DiskFull, 0)));
    let read = stage.world.read(1, b"n".into());
    stage.outcome(read, MOMENT);
    stage.write(1);
    stage.world.end(0);
    assert_eq!((write(&mut stage), complaints(&stage)), (Ok(()), vec![]));
}
