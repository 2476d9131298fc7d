//! What a module's author is shown of a run. None of it is in a result.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use quorate_app::Context;
use wasmparser::{KnownCustom, Name, Parser, Payload};

use crate::instance::Ending;

const MAX_LOGS: usize = 1000;
const MAX_LOG_BYTES: usize = 4096;

#[derive(Default)]
pub struct Trace {
    /// The first thousand, each cut to 4 KiB.
    pub logs: Vec<Vec<u8>>,
    pub fuel: usize,
    /// Where a module last trapped or ran out of something.
    pub place: Option<String>,
}

#[derive(Clone, Default)]
pub struct Tracer(Arc<Mutex<Trace>>);

impl Tracer {
    fn trace(&self) -> MutexGuard<'_, Trace> {
        self.0.lock().expect("nothing panics while it is held")
    }

    /// Of the runs since the last time.
    pub fn take(&self) -> Trace {
        std::mem::take(&mut self.trace())
    }

    pub(crate) fn log(&self, line: &[u8]) {
        let logs = &mut self.trace().logs;
        logs.extend((logs.len() < MAX_LOGS).then(|| line[..line.len().min(MAX_LOG_BYTES)].to_vec()));
    }

    pub(crate) fn note_place(&self, place: String) {
        self.trace().place = Some(place);
    }

    /// A run within another counts once.
    pub(crate) fn count_fuel<T>(&self, context: &mut Context<'_>, run: impl FnOnce(&mut Context<'_>) -> T) -> T {
        let (earlier, left) = (self.trace().fuel, context.fuel_left().unwrap_or(0));
        let result = run(context);
        self.trace().fuel = earlier + left - context.fuel_left().unwrap_or(0);
        result
    }
}

/// Which function each offset of a file is in.
#[derive(Default)]
pub struct Places {
    starts: BTreeMap<usize, u32>,
    names: BTreeMap<u32, String>,
}

impl Places {
    pub fn of(file: &[u8]) -> Self {
        let (mut places, mut next) = (Self::default(), 0);
        for payload in Parser::new(0).parse_all(file).map_while(Result::ok) {
            match payload {
                Payload::ImportSection(imports) => next = imports.count(),
                Payload::CodeSectionEntry(body) => {
                    places.starts.insert(body.range().start, next);
                    next += 1;
                }
                Payload::CustomSection(section) => {
                    let KnownCustom::Name(names) = section.as_known() else { continue };
                    for list in names.into_iter().map_while(Result::ok) {
                        let Name::Function(list) = list else { continue };
                        places
                            .names
                            .extend(list.into_iter().map_while(Result::ok).map(|it| (it.index, it.name.into())));
                    }
                }
                _ => {}
            }
        }
        places
    }

    pub fn describe(&self, offset: usize, ending: &Ending) -> String {
        let index = self.starts.range(..=offset).next_back().map_or(0, |(_, index)| *index);
        let function = self.names.get(&index).map_or(index.to_string(), |name| format!("{name:.200}"));
        let cause = if let Ending::Trapped(cause) = ending { format!("{cause}, ") } else { String::new() };
        format!("{cause}in function {function}, at offset {offset:#x}")
    }
}
