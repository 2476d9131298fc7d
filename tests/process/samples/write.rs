//! Makes a sample. The simulator gives a cluster a history and stops it in mid vote, and the real stores take that down.

use std::collections::BTreeMap;
use std::path::Path;

use quorate::Permit;
use quorate::audit::evidence;
use quorate::config::layout::{Layout, PORTS_PER_REPLICA};
use quorate::config::{Card, NodeConfig, SignedProposal};
use quorate::store::{NewDataDir, Owner};
use quorate_app::kv::{self, Op};
use quorate_app::{SYSTEM, etcd, ledger, log, modules};
use quorate_consensus::{Record, paxos, pbft};
use quorate_replica::{Disk, Job, Worker};
use quorate_sim::{Plan, Traffic, World};
use quorate_types::crypto::{Digest, Signer};
use quorate_types::membership::{Membership, Mode};
use quorate_types::message::{
    Change, Checkpoint, Consent, Evidence, KeyChange, ModulePart, OpResult, Proposal, RequestId, SystemOp,
};
use quorate_types::testing::key;
use quorate_types::{Address, Addresses, Height, Name, ReplicaId, Timestamp, codec};

use super::{BASE_PORT, applications, contents, files_in, unpacked};
use crate::lab::offline;

/// Of the key `n`. The last is the one in flight.
pub const INCREMENTS: i64 = 4;

/// Each call adds 5, and it has had one.
pub const MODULE: &str = "tally";

pub fn name() -> Name {
    "auditor".parse().unwrap()
}

pub fn addresses(members: &Membership) -> BTreeMap<ReplicaId, Addresses> {
    let port = |id, offset| Address::loopback(BASE_PORT + PORTS_PER_REPLICA * id + offset);
    members.all().map(|(id, _)| (id, Addresses { peers: port(id, 0), clients: port(id, 1) })).collect()
}

pub fn voted_for(records: &[Record]) -> impl Iterator<Item = (Height, Digest)> {
    records.iter().filter_map(|record| match record {
        Record::Pbft(pbft::PbftRecord::Accepted(proposal)) => Some((proposal.body.0.slot, proposal.body.0.digest)),
        Record::Paxos(paxos::PaxosRecord::Accepted(slot, proposal)) => Some((*slot, proposal.value)),
        _ => None,
    })
}

fn send(world: &mut World, operations: &[(u16, Vec<u8>)]) -> RequestId {
    let request = world.sign_counted(0, operations, 120_000);
    world.submit(0, request.clone());
    request.id()
}

fn answered(world: &mut World, id: RequestId) -> RequestId {
    assert!(world.run_until(20_000, |world| world.users[0].requests[&id].is_some()).unwrap());
    let results = world.users[0].receipts[&id].inclusion.answer.outcome.results();
    assert!(results.iter().all(|result| matches!(result, OpResult::Done | OpResult::Value(_))), "{results:?}");
    id
}

fn run(world: &mut World, operations: &[(u16, Vec<u8>)]) -> RequestId {
    let id = send(world, operations);
    answered(world, id)
}

/// A module, a key of `etcd`, a party of two keys, a name and an allowance.
fn use_version_2(world: &mut World) {
    let system = |operation: SystemOp| (SYSTEM, codec::encode(&operation));
    let file = wat::parse_str(include_str!("../../modules/tally.wat").replace("STEP", "5")).unwrap();
    let (module, stranger) = (MODULE.parse().unwrap(), key("stranger", 0).public());
    run(world, &Vec::from_iter(ModulePart::all_of(&file).map(SystemOp::Upload).map(system)));
    let deployment = world.enact(Change::Deploy { name: module, digest: Digest::sha256(&file), argument: Vec::new() });
    answered(world, deployment);
    let put = etcd::Step::Put(etcd::Put { key: b"k".into(), value: Some(b"v".into()), lease: Some(0) });
    let consent = Consent::sign(world.members.cluster(), &key("client", 0).public(), &key("deputy", 0)).unwrap();
    let operations = [
        modules::Callee::Module(module).address(Vec::new()),
        (etcd::ID, codec::encode(&etcd::Op::txn(vec![put]))),
        system(SystemOp::SetName(stranger, name())),
        system(SystemOp::SetAllowance(stranger, Some(1))),
        system(SystemOp::ChangeKeys(KeyChange::default().with_key(consent))),
    ];
    run(world, &operations);
}

