// Each built-in operation: its application, the bytes that begin it, and how to read it and its value.

import type { Reader } from "./borsh.js";
import * as ledger from "./ledger.js";

const [KV, LOG, LEDGER, MODULES] = [1, 2, 3, 4];

type Read<T> = (from: Reader) => T;

function kind<Asked, Value>(application: number, tag: number[], asked: Read<Asked>, value: Read<Value>) {
  return { application, tag, asked, value };
}

const nothing = () => undefined;
const bool = (from: Reader) => from.bool();
const key = (from: Reader) => ({ key: from.bytes() });
const entry = (from: Reader) => ({ key: from.bytes(), value: from.bytes() });
const id = (from: Reader) => ({ id: from.string() });
const name = (from: Reader) => ({ name: from.string() });

const addition = (from: Reader) => ({ key: from.bytes(), amount: from.i64() });
const swap = (from: Reader) => ({ key: from.bytes(), expect: from.option(from.bytes), value: from.bytes() });
const scan = (from: Reader) => ({ prefix: from.bytes(), from: from.bytes(), limit: from.u32() });
const page = (from: Reader) => ({ entries: from.list(() => entry(from)), next: from.option(from.bytes) });

const found = (from: Reader) => ({ transfer: ledger.terms(from), ...ledger.standing(from) });
const history = (from: Reader) => ({ ...name(from), from: from.option(from.hex), limit: from.u32() });
const events = (from: Reader) => ({ party: from.option(from.hex), from: from.u64(), limit: from.u32() });
const newState = (from: Reader) => ({ ...name(from), state: ledger.state(from) });
const newAsset = (from: Reader) => ({ ...name(from), ...ledger.registration(from) });
const reservation = (from: Reader) => ({ prefix: from.string(), party: from.option(from.hex) });
const rule = (from: Reader) => ({ asset: from.string(), rule: from.option(from.string) });

function payee(from: Reader) {
  return { asset: from.string(), owner: from.hex(), state: ledger.state(from), scale: from.option(from.u8) };
}

function listing(from: Reader) {
  return { prefix: from.string(), from: from.string(), at: ledger.moment(from), limit: from.u32() };
}

function period(from: Reader) {
  const dated = { ...name(from), after: ledger.moment(from), until: ledger.moment(from) };
  return { ...dated, from: from.option(() => from.hex(16)), limit: from.u32() };
}

function asset(from: Reader) {
  const registration = from.option(() => ledger.registration(from));
  return { ...registration, issued: from.option(from.i128), rule: from.option(from.string) };
}

/** The module's name ends with a zero byte. */
function call(from: Reader) {
  let module = "";
  for (let byte = from.u8(); byte !== 0; byte = from.u8()) module += String.fromCharCode(byte);
  return { module, operation: from.take() };
}

function settlement(from: Reader) {
  const [ref, step] = [from.hex(), from.choice(["accept", "post", "void"])];
  return { ref, step, amount: step === "post" ? from.option(from.i128) : undefined };
}

/** Those whose value says where a transfer stands. */
export const TRANSFER_KINDS = {
  "ledger.transfer": kind(LEDGER, [1], ledger.terms, ledger.standing),
  "ledger.post": kind(LEDGER, [2], id, ledger.standing),
  "ledger.void": kind(LEDGER, [3], id, ledger.standing),
  "ledger.show": kind(LEDGER, [5], id, found),
  "ledger.show_ref": kind(LEDGER, [8], (from) => ({ ref: from.hex() }), ledger.details),
  "ledger.settle": kind(LEDGER, [14], settlement, ledger.standing),
};

export const KINDS = {
  "kv.put": kind(KV, [0], entry, nothing),
  "kv.get": kind(KV, [1], key, (from) => from.option(from.bytes)),
  "kv.delete": kind(KV, [2], key, bool),
  "kv.add": kind(KV, [3], addition, (from) => from.i64()),
  "kv.cas": kind(KV, [4], swap, bool),
  "kv.scan": kind(KV, [5], scan, page),
  "log.append": kind(LOG, [], (from) => ({ record: from.take() }), nothing),
  "ledger.open": kind(LEDGER, [0], ledger.newAccount, nothing),
  "ledger.account": kind(LEDGER, [4], name, ledger.account),
  "ledger.history": kind(LEDGER, [6], history, ledger.history),
  "ledger.payee": kind(LEDGER, [7], name, payee),
  "ledger.accounts": kind(LEDGER, [9], listing, ledger.accounts),
  "ledger.statement": kind(LEDGER, [10], period, ledger.statement),
  "ledger.events": kind(LEDGER, [11], events, ledger.events),
  "ledger.asset": kind(LEDGER, [12], name, asset),
  "ledger.check_open": kind(LEDGER, [13], ledger.newAccount, bool),
  "ledger.set_state": kind(LEDGER, [15], newState, nothing),
  "ledger.register": kind(LEDGER, [16], newAsset, nothing),
  "ledger.reserve": kind(LEDGER, [17], reservation, (from) => from.list(from.string)),
  "ledger.set_rule": kind(LEDGER, [18], rule, nothing),
  "module.call": kind(MODULES, [], call, (from) => from.take()),
  ...TRANSFER_KINDS,
};
