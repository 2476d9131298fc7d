// A counter. Build it with `make`, and try it with `quorate module run module.wasm 'add 5' get`.

#include "quorate.h"

// The key of the total. Memory starts afresh for each operation, so whatever must last goes in the state.
#define TOTAL Q_TEXT("total")

static int64_t total(void) {
    int64_t total = 0;
    q_get(TOTAL, &total, sizeof total);
    return total;
}

static int64_t add(q_bytes text) {
    int64_t number, sum;
    if (!q_parse_i64(text, &number)) {
        q_refuse(Q_TEXT("invalid"), Q_TEXT("`add` takes a whole number that fits in 64 bits"));
    }
    if (__builtin_add_overflow(total(), number, &sum)) {
        q_refuse(Q_TEXT("overflow"), Q_TEXT("the total would not fit in 64 bits"));
    }
    q_put(TOTAL, Q_BYTES_OF(sum));
    return sum;
}

// Never returns. The operation is refused once its fuel is spent.
__attribute__((noinline)) static void spin(void) {
    for (;;) {
    }
}

// Runs one operation. Returning accepts it, and a refusal undoes all that it did.
Q_EXPORT(call) {
    q_bytes operation = q_input();
    if (q_strip_prefix(&operation, Q_TEXT("add "))) {
        q_output_i64(add(operation));
    } else if (q_equal(operation, Q_TEXT("get"))) {
        q_output_i64(total());
    } else if (q_equal(operation, Q_TEXT("spin"))) {
        spin();
    } else {
        q_refuse(Q_TEXT("unknown_operation"), Q_TEXT("the operations are `add N`, `get` and `spin`"));
    }
}