/// Returns a request of the second epoch too.
fn history(mode: Mode) -> (World, RequestId) {
    let mut world = World::new(Plan { mode, applications: applications(), ..Plan::calm(mode.fewest_voters()) });
    let increment = [(kv::ID, codec::encode(&Op::Add { key: b"n".into(), amount: 1 }))];
    let (mut mint, shop) = (ledger::NewAccount::new("mint", "EUR"), ledger::NewAccount::new("shop", "EUR"));
    mint.overdraft = true;
    let pay = ledger::Op::Transfer(ledger::Transfer::new("1").leg("mint", "shop", 25));
    let grant = SystemOp::Grant(key("stranger", 0).public(), vec![Permit::Read(None)]);
    run(&mut world, &increment);
    run(&mut world, &[ledger::Op::Open(mint), ledger::Op::Open(shop)].map(|op| (ledger::ID, codec::encode(&op))));
    // The record is large enough for its batch to be a file.
    run(&mut world, &[(SYSTEM, codec::encode(&grant)), (log::ID, vec![b'.'; 132_000])]);
    use_version_2(&mut world);
    let change =
        world.enact(Change::SetAdmins { admins: [0, 1].map(|user| key("client", user).public()).into(), threshold: 1 });
    answered(&mut world, change);
    world.run_for(2000).unwrap();
    world.crash(0);
    run(&mut world, &increment);
    world.start(0);
    let paid = run(&mut world, &[(ledger::ID, codec::encode(&pay))]);
    world.run_for(3000).unwrap();
    run(&mut world, &increment);
    world.run_for(100).unwrap();
    world.network.filter = Some(Box::new(|_, _, message| {
        Traffic::of(message) != Traffic::Commit && !matches!(message.as_paxos(), Some(paxos::Message::Accepted(..)))
    }));
    send(&mut world, &increment);
    world.run_for(100).unwrap();
    (world, paid)
}

/// The last replica has only a snapshot. The others have every block, some in tables and some in the log.
/// The second has its first blocks in a frozen family.
fn take_down(world: &World, host: usize, data: &Path, extra: &Record) -> String {
    let (seat, mut source) = (&world.hosts[host].config, world.hosts[host].disk.clone());
    source.store_votes(vec![extra.clone()]);
    let (records, head) = (source.records(), source.tip().unwrap().unwrap());
    assert!(voted_for(&records).any(|(slot, _)| slot == head.header.height + 1), "no vote is in flight");
    let body = |(slot, digest)| Record::Body { slot, batch: source.body(slot, digest).unwrap().unwrap() };
    let votes = Vec::from_iter(voted_for(&records).map(body).chain(records.iter().cloned()));
    let (standing, votes): (Vec<_>, Vec<_>) = votes.into_iter().partition(|it| matches!(it, Record::Standing(_)));
    let folder =
        NewDataDir::begin(data, Owner { cluster: seat.epoch_chain.first().tag(), id: seat.id }, &standing).unwrap();
    let restored = host == world.hosts.len() - 1;
    for (heights, records) in [(1..=4, &[][..]), (5..=head.header.height.0, &votes)] {
        if host == 1 && !records.is_empty() {
            let draft = data.read_dir().unwrap().next().unwrap().unwrap().path();
            std::fs::write(draft.join("state/FROZEN-blocks"), "").unwrap();
            std::fs::write(draft.join("FORMAT"), "2\n").unwrap();
        }
        let (votes, state) = folder.open().unwrap();
        votes.writer().write(records).unwrap();
        let mut disk = state.disk(&votes).unwrap();
        if restored && !records.is_empty() {
            let mut entries = Vec::new();
            let mut keep = |key: &[u8], value: &[u8]| {
                entries.push((key.to_vec(), value.to_vec()));
                true
            };
            quorate_replica::execution::StateReader::scan(&source, &[], &mut keep).unwrap();
            let skipped = Height(1)..=head.header.height;
            disk.mark_missing(skipped.clone())
                .and_then(|()| disk.stage(&entries))
                .and_then(|()| disk.install(Some(&head)))
                .unwrap();
            source.remove_state_store();
            source
                .mark_missing(skipped)
                .and_then(|()| source.stage(&entries))
                .and_then(|()| source.install(Some(&head)))
                .unwrap();
        } else if !restored {
            let mut worker = Worker::new(seat, applications(), disk).unwrap();
            heights.for_each(|height| {
                drop(worker.run(Job::Execute(source.block(Height(height)).unwrap().unwrap()), drop).unwrap())
            });
            // The second time it is not closed, so its state lags its blocks, as after a crash.
            if records.is_empty() {
                worker.close().unwrap();
            }
        }
    }
    folder.finish().unwrap();
    contents(seat.epoch_chain.first(), &mut source, &records)
}

