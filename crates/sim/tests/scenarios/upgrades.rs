//! Programs of two ages in one cluster, and the change that moves it to the newer one's rules.

use quorate_app::{Application, Applications, Context, SYSTEM};
use quorate_replica::execution::testing::{Chain, code_of};
use quorate_replica::execution::{Executor, amended};
use quorate_replica::{Disk, Divergence};
use quorate_sim::stage::{Stage, T, pruning};
use quorate_sim::world::genesis;
use quorate_sim::{HostId, Plan};
use quorate_types::limits::MAX_APPLICATIONS;
use quorate_types::membership::Mode;
use quorate_types::message::{BatchBuilder, Change, OpResult, Proposal, Rejection};
use quorate_types::{Epoch, Height, Rulebook, Timestamp, Versions};

const GREETER: u16 = 100;
const ADDED: u16 = 101;

/// It knows the versions up to this one, and each greets and stores differently.
struct Greeter(u32);

impl Application for Greeter {
    fn execute(&self, _: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        assert!(context.version() <= self.0);
        let greeting = if context.version() < 2 { b"hello" } else { b"salut" };
        context.put(b"last", greeting.into()).map(|()| greeting.into())
    }

    fn version(&self) -> u32 {
        self.0
    }
}

fn old() -> Applications {
    Applications::built_in().with(GREETER, Greeter(1))
}

fn new() -> Applications {
    Applications::built_in().with(GREETER, Greeter(2)).with(ADDED, Greeter(1))
}

fn upgrade() -> Change {
    Change::Upgrade(Versions([(GREETER, 2), (ADDED, 1)].into()))
}

/// What the greeter says, and whether the added application runs.
fn greet(stage: &mut Stage) -> (OpResult, bool) {
    let request = stage.world.sign_counted(1, &[(GREETER, vec![]), (ADDED, vec![])], 120_000);
    stage.world.submit(1, request.clone());
    let outcome = stage.outcome(request.id(), 10 * T);
    (outcome.results()[1].clone(), code_of(&outcome.results()[2]) == "ok")
}

fn install(stage: &mut Stage, host: HostId, applications: Applications) {
    stage.world.hosts[host].applications = applications;
    stage.restart(host);
}

#[test]
fn old_and_new_programs_agree_until_the_upgrade_and_a_straggler_then_stops_and_loses_nothing() {
    let plans = [Mode::Pbft, Mode::Paxos].map(|mode| Plan { mode, applications: old(), ..Plan::calm(4) });
    // A straggler that is down meets the new versions in blocks, or with pruning in a snapshot.
    let cases = plans.into_iter().flat_map(|plan| [(plan.clone(), false), (plan.clone(), true), (pruning(plan), true)]);
    for (plan, misses_it) in cases {
        let mut stage = Stage::planned(plan);
        for host in 0..3 {
            install(&mut stage, host, new());
            assert_eq!(greet(&mut stage), (OpResult::Value(b"hello".into()), false));
        }
        stage.settle();
        if misses_it {
            stage.world.crash(3);
        }
        let enacted = stage.world.enact(upgrade());
        stage.outcome(enacted, 10 * T);
        (0..6).for_each(|_| assert_eq!(greet(&mut stage), (OpResult::Value(b"salut".into()), true)));
        stage.run(3 * T);

        let lacking = Some(Divergence::Outdated(Rulebook { application: GREETER, version: 2 }));
        for _ in 0..2 {
            stage.within(20 * T, |world| misses_it || world.hosts[3].halted.is_some());
            stage.world.start(3);
            stage.within(20 * T, |world| world.hosts[3].halted == lacking);
        }
        assert!(stage.world.hosts[3].disk.tip().unwrap().is_none_or(|tip| tip.header.epoch == Epoch::FIRST));

        install(&mut stage, 3, new());
        stage.world.crash(1);
        assert_eq!(greet(&mut stage).0, OpResult::Value(b"salut".into()));
        stage.world.start(1);
        stage.settle();
    }
}

