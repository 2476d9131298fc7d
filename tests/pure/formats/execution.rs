//! Version 1 of Quorate's rules. The words of a refusal are hashed into its block, so they are pinned too.

use borsh::BorshSerialize;
use quorate::{Applications, OpResult, Permit};
use quorate_app::kv::{self, Op as Kv};
use quorate_app::ledger::{
    self, AccountState, Moment, NewAccount, Op as Ledger, Period, Ref, Registration, Reversal, Step, Transfer,
};
use quorate_app::{SYSTEM, log};
use quorate_replica::execution::testing::Chain;
use quorate_types::crypto::Digest;
use quorate_types::membership::{Genesis, Mode};
use quorate_types::message::{Change, Content, ModulePart, Operations, Outcome, Proposal, Request, SystemOp};
use quorate_types::{Timestamp, Versions, codec, limits};

use super::values::{addresses, genesis, key, public};
use super::{Lines, rules};

const ADMIN: u8 = 5;
const CLIENT: u8 = 7;
const STRANGER: u8 = 8;

struct Script {
    chain: Chain,
    lines: Lines,
    /// Nonces count the lines, so those of version 2 wait here until version 1 is done.
    added: Vec<String>,
    time: Timestamp,
}

impl Script {
    fn new(genesis: Genesis) -> Self {
        Self {
            chain: Chain::founded(genesis, Applications::built_in()),
            lines: Lines::default(),
            added: Vec::new(),
            time: Timestamp(1_000_000),
        }
    }

    fn content(&self, by: u8, app: u16, operation: &impl BorshSerialize) -> Content {
        let (cluster, nonce) = (self.chain.members.cluster(), (self.lines.0.len() as u128).to_le_bytes());
        let operations = Operations::one(app, &codec::encode(operation)).unwrap();
        Content { cluster, client: public(by), nonce, idempotent: false, expiry: self.time + 1000, operations }
    }

    /// In a block of its own. The header covers the outcome, and the sum covers the state.
    fn block(&mut self, request: &Request) {
        self.time += 10;
        let outcome = self.chain.block(self.time.0, request);
        let words = match outcome.results() {
            [OpResult::Value(bytes)] if bytes.len() <= 256 => hex::encode(bytes),
            [OpResult::Value(bytes)] => format!("{} bytes", bytes.len()),
            [OpResult::Rejected(why)] => format!("{}: {why}", why.code()),
            _ => format!("outcome {}", hex::encode(codec::encode(&outcome))),
        };
        self.note(words);
    }

    fn note(&mut self, words: String) {
        let state = self.chain.executor.tip().with(self.chain.sum.clone()).checkpoint();
        self.lines.text(&format!("{:.16} {:.16}", state.header, state.state), words);
    }

    fn run<T: BorshSerialize>(&mut self, by: u8, app: u16, operations: impl IntoIterator<Item = T>) {
        operations.into_iter().for_each(|operation| self.block(&self.content(by, app, &operation).sign(&key(by))));
    }

    fn proposal(&self, change: Change) -> Proposal {
        let serial = self.chain.executor.access().governance().serial;
        Proposal { cluster: self.chain.members.cluster(), serial, expiry: None, names: Default::default(), change }
    }

    fn enact(&mut self, approvers: &[u8], proposal: Proposal) {
        let approvals = approvers.iter().map(|&seed| proposal.approve(&key(seed))).collect();
        self.run(ADMIN, SYSTEM, [SystemOp::Enact(proposal, approvals)]);
    }
}

fn key_values(script: &mut Script) {
    let (key, long) = (|| b"k".to_vec(), vec![1; limits::MAX_KEY_BYTES + 1]);
    let ops = [
        Kv::Put { key: key(), value: b"x".into() },
        Kv::Get { key: key() },
        Kv::Delete { key: b"absent".into() },
        Kv::Add { key: key(), amount: 1 },
        Kv::Cas { key: key(), expected: Some(b"x".into()), value: b"5".into() },
        Kv::Scan { prefix: vec![], from: key(), limit: 1 },
    ];
    script.lines.variants("kv", ops.clone());
    script.run(CLIENT, kv::ID, ops);
    script.run(CLIENT, kv::ID, [-7, i64::MIN].map(|amount| Kv::Add { key: key(), amount }));
    let scan = |from, limit| Kv::Scan { prefix: vec![], from, limit };
    let put = |key, value| Kv::Put { key, value };
    script.run(CLIENT, kv::ID, [put(b"z".into(), vec![0; 5000]), put(long.clone(), vec![])]);
    script.run(CLIENT, kv::ID, [scan(vec![], 1), scan(vec![], 0), scan(long, 1), Kv::Delete { key: key() }]);
    [kv::ID, log::ID, ledger::ID, SYSTEM, 4, 100].into_iter().for_each(|app| script.run(CLIENT, app, [[0xffu8; 3]]));
}

