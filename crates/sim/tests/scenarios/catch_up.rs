//! Replicas that fall behind, and peers that mislead them.

use std::sync::atomic::{AtomicU8, Ordering};

use quorate_app::{Application, Applications, Context, kv};
use quorate_consensus::pbft::{Message, Status};
use quorate_consensus::{CertifiedBatch, Proof};
use quorate_replica::{Disk, Divergence, Fetch, PeerMessage, Progress};
use quorate_sim::adversary::Kind;
use quorate_sim::stage::{MOMENT, Stage, T, pruning, with_interval, with_liar};
use quorate_sim::{Fault, HostId, Hosts, Plan, Traffic, World};
use quorate_types::message::{Commit, Rejection, Vote};
use quorate_types::{Epoch, Event, Height, Millis, View};

use crate::certificates::Keys;

fn installed(event: &Event) -> bool {
    matches!(event, Event::SnapshotInstalled { .. })
}

/// Replica 3 has missed twenty writes, and is still down.
fn with_one_behind(plan: Plan) -> Stage {
    let mut stage = Stage::planned(plan);
    stage.write(1);
    stage.world.crash(3);
    stage.write(20);
    stage.run(3 * T);
    stage
}

/// Replica 3 is at the head, and no write finishes without its vote.
fn assert_caught_up(stage: &mut Stage, spare: HostId) {
    stage.settle();
    stage.world.crash(spare);
    stage.write(3);
}

#[test]
fn a_replica_returns_by_blocks_to_the_exact_head_of_an_idle_cluster() {
    let mut stage = with_one_behind(with_interval(Plan::calm(4), 2));
    stage.world.start(3);
    assert_caught_up(&mut stage, 2);
    assert!(stage.noted(3, |event| matches!(event, Event::BlocksFetched { .. })) && !stage.noted(3, installed));
}

#[test]
fn a_replica_returns_by_snapshot_under_load_once_its_blocks_are_pruned() {
    let mut stage = with_one_behind(pruning(Plan::calm(4)));
    assert!(stage.executed(0, Height(10)).is_none() && stage.status(0).first_block > Height(20));
    stage.world.users[1].quota = 20;
    stage.world.start(3);
    assert_caught_up(&mut stage, 2);
    assert!(stage.noted(3, installed));
}

#[test]
fn a_snapshot_is_served_even_when_no_quorum_is_left_without_its_receiver() {
    let mut stage = with_one_behind(pruning(Plan::calm(4)));
    stage.world.crash(2);
    // Or the restart would undo the pruning.
    stage.world.hosts.iter_mut().for_each(|host| host.disk.sync().unwrap());
    [0, 1, 3].into_iter().for_each(|host| stage.restart(host));
    stage.write(10);
    assert!(stage.noted(3, installed));
}

#[test]
fn stable_checkpoints_free_the_vote_store() {
    let mut stage = Stage::planned(with_interval(Plan::calm(4), 4));
    stage.write(41);
    stage.run(T / 2);
    // The starts, the stamps, the stable certificate, and slot 41's proposal and prepared certificate.
    assert_eq!(stage.world.hosts[1].disk.records().len(), 5);
}

#[test]
fn one_peers_claims_about_height_and_view_are_never_a_target() {
    for liar in [0, 2] {
        let mut stage = with_one_behind(Plan::calm(4));
        stage.corrupt(liar);
        stage.world.start(3);
        let batch = stage.fresh_batch(liar);
        let proof = Proof::Pbft(
            Keys::four()
                .certificate([liar], Commit(Vote { view: View::FIRST, slot: Height(2), digest: batch.digest() })),
        );
        let uncertified = PeerMessage::Blocks(vec![CertifiedBatch { slot: Height(2), batch, proof }]);
        for executed in [1_000_000_000, 1_000_000_000, 1_000_000_000, 5, u64::MAX] {
            stage.world.send(
                liar,
                &[3],
                &PeerMessage::Progress(Progress {
                    first_block: Height::ZERO,
                    executed: Height(executed),
                    stable: Height(executed),
                    epoch: Epoch::FIRST,
                    votes: true,
                }),
            );
            stage.say(
                liar,
                &[3],
                Message::Status(Status {
                    view: View(99),
                    active: true,
                    delivered: Height(executed),
                    ..Status::default()
                }),
            );
            stage.world.send(liar, &[3], &uncertified);
            stage.run(T / 10);
        }
        assert_caught_up(&mut stage, 1);
        assert_eq!(
            (stage.status(3).height, stage.view(3), stage.status(3).dropped.forged),
            (Height(24), Some(View(0)), 5)
        );
    }
}

