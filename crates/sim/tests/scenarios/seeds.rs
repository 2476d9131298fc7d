//! Random seeds, and the plan of each that has failed.

use quorate_sim::adversary::Kind;
use quorate_sim::check::Property;
use quorate_sim::{Choices, Plan, Role, Summary, Twins, diagram};
use quorate_types::membership::Mode;

fn passing(seeds: std::ops::Range<u64>, choices: &Choices) -> Summary {
    let summary = quorate_sim::campaign(seeds, choices, |_| true);
    assert!(summary.violations.is_empty(), "{:#?}", summary.violations);
    summary
}

fn three_hundred_seeds_pass_and_reach_every_marked_branch(mode: Mode) {
    let mut summary = passing(0..300, &Choices { mode, ..Choices::default() });
    if mode == Mode::Pbft {
        // Few seeds draw these liars. In fewer is one asked for old blocks, or does the other rejoin too soon.
        for (kind, seeds) in [(Kind::BadSnapshot, 0..30), (Kind::Usurp, 0..24)] {
            let adversary = Some(Role::Byzantine(kind));
            summary.marks.add(&passing(seeds, &Choices { adversary, ..Choices::default() }).marks);
        }
    }
    assert_eq!(Vec::from_iter(summary.marks.0.iter().filter(|(_, count)| **count == 0)), []);
    assert!(summary.median_checkpoints() >= 2 && summary.median_view_changes() >= 1);
}

#[test]
fn pbft_seeds_pass() {
    three_hundred_seeds_pass_and_reach_every_marked_branch(Mode::Pbft);
}

#[test]
fn paxos_seeds_pass() {
    three_hundred_seeds_pass_and_reach_every_marked_branch(Mode::Paxos);
}

#[test]
fn etcd_is_linearizable_and_its_watches_are_whole_in_both_modes() {
    for mode in [Mode::Pbft, Mode::Paxos] {
        let marks = passing(0..30, &Choices { mode, etcd: true, ..Choices::default() }).marks;
        let counts =
            Vec::from_iter(marks.0.iter().filter(|(mark, _)| mark.starts_with("etcd")).map(|(_, count)| *count));
        assert!(counts.len() == 4 && counts.iter().all(|&count| count >= 30), "{counts:?}");
    }
}

#[test]
fn one_liar_forks_paxos_and_not_pbft() {
    let liar = |mode| Choices {
        applications: quorate_app::Applications::built_in(),
        module: None,
        etcd: false,
        mode,
        replicas: Some(4),
        faulty: Some(1),
        adversary: Some(Role::Byzantine(Kind::Equivocate)),
        changes: Some(false),
        twins: None,
        only_faults: None,
    };
    let violations = quorate_sim::campaign(0..10, &liar(Mode::Paxos), |_| true).violations;
    assert!(violations.iter().any(|(_, violation)| violation.property == Property::Agreement));
    passing(0..10, &liar(Mode::Pbft));
}

/// A seed draws other faults whenever the generator changes. `quorate sim --save-plan` writes these files.
#[test]
fn each_stored_plan_passes() {
    let files = Vec::from_iter(std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/plans")).unwrap());
    assert!(!files.is_empty());
    for path in files.into_iter().map(|file| file.unwrap().path()) {
        let plan = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let violation = quorate_sim::run(plan, false).violation;
        assert!(violation.is_none(), "{}: {violation:?}", path.display());
    }
}

#[test]
fn a_stored_plan_runs_as_its_seed_did() {
    for mode in [Mode::Pbft, Mode::Paxos] {
        let drawn = Plan::draw(1, &Choices { mode, ..Choices::default() });
        let stored = serde_json::from_str(&serde_json::to_string(&drawn).unwrap()).unwrap();
        let [first, second] = [drawn, stored].map(|plan| quorate_sim::run(plan, false).world.network.digest());
        assert_eq!(first, second);
    }
}

#[test]
fn clusters_below_four_survive_everything_but_lies() {
    (1..4).for_each(|replicas| drop(passing(0..10, &Choices { replicas: Some(replicas), ..Choices::default() })));
}

#[test]
fn colluders_beyond_f_fork_the_cluster_are_named_and_the_failure_shrinks() {
    let adversary = Some(Role::Byzantine(Kind::Collude));
    let choices = Choices { replicas: Some(4), faulty: Some(2), adversary, ..Choices::default() };
    let violations = quorate_sim::campaign(0..20, &choices, |_| true).violations;
    let (seed, fork) =
        violations.iter().find(|(_, v)| v.property == Property::Agreement && v.culprits.len() == 2).unwrap();
    let plan = Plan::draw(*seed, &choices);
    assert!(fork.culprits.iter().all(|&id| plan.roles[usize::from(id)] != Role::Honest));

    let shrunk = quorate_sim::shrink(plan.clone(), Property::Agreement);
    assert!(shrunk.episodes.len() < plan.episodes.len());
    let only_faults = Some(shrunk.episodes.iter().map(|episode| episode.number).collect());
    let again = quorate_sim::run(Plan::draw(*seed, &Choices { only_faults, ..choices }), true);
    assert!(diagram::page(&again).contains("agreement is violated"));
}

#[test]
fn each_twins_schedule_has_a_number_of_its_own() {
    let choices = Choices { twins: Some(2), ..Choices::default() };
    let count = Twins::new(2, &choices).count().unwrap();
    let plans = (0..count).map(|number| Plan::draw(number, &choices));
    let distinct =
        std::collections::BTreeSet::from_iter(plans.map(|plan| format!("{:?}", (plan.roles, plan.episodes))));
    assert_eq!((count, distinct.len()), (4 * 32 * 32, 4096));
}

#[test]
fn no_round_with_one_twin_forks_pbft_and_some_round_with_two_does() {
    let twins = |count| Choices { twins: Some(1), faulty: Some(count), ..Choices::default() };
    passing(0..Twins::new(1, &twins(1)).count().unwrap(), &twins(1));
    let schedules = 0..Twins::new(1, &twins(2)).count().unwrap();
    let violations = quorate_sim::campaign(schedules, &twins(2), |so_far| so_far.violations.is_empty()).violations;
    assert!(violations.iter().any(|(_, violation)| violation.property == Property::Agreement));
}
