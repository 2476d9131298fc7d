//! Every message, and every record of the vote store.

use quorate::{OpResult, Rejection};
use quorate_consensus::paxos::synod::Proposal;
use quorate_consensus::paxos::{self, Promises, Renewal};
use quorate_consensus::stamp::{Doubt, Incarnations, Position, Stamp, Stamps};
use quorate_consensus::{CertifiedBatch, Proof, Record, Standing, pbft};
use quorate_net::{CloseReason, Frame, Hello, Port};
use quorate_replica::dispersal::{Code, Shard};
use quorate_replica::{ClockReading, Fetch, PeerMessage, Progress};
use quorate_types::crypto::Digest;
use quorate_types::membership::Mode;
use quorate_types::message::{
    Checkpoint, Chunk, Commit, Dropped, Evidence, Hindrance, Leadership, Outcome, PrePrepare, Prepare, Query,
    QueryChunk, QueryError, QueryRequest, Refusal, ReplicaReport, ReplicaStatus, Replies, Retirement, ToClient,
    ToReplica, Vote,
};
use quorate_types::proof::{HistoryProof, Inclusion, Run};
use quorate_types::{Duty, Epoch, Height, HeightSet, Resignation, Timestamp, View, codec};

use super::Lines;
use super::values::*;

const ACCEPTED: Proposal<Digest> = Proposal { ballot: View(8), value: digest(9) };
const LEADERSHIP: Leadership = Leadership { view: View(8), leader: 9, active: true };

const STAMP: Stamp = Stamp { position: Position { incarnation: [1; 16], writes: 2 }, epoch: Epoch(3), tag: [4; 16] };

fn retirement() -> Retirement {
    Retirement { approvals: [Retirement::proposal(digest(1)).approve(&key(5))].into() }
}

fn pbft_messages() -> Vec<pbft::Message> {
    use pbft::Message as M;
    let status =
        pbft::Status { view: View(2), active: true, delivered: Height(3), accepted: 4, decided: 5, probe: Some(6) };
    vec![
        M::PrePrepare(signed(PrePrepare(VOTE)), batch()),
        M::Prepare(signed(Prepare(VOTE))),
        M::Commit(signed(Commit(VOTE))),
        M::Decided(certified(Commit(VOTE))),
        M::Complaints(vec![complaint()]),
        M::ViewChange(view_change()),
        M::NewView(new_view()),
        M::Status(status),
        M::Echo(1),
    ]
}

fn paxos_messages() -> Vec<paxos::Message> {
    use paxos::Message as M;
    let renewal = Renewal { round: 6, sent: 7 };
    vec![
        M::Probe { delivered: Height(1) },
        M::Support { promised: View(1) },
        M::Prepare(View(1)),
        M::Promise(Promises {
            ballot: View(1),
            decided: Height(2),
            accepted: vec![(Height(3), ACCEPTED)],
            clock: Timestamp(4),
        }),
        M::Accept { ballot: View(1), slot: Height(2), batch: batch() },
        M::Accepted(Height(1), ACCEPTED),
        M::Decided(Height(1), digest(2)),
        M::Refused { promised: View(1) },
        M::Heartbeat(View(1), renewal),
        M::Grant { ballot: View(1), renewal, delivered: Height(2), clock: Timestamp(3) },
        M::Resigned { ballot: View(1), why: Resignation::Stalled, successor: Some(3) },
    ]
}