fn money(script: &mut Script) {
    let open = |name: &str, asset: &str, overdraft| {
        let mut account = NewAccount::new(name, asset);
        (account.overdraft, account.owner) = (overdraft, Some(public(CLIENT)));
        Ledger::Open(account)
    };
    let transfer = |id: &str, from: &str, to: &str, amount: i64, hold| {
        let mut transfer = Transfer::new(id).leg(from, to, amount);
        (transfer.memo, transfer.hold) = ("memo".into(), hold);
        Ledger::Transfer(transfer)
    };
    let (post, void) = (|id: &str| Ledger::Post { id: id.into() }, |id: &str| Ledger::Void { id: id.into() });
    let (find, account) = (|id: &str| Ledger::Find { id: id.into() }, || Ledger::Account { name: "a".into() });
    let history = |from, limit| Ledger::History { name: "a".into(), from, limit };
    let each = [open("a", "x", false), transfer("1", "mint", "a", 50, Some(900)), post("1"), void("1")];
    let each = Vec::from_iter(each.into_iter().chain([account(), find("1"), history(None, 5)]));
    script.lines.variants("ledger", each.iter().cloned().chain(later_ledger_operations()));
    script.added.extend(script.lines.0.split_off(script.lines.0.len() - later_ledger_operations().len()));
    script.run(ADMIN, ledger::ID, [open("mint", "x", true), open("b", "y", false), transfer("1", "a", "b", 1, None)]);
    script.run(CLIENT, ledger::ID, each);
    script.run(CLIENT, ledger::ID, [open("a", "x", false), open("c", "x", true), open("", "x", false)]);
    script.run(ADMIN, ledger::ID, [transfer("1", "a", "mint", 1, None)]);
    let pay = |id, amount, hold| transfer(id, "a", "mint", amount, hold);
    script.run(CLIENT, ledger::ID, [5, 5, 6].map(|amount| pay("2", amount, None)));
    script.run(CLIENT, ledger::ID, [0, -1, 99, 99].map(|amount| pay("3", amount, None)));
    script.run(CLIENT, ledger::ID, [transfer("4", "a", "b", 1, None), transfer("4", "a", "a", 1, None)]);
    script.run(CLIENT, ledger::ID, [transfer("4", "mint", "a", i64::MAX, None), Ledger::Transfer(Transfer::new("4"))]);
    script.run(CLIENT, ledger::ID, [pay("5", 1, Some(0)), pay("5", 1, Some(25)), account(), void("5"), post("5")]);
    script.run(CLIENT, ledger::ID, [pay("6", 1, Some(1)), find("6"), post("6"), account(), post("2"), find("7")]);
    script.run(CLIENT, ledger::ID, [history(None, 1), history(None, 0), history(Some([0; 32]), 1)]);
}

fn requests(script: &mut Script) {
    let large = script.content(CLIENT, kv::ID, &Kv::Get { key: b"z".into() });
    let (first, once) = (large.clone().sign(&key(CLIENT)), Content { idempotent: true, ..large.clone() });
    let other = script.content(CLIENT, log::ID, &()).operations;
    let (same_key, clash) =
        (Content { expiry: once.expiry + 1, ..once.clone() }, Content { operations: other, ..once.clone() });
    let dated =
        [script.time - 1, Timestamp(1), script.time + 200_000].map(|expiry| Content { expiry, ..large.clone() });
    let all = [large.clone(), large, once, same_key, clash].into_iter().chain(dated).map(|it| it.sign(&key(CLIENT)));
    let all = Vec::from_iter(all);
    all.iter().for_each(|request| script.block(request));
    script.run(CLIENT, SYSTEM, all.iter().map(|request| SystemOp::Lookup(request.id())));

    let (read, write) = (Permit::Read(Some(kv::ID)), Permit::Write(None));
    script.run(STRANGER, kv::ID, [Kv::Get { key: vec![] }]);
    script.run(STRANGER, SYSTEM, [SystemOp::Governance]);
    script.run(CLIENT, SYSTEM, [SystemOp::Grant(public(STRANGER), vec![read]), SystemOp::Checkpoint]);
    let changes = [SystemOp::Grant(public(STRANGER), vec![read]), SystemOp::Revoke(public(CLIENT), vec![write])];
    script.run(
        ADMIN,
        SYSTEM,
        changes.into_iter().chain([SystemOp::Grant(public(ADMIN), vec![]), SystemOp::Keys(None)]),
    );
    script.run(STRANGER, kv::ID, [Kv::Get { key: vec![] }, Kv::Delete { key: vec![] }]);
    script.run(STRANGER, SYSTEM, [SystemOp::Lookup(first.id())]);
    script.time += 30_000;
    script.block(&first);
}

