// Quorate's SDK for modules: the `quorate_v1` interface, and what is needed to use it with no C library.
//
// A module defines these, each as `Q_EXPORT(call) { ... }`. Only `call` is required.
//
//   Export     Runs                                              Its q_input()
//   call       for each operation                                the operation
//   on_deploy  as the admins deploy or upgrade the module        the proposal's --argument
//   on_timer   when a timer is due                               the timer's key
//   approve    for each leg in an asset that has it as its rule  see q_input_leg()

#ifndef QUORATE_H
#define QUORATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define Q_EXPORT(name) __attribute__((export_name(#name))) void q_export_##name(void)

// A range of memory. Text is UTF-8, and does not end with a zero byte.
typedef struct {
    const uint8_t *data;
    size_t size;
} q_bytes;

#define Q_TEXT(literal) ((q_bytes){(const uint8_t *)"" literal, sizeof(literal) - 1})
#define Q_BYTES_OF(variable) ((q_bytes){(const uint8_t *)&(variable), sizeof(variable)})

// Whoever owns accounts and sends operations. It stays the same when its keys are replaced.
typedef struct {
    uint8_t key[32];
} q_party;

// Adding, subtracting and comparing need no library. Multiplying and dividing need compiler-rt.
typedef __int128 q_amount;

// The imports. One that takes `out, room` copies what fits, and returns the whole length, or -1 if there is nothing.

#define Q_IMPORT(name) __attribute__((import_module("quorate_v1"), import_name(#name))) quorate_v1_##name

int32_t Q_IMPORT(input)(void *out, size_t room);
void Q_IMPORT(output)(const void *bytes, size_t);
_Noreturn void Q_IMPORT(refuse)(const void *code, size_t, const void *reason, size_t);
void Q_IMPORT(log)(const void *text, size_t);
uint32_t Q_IMPORT(caller)(q_party *out);
void Q_IMPORT(party_of)(const uint8_t *key, q_party *out);
void Q_IMPORT(module_party)(q_party *out);
uint64_t Q_IMPORT(height)(void);
uint64_t Q_IMPORT(time)(void);
uint64_t Q_IMPORT(date)(void);
int32_t Q_IMPORT(get)(const void *key, size_t, void *out, size_t room);
void Q_IMPORT(put)(const void *key, size_t, const void *value, size_t);
void Q_IMPORT(delete)(const void *key, size_t);
int32_t Q_IMPORT(next)(const void *from, size_t, void *out, size_t room);
uint64_t Q_IMPORT(emit)(const q_party *party, const void *data, size_t);
void Q_IMPORT(set_timer)(uint64_t at, const void *key, size_t);
void Q_IMPORT(cancel_timer)(uint64_t at, const void *key, size_t);
void Q_IMPORT(sha256)(const void *bytes, size_t, uint8_t *digest_out);
int32_t Q_IMPORT(open_account)(const void *name, size_t, const void *asset, size_t);
int32_t Q_IMPORT(balance)(const void *name, size_t, q_amount *out);
int32_t Q_IMPORT(owner)(const void *name, size_t, q_party *out);
int32_t Q_IMPORT(pay)(const void *from, size_t, const void *to, size_t, const q_amount *, const void *memo, size_t);
int32_t Q_IMPORT(collect)(const void *id, size_t, void *out, size_t room);
int32_t Q_IMPORT(refusal)(void *out, size_t room);

// Memory

extern uint8_t __heap_base;
// Weak, so that all the files of a module share one heap.
__attribute__((weak)) uint8_t *q_heap_next = &__heap_base;

// Gives memory that is aligned for any type. Nothing is freed, since each run starts afresh.
static inline void *q_alloc(size_t size) {
    const uint64_t page = 65536, start = ((uintptr_t)q_heap_next + 15) & ~(uintptr_t)15;
    const size_t needed = (start + size + page - 1) / page, pages = __builtin_wasm_memory_size(0);
    if (needed > pages && __builtin_wasm_memory_grow(0, needed - pages) == SIZE_MAX) {
        __builtin_trap();
    }
    q_heap_next = (uint8_t *)(uintptr_t)(start + size);
    return (void *)(uintptr_t)start;
}

// Bytes and text

static inline bool q_starts_with(q_bytes bytes, q_bytes prefix) {
    if (bytes.size < prefix.size) {
        return false;
    }
    for (size_t i = 0; i < prefix.size; i++) {
        if (bytes.data[i] != prefix.data[i]) {
            return false;
        }
    }
    return true;
}

static inline bool q_equal(q_bytes a, q_bytes b) { return a.size == b.size && q_starts_with(a, b); }