fn peers(lines: &mut Lines) {
    use Resignation::*;
    let echo = quorate_consensus::Message::Pbft(pbft::Message::Echo(1));
    lines.variants("PBFT", pbft_messages());
    lines.variants("Paxos", paxos_messages());
    lines.variants("resignation", [HandOver, NoMajority, Stalled, WrongClock]);
    lines.variants("consensus", [echo.clone(), quorate_consensus::Message::Paxos(paxos::Message::Prepare(View(1)))]);
    lines.variants("proof", [Proof::Pbft(certified(Commit(VOTE))), Proof::Paxos(Epoch(1)), Proof::History]);
    let fetches = [
        Fetch::Body { slot: Height(1), digest: digest(2) },
        Fetch::Blocks { from: Height(1), anchor: Some(Height(2)) },
        Fetch::Offer,
        Fetch::Chunk { height: Height(1), from: vec![2], bytes: 3 },
        Fetch::History { lowest: Height(1), last: Height(2), skip: 3 },
    ];
    lines.variants("fetch", fetches);
    let history_proof = HistoryProof {
        anchor: Height(1),
        history: history(),
        blocks: vec![(header(), batch())],
        path: vec![digest(2)],
    };
    // Its digests pin the erasure code.
    let (manifest, _) = Code { total: 6, needed: 4 }.split((0..=255).chain(0..99).collect());
    let messages = [
        PeerMessage::Consensus(Epoch(2), echo),
        PeerMessage::Forward(request()),
        PeerMessage::Checkpoint(signed(checkpoint())),
        PeerMessage::Stable(certified(checkpoint())),
        PeerMessage::Progress(Progress {
            first_block: Height(1),
            executed: Height(2),
            stable: Height(3),
            epoch: Epoch(4),
            votes: true,
        }),
        PeerMessage::Fetch(Fetch::Offer),
        PeerMessage::Body(Height(1), batch()),
        PeerMessage::Blocks(vec![CertifiedBatch { slot: Height(1), batch: batch(), proof: Proof::Paxos(Epoch(2)) }]),
        PeerMessage::Offer(Box::new(offer())),
        PeerMessage::Chunk(Chunk { height: Height(1), from: vec![2], entries: vec![(vec![3], vec![4])] }),
        PeerMessage::NoSnapshot,
        PeerMessage::EpochEnd(signed(header())),
        PeerMessage::EpochChanges(epoch_changes()),
        PeerMessage::HistoryProof(Box::new(history_proof)),
        PeerMessage::Stamp(STAMP),
        PeerMessage::Announce { stamp: STAMP, replaces: Some(Position { incarnation: [5; 16], writes: 6 }) },
        PeerMessage::StampEcho { stamp: STAMP, memory: quorate_consensus::stamp::Memory::Sound },
        PeerMessage::Holdings { height: Height(9), missing: HeightSet::of(Height(1)..=Height(2)) },
        PeerMessage::History { last: Height(1), skip: 2, part: Some(QueryChunk { total: 3, bytes: vec![4] }) },
        PeerMessage::Clock(ClockReading { counted: Timestamp(1), wanted_offset: Some(-2) }),
        PeerMessage::Retirement(retirement()),
        PeerMessage::Shard(Shard {
            epoch: Epoch(1),
            view: View(2),
            slot: Height(3),
            manifest: Some(manifest),
            bytes: vec![4],
        }),
    ];
    lines.variants("peer", messages);
}

fn questions(lines: &mut Lines) {
    let id = request().id();
    let queries = [
        Query::Head { at_least: Height(1) },
        Query::Header(Height(1)),
        Query::Blocks { from: Height(1), anchor: Height(2) },
        Query::Request(id),
        Query::Path { height: Height(1), anchor: Height(2) },
        Query::Snapshot { at_least: Height(1) },
        Query::Chunk { height: Height(1), from: vec![2] },
    ];
    lines.variants("query", queries);
    let messages = [
        ToReplica::Submit(request()),
        ToReplica::Await(id),
        ToReplica::Status,
        ToReplica::Evidence,
        ToReplica::Read(request()),
        ToReplica::QueryRequest(QueryRequest { tag: 1, query: Query::Header(Height(2)), skip: 3 }),
        ToReplica::EpochChanges(Epoch(1)),
        ToReplica::Versions,
        ToReplica::Report,
        ToReplica::Retire(retirement()),
        ToReplica::Attest(Box::new(Retirement::proposal(digest(1)))),
        ToReplica::HandOver,
    ];
    lines.variants("to a replica", messages);
}

fn answers(lines: &mut Lines) {
    use Hindrance::*;
    let refused = OpResult::Rejected(Rejection::new("code", "reason"));
    let results = [OpResult::Done, OpResult::Value(vec![1]), refused, OpResult::NoRoom, OpResult::Forgotten([1; 32])];
    lines.variants("result", results);
    lines.variants("outcome", [outcome(), Outcome::Expired, Outcome::TooOld, Outcome::TooEarly]);
    lines.variants("refusal", [Refusal::UnknownKey, Refusal::AllowanceSpent, Refusal::DiskFull]);
    lines.variants(
        "lack",
        [QueryError::Pruned { first_kept: Height(1) }, QueryError::NotFound, QueryError::Denied, QueryError::Later],
    );
    lines.variants("duty", [Duty::Voter, Duty::Learner, Duty::Rejoining, Duty::Behind, Duty::Retired]);
    let hindrances = [SlowSync, SlowExecution, NoQuorum, Closing, CatchingUp, Rejoining, Clock, NoLeader, SlowLeader];
    lines.variants("hindrance", hindrances.into_iter().chain([Unconfirmed, Copied, Forgot, Damaged, Retired]));
    let status = ReplicaStatus {
        epoch: Epoch(1),
        duty: Duty::Behind,
        hindrance: Some(Clock),
        time: Timestamp(2),
        leadership: LEADERSHIP,
        height: Height(4),
        head: digest(5),
        stable_checkpoint: Height(6),
        first_block: Height(7),
        voters_heard: 10,
        dropped: Dropped { malformed: 11, forged: 12, stale: 13 },
    };
    let id = request().id();
    let messages = [
        ToClient::Replies(Replies { header: signed(header()), answers: vec![answer()] }),
        ToClient::Busy(id),
        ToClient::Refused(id, Refusal::UnknownKey),
        ToClient::Leader(LEADERSHIP),
        ToClient::Status(status),
        ToClient::Evidence(vec![1]),
        ToClient::Read(id, Epoch(2), outcome()),
        ToClient::QueryChunk(1, Ok(QueryChunk { total: 2, bytes: vec![3] })),
        ToClient::EpochChanges(epoch_changes()),
        ToClient::Versions(charter().versions),
        ToClient::Report(ReplicaReport {
            status,
            votes: true,
            missing: HeightSet::of(Height(1)..=Height(2)),
            disk_alarm: true,
        }),
        ToClient::Time(Timestamp(1)),
        ToClient::Retired(retirement()),
        ToClient::Attested(Some(request().signature())),
        ToClient::Admitted(false),
    ];
    lines.variants("to a client", messages);
    lines.value("no part", ToClient::QueryChunk(1, Err(QueryError::Later)));
    lines.value("inclusion", Inclusion { request: request(), answer: answer(), header: header() });
    let block = codec::decode(&codec::encode(&(header(), batch(), vec![outcome()]))).unwrap();
    lines.value("run", Run { history: history(), blocks: vec![block], path: vec![digest(1)] });
}