#[test]
fn an_old_program_on_upgraded_data_stops_wherever_its_state_has_lagged_to_and_harms_nothing() {
    let mut stage = Stage::planned(Plan { applications: old(), ..Plan::calm(4) });
    (0..4).for_each(|host| install(&mut stage, host, new()));
    let enacted = stage.world.enact(upgrade());
    stage.outcome(enacted, 10 * T);
    for _ in 0..8 {
        greet(&mut stage);
        stage.run(2 * T);
        install(&mut stage, 3, old());
        stage.within(T, |world| matches!(world.hosts[3].halted, Some(Divergence::Outdated(_))));
        install(&mut stage, 3, new());
    }
    stage.settle();
}

#[test]
fn an_upgrade_that_no_replica_knows_stops_the_cluster_only_until_they_do() {
    for mode in [Mode::Pbft, Mode::Paxos] {
        let mut stage = Stage::planned(Plan { mode, applications: old(), ..Plan::calm(4) });
        stage.write(1);
        stage.world.enact(upgrade());
        stage.run(5 * T);
        assert!(stage.world.hosts.iter().any(|host| host.halted.is_some()));
        assert!((0..4).all(|host| stage.executed(host, Height(3)).is_none()));
        (0..4).for_each(|host| install(&mut stage, host, new()));
        assert_eq!(greet(&mut stage), (OpResult::Value(b"salut".into()), true));
        stage.settle();
    }
}

#[test]
fn a_program_runs_no_block_under_rules_that_it_lacks() {
    let chain = Chain::founded(genesis(&Plan { applications: new(), ..Plan::calm(1) }), new());
    for (program, lacking) in [(old(), "version 2 of application 100"), (Applications::built_in(), "application 100")] {
        let run = Executor::new(chain.members.clone(), program)
            .execute(&chain.state, &BatchBuilder::default().build(0, Timestamp::ZERO));
        assert!(run.err().unwrap().to_string().contains(lacking));
    }
}

#[test]
fn versions_only_rise_and_are_bounded() {
    let members = Chain::running(new()).members;
    let after = |versions: &[(u16, u32)]| {
        let change = Change::Upgrade(Versions(versions.iter().copied().collect()));
        amended(&members, 0, &Proposal::new(members.cluster(), 0, change))
            .map(|next| next.charter().versions.clone())
            .map_err(|why| why.code().to_owned())
    };
    let raised = Versions([(SYSTEM, 3), (GREETER, 2), (ADDED, 1)].into());
    assert_eq!(after(&[(SYSTEM, 3), (GREETER, 1)]), Ok(raised));
    assert_eq!(after(&[(SYSTEM, 0), (GREETER, 2)]), Err("no_change".into()));
    assert_eq!([after(&[(200, 0)]), after(&[(3, 2)])], [Err("invalid".into()), Err("invalid".into())]);
    let many = Vec::from_iter((GREETER..).map(|id| (id, 1)).take(MAX_APPLICATIONS + 1));
    assert!(after(&many[..MAX_APPLICATIONS]).is_ok() && after(&many).is_err());
}

/// Its results are too large to be remembered for a retry, or it panics on one operation.
struct Wordy(Option<u8>);

impl Application for Wordy {
    fn execute(&self, operation: &[u8], _: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        assert!(operation.first() != self.0.as_ref(), "not that one");
        if operation[0] < 4 { Ok(vec![7; 5000]) } else { Err(Rejection::new("no", "o".repeat(5000))) }
    }

    fn sample_operation(&self, random: u64) -> Option<Vec<u8>> {
        Some(vec![random as u8 % 8])
    }
}

#[test]
fn a_simulation_passes_a_sound_application_and_names_the_seed_at_which_another_panics() {
    quorate_sim::simulate(&Applications::built_in().with(100, Wordy(None)), 0..12).unwrap();
    let touchy = Applications::built_in().with(100, Wordy(Some(5)));
    let failure = quorate_sim::simulate(&touchy, 0..12).unwrap_err().to_string();
    assert!(failure.contains("no_panic is violated: not that one"), "{failure}");
    let seed: u64 = failure.split("--seeds ").nth(1).unwrap().split("..").next().unwrap().parse().unwrap();
    assert_eq!(quorate_sim::simulate(&touchy, seed..seed + 1).unwrap_err().to_string(), failure);
}
