//! Each checker can fail.

use quorate_app::kv::Op;
use quorate_app::{Application, Applications, Context, SYSTEM, ledger};
use quorate_consensus::paxos::synod::Proposal;
use quorate_consensus::pbft::{Complaint, Message, PbftRecord};
use quorate_consensus::{Message as Either, Record, paxos};
use quorate_replica::{CoreStep, Footprint};
use quorate_sim::check::{self, Property};
use quorate_sim::stage::{Stage, under_paxos};
use quorate_sim::{MemoryDisk, Plan, Traffic, World};
use quorate_types::crypto::{Digest, Signed, Verifier};
use quorate_types::message::{
    Commit, Header, OpResult, Outcome, Permit, PrePrepare, Rejection, Request, RequestId, SystemOp, Vote,
};
use quorate_types::{Epoch, Event, Height, View, codec};

use crate::certificates::Keys;

const VOTE: Vote = Vote { view: View::FIRST, slot: Height(9), digest: Digest([1; 32]) };

fn verdict(misdeed: impl FnOnce(&mut Stage)) -> Property {
    verdict_on(Stage::new(4), misdeed)
}

fn verdict_on(mut stage: Stage, misdeed: impl FnOnce(&mut Stage)) -> Property {
    stage.write(1);
    stage.settle();
    misdeed(&mut stage);
    check::settle(&mut stage.world).unwrap_err().property
}

fn number(value: i64) -> OpResult {
    OpResult::Value(codec::encode(&value))
}

/// Tells the checkers that replica 1 executed this.
fn report(stage: &mut Stage, height: u64, request: &Request, results: Vec<OpResult>) -> (RequestId, Outcome) {
    let header = Header { height: Height(height), ..Header::genesis(Digest::default()) };
    let outcome = (request.id(), Outcome::Ran { height: Height(height), results });
    let batch = stage.batch_of(0, std::slice::from_ref(request));
    stage.world.checkers.executed(1, &batch, &header, std::slice::from_ref(&outcome));
    outcome
}

#[test]
fn two_blocks_at_one_height_or_two_commit_quorums_break_agreement() {
    let other_block = |stage: &mut Stage| {
        let request = stage.increment(0);
        report(stage, 1, &request, vec![number(1), number(2)]);
    };
    assert_eq!(verdict(other_block), Property::Agreement);
    let other_quorum = |stage: &mut Stage| {
        (0..3).for_each(|host| stage.corrupt(host));
        (0..3).for_each(|host| stage.commit(host, &[], Vote { view: View(5), slot: Height(1), ..VOTE }));
    };
    assert_eq!(verdict(other_quorum), Property::Agreement);
}

#[test]
fn an_unsigned_request_breaks_authenticity() {
    let forged = |stage: &mut Stage| {
        let mut bytes = codec::encode(&stage.increment(0));
        bytes[70] ^= 1;
        report(stage, 50, &codec::decode(&bytes).unwrap(), vec![]);
    };
    assert_eq!(verdict(forged), Property::Authenticity);
}

#[test]
fn a_second_run_breaks_at_most_once() {
    for (height, count) in [(51, 1), (50, 2)] {
        let twice = |stage: &mut Stage| {
            let request = stage.increment(0);
            report(stage, 50, &request, vec![number(1), number(2)]);
            report(stage, height, &request, vec![number(count), number(2)]);
        };
        assert_eq!(verdict(twice), Property::AtMostOnce);
    }
}

#[test]
fn a_missing_write_breaks_durability() {
    let lost = |stage: &mut Stage| stage.world.checkers.finish([(1, &MemoryDisk::default())]);
    assert_eq!(verdict(lost), Property::Durability);
}

#[test]
fn a_stale_read_breaks_linearizability() {
    let stale = |stage: &mut Stage| {
        let read = stage.world.sign(0, &Op::Get { key: b"n".to_vec() }, 1000);
        let (id, outcome) = report(stage, 50, &read, vec![number(1), OpResult::Value(codec::encode(&None::<Vec<u8>>))]);
        stage.world.checkers.returned(id, &outcome);
        stage.world.checkers.finish([]);
    };
    assert_eq!(verdict(stale), Property::Linearizability);
}

