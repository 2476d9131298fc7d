//! One slot, from its proposal to its checkpoint.

use quorate_types::Height;

use super::*;
use crate::testing::batch_of;

#[test]
fn a_backup_stores_and_then_sends_each_vote_once() {
    let (mut backup, first) = (voter(1), vote(0, 1, 'a'));
    assert_eq!(backup.pre_prepare(0, 1, 'a'), "store a; store accepted 0/1 a; all PREPARE 0/1 a");
    assert_eq!(backup.pre_prepare(0, 1, 'a'), "Stale");
    assert_eq!(backup.pre_prepare(0, 1, 'b'), "accuse 0; Stale");
    let prepares = [1, 1, 2, 3].map(|by| backup.prepare(by, first));
    assert_eq!(prepares, ["", "Stale", "store prepared 0/1 a; all COMMIT 0/1 a", ""]);
    assert_eq!(backup.prepare(3, vote(0, 1, 'b')), "accuse 3");
    assert_eq!([0, 1, 1].map(|by| backup.commit(by, first)), ["", "", "Stale"]);
    assert_eq!((backup.commit(1, vote(0, 1, 'b')), backup.deliver()), ("accuse 1".into(), "".into()));
    backup.commit(2, first);
    assert_eq!(backup.deliver(), "a");
}

#[test]
fn a_decision_stands_when_its_voters_vote_again_in_a_later_view() {
    let mut backup = voter(1);
    backup.pre_prepare(0, 1, 'a');
    (0..3).for_each(|by| drop(backup.commit(by, vote(0, 1, 'a'))));
    assert_eq!([backup.commit(0, vote(1, 1, 'a')), backup.commit(0, vote(0, 1, 'b'))], ["", "Stale"]);
    assert_eq!(backup.deliver(), "a");
}

#[test]
fn a_primary_proposes_as_far_as_its_pipeline_and_an_interval_short_of_its_window() {
    let mut primary = voter(0);
    assert!(primary.can_propose() && !voter(1).can_propose());
    assert_eq!(primary.propose('a'), "store a; store accepted 0/1 a; others PRE-PREPARE 0/1 a");
    primary.propose('b');
    assert!(!primary.can_propose());
    primary.restart();
    assert!(!primary.can_propose());
    primary.skip_to(7);
    assert!(primary.propose('c').ends_with("0/8 c") && !primary.can_propose());
    primary.stabilize(4);
    assert!(primary.can_propose());
    primary.complaints(&[1, 2], 3);
    assert!(primary.core.leadership().leader == 0 && !primary.can_propose());
}

#[test]
fn a_proposal_gets_no_vote_outside_its_view_or_the_window() {
    assert_eq!(voter(2).pre_prepare(1, 1, 'a'), "Stale");
    assert_eq!(voter(0).pre_prepare(0, 1, 'a'), "Stale");
    let mut backup = voter(2);
    backup.stabilize(4);
    assert_eq!([4, 5, 16, 17].map(|slot| backup.pre_prepare(0, slot, 'a') == "Stale"), [true, false, false, true]);
    backup.complaints(&[0, 1], 0);
    assert_eq!(backup.pre_prepare(1, 7, 'a'), "Stale");
    backup.enter(1, 4, &[vote(0, 6, 'b')]);
    assert_eq!([6, 7].map(|slot| backup.core.is_leaders_choice(Height(slot))), [false, true]);
    assert!(backup.pre_prepare(1, 7, 'a').ends_with("PREPARE 1/7 a"));
}

#[test]
fn a_slot_that_the_new_view_took_for_stable_takes_no_proposal() {
    let mut backup = voter(2);
    backup.stabilize(4);
    backup.enter(1, 0, &[vote(0, 3, 'b')]);
    assert_eq!(backup.pre_prepare(1, 3, 'a'), "Stale");
    backup.complaints(&[0, 1], 1);
    assert!(!backup.core.is_leaders_choice(Height(9)));
}

