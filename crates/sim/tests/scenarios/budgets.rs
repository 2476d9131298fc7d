//! What execution lets each key spend: its share of a block, its allowance, and disk space.

use quorate_app::kv::{self, Op};
use quorate_app::{Application, Applications, Context, SYSTEM, log};
use quorate_replica::execution::testing::{ADMIN, Chain, code_of, public, value_of};
use quorate_sim::Plan;
use quorate_sim::adversary::hog::{ALL_READS, compare_large_value, get_large_value, put_large_value};
use quorate_sim::world::genesis;
use quorate_types::limits::{DEFAULT_ALLOWANCE_MIB, MIB};
use quorate_types::membership::Genesis;
use quorate_types::message::{Allowance, AppId, OpResult, Operations, Permit, Rejection, Request, SystemOp};
use quorate_types::testing::key;
use quorate_types::{Timestamp, Versions, codec};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

const GRANTED: usize = 7;
const HOUR: u64 = 3_600_000;

fn listed(operations: &Operations) -> Vec<(AppId, Vec<u8>)> {
    operations.iter().map(|(app, bytes)| (app, bytes.to_vec())).collect()
}

fn with_large_value(version: u32) -> Chain {
    let genesis =
        Genesis { versions: Versions([(SYSTEM, version)].into()), ..genesis(&Plan { clients: 6, ..Plan::calm(4) }) };
    let mut chain = Chain::founded(genesis, Applications::built_in());
    chain.run(0, &listed(&put_large_value(&mut ChaCha8Rng::seed_from_u64(0))));
    chain
}

/// Whether the last operation of each request ran, when they share a block.
fn finished(chain: &mut Chain, requests: &[(usize, Operations)]) -> Vec<bool> {
    let time = chain.executor.tip().header.time;
    let sign = |(client, operations): &(_, _)| chain.request_by(*client, (time + 1000).0, &listed(operations));
    let requests = Vec::from_iter(requests.iter().map(sign));
    chain.batch(time.0, &requests).iter().map(|outcome| outcome.results().last() != Some(&OpResult::NoRoom)).collect()
}

#[test]
fn a_key_that_goes_first_leaves_the_others_and_the_admins_their_shares_of_the_work() {
    for (version, others_run) in [(1, false), (2, true)] {
        let all = || compare_large_value(2 * ALL_READS);
        let requests =
            [(1, all()), (1, all()), (2, all()), (3, compare_large_value(8)), (ADMIN, compare_large_value(60))];
        assert_eq!(finished(&mut with_large_value(version), &requests), [false, false, false, others_run, others_run]);
    }
}

#[test]
fn and_of_the_results() {
    for (version, others_run) in [(1, false), (2, true)] {
        let requests = Vec::from_iter([1; 9].into_iter().chain([2, ADMIN]).map(|client| (client, get_large_value())));
        assert_eq!(finished(&mut with_large_value(version), &requests)[8..], [false, others_run, others_run]);
    }
}

#[test]
fn a_key_that_is_alone_or_last_may_use_what_the_others_have_left() {
    let requests = [(2, compare_large_value(1)), (1, compare_large_value(ALL_READS - 1))];
    assert_eq!(finished(&mut with_large_value(2), &requests), [true, true]);
}

/// How many reads of 1 MiB run, up to 200.
fn large_reads(chain: &mut Chain, client: usize) -> usize {
    (0..200).take_while(|_| finished(chain, &[(client, get_large_value())]) == [true]).count()
}

#[test]
fn a_granted_key_makes_replicas_keep_no_more_than_its_allowance_which_block_time_refills() {
    let mut chain = with_large_value(2);
    chain.ask(ADMIN, SYSTEM, &SystemOp::Grant(public(GRANTED), vec![Permit::Read(Some(kv::ID))]));
    assert_eq!(large_reads(&mut chain, GRANTED), DEFAULT_ALLOWANCE_MIB as usize);
    let allowance: Allowance = value_of(&chain.ask(ADMIN, SYSTEM, &SystemOp::Allowance(public(GRANTED))));
    assert_eq!((allowance.mib_per_hour, allowance.used_bytes / MIB as u64), (Some(128), 128));
    chain.wait(HOUR / 16);
    assert_eq!(large_reads(&mut chain, GRANTED), 8);
    chain.ask(ADMIN, SYSTEM, &SystemOp::SetAllowance(public(GRANTED), Some(3)));
    chain.wait(10 * HOUR);
    assert_eq!(large_reads(&mut chain, GRANTED), 3);
    chain.ask(ADMIN, SYSTEM, &SystemOp::SetAllowance(public(GRANTED), None));
    assert_eq!(large_reads(&mut chain, GRANTED), 200);
}

