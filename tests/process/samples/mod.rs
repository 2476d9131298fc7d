//! Everything that each version stores, as it was first written, in `tests/samples`. Each must open whole, for good.
//!
//! The same checks run on what this release writes. With `KEEP_SAMPLES=FOLDER`, that is kept for a new format.

mod write;

use std::path::Path;
use std::sync::Arc;

use quorate::audit::evidence;
use quorate::config::layout::{PORTS_PER_REPLICA, write_key};
use quorate::config::{Card, NodeConfig, SignedProposal};
use quorate::store::{StateStore, VoteStore};
use quorate::{Applications, Operation};
use quorate_consensus::Record;
use quorate_replica::execution::Executor;
use quorate_replica::{Disk, recover};
use quorate_types::membership::{Membership, Mode};
use quorate_types::testing::key;
use quorate_types::{Epoch, codec};
use walkdir::WalkDir;

use crate::lab::{Lab, edit};

const PINNED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");
/// The samples' own. Tests move them to free ones.
const BASE_PORT: u16 = 7100;

fn applications() -> Applications {
    Applications::built_in().with_engine(quorate_wasm::Wasm::default())
}

fn files_in(folder: &Path) -> impl Iterator<Item = (String, Vec<u8>)> {
    let paths = WalkDir::new(folder).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    paths
        .filter(|path| path.is_file())
        .map(move |path| (path.strip_prefix(folder).unwrap().to_str().unwrap().into(), std::fs::read(&path).unwrap()))
}

/// Everything that one replica's stores hold, after it has run any blocks that its state lacks.
fn contents(members: &Arc<Membership>, disk: &mut impl Disk, records: &[Record]) -> String {
    let (mut executor, mut bytes) = (Executor::new(members.clone(), applications()), Vec::new());
    recover(&mut executor, disk).unwrap();
    let (tip, first) = (&disk.tip().unwrap().unwrap(), disk.first_block());
    codec::append(&mut bytes, &(tip, records));
    for height in first.through(tip.header.height) {
        let block = disk.block(height).unwrap().unwrap();
        let heights = Vec::from_iter(block.batch.requests().iter().map(|it| disk.height_of(it.id()).unwrap()));
        codec::append(&mut bytes, &(block, disk.header(height).unwrap(), disk.outcomes(height).unwrap(), heights));
    }
    let bodies = write::voted_for(records).map(|(slot, digest)| disk.body(slot, digest).unwrap().unwrap());
    bodies.for_each(|batch| codec::append(&mut bytes, &batch));
    let mut entry = |key: &[u8], value: &[u8]| {
        codec::append(&mut bytes, &(key, value));
        true
    };
    disk.scan(&[], &mut entry).unwrap();
    let (last, records) = (tip.header.height, records.len());
    format!("blocks {first} to {last}, {records} records, {} bytes: {}\n", bytes.len(), blake3::hash(&bytes))
}

/// A copy of a sample, on free ports and with its keys. It starts nothing.
fn unpacked(sample: &Path, mode: Mode) -> Lab {
    let lab = Lab::surviving(1, mode);
    let folder = &lab.layout.0;
    std::fs::remove_dir_all(folder).unwrap();
    for (name, bytes) in files_in(sample) {
        std::fs::create_dir_all(folder.join(&name).parent().unwrap()).unwrap();
        std::fs::write(folder.join(name), bytes).unwrap();
    }
    let offsets = (0..lab.size).flat_map(|id| (0..3).map(move |port| PORTS_PER_REPLICA * id + port));
    let moved = |text: String, offset| {
        text.replace(&format!(":{}\"", BASE_PORT + offset), &format!(":{}\"", lab.ports.base + offset))
    };
    let files = (0..lab.size).map(|id| lab.layout.node_file(id)).chain([lab.layout.cluster_file()]);
    files.for_each(|file| edit(&file, |text| offsets.clone().fold(text, moved)));
    (0..lab.size).for_each(|id| write_key(&lab.layout.node(id).join("key.pem"), &key("replica", id.into())).unwrap());
    write_key(&lab.layout.client_key(), &key("client", 0)).unwrap();
    lab
}

fn stores_read_whole(lab: &Lab) -> String {
    let read = |id| {
        let config = NodeConfig::load(&lab.layout.node_file(id)).unwrap();
        let (votes, records) = VoteStore::open(&config.data, config.owner()).unwrap();
        let state = StateStore::open(&config.data, config.owner()).unwrap();
        contents(config.cluster.epoch_chain().clone().first(), &mut state.disk(&votes).unwrap(), &records)
    };
    (0..lab.size).map(read).collect()
}

/// Each is read, and written again to the same bytes.
fn documents_are_unchanged(sample: &Path) {
    let text = |name: &str| std::fs::read_to_string(sample.join(name)).unwrap();
    let cluster = quorate::Cluster::load(sample.join("cluster.toml")).unwrap();
    let epoch_chain = cluster.epoch_chain().clone();
    assert_eq!(epoch_chain.pinned(), Epoch(1));
    assert_eq!(cluster_text(epoch_chain.clone(), write::addresses(epoch_chain.first())), text("cluster.toml"));
    assert_eq!(Card::parse(&text("replica.card")).unwrap().to_toml(), text("replica.card"));
    assert_eq!(SignedProposal::parse(&text("proposal.toml")).unwrap().to_toml(), text("proposal.toml"));
    assert_eq!(cluster.verify_receipt(&text("receipt.json")).unwrap().to_json(), text("receipt.json"));
    let (epoch_chain, proofs) = evidence::verify(&text("evidence.json"), &epoch_chain).unwrap();
    assert_eq!(evidence::to_json(&epoch_chain, &proofs), text("evidence.json"));
}