#[test]
fn a_snapshot_source_that_lies_or_stalls_costs_one_try() {
    let mut failures = [0, 0];
    for seed in 0..12 {
        let mut stage = with_one_behind(pruning(Plan { seed, ..with_liar(4, 0, Kind::BadSnapshot) }));
        stage.world.start(3);
        assert_caught_up(&mut stage, 2);
        let count = |wanted: Event| stage.world.hosts[3].events.iter().filter(|&&event| event == wanted).count();
        failures[0] += count(Event::SnapshotRejected { source: 0 });
        failures[1] += count(Event::SourceTimedOut { source: 0 });
        assert!(count(Event::SnapshotRejected { source: 0 }) <= 1);
    }
    assert!(failures[0] > 0 && failures[1] > 0, "{failures:?}");
}

#[test]
fn a_source_that_serves_blocks_in_dribs_does_not_hold_off_a_snapshot() {
    let mut stage = Stage::planned(pruning(Plan::calm(4)));
    stage.world.hosts[2].config.settings.retain_blocks = None;
    stage.restart(2);
    stage.world.crash(3);
    stage.write(40);
    stage.run(3 * T);
    stage.allow(|_, _, message| !matches!(message, PeerMessage::Blocks(blocks) if blocks.len() > 1));
    stage.world.start(3);
    for _ in 0..3 {
        stage.run(T);
        let next = stage.world.hosts[2].disk.block(stage.status(3).height + 1).unwrap();
        stage.world.send(2, &[3], &PeerMessage::Blocks(next.into_iter().collect()));
    }
    assert!(stage.noted(3, installed));
}

#[test]
fn a_power_cut_at_any_point_of_a_transfer_leaves_the_old_state_or_the_new() {
    let mut heights = Vec::new();
    for delay in (0..50).step_by(2).chain((50..400).step_by(50)) {
        let mut stage = with_one_behind(pruning(Plan { seed: delay, ..Plan::calm(4) }));
        stage.world.start(3);
        stage.within(2 * T, |world| {
            world.hosts[3].events.iter().any(|event| matches!(event, Event::SnapshotStarted { .. }))
        });
        stage.run(delay * 4);
        stage.restart(3);
        heights.push(stage.status(3).height);
        assert_caught_up(&mut stage, 2);
    }
    assert!(heights.iter().all(|&height| height <= Height(1) || height == Height(21)), "{heights:?}");
    assert!(heights.contains(&Height(21)) && heights[0] <= Height(1), "{heights:?}");
}

#[test]
fn a_source_keeps_the_blocks_after_a_snapshot_while_it_is_fetched_and_no_longer() {
    let mut stage = with_one_behind(pruning(Plan::calm(4)));
    stage.world.send(3, &[0], &PeerMessage::Fetch(Fetch::Offer));
    stage.write(6);
    stage.run(3 * T);
    assert_eq!((stage.status(0).first_block, stage.status(1).first_block), (Height(22), Height(28)));
    stage.run(10 * T);
    assert_eq!(stage.status(0).first_block, Height(28));
}

