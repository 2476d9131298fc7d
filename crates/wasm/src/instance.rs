//! All that is particular to the engine. An instance is used again, once it has been put back as its file gives it.

use quorate_app::modules::Export;
use quorate_types::limits::MIB;
use wasmi::{CompilationMode, Config, Engine, Global, Linker, Memory, Module, Store, TrapCode, TypedFunc, Val};

use crate::instrument::{COUNTERS, NOT_ALLOCATED, OVER_THE_LIMIT, global_name, instrument};
use crate::rules::{FRAME_SLOTS, PAGE_BYTES, STACK_SLOTS};
use crate::validate::{Shape, validate};

pub struct Compiled {
    pub shape: Shape,
    module: Module,
    linker: Linker<Option<Handles>>,
}

/// What an import needs of the instance that has called it.
#[derive(Clone, Copy)]
pub struct Handles {
    pub memory: Memory,
    pub fuel: Global,
}

impl Compiled {
    /// Each has an engine of its own, since an engine frees no code until it is dropped.
    pub fn new(file: &[u8], tracks_place: bool) -> Result<Self, String> {
        let shape = validate(file).map_err(|flaw| flaw.0)?;
        let mut config = Config::default();
        config.compilation_mode(CompilationMode::Eager);
        // Both are beyond what our own count of the stack allows.
        config.set_max_recursion_depth(2 * STACK_SLOTS as usize / FRAME_SLOTS).set_max_stack_height(16 * MIB);
        let engine = Engine::new(&config);
        let metered = instrument(file, &shape, tracks_place).map_err(|error| error.to_string())?;
        let module = Module::new(&engine, metered).map_err(|error| format!("the engine cannot compile it: {error}"))?;
        Ok(Self { shape, module, linker: crate::host::linker(&engine) })
    }
}

/// How a run ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    Returned,
    /// An import has ended it.
    Stopped,
    OutOfFuel,
    TooDeep,
    OutOfMemory,
    /// With the engine's words.
    Trapped(&'static str),
}

pub struct Instance {
    store: Store<Option<Handles>>,
    memory: Memory,
    counters: [Global; 4],
    start: Option<TypedFunc<(), ()>>,
    exports: [Option<TypedFunc<(), ()>>; 4],
    /// Those that can be set, with their first values.
    globals: Vec<(Global, Val)>,
    /// The part of a fresh memory that is not zeros, and where it starts.
    image: (usize, Vec<u8>),
    memory_bytes: usize,
}

impl Instance {
    pub fn new(Compiled { shape, module, linker }: &Compiled) -> Result<Self, String> {
        let mut store = Store::new(module.engine(), None);
        let instance = linker.instantiate_and_start(&mut store, module).map_err(|error| error.to_string())?;
        let global = |name: &str| instance.get_global(&store, name).expect("each global is exported");
        let function = |name| instance.get_typed_func(&store, name).ok();
        let memory = instance.get_memory(&store, "memory").expect("it is exported");
        let settable = (0..shape.globals.len()).filter(|&at| shape.globals[at]).map(|at| global(&global_name(at)));
        let (counters, globals) = (COUNTERS.map(global), settable.map(|it| (it, it.get(&store))).collect());
        let (start, exports) = (function("start"), Export::ALL.map(|export| function(export.name())));
        let span = if shape.keeps_instance() { shape.data.clone().unwrap_or_default() } else { 0..0 };
        let image = (span.start, memory.data(&store)[span].to_vec());
        *store.data_mut() = Some(Handles { memory, fuel: counters[0] });
        let memory_bytes = shape.pages as usize * PAGE_BYTES;
        Ok(Self { store, memory, counters, start, exports, globals, image, memory_bytes })
    }

    /// An error is the engine's or the machine's, and no other replica need meet it.
    pub fn run(&mut self, export: Export, fuel: usize) -> Result<Ending, String> {
        let [fuel_global, stack, growth, _] = self.counters;
        self.set(fuel_global, Val::I32(fuel as i32));
        self.set(growth, Val::I32(0));
        let outcome = self.start.into_iter().chain(self.exports[export as usize]).try_for_each(|function| {
            self.set(stack, Val::I32(STACK_SLOTS));
            function.call(&mut self.store, ())
        });
        let Err(error) = outcome else { return Ok(Ending::Returned) };
        Ok(match error.as_trap_code() {
            None if error.i32_exit_status().is_some() => Ending::Stopped,
            Some(TrapCode::UnreachableCodeReached) if self.get(fuel_global) < 0 => Ending::OutOfFuel,
            Some(TrapCode::UnreachableCodeReached) if self.get(stack) < 0 => Ending::TooDeep,
            Some(TrapCode::UnreachableCodeReached) if self.get(growth) == OVER_THE_LIMIT => Ending::OutOfMemory,
            _ if self.get(growth) == NOT_ALLOCATED => return Err("there is no memory for a module".into()),
            // The traps of the standard.
            Some(
                trap @ (TrapCode::UnreachableCodeReached
                | TrapCode::MemoryOutOfBounds
                | TrapCode::TableOutOfBounds
                | TrapCode::IndirectCallToNull
                | TrapCode::IntegerDivisionByZero
                | TrapCode::IntegerOverflow
                | TrapCode::BadConversionToInteger
                | TrapCode::BadSignature),
            ) => Ending::Trapped(trap.trap_message()),
            _ => return Err(error.to_string()),
        })
    }

    fn set(&mut self, global: Global, value: Val) {
        global.set(&mut self.store, value).expect("it is mutable, and of that type");
    }

    fn get(&self, counter: Global) -> i32 {
        counter.get(&self.store).i32().expect("each counter is an i32")
    }

    pub fn fuel_left(&self) -> usize {
        self.get(self.counters[0]).try_into().unwrap_or(0)
    }

    pub fn place(&self) -> usize {
        self.get(self.counters[3]) as usize
    }

    /// False if that cannot be done, since a memory never shrinks. No instruction that we allow changes a table.
    pub fn reset(&mut self) -> bool {
        let (memory, (at, image)) = (self.memory.data_mut(&mut self.store), &self.image);
        if memory.len() != self.memory_bytes {
            return false;
        }
        memory[..*at].fill(0);
        memory[*at..][..image.len()].copy_from_slice(image);
        memory[at + image.len()..].fill(0);
        for (global, first) in &self.globals {
            global.set(&mut self.store, first.clone()).expect("it is mutable, and of that type");
        }
        true
    }

    #[cfg(test)]
    pub fn contents(&self) -> (&[u8], Vec<Val>) {
        (self.memory.data(&self.store), self.globals.iter().map(|(global, _)| global.get(&self.store)).collect())
    }
}
