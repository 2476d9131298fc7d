//! Decides whether a file may be a module, in time and memory that its size bounds.

use std::ops::Range;

use quorate_app::modules::Export;
use quorate_types::limits::MAX_MODULE_BYTES;
use quorate_types::text::printable;
use wasmparser::types::TypesRef;
use wasmparser::{
    BinaryReader, BinaryReaderError, BlockType, ConstExpr, DataKind, ElementItems, ElementKind, ExternalKind, FuncType,
    FuncValidator, FuncValidatorAllocations, FunctionBody, Import, Operator, Parser, Payload, TypeRef, ValType,
    ValidPayload, Validator, ValidatorResources, WasmFeatures,
};

use crate::host::{IMPORTS, NAMESPACE};
use crate::rules::*;

/// Of the last two, only what [`Kind::of`] knows, and the long form of `call_indirect` that compilers now write.
const FEATURES: WasmFeatures = WasmFeatures::WASM1
    .union(WasmFeatures::SIGN_EXTENSION)
    .union(WasmFeatures::SATURATING_FLOAT_TO_INT)
    .union(WasmFeatures::MULTI_VALUE)
    .union(WasmFeatures::BULK_MEMORY)
    .union(WasmFeatures::REFERENCE_TYPES);

pub struct Flaw(pub String);

impl From<BinaryReaderError> for Flaw {
    fn from(error: BinaryReaderError) -> Self {
        Self(format!(
            "it is not valid WebAssembly, or uses a feature that modules may not: {}",
            printable(error.to_string().as_bytes())
        ))
    }
}

fn flaw<T>(why: impl Into<String>) -> Result<T, Flaw> {
    Err(Flaw(why.into()))
}

fn at_most(what: &str, count: impl TryInto<usize>, limit: usize) -> Result<usize, Flaw> {
    match count.try_into().unwrap_or(usize::MAX) {
        count if count <= limit => Ok(count),
        count => flaw(format!("it exceeds the limit of {limit} {what}, with {count}")),
    }
}

fn require_number(kind: ValType) -> Result<(), Flaw> {
    match kind {
        ValType::I32 | ValType::I64 | ValType::F32 | ValType::F64 => Ok(()),
        _ => flaw(format!("it uses the type {kind}, and a module has only numbers")),
    }
}

/// A function that the module defines.
#[derive(Clone, Copy)]
pub struct Frame {
    /// With its parameters.
    pub locals: usize,
    pub operands: usize,
}

/// What the rewriting and the prices depend on.
#[derive(Default)]
pub struct Shape {
    pub imports: u32,
    pub frames: Vec<Frame>,
    /// Whether each can be set.
    pub globals: Vec<bool>,
    pub pages: u32,
    pub max_pages: u32,
    /// The part of memory that holds all of the segments.
    pub data: Option<Range<usize>>,
    pub start: Option<u32>,
    /// The function for each [`Export`].
    pub exports: [Option<u32>; 4],
    /// For each type.
    has_parameters: Vec<bool>,
    /// The most results of any type. A branch or a call may copy as many values.
    widest: usize,
    table: usize,
    elements: usize,
    segments: usize,
    sections: usize,
    weight: usize,
}

pub fn validate(file: &[u8]) -> Result<Shape, Flaw> {
    if !Parser::is_core_wasm(file) {
        return flaw("it is not a WebAssembly module in the binary format");
    }
    at_most("bytes", file.len(), MAX_MODULE_BYTES)?;
    let (mut validator, mut shape) = (Validator::new_with_features(FEATURES), Shape::default());
    let (mut parser, mut allocations) = (Parser::new(0), FuncValidatorAllocations::default());
    parser.set_features(FEATURES);
    for payload in parser.parse_all(file) {
        let payload = payload?;
        shape.count(&payload)?;
        match validator.payload(&payload)? {
            ValidPayload::Func(function, body) => {
                let mut function = function.into_validator(allocations);
                let named = |Flaw(why), index| Flaw(format!("in function {index}, {why}"));
                shape.add_function(file, &mut function, &body).map_err(|why| named(why, function.index()))?;
                allocations = function.into_allocations();
            }
            ValidPayload::End(types) => shape.finish(types.as_ref())?,
            _ => shape.read(payload, validator.types(0).expect("a module has begun"))?,
        }
    }
    Ok(shape)
}

fn signature(types: TypesRef<'_>, function: u32) -> FuncType {
    types[types.core_function_at(function)].unwrap_func().clone()
}

