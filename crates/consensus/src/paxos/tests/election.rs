//! Probing, campaigning and resigning.

use super::*;

fn candidate() -> Script {
    let mut candidate = voter(0);
    (0..2).for_each(|from| drop(candidate.support(from, 0)));
    candidate
}

#[test]
fn the_first_voter_probes_at_once_and_the_others_after_a_wait() {
    assert_eq!(voter(0).tick(), "all Probe");
    let mut second = voter(1);
    let (tick, effects) = second.tick_until("Probe", |_| {}).unwrap();
    assert!((6..=8).contains(&tick) && effects == "Leaderless ballot 0; all Probe");
    assert_eq!(second.tick_until("Leaderless", |_| {}), None);
    second.pending.stalled_locally = true;
    assert_eq!(second.tick(), "");
}

#[test]
fn a_voter_supports_one_that_is_level_once_its_own_leader_is_quiet_or_is_the_one_who_asks() {
    let supports = |voter: &mut Script, from, delivered| {
        !voter.say(from, Message::Probe { delivered: Height(delivered) }).is_empty()
    };
    let mut prober = voter(0);
    prober.skip_to(9);
    assert_eq!([4, 5].map(|delivered| supports(&mut prober, 1, delivered)), [false, true]);
    assert!(!supports(&mut leader(), 0, 0));
    let mut follower = voter(1);
    follower.accept(3, 1, 'a');
    assert_eq!([2, 0].map(|from| supports(&mut follower, from, 0)), [false, true]);
    assert_eq!(
        [(); 4].map(|()| follower.tick().is_empty() && supports(&mut follower, 2, 0)),
        [false, false, false, true]
    );
    follower.heartbeat(3);
    assert!((0..4).all(|_| follower.tick().is_empty() && !supports(&mut follower, 2, 0)));
}

#[test]
fn a_majoritys_support_starts_a_ballot_above_any_that_was_heard_of() {
    let mut prober = voter(2);
    assert_eq!(prober.support(0, 0), "");
    prober.tick_until("Probe", |_| {});
    assert_eq!([prober.support(0, 9), prober.support(0, 9)], ["", ""]);
    assert_eq!(
        prober.support(1, 4),
        "Campaigning ballot 11; store promised 11; 2 Promise 11 after 0 []; others Prepare 11"
    );
}

#[test]
fn a_prober_that_is_bound_by_a_lease_does_not_stand() {
    let mut prober = voter(1);
    prober.heartbeat(3);
    prober.tick_until("Probe", |it| it.now.steady = 0);
    assert_eq!([0, 2].map(|from| prober.support(from, 3)), ["", ""]);
}

#[test]
fn a_candidate_asks_again_those_who_are_silent_and_then_gives_up() {
    let mut candidate = candidate();
    assert_eq!([candidate.promise(1, 6, 0, &[]), candidate.promise(1, 3, 0, &[])], ["Stale", ""]);
    assert_eq!((candidate.tick(), candidate.is_led()), ("2 Prepare 3".into(), false));
    let later = Vec::from_iter((0..9).map(|_| candidate.tick()));
    assert!(later[3] == "2 Prepare 3" && later[8].is_empty(), "{later:?}");
    assert_eq!(candidate.promise(2, 3, 0, &[]), "Stale");
}

#[test]
fn a_higher_ballot_ends_a_campaign_and_sends_a_leader_back_to_probing() {
    let refuse = |mut voter: Script, promised| voter.say(1, Message::Refused { promised: View(promised) });
    assert_eq!([refuse(leader(), 3), refuse(voter(1), 4)], ["", ""]);
    assert_eq!([refuse(candidate(), 4), refuse(leader(), 4)], ["Outbid ballot 3", "Outbid ballot 3; all Probe"]);
    let mut leader = leader();
    leader.ask(4);
    assert!(!leader.is_led() && !leader.can_propose());
}

#[test]
fn a_resignation_frees_the_voters_and_its_successor_stands_at_once() {
    let follower = |me| {
        let mut follower = voter(me);
        follower.heartbeat(3);
        follower
    };
    assert!(follower(1).resigned(3, Resignation::HandOver, Some(1)).starts_with("Campaigning ballot 4"));
    let mut other = follower(2);
    assert!(other.resigned(6, Resignation::HandOver, Some(2)) == "Stale" && other.is_led());
    assert_eq!([(); 2].map(|()| other.resigned(3, Resignation::HandOver, Some(1))), ["", "Stale"]);
    assert!(other.heartbeat(3) == "Stale" && other.accept(3, 1, 'a').starts_with("store a") && !other.is_led());
    assert!(other.ask(4).contains("Promise 4"));
}

#[test]
fn a_leader_hands_over_to_the_voter_in_touch_that_is_furthest_on() {
    let successor = |rounds: &[&[(ReplicaId, u64)]]| {
        let mut leader = leader();
        for grants in rounds {
            leader.tick();
            [(0, 99)].iter().chain(*grants).for_each(|&(from, delivered)| drop(leader.grant(from, delivered)));
        }
        let effects = leader.call(|core| core.hand_over());
        assert!(!leader.is_led());
        effects.strip_prefix("Resigned ballot 3 why HandOver; all Resigned HandOver to ").unwrap().to_owned()
    };
    assert_eq!(
        [&[][..], &[(1, 5), (2, 5)], &[(1, 5), (2, 6)]].map(|it| successor(&[it])),
        ["None", "Some(1)", "Some(2)"]
    );
    assert_eq!(successor(&[&[(2, 6)], &[(1, 5)]]), "Some(2)");
    assert_eq!(successor(&[&[(2, 6)], &[(1, 5)], &[(1, 5)]]), "Some(1)");
    let mut lone = Script::new(Mode::Paxos, 1, 0);
    lone.support(0, 0);
    lone.promise(0, 1, 0, &[]);
    assert!(lone.call(|core| core.hand_over()).is_empty() && lone.is_led());
}
