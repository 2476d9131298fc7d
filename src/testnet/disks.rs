//! Reads the honest replicas' disks once they have stopped: for forks, for evidence, and for what clients were told.

use std::collections::{BTreeMap, BTreeSet};

use quorate_app::Applications;
use quorate_client::entropy::random_bytes;
use quorate_consensus::{Proof, Record};
use quorate_replica::execution::{Executor, StoreError};
use quorate_replica::{Disk, recover};
use quorate_sim::check::{Property, Requests};
use quorate_types::crypto::Verifier;
use quorate_types::message::{Evidence, Header};
use quorate_types::proof::EpochChain;
use quorate_types::{Height, ReplicaId};

use super::TestnetError;
use super::folder::TestnetFolder;
use super::recording_clients::Log;
use super::report::{Fork, ForkSide};
use crate::render::evidence::{Charge, Charges};
use crate::store::{StateStore, VoteStore};

/// The newest ones are checked again, one by one.
const MAX_CHECKED_SIGNATURES: usize = 20_000;

pub struct Findings {
    pub fork: Option<Fork>,
    pub evidence: Vec<Charge>,
}

impl From<StoreError> for TestnetError {
    fn from(error: StoreError) -> Self {
        Self::Other(format!("cannot read a replica's disk: {error}"))
    }
}

/// `settled` if every probe had its answer, and every replica then caught up.
pub fn examine(
    folder: &TestnetFolder,
    honest: &[ReplicaId],
    settled: bool,
    log: &mut Log,
) -> Result<Findings, TestnetError> {
    let (mut stores, mut records) = (Vec::new(), Vec::new());
    for &id in honest {
        let (votes, its_records) = VoteStore::open(&folder.data(id), folder.owner(id))?;
        let mut epoch_chain = folder.cluster.epoch_chain().clone();
        Record::extend_epoch_chain(&its_records, &mut epoch_chain);
        records.push((epoch_chain, its_records));
        stores.push((id, votes, StateStore::open(&folder.data(id), folder.owner(id))?));
    }
    let mut disks = BTreeMap::new();
    for (id, votes, state) in &stores {
        let mut executor = Executor::new(
            folder.cluster.epoch_chain().first().clone(),
            Applications::built_in().with_engine(quorate_wasm::Wasm::default()),
        );
        recover(&mut executor, disks.entry(*id).or_insert(state.disk(votes)?))?;
    }
    if let Some(disk) = disks.values().next() {
        check_blocks(disk, log)?;
    }
    for (id, outcome) in std::mem::take(&mut log.accepted) {
        let once = log.requests.check_once(&[(id, outcome.clone())]);
        log.judge(Property::AtMostOnce, once);
        let truthful = log.requests.acknowledged(id, &outcome);
        log.judge(Property::Durability, truthful);
    }
    for (&id, disk) in disks.iter().filter(|_| settled) {
        let height = last_height(disk)?;
        log.judge(Property::Durability, log.requests.check_kept(id, disk));
        log.judge(Property::Conservation, log.conservation.check(id, height, disk));
    }
    Ok(Findings { fork: first_fork(&disks)?, evidence: evidence(records) })
}

fn last_height(disk: &impl Disk) -> Result<Height, StoreError> {
    Ok(disk.tip()?.map_or(Height::ZERO, |tip| tip.header.height))
}

fn heights(disk: &impl Disk) -> Result<impl DoubleEndedIterator<Item = Height>, StoreError> {
    Ok(disk.first_block().through(last_height(disk)?))
}

fn check_blocks(disk: &impl Disk, log: &mut Log) -> Result<(), StoreError> {
    let mut signatures = 0;
    for height in heights(disk)?.rev() {
        let Some((block, outcomes)) = disk.block(height)?.zip(disk.outcomes(height)?) else { continue };
        if signatures < MAX_CHECKED_SIGNATURES {
            signatures += block.batch.requests().len();
            log.judge(Property::Authenticity, Requests::default().check_signatures(&block.batch));
        }
        let ids = block.batch.requests().iter().map(|request| request.id());
        let of_probes = Vec::from_iter(ids.zip(outcomes).filter(|(id, _)| log.accepted.contains_key(id)));
        let once = log.requests.check_once(&of_probes);
        log.judge(Property::AtMostOnce, once);
    }
    Ok(())
}

fn first_fork(disks: &BTreeMap<ReplicaId, impl Disk>) -> Result<Option<Fork>, StoreError> {
    let (mut first_seen, mut forks) = (BTreeMap::new(), BTreeMap::new());
    for (&id, disk) in disks {
        for height in heights(disk)? {
            let Some((header, _)) = disk.header(height)? else { continue };
            let other = *first_seen.entry(height).or_insert((id, header));
            if other.1 != header {
                forks.insert(height, [other, (id, header)]);
                break;
            }
        }
    }
    let Some((height, [left, right])) = forks.pop_first() else { return Ok(None) };
    let blocks = [side(&disks[&left.0], left)?, side(&disks[&right.0], right)?];
    Ok(Some(Fork { height: height.0, at_s: 0.0, signed_both: &blocks[0].signers & &blocks[1].signers, blocks }))
}

fn side(disk: &impl Disk, (replica, header): (ReplicaId, Header)) -> Result<ForkSide, StoreError> {
    let (view, signers) = match disk.block(header.height)?.map(|block| block.proof) {
        Some(Proof::Pbft(commits)) => (Some(commits.body.0.view), commits.signatures.into_keys().collect()),
        _ => (None, BTreeSet::new()),
    };
    let (digest, batch) = (header.digest().to_string(), header.batch.to_string());
    Ok(ForkSide { replica, header: digest, batch, time: header.time.0, requests: header.requests, view, signers })
}

/// Each distinct proof that verifies.
fn evidence(stores: Vec<(EpochChain, Vec<Record>)>) -> Vec<Charge> {
    let (mut charges, mut verifier) = (BTreeMap::new(), Verifier::new(random_bytes()));
    for (epoch_chain, records) in stores {
        let stored = |record| if let Record::Evidence(proof) = record { Some::<Evidence>(proof) } else { None };
        for proof in records.into_iter().filter_map(stored) {
            if verifier.verify(&epoch_chain.as_of(proof.epoch()), proof.clone()).is_ok() {
                charges.insert(proof.charge(), Charges::new(&epoch_chain, &[proof]).evidence);
            }
        }
    }
    charges.into_values().flatten().collect()
}
