//! Operations for `etcd` that no front end would send.

use quorate_app::Applications;
use quorate_app::etcd::*;
use quorate_types::codec;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::execution::testing::{Chain, code_of};

fn ask(chain: &mut Chain, operation: Op) -> String {
    code_of(&chain.ask(1, ID, &operation)).into()
}

fn imported(numbers: std::ops::Range<u32>, lease: i64) -> Import {
    let version = |change| Version { at: Position { revision: 2, change }, created: 2, number: 1, lease, size: 0 };
    Import::Keys(numbers.map(|number| (number.to_be_bytes().into(), version(number), vec![1])).collect())
}

fn everything() -> KeyRange {
    KeyRange::default()
}

#[test]
fn an_import_cannot_go_on_over_part_of_an_earlier_one() {
    let mut chain = Chain::running(Applications::built_in());
    let steps = [
        Import::Begin,
        imported(0..2000, 0),
        Import::Begin,
        Import::Finish(5),
        Import::Begin,
        Import::Begin,
        Import::Finish(5),
    ];
    assert_eq!(
        steps.map(|step| ask(&mut chain, Op::Import([0; 16], step))),
        ["ok", "ok", "ok", "invalid", "ok", "ok", "ok"]
    );
}

#[test]
fn a_lease_does_not_run_down_during_an_import() {
    let mut chain = Chain::running(Applications::built_in());
    [Import::Begin, Import::Leases(vec![(1, 10)])]
        .into_iter()
        .for_each(|step| drop(ask(&mut chain, Op::Import([0; 16], step))));
    (0..100).for_each(|_| chain.wait(500));
    ask(&mut chain, Op::Import([0; 16], Import::Finish(5)));
    let mut is_there_after = |halves| {
        (0..halves).for_each(|_| chain.wait(500));
        ask(&mut chain, Op::Grant { lease: 1, ttl: 5 }) == LEASE_EXISTS
    };
    assert_eq!([is_there_after(15), is_there_after(7)], [true, false]);
}

#[test]
fn a_transaction_pays_for_the_deleted_keys_that_it_passes() {
    let mut chain = Chain::running(Applications::built_in());
    let put = |number: u8| Step::Put(Put { key: vec![number; MAX_KEY_BYTES], value: Some(Vec::new()), lease: Some(0) });
    ask(&mut chain, Op::txn((0..200).map(put).collect()));
    let deletes = |count| Op::txn(vec![Step::Delete(everything()); count]);
    assert_eq!([50, 100].map(|count| ask(&mut chain, deletes(count))), ["ok", "invalid"]);
}

/// A panic or a report of damage fails the block, and so this test.
#[test]
fn no_order_of_operations_damages_the_store() {
    let mut applications = Applications::built_in();
    applications.refuses_panics = false;
    for seed in 0..40 {
        let (mut chain, rng) = (Chain::running(applications.clone()), &mut ChaCha8Rng::seed_from_u64(seed));
        for step in 0..200 {
            let mut number = || [0, 1, 1, 2, 2, 3, step / 8, step / 4, -1, i64::MAX, i64::MIN][rng.random_range(0..11)];
            let (a, b, at) = (number(), number(), Position { revision: number(), change: number() as u32 });
            let put = Put {
                key: (b as u32).to_be_bytes().into(),
                value: (a != 2).then(Vec::new),
                lease: (a != 3).then_some(a),
            };
            let operation = match rng.random_range(if step < 20 && seed % 2 == 0 { 0..4 } else { 0..16 }) {
                0 => Op::Import([0; 16], Import::Begin),
                1 => Op::Import([0; 16], Import::Leases(vec![(a, b)])),
                2 => Op::Import([0; 16], imported(at.change % 4..4, a)),
                3 => Op::Import([0; 16], Import::Finish(a)),
                4..=6 => Op::txn(vec![
                    Step::Put(put.clone()),
                    Step::Skip(b as u32),
                    Step::Delete(everything()),
                    Step::Put(put),
                ]),
                7 => Op::Grant { lease: a, ttl: b },
                8 => Op::Revoke(a),
                9 => Op::Renew(vec![a, b, a]),
                10 => Op::Compact(a),
                11 => Op::Range(RangeQuery { range: everything(), through: at, limit: a as u64, with_values: true }),
                12 => Op::Changes(ChangeQuery { range: everything(), from: at, through: a, with_previous: true }),
                13 => Op::Value(Version { at, size: a as u32, ..Version::default() }),
                14 => Op::Stage { id: [0; 16], first: codec::encode(&Op::Staged { id: [0; 16], rest: Vec::new() }) },
                _ => Op::Staged { id: [0; 16], rest: Vec::new() },
            };
            assert_ne!(ask(&mut chain, operation), "damaged");
            chain.wait(rng.random_range(0..300));
        }
    }
}
