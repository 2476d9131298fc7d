//! The imports: their names, types and prices, and the way from the engine to the operation that is running.

mod functions;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use functions::Host;
use quorate_app::Context;
use quorate_app::modules::Call;
use quorate_types::message::Rejection;
use wasmi::{Caller, Engine, Linker, Val};
use wasmparser::ValType;

use crate::instance::{Ending, Handles};
use crate::trace::Tracer;

pub const NAMESPACE: &str = "quorate_v1";

macro_rules! number {
    (u64) => {
        ValType::I64
    };
    ($narrow:ident) => {
        ValType::I32
    };
}

macro_rules! interface {
    ($($name:ident($($parameter:ident: $kind:ident),*) $(-> $result:ident)? = $fuel:literal;)*) => {
        pub const IMPORTS: &[(&str, &[ValType], &[ValType])] =
            &[$((stringify!($name), &[$(number!($kind)),*], &[$(number!($result))?])),*];

        pub fn linker(engine: &Engine) -> Linker<Option<Handles>> {
            let mut linker = Linker::new(engine);
            $(
                let function = |caller: Caller<'_, _>, $($parameter: $kind),*| {
                    enter(caller, $fuel, |host| host.$name($($parameter),*))
                };
                linker.func_wrap(NAMESPACE, stringify!($name), function).expect("each is defined once");
            )*
            linker
        }
    };
}

interface! {
    input(out: u32, room: u32) -> i32 = 32;
    output(bytes: u32, length: u32) = 32;
    refuse(code: u32, code_length: u32, reason: u32, length: u32) = 32;
    log(text: u32, length: u32) = 32;
    caller(out: u32) -> i32 = 32;
    party_of(key: u32, out: u32) = 256;
    module_party(out: u32) = 256;
    height() -> u64 = 32;
    time() -> u64 = 32;
    date() -> u64 = 32;
    get(key: u32, length: u32, out: u32, room: u32) -> i32 = 512;
    put(key: u32, key_length: u32, value: u32, length: u32) = 512;
    delete(key: u32, length: u32) = 512;
    next(from: u32, length: u32, out: u32, room: u32) -> i32 = 4096;
    emit(party: u32, data: u32, length: u32) -> u64 = 1024;
    set_timer(at: u64, key: u32, length: u32) = 4096;
    cancel_timer(at: u64, key: u32, length: u32) = 512;
    sha256(bytes: u32, length: u32, out: u32) = 256;
    open_account(name: u32, name_length: u32, asset: u32, length: u32) -> i32 = 4096;
    balance(name: u32, length: u32, out: u32) -> i32 = 4096;
    owner(name: u32, length: u32, out: u32) -> i32 = 4096;
    pay(from: u32, from_length: u32, to: u32, to_length: u32, amount: u32, memo: u32, length: u32) -> i32 = 4096;
    collect(id: u32, length: u32, out: u32, room: u32) -> i32 = 4096;
    refusal(out: u32, room: u32) -> i32 = 256;
}

/// Why an import does not return.
pub enum Stop {
    Refused(Rejection),
    Ended(Ending),
    /// The engine's frames cannot be unwound, so it is carried past them.
    Panicked(Box<dyn Any + Send>),
}

impl From<Rejection> for Stop {
    fn from(why: Rejection) -> Self {
        Self::Refused(why)
    }
}

/// One run of a module.
pub struct Session<'a, 'b> {
    pub context: &'a mut Context<'b>,
    call: Call<'a>,
    tracer: Option<&'a Tracer>,
    /// What the module's counter was last set to. The context has yet to hear of what it has spent since.
    fuel_given: usize,
    output: Vec<u8>,
    ledger_refusal: Option<Rejection>,
    stop: Option<Stop>,
}

/// An instance outlives the operation that its imports act on, so it cannot hold a reference to that.
trait Current {
    fn lend(&mut self, to: &mut dyn FnMut(&mut Session<'_, '_>));
}

impl Current for Session<'_, '_> {
    fn lend(&mut self, to: &mut dyn FnMut(&mut Session<'_, '_>)) {
        to(self);
    }
}

environmental::environmental!(current: trait Current);

impl<'a, 'b> Session<'a, 'b> {
    pub fn new(call: Call<'a>, context: &'a mut Context<'b>, tracer: Option<&'a Tracer>) -> Self {
        Self { context, call, tracer, fuel_given: 0, output: Vec::new(), ledger_refusal: None, stop: None }
    }

    /// Returns the fuel that is left for the module.
    pub fn begin(&mut self, price: usize) -> Result<usize, Stop> {
        self.fuel_given = self.charge(price)?;
        Ok(self.fuel_given)
    }

    /// The imports act on this session meanwhile.
    pub fn serve<T>(&mut self, run: impl FnOnce() -> T) -> T {
        current::using(self, run)
    }

    /// Returns the output, unless an import has stopped the run.
    pub fn finish(mut self, fuel_left: usize) -> Result<Vec<u8>, Stop> {
        self.stop.take().map_or(Ok(()), Err)?;
        self.context.spend_fuel(self.fuel_given - fuel_left);
        Ok(self.output)
    }

    /// Returns what is left. What cannot be paid for is not done, so it costs no more than there was.
    fn charge(&mut self, fuel: usize) -> Result<usize, Stop> {
        let left = self.context.fuel_left();
        self.context.spend_fuel(fuel.min(left.unwrap_or(0)));
        left.and_then(|left| left.checked_sub(fuel)).ok_or(Stop::Ended(Ending::OutOfFuel))
    }
}

fn enter<T>(
    mut caller: Caller<'_, Option<Handles>>,
    price: usize,
    function: impl Fn(&mut Host<'_, '_, '_>) -> Result<T, Stop>,
) -> Result<T, wasmi::Error> {
    let Handles { memory, fuel } = caller.data().expect("no code runs while an instance is made");
    let left = fuel.get(&caller).i32().expect("it is an i32") as usize;
    let (memory, mut answer) = (memory.data_mut(&mut caller), None);
    let mut step = |session: &mut Session<'_, '_>| {
        let call = || {
            session.charge(session.fuel_given - left + price)?;
            let value = function(&mut Host { session, memory })?;
            session.begin(0).map(|left| (value, left))
        };
        match catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| Err(Stop::Panicked(panic))) {
            Ok(done) => answer = Some(done),
            Err(stop) => session.stop = Some(stop),
        }
    };
    current::with(|current| current.lend(&mut step));
    let (value, left) = answer.ok_or_else(|| wasmi::Error::i32_exit(1))?;
    fuel.set(&mut caller, Val::I32(left as i32))?;
    Ok(value)
}
