//! What must hold of every decoder on any input. The fuzz targets and the seeded tests both call this.

use std::sync::{Arc, LazyLock};

use borsh::{BorshDeserialize, BorshSerialize};
use quorate::backup::Backup;
use quorate::config::{Card, SignedProposal};
use quorate::{Cluster, Fate, Page, PublicKey, RequestId, SecretKey};
use quorate_app::Applications;
use quorate_consensus::{CertifiedBatch, Record};
use quorate_replica::PeerMessage;
use quorate_replica::execution::{Executor, Tip};
use quorate_sim::world::genesis;
use quorate_sim::{MemoryDisk, Plan};
use quorate_types::crypto::{Certificate, Verifiable, Verifier};
use quorate_types::membership::{Membership, Mode};
use quorate_types::message::{BatchBuilder, Evidence, Header, Operations, Request, ToClient, ToReplica};
use quorate_types::proof::{Chain, EpochChain, Inclusion, Run};
use quorate_types::testing::key;
use quorate_types::{Epoch, Timestamp, codec};

static MEMBERS: LazyLock<Arc<Membership>> = LazyLock::new(|| members(Mode::Pbft));
static PAXOS_MEMBERS: LazyLock<Arc<Membership>> = LazyLock::new(|| members(Mode::Paxos));

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::without_addresses(EpochChain::new(MEMBERS.clone())));

fn members(mode: Mode) -> Arc<Membership> {
    Arc::new(Membership::new(genesis(&Plan { mode, ..Plan::calm(4) })).unwrap())
}

/// Signatures and digests rest on each value having exactly one encoding.
fn canonical<T: BorshDeserialize + BorshSerialize>(bytes: &[u8]) -> Option<T> {
    let value = codec::decode(bytes).ok()?;
    assert_eq!(codec::encode(&value), bytes);
    Some(value)
}

fn verify(value: impl Verifiable + Clone) {
    for members in [&MEMBERS, &PAXOS_MEMBERS] {
        let _ = Verifier::new([0; 32]).verify(members, value.clone());
    }
}

/// Everything that arrives over the network.
pub fn frames(bytes: &[u8]) {
    match canonical::<PeerMessage>(bytes) {
        Some(PeerMessage::EpochChanges(page)) => drop(EpochChain::new(MEMBERS.clone()).follow(&page)),
        Some(PeerMessage::HistoryProof(history_proof)) => {
            let anchor =
                |(body, _): &(Header, _)| Certificate { epoch: Epoch::FIRST, body: *body, signatures: [].into() };
            let _ = history_proof.blocks.last().map(|last| history_proof.check(&anchor(last)));
        }
        other => other.into_iter().for_each(verify),
    }
    canonical::<ToReplica>(bytes).into_iter().for_each(verify);
    if let Some(ToClient::Replies(replies)) = canonical(bytes) {
        verify(replies);
    }
    canonical::<Evidence>(bytes).into_iter().for_each(verify);
    canonical::<Inclusion>(bytes).into_iter().for_each(verify);
    if let Some(run) = canonical::<Run>(bytes) {
        let mut chain = Chain::after(run.history);
        let _ = run.blocks.iter().try_for_each(|block| chain.push(block));
    }
}

/// Stored values, results, and operations, which are also run.
pub fn values(bytes: &[u8]) {
    canonical::<Record>(bytes);
    canonical::<CertifiedBatch>(bytes);
    canonical::<Tip>(bytes);
    canonical::<Fate>(bytes);
    canonical::<Page>(bytes);
    if let Ok(mut backup) = Backup::open(bytes) {
        let _ = (backup.check_signatures(&EpochChain::new(MEMBERS.clone())), backup.read(None, &mut None));
    }
    let one = || bytes.split_first().and_then(|(app, operation)| Operations::one(u16::from(app % 4), operation).ok());
    let Some(operations) = canonical::<Operations>(bytes).or_else(one) else { return };
    let mut batch = BatchBuilder::default();
    assert!(batch.add(&Request::sign(MEMBERS.cluster(), &key("client", 0), [0; 16], Timestamp(1), operations)));
    let mut executor = Executor::new(MEMBERS.clone(), Applications::built_in());
    assert!(executor.execute(&MemoryDisk::default(), &batch.build(0, Timestamp::ZERO)).is_ok());
}

/// What people type and edit.
pub fn text(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let tidy = text.trim().to_ascii_lowercase();
    assert!(text.parse::<RequestId>().ok().is_none_or(|id| id.to_string() == tidy));
    assert!(text.parse::<PublicKey>().ok().is_none_or(|key| key.to_string() == tidy));
    assert!(SecretKey::from_pem(&text).ok().is_none_or(|key| SecretKey::from_pem(&key.to_pem()).is_ok()));
    assert!(CLUSTER.verify_receipt(&text).err().is_none_or(|cause| !cause.to_string().contains(char::is_control)));
    assert!(Card::parse(&text).ok().is_none_or(|card| Card::parse(&card.to_toml()).is_ok()));
    assert!(
        SignedProposal::parse(&text)
            .ok()
            .is_none_or(|signed_proposal| SignedProposal::parse(&signed_proposal.to_toml()).is_ok())
    );
    assert!(Cluster::parse(&text).err().is_none_or(|cause| !cause.is_empty()));
}
