// The ledger's values, in their short and long forms. Fields have the gateway's names.

import { type Reader, raw, string } from "./borsh.js";
import { digest } from "./crypto.js";
import { ensure } from "./errors.js";

const LONG = [255, 255, 255, 255];
const STATUSES = ["posted", "held", "voided", "expired", "offered", "posted in part"] as const;
const STATES = ["open", "frozen", "closed"] as const;
const ACCOUNT_EVENTS = ["opened", "carried_over", "frozen", "unfrozen", "closed"] as const;
const EVENTS = [...ACCOUNT_EVENTS, "posted", "held", "offered", "accepted", "voided", "expired"] as const;

export interface Leg {
  from: string;
  to: string;
  amount: bigint;
}

/** A transfer, a hold, an offer or a reversal, as it was asked for. It does not say that money moved. */
export interface Terms {
  id: string;
  legs: Leg[];
  memo: string;
  hold_ms: bigint | undefined;
  settler: string | undefined;
  offer_ms: bigint | undefined;
  reverses: { ref: string; leg: number | undefined; amount: bigint | undefined } | undefined;
  metadata: Record<string, string>;
}

/** A transfer's status, and the block that gave it. */
export interface ProvedStanding {
  status: "posted" | "held" | "voided" | "expired" | "offered";
  height: bigint;
  time: bigint;
  /** What was paid of a hold that was posted in part. */
  posted_amount: bigint | undefined;
}

/** The ref of the transfer that a party makes with this id. A party is named by its first key. */
export function transferRef(party: string, id: string): string {
  ensure(/^[\da-f]{64}$/i.test(party), "a party is 64 hexadecimal digits");
  return digest("transfer", [raw(party), string(id)]);
}

const metadata = (from: Reader) => Object.fromEntries(from.list(() => [from.string(), from.string()] as const));
export const state = (from: Reader) => from.choice(STATES);
export const moment = (from: Reader) => ({ height: from.u64(), time: from.u64() });
export const registration = (from: Reader) => ({ scale: from.u8(), issuer: from.hex(), cap: from.option(from.i128) });

export function newAccount(from: Reader) {
  const isLong = from.skip(LONG);
  const short = { name: from.string(), asset: from.string(), owner: from.option(from.hex), overdraft: from.bool() };
  return { ...short, metadata: isLong ? metadata(from) : {} };
}

export function account(from: Reader) {
  const amount = from.skip(LONG) ? from.i128 : from.i64;
  return { asset: from.string(), owner: from.hex(), overdraft: from.bool(), balance: amount(), held: amount() };
}

export function terms(from: Reader): Terms {
  const isLong = from.skip(LONG);
  const amount = isLong ? from.i128 : from.i64;
  const ifLong = <T>(read: () => T) => (isLong ? from.option(read) : undefined);
  return {
    id: from.string(),
    legs: from.list(() => ({ from: from.string(), to: from.string(), amount: amount() })),
    memo: from.string(),
    hold_ms: from.option(from.u64),
    settler: ifLong(from.string),
    offer_ms: ifLong(from.u64),
    reverses: ifLong(() => ({ ref: from.hex(), leg: from.option(from.u32), amount: from.option(from.i128) })),
    metadata: isLong ? metadata(from) : {},
  };
}

export function standing(from: Reader): ProvedStanding {
  const [status, block] = [from.choice(STATUSES), moment(from)];
  if (status === "posted in part") return { status: "posted", ...block, posted_amount: from.i128() };
  return { status, ...block, posted_amount: undefined };
}

function sent(from: Reader) {
  const [sender, transfer] = [from.hex(), terms(from)];
  return { ref: transferRef(sender, transfer.id), sender, transfer };
}

export function details(from: Reader) {
  return {
    ...sent(from),
    ...standing(from),
    assets: from.list(from.string),
    reversed: from.list(from.i128),
    expiry: from.option(from.u64),
    awaiting: from.list(from.hex),
  };
}

function entries(from: Reader, balance: () => bigint) {
  return from.list(() => ({ ...sent(from), ...standing(from), balance: balance() }));
}

export function history(from: Reader) {
  return { entries: entries(from, from.skip(LONG) ? from.i128 : from.i64), next: from.option(from.hex) };
}

export function statement(from: Reader) {
  const start = { asset: from.string(), opening: from.i128() };
  return { ...start, entries: entries(from, from.i128), next: from.option(() => from.hex(16)) };
}

export function accounts(from: Reader) {
  const listed = () => ({
    name: from.string(),
    asset: from.string(),
    owner: from.hex(),
    overdraft: from.bool(),
    balance: from.i128(),
    state: state(from),
    metadata: metadata(from),
  });
  return { accounts: from.list(listed), next: from.option(from.string), of_all_parties: from.bool() };
}

export function events(from: Reader) {
  return from.list(() => ({
    number: from.u64(),
    ...moment(from),
    kind: from.choice(EVENTS),
    account: from.option(from.string),
    ...from.option(() => sent(from)),
    by: from.option(from.hex),
  }));
}
