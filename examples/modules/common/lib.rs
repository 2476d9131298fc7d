//! What the examples share: the SDK, operations as words, records in the state, and an account that keeps deposits.

#![no_std]

extern crate alloc;

#[path = "../../../sdk/guest/rust/src/quorate.rs"]
pub mod quorate;
pub mod record;
pub mod vault;
pub mod words;

/// Refuses the operation unless the condition holds.
pub fn require(condition: bool, code: &str, reason: &str) {
    if !condition {
        quorate::refuse(code, reason);
    }
}
