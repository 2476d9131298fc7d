//! What the command line and the gateway both show: JSON forms, and the same facts in words.
//!
//! Words are safe on a terminal. JSON holds users' text as it is.

pub mod chain;
pub mod change;
pub mod cluster;
mod decoded;
pub mod evidence;
pub mod health;
pub mod ledger;
pub mod module;
pub mod party;
pub mod record;
pub mod request;
pub mod rights;
mod values;
mod words;

pub use values::{Bytes, Integer, KvPage, parse_integer};
pub use words::{describe, quoted, returned, time};
