//! What is hashed and signed.

use quorate_types::crypto::lthash::{EntryHash, StateSum};
use quorate_types::crypto::merkle::Tree;
use quorate_types::crypto::{Signed, Statement};
use quorate_types::membership::{ClientPolicy, Genesis, Membership, Mode};
use quorate_types::message::{Batch, Change, Commit, Content, Header, PrePrepare, Prepare, Proposal};
use quorate_types::proof::EpochChain;
use quorate_types::proof::text_forms::EpochChangeFile;

use super::Lines;
use super::values::*;

fn statement<T: Statement>(lines: &mut Lines, name: &str, signed: Signed<T>) {
    lines.text(&format!("{name}, signed bytes"), signed.body.signing_digest(members().cluster(), signed.epoch));
    lines.value(&format!("{name}, signature"), signed.signature);
}

#[test]
fn digests_and_signed_bytes_are_pinned() {
    let lines = &mut Lines::default();
    let other = Genesis { mode: Mode::Paxos, clients: ClientPolicy::Anyone, origin: Some(origin()), ..genesis() };
    for (name, genesis) in [("first", genesis()), ("recovered", other)] {
        lines.value(&format!("{name} genesis"), genesis.clone());
        lines.text(
            &format!("{name} cluster id"),
            EpochChain::new(Membership::new(genesis).unwrap().into()).fingerprint(),
        );
    }
    lines.text("charter", charter().digest());
    let mut epoch_change = epoch_changes().epoch_changes.remove(0);
    epoch_change.closing.epoch = epoch_change.closing.body.epoch;
    let json = serde_json::to_string(&EpochChangeFile::from(&epoch_change)).unwrap();
    assert_eq!(serde_json::from_str::<EpochChangeFile>(&json).unwrap().try_into(), Ok(epoch_change));
    lines.text("change", json);
    let proposal =
        Proposal { cluster: digest(1), serial: 2, expiry: None, names: Default::default(), change: Change::Remove(3) };
    lines.text("proposal", proposal.digest());
    lines.value("approval", proposal.approve(&key(5)));

    lines.text("request id", request().id());
    lines.value("request signature", request().signature());
    lines.value("idempotency nonce", Content::nonce_for(&key(7), b"order 1"));
    lines.value("idempotency digests", request().idempotency());
    lines.text("batch", batch().digest());
    lines.text("null batch", Batch::null().digest());
    lines.text("outcome leaf", outcome().leaf(request().id()));
    lines.text("header", header().digest());
    lines.text("header leaf", header().leaf());
    lines.value("block 0", Header::genesis(digest(1)));
    for leaves in [0, 1, 2, 7] {
        let tree = Tree::new((0..leaves).map(digest).collect());
        lines.value(&format!("tree of {leaves}"), (tree.root(), tree.path(usize::from(leaves / 2))));
    }
    let mut sum = StateSum::default();
    lines.text("empty state", sum.digest());
    [(b"a", b"1"), (b"b", b"2")].into_iter().for_each(|(key, value)| sum.add(EntryHash::of(key, value)));
    lines.text("state", sum.digest());

    statement(lines, "header", signed(header()));
    statement(lines, "CHECKPOINT", signed(checkpoint()));
    statement(lines, "PRE-PREPARE", signed(PrePrepare(VOTE)));
    statement(lines, "PREPARE", signed(Prepare(VOTE)));
    statement(lines, "COMMIT", signed(Commit(VOTE)));
    statement(lines, "complaint", complaint());
    statement(lines, "VIEW-CHANGE", view_change());
    statement(lines, "NEW-VIEW", new_view());
    lines.must_be(include_str!("signed.txt"));
}