fn check_import(Import { module, name, ty }: Import<'_>, types: TypesRef<'_>) -> Result<(), Flaw> {
    let shown = printable(format!("{module:.64}.{name:.64}").as_bytes());
    let known = IMPORTS.iter().find(|(known, ..)| module == NAMESPACE && name == *known);
    let (TypeRef::Func(index), Some(&(_, parameters, results))) = (ty, known) else {
        return flaw(format!("it imports {shown}, and may import only the functions of {NAMESPACE}"));
    };
    let found = types[types.core_type_at_in_module(index)].unwrap_func();
    if (found.params(), found.results()) != (parameters, results) {
        return flaw(format!(
            "it imports {shown} with the wrong type: that takes {parameters:?}, and gives {results:?}"
        ));
    }
    Ok(())
}

/// So that making an instance cannot fail.
fn require_within(offset: &ConstExpr<'_>, length: usize, room: usize) -> Result<Range<usize>, Flaw> {
    match offset.get_operators_reader().read()? {
        Operator::I32Const { value } if value as u32 as usize + length <= room => {
            Ok(value as usize..value as usize + length)
        }
        _ => flaw("a segment does not fit in its memory or table"),
    }
}

impl Shape {
    /// What a run pays once it has left an instance that cannot be used again.
    pub fn rebuild_fuel(&self) -> usize {
        let items = self.imports as usize + self.frames.len() + self.table.max(self.elements) + self.segments;
        NEW_PAGE_FUEL * self.pages as usize + REBUILD_FUEL * items
    }

    pub fn keeps_instance(&self) -> bool {
        self.pages <= MAX_KEPT_PAGES
    }

    pub fn start_fuel(&self) -> usize {
        let rebuild = if self.keeps_instance() { 0 } else { self.rebuild_fuel() };
        RESET_PAGE_FUEL * self.pages as usize + RESET_GLOBAL_FUEL * self.globals.len() + rebuild
    }

    /// Before the parser spends anything on a section's items.
    fn count(&mut self, payload: &Payload<'_>) -> Result<(), Flaw> {
        self.sections = at_most("sections", self.sections + usize::from(payload.as_section().is_some()), MAX_SECTIONS)?;
        let mut segments = |count| {
            self.segments += count as usize;
            at_most("segments", self.segments, MAX_SEGMENTS)
        };
        match payload {
            Payload::TypeSection(types) => at_most("types", types.count(), MAX_TYPES),
            Payload::ImportSection(imports) => at_most("imports", imports.count(), MAX_IMPORTS),
            Payload::FunctionSection(functions) => at_most("functions", functions.count(), MAX_FUNCTIONS),
            Payload::TableSection(tables) => at_most("tables", tables.count(), 1),
            Payload::GlobalSection(globals) => at_most("globals", globals.count(), MAX_GLOBALS),
            Payload::ExportSection(exports) => at_most("exports", exports.count(), MAX_EXPORTS),
            Payload::ElementSection(elements) => segments(elements.count()),
            Payload::DataSection(data) => segments(data.count()),
            Payload::CustomSection(section) => at_most("bytes in a name", section.name().len(), MAX_NAME_BYTES),
            _ => Ok(0),
        }
        .map(drop)
    }

