//! What a voter says of itself, and what it resends to a peer that is stuck.

use quorate_types::{Grievance, Height};

use super::*;

const STUCK: Status =
    Status { view: View(0), active: true, delivered: Height(0), accepted: 0, decided: 0, probe: None };

/// Voters 0 and 2 answer its probe at once.
fn tick(voter: &mut Script) -> String {
    let sent = voter.tick().replace("Resent to 3; ", "");
    [0, 2].into_iter().for_each(|peer| drop(voter.hear(peer, Message::Echo(voter.now.steady))));
    sent
}

/// What it sends at each of these ticks, before each of which voter 3 says the same.
fn ticks(voter: &mut Script, count: usize, status: Status) -> Vec<String> {
    let each = |_| {
        voter.hear(3, Message::Status(status));
        tick(voter)
    };
    (0..count).map(each).collect()
}

fn resent(voter: &mut Script, status: Status) -> String {
    ticks(voter, 2, status).concat()
}

fn busy_ticks(sent: Vec<String>) -> Vec<usize> {
    (1..).zip(sent).filter(|(_, sent)| !sent.is_empty()).map(|(tick, _)| tick).collect()
}

#[test]
fn its_status_has_a_bit_for_each_slot_after_the_last_delivered() {
    let mut backup = voter(2);
    backup.enter(1, 0, &[]);
    (2..6).for_each(|slot| drop(backup.pre_prepare(1, slot, 'a')));
    [4, 7].into_iter().for_each(|slot| drop(backup.decide(vote(1, slot, 'a'))));
    backup.skip_to(2);
    backup.tick();
    let expected =
        Status { view: View(1), delivered: Height(2), accepted: 0b111, decided: 0b10010, probe: Some(100), ..STUCK };
    assert_eq!(backup.last_status(), expected);
}

#[test]
fn a_probe_is_echoed_once_in_a_tick() {
    let mut backup = voter(1);
    let probe = |backup: &mut Script| backup.hear(3, Message::Status(Status { probe: Some(7), ..STUCK }));
    assert_eq!(
        [probe(&mut backup), probe(&mut backup), backup.tick(), probe(&mut backup)],
        ["3 echo 7", "", "", "3 echo 7"]
    );
}

#[test]
fn a_backup_resends_its_own_votes_or_the_certificate() {
    let voted = || {
        let mut backup = voter(1);
        (1..3).for_each(|slot| backup.become_prepared(slot, 'a'));
        backup.decide(vote(0, 1, 'a'));
        backup.commit(1, vote(0, 2, 'a'));
        backup
    };
    assert_eq!(resent(&mut voted(), STUCK), "3 decided 0/1 a; 3 PREPARE 0/2 a; 3 COMMIT 0/2 a");
    assert_eq!(resent(&mut voted(), Status { decided: 0b10, ..STUCK }), "3 decided 0/1 a");
    assert_eq!(resent(&mut voted(), Status { view: View(1), ..STUCK }), "3 decided 0/1 a");
    assert_eq!(resent(&mut voted(), Status { active: false, ..STUCK }), "3 decided 0/1 a");
    assert_eq!(resent(&mut voted(), Status { delivered: Height(2), ..STUCK }), "");
    assert_eq!(resent(&mut voted(), Status { delivered: Height::MAX, ..STUCK }), "");
}

#[test]
fn a_primary_resends_a_few_of_its_own_proposals_to_one_that_lacks_them() {
    let mut primary = voter(1);
    primary.tuning.pipeline = 8;
    primary.restart();
    primary.enter(1, 0, &[vote(0, 1, 'b')]);
    primary.core.offer_body(Height(1), batch('b'));
    (0..6).for_each(|_| drop(primary.propose('a')));
    let expected = Vec::from_iter([2, 4, 5, 6].map(|slot| format!("3 PRE-PREPARE 1/{slot} a")));
    assert_eq!(resent(&mut primary, Status { view: View(1), accepted: 0b100, ..STUCK }), expected.join("; "));
}

#[test]
fn resending_backs_off_and_starts_afresh_once_nothing_is_lacking() {
    let mut backup = voter(1);
    backup.decide(vote(0, 1, 'a'));
    assert_eq!(busy_ticks(ticks(&mut backup, 20, STUCK)), [2, 4, 8, 13, 18]);
    assert_eq!(ticks(&mut backup, 3, Status { decided: 1, ..STUCK }), [""; 3]);
    assert_eq!(busy_ticks(ticks(&mut backup, 8, STUCK)), [1, 3, 7]);
}

#[test]
fn nothing_is_resent_to_a_peer_that_moves_or_is_gone_or_for_a_slot_that_is_new() {
    let mut backup = voter(1);
    (1..9).for_each(|slot| drop(backup.decide(vote(0, slot, 'a'))));
    assert!((0..6).all(|at| ticks(&mut backup, 1, Status { delivered: Height(at), ..STUCK }) == [""]));
    assert_eq!(busy_ticks((0..12).map(|_| tick(&mut backup)).collect()), [1]);
    let mut backup = voter(1);
    ticks(&mut backup, 5, STUCK);
    backup.decide(vote(0, 1, 'a'));
    assert_eq!(busy_ticks(ticks(&mut backup, 2, STUCK)), [2]);
}

#[test]
fn long_round_trips_delay_a_resend() {
    let mut backup = voter(1);
    backup.tick();
    backup.decide(vote(0, 1, 'a'));
    let slowly = |_| {
        backup.hear(3, Message::Status(STUCK));
        (0..4).for_each(|peer| drop(backup.hear(peer, Message::Echo(backup.now.steady - 100))));
        backup.tick()
    };
    assert_eq!(busy_ticks((0..5).map(slowly).collect()), [4]);
}

#[test]
fn a_peer_that_is_behind_gets_whatever_brings_it_to_this_view() {
    let changing = |view: u64| {
        let mut backup = voter(1);
        backup.complaints(&[0, 2], view - 1);
        backup
    };
    let waiting = |view| Status { view: View(view), active: false, ..STUCK };
    let hears = |mut voter: Script, status| ticks(&mut voter, 2, status).concat();
    assert_eq!(hears(changing(2), waiting(1)), "3 complaints by [0, 2]");
    assert_eq!([hears(changing(2), waiting(2)), hears(changing(3), waiting(3))], ["", "3 VIEW-CHANGE 3 []"]);
    assert_eq!(hears(changing(3), Status { active: true, ..waiting(3) }), "");
    let entered = || {
        let mut backup = changing(2);
        backup.enter(2, 0, &[]);
        backup
    };
    assert_eq!(
        [STUCK, waiting(2), waiting(3)].map(|it| hears(entered(), it)),
        ["3 NEW-VIEW 2 []", "3 NEW-VIEW 2 []", ""]
    );
    let complainer = || {
        let mut backup = voter(1);
        backup.call(|core| core.complain(Grievance::Slow));
        backup
    };
    assert_eq!([STUCK, waiting(1)].map(|it| hears(complainer(), it)), ["3 complaints by [1]", ""]);
}
