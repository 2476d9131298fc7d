// What a proved operation asked for, and what came of it.

import { Reader } from "./borsh.js";
import { ReceiptError } from "./errors.js";
import { KINDS, TRANSFER_KINDS } from "./kinds.js";
import type { Leg, ProvedStanding, Terms } from "./ledger.js";
import type { Result } from "./receipt.js";

type Kinds = typeof KINDS;
type TransferKind = keyof typeof TRANSFER_KINDS;
type Asked<K extends keyof Kinds> = K extends unknown ? { kind: K; asked: ReturnType<Kinds[K]["asked"]> } : never;
type Ran<K extends keyof Kinds> = K extends unknown ? Asked<K> & { value: ReturnType<Kinds[K]["value"]> } : never;
/** An application of your own, an admin's change, or bytes that this package cannot read. */
type Other = { kind: "other"; asked: undefined };

/** Money that has moved. One payment can have many receipts, so credit each only once. */
export interface Payment {
  id: string;
  /** With the amounts that were paid, which for a hold that was posted in part is less than it asked for. */
  legs: (Leg & { asset: string | undefined; reversed: bigint | undefined })[];
  memo: string;
  metadata: Record<string, string>;
  /** Of the block in which the money moved. */
  height: bigint;
  time: bigint;
  /** Only a receipt for reading a transfer by its ref proves these two, each leg's asset, and what was paid back. */
  ref: string | undefined;
  sender: string | undefined;
}

/** Only the outcome `paid` has a `payment`. */
export type Operation = { application: number; bytes: Uint8Array } & (
  | ({ outcome: "paid"; payment: Payment } & Ran<"ledger.transfer" | "ledger.show" | "ledger.show_ref">)
  // With `posted`, money has moved, but this receipt does not say between which accounts.
  | ({ outcome: ProvedStanding["status"] } & Ran<TransferKind>)
  | ({ outcome: "done" } & (Ran<Exclude<keyof Kinds, TransferKind>> | (Other & { value: Uint8Array })))
  | ({ outcome: "refused"; code: string; reason: string } & (Asked<keyof Kinds> | Other))
  | ({ outcome: "not_run" } & (Asked<keyof Kinds> | Other))
  | ({ outcome: "forgotten"; digest: string } & (Asked<keyof Kinds> | Other))
);

type Signed = Pick<Operation, "application" | "bytes">;

export function decodeOperation(signed: Signed, result: Result): Operation {
  const { application, bytes } = signed;
  const matches = ({ application: its, tag }: Kinds[keyof Kinds]) =>
    its === application && tag.every((byte, at) => bytes[at] === byte);
  const kind = (Object.keys(KINDS) as (keyof Kinds)[]).find((name) => matches(KINDS[name]));
  const other: Other = { kind: "other", asked: undefined };
  const asked = kind && attempt<unknown>(bytes.subarray(KINDS[kind].tag.length), KINDS[kind].asked);

  if (result.status !== "done" && result.status !== "value") {
    const { status, ...rest } = result;
    return { ...signed, ...(asked ? { kind, asked: asked.read } : other), outcome: status, ...rest } as Operation;
  }
  const returned = result.status === "value" ? result.bytes : new Uint8Array();
  const value = kind && attempt<unknown>(returned, KINDS[kind].value);
  if (!asked || !value) return { ...signed, ...other, outcome: "done", value: returned };
  const ran = { ...signed, kind, asked: asked.read, value: value.read };
  return {
    ...ran,
    ...(kind in TRANSFER_KINDS ? outcomeOf(ran as Ran<TransferKind>) : { outcome: "done" }),
  } as Operation;
}

/** A sound receipt may prove any bytes at all, so failing to read them does not refute it. */
function attempt<T>(bytes: Uint8Array, read: (from: Reader) => T): { read: T } | undefined {
  try {
    return { read: Reader.whole(bytes, read) };
  } catch (error) {
    if (error instanceof ReceiptError) return undefined;
    throw error;
  }
}

function termsOf(ran: Ran<TransferKind>): Terms | undefined {
  if (ran.kind === "ledger.transfer") return ran.asked;
  return "transfer" in ran.value ? ran.value.transfer : undefined;
}

function outcomeOf(ran: Ran<TransferKind>): { outcome: Operation["outcome"]; payment?: Payment } {
  const [terms, { status, height, time, posted_amount }] = [termsOf(ran), ran.value];
  // A reversal is sent with no legs.
  if (status !== "posted" || !terms?.legs.length) return { outcome: status };
  const shown = ran.kind === "ledger.show_ref" ? ran.value : undefined;
  // Only a hold with one leg can be posted in part.
  const legs = terms.legs.map((leg, at) => ({
    ...leg,
    amount: posted_amount ?? leg.amount,
    asset: shown?.assets[at],
    reversed: shown?.reversed[at],
  }));
  const { id, memo, metadata } = terms;
  return {
    outcome: "paid",
    payment: { id, legs, memo, metadata, height, time, ref: shown?.ref, sender: shown?.sender },
  };
}
