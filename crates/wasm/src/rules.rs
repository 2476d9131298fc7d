//! The limits and prices of modules. They decide results, so they change only with a new version of the rules.
//!
//! Each limit is below the parser's and the engine's own, which therefore decide nothing.

use quorate_types::limits::{KIB, MIB};

pub const MAX_TYPES: usize = 10_000;
pub const MAX_FUNCTIONS: usize = 100_000;
pub const MAX_IMPORTS: usize = 64;
pub const MAX_EXPORTS: usize = 1000;
pub const MAX_GLOBALS: usize = 256;
pub const MAX_SEGMENTS: usize = 10_000;
pub const MAX_SECTIONS: usize = 1000;
pub const MAX_TABLE_ELEMENTS: usize = 65_536;
pub const MAX_NAME_BYTES: usize = KIB;
pub const MAX_PARAMETERS: usize = 32;
pub const MAX_RESULTS: usize = 8;

/// These are for one function. Its parameters count as locals.
pub const MAX_LOCALS: usize = 10_000;
pub const MAX_OPERANDS: usize = 1000;
pub const MAX_NESTING: usize = 10_000;
pub const MAX_TARGETS: usize = 65_536;
pub const MAX_FUNCTION_BYTES: usize = MIB;
/// Weight bounds the compiler's work. A local weighs 1, and `br_table` its bytes.
pub const MAX_FUNCTION_WEIGHT: usize = 262_144;
pub const MAX_WEIGHT: usize = 5_000_000;

pub const MAX_PAGES: u32 = 512;
pub const PAGE_BYTES: usize = 64 * KIB;
/// A larger memory is not kept between runs.
pub const MAX_KEPT_PAGES: u32 = 32;
pub const STACK_SLOTS: i32 = 65_536;
pub const FRAME_SLOTS: usize = 16;

pub const MAX_OUTPUT_BYTES: usize = MIB;
pub const MAX_CODE_BYTES: usize = 64;
pub const MAX_REASON_BYTES: usize = KIB;

pub const RESET_PAGE_FUEL: usize = 1024;
pub const RESET_GLOBAL_FUEL: usize = 8;
pub const NEW_PAGE_FUEL: usize = 16_384;
/// For each function, table element and segment of an instance that must be built again.
pub const REBUILD_FUEL: usize = 32;
pub const LOCALS_PER_FUEL: usize = 4;
pub const BYTES_PER_FUEL: usize = 8;
pub const HASHED_BYTE_FUEL: usize = 4;

/// What the rules need to know of an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// What follows it may be skipped or jumped to.
    Branch,
    /// The same, for `end` and `else`, which their openers have paid for.
    End,
    Call,
    CallIndirect,
    MayGiveNan32,
    MayGiveNan64,
    Grow,
    CopyOrFill,
}

impl Kind {
    /// By its encoding, which no library's version changes. `None` for one that a module may not use.
    pub fn of(instruction: &[u8]) -> Option<Self> {
        Some(match *instruction {
            [0x00 | 0x03 | 0x04 | 0x0c..=0x0f, ..] => Self::Branch,
            [0x05 | 0x0b, ..] => Self::End,
            [0x10, ..] => Self::Call,
            [0x11, ..] => Self::CallIndirect,
            [0x40, ..] => Self::Grow,
            [0x8d..=0x97 | 0xb6, ..] => Self::MayGiveNan32,
            [0x9b..=0xa5 | 0xbb, ..] => Self::MayGiveNan64,
            [0x01 | 0x02 | 0x1a | 0x1b | 0x20..=0x24 | 0x28..=0xc4, ..] | [0xfc, 0..=7, ..] => Self::Plain,
            [0x1c, 1, 0x7c..=0x7f, ..] => Self::Plain,
            [0xfc, 10 | 11, ..] => Self::CopyOrFill,
            _ => return None,
        })
    }

    /// It allows for what the rewriting adds.
    pub fn weight(self) -> usize {
        match self {
            Self::Plain | Self::End => 1,
            Self::Call | Self::CallIndirect => 2,
            Self::Branch | Self::MayGiveNan32 | Self::MayGiveNan64 => 4,
            Self::CopyOrFill => 8,
            Self::Grow => 16,
        }
    }

    pub fn fuel(self) -> usize {
        match self {
            Self::End => 0,
            Self::Plain | Self::Branch => 1,
            Self::MayGiveNan32 | Self::MayGiveNan64 => 4,
            Self::Call => 8,
            Self::CallIndirect | Self::Grow | Self::CopyOrFill => 16,
        }
    }
}
