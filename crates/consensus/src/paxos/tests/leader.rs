//! A term: recovery, proposals, reads, and noticing that it is failing.

use quorate_types::message::Batch;

use super::*;
use crate::Reads;
use crate::testing::request;

fn grants(leader: &mut Script) {
    (0..2).for_each(|from| drop(leader.grant(from, 0)));
}

#[test]
fn a_leader_asks_the_others_first_and_announces_a_majority_of_its_own_ballot() {
    let mut leader = leader();
    assert!(leader.is_led() && leader.can_propose());
    assert_eq!(leader.propose('a'), "others Accept 3/1 a; store a; store accepted 3/1 a; 0 Accepted 3/1 a");
    assert_eq!([1, 2].map(|from| leader.accepted(from, vote(2, 1, 'a'))), ["", ""]);
    assert_eq!([0, 0, 1, 2].map(|from| leader.accepted(from, vote(3, 1, 'a'))), ["", "", "others Decided 1 a", ""]);
    assert_eq!(leader.deliver(), "a");
}

#[test]
fn a_leader_proposes_as_far_as_its_pipeline_and_an_interval_short_of_its_window() {
    let mut leader = leader();
    leader.propose('a');
    assert!(leader.can_propose() && leader.propose('b').starts_with("others Accept 3/2 b") && !leader.can_propose());
    leader.skip_to(7);
    assert!(leader.can_propose() && leader.propose('c').starts_with("others Accept 3/8 c") && !leader.can_propose());
}

#[test]
fn a_new_leader_proposes_again_what_may_be_chosen_and_fills_the_gaps() {
    let (mut leader, effects) = elected(voter(0), 2, &[vote(1, 2, 'a'), vote(2, 4, 'b')]);
    assert_eq!(
        effects,
        "ViewEntered view 3 primary 0; GapFilled slot 3; SlotCarried slot 4; all Heartbeat 1; others Accept 3/3 -; \
         store -; store accepted 3/3 -; 0 Accepted 3/3 -"
    );
    assert_eq!(leader.missing(), "4 b");
    assert!(leader.call(|core| assert!(core.offer_body(Height(4), batch('b')))).starts_with("others Accept 3/4 b"));
    leader.skip_to(3);
    assert_eq!([0, 1].map(|from| leader.accepted(from, vote(3, 4, 'b'))), ["", "others Decided 4 b"]);
    assert!(leader.propose('c').starts_with("others Accept 3/5 c"));
}

#[test]
fn a_slot_waits_until_it_is_within_reach_of_what_is_delivered() {
    let (mut leader, effects) = elected(voter(0), 40, &[vote(1, 43, 'a')]);
    assert!(!effects.contains("Accept"));
    assert_eq!([8, 9].map(|height| leader.skip_to(height).starts_with("others Accept 3/41 -")), [false, true]);
    leader.skip_to(42);
    assert_eq!(
        [1, 2].map(|from| leader.accepted(from, Vote { digest: Batch::null().digest(), ..vote(3, 42, 'a') })),
        ["", ""]
    );
}

#[test]
fn an_accept_is_sent_again_only_to_one_that_has_answered_a_later_heartbeat() {
    let mut leader = leader();
    (0..2).for_each(|_| drop(leader.tick()));
    leader.propose('a');
    leader.grant(1, 0);
    let resent = |leader: &mut Script, granting: &[ReplicaId]| {
        [(); 3].map(|()| {
            let effects = leader.tick();
            granting.iter().for_each(|&from| drop(leader.grant(from, 0)));
            Vec::from_iter(
                [1, 2].into_iter().filter(|to| effects.contains(&format!("Resent to {to}; {to} Accept 3/1 a"))),
            )
        })
    };
    assert_eq!(resent(&mut leader, &[2]), [vec![], vec![], vec![2]]);
    leader.grant(0, 0);
    leader.accepted(2, vote(3, 1, 'a'));
    assert_eq!(resent(&mut leader, &[1, 2]), [vec![], vec![], vec![1]]);
}

#[test]
fn a_leader_proposes_only_while_a_majoritys_clocks_are_near_its_own() {
    let mut leader = leader();
    leader.wait(5000);
    leader.now.wall += 30_000;
    assert!(leader.can_propose());
    leader.now.wall += 1;
    leader.grant(0, 0);
    assert!(!leader.can_propose());
    leader.grant(2, 0);
    assert!(leader.can_propose());
}