    /// For a section that the standard allows.
    fn read(&mut self, payload: Payload<'_>, types: TypesRef<'_>) -> Result<(), Flaw> {
        match payload {
            Payload::TypeSection(section) => {
                for function in section.into_iter_err_on_gc_types() {
                    let function = function?;
                    at_most("parameters", function.params().len(), MAX_PARAMETERS)?;
                    self.widest = self.widest.max(at_most("results", function.results().len(), MAX_RESULTS)?).max(1);
                    self.has_parameters.push(!function.params().is_empty());
                    function.params().iter().chain(function.results()).copied().try_for_each(require_number)?;
                }
            }
            Payload::ImportSection(section) => {
                self.imports = section.count();
                section.into_iter().try_for_each(|import| check_import(import?, types))?;
            }
            Payload::TableSection(_) if types.table_count() > 0 => {
                if !types.table_at(0).element_type.is_func_ref() {
                    return flaw("its table is not of functions");
                }
                self.table = at_most("table elements", types.table_at(0).initial, MAX_TABLE_ELEMENTS)?;
            }
            Payload::MemorySection(_) if types.memory_count() > 0 => {
                let memory = types.memory_at(0);
                self.pages = at_most("pages of memory", memory.initial, MAX_PAGES as usize)? as u32;
                self.max_pages = memory.maximum.map_or(MAX_PAGES, |own| own.min(MAX_PAGES.into()) as u32);
            }
            Payload::GlobalSection(section) => {
                for global in section {
                    let kind = global?.ty;
                    require_number(kind.content_type)?;
                    self.globals.push(kind.mutable);
                }
            }
            Payload::ExportSection(section) => section.into_iter().try_for_each(|it| self.add_export(it?, types))?,
            Payload::StartSection { func, .. } => self.start = Some(func),
            Payload::ElementSection(section) => {
                for segment in section {
                    let segment = segment?;
                    let (ElementKind::Active { offset_expr, .. }, ElementItems::Functions(functions)) =
                        (segment.kind, segment.items)
                    else {
                        return flaw("it has a segment of elements that is passive, or holds references");
                    };
                    let count = functions.count() as usize;
                    self.elements = at_most("table elements", self.elements + count, MAX_TABLE_ELEMENTS)?;
                    require_within(&offset_expr, count, self.table)?;
                }
            }
            Payload::DataSection(section) => {
                for segment in section {
                    let segment = segment?;
                    let DataKind::Active { offset_expr, .. } = segment.kind else {
                        return flaw("it has a passive segment of data");
                    };
                    let span = require_within(&offset_expr, segment.data.len(), self.pages as usize * PAGE_BYTES)?;
                    let before = self.data.take().unwrap_or(span.clone());
                    self.data = Some(before.start.min(span.start)..before.end.max(span.end));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn add_export(&mut self, export: wasmparser::Export<'_>, types: TypesRef<'_>) -> Result<(), Flaw> {
        at_most("bytes in a name", export.name.len(), MAX_NAME_BYTES)?;
        let Some(ours) = Export::ALL.into_iter().find(|ours| ours.name() == export.name) else { return Ok(()) };
        let is_own_function = export.kind == ExternalKind::Func && export.index >= self.imports;
        if !is_own_function || signature(types, export.index) != FuncType::new([], []) {
            return flaw(format!("its export `{}` must be a function that takes and returns nothing", export.name));
        }
        self.exports[ours as usize] = Some(export.index);
        Ok(())
    }

    fn add_function(
        &mut self,
        file: &[u8],
        function: &mut FuncValidator<ValidatorResources>,
        body: &FunctionBody<'_>,
    ) -> Result<(), Flaw> {
        at_most("bytes", body.as_bytes().len(), MAX_FUNCTION_BYTES)?;
        let (mut declared, mut weight) = (body.get_locals_reader()?, 0);
        for _ in 0..at_most("declarations of locals", declared.get_count(), MAX_LOCALS)? {
            let (offset, (count, kind)) = (declared.original_position(), declared.read()?);
            require_number(kind)?;
            at_most("locals", u64::from(function.len_locals()) + u64::from(count), MAX_LOCALS)?;
            function.define_locals(offset, count, kind)?;
            weight += count.max(1) as usize;
        }
        let (mut code, mut operands) = (body.get_operators_reader()?, 0);
        while !code.eof() {
            let offset = code.original_position();
            let instruction = &file[offset..body.range().end];
            let kind = match (Kind::of(instruction), instruction) {
                (None, _) | (_, [0x02..=0x04, 0x41..=0x7b, ..]) => {
                    return flaw(format!("the instruction at offset {offset:#x} is not one that a module may use"));
                }
                (Some(kind), _) => kind,
            };
            if let [0x02..=0x04, ..0x40 | 0x80.., ..] = instruction
                && let Operator::Block { blockty } | Operator::Loop { blockty } | Operator::If { blockty } =
                    code.clone().read()?
                && matches!(blockty, BlockType::FuncType(index) if self.has_parameters.get(index as usize) == Some(&true))
            {
                return flaw(format!("the block at offset {offset:#x} takes parameters, which a module's may not"));
            }
            if let [0x0e, targets @ ..] = instruction {
                at_most("targets of a branch", BinaryReader::new(targets, offset).read_var_u32()?, MAX_TARGETS)?;
            }
            code.visit_operator(&mut function.visitor(offset))??;
            weight += match kind {
                _ if instruction[0] == 0x0e => self.widest * (code.original_position() - offset),
                Kind::Branch | Kind::End | Kind::Call | Kind::CallIndirect => self.widest * kind.weight(),
                _ => kind.weight(),
            };
            operands = operands.max(at_most("operands", function.operand_stack_height(), MAX_OPERANDS)?);
            at_most("nested blocks", function.control_stack_height(), MAX_NESTING)?;
            at_most("for the weight of its code", weight, MAX_FUNCTION_WEIGHT)?;
        }
        function.finish(code.original_position())?;
        self.weight = at_most("for the weight of the whole module's code", self.weight + weight, MAX_WEIGHT)?;
        self.frames.push(Frame { locals: function.len_locals() as usize, operands });
        Ok(())
    }

    fn finish(&self, types: TypesRef<'_>) -> Result<(), Flaw> {
        match self.exports[Export::Call as usize] {
            None => flaw("it does not export a function `call`"),
            Some(_) if types.memory_count() == 0 => flaw("it defines no memory"),
            Some(_) => Ok(()),
        }
    }
}
