//! Promises, acceptances, grants, and learning what is decided.

use quorate_types::Timestamp;
use quorate_types::crypto::verify_singly;
use quorate_types::limits::MAX_VIEW;

use super::*;

#[test]
fn a_promise_is_stored_first_and_shuts_out_lower_ballots_for_good() {
    let mut acceptor = voter(1);
    assert_eq!(
        [acceptor.ask(3), acceptor.ask(3)],
        ["store promised 3; 0 Promise 3 after 0 []", "0 Promise 3 after 0 []"]
    );
    acceptor.restart();
    assert_eq!([acceptor.ask(2), acceptor.accept(2, 1, 'a'), acceptor.heartbeat(2)], ["2 Refused 3"; 3]);
}

#[test]
fn only_a_ballots_owner_speaks_for_it_and_nobody_for_ballot_0() {
    let mut acceptor = voter(1);
    assert_eq!([acceptor.say(2, Message::Prepare(View(3))), acceptor.ask(0)], ["Stale"; 2]);
}

#[test]
fn an_acceptance_is_stored_once_and_reported_until_it_is_known_to_be_decided() {
    let mut acceptor = voter(1);
    assert_eq!(
        acceptor.accept(3, 1, 'a'),
        "store promised 3; ViewEntered view 3 primary 0; store a; store accepted 3/1 a; 0 Accepted 3/1 a"
    );
    assert_eq!([acceptor.accept(3, 1, 'a'), acceptor.accept(3, 13, 'a')], ["0 Accepted 3/1 a", "Stale"]);
    acceptor.accept(3, 2, 'b');
    acceptor.accept(6, 2, 'c');
    acceptor.restart();
    assert!(acceptor.ask(9).ends_with("after 0 [3/1 a, 6/2 c]"));
    acceptor.skip_to(1);
    assert!(acceptor.ask(9).ends_with("after 1 [6/2 c]"));
}

#[test]
fn a_grant_shuts_out_other_candidates_for_one_lease() {
    let mut acceptor = voter(1);
    acceptor.wait(1000);
    assert_eq!(acceptor.heartbeat(3), "store promised 3; ViewEntered view 3 primary 0; 0 Grant 3");
    assert!(acceptor.ask(6).contains("Promise 6"));
    acceptor.wait(499);
    assert_eq!(acceptor.ask(8), "LeaseHonoured candidate 2");
    acceptor.wait(1);
    assert!(acceptor.ask(8).contains("Promise 8"));
}

#[test]
fn a_restart_counts_a_whole_lease_from_its_first_tick_if_it_has_ever_promised() {
    assert!(voter(1).ask(2).contains("Promise 2"));
    let mut acceptor = voter(1);
    acceptor.ask(3);
    acceptor.restart();
    acceptor.wait(9000);
    let honoured = [(); 7].map(|()| (acceptor.ask(5).starts_with("LeaseHonoured"), acceptor.tick()).0);
    assert_eq!(honoured, [true, true, true, true, true, true, false]);
}

#[test]
fn decided_slots_are_delivered_in_order_and_their_batches_fetched() {
    let (mut learner, size) = (voter(1), batch('a').size());
    let decide =
        |learner: &mut Script, slot, name| learner.say(0, Message::Decided(Height(slot), batch(name).digest()));
    learner.accept(3, 1, 'a');
    [(2, 'b'), (13, 'b')].into_iter().for_each(|(slot, name)| drop(decide(&mut learner, slot, name)));
    assert_eq!((learner.deliver(), learner.missing()), ("".into(), "2 b".into()));
    decide(&mut learner, 1, 'a');
    assert_eq!(learner.core.footprint(), (2, size));
    assert_eq!(['a', 'b', 'b'].map(|name| learner.core.offer_body(Height(2), batch(name))), [false, true, false]);
    assert_eq!(learner.deliver(), "ab");
    (2..9).for_each(|slot| drop(decide(&mut learner, slot, 'c')));
    assert_eq!((learner.missing(), learner.core.footprint()), ("3 c; 4 c; 5 c; 6 c".into(), (6, 0)));
    learner.skip_to(4);
    assert_eq!((learner.missing(), learner.core.footprint()), ("5 c; 6 c; 7 c; 8 c".into(), (4, 0)));
}

#[test]
fn a_checkpoint_frees_the_acceptors_under_it() {
    let (mut acceptor, size) = (voter(1), batch('a').size());
    acceptor.skip_to(4);
    (3..7).for_each(|slot| drop(acceptor.accept(3, slot, 'a')));
    assert_eq!(acceptor.core.footprint(), (4, 2 * size));
    assert_eq!(acceptor.stabilize(4), "store stable 4; Stable height 4");
    assert_eq!((acceptor.core.footprint(), acceptor.core.stable_height()), ((2, 2 * size), Height(4)));
}

#[test]
fn a_number_beyond_any_real_one_does_not_verify() {
    let members = voter(0).members;
    let promise = |ballot, decided, slot| {
        let accepted = vec![(Height(slot), Proposal { ballot, value: batch('a').digest() })];
        let message = Message::Promise(Promises { ballot, decided: Height(decided), accepted, clock: Timestamp::ZERO });
        verify_singly(&members, message).is_ok()
    };
    assert!(promise(MAX_VIEW, 4, 16) && promise(View(1), MAX_VIEW.0, 1));
    assert_eq!(
        [promise(View(1), 4, 17), promise(MAX_VIEW.next(), 4, 5), promise(View(1), MAX_VIEW.0 + 1, 1)],
        [false; 3]
    );
}
