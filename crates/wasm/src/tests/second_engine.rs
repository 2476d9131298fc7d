//! Random modules end alike in our engine and in V8, which Node.js has. `MODULE_SEEDS` sets how many are tried.

use std::collections::BTreeMap;
use std::process::Command;

use arbitrary::Unstructured;
use quorate_app::modules::Export;
use quorate_types::crypto::Digest;
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use wasmi::Val;

use crate::instance::{Compiled, Ending, Instance};
use crate::instrument::instrument;

/// Seeds whose modules break our rules, as by a passive segment, give none.
fn generated(seed: u64) -> Option<(Vec<u8>, Compiled, usize)> {
    let (rng, mut entropy) = (&mut ChaCha8Rng::seed_from_u64(seed), vec![0; 20_000]);
    rng.fill_bytes(&mut entropy);
    let config = wasm_smith::Config {
        exports: Some(wat::parse_str("(module (func (export \"call\")))").unwrap()),
        max_imports: 0,
        min_funcs: 4,
        min_globals: 4,
        min_memories: 1,
        max_memory32_bytes: 3 << 16,
        max_table_elements: 100,
        max_data_segments: rng.random_range(0..3),
        max_element_segments: rng.random_range(0..3),
        max_instructions: 1000,
        memory_offset_choices: wasm_smith::MemoryOffsetChoices(98, 1, 1),
        disallow_traps: rng.random(),
        bulk_memory_enabled: rng.random_ratio(1, 3),
        multi_value_enabled: rng.random_ratio(1, 3),
        reference_types_enabled: false,
        gc_enabled: false,
        exceptions_enabled: false,
        extended_const_enabled: false,
        memory64_enabled: false,
        relaxed_simd_enabled: false,
        simd_enabled: false,
        tail_call_enabled: false,
        threads_enabled: false,
        ..Default::default()
    };
    let file = wasm_smith::Module::new(config, &mut Unstructured::new(&entropy)).ok()?.to_bytes();
    crate::validate::validate(&file).ok()?;
    let compiled = Compiled::new(&file, false).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
    Some((file, compiled, [30, 300, 1_000_000, 1_000_000][rng.random_range(0..4)]))
}

/// In the words of the script.
fn outcome(instance: &mut Instance, fuel: usize) -> Value {
    let ending = match instance.run(Export::Call, fuel).unwrap() {
        Ending::Returned => "returned",
        Ending::OutOfFuel => "fuel",
        Ending::TooDeep => "stack",
        Ending::OutOfMemory => "growth",
        Ending::Trapped(words) => kind_of_trap(words),
        Ending::Stopped => unreachable!("it has no imports"),
    };
    let float = |value: f64| if value.is_nan() { "NaN".into() } else { value.to_bits().to_string() };
    let shown = |value| match value {
        Val::I32(value) => value.to_string(),
        Val::I64(value) => value.to_string(),
        Val::F32(value) => float(value.to_float().into()),
        Val::F64(value) => float(value.to_float()),
        _ => unreachable!("a global is a number"),
    };
    let (memory, globals) = instance.contents();
    let (memory, globals) = (Digest::sha256(memory).to_string(), Vec::from_iter(globals.into_iter().map(shown)));
    json!({"ending": ending, "fuel": instance.fuel_left(), "memory": memory, "globals": globals})
}

/// For either engine's words.
fn kind_of_trap(words: &str) -> &str {
    let kinds = [
        ("unreachable", "unreachable"),
        ("memory", "memory"),
        ("by zero", "division"),
        ("unrepresentable", "range"),
        ("overflow", "range"),
        ("conversion", "range"),
        ("table", "table"),
        ("element", "table"),
        ("indirect", "table"),
        ("null function", "table"),
    ];
    kinds.into_iter().find(|(word, _)| words.contains(word)).map_or(words, |(_, kind)| kind)
}

#[test]
fn random_modules_give_the_same_results_traps_and_fuel_in_both_engines() {
    let seeds = std::env::var("MODULE_SEEDS").map_or(1000, |count| count.parse().unwrap());
    let (mut ours, mut cases) = (Vec::new(), String::new());
    for (seed, (file, compiled, fuel)) in (0..seeds).filter_map(|seed| Some((seed, generated(seed)?))) {
        let mut instance = Instance::new(&compiled).unwrap();
        let kinds = instance
            .contents()
            .1
            .into_iter()
            .map(|it| if it.i32().is_some() || it.i64().is_some() { "integer" } else { "float" });
        let settable =
            Vec::from_iter((0..compiled.shape.globals.len()).filter(|&at| compiled.shape.globals[at]).zip(kinds));
        let first = outcome(&mut instance, fuel);
        assert!(!instance.reset() || outcome(&mut instance, fuel) == first, "seed {seed} differs in a used instance");
        let mut tracked = Instance::new(&Compiled::new(&file, true).unwrap()).unwrap();
        assert_eq!(outcome(&mut tracked, fuel), first, "seed {seed} differs in the local runner");
        cases +=
            &format!("{}\n", json!([hex::encode(instrument(&file, &compiled.shape, false).unwrap()), fuel, settable]));
        ours.push((seed, first));
    }
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, cases).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/second_engine.mjs");
    let ran = Command::new("node").arg(script).arg(input.path()).output().expect("this test needs Node.js");
    let theirs =
        Vec::from_iter(serde_json::Deserializer::from_slice(&ran.stdout).into_iter::<Value>().map(Result::unwrap));
    assert_eq!(theirs.len(), ours.len(), "{}", String::from_utf8_lossy(&ran.stderr));

    let mut endings = BTreeMap::<_, usize>::new();
    for ((seed, ours), mut theirs) in ours.into_iter().zip(theirs) {
        let ending = kind_of_trap(theirs["ending"].as_str().unwrap()).to_owned();
        theirs["ending"] = ending.clone().into();
        assert_eq!(ours, theirs, "seed {seed}");
        *endings.entry(ending).or_default() += 1;
    }
    println!("{endings:?}");
    let common = ["returned", "fuel", "stack", "growth", "memory", "unreachable"];
    assert!(common.iter().all(|&ending| endings.contains_key(ending)), "{endings:?}");
}
