//! A counter. Build it with `make`, and try it with `quorate module run module.wasm 'add 5' get`.

#![no_std]

extern crate alloc;

mod quorate;

/// The key of the total. Memory starts afresh for each operation, so whatever must last goes in the state.
const TOTAL: &[u8] = b"total";

/// Runs one operation. Returning accepts it, and a refusal undoes all that it did.
#[unsafe(no_mangle)]
extern "C" fn call() {
    let operation = quorate::input();
    if let Some(number) = operation.strip_prefix(b"add ") {
        quorate::output_i64(add(number));
    } else if operation == b"get" {
        quorate::output_i64(total());
    } else if operation == b"spin" {
        spin();
    } else {
        quorate::refuse("unknown_operation", "the operations are `add N`, `get` and `spin`");
    }
}

fn total() -> i64 {
    quorate::get_array(TOTAL).map_or(0, i64::from_le_bytes)
}

fn add(number: &[u8]) -> i64 {
    let Some(number) = quorate::parse_i64(number) else {
        quorate::refuse("invalid", "`add` takes a whole number that fits in 64 bits");
    };
    let Some(total) = total().checked_add(number) else {
        quorate::refuse("overflow", "the total would not fit in 64 bits");
    };
    quorate::put(TOTAL, total.to_le_bytes());
    total
}

/// Never returns. The operation is refused once its fuel is spent.
#[inline(never)]
fn spin() -> ! {
    loop {
        core::hint::spin_loop();
    }
}
