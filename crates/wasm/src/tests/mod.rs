//! Modules in the text format, run by the executor that replicas have.

mod deployment;
mod files;
mod money;
mod running;
mod second_engine;

use quorate_app::modules::Callee;
use quorate_app::{Applications, SYSTEM};
use quorate_replica::execution::testing::{ADMIN, Chain, code_of};
use quorate_types::crypto::Digest;
use quorate_types::message::{Change, ModuleName, ModulePart, OpResult, SystemOp};
use quorate_types::testing::genesis;
use wasmparser::ValType;

use crate::host::{IMPORTS, NAMESPACE};
use crate::{Tracer, Wasm};

const HOSTILE: &str = include_str!("../../../../tests/modules/hostile.wat");
const TALLY: &str = include_str!("../../../../tests/modules/tally.wat");

/// With every import, one page, and these items. In them, `'text'` stands for its address and length, and `#5` for an
/// `i32`. `(call $show (n))` outputs that many bytes from address 0.
fn module(items: &str) -> Vec<u8> {
    let list = |types: &[ValType]| String::from_iter(types.iter().map(|kind| format!(" {kind}")));
    let import = |(name, parameters, results): &(&str, &[ValType], &[ValType])| {
        let (parameters, results) = (list(parameters), list(results));
        format!("(import \"{NAMESPACE}\" \"{name}\" (func ${name} (param{parameters}) (result{results})))")
    };
    let (mut code, mut data) = (String::new(), String::new());
    for (place, piece) in items.split('\'').enumerate() {
        if place % 2 == 0 {
            code += piece;
        } else {
            code += &format!(" #{} #{} ", 4096 + data.len(), piece.len());
            data += piece;
        }
    }
    let mut pieces = code.split('#');
    let constant = |piece: &str| {
        let (number, rest) = piece.split_at(piece.find([' ', ')', '\n']).unwrap());
        format!("(i32.const {number}){rest}")
    };
    let code = pieces.next().unwrap().to_owned() + &String::from_iter(pieces.map(constant));
    let imports = String::from_iter(IMPORTS.iter().map(import));
    let show = "(func $show (param i32) (call $output (i32.const 0) (local.get 0)))";
    wat::parse_str(format!("(module {imports} (memory 1) (data (i32.const 4096) \"{data}\") {show} {code})")).unwrap()
}

/// With only `call`.
fn calling(body: &str) -> Vec<u8> {
    module(&format!("(func (export \"call\") {body} )"))
}

fn tally(step: u64) -> Vec<u8> {
    wat::parse_str(TALLY.replace("STEP", &step.to_string())).unwrap()
}

fn name(text: &str) -> ModuleName {
    text.parse().unwrap()
}

#[track_caller]
fn bytes_of(result: OpResult) -> Vec<u8> {
    match result {
        OpResult::Value(bytes) => bytes,
        OpResult::Done => Vec::new(),
        other => panic!("{other:?}"),
    }
}

struct Lab {
    chain: Chain,
    tracer: Tracer,
}

impl Lab {
    fn new() -> Self {
        Self {
            chain: Chain::founded(genesis(1), Applications::built_in().with_engine(Wasm::default())),
            tracer: Tracer::default(),
        }
    }

    fn traced() -> Self {
        let tracer = Tracer::default();
        Self { chain: Chain::running(Applications::built_in().with_engine(Wasm::traced(tracer.clone()))), tracer }
    }

    /// As the module `m`.
    #[track_caller]
    fn with(mut self, file: &[u8]) -> Self {
        assert_eq!(code_of(&self.deploy("m", file)), "ok");
        self
    }

    /// Gives the last part's result.
    fn upload(&mut self, file: &[u8]) -> OpResult {
        let results = ModulePart::all_of(file).map(|part| self.chain.ask(ADMIN, SYSTEM, &SystemOp::Upload(part)));
        Vec::from_iter(results).pop().unwrap()
    }

    fn deployment(module: &str, file: &[u8]) -> Change {
        Change::Deploy { name: name(module), digest: Digest::sha256(file), argument: b"argument".into() }
    }

    #[track_caller]
    fn deploy(&mut self, module: &str, file: &[u8]) -> OpResult {
        assert_eq!(self.upload(file), OpResult::Done, "{:?}", crate::check(file).err());
        self.chain.wait(10_000);
        self.chain.enact(Self::deployment(module, file))
    }

    fn call_as(&mut self, client: usize, module: &str, operation: &str) -> OpResult {
        let time = self.chain.executor.tip().header.time.0;
        let request =
            self.chain.request_by(client, time + 1, &[Callee::Module(name(module)).address(operation.into())]);
        self.chain.block(time, &request).results()[0].clone()
    }

    fn call(&mut self, operation: &str) -> OpResult {
        self.call_as(1, "m", operation)
    }

    /// All that applications and modules have stored.
    fn stored(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        self.chain.state.0.range(vec![0, 1]..).map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}
