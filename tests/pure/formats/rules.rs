//! The parts of version 1 that need no chain to show.

use quorate::{Fate, Permit, PublicKey};
use quorate_app::{kv, ledger};
use quorate_replica::execution::amended;
use quorate_types::membership::{Extension, Genesis, Membership, Rules};
use quorate_types::message::{Change, Outcome, Proposal, SystemOp};
use quorate_types::{Address, Addresses, Names, Timestamp, Versions, codec, limits};

use super::Lines;
use super::values::{digest, genesis, key, public, request};

/// What may make up a cluster decides whether a change is enacted.
pub fn charters(lines: &mut Lines) {
    let grow = |genesis, change: &dyn Fn(u8) -> Change| {
        let (mut members, mut count) = (Membership::new(genesis).unwrap(), 0);
        loop {
            let proposal = Proposal::new(members.cluster(), 0, change(count));
            match amended(&members, members.all().map(|(id, _)| id).max().unwrap(), &proposal) {
                Ok(next) => (members, count) = (next, count + 1),
                Err(why) => return format!("{count}, and then {why}"),
            }
        }
    };
    let add = |number: u8| {
        let [peers, clients] = [1, 2].map(|port| format!("host{number}:{port}").parse().unwrap());
        Change::AddLearner {
            id: 5 + u16::from(number),
            key: public(30 + number),
            addresses: Addresses { peers, clients },
        }
    };
    for checkpoint_interval in [16, 64, 1024] {
        let genesis = Genesis { rules: Rules { checkpoint_interval, ..genesis().rules }, ..genesis() };
        let join = |step: u8| {
            if step % 2 == 1 { Change::Promote(5 + u16::from(step / 2)) } else { add(step / 2) }
        };
        lines.text(&format!("voters at {checkpoint_interval}"), grow(genesis, &join));
    }
    lines.text("learners", grow(genesis(), &add));
    let admins =
        |count| Change::SetAdmins { admins: (0..=count).map(|seed| public(30 + seed)).collect(), threshold: 1 };
    lines.text("admins", grow(genesis(), &admins));
    lines.text(
        "applications",
        grow(genesis(), &|count| Change::Upgrade(Versions([(100 + u16::from(count), 1)].into()))),
    );
    lines.text("removals", grow(genesis(), &|id| Change::Remove(id.into())));
    lines.text("built-in version", grow(genesis(), &|_| Change::Upgrade(Versions([(3, 2)].into()))));
    let unsound = PublicKey([0; 32]);
    lines.text("unsound key", grow(genesis(), &|_| Change::RotateKey(0, unsound)));
    lines.text("unsound admin", grow(genesis(), &|_| Change::SetAdmins { admins: [unsound].into(), threshold: 1 }));
    for text in [
        "a_b-c.d:65535",
        "a:0",
        "a:065",
        "a:+1",
        "a:65536",
        "é:1",
        "a :1",
        " a:1",
        "::1:1",
        "[fe80::1%2]:1",
        "[::g]:1",
        "[]:1",
    ] {
        lines.text(&format!("address {text:?}"), codec::decode::<Address>(&codec::encode(text)).is_ok());
    }
}

pub fn encodings(lines: &mut Lines) {
    let proposal = Proposal::new(digest(1), 2, Change::Remove(3));
    let names = Names::from([(public(1), "Ann".parse().unwrap())]);
    let ops = [
        SystemOp::Lookup(request().id()),
        SystemOp::Grant(public(1), vec![Permit::Blocks]),
        SystemOp::Revoke(public(1), vec![Permit::Blocks]),
        SystemOp::Keys(Some(public(1))),
        SystemOp::Governance,
        SystemOp::Enact(proposal.clone(), [proposal.approve(&key(5))].into()),
        SystemOp::Rejoin { nonce: [1; 16], after: Some([2; 16]) },
        SystemOp::Checkpoint,
        SystemOp::ClockOffset(-1),
        SystemOp::DiskLow(true),
        SystemOp::Allowance(public(1)),
        SystemOp::SetAllowance(public(1), Some(2)),
        SystemOp::TakeOver(quorate_types::Epoch(1)),
        SystemOp::SetName(public(1), "Ann".parse().unwrap()),
        SystemOp::Names(vec![public(1)]),
        SystemOp::Tick,
        SystemOp::Party,
        SystemOp::ChangeKeys(quorate::KeyChange::default().without_key(public(1)).with_threshold(2)),
        SystemOp::Events { application: 3, from: 1 },
        SystemOp::Records(1),
        SystemOp::FirstRecord(request().id(), quorate_types::Height(2)),
        SystemOp::Upload(quorate_types::message::ModulePart { digest: digest(1), size: 2, index: 3, bytes: vec![4] }),
        SystemOp::Modules,
    ];
    lines.value("proposal with names", Proposal { names: names.clone(), ..proposal.clone() });
    let extension = Extension { extra: None, rules: Some(genesis().rules), names, replaces: [(5, 1)].into() };
    lines.value("extension of a charter", extension);
    lines.value("proposal with an expiry", Proposal { expiry: Some(Timestamp(4)), ..proposal });
    lines.variants("system", ops);
    let module = "m".parse().unwrap();
    lines.variants(
        "permit",
        [
            Permit::Read(Some(1)),
            Permit::Write(None),
            Permit::Blocks,
            Permit::ReadModule(module),
            Permit::WriteModule(module),
        ],
    );
    let Outcome::Ran { height, results } = super::values::outcome() else { unreachable!() };
    lines.variants(
        "fate",
        [
            Fate::Ran { height, results },
            Fate::MayStillRun,
            Fate::NeverRuns,
            Fate::TooOld,
            Fate::Unknown { expired: true },
        ],
    );
}

