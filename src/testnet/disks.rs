//! Reads the honest replicas' disks once they have stopped: for forks, damage and evidence, and for what clients were told.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use quorate_app::Applications;
use quorate_client::entropy::random_bytes;
use quorate_consensus::{Proof, Record};
use quorate_replica::execution::{Executor, StoreError};
use quorate_replica::{BlockFailure, Disk, StoredBlocks, recover};
use quorate_sim::check::{Finding, Property, Requests};
use quorate_types::crypto::Verifier;
use quorate_types::crypto::lthash::{EntryHash, StateSum};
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
        let (data, owner) = (folder.data(id), folder.owner(id));
        match VoteStore::open_read_only(&data, owner)
            .and_then(|it| Ok((it.1, StateStore::open_read_only(&data, owner)?)))
        {
            Ok((its_records, state)) => {
                let mut epoch_chain = folder.cluster.epoch_chain().clone();
                Record::extend_epoch_chain(&its_records, &mut epoch_chain);
                records.push((epoch_chain, its_records));
                stores.push((id, state));
            }
            Err(error) if settled => log.judge(Property::Repair, Err(unreadable(id, error))),
            Err(_) => {}
        }
    }
    let mut disks = BTreeMap::new();
    for (id, state) in &stores {
        let whole = |disk| if settled { check_whole(folder, *id, &disk).map(|()| disk) } else { Ok(disk) };
        match recovered(folder, state).map_err(|error| unreadable(*id, error)).and_then(whole) {
            Ok(disk) => drop(disks.insert(*id, disk)),
            Err(damage) if settled => log.judge(Property::Repair, Err(damage)),
            Err(_) => {}
        }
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

fn unreadable(id: ReplicaId, error: impl Display) -> String {
    format!("replica {id}'s disk cannot be read: {error}")
}

fn recovered<'a>(folder: &TestnetFolder, state: &'a StateStore) -> Result<impl Disk + use<'a>, StoreError> {
    let applications = Applications::built_in().with_engine(quorate_wasm::Wasm::default());
    let (mut executor, mut disk) =
        (Executor::new(folder.cluster.epoch_chain().first().clone(), applications), state.disk(None)?);
    recover(&mut executor, &mut disk).map(|()| disk)
}

/// For a replica that is stopped or frozen.
pub fn check_repaired(folder: &TestnetFolder, id: ReplicaId) -> Finding {
    let state =
        StateStore::open_read_only(&folder.data(id), folder.owner(id)).map_err(|error| unreadable(id, error))?;
    check_whole(folder, id, &recovered(folder, &state).map_err(|error| unreadable(id, error))?)
}

/// Its entries are those that its digest covers, and it holds every block that it is to retain.
fn check_whole(folder: &TestnetFolder, id: ReplicaId, disk: &impl Disk) -> Finding {
    let (Some(tip), mut sum) = (disk.tip().map_err(|error| unreadable(id, error))?, StateSum::default()) else {
        return Err(format!("replica {id} has no state"));
    };
    let mut add = |key: &[u8], value: &[u8]| {
        sum.add(EntryHash::of(key, value));
        true
    };
    disk.scan(&[], &mut add).map_err(|error| unreadable(id, error))?;
    if sum != tip.sum {
        return Err(format!("replica {id}'s state is not the one that its digest covers"));
    }
    for height in folder.shape.first_retained(tip.header.height).through(tip.header.height) {
        match StoredBlocks(disk).checked_block(height) {
            Ok(_) => {}
            Err(BlockFailure::QueryError(_)) => return Err(format!("replica {id} lacks block {height}")),
            Err(BlockFailure::Damaged(height)) => return Err(format!("replica {id}'s block {height} is damaged")),
            Err(BlockFailure::Store(error)) => return Err(unreadable(id, error)),
        }
    }
    Ok(())
}

/// Blocks that are only waiting to be pruned may be damaged.
fn unless_damaged<T>(read: Result<Option<T>, StoreError>) -> Result<Option<T>, StoreError> {
    if let Err(StoreError::Damaged(_)) = read { Ok(None) } else { read }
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
        let Some((block, outcomes)) = unless_damaged(disk.block(height))?.zip(unless_damaged(disk.outcomes(height))?)
        else {
            continue;
        };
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
            let Some((header, _)) = unless_damaged(disk.header(height))? else { continue };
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
