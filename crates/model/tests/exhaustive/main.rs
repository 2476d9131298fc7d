//! Takes the model's steps in every order, within small bounds. `make model` also runs the searches that are ignored.

mod cluster;
mod paxos;
mod pbft;

use std::marker::PhantomData;
use std::time::Instant;

use cluster::{AGREEMENT, Bounds, Cluster, Explored, FRESH_READS};
use quorate_model::paxos::Replica as Paxos;
use quorate_model::pbft::Replica as Pbft;
use quorate_model::{Id, Rules, Slot, View};
use stateright::{Checker, HasDiscoveries, Model};

/// Voter v mod 4 is the primary of view v.
fn pbft(liar: Id, view: View, slot: Slot) -> Bounds {
    Bounds::new(Rules { liars: 1 << liar, ..Rules::new(4, 1, slot) }, view, slot)
}

fn paxos(ballot: View, slot: Slot) -> Bounds {
    Bounds::new(Rules::new(3, 0, slot), ballot, slot)
}

fn one_short(bounds: Bounds) -> Bounds {
    Bounds { rules: Rules { quorum: bounds.rules.quorum - 1, ..bounds.rules }, ..bounds }
}

fn in_words(bounds: &Bounds) -> String {
    let Bounds { rules, view, slot, value, .. } = bounds;
    let cluster = match rules.liars {
        0 => format!("Multi-Paxos, {} voters, ballots 1 to {view}", rules.voters),
        liars => format!("PBFT, {} voters of which number {} lies, views 0 to {view}", rules.voters, liars.ilog2()),
    };
    let extras = [
        (bounds.checkpoints, ", checkpoints"),
        (bounds.restarts, ", restarts"),
        (bounds.leases, ", leases"),
        (bounds.repeats_promises, ", repeated promises"),
        (bounds.epochs > 1, ", an epoch's end"),
        (bounds.forgets_leases, ", leases forgotten at a restart"),
        (bounds.sends_before_sync, ", votes sent before their sync"),
    ];
    let extras = String::from_iter(extras.iter().filter(|(is_on, _)| *is_on).map(|(_, words)| *words));
    format!("{cluster}, quorum {}, slots {slot}, window {}, batches {value}{extras}", rules.quorum, rules.window)
}

fn search<V: Explored>(bounds: Bounds) -> impl Checker<Cluster<V>> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    Cluster(bounds, PhantomData).checker().threads(threads).finish_when(HasDiscoveries::AnyFailures).spawn_dfs().join()
}

fn holds<V: Explored>(bounds: Bounds) {
    let (began, checker) = (Instant::now(), search::<V>(bounds));
    checker.assert_properties();
    println!("{}: no violation in {} states, {:.0?}", in_words(&bounds), checker.unique_state_count(), began.elapsed());
}

/// Prints one of the shortest ways to break it.
fn breaks<V: Explored>(property: &'static str, bounds: Bounds) {
    let wanted = HasDiscoveries::AnyOf([property].into());
    let checker = Cluster::<V>(bounds, PhantomData).checker().finish_when(wanted).spawn_bfs().join();
    let steps = checker.assert_any_discovery(property).into_actions();
    println!("{}: \"{property}\" is violated, as it must be, after {steps:?}", in_words(&bounds));
}

#[test]
fn a_quorum_that_is_one_too_small_forks() {
    breaks::<Pbft>(AGREEMENT, one_short(pbft(0, 0, 1)));
    breaks::<Paxos>(AGREEMENT, one_short(paxos(2, 1)));
}

#[test]
fn a_vote_that_is_sent_before_its_sync_forks() {
    breaks::<Pbft>(AGREEMENT, Bounds { restarts: true, sends_before_sync: true, ..pbft(0, 0, 1) });
    breaks::<Paxos>(AGREEMENT, Bounds { restarts: true, sends_before_sync: true, ..paxos(1, 1) });
}

#[test]
fn a_lease_that_a_restart_forgets_gives_a_stale_read() {
    breaks::<Paxos>(FRESH_READS, Bounds { leases: true, forgets_leases: true, value: 1, ..paxos(2, 1) });
}

#[test]
fn pbft_holds_across_one_view_change() {
    (0..3).for_each(|liar| holds::<Pbft>(pbft(liar, 1, 1)));
}

#[test]
fn paxos_holds_across_two_ballots() {
    holds::<Paxos>(paxos(2, 1));
}

#[test]
#[ignore = "slow"]
fn pbft_holds_across_two_view_changes() {
    (0..3).for_each(|liar| holds::<Pbft>(pbft(liar, 2, 1)));
}

#[test]
#[ignore = "slow"]
fn pbft_holds_with_a_gap_to_fill() {
    (0..2).for_each(|liar| holds::<Pbft>(Bounds { value: 1, ..pbft(liar, 1, 2) }));
}

#[test]
#[ignore = "slow"]
fn pbft_holds_with_restarts() {
    (0..3).for_each(|liar| holds::<Pbft>(Bounds { restarts: true, ..pbft(liar, 1, 1) }));
}

#[test]
#[ignore = "slow"]
fn pbft_holds_with_checkpoints() {
    (0..3).for_each(|liar| holds::<Pbft>(Bounds { checkpoints: true, ..pbft(liar, 1, 1) }));
    holds::<Pbft>(Bounds { checkpoints: true, slot: 2, value: 1, ..pbft(1, 1, 1) });
}

#[test]
#[ignore = "slow"]
fn pbft_holds_across_an_epochs_end() {
    (0..2).for_each(|liar| holds::<Pbft>(Bounds { epochs: 2, ..pbft(liar, 0, 2) }));
}

#[test]
#[ignore = "slow"]
fn paxos_holds_across_more_ballots() {
    holds::<Paxos>(Bounds { repeats_promises: true, ..paxos(3, 1) });
    holds::<Paxos>(paxos(4, 1));
}

#[test]
#[ignore = "slow"]
fn paxos_holds_with_restarts() {
    holds::<Paxos>(Bounds { restarts: true, repeats_promises: true, ..paxos(2, 1) });
}

#[test]
#[ignore = "slow"]
fn paxos_holds_with_checkpoints() {
    holds::<Paxos>(Bounds { checkpoints: true, ..paxos(3, 1) });
    holds::<Paxos>(Bounds { checkpoints: true, slot: 2, value: 1, ..paxos(2, 1) });
}

#[test]
#[ignore = "slow"]
fn paxos_holds_with_leases() {
    holds::<Paxos>(Bounds { leases: true, value: 1, ..paxos(2, 1) });
}

#[test]
#[ignore = "slow"]
fn paxos_holds_across_an_epochs_end() {
    holds::<Paxos>(Bounds { epochs: 2, ..paxos(1, 2) });
}
