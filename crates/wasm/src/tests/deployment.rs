//! Uploads, upgrades, and what a replica needs to follow them.

use quorate_replica::execution::testing::{code_of, public, value_of};
use quorate_replica::execution::{Executor, StoreError};
use quorate_types::codec;
use quorate_types::limits::{MAX_MODULE_BYTES, MAX_MODULES, MIB, MODULE_PART_BYTES};
use quorate_types::membership::Genesis;
use quorate_types::message::{Module, Permit};

use super::*;

/// To just this size, with a section that is ignored.
fn padded(mut file: Vec<u8>, size: usize) -> Vec<u8> {
    let length = (size - file.len() - 5) as u32;
    file.push(0);
    file.extend([0, 7, 14, 21].map(|shift| (length >> shift) as u8 & 0x7f | if shift < 21 { 0x80 } else { 0 }));
    file.resize(size, 0);
    file
}

fn stored_mebibytes(lab: &Lab) -> usize {
    lab.chain.state.0.values().map(Vec::len).sum::<usize>() / MIB
}

#[test]
fn an_upgrade_migrates_the_state_at_one_point_in_its_block() {
    let mut lab = Lab::new().with(&tally(1));
    lab.upload(&tally(100));
    assert_eq!(code_of(&lab.chain.enact(Lab::deployment("m", &tally(100)))), "compiling");
    let (call, upgrade) =
        (Callee::Module(name("m")).address(Vec::new()), lab.chain.enactment(Lab::deployment("m", &tally(100))));
    let results = lab.chain.run(20_000, &[call.clone(), (SYSTEM, codec::encode(&upgrade)), call]);
    assert_eq!([&results[0], &results[2]].map(value_of::<u64>), [1, 102]);
    assert_eq!(value_of::<Module>(&results[1]).digest, Some(Digest::sha256(&tally(100)).0));
    assert_eq!(code_of(&lab.deploy("m", &tally(100))), "no_change");

    assert_eq!(value_of::<Module>(&lab.chain.enact(Change::Disable(name("m")))).digest, None);
    assert_eq!(code_of(&lab.call("")), "module_disabled");
    lab.deploy("m", &tally(3));
    assert_eq!(value_of::<u64>(&lab.call("")), 207);
}