fn governance(script: &mut Script) {
    let changes = [
        Change::AddLearner { id: 9, key: public(9), addresses: addresses() },
        Change::Promote(4),
        Change::Remove(9),
        Change::RotateKey(3, public(10)),
        Change::SetAddresses(2, addresses()),
        Change::SetAdmins { admins: [public(ADMIN), public(11)].into(), threshold: 1 },
        Change::SetMode(Mode::Paxos),
        Change::Grant(public(12), vec![Permit::Blocks]),
        Change::Revoke(public(12), vec![Permit::Blocks]),
        Change::Run(kv::ID, codec::encode(&Kv::Add { key: vec![], amount: 1 })),
        Change::Upgrade(Versions([(SYSTEM, 1)].into())),
    ];
    script.lines.variants("change", changes.iter().cloned().chain(later_changes()));
    script.added.extend(script.lines.0.split_off(script.lines.0.len() - later_changes().len()));
    let two = |threshold| Change::SetAdmins { admins: [public(ADMIN), public(11)].into(), threshold };
    let refused = [changes[0].clone(), Change::Remove(9), Change::RotateKey(3, public(2)), two(3)];
    let refused =
        refused.into_iter().chain([Change::RotateKey(3, public(ADMIN)), Change::SetAddresses(1, addresses())]);
    changes
        .into_iter()
        .chain(refused)
        .chain([two(2)])
        .for_each(|change| script.enact(&[ADMIN], script.proposal(change)));
    let sound = script.proposal(Change::Remove(0));
    let approved = |proposal: &Proposal| [ADMIN, 11].map(|seed| proposal.approve(&key(seed))).into();
    let (first, serial) = (script.proposal(Change::Remove(4)), sound.serial + 1);
    let second = Proposal { serial, ..sound.clone() };
    let ops = [(&sound, &first), (&first, &first), (&second, &second)];
    let ops = ops.map(|(proposal, signed)| codec::encode(&SystemOp::Enact(proposal.clone(), approved(signed))));
    crowd(script, &[(ADMIN, SYSTEM, ops.into())]);
    let sound = second;
    script.enact(&[ADMIN], sound.clone());
    script.enact(&[ADMIN, 6], sound.clone());
    script.enact(&[ADMIN, 11], Proposal { serial: 0, ..sound.clone() });
    script.enact(&[ADMIN, 11], Proposal { cluster: Digest::default(), ..sound });
    script.run(ADMIN, SYSTEM, [SystemOp::Revoke(public(CLIENT), vec![])]);
    let rejoin = |nonce, after: Option<u8>| SystemOp::Rejoin { nonce: [nonce; 16], after: after.map(|it| [it; 16]) };
    script.run(1, SYSTEM, [rejoin(1, None), rejoin(1, None), rejoin(2, None), rejoin(2, Some(1))]);
    script.run(ADMIN, SYSTEM, [rejoin(1, None), SystemOp::Governance]);
}

/// Several operations or requests at once. Only how each ended is shown, since the header covers the rest.
fn crowd(script: &mut Script, requests: &[(u8, u16, Vec<Vec<u8>>)]) {
    let sign = |(number, (by, app, list)): (u8, &(u8, u16, Vec<Vec<u8>>))| {
        let mut content = Content { operations: Operations::default(), ..script.content(*by, *app, &()) };
        content.nonce[15] = number;
        list.iter().for_each(|operation| content.operations.push(*app, operation).unwrap());
        content.sign(&key(*by))
    };
    let requests = Vec::from_iter((0..).zip(requests).map(sign));
    let outcomes = script.chain.batch(script.time.0, &requests);
    let ending = |result: &OpResult| match result {
        OpResult::Rejected(why) => why.to_string(),
        OpResult::NoRoom => "no room".into(),
        _ => "ran".into(),
    };
    let endings = Vec::from_iter(outcomes.iter().flat_map(Outcome::results).map(ending));
    let runs = Vec::from_iter(endings.chunk_by(String::eq).map(|run| format!("{} x {}", run.len(), run[0])));
    script.note(runs.join("; "));
}

