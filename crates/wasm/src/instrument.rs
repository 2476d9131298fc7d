//! Rewrites a valid module so that it counts its own fuel and stack, bounds its memory, and has one NaN.
//!
//! Our globals and locals come after the module's, where valid code cannot name them, and no index moves.

use quorate_app::modules::Export;
use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, Encode, ExportKind, ExportSection, GlobalType, InstructionSink, Module,
    RawSection, SectionId, ValType,
};
use wasmparser::{BinaryReader, BinaryReaderError, FunctionBody, Parser, Payload};

use crate::rules::*;
use crate::validate::{Frame, Shape};

/// Our globals, in order. After a trap, the one that is below zero says what ran out.
pub const COUNTERS: [&str; 4] = ["fuel", "stack", "growth", "place"];
/// What `growth` may be set to.
pub const OVER_THE_LIMIT: i32 = -1;
pub const NOT_ALLOCATED: i32 = -2;

pub fn global_name(index: usize) -> String {
    format!("global {index}")
}

/// With `tracks_place`, the global `place` holds the offset of the last instruction that began.
pub fn instrument(file: &[u8], shape: &Shape, tracks_place: bool) -> Result<Vec<u8>, BinaryReaderError> {
    let (mut sections, mut code, mut frames) = ([None; 13], CodeSection::new(), shape.frames.iter());
    for payload in Parser::new(0).parse_all(file) {
        match payload? {
            Payload::CodeSectionEntry(body) => {
                let frame = *frames.next().expect("each function has a frame");
                code.raw(&Rewriter::new(shape, frame, tracks_place).rewrite(file, &body)?);
            }
            other => other.as_section().into_iter().for_each(|(id, at)| sections[usize::from(id)] = Some(&file[at])),
        }
    }
    let mut module = Module::new();
    let copy = |module: &mut Module, ids: &[SectionId]| {
        for &id in ids {
            sections[id as usize].into_iter().for_each(|data| _ = module.section(&RawSection { id: id.into(), data }));
        }
    };
    copy(&mut module, &[SectionId::Type, SectionId::Import, SectionId::Function, SectionId::Table, SectionId::Memory]);
    let mut globals = lengthened(sections[SectionId::Global as usize].unwrap_or(&[0]), COUNTERS.len() as u32)?;
    for _ in COUNTERS {
        GlobalType { val_type: ValType::I32, mutable: true, shared: false }.encode(&mut globals);
        ConstExpr::i32_const(0).encode(&mut globals);
    }
    module.section(&RawSection { id: SectionId::Global.into(), data: &globals }).section(&exports(shape));
    copy(&mut module, &[SectionId::Element]);
    module.section(&code);
    copy(&mut module, &[SectionId::Data]);
    Ok(module.finish())
}

/// An encoded list, with a count that allows for more items after it.
fn lengthened(list: &[u8], more: u32) -> Result<Vec<u8>, BinaryReaderError> {
    let (mut reader, mut longer) = (BinaryReader::new(list, 0), Vec::new());
    (reader.read_var_u32()? + more).encode(&mut longer);
    longer.extend_from_slice(&list[reader.current_position()..]);
    Ok(longer)
}

fn exports(shape: &Shape) -> ExportSection {
    let mut exports = ExportSection::new();
    exports.export("memory", ExportKind::Memory, 0);
    let ours = Export::ALL.map(|export| (export.name(), shape.exports[export as usize]));
    for (name, function) in ours.into_iter().chain([("start", shape.start)]) {
        function.into_iter().for_each(|function| _ = exports.export(name, ExportKind::Func, function));
    }
    let names = (0..shape.globals.len()).map(global_name).chain(COUNTERS.map(String::from));
    names.zip(0..).for_each(|(name, index)| _ = exports.export(&name, ExportKind::Global, index));
    exports
}

/// For one function.
struct Rewriter<'a> {
    shape: &'a Shape,
    frame: Frame,
    fuel: u32,
    stack: u32,
    growth: u32,
    place: Option<u32>,
    /// Our locals. The first holds what is left of the stack within this frame.
    stack_left: u32,
    integer: u32,
    single: u32,
    double: u32,
    done: Vec<u8>,
    /// Instructions that run one after another, and their price, which is paid before the first.
    run: Vec<u8>,
    price: usize,
}

const OUR_LOCALS: [u8; 6] = [2, 0x7f, 1, 0x7d, 1, 0x7c];

fn trap_below_zero(code: &mut InstructionSink<'_>, global: u32) {
    code.global_get(global).i32_const(0).i32_lt_s().if_(BlockType::Empty).unreachable().end();
}

