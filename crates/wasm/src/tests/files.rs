//! What a file may hold.

use std::iter::repeat_n;

use quorate_replica::execution::testing::code_of;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::check;
use crate::rules::*;

fn bare(items: &str) -> Vec<u8> {
    wat::parse_str(format!("(module {items} (func (export \"call\")))")).unwrap()
}

fn with_body(body: &str) -> Vec<u8> {
    wat::parse_str(format!("(module (memory 1) (table 1 funcref) (func (export \"call\") {body}))")).unwrap()
}

/// The text format is too slow for these.
fn with_functions(count: usize, body: &[u8]) -> Vec<u8> {
    use wasm_encoder::*;
    let (mut types, mut functions, mut memories) = (TypeSection::new(), FunctionSection::new(), MemorySection::new());
    let (mut exports, mut code, mut module) = (ExportSection::new(), CodeSection::new(), Module::new());
    types.ty().function([], []);
    memories.memory(MemoryType { minimum: 1, maximum: None, memory64: false, shared: false, page_size_log2: None });
    exports.export("call", ExportKind::Func, 0);
    for _ in 0..count {
        functions.function(0);
        code.raw(&[&[0], body, &[0x0b]].concat());
    }
    module.section(&types).section(&functions).section(&memories).section(&exports).section(&code);
    module.finish()
}

fn nested(depth: usize) -> Vec<u8> {
    with_functions(1, &Vec::from_iter(repeat_n([0x02, 0x40], depth).flatten().chain(repeat_n(0x0b, depth))))
}

