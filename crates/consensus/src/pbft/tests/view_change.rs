//! From complaints to the NEW-VIEW.

use quorate_types::Grievance;

use super::*;

#[test]
fn two_complaints_move_a_voter_past_the_lower_and_it_reports_what_is_not_stable() {
    let mut backup = voter(3);
    [4, 5].into_iter().for_each(|slot| backup.become_prepared(slot, 'a'));
    backup.stabilize(4);
    assert_eq!([9, 0, 9].map(|view| backup.complaints(&[1], view)), ["", "", ""]);
    assert_eq!(
        backup.complaints(&[2], 1),
        "ViewChangeStarted view 2; store view change 2; others complaints by [1, 2]; 2 VIEW-CHANGE 2 [0/5 a]"
    );
    assert_eq!(backup.complaints(&[2], 1), "");
    assert_eq!(backup.restart(), "2 VIEW-CHANGE 2 [0/5 a]");
    assert!(backup.complaints(&[0], 3).contains("VIEW-CHANGE 4"));
}

#[test]
fn a_voters_later_complaint_replaces_its_earlier_one() {
    let mut backup = voter(3);
    assert_eq!([0, 5].map(|view| backup.complaints(&[1], view)), ["", ""]);
    assert!(backup.complaints(&[2], 5).contains("VIEW-CHANGE 6"));
}

#[test]
fn a_voter_complains_once_in_each_view() {
    let mut backup = voter(2);
    let complain = |backup: &mut Script| backup.call(|core| core.complain(Grievance::Slow));
    assert_eq!(
        [(); 2].map(|()| complain(&mut backup)),
        ["Complained view 0 grievance Slow; others complaints by [2]", ""]
    );
    backup.enter(1, 0, &[]);
    assert!(complain(&mut backup).starts_with("Complained view 1"));
}

#[test]
fn only_a_primary_with_peers_hands_over_and_its_backups_follow_at_once() {
    let hand_over = |mut voter: Script| voter.call(|core| core.hand_over());
    assert_eq!([voter(1), Script::new(Mode::Pbft, 1, 0)].map(hand_over), ["", ""]);
    assert!(hand_over(voter(0)).ends_with("HandOver; others complaints by [0]"));
    assert!(voter(2).complaints(&[0], 0).ends_with("1 VIEW-CHANGE 1 []"));
    assert_eq!(voter(2).complaints(&[0], 4), "");
}

#[test]
fn a_quorum_of_view_changes_opens_a_view_with_the_latest_batch_of_each_slot() {
    let mut primary = voter(2);
    let mut hear = |by, view, stable, prepared: &[_]| {
        primary.hear(by, Message::ViewChange(primary.view_change(by, view, stable, prepared)))
    };
    assert_eq!(hear(0, 1, 0, &[]), "Stale");
    assert_eq!(hear(0, 2, 0, &[vote(0, 3, 'd'), vote(0, 5, 'a'), vote(1, 7, 'c')]), "");
    assert_eq!(hear(0, 2, 0, &[]), "Stale");
    assert_eq!([hear(2, 6, 0, &[]), hear(2, 2, 0, &[])], ["", "Stale"]);
    assert_eq!(hear(1, 2, 4, &[vote(1, 5, 'b')]), "");
    assert_eq!(
        hear(3, 2, 0, &[vote(0, 7, 'a')]),
        "store new view 2; others NEW-VIEW 2 [2/5 b, 2/6 -, 2/7 c]; ViewEntered view 2 primary 2; store stable 4; \
         Stable height 4; SlotCarried slot 5; GapFilled slot 6; SlotCarried slot 7"
    );
    assert_eq!(hear(3, 2, 0, &[]), "Stale");
    primary.skip_to(7);
    assert!(primary.propose('d').ends_with("2/8 d"));
    let mut hear = |by| primary.hear(by, Message::ViewChange(primary.view_change(by, 6, 0, &[])));
    assert!(hear(0).is_empty() && hear(1).contains("NEW-VIEW 6"));
}

#[test]
fn view_changes_that_come_before_the_complaints_are_kept() {
    let mut primary = voter(1);
    let hear = |primary: &mut Script, by| primary.hear(by, Message::ViewChange(primary.view_change(by, 1, 0, &[])));
    [2, 3].into_iter().for_each(|by| drop(hear(&mut primary, by)));
    primary.complaints(&[2, 3], 0);
    assert!(hear(&mut primary, 1).contains("NEW-VIEW 1 []"));
}

#[test]
fn a_backup_votes_again_for_what_a_new_view_carries_even_after_a_restart() {
    let mut backup = voter(3);
    backup.become_prepared(4, 'd');
    backup.skip_to(1);
    backup.decide(vote(0, 2, 'b'));
    let carried = [vote(0, 1, 'a'), vote(0, 2, 'b'), vote(0, 3, 'c')];
    assert_eq!(
        backup.enter(1, 0, &carried),
        "store new view 1; ViewEntered view 1 primary 1; all PREPARE 1/1 a; all PREPARE 1/2 b; SlotCarried slot 3; \
         all PREPARE 1/3 c"
    );
    assert_eq!(backup.enter(1, 0, &[]), "Stale");
    let resent = backup.restart();
    assert!(resent.matches("PREPARE 1/").count() == 3 && !resent.contains("0/4"), "{resent}");
}

#[test]
fn a_view_that_was_entered_is_not_asked_for_again_after_a_restart() {
    let mut backup = voter(3);
    backup.complaints(&[1, 2], 0);
    backup.enter(1, 0, &[]);
    assert_eq!(backup.restart(), "ViewEntered view 1 primary 1");
}

#[test]
fn a_later_view_forgets_what_was_only_accepted() {
    let mut backup = voter(3);
    backup.pre_prepare(0, 1, 'a');
    backup.enter(1, 0, &[]);
    assert_eq!([1, 2].map(|by| backup.prepare(by, vote(0, 1, 'a'))), ["Stale", "Stale"]);
    assert_eq!(backup.missing(), "");
    assert!(backup.pre_prepare(1, 1, 'b').ends_with("PREPARE 1/1 b"));
}

#[test]
fn a_false_new_view_draws_a_complaint_only_from_those_who_wait_for_it() {
    let mut backup = voter(3);
    let forged = backup.sign(1, NewView { proposals: Vec::new(), ..backup.new_view(1, 0, &[vote(0, 1, 'a')]).body });
    assert_eq!(backup.hear(1, Message::NewView(forged.clone())), "");
    backup.complaints(&[0, 2], 0);
    assert!(backup.hear(1, Message::NewView(forged)).starts_with("Complained view 1 grievance BadNewView"));
}
