//! What it takes to enact a proposal.

use quorate_app::ledger::{self, NewAccount};
use quorate_app::{Applications, SYSTEM, kv};
use quorate_types::crypto::{Digest, PublicKey};
use quorate_types::membership::{Genesis, Mode, Rules};
use quorate_types::message::{Approvals, Change, OpResult, Operations, Permit, Proposal, Request, SystemOp};
use quorate_types::testing::{genesis, key};
use quorate_types::{Address, Addresses, Epoch, Timestamp, codec};

use crate::execution::testing::{ADMIN, Chain, code_of, public};

const ADMINS: [usize; 3] = [ADMIN, 5, 6];
const LISTED: usize = 1;
const NEW: usize = 9;
const DAY: u64 = 24 * 3_600_000;

/// Two of its three admins must approve.
fn chain() -> Chain {
    let genesis = Genesis { admins: ADMINS.map(public).into(), threshold: 2, ..genesis(4) };
    Chain::founded(genesis, Applications::built_in())
}

fn propose(chain: &Chain, change: Change) -> Proposal {
    let (serial, expiry) = (chain.executor.access().governance().serial, chain.executor.tip().header.time + DAY);
    Proposal { names: Default::default(), cluster: chain.members.cluster(), serial, expiry: Some(expiry), change }
}

/// With the signatures of these replicas too.
fn signatures(proposal: &Proposal, clients: &[usize], replicas: impl IntoIterator<Item = usize>) -> Approvals {
    let keys =
        clients.iter().map(|&client| key("client", client)).chain(replicas.into_iter().map(|id| key("replica", id)));
    keys.map(|key| proposal.approve(&key)).collect()
}

/// Every voter that the change needs has signed too.
fn approvals(proposal: &Proposal, by: &[usize]) -> Approvals {
    let last = match proposal.change {
        Change::SetMode(_) => 4,
        Change::Remove(id) => id,
        _ => 0,
    };
    signatures(proposal, by, 0..last.into())
}

fn enact(chain: &mut Chain, change: Change) -> OpResult {
    let proposal = propose(chain, change);
    chain.ask(ADMIN, SYSTEM, &SystemOp::Enact(proposal.clone(), approvals(&proposal, &ADMINS[1..])))
}

fn rejoin(chain: &mut Chain, member: usize, (after, nonce): (Option<u8>, u8)) -> OpResult {
    let rejoin = SystemOp::Rejoin { nonce: [nonce; 16], after: after.map(|last| [last; 16]) };
    let operations = Operations::one(SYSTEM, &codec::encode(&rejoin)).unwrap();
    let time = chain.executor.tip().header.time;
    let request = Request::sign(chain.members.cluster(), &key("replica", member), [nonce; 16], time + 1, operations);
    chain.block(time.0, &request).results()[0].clone()
}

#[track_caller]
fn assert_refused(result: OpResult, cause: &str) {
    assert!(matches!(&result, OpResult::Rejected(why) if why.reason().contains(cause)), "no {cause:?} in {result:?}");
}

#[test]
fn approvals_that_are_too_few_stale_strangers_or_for_something_else_change_nothing() {
    let mut chain = chain();
    let sound = propose(&chain, Change::SetMode(Mode::Paxos));
    let [elsewhere, early, other] = [
        Proposal { cluster: Digest([1; 32]), ..sound.clone() },
        Proposal { serial: 1, ..sound.clone() },
        propose(&chain, Change::Remove(3)),
    ];
    let attempts = [
        (&sound, approvals(&sound, &[5]), "too few approvals: 1, and needs 2"),
        (&sound, approvals(&sound, &[5, LISTED]), "is not an admin"),
        (&sound, approvals(&other, &[5, 6]), "not for this proposal"),
        (&sound, approvals(&elsewhere, &[5, 6]), "not for this proposal"),
        (&elsewhere, approvals(&elsewhere, &[5, 6]), "another cluster"),
        (&early, approvals(&early, &[5, 6]), "stale"),
    ];
    for (proposal, approvals, cause) in attempts {
        assert_refused(chain.ask(ADMIN, SYSTEM, &SystemOp::Enact(proposal.clone(), approvals)), cause);
        assert_eq!((chain.executor.tip().header.next, chain.executor.access().governance().serial), (None, 0));
    }
    let approved = SystemOp::Enact(sound.clone(), approvals(&sound, &[5, 6]));
    assert_refused(chain.ask(LISTED, SYSTEM, &approved), "only an admin");
    assert_eq!(code_of(&chain.ask(ADMIN, SYSTEM, &approved)), "ok");
    assert_eq!(chain.executor.tip().header.next, Some(chain.executor.members().charter().digest()));
    assert_eq!(code_of(&enact(&mut chain, Change::SetMode(Mode::Pbft))), "ok");
    assert_refused(chain.ask(ADMIN, SYSTEM, &approved), "stale");
}

