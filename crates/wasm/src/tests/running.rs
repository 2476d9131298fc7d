//! What one run may do, and what it costs.

use quorate_replica::execution::testing::{code_of, public, value_of};
use quorate_types::limits::{MAX_OPERATION_FUEL, MAX_TIMER_FUEL};
use quorate_types::message::{Permit, RawEvent};

use super::*;

#[test]
fn a_hostile_operation_is_refused_in_fixed_words_and_changes_nothing() {
    let mut lab = Lab::new().with(&wat::parse_str(HOSTILE).unwrap());
    let fuel = ("out_of_fuel", "the module ran out of fuel");
    for (operation, refusal) in [
        ("loop", fuel),
        ("fill", fuel),
        ("writes", fuel),
        ("gets", fuel),
        ("scans", fuel),
        ("hashes", fuel),
        ("recursion", ("too_deep", "the module's calls went too deep")),
        ("memory", ("out_of_memory", "the module asked for more memory than it may have")),
        ("output", ("invalid", "a result of 1114112 bytes exceeds the limit of 1048576")),
        ("table", ("trapped", "the module trapped")),
    ] {
        let OpResult::Rejected(why) = lab.call(operation) else { panic!("{operation}") };
        assert_eq!((why.code(), why.reason()), refusal, "{operation}");
        assert_eq!(lab.stored(), []);
    }
    assert_eq!((lab.call("kind"), lab.stored().len()), (OpResult::Done, 1));
}

/// These are results. A change to one needs a new version of the rules.
#[test]
fn fuel_is_as_the_interface_prices_it() {
    const START: usize = 1024;
    let entry = |key: usize, value: usize| 96 + 2 + key + value;
    let (items, put) = (IMPORTS.len() + 2 + 1, 8 + 4 + 512 + entry(3, 16) + 2);
    for (body, fuel) in [
        ("", 0),
        ("(local i32 i32 i64 i64 f32 f32 f64 f64)", 2),
        ("(drop (i32.add #1 #2))", 4),
        ("(drop (f64.div (f64.const 1) (f64.const 3)))", 7),
        ("(if #0 (then nop nop nop) (else nop))", 3),
        ("(local i32) (loop (br_if 0 (i32.ne (local.tee 0 (i32.add (local.get 0) #1)) #100)))", 1 + 100 * 7),
        ("(block (br 0) nop nop)", 2),
        ("(memory.fill #0 #0 #800)", 3 + 16 + 100),
        ("(drop (memory.grow #0))", 18),
        ("(drop (memory.grow #2)) (drop (memory.grow #1))", 2 * 18 + (3 + 1) * 16_384 + 32 * items),
        ("(drop (call $height))", 8 + 1 + 32),
        ("(call $show #80)", 9 + 10 + 32 + 10),
        ("(call $put 'key' #0 #16)", put),
        ("(call $put 'key' #0 #16) (drop (call $get 'key' #0 #999))", 2 * put + 1),
        ("(call $sha256 #0 #64 #0)", 11 + 256 + 8 + 4 * 64 + 4),
        ("(loop (br 0))", MAX_OPERATION_FUEL - START),
        ("(memory.copy #0 #0 #-1)", MAX_OPERATION_FUEL - START),
    ] {
        let mut lab = Lab::traced().with(&calling(body));
        lab.call("");
        assert_eq!(lab.tracer.take().fuel, START + fuel, "{body}");
    }
}

#[test]
fn the_stack_holds_just_as_many_frames_as_its_slots_allow() {
    let descend = "(func $down (param i32) (if (local.get 0) (then (call $down (i32.sub (local.get 0) #1)))))";
    // Its frames take 16 + 1 + 2 slots, under one of 16 + 1.
    let deepest = (65_536 - 17) / 19 - 1;
    for (depth, code) in [(deepest, "ok"), (deepest + 1, "too_deep")] {
        let twice = format!("{descend} (func (export \"call\") (call $down #{depth} ) (call $down #{depth} ))");
        assert_eq!(code_of(&Lab::new().with(&module(&twice)).call("")), code);
    }
}