#[test]
fn founders_and_admins_have_no_limit_until_one_is_set_and_admins_can_always_lift_it() {
    let mut chain = with_large_value(2);
    for client in [1, ADMIN] {
        assert_eq!(large_reads(&mut chain, client), 200);
        assert_eq!(
            code_of(&chain.ask(2, SYSTEM, &SystemOp::SetAllowance(public(client), Some(1)))),
            "permission_denied"
        );
        chain.ask(ADMIN, SYSTEM, &SystemOp::SetAllowance(public(client), Some(2)));
        assert_eq!(large_reads(&mut chain, client), 2);
    }
    assert_eq!(code_of(&chain.ask(ADMIN, SYSTEM, &SystemOp::SetAllowance(public(ADMIN), None))), "ok");
}

#[test]
fn nobody_can_drain_a_key_by_ordering_its_old_requests() {
    let mut chain = with_large_value(2);
    chain.ask(ADMIN, SYSTEM, &SystemOp::SetAllowance(public(1), Some(2)));
    let record = [(log::ID, vec![0; MIB])];
    let (once, expired) = (chain.request_by(1, 2000, &record), chain.request_by(1, 0, &record));
    [&once, &once, &expired, &once, &expired].into_iter().for_each(|request| drop(chain.block(1000, request)));
    assert_eq!(large_reads(&mut chain, 1), 1);
}

/// The first byte is a key, and the rest its value.
struct Slots;

impl Application for Slots {
    fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        context.put(&operation[..1], operation[1..].into()).map(|()| Vec::new())
    }
}

fn report_disk(chain: &mut Chain, replica: usize, low: bool) -> OpResult {
    let (operations, height) =
        (Operations::one(SYSTEM, &codec::encode(&SystemOp::DiskLow(low))), chain.executor.tip().header.height);
    let nonce = u128::from(height.0).to_le_bytes();
    let request =
        Request::sign(chain.members.cluster(), &key("replica", replica), nonce, Timestamp(1000), operations.unwrap());
    chain.block(0, &request).results()[0].clone()
}

#[test]
fn more_low_disks_than_may_lie_stop_growth_and_nothing_else() {
    let applications = Applications::built_in().with(100, Slots);
    let mut chain =
        Chain::founded(genesis(&Plan { applications: applications.clone(), ..Plan::calm(4) }), applications);
    let (key, put) = (|| b"k".to_vec(), Op::Put { key: b"k".into(), value: vec![1] });
    assert_eq!(code_of(&report_disk(&mut chain, 9, true)), "permission_denied");
    [0, 0].into_iter().for_each(|replica| drop(report_disk(&mut chain, replica, true)));
    assert_eq!([chain.ask(1, kv::ID, &put), chain.ask(1, 100, &[1u8, 2, 3])].map(|it| code_of(&it) == "ok"), [true; 2]);

    report_disk(&mut chain, 1, true);
    let refused = [
        chain.ask(1, kv::ID, &put),
        chain.ask(1, log::ID, &1u8),
        chain.ask(1, 100, &[1u8, 2, 3, 4]),
        chain.ask(1, 100, &[2u8]),
    ];
    assert_eq!(refused.each_ref().map(code_of), ["disk_full"; 4]);
    let served = [
        chain.ask(1, kv::ID, &Op::Get { key: key() }),
        chain.ask(1, kv::ID, &Op::Delete { key: key() }),
        chain.ask(1, 100, &[1u8, 9, 9]),
        chain.ask(ADMIN, kv::ID, &put),
        chain.ask(ADMIN, SYSTEM, &SystemOp::Revoke(public(2), vec![Permit::Read(None)])),
    ];
    assert_eq!(served.each_ref().map(code_of), ["ok"; 5]);
    let allowance: Allowance = value_of(&chain.ask(1, SYSTEM, &SystemOp::Allowance(public(1))));
    assert_eq!(allowance.mib_per_hour, Some(16));
    report_disk(&mut chain, 0, false);
    assert_eq!(code_of(&chain.ask(1, kv::ID, &put)), "ok");
}
