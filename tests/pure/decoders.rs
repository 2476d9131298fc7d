//! Decoders against seeded damage to real messages.

#[path = "../fuzz/harness.rs"]
mod harness;

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use quorate::config::{Card, SignedProposal};
use quorate_app::kv::Op;
use quorate_app::ledger;
use quorate_replica::{Disk, PeerMessage};
use quorate_sim::Plan;
use quorate_sim::stage::{MOMENT, Stage, T, pruning};
use quorate_types::crypto::Verifier;
use quorate_types::membership::Mode;
use quorate_types::message::{
    Answer, Change, Header, Operations, Outcome, Proposal, Query, QueryRequest, Replies, SystemOp, ToClient, ToReplica,
};
use quorate_types::testing::key;
use quorate_types::{Epoch, codec};

pub fn seeded(cases: u32) -> TestRunner {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

/// A cluster that has used every kind of message.
fn eventful(mode: Mode) -> Stage {
    let mut stage = Stage::planned(pruning(Plan { mode, ..Plan::calm(4) }));
    stage.world.crash(3);
    stage.write(6);
    stage.run(2 * T);
    stage.world.start(3);
    stage.write(1);
    stage.world.crash(0);
    stage.write(2);
    stage
}

/// The longest of each kind.
fn frames(stage: &mut Stage) -> Vec<Vec<u8>> {
    let mut encoded: Vec<_> = stage.all_sent().iter().map(codec::encode).collect();
    encoded.sort_by_key(Vec::len);
    let kinds: BTreeMap<_, _> = encoded
        .into_iter()
        .map(|bytes| ((bytes[0], bytes.get(10).copied().filter(|_| bytes[0] == 0)), bytes))
        .collect();
    let request = stage.increment(0);
    let answers = vec![Answer { id: request.id(), outcome: Outcome::Expired, index: 0, path: vec![] }];
    let replies = Replies { header: stage.sign(0, Header::genesis(stage.world.members.cluster())), answers };
    stage.world.enact(Change::Remove(0));
    stage.run(T);
    let epochs = stage.all_sent().into_iter().find(|sent| matches!(sent, PeerMessage::EpochEnd(_)));
    let epochs = [epochs.unwrap(), PeerMessage::EpochChanges(stage.world.epoch_chain.page_after(Epoch::FIRST))];
    // Too recent to have been pruned.
    stage.write(1);
    stage.run(MOMENT);
    let (anchor, known) = (stage.status(1).height, *stage.world.users[0].receipts.keys().next_back().unwrap());
    for query in [Query::Blocks { from: anchor, anchor }, Query::Request(known)] {
        stage.world.send_as_user(0, &[1], &ToReplica::QueryRequest(QueryRequest { tag: 0, query, skip: 0 }));
    }
    stage.run(MOMENT);
    kinds
        .into_values()
        .chain(stage.world.users[0].parts.drain(..).map(|part| part.unwrap().bytes))
        .chain(epochs.iter().map(codec::encode))
        .chain([codec::encode(&ToReplica::Submit(request)), codec::encode(&ToClient::Replies(replies))])
        .collect()
}

fn signed_proposal(stage: &Stage) -> SignedProposal {
    let proposal = Proposal {
        cluster: stage.world.members.cluster(),
        serial: 0,
        expiry: None,
        names: Default::default(),
        change: Change::Remove(3),
    };
    SignedProposal { approvals: [proposal.approve(&key("client", 0))].into(), proposal }
}

fn values(stage: &mut Stage) -> Vec<Vec<u8>> {
    let scan = codec::encode(&(1u8, Op::Scan { prefix: vec![1], from: vec![], limit: 3 }));
    let operations = codec::encode(stage.increment(0).operations());
    let mut business = Operations::default();
    let (mut mint, mut hold) = (ledger::NewAccount::new("a", "x"), ledger::Transfer::new("1").leg("a", "b", 5));
    (mint.overdraft, hold.hold) = (true, Some(9));
    let ops = [
        ledger::Op::Open(mint),
        ledger::Op::Open(ledger::NewAccount::new("b", "x")),
        ledger::Op::Transfer(hold),
        ledger::Op::Post { id: "1".into() },
        ledger::Op::History { name: "b".into(), from: None, limit: 5 },
    ];
    ops.iter().for_each(|op| business.push(ledger::ID, &codec::encode(op)).unwrap());
    let SignedProposal { proposal, approvals } = signed_proposal(stage);
    let (enact, disk) = (codec::encode(&(0u8, SystemOp::Enact(proposal, approvals))), &stage.world.hosts[1].disk);
    disk.records()
        .iter()
        .map(codec::encode)
        .chain([codec::encode(&disk.tip().unwrap().unwrap()), scan, enact, operations, codec::encode(&business)])
        .collect()
}

fn texts(stage: &mut Stage) -> Vec<Vec<u8>> {
    let public = key("replica", 0).public();
    let cluster = format!(
        "kind = 'cluster'\nformat = 1\nmode = 'pbft'\nnonce = '{public}'\nthreshold = 1\n\
         versions = [{{application = 0, version = 1}}]\n[rules]\ncheckpoint_interval = 64\nclock_bound = '30s'\n\
         max_lifetime = '1day'\nid_retention = '1h'\nlease = '1s'\nlease_margin = '50ms'\nrejoin_period = '1m'\n\
         [[replica]]\nid = 0\nkey = '{public}'\npeers = 'a:1'\nclients = '[::1]:2'"
    );
    quorate::Cluster::parse(&cluster).unwrap();
    let mut calm = Stage::new(4);
    calm.write(1);
    let receipt = calm.world.users[0].receipts.values().next().unwrap().to_json();
    harness::CLUSTER.verify_receipt(&receipt).unwrap();
    let card = Card { name: None, key: public, addresses: None }.to_toml();
    let proposal = signed_proposal(stage).to_toml();
    [
        cluster,
        receipt,
        card,
        proposal,
        public.to_string(),
        key("client", 0).to_pem(),
        stage.increment(0).id().to_string(),
    ]
    .map(Vec::from)
    .into()
}

fn in_both_modes(samples: fn(&mut Stage) -> Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    [Mode::Pbft, Mode::Paxos].into_iter().flat_map(|mode| samples(&mut eventful(mode))).collect()
}

fn damaged(samples: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    (select(samples), prop::collection::vec((0..4u8, any::<Index>(), any::<u8>()), 0..3)).prop_map(
        |(mut bytes, edits)| {
            for (edit, place, byte) in edits {
                let at = place.index(bytes.len());
                match edit {
                    0 => bytes[at] = byte,
                    1 => bytes.insert(at, byte),
                    2 => bytes.truncate(at + 1),
                    _ => bytes.iter_mut().skip(at).take(4).for_each(|byte| *byte = 0xff),
                }
            }
            bytes
        },
    )
}

/// With `FUZZ_CORPUS` set, the samples are also saved there, for the fuzzer to start from.
fn survives(name: &str, samples: Vec<Vec<u8>>, check: fn(&[u8])) {
    if let Some(corpus) = std::env::var_os("FUZZ_CORPUS") {
        let folder = std::path::Path::new(&corpus).join(name);
        std::fs::create_dir_all(&folder).unwrap();
        (0..)
            .zip(&samples)
            .for_each(|(number, bytes)| std::fs::write(folder.join(format!("{number}")), bytes).unwrap());
    }
    let property = |bytes: Vec<u8>| {
        check(&bytes);
        Ok(())
    };
    seeded(3000).run(&damaged(samples), property).unwrap();
}

#[test]
fn damaged_frames_never_panic_and_have_one_encoding() {
    survives("frames", in_both_modes(frames), harness::frames);
}

#[test]
fn damaged_values_and_operations_never_panic_and_have_one_encoding() {
    survives("values", in_both_modes(values), harness::values);
}

#[test]
fn damaged_text_never_panics() {
    survives("text", texts(&mut eventful(Mode::Pbft)), harness::text);
}

#[test]
fn no_change_of_one_byte_in_a_signed_consensus_message_verifies() {
    let mut stage = eventful(Mode::Pbft);
    let signed: Vec<_> = frames(&mut stage)
        .into_iter()
        .filter(|bytes| bytes.len() > 64 && matches!(codec::decode(bytes), Ok(PeerMessage::Consensus(..))))
        .collect();
    assert!(signed.len() >= 6);
    let mut verifier = Verifier::new([0; 32]).helped_by(std::collections::HashSet::new());
    let mut passes = |bytes: &[u8]| {
        codec::decode::<PeerMessage>(bytes).is_ok_and(|m| verifier.verify(stage.world.epoch_chain.first(), m).is_ok())
    };
    for mut bytes in signed {
        assert!(passes(&bytes));
        for at in 0..bytes.len() {
            bytes[at] ^= 1;
            assert!(!passes(&bytes), "byte {at} of kind {}", bytes[10]);
            bytes[at] ^= 1;
        }
    }
}
