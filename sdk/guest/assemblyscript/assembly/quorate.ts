// Quorate's SDK for modules: functions and classes over the `quorate_v1` interface.
//
// A module exports these from index.ts, each as `export function call(): void`. Only `call` is required.
//
//   Export     Runs                                              Its input()
//   call       for each operation                                the operation
//   on_deploy  as the admins deploy or upgrade the module        the proposal's --argument
//   on_timer   when a timer is due                               the timer's key
//   approve    for each leg in an asset that has it as its rule  see Leg.fromInput()
//
// `console`, `trace`, `Date.now` and `Math.random` need imports that a module may not have.

@external("quorate_v1", "input")
declare function hostInput(out: usize, room: i32): i32;
@external("quorate_v1", "output")
declare function hostOutput(bytes: usize, n: i32): void;
@external("quorate_v1", "refuse")
declare function hostRefuse(code: usize, n: i32, reason: usize, m: i32): void;
@external("quorate_v1", "log")
declare function hostLog(text: usize, n: i32): void;
@external("quorate_v1", "caller")
declare function hostCaller(keyOut: usize): i32;
@external("quorate_v1", "party_of")
declare function hostPartyOf(key: usize, keyOut: usize): void;
@external("quorate_v1", "module_party")
declare function hostModuleParty(keyOut: usize): void;
@external("quorate_v1", "height")
declare function hostHeight(): i64;
@external("quorate_v1", "time")
declare function hostTime(): i64;
@external("quorate_v1", "date")
declare function hostDate(): i64;
@external("quorate_v1", "get")
declare function hostGet(key: usize, n: i32, out: usize, room: i32): i32;
@external("quorate_v1", "put")
declare function hostPut(key: usize, n: i32, value: usize, m: i32): void;
@external("quorate_v1", "delete")
declare function hostDelete(key: usize, n: i32): void;
@external("quorate_v1", "next")
declare function hostNext(from: usize, n: i32, out: usize, room: i32): i32;
@external("quorate_v1", "emit")
declare function hostEmit(key: usize, data: usize, n: i32): i64;
@external("quorate_v1", "set_timer")
declare function hostSetTimer(at: i64, key: usize, n: i32): void;
@external("quorate_v1", "cancel_timer")
declare function hostCancelTimer(at: i64, key: usize, n: i32): void;
@external("quorate_v1", "sha256")
declare function hostSha256(bytes: usize, n: i32, digestOut: usize): void;
@external("quorate_v1", "open_account")
declare function hostOpenAccount(name: usize, n: i32, asset: usize, m: i32): i32;
@external("quorate_v1", "balance")
declare function hostBalance(name: usize, n: i32, amountOut: usize): i32;
@external("quorate_v1", "owner")
declare function hostOwner(name: usize, n: i32, keyOut: usize): i32;
@external("quorate_v1", "pay")
declare function hostPay(from: usize, n: i32, to: usize, m: i32, amount: usize, memo: usize, k: i32): i32;
@external("quorate_v1", "collect")
declare function hostCollect(id: usize, n: i32, out: usize, room: i32): i32;
@external("quorate_v1", "refusal")
declare function hostRefusal(out: usize, room: i32): i32;

// Enough for most inputs, keys and values. A longer one is asked for again.
const USUAL_ROOM = 256;
const MAX_LEG = 477;

// Bytes and text

export function bytes(text: string): Uint8Array {
  return Uint8Array.wrap(String.UTF8.encode(text));
}

/** Reads UTF-8, and does not check that it is valid. */
export function text(bytes: Uint8Array): string {
  return String.UTF8.decodeUnsafe(bytes.dataStart, bytes.length);
}

export function hex(bytes: Uint8Array): string {
  const digits = new Uint8Array(2 * bytes.length);
  for (let i = 0; i < digits.length; i++) {
    digits[i] = "0123456789abcdef".charCodeAt(i % 2 ? bytes[i / 2] & 15 : bytes[i / 2] >> 4);
  }
  return text(digits);
}