#[test]
fn a_migration_that_refuses_leaves_the_old_module_and_the_proposal_as_they_were() {
    let mut lab = Lab::new().with(&tally(1));
    let serial = lab.chain.executor.access().governance().serial;
    let picky = module(
        "(func (export \"call\")) (func (export \"on_deploy\")
           (call $put '' 'spoilt') (i32.store8 #8 (i32.add #48 (call $caller #99))) (drop (call $input #0 #8)) (call $refuse 'picky' #0 #9))",
    );
    let OpResult::Rejected(why) = lab.deploy("m", &picky) else { panic!() };
    assert_eq!((why.code(), why.reason()), ("picky", "argument3"));
    assert_eq!((value_of::<u64>(&lab.call("")), lab.chain.executor.access().governance().serial), (1, serial));
}

#[test]
fn no_admin_can_spoil_anothers_upload_or_keep_more_than_one() {
    let genesis = Genesis { admins: [public(0), public(1)].into(), ..genesis(1) };
    let mut lab =
        Lab { chain: Chain::founded(genesis, Applications::built_in().with_engine(Wasm::default())), ..Lab::new() };
    let file = padded(tally(1), 2 * MODULE_PART_BYTES + 1);
    let parts = Vec::from_iter(ModulePart::all_of(&file));
    let false_part = ModulePart { bytes: vec![1], ..parts[2].clone() };
    let short_part = ModulePart { bytes: Vec::new(), ..parts[1].clone() };
    let huge = ModulePart { size: MAX_MODULE_BYTES as u32 + 1, ..parts[0].clone() };
    for (client, part, code) in [
        (2, &parts[0], "permission_denied"),
        (0, &huge, "invalid"),
        (0, &parts[1], "invalid"),
        (0, &parts[0], "ok"),
        (1, &parts[0], "ok"),
        (0, &short_part, "invalid"),
        (0, &parts[1], "ok"),
        (1, &parts[1], "ok"),
        (1, &false_part, "invalid"),
        // That has dropped the others.
        (1, &parts[2], "invalid"),
        (0, &parts[2], "ok"),
        (0, &parts[0], "ok"),
        (0, &ModulePart { index: 3, ..parts[2].clone() }, "invalid"),
    ] {
        assert_eq!(
            code_of(&lab.chain.ask(client, SYSTEM, &SystemOp::Upload(part.clone()))),
            code,
            "{client}, {}",
            part.index
        );
    }
    lab.chain.wait(1000);
    assert_eq!((code_of(&lab.chain.enact(Lab::deployment("m", &file))), stored_mebibytes(&lab)), ("ok", 1));
    (2..5).for_each(|step| drop(lab.upload(&padded(tally(step), MIB))));
    assert_eq!(stored_mebibytes(&lab), 2);
    lab.deploy("m", &tally(5));
    assert_eq!(stored_mebibytes(&lab), 0);
}

#[test]
fn modules_are_limited_in_number_and_in_bytes() {
    let mut lab = Lab::new();
    let mut deploy = |number, file: &[u8]| code_of(&lab.deploy(&format!("m{number}"), file)).to_owned();
    let largest = padded(tally(1), MAX_MODULE_BYTES);
    assert_eq!([0, 1, 2, 3, 4].map(|number| deploy(number, &largest)), ["ok", "ok", "ok", "ok", "invalid"]);
    assert!((0..MAX_MODULES).all(|number| deploy(number, &tally(1)) == "ok"));
    assert_eq!(deploy(MAX_MODULES, &tally(1)), "invalid");
}

#[test]
fn a_replica_that_starts_from_the_state_has_every_program_or_stops() {
    let mut lab = Lab::new().with(&tally(1));
    lab.upload(&tally(10));
    let restart = |lab: &mut Lab, applications| {
        let mut executor = Executor::new(lab.chain.members.clone(), applications);
        executor.jump_to(lab.chain.executor.tip().clone(), &lab.chain.state).map(|()| lab.chain.executor = executor)
    };
    let with_engine = || Applications::built_in().with_engine(Wasm::default());
    assert!(matches!(restart(&mut lab, Applications::built_in()), Err(StoreError::Failed(_))));
    restart(&mut lab, with_engine()).unwrap();
    assert_eq!(value_of::<u64>(&lab.call("")), 1);
    restart(&mut lab, with_engine()).unwrap();
    let upgrade = codec::encode(&lab.chain.enactment(Lab::deployment("m", &tally(10))));
    lab.chain.run(20_000, &[(SYSTEM, upgrade)]);
    assert_eq!(value_of::<u64>(&lab.call("")), 12);

    *lab.chain.state.0.values_mut().find(|value| value.starts_with(b"\0asm")).unwrap() = tally(11);
    assert!(matches!(restart(&mut lab, with_engine()), Err(StoreError::Damaged(_))));
}

#[test]
fn version_1_knows_nothing_of_modules() {
    let mut lab = Lab { chain: Chain::under_version_1(), ..Lab::new() };
    let permits = vec![Permit::WriteModule(name("m"))];
    let results = [
        lab.upload(&tally(1)),
        lab.chain.ask(ADMIN, SYSTEM, &SystemOp::Modules),
        lab.chain.ask(ADMIN, SYSTEM, &SystemOp::Grant(public(7), permits.clone())),
        lab.chain.enact(Change::Revoke(public(1), permits)),
        lab.chain.enact(Lab::deployment("m", &tally(1))),
        lab.chain.enact(Change::Disable(name("m"))),
    ];
    let refusal = |why| OpResult::Rejected(quorate_types::message::Rejection::invalid(why));
    assert_eq!(results.to_vec(), vec![refusal("not a system operation"); 6]);
    assert_eq!(lab.call(""), refusal("this cluster has no application 4"));
}