#[test]
fn every_message_is_pinned() {
    let lines = &mut Lines::default();
    lines.text("ALPN", [Port::Peers, Port::Clients].map(Port::protocol).join(" "));
    lines.text("hello", hex::encode(codec::encode(&Hello { oldest: 1, newest: 2, cluster: members().tag() })));
    lines.variants("mode", [Mode::Pbft, Mode::Paxos]);
    lines.text("close codes", format_args!("{:?}", Vec::from_iter((0..9).map(CloseReason::from_code))));
    lines.text("frame", hex::encode(Frame::of(&ToReplica::EpochChanges(Epoch(1))).0));
    peers(lines);
    questions(lines);
    answers(lines);
    lines.must_be(concat!(include_str!("wire.txt"), include_str!("wire-2.txt")));
}

#[test]
fn every_record_and_its_key_is_pinned() {
    let lines = &mut Lines::default();
    let votes = [VOTE, Vote { digest: digest(6), ..VOTE }];
    let evidence = [
        Evidence::PrePrepares(votes.map(PrePrepare).map(signed)),
        Evidence::Prepares(votes.map(Prepare).map(signed)),
        Evidence::Commits(votes.map(Commit).map(signed)),
        Evidence::Checkpoints([checkpoint(), Checkpoint { entries: 9, ..checkpoint() }].map(signed)),
    ];
    let of_pbft = [
        pbft::PbftRecord::Accepted(signed(PrePrepare(VOTE))),
        pbft::PbftRecord::Prepared(prepared()),
        pbft::PbftRecord::ViewChange { complaints: vec![complaint()], own: view_change() },
        pbft::PbftRecord::NewView(new_view()),
    ];
    let of_paxos = [paxos::PaxosRecord::Promised(View(1)), paxos::PaxosRecord::Accepted(Height(2), ACCEPTED)];
    let records = [
        Record::Body { slot: Height(1), batch: batch() },
        Record::Stable(certified(checkpoint())),
        Record::Evidence(evidence[0].clone()),
        Record::Pbft(of_pbft[0].clone()),
        Record::Paxos(of_paxos[0].clone()),
        Record::Standing(Standing::Voting(Epoch(1))),
        Record::EpochChain(epoch_changes().epoch_changes),
    ];
    let nested = evidence.iter().cloned().map(Record::Evidence);
    let nested = nested.chain(of_pbft.iter().cloned().map(Record::Pbft)).chain(of_paxos.clone().map(Record::Paxos));
    let keys = records.iter().cloned().chain(nested).map(|record| hex::encode(record.key()));
    lines.text("keys", Vec::from_iter(keys).join(" "));
    let incarnations = Incarnations {
        past: vec![STAMP.position],
        unlisted: 5,
        current: [6; 16],
        pristine: true,
        doubt: Some(Doubt::Copied),
        rejoin: Some([7; 16]),
    };
    let stamps = Stamps { writes: 5, peers: [(6, STAMP)].into() };
    let added = [Record::Incarnations(incarnations), Record::Stamps(stamps), Record::Retirement(retirement())];
    lines.text("keys of version 2", Vec::from_iter(added.iter().map(|record| hex::encode(record.key()))).join(" "));
    lines.variants("doubt", [Doubt::Copied, Doubt::Forgot(Some(Epoch(1)))]);
    lines.variants("record", records.into_iter().chain(added));
    lines.variants("evidence", evidence);
    lines.variants("PBFT", of_pbft);
    lines.variants("Paxos", of_paxos);
    lines.variants("standing", [Standing::Voting(Epoch(1)), Standing::Rejoining([2; 16])]);
    lines.must_be(concat!(include_str!("records.txt"), include_str!("records-2.txt")));
}
