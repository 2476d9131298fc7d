//! Files that prove something offline: the whole chain, a few blocks at a time, and evidence of double signing.

pub mod evidence;
mod export;
pub mod file;
mod replay;
mod rerun;

pub use export::Export;
pub use replay::{Audit, AuditError};
pub use rerun::Rerun;