#[test]
fn each_forbidden_file_is_named_for_its_flaw_and_refused_in_fixed_words() {
    let import = |what: &str| bare(&format!("(import {what}) (memory 1)"));
    let flawed = [
        (b"(module)".to_vec(), "binary format"),
        (b"\0asm\x01\0\0\0\x01\xff\xff\xff\xff\x0f".to_vec(), "not valid"),
        (import(r#""wasi_snapshot_preview1" "clock_time_get" (func)"#), "wasi_snapshot_preview1.clock_time_get"),
        (import(r#""quorate_v2" "height" (func (result i64))"#), "only the functions of quorate_v1"),
        (import(r#""quorate_v1" "height" (func (result i32))"#), "wrong type"),
        (import(r#""quorate_v1" "height" (global i64)"#), "only the functions"),
        (bare(r#"(import "env" "memory" (memory 1))"#), "env.memory"),
        (bare(""), "no memory"),
        (wat::parse_str("(module (memory 1))").unwrap(), "`call`"),
        (bare(r#"(memory 1) (func (export "approve") (param i32))"#), "takes and returns nothing"),
        (bare("(memory 513)"), "512 pages"),
        (bare("(memory 1 1 shared)"), "not valid"),
        (bare("(memory i64 1)"), "not valid"),
        (bare("(memory 1) (memory 1)"), "not valid"),
        (bare("(memory 1) (table 65537 funcref)"), "table elements"),
        (bare("(memory 1) (table 1 externref)"), "not of functions"),
        (bare("(memory 1) (global externref (ref.null extern))"), "only numbers"),
        (bare(r#"(memory 1) (data (i32.const 65535) "ab")"#), "does not fit"),
        (bare(r#"(memory 1) (data (i32.const -1) "ab")"#), "does not fit"),
        (bare(r#"(memory 1) (data "passive")"#), "passive"),
        (bare("(memory 1) (table 1 funcref) (elem (i32.const 1) 0)"), "does not fit"),
        (with_body("(drop (table.grow (ref.null func) (i32.const -1)))"), "not one that a module may use"),
        (with_body("(table.copy (i32.const 0) (i32.const 0) (i32.const 1))"), "not one that a module may use"),
        (with_body("(drop (v128.const i64x2 0 0))"), "not one that a module may use"),
        (with_body("(return_call 0)"), "not one that a module may use"),
        (with_body("(drop (block (result funcref) unreachable))"), "not one that a module may use"),
        (with_body("i32.const 0 (loop (param i32) drop)"), "takes parameters"),
        (
            bare(&format!("(memory 1) (type (func (result {}))) (func {})", "i32 ".repeat(8), "(br 0) ".repeat(9000))),
            "weight",
        ),
        // Those that we add must be out of its reach.
        (with_body("(global.set 0 (i32.const 1))"), "not valid"),
        (with_body("(local.set 0 (i32.const 1))"), "not valid"),
        (with_body(&format!("(local {})", "i32 ".repeat(MAX_LOCALS + 1))), "10000 locals"),
        (with_body(&"i32.const 0 ".repeat(MAX_OPERANDS + 1)), "1000 operands"),
        (with_body(&format!("(br_table {} (i32.const 0))", "0 ".repeat(MAX_TARGETS + 2))), "targets"),
        (nested(MAX_NESTING), "nested blocks"),
        (with_functions(1, &[0x01; MAX_FUNCTION_WEIGHT]), "262144 for the weight"),
        (with_functions(51, &[0x01; 100_000]), "whole module"),
        (with_functions(MAX_FUNCTIONS + 1, &[]), "100000 functions"),
    ];
    let mut lab = Lab::new();
    for (file, flaw) in flawed {
        let why = check(&file).err().unwrap_or_default();
        assert!(why.contains(flaw), "{why:?} lacks {flaw:?}");
        let OpResult::Rejected(why) = lab.upload(&file) else { panic!("{flaw}") };
        assert_eq!((why.code(), why.reason()), ("invalid_module", "the file breaks the rules for a module"));
        assert_eq!(code_of(&lab.chain.enact(Lab::deployment("m", &file))), "not_uploaded");
    }
}

/// Or a module that the admins approve could stop every replica.
#[test]
fn the_engine_compiles_and_runs_whatever_is_just_within_the_limits() {
    let most = |prefix: &[u8], unit: &[u8], weight: usize, suffix: &[u8]| {
        with_functions(1, &[prefix, &unit.repeat((MAX_FUNCTION_WEIGHT - 8) / weight), suffix].concat())
    };
    let constants = (0..50_000u64).flat_map(|number| [&[0x44][..], &number.to_le_bytes(), &[0xa0]].concat());
    let operands =
        "local.get 0 ".repeat(MAX_OPERANDS - 1) + &"block end ".repeat(1000) + &"drop ".repeat(MAX_OPERANDS - 1);
    let largest = [
        (nested(MAX_NESTING - 1), "ok"),
        (with_body(&format!("(br_table {} (memory.size))", "0 ".repeat(MAX_TARGETS + 1))), "ok"),
        (most(&[0x43, 0, 0, 0, 0], &[0x91], 4, &[0x1a]), "ok"),
        (most(&[0x41, 0], &[0x40, 0], 16, &[0x1a]), "out_of_memory"),
        (most(&[0x00], &[0xfc, 0x0b, 0], 8, &[]), "trapped"),
        (most(&[], &[0x41, 0, 0x0d, 0], 5, &[]), "ok"),
        (most(&[], &[0x10, 0], 2, &[]), "out_of_fuel"),
        (most(&[], &[0x01], 1, &[]), "ok"),
        (with_functions(1, &[&[0x44, 0, 0, 0, 0, 0, 0, 0, 0][..], &Vec::from_iter(constants), &[0x1a]].concat()), "ok"),
        (with_body(&format!("(local {}) {operands} (call 0)", "i64 ".repeat(MAX_LOCALS))), "too_deep"),
        (bare("(memory 512)"), "ok"),
        (bare("(memory 1) (table 65536 funcref)"), "ok"),
        // Both at once cost more to build than an operation has.
        (bare("(memory 512) (table 65536 funcref)"), "out_of_fuel"),
    ];
    for (place, (file, code)) in largest.into_iter().enumerate() {
        assert_eq!(code_of(&Lab::traced().with(&file).call("")), code, "{place}");
    }
}

#[test]
fn a_damaged_file_is_refused_or_runs_and_never_stops_a_replica() {
    let (sound, rng) = (wat::parse_str(HOSTILE).unwrap(), &mut ChaCha8Rng::seed_from_u64(1));
    let mut valid = 0;
    for _ in 0..4000 {
        let mut file = sound.clone();
        (0..rng.random_range(1..3)).for_each(|_| file[rng.random_range(8..sound.len())] = rng.random());
        if crate::validate::validate(&file).is_ok() {
            valid += 1;
            Lab::new().with(&file).call("t");
        }
    }
    assert!((200..2000).contains(&valid), "{valid}");
}
