//! Random seeds, and each seed that has ever failed.

use quorate_sim::adversary::Kind;
use quorate_sim::check::Property;
use quorate_sim::{Choices, Plan, Role, Summary, diagram};
use quorate_types::membership::Mode;

/// Each with its `--mode` and `--changes`.
const ONCE_FAILED: &[(u64, Mode, Option<bool>)] = &[
    (86, Mode::Pbft, None),
    (100_159, Mode::Paxos, Some(true)),
    (100_312, Mode::Paxos, Some(true)),
    (102_012, Mode::Paxos, Some(true)),
    (2_006_260, Mode::Pbft, None),
    (2_009_295, Mode::Pbft, None),
    (2_008_675, Mode::Paxos, None),
    (2_009_807, Mode::Paxos, None),
];

fn passing(seeds: std::ops::Range<u64>, choices: &Choices) -> Summary {
    let summary = quorate_sim::campaign(seeds, choices, |_| true);
    assert!(summary.violations.is_empty(), "{:#?}", summary.violations);
    summary
}

fn three_hundred_seeds_pass_and_reach_every_marked_branch(mode: Mode) {
    let mut summary = passing(0..300, &Choices { mode, ..Choices::default() });
    if mode == Mode::Pbft {
        // Few seeds draw this liar, and in fewer is it asked for old blocks.
        let adversary = Some(Role::Byzantine(Kind::BadSnapshot));
        summary.marks.add(&passing(0..30, &Choices { adversary, ..Choices::default() }).marks);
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
fn one_liar_forks_paxos_and_not_pbft() {
    let liar = |mode| Choices {
        applications: quorate_app::Applications::built_in(),
        mode,
        replicas: Some(4),
        faulty: Some(1),
        adversary: Some(Role::Byzantine(Kind::Equivocate)),
        changes: Some(false),
        only_faults: None,
    };
    let violations = quorate_sim::campaign(0..10, &liar(Mode::Paxos), |_| true).violations;
    assert!(violations.iter().any(|(_, violation)| violation.property == Property::Agreement));
    passing(0..10, &liar(Mode::Pbft));
}

#[test]
fn each_seed_that_once_failed_passes() {
    for &(seed, mode, changes) in ONCE_FAILED {
        passing(seed..seed + 1, &Choices { mode, changes, ..Choices::default() });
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
