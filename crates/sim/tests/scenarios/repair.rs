//! Gaps in the chain, and damage, with a lying peer about.

use std::collections::BTreeSet;

use proptest::prelude::*;
use quorate_replica::Disk;
use quorate_sim::adversary::Kind;
use quorate_sim::stage::{Stage, T, under_paxos, with_interval, with_liar};
use quorate_sim::{Fault, Plan, World};
use quorate_types::{Event, Height, HeightSet, codec};

fn holds_all(world: &World, host: usize) -> bool {
    let head = world.hosts[host].status().map_or(0, |status| status.height.0);
    (1..=head).all(|height| world.hosts[host].disk.has_block(Height(height)))
}

#[test]
fn a_snapshot_drops_no_block_and_the_gap_is_filled_past_a_liar() {
    for plan in [with_liar(7, 1, Kind::BadSnapshot), under_paxos(3)] {
        let mut stage = Stage::planned(with_interval(plan, 2));
        for host in [2, 0] {
            stage.write(4);
            stage.run(2 * T);
            let held = stage.status(host).height;
            stage.world.crash(host);
            stage.write(12);
            stage.world.begin(0, Fault::WithheldBlocks { host });
            stage.world.start(host);
            stage.within(60 * T, |world| world.hosts[host].disk.first_block() > held + 1);
            assert!((1..=held.0).all(|height| stage.world.hosts[host].disk.has_block(Height(height))));
            stage.world.end(0);
            stage.within(30 * T, |world| holds_all(world, host));
        }
        stage.settle();
    }
}

#[test]
fn execution_that_meets_damage_waits_on_two_replicas_and_goes_on_once_they_are_mended() {
    let mut plan = Plan::calm(4);
    plan.settings.scrubs = false;
    let mut stage = Stage::planned(plan);
    stage.write(3);
    stage.run(2 * T);
    for host in [0, 1] {
        (0..100).for_each(|entry| stage.world.hosts[host].disk.rot_entry(None, entry));
    }
    stage.write(3);
    stage.settle();
    assert!([0, 1].into_iter().all(|host| stage.noted(host, |event| *event == Event::StateRepaired)));
}

#[test]
fn when_every_state_is_damaged_each_replica_runs_its_chain_again() {
    let mut stage = Stage::new(4);
    stage.write(3);
    stage.run(2 * T);
    stage.world.hosts.iter().for_each(|host| host.disk.rot_entry(None, 0));
    stage.settle();
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(0), ..ProptestConfig::default() })]

    #[test]
    fn a_set_of_heights_behaves_as_a_set(steps in prop::collection::vec((any::<bool>(), 1..40u64, 0..6u64), 0..30)) {
        let (mut set, mut model) = (HeightSet::default(), BTreeSet::<u64>::new());
        for (inserts, first, length) in steps {
            if inserts {
                set.insert(Height(first)..=Height(first + length - 1));
                model.extend(first..first + length);
            } else {
                prop_assert_eq!(set.remove(Height(first)), model.remove(&first));
            }
            prop_assert!(set.ranges().flat_map(|range| range.start().0..=range.end().0).eq(model.iter().copied()) && set.count() == model.len() as u64);
            prop_assert_eq!(Some(set.skip(Height(first)).0), (first..).find(|height| !model.contains(height)));
            prop_assert_eq!(&codec::decode::<HeightSet>(&codec::encode(&set)).unwrap(), &set);
            let coarse = set.coarsened(2);
            prop_assert!(coarse.ranges().count() <= 2 && model.iter().all(|&height| coarse.contains(Height(height))));
        }
    }
}