/** Reads exactly `length` bytes in hexadecimal, such as a key or a digest. */
export function parseHex(text: string, length: i32): Uint8Array | null {
  if (text.length !== 2 * length) return null;
  const bytes = new Uint8Array(length);
  for (let i = 0; i < text.length; i++) {
    const digit = "0123456789abcdefABCDEF".indexOf(text.charAt(i));
    if (digit < 0) return null;
    bytes[i / 2] = (bytes[i / 2] << 4) | u8(digit < 16 ? digit : digit - 6);
  }
  return bytes;
}

/** Whether it is decimal digits, which may follow a minus sign, and fits. `i64.parse` checks none of that. */
export function isI64(text: string): bool {
  const sign = i32(text.startsWith("-"));
  let size: u64 = 0;
  for (let i = sign; i < text.length; i++) {
    const digit = u32(text.charCodeAt(i) - 48);
    if (digit > 9 || size > u64(i64.MAX_VALUE / 10)) return false;
    size = size * 10 + digit;
  }
  return text.length > sign && size <= u64(i64.MAX_VALUE) + u64(sign);
}

// The operation

/** The operation, or whatever else this export is given. */
export function input(): Uint8Array {
  const out = new Uint8Array(max(hostInput(0, 0), 0));
  hostInput(out.dataStart, out.length);
  return out;
}

/** Adds to the result. */
export function output(bytes: Uint8Array): void {
  hostOutput(bytes.dataStart, bytes.length);
}

export function outputText(text: string): void {
  output(bytes(text));
}

/** Ends the operation, and undoes all that it did. A code is 1 to 64 of `a-z`, `0-9` and `_`. */
export function refuse(code: string, reason: string): void {
  const codeBytes = bytes(code);
  const reasonBytes = bytes(reason);
  hostRefuse(codeBytes.dataStart, codeBytes.length, reasonBytes.dataStart, reasonBytes.length);
  unreachable();
}

/** Shows a line in `quorate module run`. A cluster drops it. */
export function log(text: string): void {
  const line = bytes(text);
  hostLog(line.dataStart, line.length);
}

/** asconfig.json makes this `abort`, which a `throw`, a failed `assert` and a bad index all call. */
export function logAndTrap(message: string | null, file: string | null, line: u32, column: u32): void {
  log(`aborted at ${file ? file : "?"}:${line}:${column}: ${message ? message : "no message"}`);
  unreachable();
}

/** The block's number. */
export function height(): i64 {
  return hostHeight();
}

/** Milliseconds that never go back. Use it for whatever expires. */
export function time(): i64 {
  return hostTime();
}

/** Milliseconds since the Unix epoch. */
export function date(): i64 {
  return hostDate();
}

export function sha256(bytes: Uint8Array): Uint8Array {
  const digest = new Uint8Array(32);
  hostSha256(bytes.dataStart, bytes.length, digest.dataStart);
  return digest;
}

// Parties

/** Whoever owns accounts and sends operations. It stays the same when its keys are replaced. */
export class Party {
  constructor(readonly key: Uint8Array = new Uint8Array(32)) {
    assert(key.length === 32, "a key is 32 bytes");
  }

  /** `===` would only tell whether they are the same object. */
  equals(other: Party): bool {
    return memory.compare(this.key.dataStart, other.key.dataStart, 32) === 0;
  }

  toString(): string {
    return hex(this.key);
  }
}

export class Caller {
  constructor(
    /** All zeros in `on_deploy` and `on_timer`. */
    readonly party: Party,
    /** It has the authority of a threshold of the admins. */
    readonly isAdmin: bool,
    readonly mayReadBlocks: bool,
  ) {}
}

export function caller(): Caller {
  const party = new Party();
  const flags = hostCaller(party.key.dataStart);
  return new Caller(party, (flags & 1) !== 0, (flags & 2) !== 0);
}

/** The party that a key acts for. Store that, whenever an operation names an owner. */
export function partyOf(key: Uint8Array): Party {
  assert(key.length === 32, "a key is 32 bytes");
  const party = new Party();
  hostPartyOf(key.dataStart, party.key.dataStart);
  return party;
}

/** The party that owns this module's accounts. */
export function moduleParty(): Party {
  const party = new Party();
  hostModuleParty(party.key.dataStart);
  return party;
}

// State

