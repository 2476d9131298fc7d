//! Runs a module once, and makes a result of how that ended.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{LazyLock, Mutex, MutexGuard};

use quorate_app::Context;
use quorate_app::modules::{Call, Export, OUT_OF_FUEL, Program};
use quorate_types::message::Rejection;

use crate::host::{Session, Stop};
use crate::instance::{Compiled, Ending, Instance};
use crate::trace::{Places, Tracer};

type Compile = Box<dyn FnOnce() -> Result<Compiled, String> + Send>;

pub struct LazyProgram {
    compiled: LazyLock<Result<Compiled, String>, Compile>,
    /// Two at most: a module may be asked, as a rule, about its own payment.
    idle: Mutex<Vec<Instance>>,
    tracing: Option<(Tracer, Places)>,
}

/// A panic of the engine's is not the module's doing, so it must not become a refusal.
fn guarded<T>(step: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|_| Err("it panicked".into()))
}

fn refusal(ending: &Ending) -> Rejection {
    match ending {
        Ending::OutOfFuel => Rejection::new(OUT_OF_FUEL, "the module ran out of fuel"),
        Ending::TooDeep => Rejection::new("too_deep", "the module's calls went too deep"),
        Ending::OutOfMemory => Rejection::new("out_of_memory", "the module asked for more memory than it may have"),
        _ => Rejection::new("trapped", "the module trapped"),
    }
}

fn stop_replica(context: &mut Context<'_>, cause: &str) -> Rejection {
    context.fail(&format!("the engine failed on a module: {cause}"))
}

impl LazyProgram {
    pub fn new(file: Vec<u8>, tracer: Option<Tracer>) -> Self {
        let tracing = tracer.map(|tracer| (tracer, Places::of(&file)));
        let tracks_place = tracing.is_some();
        let compile = Box::new(move || guarded(|| Compiled::new(&file, tracks_place)));
        Self { compiled: LazyLock::new(compile), idle: Mutex::default(), tracing }
    }

    pub fn compile(&self) {
        LazyLock::force(&self.compiled);
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Instance>> {
        self.idle.lock().expect("nothing panics while it is held")
    }

    fn execute(&self, compiled: &Compiled, call: Call<'_>, context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
        let mut session = Session::new(call, context, self.tracing.as_ref().map(|(tracer, _)| tracer));
        let Ok(fuel) = session.begin(compiled.shape.start_fuel()) else { return Err(refusal(&Ending::OutOfFuel)) };
        let kept = self.idle().pop();
        let ran = guarded(|| {
            let mut instance = kept.map_or_else(|| Instance::new(compiled), Ok)?;
            session.serve(|| instance.run(call.export, fuel)).map(|ending| (instance, ending))
        });
        let (mut instance, ending) = ran.map_err(|cause| stop_replica(session.context, &cause))?;
        let result = match (session.finish(instance.fuel_left()), ending) {
            (Ok(output), Ending::Returned) => Ok(output),
            (Err(Stop::Refused(why)), _) => Err(why),
            (Err(Stop::Panicked(panic)), _) => resume_unwind(panic),
            (Err(Stop::Ended(ending)), _) | (Ok(_), ending) => {
                if let Some((tracer, places)) = &self.tracing {
                    tracer.note_place(places.describe(instance.place(), &ending));
                }
                Err(refusal(&ending))
            }
        };
        if compiled.shape.keeps_instance() && instance.reset() {
            self.idle().push(instance);
        }
        result
    }
}

impl Program for LazyProgram {
    fn run(&self, call: Call<'_>, context: &mut Context<'_>) -> Option<Result<Vec<u8>, Rejection>> {
        let compiled = match &*self.compiled {
            Ok(compiled) => compiled,
            Err(cause) => return Some(Err(stop_replica(context, cause))),
        };
        compiled.shape.exports[call.export as usize]?;
        Some(match &self.tracing {
            Some((tracer, _)) => tracer.count_fuel(context, |context| self.execute(compiled, call, context)),
            None => self.execute(compiled, call, context),
        })
    }

    fn has(&self, export: Export, context: &mut Context<'_>) -> bool {
        let compiled = self.compiled.as_ref().map_err(|cause| stop_replica(context, cause));
        compiled.is_ok_and(|compiled| compiled.shape.exports[export as usize].is_some())
    }
}