// Takes `size` bytes off the front. It traps if there are fewer.
static inline q_bytes q_take(q_bytes *bytes, size_t size) {
    if (size > bytes->size) {
        __builtin_trap();
    }
    const q_bytes front = {bytes->data, size};
    *bytes = (q_bytes){bytes->data + size, bytes->size - size};
    return front;
}

// Takes the prefix off, if it is there.
static inline bool q_strip_prefix(q_bytes *bytes, q_bytes prefix) {
    const bool found = q_starts_with(*bytes, prefix);
    if (found) {
        q_take(bytes, prefix.size);
    }
    return found;
}

// Takes off all that comes before the first space, and that space.
static inline q_bytes q_take_word(q_bytes *text) {
    size_t size = 0;
    while (size < text->size && text->data[size] != ' ') {
        size++;
    }
    const q_bytes word = q_take(text, size);
    q_strip_prefix(text, Q_TEXT(" "));
    return word;
}

// Reads decimal digits, which may follow a minus sign.
static inline bool q_parse_i64(q_bytes text, int64_t *number) {
    const bool negative = q_strip_prefix(&text, Q_TEXT("-"));
    uint64_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t digit = text.data[i] - '0';
        if (digit > 9 || size > INT64_MAX / 10) {
            return false;
        }
        size = size * 10 + digit;
    }
    if (text.size == 0 || size > (uint64_t)INT64_MAX + negative) {
        return false;
    }
    *number = (int64_t)(negative ? -size : size);
    return true;
}

// The operation

// The operation, or whatever else this export is given.
static inline q_bytes q_input(void) {
    const int32_t size = quorate_v1_input(NULL, 0);
    if (size <= 0) {
        return Q_TEXT("");
    }
    uint8_t *data = q_alloc(size);
    quorate_v1_input(data, size);
    return (q_bytes){data, size};
}

// Adds to the result.
static inline void q_output(q_bytes bytes) { quorate_v1_output(bytes.data, bytes.size); }

// Adds a number to the result, in decimal.
static inline void q_output_i64(int64_t number) {
    uint8_t text[20], *const end = text + sizeof text, *start = end;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        *--start = '0' + rest % 10;
    } while (rest /= 10);
    if (number < 0) {
        *--start = '-';
    }
    quorate_v1_output(start, end - start);
}

// Ends the operation, and undoes all that it did. A code is 1 to 64 of a-z, 0-9 and _.
static inline _Noreturn void q_refuse(q_bytes code, q_bytes reason) {
    quorate_v1_refuse(code.data, code.size, reason.data, reason.size);
}

// Shows a line in `quorate module run`. A cluster drops it.
static inline void q_log(q_bytes text) { quorate_v1_log(text.data, text.size); }

// The block's number.
static inline uint64_t q_height(void) { return quorate_v1_height(); }

// Milliseconds that never go back. Use it for whatever expires.
static inline uint64_t q_time(void) { return quorate_v1_time(); }

// Milliseconds since the Unix epoch.
static inline uint64_t q_date(void) { return quorate_v1_date(); }

static inline void q_sha256(q_bytes bytes, uint8_t digest[32]) { quorate_v1_sha256(bytes.data, bytes.size, digest); }

// Parties

typedef struct {
    // All zeros in `on_deploy` and `on_timer`.
    q_party party;
    // It has the authority of a threshold of the admins.
    bool is_admin;
    bool may_read_blocks;
} q_caller_info;

static inline q_caller_info q_caller(void) {
    q_party party;
    const uint32_t flags = quorate_v1_caller(&party);
    return (q_caller_info){party, flags & 1, flags & 2};
}

// The party that a key acts for. Store that, whenever an operation names an owner.
static inline q_party q_party_of(const uint8_t key[32]) {
    q_party party;
    quorate_v1_party_of(key, &party);
    return party;
}

// The party that owns this module's accounts.
static inline q_party q_module_party(void) {
    q_party party;
    quorate_v1_module_party(&party);
    return party;
}

// State

// Copies as much of the value as fits. It returns the whole length, which may be over `room`, or -1 if there is none.
static inline int32_t q_get(q_bytes key, void *out, size_t room) {
    return quorate_v1_get(key.data, key.size, out, room);
}

static inline void q_put(q_bytes key, q_bytes value) { quorate_v1_put(key.data, key.size, value.data, value.size); }

static inline void q_delete(q_bytes key) { quorate_v1_delete(key.data, key.size); }

// Like q_get, for the first key that is not before `from`. Add a zero byte to a key to get the next.
static inline int32_t q_next(q_bytes from, void *out, size_t room) {
    return quorate_v1_next(from.data, from.size, out, room);
}

