//! Cargo takes profiles from an application's crate alone, so only a trial can tell how this one was built.

use std::hint::black_box;

/// Whether an overflow panics, and the panic can be caught. It replaces the panic hook.
pub fn is_checked() -> bool {
    std::panic::set_hook(Box::new(|_| {}));
    let overflow = || black_box(black_box(u8::MAX) + 1);
    cfg!(panic = "unwind") && std::panic::catch_unwind(overflow).is_err()
}