#[test]
fn no_single_admin_issues_money_or_changes_rights() {
    let mut chain = chain();
    let mut account = NewAccount::new("mint", "x");
    (account.overdraft, account.owner) = (true, Some(public(LISTED)));
    let mint = ledger::Op::Open(account);
    let (reading, get) = (vec![Permit::Read(None)], kv::Op::Get { key: vec![] });
    assert_eq!(code_of(&chain.ask(ADMIN, ledger::ID, &mint)), "permission_denied");
    for alone in [SystemOp::Grant(public(NEW), reading.clone()), SystemOp::Revoke(public(LISTED), reading.clone())] {
        assert_eq!(code_of(&chain.ask(ADMIN, SYSTEM, &alone)), "unapproved");
    }
    let changes = [
        Change::Run(ledger::ID, codec::encode(&mint)),
        Change::Grant(public(NEW), reading.clone()),
        Change::Revoke(public(LISTED), reading),
    ];
    changes.into_iter().for_each(|change| assert_eq!(code_of(&enact(&mut chain, change)), "ok"));
    assert_eq!([NEW, LISTED].map(|client| code_of(&chain.ask(client, kv::ID, &get)) == "ok"), [true, false]);
    assert_eq!(chain.executor.members().epoch(), Epoch::FIRST);
}

#[test]
fn a_change_that_would_make_no_sound_cluster_is_refused_with_the_cause() {
    let mut chain = chain();
    assert_eq!(code_of(&enact(&mut chain, Change::Remove(3))), "ok");
    let addresses = Addresses { peers: Address::loopback(1), clients: Address::loopback(2) };
    let add = |id, key| Change::AddLearner { id, key, addresses: addresses.clone() };
    let cases = [
        (add(3, public(NEW)), "must be above 3"),
        (add(4, key("replica", 0).public()), "the same key"),
        (add(4, public(5)), "also an admin's"),
        (Change::RotateKey(0, PublicKey([0; 32])), "not a sound"),
        (Change::Promote(3), "not a member"),
        (Change::Promote(0), "like that already"),
        (Change::SetAdmins { admins: [public(5)].into(), threshold: 2 }, "threshold"),
        (Change::SetAdmins { admins: [].into(), threshold: 0 }, "threshold"),
    ];
    cases.into_iter().for_each(|(change, cause)| assert_refused(enact(&mut chain, change), cause));
    [2, 1].into_iter().for_each(|id| assert_eq!(code_of(&enact(&mut chain, Change::Remove(id))), "ok"));
    assert_refused(enact(&mut chain, Change::Remove(0)), "from 1 to");
}

#[test]
fn one_block_holds_one_change_of_members() {
    let mut chain = chain();
    let both = [3, 2].map(|id| {
        let proposal = Proposal { serial: 3 - u64::from(id), ..propose(&chain, Change::Remove(id)) };
        (SYSTEM, codec::encode(&SystemOp::Enact(proposal.clone(), approvals(&proposal, &ADMINS))))
    });
    assert_eq!(Vec::from_iter(chain.run(0, &both).iter().map(code_of)), ["ok", "stale_proposal"]);
    assert_eq!(Vec::from_iter(chain.executor.members().voters()), [0, 1, 2]);
}

#[test]
fn a_rejoin_ends_the_epoch_once_in_a_period_and_voids_no_approval() {
    let mut chain = chain();
    let proposal = propose(&chain, Change::Remove(3));
    assert_eq!(
        [(None, 1), (None, 1), (Some(1), 2)].map(|nonces| code_of(&rejoin(&mut chain, 3, nonces)) == "ok"),
        [true, true, false]
    );
    assert_refused(rejoin(&mut chain, 7, (None, 1)), "only a member");
    assert_eq!(chain.executor.members().epoch(), Epoch(1));
    chain.wait(chain.members.rules().rejoin_period);
    assert_refused(rejoin(&mut chain, 3, (None, 9)), "has rejoined since");
    assert_eq!((code_of(&rejoin(&mut chain, 3, (Some(1), 2))), chain.executor.members().epoch().0), ("ok", 2));
    let approved = SystemOp::Enact(proposal.clone(), approvals(&proposal, &ADMINS));
    assert_eq!(code_of(&chain.ask(ADMIN, SYSTEM, &approved)), "ok");
}