// Events and timers

// Tells a party something, and gives the event's number.
static inline uint64_t q_emit(q_party party, q_bytes data) { return quorate_v1_emit(&party, data.data, data.size); }

// Has `on_timer` run once with this key, when q_time() reaches `at`. It may run late, so check the state there.
static inline void q_set_timer(uint64_t at, q_bytes key) { quorate_v1_set_timer(at, key.data, key.size); }

static inline void q_cancel_timer(uint64_t at, q_bytes key) { quorate_v1_cancel_timer(at, key.data, key.size); }

// Money. These act in the ledger as the module's party, and `approve` may call none of them.
// Each returns false if the ledger refuses. It has then changed nothing, and the operation may go on.

#define Q_MUST_CHECK __attribute__((warn_unused_result))
#define Q_MAX_LEG 477

typedef enum {
    // The money moves now.
    Q_PAY = 0,
    // A hold or an offer reserves the money. It may never move.
    Q_RESERVE = 1,
    // Money that was reserved moves now.
    Q_PAY_RESERVED = 2,
} q_step;

// An amount that goes from one account to another.
typedef struct {
    q_step step;
    q_amount amount;
    // The owners of `from` and `to`.
    q_party payer, payee;
    q_bytes asset, from, to;
} q_leg;

static inline void q_take_into(q_bytes *bytes, void *out, size_t size) {
    __builtin_memcpy(out, q_take(bytes, size).data, size);
}

static inline q_bytes q_take_sized(q_bytes *bytes) {
    uint32_t size;
    q_take_into(bytes, &size, sizeof size);
    return q_take(bytes, size);
}

static inline q_leg q_decode_leg(q_bytes bytes) {
    q_leg leg;
    leg.step = (q_step)*q_take(&bytes, 1).data;
    q_take_into(&bytes, &leg.amount, sizeof leg.amount);
    q_take_into(&bytes, &leg.payer, sizeof leg.payer);
    q_take_into(&bytes, &leg.payee, sizeof leg.payee);
    leg.asset = q_take_sized(&bytes);
    leg.from = q_take_sized(&bytes);
    leg.to = q_take_sized(&bytes);
    return leg;
}

// The leg that `approve` is asked about.
static inline q_leg q_input_leg(void) { return q_decode_leg(q_input()); }

// Opens an account of the module's, unless it has just that one already.
Q_MUST_CHECK static inline bool q_open_account(q_bytes name, q_bytes asset) {
    return quorate_v1_open_account(name.data, name.size, asset.data, asset.size) == 0;
}

// Gives the balance of an account of the module's.
Q_MUST_CHECK static inline bool q_balance(q_bytes account, q_amount *balance) {
    return quorate_v1_balance(account.data, account.size, balance) == 0;
}

// Gives the party that owns any account.
Q_MUST_CHECK static inline bool q_owner(q_bytes account, q_party *owner) {
    return quorate_v1_owner(account.data, account.size, owner) == 0;
}

// Pays from an account of the module's.
Q_MUST_CHECK static inline bool q_pay(q_bytes from, q_bytes to, q_amount amount, q_bytes memo) {
    return quorate_v1_pay(from.data, from.size, to.data, to.size, &amount, memo.data, memo.size) == 0;
}

// Posts the caller's hold with this id. The caller chose its amount and which of the module's accounts it pays, so
// check the leg.
Q_MUST_CHECK static inline bool q_collect(q_bytes id, q_leg *leg) {
    uint8_t *data = q_alloc(Q_MAX_LEG);
    const int32_t size = quorate_v1_collect(id.data, id.size, data, Q_MAX_LEG);
    if (size >= 0) {
        *leg = q_decode_leg((q_bytes){data, size});
    }
    return size >= 0;
}

typedef struct {
    q_bytes code, reason;
} q_refusal;

// Why the ledger last refused. Both parts are empty if it has not.
static inline q_refusal q_last_refusal(void) {
    const int32_t size = quorate_v1_refusal(NULL, 0);
    if (size <= 0) {
        return (q_refusal){Q_TEXT(""), Q_TEXT("")};
    }
    uint8_t *data = q_alloc(size);
    quorate_v1_refusal(data, size);
    q_bytes text = {data, size};
    const q_bytes code = q_take_word(&text);
    return (q_refusal){code, text};
}

// Refuses the whole operation with the ledger's code and reason, unless it agreed: q_or_refuse(q_pay(...)).
static inline void q_or_refuse(bool agreed) {
    if (!agreed) {
        const q_refusal refusal = q_last_refusal();
        q_refuse(refusal.code, refusal.reason);
    }
}

#endif
