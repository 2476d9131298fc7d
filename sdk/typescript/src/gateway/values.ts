// Between JavaScript's values and the gateway's JSON, which has integers as strings and bytes as {"hex"}.

import { bytesToHex, hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { isWellFormed } from "../verify/text.js";
import { badRequest } from "./error.js";
import type { Bytes } from "./types.js";

const INTEGERS = new Set(["amount", "balance", "cap", "held", "issued", "opening", "posted_amount", "reversed"]);
/** A user's names must not be taken for ours, and a receipt must stay as it is. */
const UNTOUCHED = new Set(["metadata", "receipt", "dropped"]);

export function toJson(body: unknown): string {
  return JSON.stringify(body, function (this: Record<string, unknown>, name, value) {
    // Not `value`, which for a Node Buffer has been through its `toJSON`.
    const given = this[name];
    if (given instanceof Uint8Array) return { hex: bytesToHex(given) };
    // JSON would have null, which turns a hold into a payment.
    if (typeof value === "number" && !Number.isFinite(value)) throw badRequest(`${name} is ${value}`);
    return typeof value === "bigint" ? value.toString() : value;
  });
}

export function fromJson(value: unknown, name = ""): unknown {
  if (typeof value === "string") return INTEGERS.has(name) ? BigInt(value) : value;
  if (typeof value !== "object" || value === null || UNTOUCHED.has(name)) return value;
  if (Array.isArray(value)) return value.map((item) => fromJson(item, name));
  const fields = Object.entries(value);
  if (fields.length === 1 && "hex" in value) return hexToBytes(value.hex as string);
  // Anywhere else a `value` is bytes.
  const isSum = (its: string) => its === "value" && name === "decoded" && "type" in value && value.type === "add";
  return Object.fromEntries(fields.map(([its, field]) => [its, fromJson(field, isSum(its) ? "amount" : its)]));
}

function wellFormed(text: string): string {
  if (!isWellFormed(text)) throw badRequest("a text has half of a surrogate pair, so it is not Unicode");
  return text;
}

export function toHex(bytes: Bytes): string {
  if (typeof bytes !== "string" && !(bytes instanceof Uint8Array))
    throw badRequest("a key is a string or a Uint8Array");
  return bytesToHex(typeof bytes === "string" ? utf8ToBytes(wellFormed(bytes)) : bytes);
}

/** Whether `fetch` leaves it alone as a part of a path. */
export function fitsPath(text: string): boolean {
  return !["", ".", ".."].includes(text);
}

/** A tagged template that escapes each value. */
export function path(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  const escaped = values.map((value) => {
    if (value === undefined || value === null) throw badRequest(`a name or an id is ${value}`);
    if (!fitsPath(String(value))) throw badRequest(`"${value}" cannot be a name or an id in a URL's path`);
    return encodeURIComponent(wellFormed(String(value)));
  });
  return String.raw(parts, ...escaped);
}

export function queryString(query: object): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  const text = (value: unknown) => wellFormed(value instanceof Date ? String(value.toJSON()) : String(value));
  const pairs = new URLSearchParams(given.map(([name, value]) => [name, text(value)]));
  return given.length > 0 ? `?${pairs}` : "";
}