#[test]
fn a_change_takes_effect_only_once_those_whom_it_needs_have_signed() {
    let addresses = Addresses { peers: Address::loopback(1), clients: Address::loopback(2) };
    let handover = Change::SetAdmins { admins: [5, 7, 8].map(public).into(), threshold: 3 };
    /// Clients, and replicas.
    type Signers = (&'static [usize], &'static [usize]);
    let cases: [(Change, [Signers; 2]); 5] = [
        (handover, [(&[5, 6, 7], &[]), (&[5, 6, 7, 8], &[])]),
        (Change::Promote(4), [(&[5, 6], &[0, 1, 2, 3]), (&[5, 6], &[0, 1, 2, 4])]),
        (Change::Remove(0), [(&[5, 6], &[1]), (&[5, 6], &[1, 2])]),
        (Change::RotateKey(0, public(NEW)), [(&[5, 6], &[1, 2]), (&[5, 6, NEW], &[1, 2])]),
        (Change::SetMode(Mode::Paxos), [(&[5, 6], &[1, 2]), (&[5, 6], &[1, 2, 3])]),
    ];
    for (change, attempts) in cases {
        let mut chain = chain();
        let learner = Change::AddLearner { id: 4, key: key("replica", 4).public(), addresses: addresses.clone() };
        assert_eq!(code_of(&enact(&mut chain, learner)), "ok");
        let proposal = propose(&chain, change);
        let codes = attempts.map(|(clients, replicas)| {
            let signed = signatures(&proposal, clients, replicas.iter().copied());
            code_of(&chain.ask(ADMIN, SYSTEM, &SystemOp::Enact(proposal.clone(), signed))).to_owned()
        });
        assert_eq!(codes, ["absent", "ok"], "{proposal:?}");
    }
}

#[test]
fn the_signatures_of_new_admins_and_of_voters_approve_nothing() {
    let mut chain = chain();
    let proposal = propose(&chain, Change::SetAdmins { admins: [5, 7].map(public).into(), threshold: 2 });
    let enact = SystemOp::Enact(proposal.clone(), signatures(&proposal, &[5, 7], 0..4));
    assert_refused(chain.ask(5, SYSTEM, &enact), "too few approvals: 1");
}

#[test]
fn a_proposal_is_enacted_only_within_thirty_days_before_its_expiry() {
    let mut chain = chain();
    chain.wait(100 * DAY);
    let cases = [(None, "expired_proposal"), (Some(100 * DAY - 1), "expired_proposal"), (Some(131 * DAY), "invalid")];
    for (expiry, code) in cases.into_iter().chain([(Some(100 * DAY), "ok")]) {
        let proposal = Proposal {
            expiry: expiry.map(Timestamp),
            ..propose(&chain, Change::Grant(public(NEW), vec![Permit::Blocks]))
        };
        let enact = SystemOp::Enact(proposal.clone(), approvals(&proposal, &ADMINS));
        assert_eq!(code_of(&chain.ask(ADMIN, SYSTEM, &enact)), code);
    }
}

fn replacement(old: u16, id: u16) -> Change {
    let addresses = Addresses { peers: Address::loopback(2 * id), clients: Address::loopback(2 * id + 1) };
    Change::Replace { old, id, key: key("replica", id.into()).public(), addresses }
}

fn take_over(chain: &mut Chain, member: usize) -> OpResult {
    take_over_from(chain, member, chain.executor.members().epoch())
}

fn take_over_from(chain: &mut Chain, member: usize, epoch: Epoch) -> OpResult {
    let (operations, time) = (
        Operations::one(SYSTEM, &codec::encode(&SystemOp::TakeOver(epoch))).unwrap(),
        chain.executor.tip().header.time,
    );
    let nonce = u128::from(chain.executor.tip().header.height.0).to_le_bytes();
    let request = Request::sign(chain.members.cluster(), &key("replica", member), nonce, time + 1, operations);
    chain.block(time.0, &request).results()[0].clone()
}

#[test]
fn only_the_learner_that_was_named_takes_over_and_only_once() {
    let mut chain = chain();
    assert_refused(enact(&mut chain, replacement(9, 4)), "not a member");
    assert_eq!(code_of(&enact(&mut chain, replacement(1, 4))), "ok");
    assert_refused(enact(&mut chain, replacement(1, 5)), "another replacement");
    assert_refused(enact(&mut chain, replacement(4, 5)), "another replacement");
    assert_eq!(Vec::from_iter(chain.executor.members().voters()), [0, 1, 2, 3]);
    assert_refused(take_over(&mut chain, 2), "replace no other");
    assert_refused(take_over(&mut chain, 7), "only a member");
    assert_refused(take_over_from(&mut chain, 4, Epoch::FIRST), "has ended since");
    let serial = chain.executor.access().governance().serial;
    assert_eq!(code_of(&take_over(&mut chain, 4)), "ok");
    assert_eq!(Vec::from_iter(chain.executor.members().all().map(|(id, _)| id)), [0, 2, 3, 4]);
    assert!(chain.executor.members().is_voter(4) && chain.executor.access().governance().serial == serial + 1);
    assert_refused(take_over(&mut chain, 4), "replace no other");
}

#[test]
fn a_replacement_ends_when_the_old_member_is_removed_first() {
    let mut chain = chain();
    assert_eq!(
        [replacement(3, 4), Change::Remove(3)].map(|change| code_of(&enact(&mut chain, change)) == "ok"),
        [true; 2]
    );
    assert_refused(take_over(&mut chain, 4), "replace no other");
}

#[test]
fn the_lifetimes_of_requests_never_change() {
    let mut chain = chain();
    let rules = *chain.members.rules();
    for changed in [Rules { max_lifetime: 2 * DAY, ..rules }, Rules { id_retention: DAY, ..rules }] {
        assert_refused(enact(&mut chain, Change::SetRules(changed)), "never change");
    }
}