#[test]
fn a_batch_from_beyond_the_clock_bound_gets_no_vote() {
    for (late, expected) in [(30_000, "store ?"), (30_001, "ProposalMistimed slot 1")] {
        let mut backup = voter(1);
        let batch = batch_of(&[], backup.now.wall + late);
        let proposal = backup.sign(0, PrePrepare(Vote { digest: batch.digest(), ..vote(0, 1, 'a') }));
        assert!(backup.hear(0, Message::PrePrepare(proposal, batch)).starts_with(expected));
    }
}

#[test]
fn a_prepare_is_kept_for_a_later_view_and_not_for_an_earlier_one() {
    let mut backup = voter(2);
    assert_eq!([1, 13].map(|slot| backup.prepare(3, vote(1, slot, 'a'))), ["", "Stale"]);
    backup.enter(1, 0, &[]);
    assert_eq!(backup.prepare(1, vote(0, 2, 'a')), "Stale");
    backup.pre_prepare(1, 1, 'a');
    assert!(backup.prepare(2, vote(1, 1, 'a')).ends_with("COMMIT 1/1 a"));
}

#[test]
fn a_certificate_decides_a_slot_whose_batch_is_then_fetched() {
    let mut backup = voter(3);
    backup.pre_prepare(0, 1, 'a');
    backup.commit(2, vote(0, 1, 'a'));
    assert_eq!(backup.decide(vote(0, 1, 'b')), "accuse 2");
    assert_eq!([backup.decide(vote(0, 13, 'b')), backup.commit(0, vote(0, 13, 'b'))], ["Stale", "Stale"]);
    [4, 5].into_iter().for_each(|slot| drop(backup.decide(vote(0, slot, 'c'))));
    assert_eq!((backup.deliver(), backup.missing()), ("".into(), "1 b; 4 c".into()));
    assert_eq!(['a', 'b', 'b'].map(|name| backup.core.offer_body(Height(1), batch(name))), [false, true, false]);
    assert_eq!((backup.deliver(), backup.missing()), ("b".into(), "4 c; 5 c".into()));
}

#[test]
fn a_restart_sends_the_same_votes_and_asks_for_their_batches() {
    let mut backup = voter(1);
    backup.become_prepared(1, 'a');
    backup.pre_prepare(0, 2, 'b');
    assert_eq!(backup.restart(), "all COMMIT 0/1 a; all PREPARE 0/1 a; all PREPARE 0/2 b");
    assert_eq!(backup.missing(), "1 a; 2 b");
}

#[test]
fn a_batch_is_freed_when_it_is_delivered_and_its_votes_when_it_is_stable() {
    let (mut backup, size) = (voter(1), batch('a').size());
    (1..=5).for_each(|slot| drop(backup.pre_prepare(0, slot, 'a')));
    assert_eq!(backup.core.footprint(), (5, 5 * size));
    backup.skip_to(2);
    assert_eq!(backup.core.footprint(), (5, 3 * size));
    assert_eq!([4, 4].map(|height| backup.stabilize(height)), ["store stable 4; Stable height 4", ""]);
    assert_eq!((backup.core.footprint(), backup.core.stable_height()), ((3, 3 * size), Height(4)));
    backup.skip_to(6);
    backup.pre_prepare(0, 6, 'a');
    assert_eq!(backup.core.footprint(), (2, 0));
}

#[test]
fn a_read_waits_for_all_that_has_prepared_or_is_stable() {
    let mut backup = voter(1);
    let index = |backup: &mut Script| {
        backup.core.begin_read(backup.now).filter(|&it| backup.core.has_confirmed(it)).unwrap().height.0
    };
    backup.pre_prepare(0, 3, 'a');
    assert_eq!(index(&mut backup), 0);
    (1..3).for_each(|slot| backup.become_prepared(slot, 'a'));
    assert_eq!(index(&mut backup), 2);
    backup.stabilize(4);
    assert_eq!(index(&mut backup), 4);
}
