//! Saves the chain to a file, and checks such a file offline. Both hold only a few blocks at a time.

mod export;
pub mod file;
mod replay;

pub use export::Export;
pub use replay::{Audit, AuditError};