fn times(count: usize, operation: impl BorshSerialize) -> Vec<Vec<u8>> {
    vec![codec::encode(&operation); count]
}

/// Where a budget runs out depends on every read and write that an operation makes.
fn budgets(script: &mut Script) {
    let (large, absent) = (|| b"large".to_vec(), || b"absent".to_vec());
    script.run(ADMIN, kv::ID, [Kv::Put { key: large(), value: vec![0; 1_000_000] }]);
    let (get, miss) = (|| times(3, Kv::Get { key: large() }), Kv::Cas { key: large(), expected: None, value: vec![] });
    crowd(script, &vec![(ADMIN, kv::ID, get()); 5]);
    let nearly_all = (ADMIN, kv::ID, times(67, miss));
    let pay = |number: u32| codec::encode(&Ledger::Transfer(Transfer::new(format!("p{number}")).leg("mint", "a", 1)));
    crowd(script, &[nearly_all.clone(), (CLIENT, ledger::ID, (0..200).map(pay).collect())]);
    let each = [Kv::Add { key: b"n".into(), amount: 1 }, Kv::Delete { key: absent() }, Kv::Get { key: absent() }];
    each.into_iter().for_each(|op| crowd(script, &[nearly_all.clone(), (ADMIN, kv::ID, times(2000, op))]));
    let unknown = Ledger::Account { name: "é".repeat(64) };
    crowd(script, &[(CLIENT, ledger::ID, times(40, unknown))]);

    let held = |number: u32| {
        let mut transfer = Transfer::new(format!("h{number}")).leg("mint", "a", 1);
        (transfer.hold, transfer.memo) = (Some(1), " ".repeat(if number == 0 { 513 } else { 0 }));
        codec::encode(&Ledger::Transfer(transfer))
    };
    crowd(script, &[(CLIENT, ledger::ID, (0..1002).map(held).collect())]);
    script.run(ADMIN, SYSTEM, [SystemOp::Grant(public(20), (1..40).map(|app| Permit::Read(Some(app))).collect())]);
    for text in ["+5", " 5", "5.0", "-0", "007"] {
        let ops = [Kv::Put { key: vec![], value: text.into() }, Kv::Add { key: vec![], amount: 0 }];
        crowd(script, &[(ADMIN, kv::ID, ops.iter().map(codec::encode).collect())]);
    }
}

/// Version 1 refuses what version 2 adds, in the words that it has for any stray bytes.
fn additions_of_version_2(script: &mut Script) {
    for version in [1, 2] {
        let founded = Genesis { versions: Versions([(SYSTEM, version)].into()), ..genesis() };
        script.chain = Chain::founded(founded, Applications::built_in());
        script.enact(&[ADMIN], script.proposal(Change::Retire));
        [CLIENT, 0, 1, 2].into_iter().for_each(|by| script.run(by, SYSTEM, [SystemOp::ClockOffset(-50_000)]));
        script.run(CLIENT, kv::ID, [Kv::Get { key: vec![] }]);
        script.run(CLIENT, ledger::ID, [Ledger::Open(NewAccount::new("a", "x"))]);
        for permit in [Permit::Write(Some(ledger::ID)), Permit::Read(Some(ledger::ID))] {
            script.run(ADMIN, SYSTEM, [SystemOp::Grant(public(STRANGER), vec![permit])]);
            script.run(
                STRANGER,
                ledger::ID,
                [Ledger::Account { name: "a".into() }, Ledger::Payee { name: "a".into() }],
            );
        }
        settlement(script);
        for expiry in [script.time, script.time + 60_000, Timestamp::MAX] {
            let allow = script.proposal(Change::SetAllowance(public(STRANGER), Some(1)));
            script.enact(&[ADMIN], Proposal { expiry: Some(expiry), ..allow });
        }
        script.run(ADMIN, SYSTEM, [0, 1].map(|mib| SystemOp::SetAllowance(public(CLIENT), Some(mib))));
        script.run(CLIENT, log::ID, [600_000, 600_000, 0].map(|size| vec![0u8; size]));
        [ADMIN, STRANGER].into_iter().for_each(|by| script.run(by, SYSTEM, [SystemOp::Allowance(public(CLIENT))]));
        [STRANGER, 0, 1].into_iter().for_each(|by| script.run(by, SYSTEM, [SystemOp::DiskLow(true)]));
        script.run(STRANGER, ledger::ID, [Ledger::Open(NewAccount::new("b", "x"))]);
        let absent =
            [Change::Promote(4), Change::Remove(0), Change::SetAdmins { admins: [public(11)].into(), threshold: 1 }];
        absent.into_iter().for_each(|change| script.enact(&[ADMIN], script.proposal(change)));
    }
}