function fetch(key: Uint8Array, ask: (key: usize, n: i32, out: usize, room: i32) => i32): Uint8Array | null {
  let out = new Uint8Array(USUAL_ROOM);
  const length = ask(key.dataStart, key.length, out.dataStart, out.length);
  if (length < 0) return null;
  if (length <= out.length) return out.subarray(0, length);
  out = new Uint8Array(length);
  ask(key.dataStart, key.length, out.dataStart, length);
  return out;
}

export function get(key: Uint8Array): Uint8Array | null {
  return fetch(key, (key, n, out, room) => hostGet(key, n, out, room));
}

export function put(key: Uint8Array, value: Uint8Array): void {
  hostPut(key.dataStart, key.length, value.dataStart, value.length);
}

/** Reads what `putI64` wrote, or gives `absent`. */
export function getI64(key: Uint8Array, absent: i64): i64 {
  const out = memory.data(8);
  const length = hostGet(key.dataStart, key.length, out, 8);
  if (length < 0) return absent;
  assert(length === 8, "the stored value has another size");
  return load<i64>(out);
}

export function putI64(key: Uint8Array, value: i64): void {
  const scratch = memory.data(8);
  store<i64>(scratch, value);
  hostPut(key.dataStart, key.length, scratch, 8);
}

export function remove(key: Uint8Array): void {
  hostDelete(key.dataStart, key.length);
}

/** The first key that is not before `from`. */
export function next(from: Uint8Array): Uint8Array | null {
  return fetch(from, (key, n, out, room) => hostNext(key, n, out, room));
}

/** The first key that is after this one. */
export function after(key: Uint8Array): Uint8Array | null {
  const from = new Uint8Array(key.length + 1);
  from.set(key);
  return next(from);
}

// Events and timers

/** Tells a party something, and gives the event's number. */
export function emit(party: Party, data: Uint8Array): i64 {
  return hostEmit(party.key.dataStart, data.dataStart, data.length);
}

/** Has `on_timer` run once with this key, when `time()` reaches `at`. It may run late, so check the state there. */
export function setTimer(at: i64, key: Uint8Array): void {
  hostSetTimer(at, key.dataStart, key.length);
}

export function cancelTimer(at: i64, key: Uint8Array): void {
  hostCancelTimer(at, key.dataStart, key.length);
}

// Money. These act in the ledger as the module's party, and `approve` may call none of them.
// Each gives false or null if the ledger refuses. It has then changed nothing, and the operation may go on.

/** A signed integer of 128 bits. A result that does not fit refuses the operation with `overflow`. */
export class Amount {
  constructor(
    readonly low: u64,
    readonly high: i64,
  ) {}

  static fromI64(value: i64): Amount {
    return new Amount(u64(value), value >> 63);
  }

  /** Reads 16 bytes, low byte first. */
  static fromBytes(bytes: Uint8Array): Amount {
    assert(bytes.length === 16, "an amount is 16 bytes");
    return new Amount(load<u64>(bytes.dataStart), load<i64>(bytes.dataStart, 8));
  }

  toBytes(): Uint8Array {
    const bytes = new Uint8Array(16);
    store<u64>(bytes.dataStart, this.low);
    store<i64>(bytes.dataStart, this.high, 8);
    return bytes;
  }

  toI64(): i64 {
    if (this.high !== i64(this.low) >> 63) refuse("overflow", "the amount does not fit in 64 bits");
    return i64(this.low);
  }

  plus(other: Amount): Amount {
    const low = this.low + other.low;
    const high = this.high + other.high + i64(low < this.low);
    if (((this.high ^ high) & (other.high ^ high)) < 0) refuse("overflow", "the sum does not fit in 128 bits");
    return new Amount(low, high);
  }

  minus(other: Amount): Amount {
    const high = this.high - other.high - i64(this.low < other.low);
    if (((this.high ^ other.high) & (this.high ^ high)) < 0) refuse("overflow", "the rest does not fit in 128 bits");
    return new Amount(this.low - other.low, high);
  }

  /** Gives -1, 0 or 1, as this is less than, equal to or more than the other. */
  compare(other: Amount): i32 {
    if (this.high !== other.high) return this.high < other.high ? -1 : 1;
    return i32(this.low > other.low) - i32(this.low < other.low);
  }

