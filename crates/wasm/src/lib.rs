//! Runs WebAssembly modules with the same result everywhere and for ever.
//!
//! An engine's own fuel and stack limits change between its versions, so we use neither. Each module is rewritten to
//! count both itself, and any engine that follows the standard then agrees. What an engine does beyond that, such as
//! failing to allocate, stops the replica and is never a result.
//!
//! | File | Has |
//! |---|---|
//! | `rules` | every limit and price |
//! | `validate` | what a file may hold |
//! | `instrument` | the rewriting |
//! | `instance` | the engine, and a fresh memory for each run |
//! | `program` | one run, and the result that it comes to |
//! | `host` | what a module may import |
//! | `trace` | logs, fuel and places, for the local runner |

mod host;
mod instance;
mod instrument;
mod program;
pub mod rules;
#[cfg(test)]
mod tests;
mod trace;
mod validate;

use std::sync::{Arc, LazyLock, Weak, mpsc};

use program::LazyProgram;
use quorate_app::modules::{Engine, Export, Program};
pub use trace::{Trace, Tracer};

#[derive(Default)]
pub struct Wasm {
    tracer: Option<Tracer>,
}

/// It catches its panics: one admin can have any file compiled, and that must stop no replica.
pub const COMPILER_THREAD: &str = "compiler";

/// Compiles one module at a time. One that has been replaced meanwhile is skipped.
static COMPILER: LazyLock<mpsc::Sender<Weak<LazyProgram>>> = LazyLock::new(|| {
    let (sender, queue) = mpsc::channel::<Weak<LazyProgram>>();
    let compile = move || queue.iter().filter_map(|program| program.upgrade()).for_each(|program| program.compile());
    // Without the thread, each is compiled at its first use.
    let _ = std::thread::Builder::new().name(COMPILER_THREAD.into()).spawn(compile);
    sender
});

impl Wasm {
    /// It is slower, and gives the same results.
    pub fn traced(tracer: Tracer) -> Self {
        Self { tracer: Some(tracer) }
    }
}

impl Engine for Wasm {
    fn validate(&self, file: &[u8]) -> Result<(), String> {
        validate::validate(file).map(drop).map_err(|flaw| flaw.0)
    }

    fn load(&self, file: Vec<u8>) -> Arc<dyn Program> {
        let program = Arc::new(LazyProgram::new(file, self.tracer.clone()));
        let _ = COMPILER.send(Arc::downgrade(&program));
        program
    }
}

/// What a file would be as a module.
pub struct Summary {
    pub exports: Vec<Export>,
    /// What each run pays before its first instruction.
    pub start_fuel: usize,
}

/// Validates a file, and shows that this program can compile it.
pub fn check(file: &[u8]) -> Result<Summary, String> {
    let shape = instance::Compiled::new(file, false)?.shape;
    let exports = Export::ALL.into_iter().filter(|&export| shape.exports[export as usize].is_some()).collect();
    Ok(Summary { exports, start_fuel: shape.start_fuel() })
}