fn settlement(script: &mut Script) {
    let mint = NewAccount::new("mint", "x").with_overdraft(true).with_metadata([("k".into(), "v".into())].into());
    let pay = |id: &str| Transfer::new(id).leg("mint", "a", 1i128 << 70);
    let offer = pay("1").leg("a", "mint", 1).with_offer(Some(5000));
    let hold = |id, length| pay(id).with_hold(Some(length)).with_settler(Some("a".into()));
    script.run(ADMIN, ledger::ID, [Ledger::Open(mint)]);
    script.run(ADMIN, ledger::ID, [offer, hold("2", 5000), hold("3", 1)].map(Ledger::Transfer));
    let [offer, hold] = ["1", "2"].map(|id| Ref::of(&public(ADMIN), id));
    let steps = [(offer, Step::Accept), (hold, Step::Post(Some(9))), (offer, Step::Accept), (offer, Step::Void)];
    script.run(CLIENT, ledger::ID, steps.map(|(transfer, step)| Ledger::Settle { transfer, step }));
    let refund = |id| Ledger::Transfer(Transfer::new(id).reversing(Reversal::new(hold, Some(1), Some(5))));
    script.run(CLIENT, ledger::ID, [refund("1"), refund("2"), Ledger::Account { name: "a".into() }]);
    script.run(ADMIN, ledger::ID, later_ledger_operations());
    script.run(CLIENT, SYSTEM, [SystemOp::Party, SystemOp::Tick, SystemOp::Events { application: 3, from: 9 }]);
}

fn later_ledger_operations() -> [Ledger; 12] {
    let (name, transfer) = (|| "a".to_owned(), Ref::of(&public(ADMIN), "1"));
    let period = Period { after: Moment::START, until: Moment::NOW.by_time(2_000_000) };
    [
        Ledger::Payee { name: name() },
        Ledger::Show(transfer),
        Ledger::Accounts { prefix: name(), from: name(), at: Moment::NOW.by_height(20), limit: 1 },
        Ledger::Statement { name: name(), period, from: None, limit: 1 },
        Ledger::Events { party: None, from: 2, limit: 1 },
        Ledger::Asset { name: "x".into() },
        Ledger::CheckOpen(NewAccount::new("c", "X")),
        Ledger::Settle { transfer, step: Step::Post(Some(1)) },
        Ledger::SetState { name: "mint".into(), state: AccountState::Frozen },
        Ledger::Register { name: "x".into(), registration: Registration::new(2, public(ADMIN), Some(1 << 80)) },
        Ledger::Reserve { prefix: name(), party: Some(public(ADMIN)) },
        Ledger::SetRule { asset: "x".into(), rule: "m".parse().ok() },
    ]
}

fn modules(script: &mut Script) {
    let founded = Genesis { versions: Versions::built_in(), ..genesis() };
    script.chain = Chain::founded(founded, Applications::built_in().with_engine(quorate_wasm::Wasm::default()));
    let sources = [
        include_str!("../../modules/tally.wat").replace("STEP", "5"),
        include_str!("../../modules/hostile.wat").into(),
    ];
    let name = "m".parse().unwrap();
    for file in sources.map(|source| wat::parse_str(source).unwrap()) {
        script.run(ADMIN, SYSTEM, ModulePart::all_of(&file).map(SystemOp::Upload));
        script.enact(
            &[ADMIN],
            script.proposal(Change::Deploy { name, digest: Digest::sha256(&file), argument: Vec::new() }),
        );
        script.run(CLIENT, quorate_app::modules::ID, [*b"m\0k", *b"m\0r", *b"m\0t", *b"n\0k"]);
    }
    crowd(script, &[(CLIENT, quorate_app::modules::ID, vec![b"m\0loop".into(); 9])]);
    script.run(ADMIN, SYSTEM, [SystemOp::Grant(public(STRANGER), vec![Permit::WriteModule(name)])]);
    script.enact(&[ADMIN], script.proposal(Change::Disable(name)));
    script.run(STRANGER, SYSTEM, [SystemOp::Modules]);
    script.lines.text("a module's party", name.party());
}