/// Returns its running cluster.
async fn opens_whole(sample: &Path, mode: Mode) -> Lab {
    documents_are_unchanged(sample);
    let lab = unpacked(sample, mode);
    assert_eq!(stores_read_whole(&lab), std::fs::read_to_string(sample.join("contents.txt")).unwrap());
    let file = |name: &str| lab.layout.0.join(name).to_str().unwrap().to_owned();
    let audited = lab.cli(&["audit", &file("chain.export"), "--json"]).await.json();
    let backed_up = lab.cli(&["backup", "verify", &file("state.backup"), "--json"]).await.json();
    assert!(audited["replayed"] == true && backed_up["valid"] == true, "{audited} {backed_up}");
    assert_eq!((&audited["last"], &audited["state"]), (&backed_up["height"], &backed_up["state"]));

    // No replica has run the last write. It survives only in their votes.
    let lab = unpacked(sample, mode).started();
    assert_eq!(lab.client().add("n", 1).await, Ok(write::INCREMENTS + 1));
    assert_eq!(lab.client().run(Operation::account("shop")).await.unwrap().result.balance, 25);
    lab.level().await;
    lab.cli(&["admin", "submit", &lab.layout.0.join("proposal.toml").to_string_lossy()]).await.text();
    for id in 0..lab.size {
        lab.cli(&["backup", "verify", "--replica", &id.to_string()]).await.text();
    }
    if lab.cluster().members().version() < 2 {
        lab.cli(&["admin", "upgrade"]).await.text();
    }
    let statement = lab.cli(&["ledger", "statement", "shop", "--json"]).await.json();
    assert_eq!(statement["entries"][0]["balance"], "25", "{statement}");
    lab
}

async fn opens_whole_with_what_version_2_adds(sample: &Path, mode: Mode) {
    let text = |name: &str| std::fs::read_to_string(sample.join(name)).unwrap();
    assert_eq!(Card::parse(&text("named.card")).unwrap().to_toml(), text("named.card"));
    let proposal = SignedProposal::parse(&text("named-proposal.toml")).unwrap();
    assert!(proposal.proposal.expiry.is_some() && !proposal.proposal.names.is_empty());
    assert_eq!(proposal.to_toml(), text("named-proposal.toml"));

    let (lab, file) = (opens_whole(sample, mode).await, |name: &str| sample.join(name).to_str().unwrap().to_owned());
    let (whole, later, stopped) = (file("state.backup"), file("later.backup"), file("stopped.backup"));
    for files in [&[&later[..], "--extends", &whole][..], &[&stopped]] {
        let checked = lab.cli(&[&["backup", "verify", "--json"], files].concat()).await.json();
        assert_eq!(checked["valid"], true, "{checked}");
    }
    let (client, stranger) = (lab.client(), key("stranger", 0).public());
    let total = client.run(Operation::call(write::MODULE.parse().unwrap(), [])).await.unwrap().result;
    assert_eq!(total, 10u64.to_le_bytes());
    assert_eq!(client.run(Operation::<i64>::etcd(&quorate_app::etcd::Op::Revision)).await.unwrap().result, 2);
    assert_eq!(client.run(Operation::party()).await.unwrap().result.keys.len(), 2);
    assert_eq!(client.run(Operation::names(vec![stranger])).await.unwrap().result[&stranger], write::name());
}

#[tokio::test]
async fn what_format_1_stored_opens_whole_and_its_votes_in_flight_are_kept() {
    for mode in [Mode::Pbft, Mode::Paxos] {
        opens_whole(&Path::new(PINNED).join(format!("1/{mode}")), mode).await;
    }
}

#[tokio::test]
async fn what_format_2_stored_opens_whole_and_its_votes_in_flight_are_kept() {
    for mode in [Mode::Pbft, Mode::Paxos] {
        opens_whole_with_what_version_2_adds(&Path::new(PINNED).join(format!("2/{mode}")), mode).await;
    }
}

#[tokio::test]
async fn what_this_release_stores_opens_likewise() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("KEEP_SAMPLES").map_or(scratch.path().into(), std::path::PathBuf::from);
    for mode in [Mode::Pbft, Mode::Paxos] {
        let sample = folder.join(mode.to_string());
        write::sample(&sample, mode).await;
        opens_whole_with_what_version_2_adds(&sample, mode).await;
    }
}

#[test]
fn no_byte_of_the_samples_has_changed() {
    let digest = |version| blake3::hash(&codec::encode(&Vec::from_iter(files_in(&Path::new(PINNED).join(version)))));
    assert_eq!(digest("1").to_string(), "a168131d60139421e03193d695f8f426b7205869fd8fc3e4f4a93a7acd3e60d4");
    assert_eq!(digest("2").to_string(), "a84bacbe9fcc9c03d121840ea15b859bd4b799ed818883bda916c86c5ca9927b");
}

fn cluster_text(
    chain: quorate_types::proof::EpochChain,
    addresses: std::collections::BTreeMap<quorate_types::ReplicaId, quorate_types::Addresses>,
) -> String {
    quorate::Cluster::of(chain, addresses).to_toml_with_changes()
}
