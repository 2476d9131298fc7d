//! Files that prove something offline: the whole chain, a few blocks at a time, and evidence of double signing.

mod check;
pub mod evidence;
mod export;
pub mod file;
mod rerun;

pub use check::{Audit, AuditError};
pub use export::Export;
pub use rerun::Rerun;
