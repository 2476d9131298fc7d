//! One of each value. No two fields of one are alike, so that swapping them shows.

use std::collections::BTreeMap;

use quorate::{OpResult, PublicKey, SecretKey};
use quorate_consensus::pbft::{Complaint, NewView, Prepared, ViewChange};
use quorate_types::crypto::merkle::Frontier;
use quorate_types::crypto::{Certificate, Digest, Signed, Signer, Statement};
use quorate_types::membership::{Charter, ClientPolicy, Genesis, Lease, Membership, Mode, Origin, Rules};
use quorate_types::message::{
    Answer, Batch, BatchBuilder, Checkpoint, Content, EpochChangeProof, EpochChanges, Header, Offer, Operations,
    Outcome, PrePrepare, Prepare, Request, Vote,
};
use quorate_types::{Addresses, Epoch, Height, Timestamp, Versions, View};

pub const VOTE: Vote = Vote { view: View(3), slot: Height(4), digest: digest(5) };

pub const fn digest(byte: u8) -> Digest {
    Digest([byte; 32])
}

/// Replica I has key I. The admins have 5 and 6, and the client has 7.
pub fn key(seed: u8) -> SecretKey {
    SecretKey::from_seed([seed; 32])
}

pub fn public(seed: u8) -> PublicKey {
    key(seed).public()
}

pub fn genesis() -> Genesis {
    let lease = Lease { length: 700, margin: 70 };
    Genesis {
        nonce: [9; 32],
        mode: Mode::Pbft,
        testnet: true,
        voters: (0..4).map(|id| (id.into(), public(id))).collect(),
        learners: [(4, public(4))].into(),
        admins: [public(5), public(6)].into(),
        threshold: 1,
        versions: Versions([(0, 1)].into()),
        clients: ClientPolicy::Listed([public(7)].into()),
        rules: Rules {
            checkpoint_interval: 8,
            clock_bound: 1000,
            max_lifetime: 100_000,
            id_retention: 20_000,
            lease,
            rejoin_period: 30_000,
        },
        origin: None,
    }
}

pub fn origin() -> Origin {
    checkpoint().as_origin(digest(1))
}

pub fn members() -> Membership {
    Membership::new(genesis()).unwrap()
}

pub fn addresses() -> Addresses {
    Addresses { peers: "north.example:1".parse().unwrap(), clients: "[::1]:2".parse().unwrap() }
}

pub fn charter() -> Charter {
    let (addresses, versions) = (BTreeMap::from([(4, addresses())]), Versions([(0, 1), (100, 2)].into()));
    let extension = quorate_types::membership::Extension { extra: Some(digest(1)), ..Default::default() };
    Charter { number: 3, mode: Mode::Paxos, addresses, versions, extension, ..Charter::first(&genesis()) }
}

/// By replica 1, in epoch 2.
pub fn signed<T: Statement>(body: T) -> Signed<T> {
    Signer::new(&members().signing_in(Epoch(2)), 1, key(1)).sign(body)
}

pub fn certified<T: Statement + Clone + PartialEq>(body: T) -> Certificate<T> {
    let other = Signer::new(&members().signing_in(Epoch(2)), 3, key(3)).sign(body.clone());
    Certificate::gather(Epoch(2), &body, &[signed(body.clone()), other], 2).unwrap()
}

pub fn request() -> Request {
    let mut operations = Operations::one(2, b"record").unwrap();
    operations.push(100, b"").unwrap();
    Content {
        cluster: digest(1),
        client: public(7),
        nonce: [2; 16],
        idempotent: true,
        expiry: Timestamp(3),
        operations,
    }
    .sign(&key(7))
}

pub fn batch() -> Batch {
    let mut builder = BatchBuilder::default();
    assert!(builder.add(&request()));
    builder.build(1, Timestamp(2))
}

pub fn header() -> Header {
    let (batch, results, history, next) = (digest(4), digest(6), digest(7), Some(digest(8)));
    Header {
        epoch: Epoch(1),
        height: Height(2),
        time: Timestamp(3),
        batch,
        requests: 5,
        results,
        history,
        next,
        extra: Some(digest(9)),
    }
}

pub fn checkpoint() -> Checkpoint {
    Checkpoint { height: Height(1), header: digest(2), state: digest(3), entries: 4, bytes: 5 }
}

pub fn history() -> Frontier {
    let mut history = Frontier::default();
    (1..=3).for_each(|leaf| history.push(digest(leaf)));
    history
}

pub fn outcome() -> Outcome {
    Outcome::Ran { height: Height(1), results: vec![OpResult::Done, OpResult::Value(vec![2])] }
}

pub fn answer() -> Answer {
    Answer { id: request().id(), outcome: outcome(), index: 3, path: vec![digest(4)] }
}

pub fn offer() -> Offer {
    Offer { certificate: certified(checkpoint()), header: header(), history: history() }
}

pub fn epoch_changes() -> EpochChanges {
    EpochChanges {
        newest: Epoch(7),
        epoch_changes: vec![EpochChangeProof { closing: certified(header()), next: charter() }],
    }
}

pub fn complaint() -> Signed<Complaint> {
    signed(Complaint { view: View(3) })
}

pub fn prepared() -> Prepared {
    Prepared { proposal: signed(PrePrepare(VOTE)), prepares: certified(Prepare(VOTE)) }
}

pub fn view_change() -> Signed<ViewChange> {
    signed(ViewChange { view: View(6), stable: Some(certified(checkpoint())), prepared: vec![prepared()] })
}

pub fn new_view() -> Signed<NewView> {
    signed(NewView { view: View(7), view_changes: vec![view_change()], proposals: vec![signed(PrePrepare(VOTE))] })
}
