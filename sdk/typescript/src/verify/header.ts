// A block's header, and signatures on one.

import { type Encoded, option, raw, u32, u64 } from "./borsh.js";
import { ensure } from "./errors.js";
import type { Field } from "./field.js";

export type Header = ReturnType<typeof readHeader>;
/** By replica. */
export type Signatures = ReadonlyMap<number, string>;

export const readDigest = (field: Field): string => field.hex(32);

export function readHeader(field: Field) {
  const it = field.record(["epoch", "height", "time", "batch", "requests", "results", "history", "next", "extra"]);
  return {
    epoch: it.epoch.u64(),
    height: it.height.u64(),
    time: it.time.u64(),
    batch: readDigest(it.batch),
    requests: it.requests.u32(),
    results: readDigest(it.results),
    history: readDigest(it.history),
    next: it.next.optional(readDigest),
    extra: it.extra.optional(readDigest),
  };
}

export function encodeHeader(it: Header): Encoded {
  const contents = [raw(it.batch), u32(it.requests), raw(it.results), raw(it.history)];
  return [u64(it.epoch), u64(it.height), u64(it.time), contents, option(it.next, raw), option(it.extra, raw)];
}

export function readSignatures(field: Field): Signatures {
  const list = field.list((each) => {
    const { replica, signature } = each.record(["replica", "signature"]);
    return [replica.u16(), signature.hex(64)] as const;
  });
  const signatures = new Map(list);
  ensure(signatures.size === list.length, "it names one signer twice");
  return signatures;
}