impl<'a> Rewriter<'a> {
    fn new(shape: &'a Shape, frame: Frame, tracks_place: bool) -> Self {
        let [fuel, stack, growth, place] = std::array::from_fn(|at| (shape.globals.len() + at) as u32);
        let [stack_left, integer, single, double] = std::array::from_fn(|at| (frame.locals + at) as u32);
        let (place, price) = (tracks_place.then_some(place), frame.locals / LOCALS_PER_FUEL);
        let (done, run) = Default::default();
        Self { shape, frame, fuel, stack, growth, place, stack_left, integer, single, double, done, run, price }
    }

    fn rewrite(mut self, file: &[u8], body: &FunctionBody<'_>) -> Result<Vec<u8>, BinaryReaderError> {
        let mut code = body.get_operators_reader()?;
        self.done = lengthened(&file[body.range().start..code.original_position()], OUR_LOCALS.len() as u32 / 2)?;
        self.done.extend(OUR_LOCALS);
        self.enter(code.original_position());
        while !code.eof() {
            let (operator, offset) = code.read_with_offset()?;
            let calls_own = match operator {
                wasmparser::Operator::Call { function_index } => function_index >= self.shape.imports,
                other => matches!(other, wasmparser::Operator::CallIndirect { .. }),
            };
            self.add(&file[offset..code.original_position()], offset);
            // A function has many ways out, and a call has one way back.
            if calls_own {
                InstructionSink::new(&mut self.run).local_get(self.stack_left).global_set(self.stack);
            }
        }
        Ok(self.done)
    }

    fn enter(&mut self, offset: usize) {
        let (code, Frame { locals, operands }) = (&mut InstructionSink::new(&mut self.done), self.frame);
        self.place.into_iter().for_each(|place| _ = code.i32_const(offset as i32).global_set(place));
        code.global_get(self.stack).i32_const((FRAME_SLOTS + locals + operands) as i32).i32_sub();
        code.local_tee(self.stack_left).global_set(self.stack);
        trap_below_zero(code, self.stack);
    }

    fn add(&mut self, instruction: &[u8], offset: usize) {
        let kind = Kind::of(instruction).expect("it has been validated");
        self.price += kind.fuel();
        let code = &mut InstructionSink::new(&mut self.run);
        self.place.into_iter().for_each(|place| _ = code.i32_const(offset as i32).global_set(place));
        match kind {
            Kind::CopyOrFill => {
                code.local_tee(self.integer).global_get(self.fuel).local_get(self.integer);
                code.i32_const(BYTES_PER_FUEL as i32).i32_div_u().i32_sub().global_set(self.fuel);
                trap_below_zero(code, self.fuel);
            }
            Kind::Grow => return self.grow(),
            _ => {}
        }
        self.run.extend_from_slice(instruction);
        let (code, single, double) = (&mut InstructionSink::new(&mut self.run), self.single, self.double);
        match kind {
            Kind::MayGiveNan32 => {
                code.local_tee(single).f32_const(f32::from_bits(0x7fc0_0000));
                code.local_get(single).local_get(single).f32_eq().select();
            }
            Kind::MayGiveNan64 => {
                code.local_tee(double).f64_const(f64::from_bits(0x7ff8_0000_0000_0000));
                code.local_get(double).local_get(double).f64_eq().select();
            }
            Kind::Branch | Kind::End => self.end_run(),
            _ => {}
        }
    }

    fn end_run(&mut self) {
        if self.price > 0 {
            let code = &mut InstructionSink::new(&mut self.done);
            code.global_get(self.fuel).i32_const(std::mem::take(&mut self.price) as i32).i32_sub();
            code.global_set(self.fuel);
            trap_below_zero(code, self.fuel);
        }
        self.done.append(&mut self.run);
    }

    /// The standard lets `memory.grow` fail for any cause, so a module never sees it fail.
    fn grow(&mut self) {
        let (code, pages, shape) = (&mut InstructionSink::new(&mut self.run), self.integer, self.shape);
        let stop_if = |code: &mut InstructionSink<'_>, cause| {
            code.if_(BlockType::Empty).i32_const(cause).global_set(self.growth).unreachable().end();
        };
        code.local_tee(pages).i32_const(shape.max_pages as i32).memory_size(0).i32_sub().i32_gt_u();
        stop_if(code, OVER_THE_LIMIT);

        let rebuild = if shape.keeps_instance() { shape.rebuild_fuel() } else { 0 };
        code.global_get(self.fuel).local_get(pages).i32_const(NEW_PAGE_FUEL as i32).i32_mul().i32_sub();
        code.memory_size(0).i32_const(shape.pages as i32).i32_eq().local_get(pages).i32_const(0).i32_ne().i32_and();
        code.i32_const(rebuild as i32).i32_mul().i32_sub().global_set(self.fuel);
        trap_below_zero(code, self.fuel);

        code.local_get(pages).memory_grow(0).local_tee(pages).i32_const(-1).i32_eq();
        stop_if(code, NOT_ALLOCATED);
        code.local_get(pages);
    }
}
