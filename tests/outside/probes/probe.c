// Calls each function of the C SDK. It takes the place of the template's counter, and answers as the other probes do.

#include "quorate.h"

#define IS(name) q_equal(verb, Q_TEXT(name))

static q_bytes join(q_bytes a, q_bytes b) {
    uint8_t *data = q_alloc(a.size + b.size);
    __builtin_memcpy(data, a.data, a.size);
    __builtin_memcpy(data + a.size, b.data, b.size);
    return (q_bytes){data, a.size + b.size};
}

static q_bytes sentence(const q_bytes *words, size_t count) {
    return count == 1 ? *words : join(join(*words, Q_TEXT(" ")), sentence(words + 1, count - 1));
}

static q_bytes digit(int value) { return (q_bytes){(const uint8_t *)&"0123456789abcdef"[value], 1}; }

static q_bytes hex(q_bytes bytes) {
    uint8_t *data = q_alloc(2 * bytes.size);
    for (size_t i = 0; i < 2 * bytes.size; i++) {
        data[i] = *digit(i % 2 ? bytes.data[i / 2] & 15 : bytes.data[i / 2] >> 4).data;
    }
    return (q_bytes){data, 2 * bytes.size};
}

static void output_party(q_party party) { q_output(hex(Q_BYTES_OF(party))); }

static void output_digest(q_bytes bytes) {
    uint8_t digest[32];
    q_sha256(bytes, digest);
    q_output(hex(Q_BYTES_OF(digest)));
}

static int64_t number(q_bytes word) {
    int64_t number;
    if (!q_parse_i64(word, &number)) {
        __builtin_trap();
    }
    return number;
}

static q_bytes caller(void) {
    const q_caller_info info = q_caller();
    return sentence((q_bytes[]){hex(Q_BYTES_OF(info.party)), digit(info.is_admin), digit(info.may_read_blocks)}, 3);
}

static q_bytes describe(q_leg leg) {
    const q_bytes amount = hex(Q_BYTES_OF(leg.amount));
    const q_bytes payer = hex(Q_BYTES_OF(leg.payer)), payee = hex(Q_BYTES_OF(leg.payee));
    return sentence((q_bytes[]){digit(leg.step), amount, payer, payee, leg.asset, leg.from, leg.to}, 7);
}

Q_EXPORT(on_deploy) { q_put(Q_TEXT("deployed"), sentence((q_bytes[]){q_input(), caller()}, 2)); }

Q_EXPORT(on_timer) { q_put(join(Q_TEXT("fired/"), q_input()), caller()); }

Q_EXPORT(approve) { q_put(Q_TEXT("approved"), describe(q_input_leg())); }

Q_EXPORT(call) {
    q_bytes rest = q_input();
    const q_bytes verb = q_take_word(&rest), first = q_take_word(&rest), second = q_take_word(&rest);
    uint8_t room[4097];
    if (IS("echo")) {
        q_output(first);
        q_output(second);
    } else if (IS("refuse")) {
        q_put(Q_TEXT("refused"), Q_TEXT(""));
        q_refuse(first, second);
    } else if (IS("log")) {
        q_log(first);
    } else if (IS("caller")) {
        q_output(caller());
    } else if (IS("party")) {
        for (size_t i = 0; i < first.size; i++) {
            const uint8_t value = first.data[i] - (first.data[i] > '9' ? 'a' - 10 : '0');
            room[i / 2] = i % 2 ? room[i / 2] | value : value << 4;
        }
        output_party(q_party_of(room));
    } else if (IS("self")) {
        output_party(q_module_party());
    } else if (IS("clock")) {
        q_output_i64(q_height());
        q_output(Q_TEXT(" "));
        q_output_i64(q_time());
        q_output(Q_TEXT(" "));
        q_output_i64(q_date());
    } else if (IS("put")) {
        q_put(first, second);
    } else if (IS("get")) {
        const int32_t size = q_get(first, room, sizeof room);
        q_output(size < 0 ? Q_TEXT("none") : (q_bytes){room, size});
    } else if (IS("delete")) {
        q_delete(first);
    } else if (IS("keys")) {
        q_bytes from = first;
        for (int32_t size; (size = q_next(from, room, sizeof room)) >= 0;) {
            const q_bytes key = {room, size};
            if (!q_starts_with(key, first)) {
                break;
            }
            q_output(join(key, Q_TEXT(";")));
            from = join(key, Q_TEXT("\0"));
        }
    } else if (IS("emit")) {
        q_output_i64(q_emit(q_caller().party, first));
    } else if (IS("timer")) {
        const uint64_t at = q_time() + number(second);
        q_set_timer(at, first);
        q_put(first, Q_BYTES_OF(at));
    } else if (IS("cancel")) {
        uint64_t at;
        q_get(first, &at, sizeof at);
        q_cancel_timer(at, first);
    } else if (IS("sha256")) {
        output_digest(first);
    } else if (IS("open")) {
        q_or_refuse(q_open_account(first, second));
    } else if (IS("balance")) {
        q_amount balance;
        q_or_refuse(q_balance(first, &balance));
        q_output(hex(Q_BYTES_OF(balance)));
    } else if (IS("owner")) {
        q_party owner;
        q_or_refuse(q_owner(first, &owner));
        output_party(owner);
    } else if (IS("pay")) {
        q_or_refuse(q_pay(first, second, number(rest), Q_TEXT("memo")));
    } else if (IS("collect")) {
        q_leg leg;
        q_or_refuse(q_collect(first, &leg));
        q_output(describe(leg));
    } else if (IS("allocate")) {
        const size_t size = number(first);
        const uint8_t *ones = __builtin_memset(q_alloc(size), 1, size);
        const uint8_t *twos = __builtin_memset(q_alloc(size), 2, size);
        output_digest((q_bytes){ones, size});
        output_digest((q_bytes){twos, size});
    } else {
        q_log(Q_TEXT("no such probe"));
        __builtin_trap();
    }
}