fn etcd(script: &mut Script) {
    use quorate_app::etcd::*;
    let (range, at) = (|| KeyRange::new(b"a", &[0]), Position::start_of(2));
    let put = |lease| Step::Put(Put { key: b"k".into(), value: Some(b"v".into()), lease: Some(lease) });
    let targets =
        [Target::Version(0), Target::Created(0), Target::Modified(0), Target::Value(vec![]), Target::Lease(0)];
    let absent = Comparison { range: range(), target: targets[0].clone(), holds_if: [false, true, false] };
    let steps = [
        Step::If(vec![absent], 1),
        Step::Skip(0),
        put(0),
        Step::Delete(KeyRange::new(b"b", &[])),
        Step::RequireRevision(1),
    ];
    let (version, staged) =
        (Version { at, created: 2, number: 1, lease: 0, size: 1 }, codec::encode(&Op::txn(vec![put(7)])));
    let imports = [
        Import::Begin,
        Import::Leases(vec![(1, 5)]),
        Import::Keys(vec![(vec![1], version, vec![2])]),
        Import::Finish(9),
    ];
    let each = [
        Op::Txn(steps.to_vec()),
        Op::Grant { lease: 7, ttl: 1 },
        Op::Stage { id: [1; 16], first: staged[..3].into() },
        Op::Staged { id: [1; 16], rest: staged[3..].into() },
        Op::Import([2; 16], Import::Begin),
        Op::TxnWithoutPut(vec![Step::Delete(KeyRange::new(b"b", &[]))]),
        Op::Compact(2),
        Op::Renew(vec![7, 8]),
        Op::Revoke(8),
        Op::Revision,
        Op::Status,
        Op::Range(RangeQuery { range: range(), through: at, limit: 1, with_values: true }),
        Op::Changes(ChangeQuery { range: range(), from: at, through: 3, with_previous: true }),
        Op::Value(version),
        Op::Lease { lease: 7, keys_from: Some(Vec::new()) },
        Op::Leases { from: 0 },
    ];
    script.lines.variants("etcd's target", targets);
    script.lines.variants("etcd's step", steps);
    script.lines.variants("etcd's import", imports.clone());
    script.lines.variants("etcd", each.clone());
    script.run(CLIENT, ID, each.clone());
    for _ in 0..5 {
        script.time += 600;
        script.run(CLIENT, ID, [Op::Revision]);
    }
    script.run(CLIENT, ID, [Op::Compact(4), Op::Status]);
    for version in [1, 2] {
        script.chain = Chain::founded(
            Genesis { versions: Versions([(SYSTEM, version)].into()), ..genesis() },
            Applications::built_in(),
        );
        script.run(CLIENT, ID, imports.clone().map(|step| Op::Import([2; 16], step)));
    }
}

#[test]
fn operations_results_and_the_state_that_they_leave_are_pinned() {
    let script = &mut Script::new(genesis());
    key_values(script);
    money(script);
    budgets(script);
    requests(script);
    governance(script);
    script.lines.0.append(&mut script.added);
    additions_of_version_2(script);
    rules::charters(&mut script.lines);
    rules::encodings(&mut script.lines);
    rules::bounds(&mut script.lines);
    modules(script);
    etcd(script);
    script.lines.must_be(concat!(include_str!("execution.txt"), include_str!("execution-2.txt")));
}

fn later_changes() -> [Change; 9] {
    let [peers, clients] = [1, 2].map(quorate_types::Address::loopback);
    let replace =
        Change::Replace { old: 1, id: 5, key: public(2), addresses: quorate_types::Addresses { peers, clients } };
    let rules = Change::SetRules(quorate_types::membership::Rules::for_voters(4));
    let new_key = Change::ReplaceKey { old: public(CLIENT), new: public(30), alone: false };
    [
        Change::Retire,
        Change::SetAllowance(public(1), None),
        replace,
        rules,
        Change::NameMembers,
        Change::NameClients,
        new_key,
        Change::Deploy { name: "m".parse().unwrap(), digest: Digest::default(), argument: vec![1] },
        Change::Disable("m".parse().unwrap()),
    ]
}