pub async fn sample(folder: &Path, mode: Mode) {
    assert!(!folder.exists(), "a sample is never overwritten");
    let ((world, paid), layout) = (history(mode), Layout(folder.into()));
    let (members, epoch_chain) = (&world.members, world.epoch_chain.clone().pin());
    let sign = |entries| {
        let checkpoint =
            Checkpoint { height: Height(1), header: members.cluster(), state: members.cluster(), entries, bytes: 0 };
        Signer::new(members, 2, key("replica", 2)).sign(checkpoint)
    };
    let (proof, mut held) = (Evidence::Checkpoints([sign(1), sign(2)]), String::new());
    for (id, _) in members.all() {
        held += &take_down(&world, id.into(), &layout.node(id).join("data"), &Record::Evidence(proof.clone()));
        let (paths, metrics) =
            (["../cluster.toml", "key.pem", "data"].map(Path::new), BASE_PORT + PORTS_PER_REPLICA * id + 2);
        std::fs::write(layout.node_file(id), NodeConfig::template(id, paths, &Address::loopback(metrics)).unwrap())
            .unwrap();
    }
    let change = Change::Grant(key("stranger", 1).public(), vec![Permit::Blocks]);
    let proposal = Proposal {
        cluster: members.cluster(),
        serial: world.governance.serial,
        expiry: None,
        names: Default::default(),
        change,
    };
    let card = Card { name: None, key: key("replica", 0).public(), addresses: addresses(members).remove(&0) };
    let names = [(key("stranger", 1).public(), name())].into();
    let named = Proposal { expiry: Some(Timestamp(4_000_000_000_000)), names, ..proposal.clone() };
    let signed = |proposal: Proposal| {
        SignedProposal { approvals: [proposal.approve(&key("client", 0))].into(), proposal }.to_toml()
    };
    for (name, text) in [
        ("contents.txt", held),
        ("cluster.toml", super::cluster_text(epoch_chain.clone(), addresses(members))),
        ("replica.card", card.to_toml()),
        ("named.card", Card { name: Some(name()), ..card }.to_toml()),
        ("proposal.toml", signed(proposal)),
        ("named-proposal.toml", signed(named)),
        ("receipt.json", world.users[0].receipts[&paid].to_json()),
        ("evidence.json", evidence::to_json(&epoch_chain, &[proof])),
    ] {
        std::fs::write(folder.join(name), text).unwrap();
    }
    // RocksDB's notes to people name the machine, and are no part of a store.
    let notes = Vec::from_iter(
        files_in(folder).map(|(name, _)| name).filter(|it| it.contains("/LOG") || it.contains("/OPTIONS")),
    );
    notes.into_iter().for_each(|name| std::fs::remove_file(folder.join(name)).unwrap());

    let (mut lab, file) = (unpacked(folder, mode), |name| folder.join(name).to_str().unwrap().to_owned());
    // They are copies, and a rejoin would add a block between the backup and the export.
    for id in 0..lab.size {
        offline(&["vouch", &lab.node_file(id)]).await.text();
    }
    offline(&["backup", "save", &file("stopped.backup"), "--node", &lab.node_file(0)]).await.text();
    lab.start_all();
    lab.cli(&["backup", "save", &file("state.backup")]).await.text();
    lab.level().await;
    lab.cli(&["export", &file("chain.export")]).await.text();
    lab.cli(&["backup", "save", &file("later.backup"), "--extends", &file("state.backup")]).await.text();
}