  toString(): string {
    const negative = this.high < 0;
    let low = negative ? 0 - this.low : this.low;
    let high = u64(negative ? ~this.high + i64(low === 0) : this.high);
    let digits = "";
    // Long division by 10, taking the low half 32 bits at a time.
    while (high !== 0) {
      const upper = ((high % 10) << 32) | (low >> 32);
      const lower = ((upper % 10) << 32) | u64(u32(low));
      high /= 10;
      low = ((upper / 10) << 32) | (lower / 10);
      digits = (lower % 10).toString() + digits;
    }
    return (negative ? "-" : "") + low.toString() + digits;
  }
}

export enum Step {
  /** The money moves now. */
  Pay = 0,
  /** A hold or an offer reserves the money. It may never move. */
  Reserve = 1,
  /** Money that was reserved moves now. */
  PayReserved = 2,
}

/** An amount that goes from one account to another. */
export class Leg {
  readonly step: Step;
  readonly amount: Amount;
  /** The owner of `from`. */
  readonly payer: Party;
  /** The owner of `to`. */
  readonly payee: Party;
  readonly asset: string;
  readonly from: string;
  readonly to: string;

  constructor(encoded: Uint8Array) {
    this.step = encoded[0];
    this.amount = Amount.fromBytes(encoded.subarray(1, 17));
    this.payer = new Party(encoded.subarray(17, 49));
    this.payee = new Party(encoded.subarray(49, 81));
    const names: string[] = [];
    for (let at = 81; at < encoded.length; ) {
      const end = at + 4 + load<i32>(encoded.dataStart + at);
      names.push(text(encoded.subarray(at + 4, end)));
      at = end;
    }
    this.asset = names[0];
    this.from = names[1];
    this.to = names[2];
  }

  /** The leg that `approve` is asked about. */
  static fromInput(): Leg {
    return new Leg(input());
  }
}

/** Opens an account of the module's, unless it has just that one already. */
export function openAccount(name: string, asset: string): bool {
  const nameBytes = bytes(name);
  const assetBytes = bytes(asset);
  return hostOpenAccount(nameBytes.dataStart, nameBytes.length, assetBytes.dataStart, assetBytes.length) === 0;
}

/** The balance of an account of the module's. */
export function balance(account: string): Amount | null {
  const name = bytes(account);
  const out = new Uint8Array(16);
  return hostBalance(name.dataStart, name.length, out.dataStart) === 0 ? Amount.fromBytes(out) : null;
}

/** The party that owns any account. */
export function owner(account: string): Party | null {
  const name = bytes(account);
  const party = new Party();
  return hostOwner(name.dataStart, name.length, party.key.dataStart) === 0 ? party : null;
}

/** Pays from an account of the module's. */
export function pay(from: string, to: string, amount: Amount, memo: string = ""): bool {
  const payer = bytes(from);
  const payee = bytes(to);
  const note = bytes(memo);
  const sum = amount.toBytes().dataStart;
  return hostPay(payer.dataStart, payer.length, payee.dataStart, payee.length, sum, note.dataStart, note.length) === 0;
}

/**
 * Posts the caller's hold with this id. The caller chose its amount and which of the module's accounts it pays, so
 * check the leg.
 */
export function collect(id: string): Leg | null {
  const name = bytes(id);
  const out = new Uint8Array(MAX_LEG);
  const length = hostCollect(name.dataStart, name.length, out.dataStart, out.length);
  return length < 0 ? null : new Leg(out.subarray(0, length));
}

export class Refusal {
  constructor(
    readonly code: string,
    readonly reason: string,
  ) {}
}

/** Why the ledger last refused, if it has. */
export function lastRefusal(): Refusal | null {
  const length = hostRefusal(0, 0);
  if (length < 0) return null;
  const out = new Uint8Array(length);
  hostRefusal(out.dataStart, length);
  const space = out.indexOf(32);
  return new Refusal(text(out.subarray(0, space)), text(out.subarray(space + 1)));
}

/** Gives what the ledger gave, or refuses the whole operation with its code and reason: `orRefuse(pay(...))`. */
export function orRefuse<T>(answer: T): NonNullable<T> {
  if (!answer) {
    const refusal = assert(lastRefusal(), "the ledger has refused nothing");
    refuse(refusal.code, refusal.reason);
  }
  return answer as NonNullable<T>;
}