#[test]
fn nothing_in_an_instance_outlasts_its_run() {
    for growth in [0, 1] {
        let mut lab = Lab::new().with(&module(&format!(
            "(global $count (mut i32) #7) (start $begin)
             (func $begin (global.set $count (i32.add (global.get $count) #1)))
             (func (export \"call\")
               (i32.store8 #1 (global.get $count)) (i32.store8 #2 (memory.size))
               (call $show #3) (call $output 'data') (call $output #65535 #1)
               (memory.fill #0 #9 #65536) (drop (memory.grow #{growth} ))
               (if (call $input #0 #0) (then unreachable)))"
        )));
        for operation in ["", "", "trap", ""] {
            let result = lab.call(operation);
            assert!(operation == "trap" || bytes_of(result) == b"\0\x08\x01data\0");
        }
    }
}

#[test]
fn every_computed_nan_is_the_same() {
    let mut lab = Lab::new().with(&calling(
        "(f32.store #0 (f32.div (f32.const 0) (f32.const 0))) (f32.store #4 (f32.add (f32.const -nan:0x1) (f32.const 1)))
         (f64.store #8 (f64.sqrt (f64.const -1))) (f64.store #16 (f64.promote_f32 (f32.const -nan:0x123))) (call $show #24)",
    ));
    let (single, double) = (0x7fc0_0000u32.to_le_bytes(), 0x7ff8_0000_0000_0000u64.to_le_bytes());
    assert_eq!(bytes_of(lab.call("")), [single.repeat(2), double.repeat(2)].concat());
}

#[test]
fn an_import_checks_its_ranges_and_sizes() {
    for (body, code) in [
        ("(call $output #65535 #2)", "trapped"),
        ("(call $output #-1 #-1)", "trapped"),
        ("(drop (call $input #65536 #1))", "trapped"),
        ("(drop (call $caller #65505))", "trapped"),
        ("(drop (call $caller #65504))", "ok"),
        ("(call $put #0 #4097 #0 #0)", "invalid"),
        ("(call $delete #0 #4097)", "invalid"),
        ("(drop (call $emit #0 #0 #4097))", "invalid"),
        ("(call $set_timer (i64.const 5) 'past')", "invalid"),
        ("(call $refuse 'Not a code' 'why')", "invalid"),
        ("(call $refuse 'too_poor' #0 #60000) unreachable", "too_poor"),
    ] {
        let result = Lab::new().with(&calling(body)).call("");
        assert!(code_of(&result) == code && result.size() < 1100, "{body}: {result:?}");
    }
}

#[test]
fn a_module_sees_only_its_own_state() {
    let file = calling(
        "(if (call $input #100 #1) (then (call $put #100 #1 'value')))
         (i32.store #0 (call $next '' #4 #1)) (call $show #5)",
    );
    let mut lab = Lab::new().with(&file);
    assert_eq!(code_of(&lab.deploy("n", &file)), "ok");
    assert_eq!(bytes_of(lab.call_as(1, "n", "k")), b"\x01\0\0\0k");
    assert_eq!(bytes_of(lab.call("")), b"\xff\xff\xff\xff\0");
}

#[test]
fn rights_go_by_a_modules_name() {
    let mut lab = Lab::new().with(&calling("(if (call $input #0 #1) (then (call $put 'k' 'v')))"));
    lab.deploy("other", &tally(1));
    let grant = |lab: &mut Lab, permit| lab.chain.ask(ADMIN, SYSTEM, &SystemOp::Grant(public(7), vec![permit]));
    let codes = |lab: &mut Lab| {
        [("m", ""), ("m", "write"), ("other", "")].map(|(module, it)| code_of(&lab.call_as(7, module, it)) == "ok")
    };
    assert_eq!(code_of(&grant(&mut lab, Permit::ReadModule(name("absent")))), "unknown_module");
    grant(&mut lab, Permit::Write(Some(quorate_app::modules::ID)));
    assert_eq!(codes(&mut lab), [false, false, false]);
    grant(&mut lab, Permit::ReadModule(name("m")));
    assert_eq!(codes(&mut lab), [true, false, false]);
    grant(&mut lab, Permit::WriteModule(name("m")));
    assert_eq!(codes(&mut lab), [true, true, false]);
}

#[test]
fn a_read_that_needs_much_fuel_is_left_to_be_ordered() {
    let mut lab = Lab::new().with(&calling("(if (call $input #0 #1) (then (loop (br 0)))) (call $output 'read')"));
    let mut read = |operation: &str| {
        let request = lab.chain.request_by(1, 0, &[Callee::Module(name("m")).address(operation.into())]);
        let reading = lab.chain.executor.read(&lab.chain.state, &request).unwrap();
        (reading.outcome.map(|outcome| outcome.results().to_vec()), reading.extra_fuel / 100_000)
    };
    assert_eq!([read(""), read("spin")], [(Some(vec![OpResult::Value(b"read".into())]), 0), (None, 9)]);
}

#[test]
fn a_scan_pays_for_the_deletions_that_it_passes_and_not_for_a_neighbours_entry() {
    let mut lab = Lab::traced().with(&calling(
        "(if (call $input #0 #1) (then (call $delete 'a') (call $delete 'b'))) (drop (call $next '' #0 #0))",
    ));
    let fuel = |lab: &mut Lab, operation| {
        lab.tracer.take();
        lab.call(operation);
        lab.tracer.take().fuel
    };
    let alone = fuel(&mut lab, "");
    lab.deploy("n", &calling("(call $put '' #0 #60000)"));
    lab.call_as(1, "n", "");
    assert_eq!([fuel(&mut lab, ""), fuel(&mut lab, "d")], [alone, alone + 2 * (10 + 512 + 99 + 32)]);
}

fn with_timers(on_timer: &str) -> Lab {
    Lab::traced().with(&module(&format!(
        "(func (export \"call\")
           (drop (call $caller #0)) (call $set_timer (i64.add (call $time) (i64.const 100)) #0 (i32.add #32 (call $input #32 #9))))
         (func (export \"on_timer\") (drop (call $emit #0 #32 (i32.sub (call $input #0 #99) #32))) {on_timer} )"
    )))
}

fn events(lab: &mut Lab) -> Vec<Vec<u8>> {
    let events: Vec<RawEvent> = value_of(&lab.chain.ask(1, SYSTEM, &SystemOp::Events { application: 32, from: 1 }));
    events.into_iter().map(|event| event.data).collect()
}

#[test]
fn a_timer_waits_while_its_module_is_disabled() {
    let mut lab = with_timers("");
    lab.call("one");
    lab.chain.wait(100);
    lab.call("two");
    lab.chain.enact(Change::Disable(name("m")));
    lab.chain.wait(100);
    assert_eq!(events(&mut lab), [b"one"]);
    assert_eq!(lab.chain.executor.access().next_block_due(&lab.chain.executor.tip().header), None);
    lab.deploy("m", &module("(func (export \"call\")) (func (export \"on_timer\") (drop (call $input #0 #99)) (drop (call $emit #0 'late')))"));
    lab.chain.wait(0);
    assert_eq!(events(&mut lab), [&b"one"[..], b"late"]);
}

#[test]
fn a_block_spends_little_on_timers_that_loop() {
    let mut lab = with_timers("(loop (br 0))");
    ["a", "b", "c"].into_iter().for_each(|key| drop(lab.call(key)));
    lab.tracer.take();
    let spent = [100, 0, 0, 0].map(|pause| {
        lab.chain.wait(pause);
        lab.tracer.take().fuel / MAX_TIMER_FUEL
    });
    assert_eq!((spent, events(&mut lab).len()), ([1, 1, 1, 0], 0));
}

#[test]
fn a_flood_of_one_modules_timers_delays_no_other() {
    let mut lab = with_timers("");
    lab.deploy(
        "flood",
        &module(
            "(func (export \"on_timer\") (loop (br 0)))
             (func (export \"call\") (local i32)
               (loop (i32.store #0 (local.tee 0 (i32.add (local.get 0) #1))) (call $set_timer (call $time) #0 #4)
                 (br_if 0 (i32.lt_u (local.get 0) #1500))))",
        ),
    );
    assert_eq!(lab.call_as(2, "flood", ""), OpResult::Done);
    lab.call("other");
    [100, 0].into_iter().for_each(|pause| lab.chain.wait(pause));
    assert_eq!(events(&mut lab), [b"other"]);
}

#[test]
fn timers_that_store_without_end_stop_at_their_modules_allowance() {
    let store = "(i64.store #0 (call $height)) (call $put #0 #8 #0 #60000) (call $set_timer (call $time) '')";
    let mut lab = Lab::new().with(&module(&format!("(func (export \"call\") (export \"on_timer\") {store} )")));
    lab.chain.ask(ADMIN, SYSTEM, &SystemOp::SetAllowance(name("m").party(), Some(1)));
    lab.call("");
    (0..100).for_each(|_| lab.chain.wait(0));
    assert_eq!(lab.stored().len(), 19);
    lab.chain.wait(3_600_000);
    assert_eq!(lab.stored().len(), 20);
}

#[test]
fn a_trace_has_logs_and_the_place_of_a_trap() {
    let file =
        module("(func $divide (drop (i32.div_u #1 #0))) (func (export \"call\") (call $log 'before') (call $divide))");
    let mut lab = Lab::traced().with(&file);
    lab.call("");
    let trace = lab.tracer.take();
    let offset = file.windows(5).position(|it| it == [0x41, 1, 0x41, 0, 0x6e]).unwrap() + 4;
    assert_eq!(trace.logs, [b"before"]);
    assert_eq!(trace.place.unwrap(), format!("integer divide by zero, in function divide, at offset {offset:#x}"));
}
