//! What the verifier lets through.

use quorate_types::crypto::verify_singly;
use quorate_types::limits::MAX_VIEW;
use quorate_types::message::BatchBuilder;

use super::*;
use crate::testing::START;

fn is_valid(keys: &Script, message: Message) -> bool {
    verify_singly(&keys.members, message).is_ok()
}

#[test]
fn a_vote_must_come_from_the_voter_whose_job_it_is() {
    let (keys, any) = (voter(0), vote(0, 1, 'a'));
    let propose = |by, proposer, dated| {
        let digest = BatchBuilder::default().build(proposer, START).digest();
        let proposal = keys.sign(by, PrePrepare(Vote { digest, ..any }));
        is_valid(&keys, Message::PrePrepare(proposal, BatchBuilder::default().build(proposer, dated)))
    };
    assert_eq!(
        [propose(0, 0, START), propose(1, 1, START), propose(0, 1, START), propose(0, 0, START + 1)],
        [true, false, false, false]
    );
    assert_eq!([0, 1].map(|by| is_valid(&keys, Message::Prepare(keys.sign(by, Prepare(any))))), [false, true]);
    let complain = |view| is_valid(&keys, Message::Complaints(vec![keys.sign(1, Complaint { view })]));
    assert_eq!([View(0), MAX_VIEW.previous(), MAX_VIEW].map(complain), [true, true, false]);
}

#[test]
fn a_prepared_certificate_has_the_primary_once_and_just_enough_backups() {
    let (keys, any) = (voter(0), vote(0, 1, 'a'));
    let with = |backups: &[ReplicaId], vote| {
        let prepared = vec![Prepared { prepares: keys.certificate(backups, Prepare(vote)), ..keys.prepared(any) }];
        is_valid(&keys, Message::ViewChange(keys.sign(1, ViewChange { view: View(1), stable: None, prepared })))
    };
    assert!(with(&[1, 2], any) && !with(&[1, 2], vote(0, 1, 'b')));
    assert_eq!([&[1][..], &[0, 1], &[1, 2, 3]].map(|backups| with(backups, any)), [false; 3]);
}

#[test]
fn a_view_change_lists_earlier_views_slots_in_order_within_its_window() {
    let keys = voter(0);
    let with = |view, slots: &[u64]| {
        let prepared = Vec::from_iter(slots.iter().map(|&slot| vote(1, slot, 'a')));
        is_valid(&keys, Message::ViewChange(keys.view_change(1, view, 4, &prepared)))
    };
    assert!(with(2, &[5, 16]));
    assert_eq!([with(2, &[4]), with(2, &[17]), with(2, &[6, 5]), with(1, &[5]), with(0, &[])], [false; 5]);
}

#[test]
fn a_new_view_holds_a_quorum_of_distinct_voters_for_that_view() {
    let keys = voter(0);
    let with = |changes: &[(ReplicaId, u64)]| {
        let view_changes = changes.iter().map(|&(by, view)| keys.view_change(by, view, 0, &[])).collect();
        is_valid(&keys, Message::NewView(keys.sign(1, NewView { view: View(1), view_changes, proposals: Vec::new() })))
    };
    assert!(with(&[(0, 1), (1, 1), (2, 1)]));
    assert_eq!([&[(0, 1), (1, 1)][..], &[(0, 1), (1, 1), (1, 1)], &[(0, 1), (1, 1), (2, 5)]].map(with), [false; 3]);
}