#[test]
fn a_replica_whose_state_was_altered_halts_names_the_height_and_can_be_refilled() {
    let mut stage = Stage::planned(with_interval(Plan::calm(4), 2));
    stage.write(2);
    stage.corrupt(3);
    stage.world.hosts[3].disk.corrupt(quorate_app::state_key(kv::ID, b"n"), b"99".to_vec());
    stage.write(2);
    stage.run(MOMENT);
    assert_eq!(stage.world.hosts[3].halted, Some(Divergence::FromQuorum(Height(4))));
    stage.world.hosts[3].disk.remove_state_store();
    stage.world.start(3);
    stage.run(T);
    assert_eq!(stage.status(3).head, stage.status(0).head);
}

#[test]
fn an_application_that_is_not_deterministic_halts_the_cluster_instead_of_changing_views() {
    struct Drifting(AtomicU8);
    impl Application for Drifting {
        fn execute(&self, _: &[u8], _: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
            Ok(vec![self.0.fetch_add(1, Ordering::Relaxed)])
        }
    }
    let drifting = |host| Applications::built_in().replacing(kv::ID, Drifting(AtomicU8::new(10 * host as u8)));
    let mut stage = Stage::of(World::running(Plan::calm(4), drifting));
    (0..4).for_each(|host| stage.corrupt(host));
    stage.submit();
    stage.run(5 * T);
    let halted = stage.world.hosts.iter().filter(|host| host.halted == Some(Divergence::NoQuorum(Height(1))));
    assert!(halted.count() >= 2);
    assert!((0..4).all(|host| !stage.noted(host, |event| matches!(event, Event::ViewChangeStarted { .. }))));
}

/// How long replica 3 takes to install a snapshot of about 150 chunks, from when it starts to fetch one.
fn time_to_install(plan: Plan, first_sources_lag: Millis) -> Millis {
    let mut stage = Stage::planned(pruning(Plan { latency: 20, ..plan }));
    stage.world.crash(3);
    stage.write(250);
    stage.run(3 * T);
    stage.world.begin(0, Fault::Lag { from: Hosts::of([0]), traffic: Traffic::CatchUp, by: first_sources_lag });
    stage.world.start(3);
    let noted = |wanted: fn(&Event) -> bool| move |world: &World| world.hosts[3].events.iter().any(wanted);
    stage.within(5 * T, noted(|event| matches!(event, Event::SnapshotStarted { .. })));
    let began = stage.world.now;
    stage.within(30 * T, noted(installed));
    let timed_out = |source| stage.noted(3, |event| *event == Event::SourceTimedOut { source });
    assert!(!timed_out(1) && !timed_out(2) && (first_sources_lag > 0 || stage.world.plan.seed > 0 || !timed_out(0)));
    stage.world.now - began
}

#[test]
fn a_snapshot_source_adds_about_one_honest_download_however_it_paces_itself() {
    let honest = time_to_install(Plan::calm(4), 0);
    let paced = [5, 10, 20, 40, 100, 800].map(|lag| time_to_install(Plan::calm(4), lag));
    let lying = [1, 2, 3].map(|seed| time_to_install(Plan { seed, ..with_liar(4, 0, Kind::SlowSnapshot) }, 0));
    println!("an honest download takes {honest} ms; after a slow source, {paced:?}; after a liar, {lying:?}");
    assert!(paced.into_iter().chain(lying).all(|time| time <= honest * 9 / 4 + T), "{honest} {paced:?} {lying:?}");
}

#[test]
fn a_snapshot_below_the_stable_checkpoint_is_declined() {
    let mut stage = with_one_behind(pruning(with_liar(4, 0, Kind::SlowSnapshot)));
    stage.world.send(3, &[0], &PeerMessage::Fetch(Fetch::Offer));
    stage.write(20);
    stage.run(12 * T);
    stage.world.start(3);
    assert_caught_up(&mut stage, 2);
    assert!(!stage.noted(3, |event| matches!(event, Event::SnapshotStarted { source: 0, .. })));
}