/// Each of these decides a vote or a result.
pub fn bounds(lines: &mut Lines) {
    macro_rules! pin {
        ($module:ident: $($name:ident)*) => {
            $(lines.text(concat!(stringify!($module), " ", stringify!($name)), $module::$name);)*
        };
    }
    pin!(limits: MAX_VOTERS MAX_LEARNERS MAX_ADMINS MAX_APPLICATIONS MAX_ADDRESS_BYTES MAX_CHANGES MAX_CHANGES_AT_ONCE);
    pin!(limits: MAX_OPERATION_BYTES MAX_REQUEST_OPERATIONS MAX_REQUEST_BYTES MAX_KEY_BYTES MAX_VALUE_BYTES MAX_VIEW);
    pin!(limits: MAX_BATCH_REQUESTS MAX_BATCH_OPERATIONS MAX_BATCH_BYTES MAX_BLOCK_WORK_BYTES MAX_PEER_FRAME_BYTES);
    pin!(limits: SMALL_RESULT_BYTES MAX_REQUEST_RESULT_BYTES MAX_BLOCK_RESULT_BYTES REMEMBERED_RESULT_BYTES);
    pin!(limits: MAX_CHANGED_KEYS MAX_RIGHTS_EXCEPTIONS MAX_LISTED_KEYS MAX_RUN_BYTES MAX_PART_BYTES MAX_ANSWER_BYTES);
    pin!(limits: MAX_REQUEST_FRAME_BYTES MAX_REPLY_FRAME_BYTES MAX_FETCHED_BLOCKS MAX_CHUNK_BYTES ENTRY_WORK_BYTES);
    pin!(limits: MAX_PAGE_BYTES MIN_FORGOTTEN_PER_BLOCK);
    pin!(limits: MAX_BLOCK_OVERRUN DEFAULT_ALLOWANCE_MIB ALARM_ALLOWANCE_MIB REQUEST_KEPT_BYTES MAX_PROPOSAL_LIFETIME);
    pin!(limits: MAX_NAME_BYTES MAX_KEPT_CHANGES);
    pin!(limits: MAX_PARTY_KEYS MAX_PARTY_KEYS_EVER APPROVAL_LIFETIME MAX_EVENT_BYTES MAX_PAGE_EVENTS);
    pin!(limits: MAX_TIMER_KEY_BYTES MAX_BLOCK_TIMERS MAX_TIMER_WORK_BYTES);
    pin!(ledger: MAX_METADATA_ENTRIES MAX_METADATA_BYTES MAX_SCALE MAX_PAGE_READ_BYTES);
    pin!(limits: MAX_MODULES MAX_MODULE_BYTES MAX_DEPLOYED_BYTES MAX_MODULE_NAME_BYTES MODULE_PART_BYTES TIMER_PAUSE);
    pin!(limits: COMPILED_BYTES_PER_MILLI MAX_OPERATION_FUEL MAX_TIMER_FUEL);
    use quorate_app::etcd;
    use quorate_wasm::rules as wasm;
    pin!(wasm: MAX_TYPES MAX_FUNCTIONS MAX_IMPORTS MAX_EXPORTS MAX_GLOBALS MAX_SEGMENTS MAX_SECTIONS MAX_TABLE_ELEMENTS);
    pin!(wasm: MAX_NAME_BYTES MAX_PARAMETERS MAX_RESULTS MAX_LOCALS MAX_OPERANDS MAX_NESTING MAX_FUNCTION_BYTES);
    pin!(wasm: MAX_TARGETS MAX_FUNCTION_WEIGHT MAX_WEIGHT MAX_PAGES MAX_KEPT_PAGES MAX_OUTPUT_BYTES MAX_CODE_BYTES MAX_REASON_BYTES);
    pin!(etcd: MAX_VALUE_BYTES MAX_KEY_BYTES MAX_KEYS_AT_ONCE MAX_COMPARED_BYTES MAX_LEASED_BYTES MAX_RENEWALS MIN_TTL MAX_TTL PART_BYTES);
    pin!(kv: MAX_PAGE_ENTRIES);
    pin!(ledger: MAX_NAME_BYTES MAX_MEMO_BYTES MAX_LEGS MAX_HOLD MAX_OPEN_HOLDS MAX_PAGE_ENTRIES);
}