#[test]
fn an_honest_replica_is_held_to_one_durable_and_valid_vote() {
    assert_eq!(verdict(|stage| stage.prepare(1, &[], Vote { slot: Height(1), ..VOTE })), Property::NoDoubleVote);
    assert_eq!(verdict(|stage| stage.prepare(1, &[], VOTE)), Property::WriteAhead);
    let short = Keys::four().certificate([1], Commit(VOTE));
    assert_eq!(verdict(|stage| stage.say(1, &[], Message::Decided(short))), Property::ValidMessages);
}

#[test]
fn a_false_signature_whose_check_was_put_off_is_still_caught() {
    let forge = |stage: &mut Stage| {
        stage.world.network.defers_checks = true;
        let genuine = stage.sign(1, Complaint { view: View(7) });
        stage.say(1, &[], Message::Complaints(vec![Signed { signer: 2, ..genuine }]));
    };
    assert_eq!(verdict(forge), Property::ValidMessages);
}

#[test]
fn a_step_that_no_guard_allows_breaks_the_model() {
    let takes = |plan: Plan, step: fn(&Stage) -> CoreStep| {
        let take = |stage: &mut Stage| stage.world.checkers.stepped(1, Epoch::FIRST, step(stage), stage.world.now);
        verdict_on(Stage::planned(plan), |stage| {
            take(stage);
            stage.world.checkers.write_began(1);
            stage.world.checkers.stored(1, &[]);
        })
    };
    let unproposed =
        |stage: &Stage| CoreStep::Persist(Record::Pbft(PbftRecord::Accepted(stage.sign(0, PrePrepare(VOTE)))));
    let unprepared = |stage: &Stage| CoreStep::Send(Either::Pbft(Message::Commit(stage.sign(1, Commit(VOTE)))));
    let leased = |_: &Stage| CoreStep::Persist(Record::Paxos(paxos::PaxosRecord::Promised(View(5))));
    let unelected = |_: &Stage| CoreStep::Send(Either::Paxos(paxos::Message::Decided(Height(1), VOTE.digest)));
    assert_eq!([unproposed, unprepared].map(|step| takes(Plan::calm(4), step)), [Property::Model; 2]);
    assert_eq!([leased, unelected].map(|step| takes(under_paxos(3), step)), [Property::Model; 2]);
    let unanswered = |stage: &mut Stage| {
        let (id, members) = (stage.increment(0).id(), stage.world.members.clone());
        stage.world.checkers.believed(id, &Outcome::Expired, &members);
    };
    assert_eq!(verdict(unanswered), Property::Model);
}

#[test]
fn a_paxos_voter_is_held_to_its_disk_and_to_rising_ballots() {
    let verdict = |misdeed: &dyn Fn(&mut Stage)| verdict_on(Stage::planned(under_paxos(3)), misdeed);
    let accepted =
        |ballot| [Record::Paxos(paxos::PaxosRecord::Accepted(Height(1), Proposal { ballot, value: VOTE.digest }))];
    assert_eq!(verdict(&|stage| stage.world.checkers.stored(1, &accepted(View(2)))), Property::NoDoubleVote);
    let rival_majority =
        |stage: &mut Stage| (0..2).for_each(|voter| stage.world.checkers.stored(voter, &accepted(View(7))));
    assert_eq!(verdict(&rival_majority), Property::Agreement);
    for early in [paxos::Message::Prepare(View(7)), paxos::Message::Decided(Height(2), VOTE.digest)] {
        assert_eq!(verdict(&|stage| stage.say_paxos(1, &[], early.clone())), Property::WriteAhead);
    }
    let second_batch = |stage: &mut Stage| {
        let batch = stage.fresh_batch(0);
        stage.say_paxos(0, &[], paxos::Message::Accept { ballot: View(3), slot: Height(1), batch });
    };
    assert_eq!(verdict(&second_batch), Property::NoDoubleVote);
}

#[test]
fn an_answer_from_an_older_block_breaks_linearizability() {
    let stale = |stage: &mut Stage| {
        let id = stage.world.read(1, b"untouched".to_vec());
        let results = vec![OpResult::Value(codec::encode(&None::<Vec<u8>>))];
        stage.world.checkers.returned(id, &Outcome::Ran { height: Height::ZERO, results });
    };
    assert_eq!(verdict_on(Stage::planned(under_paxos(3)), stale), Property::Linearizability);
}

/// A ledger that runs another operation than it is asked to.
struct Altered(fn(&mut ledger::Op));

impl Application for Altered {
    fn execute(&self, operation: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        let mut op = codec::decode(operation).unwrap();
        self.0(&mut op);
        ledger::Ledger.execute(&codec::encode(&op), context)
    }
}