#[test]
fn a_leader_that_makes_no_progress_resigns_and_says_why() {
    let resigns = |mut leader: Script, before_each: fn(&mut Script)| {
        let (tick, effects) = leader.tick_until("Resigned", before_each)?;
        Some(format!("{tick} {}", effects.split_once("all Resigned ")?.1))
    };
    let waiting = || {
        let mut leader = leader();
        leader.pending.oldest = Some(request(0, 0).id());
        leader
    };
    assert_eq!(resigns(leader(), grants), None);
    assert_eq!(resigns(leader(), |leader| drop(leader.grant(1, 0))).unwrap(), "11 NoMajority to None");
    assert_eq!(resigns(waiting(), grants).unwrap(), "11 Stalled to Some(1)");
    let executing = |leader: &mut Script| {
        leader.pending.executed += 1;
        grants(leader);
    };
    assert_eq!(resigns(waiting(), executing), None);
    let mut proposing = leader();
    proposing.propose('a');
    assert_eq!(resigns(proposing, grants).unwrap(), "11 Stalled to Some(1)");
    let leaping = |leader: &mut Script| {
        grants(leader);
        leader.now.wall += 99_000;
    };
    assert_eq!(resigns(waiting(), leaping).unwrap(), "11 WrongClock to Some(1)");
    fn heard_until<const MILLIS: u64>(leader: &mut Script) {
        if leader.now.steady < MILLIS {
            grants(leader);
        }
    }
    assert_eq!(resigns(waiting(), heard_until::<700>).unwrap(), "11 Stalled to Some(1)");
    assert_eq!(resigns(waiting(), heard_until::<600>).unwrap(), "11 NoMajority to None");
}

#[test]
fn a_read_waits_for_all_that_was_recovered_or_announced() {
    assert!(voter(0).core.begin_read(Default::default()).is_none());
    let (mut leader, _) = elected(voter(0), 1, &[]);
    let index = |leader: &mut Script| leader.core.begin_read(leader.now).unwrap().height.0;
    leader.propose('a');
    assert_eq!(index(&mut leader), 1);
    (0..2).for_each(|from| drop(leader.accepted(from, vote(3, 2, 'a'))));
    assert_eq!(index(&mut leader), 2);
}

#[test]
fn a_lease_confirms_reads_from_when_its_heartbeat_left_until_a_margin_before_its_end() {
    let is_confirmed =
        |leader: &mut Script| leader.core.begin_read(leader.now).is_some_and(|it| leader.core.has_confirmed(it));
    let mut leader = leader();
    leader.tick();
    leader.wait(200);
    grants(&mut leader);
    leader.wait(249);
    assert!(is_confirmed(&mut leader) && leader.call(|_| {}).is_empty());
    leader.wait(1);
    assert!(!is_confirmed(&mut leader));
}

#[test]
fn without_a_lease_a_read_needs_a_round_that_began_after_it() {
    let mut voter = voter(0);
    voter.tuning.reads = Reads::Quorum;
    voter.restart();
    let (mut leader, _) = elected(voter, 0, &[]);
    let [read, _] = [(); 2].map(|()| leader.core.begin_read(leader.now).unwrap());
    assert_eq!([0, 1].map(|from| leader.grant(from, 0)), ["", "all Heartbeat 2"]);
    let stale = Message::Grant {
        ballot: View(6),
        renewal: Renewal { round: 2, sent: 0 },
        delivered: Height(0),
        clock: leader.now.wall,
    };
    assert_eq!([leader.grant(0, 0), leader.say(2, stale)], ["", "Stale"]);
    assert!(!leader.core.has_confirmed(read));
    assert!(leader.grant(1, 0).is_empty() && leader.core.has_confirmed(read));
    let now = leader.now;
    assert_eq!(leader.call(|core| assert!(core.begin_read(now).is_some())), "all Heartbeat 3");

    leader.say(1, Message::Refused { promised: View(4) });
    (0..2).for_each(|from| drop(leader.support(from, 4)));
    (0..2).for_each(|from| drop(leader.promise(from, 6, 0, &[])));
    leader.tick();
    grants(&mut leader);
    assert!(leader.is_led() && !leader.core.has_confirmed(read));
}
