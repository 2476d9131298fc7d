//! What the core tells its failure detector.

use super::*;
use crate::testing::{batch_of, request};

/// The tick at which it complains, and why. Every peer answers every probe at once.
fn complaint(voter: &mut Script) -> Option<(usize, String)> {
    (1..60).find_map(|tick| {
        (0..4).for_each(|peer| drop(voter.hear(peer, Message::Echo(voter.now.steady))));
        let effects = voter.tick();
        Some((tick, effects.split_once("grievance ")?.1.split(';').next()?.into()))
    })
}

fn with_a_request(mut voter: Script) -> Script {
    voter.pending.oldest = Some(request(0, 0).id());
    voter
}

#[test]
fn a_waiting_request_draws_a_complaint_unless_this_voter_is_behind_or_its_window_is_full() {
    let mut level = with_a_request(voter(1));
    level.skip_to(7);
    assert_eq!(complaint(&mut level), Some((11, "RequestWaiting".into())));
    let mut behind = with_a_request(voter(1));
    behind.stabilize(4);
    assert_eq!(complaint(&mut behind), None);
    behind.skip_to(12);
    assert_eq!(complaint(&mut behind), None);
    behind.stabilize(12);
    behind.pending.stalled_locally = true;
    assert_eq!(complaint(&mut behind), None);
    behind.pending.stalled_locally = false;
    assert!(complaint(&mut behind).is_some());
}

#[test]
fn one_dead_primary_does_not_lengthen_the_timeout() {
    let mut backup = with_a_request(voter(2));
    backup.complaints(&[1, 3], 0);
    backup.enter(1, 0, &[]);
    assert_eq!(complaint(&mut backup), Some((11, "RequestWaiting".into())));
}

#[test]
fn a_next_slot_that_stays_undecided_draws_a_complaint_from_a_backup() {
    let stuck = Some((22, "RequestWaiting".into()));
    let after = |me, script: fn(&mut Script) -> String| {
        let mut voter = voter(me);
        voter.skip_to(1);
        script(&mut voter);
        complaint(&mut voter)
    };
    fn mistimed(voter: &mut Script, slot: u64) -> String {
        let batch = batch_of(&[], voter.now.wall + 99_000);
        let proposal = voter.sign(0, PrePrepare(Vote { digest: batch.digest(), ..vote(0, slot, 'a') }));
        voter.hear(0, Message::PrePrepare(proposal, batch))
    }
    assert_eq!(after(1, |voter| voter.pre_prepare(0, 2, 'a')), stuck);
    assert_eq!(after(1, |voter| mistimed(voter, 2) + &mistimed(voter, 3)), stuck);
    assert_eq!(after(1, |voter| voter.pre_prepare(0, 3, 'a')), None);
    assert_eq!(after(1, |voter| voter.pre_prepare(0, 2, 'a') + &voter.decide(vote(0, 2, 'b'))), None);
    assert_eq!(after(0, |voter| voter.propose('a')), None);
    let stalled = |voter: &mut Script| {
        voter.pending.stalled_locally = true;
        voter.pre_prepare(0, 2, 'a')
    };
    assert_eq!(after(1, stalled), None);
}

#[test]
fn slots_that_keep_passing_a_request_by_draw_a_complaint_unless_they_are_as_old() {
    for (accepted_first, complains) in [(false, true), (true, false)] {
        let mut backup = with_a_request(voter(1));
        backup.pending.executing = true;
        assert_eq!(complaint(&mut backup), None);
        let accept = |backup: &mut Script| (2..7).for_each(|slot| drop(backup.pre_prepare(0, slot, 'a')));
        if accepted_first {
            backup.pending.oldest = Some(request(1, 0).id());
            accept(&mut backup);
            assert_eq!(complaint(&mut backup), None);
        }
        accept(&mut backup);
        backup.skip_to(1);
        (2..7).for_each(|slot| drop(backup.decide(vote(0, slot, 'a'))));
        assert_eq!(backup.deliver(), "aaaaa");
        assert_eq!(complaint(&mut backup).is_some(), complains);
    }
}

#[test]
fn it_probes_at_every_tick_while_a_request_waits_and_otherwise_once_in_a_timeout() {
    let probes = |mut voter: Script| {
        Vec::from_iter((1..=21).filter(|_| voter.tick().is_empty() && voter.last_status().probe.is_some()))
    };
    assert_eq!(probes(voter(1)), [1, 11, 21]);
    assert_eq!(probes(with_a_request(voter(1))).len(), 21);
}