/// User 0 has the accounts `a` and `b`, and user 1, who is no auditor, has `c`.
fn verdict_with(alter: fn(&mut ledger::Op), user: usize, ops: &[ledger::Op]) -> Property {
    let world = World::running(Plan::calm(4), |_| Applications::built_in().replacing(ledger::ID, Altered(alter)));
    let open = |name, overdraft| ledger::Op::Open(ledger::NewAccount::new(name, "salt").with_overdraft(overdraft));
    let in_ledger = |ops: &[ledger::Op]| Vec::from_iter(ops.iter().map(|op| (ledger::ID, codec::encode(op))));
    let key = quorate_types::testing::key("client", 1).public();
    let rights = [SystemOp::Revoke(key, check::AUDITING.into()), SystemOp::Grant(key, vec![Permit::Write(None)])];
    let rights = rights.map(|change| (SYSTEM, codec::encode(&change))).into();
    let steps = [(0, in_ledger(&[open("a", true), open("b", true)])), (1, in_ledger(&[open("c", false)])), (0, rights)];
    verdict_on(Stage::of(world), |stage| {
        for (user, operations) in steps.into_iter().chain([(user, in_ledger(ops))]) {
            let request = stage.world.sign_counted(user, &operations, 60_000);
            stage.world.submit(user, request);
            let _ = stage.world.run_for(500);
        }
    })
}

#[test]
fn a_balance_that_the_transfers_do_not_explain_breaks_conservation() {
    let generous = |op: &mut _| {
        if let ledger::Op::Transfer(transfer) = op {
            transfer.legs[0].amount += 1
        }
    };
    let pay = ledger::Op::Transfer(ledger::Transfer::new("1").leg("a", "b", 1));
    assert_eq!(verdict_with(generous, 0, &[pay]), Property::Conservation);
}

#[test]
fn an_offer_that_half_happens_breaks_conservation() {
    let one_sided = |op: &mut _| {
        if let ledger::Op::Transfer(transfer) = op {
            transfer.legs.truncate(1)
        }
    };
    let swap = ledger::Transfer::new("1").leg("a", "c", 5).leg("c", "a", 5).with_offer(Some(9000));
    assert_eq!(verdict_with(one_sided, 0, &[ledger::Op::Transfer(swap)]), Property::Conservation);
}

#[test]
fn a_balance_that_a_stranger_is_given_breaks_privacy() {
    let answers_anyway = |op: &mut _| {
        if let ledger::Op::Account { name } = op {
            *name = "c".into()
        }
    };
    assert_eq!(verdict_with(answers_anyway, 1, &[ledger::Op::Account { name: "a".into() }]), Property::Privacy);
}

#[test]
fn a_receipt_that_does_not_verify_is_caught() {
    let mut elsewhere = Stage::planned(Plan { seed: 1, ..Plan::calm(4) });
    elsewhere.write(1);
    let receipt = elsewhere.world.users[0].receipts.values().next().unwrap();
    assert_eq!(verdict(|stage| stage.world.checkers.given(receipt, &mut Verifier::new([0; 32]))), Property::Receipts);
}

#[test]
fn accusing_an_honest_member_is_caught() {
    assert_eq!(
        verdict(|stage| stage.world.checkers.noted(1, Event::Accused { culprit: 2 })),
        Property::NoFalseAccusation
    );
}

#[test]
fn an_overfull_table_is_caught() {
    let swollen = Footprint {
        slots: 1000,
        batch_bytes: 0,
        pool_requests: 0,
        pool_bytes: 0,
        gated_messages: 0,
        backlog: 0,
        waiters: 0,
        reads: 0,
        queries: 0,
        evidence: 0,
    };
    assert_eq!(
        verdict(|stage| stage
            .world
            .checkers
            .measured(&stage.world.hosts[1].config, (swollen, stage.world.members.window()))),
        Property::BoundedQueues
    );
}

#[test]
fn an_unanswered_client_or_a_stranded_replica_breaks_progress() {
    let unanswered = |stage: &mut Stage| {
        stage.block(|_, _, traffic| traffic == Traffic::Commit);
        stage.submit();
    };
    assert_eq!(verdict(unanswered), Property::Progress);
    let stranded = |stage: &mut Stage| {
        stage.isolate(3);
        stage.write(1);
    };
    assert_eq!(verdict(stranded), Property::Progress);
}
